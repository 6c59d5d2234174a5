#include "plan.h"

#include <cstring>
#include <map>
#include <mutex>

#include <NvInferPlugin.h>
#include <strings.h>

#include "files.h"
#include "network.h"

namespace tiercel {
namespace {

constexpr int kRecipe = 1; // raise it when the same request would build another engine

void deserialise(Plan &plan, std::string_view bytes) {
    if (!bytes.empty())
        plan.engine.reset(plan.runtime->deserializeCudaEngine(bytes.data(), bytes.size()));
    require(plan.engine != nullptr, TIERCEL_ERROR_FORMAT,
            "cannot load the engine, which fits only the TensorRT and the kind of GPU that built "
            "it; export it again here");
}

void load(Plan &plan, const char *path) {
    const std::string file = read_file(path);
    std::string_view bytes = file;
    plan.metadata = take_metadata(bytes);
    deserialise(plan, bytes);
}

bool load_cached(Plan &plan, const std::string &path) try {
    deserialise(plan, read_cached(path));
    return true;
} catch (const Failure &) {
    return false;
}

void build(Plan &plan, const tiercel_plugin_request &request) {
    const std::string path = std::string(request.cache_path ? request.cache_path : "") + '-' +
                             std::to_string(getInferLibVersion()) + '-' + std::to_string(kRecipe);
    if (request.cache_path && load_cached(plan, path))
        return;
    const std::string identity = identity_of(request.path);
    const std::string bytes = Network(request).build();
    deserialise(plan, bytes);
    // The name stands for the file as it was before, so one that has changed since is not kept.
    if (request.cache_path && identity == identity_of(request.path) && !write_cached(path, bytes))
        notify(request, "the engine could not be kept in the cache, so it will be built again");
}

std::string key_of(const tiercel_plugin_request &request) {
    std::string key =
        identity_of(request.path) + std::to_string(reinterpret_cast<uintptr_t>(request.context));
    if (!is_onnx(request.path))
        return key;
    for (const int32_t part :
         {request.batch, request.width, request.height, static_cast<int32_t>(request.precision)})
        key += ' ' + std::to_string(part);
    return key + (request.cache_path ? request.cache_path : ""); // which knows of external weights
}

} // namespace

bool is_onnx(const char *path) {
    const char *suffix = std::strrchr(path, '.');
    return suffix && strcasecmp(suffix, ".onnx") == 0;
}

void start_tensorrt() {
    static const bool started = initLibNvInferPlugins(&logger(), "");
    require(started, TIERCEL_ERROR_DEVICE, "cannot register TensorRT's own plugins");
}

// Builds take turns, which also keeps them from spoiling each other's timings.
std::shared_ptr<const Plan> find_plan(const tiercel_plugin_request &request) {
    static std::mutex lock;
    static std::map<std::string, std::weak_ptr<const Plan>> in_use;
    const std::lock_guard<std::mutex> held(lock);
    for (auto entry = in_use.begin(); entry != in_use.end();)
        entry = entry->second.expired() ? in_use.erase(entry) : std::next(entry);
    std::weak_ptr<const Plan> &known = in_use[key_of(request)];
    if (auto shared = known.lock())
        return shared;
    const auto plan = std::make_shared<Plan>();
    plan->runtime.reset(nvinfer1::createInferRuntime(logger()));
    require(plan->runtime != nullptr, TIERCEL_ERROR_DEVICE, "cannot start the runtime");
    if (is_onnx(request.path))
        build(*plan, request);
    else
        load(*plan, request.path);
    known = plan;
    return plan;
}

} // namespace tiercel
