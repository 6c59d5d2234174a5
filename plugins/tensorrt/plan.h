// A model's weights and kernels on a GPU, which all its execution contexts there share.
#pragma once

#include <memory>

#include "support.h"

namespace tiercel {

struct Plan {
    std::unique_ptr<nvinfer1::IRuntime> runtime; // must outlive the engine
    std::unique_ptr<nvinfer1::ICudaEngine> engine;
    std::string metadata;
};

bool is_onnx(const char *path);

// Makes the plugins that come with TensorRT known to it. Call this first.
void start_tensorrt();

// One that is in use already, or else from the engine file, from the cache, or newly built.
std::shared_ptr<const Plan> find_plan(const tiercel_plugin_request &request);

} // namespace tiercel
