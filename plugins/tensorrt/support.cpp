#include "support.h"

#include <algorithm>
#include <cstdio>

namespace tiercel {
namespace {

thread_local char first_error[256];

class Logger : public nvinfer1::ILogger {
    void log(Severity severity, const char *message) noexcept override {
        if (severity <= Severity::kERROR && !first_error[0])
            std::snprintf(first_error, sizeof first_error, "%s", message);
    }
};

} // namespace

// It is never destroyed, since TensorRT may log while the process exits.
nvinfer1::ILogger &logger() {
    static Logger *const one = new Logger;
    return *one;
}

void require(bool succeeded, tiercel_status status, const char *message) {
    const bool explained = first_error[0];
    const std::string reason = !succeeded && explained ? std::string(": ") + first_error : "";
    first_error[0] = '\0';
    if (!succeeded)
        throw Failure(status, message + reason);
}

void notify(const tiercel_plugin_request &request, const std::string &message) {
    if (request.notice)
        request.notice(request.notice_user, message.c_str());
}

void close_sides(nvinfer1::Dims &dims, const tiercel_plugin_request &request) {
    if (dims.nbDims != 4 || !request.width || !request.height)
        return;
    int64_t *sides = &dims.d[dims.d[3] == 3 ? 1 : 2];
    sides[0] = sides[0] > 0 ? sides[0] : request.height;
    sides[1] = sides[1] > 0 ? sides[1] : request.width;
}

bool has_fixed_rows(const nvinfer1::Dims &dims) {
    return dims.nbDims > 0 && std::all_of(dims.d + 1, dims.d + dims.nbDims, [](int64_t side) {
               return side > 0 && side <= INT32_MAX;
           });
}

void require_rows(const Tensor &tensor, int64_t rows) {
    if (!has_fixed_rows(tensor.dims) || tensor.dims.d[0] != rows)
        throw Failure(TIERCEL_ERROR_UNSUPPORTED,
                      "\"" + tensor.name +
                          "\" must have the model's batch axis first, and then axes of fixed size; "
                          "export it so");
}

} // namespace tiercel
