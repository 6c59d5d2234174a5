#include "network.h"

#include "files.h"

namespace tiercel {

using nvinfer1::BuilderFlag;
using nvinfer1::OptProfileSelector;

Network::Network(const tiercel_plugin_request &request)
    : request_(request), bytes_(read_file(request.path)),
      builder_(nvinfer1::createInferBuilder(logger())) {
    require(builder_ != nullptr, TIERCEL_ERROR_DEVICE, "cannot start the builder");
    network_.reset(builder_->createNetworkV2(0));
    if (network_)
        parser_.reset(nvonnxparser::createParser(*network_, logger()));
    require(parser_ != nullptr, TIERCEL_ERROR_DEVICE, "cannot start the ONNX parser");
    if (parser_->parse(bytes_.data(), bytes_.size(), request.path))
        return;
    if (parser_->getNbErrors() > 0)
        logger().log(nvinfer1::ILogger::Severity::kERROR, parser_->getError(0)->desc());
    require(false, TIERCEL_ERROR_UNSUPPORTED, "cannot take the model");
}

// An open batch axis becomes `rows`.
Tensor Network::input(int32_t index, int64_t rows) const {
    const nvinfer1::ITensor *theirs = network_->getInput(index);
    Tensor tensor = {theirs->getName(), theirs->getType(), theirs->getDimensions()};
    close_sides(tensor.dims, request_);
    tensor.dims.d[0] = tensor.dims.d[0] > 0 ? tensor.dims.d[0] : rows;
    require_rows(tensor, tensor.dims.d[0]);
    return tensor;
}

std::optional<Tensors> Network::infer_tensors() {
    Tensors tensors;
    for (int32_t i = 0; i < network_->getNbInputs(); i++) {
        tensors.inputs.push_back(input(i, request_.batch));
        network_->getInput(i)->setDimensions(tensors.inputs.back().dims);
    }
    for (int32_t i = 0; i < network_->getNbOutputs(); i++) {
        const nvinfer1::ITensor *output = network_->getOutput(i);
        const nvinfer1::Dims dims = output->getDimensions();
        if (!has_fixed_rows(dims) || dims.d[0] < 1)
            return std::nullopt;
        tensors.outputs.push_back({output->getName(), output->getType(), dims});
    }
    return tensors;
}

void Network::add_profile(nvinfer1::IBuilderConfig &config) {
    nvinfer1::IOptimizationProfile *profile = nullptr; // the builder's own
    for (int32_t i = 0; i < network_->getNbInputs(); i++) {
        const nvinfer1::Dims declared = network_->getInput(i)->getDimensions();
        if (has_fixed_rows(declared) && declared.d[0] > 0)
            continue;
        profile = profile ? profile : builder_->createOptimizationProfile();
        const Tensor least = input(i, 1), most = input(i, request_.batch);
        const char *name = least.name.c_str();
        require(profile && profile->setDimensions(name, OptProfileSelector::kMIN, least.dims) &&
                    profile->setDimensions(name, OptProfileSelector::kOPT, most.dims) &&
                    profile->setDimensions(name, OptProfileSelector::kMAX, most.dims),
                TIERCEL_ERROR_UNSUPPORTED, "cannot set the inputs' shapes");
    }
    require(!profile || config.addOptimizationProfile(profile) >= 0, TIERCEL_ERROR_UNSUPPORTED,
            "cannot set the inputs' shapes");
}

void Network::set_precision(nvinfer1::IBuilderConfig &config) {
    if (request_.precision == TIERCEL_PRECISION_FP32) {
        config.clearFlag(BuilderFlag::kTF32);
        return;
    }
#if NV_TENSORRT_MAJOR == 10
#pragma GCC diagnostic push
#pragma GCC diagnostic ignored "-Wdeprecated-declarations" // 11 drops it
    config.setFlag(BuilderFlag::kFP16);
#pragma GCC diagnostic pop
#else
    if (network_->getNbInputs() && network_->getInput(0)->getType() == nvinfer1::DataType::kFLOAT)
        notify(request_, "TensorRT 11 computes in the file's own types, so for FP16 export the "
                         "model with half=True");
#endif
}

std::string Network::build() {
    const std::unique_ptr<nvinfer1::IBuilderConfig> config(builder_->createBuilderConfig());
    require(config != nullptr, TIERCEL_ERROR_DEVICE, "cannot start the builder");
    add_profile(*config);
    set_precision(*config);
    notify(request_, "TensorRT is building an engine, which can take minutes");
    const std::unique_ptr<nvinfer1::IHostMemory> plan(
        builder_->buildSerializedNetwork(*network_, *config));
    require(plan != nullptr, TIERCEL_ERROR_UNSUPPORTED, "cannot build an engine");
    return {static_cast<const char *>(plan->data()), plan->size()};
}

} // namespace tiercel
