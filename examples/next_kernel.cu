// Results that stay on the GPU: a kernel of yours adds up the area of all masks in a video, and the
// host waits for it only at the end.
//
//     nvcc next_kernel.cu $(pkg-config --cflags --libs tiercel) -o next_kernel
//     ./next_kernel yolov8n-seg.onnx video.mp4
#include <cstdio>

#include <tiercel/tiercel.h>

static __device__ unsigned long long total_area;

// A block for each object. The frame's pixels would be in result->device_frame.
static __global__ void add_areas(tiercel_device_objects objects, int width) {
    unsigned area = 0;
    for (int x = threadIdx.x; x < width; x += blockDim.x)
        for (int y = 0; y < objects.height; y++)
            area += tiercel_mask_covers(&objects, blockIdx.x, x, y);
    atomicAdd(&total_area, area);
}

static tiercel_status take_result(tiercel_pipeline *pipeline, cudaStream_t stream,
                                  tiercel_error *error) {
    const tiercel_result *result;
    const tiercel_status status = tiercel_pipeline_receive(pipeline, &result, TIERCEL_WAIT, error);
    if (status != TIERCEL_OK) {
        tiercel_result_release(result);
        return status;
    }
    const tiercel_device_objects &objects = *result->device_objects;
    cudaStreamWaitEvent(stream, static_cast<cudaEvent_t>(objects.ready));
    if (objects.count)
        add_areas<<<objects.count, 512, 0, stream>>>(objects, result->width);
    return tiercel_result_release_after(result, stream, error);
}

int main(int argc, char **argv) {
    if (argc != 3) {
        fprintf(stderr, "usage: %s MODEL.onnx SOURCE\n", argv[0]);
        return 2;
    }
    tiercel_model_use use{};
    use.struct_size = sizeof use;
    tiercel_pipeline_options options{};
    options.struct_size = sizeof options;
    options.models = &use;
    options.model_count = 1;
    options.device = "cuda";
    options.keep_objects = true;

    tiercel_error error;
    tiercel_pipeline *pipeline = nullptr;
    tiercel_status status = TIERCEL_OK;
    if (tiercel_model_open(&use.model, argv[1], nullptr, &error) ||
        tiercel_pipeline_open(&pipeline, &options, &error) ||
        tiercel_pipeline_add_source(pipeline, argv[2], nullptr, nullptr, &error))
        status = error.status;
    tiercel_pipeline_finish(pipeline);
    while (status == TIERCEL_OK)
        status = take_result(pipeline, cudaStreamPerThread, &error);
    tiercel_pipeline_close(pipeline);
    tiercel_model_close(use.model);

    unsigned long long area = 0;
    if (status == TIERCEL_END && cudaStreamSynchronize(cudaStreamPerThread) == cudaSuccess &&
        cudaGetLastError() == cudaSuccess &&
        cudaMemcpyFromSymbol(&area, total_area, sizeof area) == cudaSuccess) {
        printf("%llu pixels\n", area);
        return 0;
    }
    fprintf(stderr, "%s\n", status == TIERCEL_END ? "the kernel failed" : error.message);
    return 1;
}
