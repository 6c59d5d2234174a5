// What the plugin's parts share: failures, TensorRT's log, and shapes.
#pragma once

#include <stdexcept>
#include <string>
#include <vector>

#include <NvInferRuntime.h>
#include <tiercel/plugin.h>

static_assert(NV_TENSORRT_MAJOR == 10 || NV_TENSORRT_MAJOR == 11, "TensorRT 10 or 11 is needed");

namespace tiercel {

// Thrown within the plugin, and turned into a status at its border.
struct Failure : std::runtime_error {
    Failure(tiercel_status status, const std::string &message)
        : std::runtime_error(message), status(status) {
    }
    tiercel_status status;
};

// Keeps each thread's first error for `require`, and prints nothing.
nvinfer1::ILogger &logger();

// Follows a call of TensorRT's, and adds what that logged to the message.
void require(bool succeeded, tiercel_status status, const char *message);

void notify(const tiercel_plugin_request &request, const std::string &message);

// With its batch axis. A side of -1 is open.
struct Tensor {
    std::string name;
    nvinfer1::DataType type;
    nvinfer1::Dims dims;
};

struct Tensors {
    std::vector<Tensor> inputs, outputs;
};

// Gives the open sides of an image the request's, if it has any.
void close_sides(nvinfer1::Dims &dims, const tiercel_plugin_request &request);

bool has_fixed_rows(const nvinfer1::Dims &dims);

// Fails unless it has `rows` rows of a fixed size.
void require_rows(const Tensor &tensor, int64_t rows);

} // namespace tiercel
