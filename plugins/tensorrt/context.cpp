// The plugin's entry. An engine of Tiercel's is one execution context of TensorRT's.
#include <algorithm>
#include <cstdio>

#include "network.h"
#include "plan.h"

namespace tiercel {
namespace {

using nvinfer1::DataType;
using nvinfer1::OptProfileSelector;

tiercel_type type_of(const Tensor &tensor) {
    switch (tensor.type) {
    case DataType::kFLOAT:
        return TIERCEL_TYPE_FP32;
    case DataType::kHALF:
        return TIERCEL_TYPE_FP16;
    case DataType::kUINT8:
        return TIERCEL_TYPE_UINT8;
    case DataType::kINT32:
        return TIERCEL_TYPE_INT32;
    case DataType::kINT64:
        return TIERCEL_TYPE_INT64;
    default:
        throw Failure(TIERCEL_ERROR_UNSUPPORTED,
                      "\"" + tensor.name + "\" must be FP32, FP16, UINT8, INT32 or INT64");
    }
}

std::vector<tiercel_tensor> rows_of(const std::vector<Tensor> &tensors, int64_t batch) {
    std::vector<tiercel_tensor> rows;
    for (const Tensor &tensor : tensors) {
        require_rows(tensor, batch);
        tiercel_tensor &row = rows.emplace_back();
        row.name = tensor.name.c_str();
        row.type = type_of(tensor);
        row.rank = tensor.dims.nbDims - 1;
        std::copy_n(tensor.dims.d + 1, row.rank, row.dims);
    }
    return rows;
}

class Context {
  public:
    explicit Context(const tiercel_plugin_request &request) {
        std::optional<Tensors> inferred;
        if (request.describe_only && is_onnx(request.path))
            inferred = Network(request).infer_tensors();
        if (inferred)
            tensors_ = *inferred;
        else
            open(request);
        require_inputs();
        batch_ = tensors_.inputs[0].dims.d[0];
        inputs_ = rows_of(tensors_.inputs, batch_);
        outputs_ = rows_of(tensors_.outputs, batch_);
    }

    void describe(tiercel_engine_options &engine) const {
        engine.inputs = inputs_.data();
        engine.input_count = inputs_.size();
        engine.outputs = outputs_.data();
        engine.output_count = outputs_.size();
        engine.batch = static_cast<int32_t>(std::min<int64_t>(batch_, INT32_MAX));
        engine.fixed_batch = least_rows_ > 1;
        engine.metadata = plan_ && !plan_->metadata.empty() ? plan_->metadata.c_str() : nullptr;
    }

    void enqueue(const tiercel_batch &batch) {
        require(context_ != nullptr, TIERCEL_ERROR_STATE, "the engine was only described");
        if (batch.rows != rows_)
            set_rows(batch.rows);
        bool placed = true;
        for (size_t i = 0; i < inputs_.size(); i++)
            placed &= context_->setInputTensorAddress(inputs_[i].name, batch.inputs[i]);
        for (size_t i = 0; i < outputs_.size(); i++)
            placed &= context_->setTensorAddress(outputs_[i].name, batch.outputs[i]);
        require(placed && context_->enqueueV3(static_cast<cudaStream_t>(batch.stream)),
                TIERCEL_ERROR_DEVICE, "TensorRT cannot run the batch");
    }

  private:
    void require_inputs() const {
        require(!tensors_.inputs.empty(), TIERCEL_ERROR_UNSUPPORTED, "the model has no input");
    }

    void list_tensors(const nvinfer1::ICudaEngine &engine) {
        for (int32_t i = 0; i < engine.getNbIOTensors(); i++) {
            const char *name = engine.getIOTensorName(i);
            require(engine.getTensorLocation(name) == nvinfer1::TensorLocation::kDEVICE &&
                        engine.getTensorFormat(name) == nvinfer1::TensorFormat::kLINEAR,
                    TIERCEL_ERROR_UNSUPPORTED,
                    "the engine's inputs and outputs must be linear tensors on the GPU");
            const bool is_input = engine.getTensorIOMode(name) == nvinfer1::TensorIOMode::kINPUT;
            (is_input ? tensors_.inputs : tensors_.outputs)
                .push_back({name, engine.getTensorDataType(name), engine.getTensorShape(name)});
        }
    }

    // What the request leaves open is as the engine's first profile likes it best.
    int64_t settle_inputs(const nvinfer1::ICudaEngine &engine,
                          const tiercel_plugin_request &request) {
        int64_t most_rows = request.batch;
        for (Tensor &input : tensors_.inputs) {
            const auto limit = [&](OptProfileSelector which, int32_t axis) {
                return engine.getProfileShape(input.name.c_str(), 0, which).d[axis];
            };
            const int64_t rows = input.dims.d[0];
            least_rows_ =
                std::max(least_rows_, rows > 0 ? rows : limit(OptProfileSelector::kMIN, 0));
            most_rows = std::min(most_rows, rows > 0 ? rows : limit(OptProfileSelector::kMAX, 0));
            close_sides(input.dims, request);
            for (int32_t axis = 1; axis < input.dims.nbDims; axis++)
                if (input.dims.d[axis] < 0)
                    input.dims.d[axis] = limit(OptProfileSelector::kOPT, axis);
        }
        return std::max(least_rows_, most_rows);
    }

    void set_rows(int64_t rows) {
        rows_ = 0;
        for (Tensor &input : tensors_.inputs) {
            input.dims.d[0] = rows;
            require(context_->setInputShape(input.name.c_str(), input.dims),
                    TIERCEL_ERROR_UNSUPPORTED, "the engine was not built for this size of input");
        }
        rows_ = rows;
    }

    void open(const tiercel_plugin_request &request) {
        plan_ = find_plan(request);
        list_tensors(*plan_->engine);
        context_.reset(plan_->engine->createExecutionContext());
        require(context_ != nullptr, TIERCEL_ERROR_MEMORY, "cannot make an execution context");
        set_rows(settle_inputs(*plan_->engine, request));
        for (Tensor &output : tensors_.outputs)
            output.dims = context_->getTensorShape(output.name.c_str());
    }

    std::shared_ptr<const Plan> plan_; // must outlive the context
    std::unique_ptr<nvinfer1::IExecutionContext> context_;
    Tensors tensors_;
    std::vector<tiercel_tensor> inputs_, outputs_;
    int64_t least_rows_ = 1, batch_ = 0, rows_ = 0;
};

tiercel_status report(tiercel_error *error, tiercel_status status, const char *message) {
    std::snprintf(error->message, sizeof error->message, "%s", message);
    return error->status = status;
}

template <typename Work> tiercel_status guarded(tiercel_error *error, Work work) noexcept {
    try {
        work();
        return TIERCEL_OK;
    } catch (const Failure &failure) {
        return report(error, failure.status, failure.what());
    } catch (const std::bad_alloc &) {
        return report(error, TIERCEL_ERROR_MEMORY, "out of host memory");
    } catch (const std::exception &other) {
        return report(error, TIERCEL_ERROR_STATE, other.what());
    }
}

tiercel_status run(void *user, const tiercel_batch *batch, tiercel_error *error) {
    return guarded(error, [&] { static_cast<Context *>(user)->enqueue(*batch); });
}

void open(const tiercel_plugin_request &request, tiercel_engine_options &engine) {
    require(request.struct_size >= sizeof request && engine.struct_size >= sizeof engine,
            TIERCEL_ERROR_UNSUPPORTED, "the plugin is newer than the library; update that");
    require(request.device->is_gpu, TIERCEL_ERROR_UNSUPPORTED,
            "it needs a GPU; 'tiercel doctor' says whether there is one");
    start_tensorrt();
    Context *context = new Context(request);
    context->describe(engine);
    engine.user = context;
    engine.run = run;
    engine.release = [](void *user) { delete static_cast<Context *>(user); };
}

} // namespace
} // namespace tiercel

tiercel_status tiercel_plugin_open(const tiercel_plugin_request *request,
                                   tiercel_engine_options *engine, tiercel_error *error) {
    return tiercel::guarded(error, [&] { tiercel::open(*request, *engine); });
}
