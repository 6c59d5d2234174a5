// Pooling and resizing of FP16 images, a chunk of channels at a time.
#include "cuda/kernels/step.cuh"
#include "math/window.h"

namespace {

constexpr int kThreads = 256;
constexpr int kPyramidThreads = 512;

struct Resample {
    LiveOperation step;
    Divisor chunks, width; // of the output
};

__device__ __forceinline__ uint32_t larger_pair(uint32_t a, uint32_t b) {
#if __CUDA_ARCH__ >= 800
    asm("max.NaN.f16x2 %0, %0, %1;" : "+r"(a) : "r"(b));
    return a;
#else
    const float2 first = unpack_halves(a), second = unpack_halves(b);
    return pack_halves(tc_larger(first.x, second.x), tc_larger(first.y, second.y));
#endif
}

__device__ __forceinline__ uint4 larger(uint4 a, uint4 b) {
    return {larger_pair(a.x, b.x), larger_pair(a.y, b.y), larger_pair(a.z, b.z),
            larger_pair(a.w, b.w)};
}

// The maximum along one axis around `centre`, which is at `position` of `size`. Taps beyond an edge
// repeat it, which changes no maximum.
template <int kSize>
__device__ __forceinline__ uint4 line_maximum(const tc_window &window, int axis,
                                              const uint4 *centre, int stride, int position,
                                              int size) {
    const int taps = kSize ? kSize : window.size[axis],
              before = kSize ? kSize / 2 : window.pad[axis];
    uint4 largest = *centre;
#pragma unroll
    for (int tap = 0; tap < taps; tap++)
        if (tap != before)
            largest = larger(
                largest,
                centre[(tc_clamp(position + tap - before, 0, size - 1) - position) * stride]);
    return largest;
}

// Maxima that keep the size, as in SPPF. A block holds one chunk of a whole image in shared memory,
// and pools it along the rows and then the columns once for each output. kSize 0 takes any window.
template <int kSize>
__global__ void __launch_bounds__(kPyramidThreads) pyramid(const __grid_constant__ Resample job) {
    extern __shared__ uint4 planes[];
    if (!begin_sample(job.step.live))
        return;
    const tc_operation &operation = job.step.operation;
    const tc_window &window = operation.as.pool.window;
    const int32_t *dims = operation.inputs[0].layout.dims;
    const int pixels = dims[TC_Y] * dims[TC_X], channel = blockIdx.x * kChunk;
    uint4 *image = planes, *rows = planes + pixels;
    const auto for_each_pixel = [&](auto visit) {
        for (int i = threadIdx.x; i < pixels; i += blockDim.x) {
            uint32_t y = i;
            const int x = job.width.take(y);
            visit(i, y, x);
        }
        __syncthreads();
    };
    for_each_pixel([&](int i, int y, int x) {
        image[i] = load_chunk(pixel_at(operation.inputs[0], blockIdx.z, y, x) + channel);
    });
    for (int level = 0; level < TC_STEP_VIEWS && operation.outputs[level].data; level++) {
        for_each_pixel([&](int i, int, int x) {
            rows[i] = line_maximum<kSize>(window, 1, image + i, 1, x, dims[TC_X]);
        });
        for_each_pixel([&](int i, int y, int x) {
            const uint4 pooled =
                line_maximum<kSize>(window, 0, rows + i, dims[TC_X], y, dims[TC_Y]);
            image[i] = pooled;
            store_chunk(pixel_at(operation.outputs[level], blockIdx.z, y, x) + channel, pooled,
                        dims[TC_C] - channel);
        });
    }
}

__device__ __forceinline__ uint4 input_chunk(const tc_operation &operation, int y, int x,
                                             int channel) {
    return load_chunk(pixel_at(operation.inputs[0], blockIdx.z, y, x) + channel);
}

__device__ __forceinline__ uint4 pooled_chunk(const tc_operation &operation, tc_place at) {
    const tc_pool &pool = operation.as.pool;
    constexpr uint32_t kLowest = 0xfc00fc00u;
    uint4 largest = {kLowest, kLowest, kLowest, kLowest};
    Floats sums = {};
    int inside = 0;
    for (int ky = 0; ky < pool.window.size[0]; ky++)
        for (int kx = 0; kx < pool.window.size[1]; kx++) {
            const int y = tc_tap_position(&pool.window, 0, at.y, ky);
            const int x = tc_tap_position(&pool.window, 1, at.x, kx);
            if (!tc_is_inside(&operation.inputs[0], y, x))
                continue;
            const uint4 chunk = input_chunk(operation, y, x, at.channel);
            largest = larger(largest, chunk);
            accumulate(sums, widen(chunk));
            inside++;
        }
    const int taps = pool.window.size[0] * pool.window.size[1];
    const float scale = 1.0f / (pool.kind == TC_POOL_MEAN ? max(inside, 1) : taps);
    transform(sums, [=](float sum) { return sum * scale; });
    return pool.kind == TC_POOL_MAX ? largest : narrow(sums);
}

__device__ __forceinline__ uint4 resized_chunk(const tc_operation &operation, tc_place at) {
    const tc_resize &resize = operation.as.resize;
    const int32_t *dims = operation.inputs[0].layout.dims;
    const tc_resize_tap y = tc_resize_tap_of(&resize, 0, at.y, dims[TC_Y]);
    const tc_resize_tap x = tc_resize_tap_of(&resize, 1, at.x, dims[TC_X]);
    if (!resize.linear)
        return input_chunk(operation, y.low, x.low, at.channel);
    Floats sums = {};
#pragma unroll
    for (int corner = 0; corner < 4; corner++) {
        const bool lower = corner / 2, right = corner % 2;
        const uint4 chunk =
            input_chunk(operation, lower ? y.high : y.low, right ? x.high : x.low, at.channel);
        accumulate(sums, widen(chunk),
                   (lower ? y.weight : 1.0f - y.weight) * (right ? x.weight : 1.0f - x.weight));
    }
    return narrow(sums);
}

template <uint4 (*kCompute)(const tc_operation &, tc_place)>
__global__ void __launch_bounds__(kThreads) each_chunk(const __grid_constant__ Resample job) {
    const tc_tensor &output = job.step.operation.outputs[0];
    uint32_t rest = blockIdx.x * kThreads + threadIdx.x;
    const int channel = job.chunks.take(rest) * kChunk, x = job.width.take(rest), y = rest;
    if (begin_sample(job.step.live) && y < output.layout.dims[TC_Y])
        store_chunk(pixel_at(output, blockIdx.z, y, x) + channel,
                    kCompute(job.step.operation, {y, x, channel}),
                    output.layout.dims[TC_C] - channel);
}

Resample resample_of(const tc_bound_step *bound) {
    const int32_t *dims = bound->outputs[0].layout.dims;
    return {live_operation(bound), Divisor(tc_ceil_div(dims[TC_C], kChunk)), Divisor(dims[TC_X])};
}

void describe_each_chunk(tc_launch *launch, const char *name, void (*kernel)(Resample),
                         const Resample &job) {
    const int64_t rows = job.step.operation.outputs[0].layout.dims[TC_Y];
    const uint32_t blocks = blocks_for(rows * job.width.value * job.chunks.value, kThreads);
    describe(launch, name, kernel, job, dim3(blocks, 1, job.step.batch), kThreads);
}

bool is_pyramid(const tc_operation &operation) {
    const tc_window &window = operation.as.pool.window;
    for (int axis = 0; axis < 2; axis++)
        if (window.stride[axis] != 1 || window.dilation[axis] != 1 || window.pad[axis] < 0 ||
            window.pad[axis] >= window.size[axis] ||
            operation.inputs[0].layout.dims[axis] != operation.outputs[0].layout.dims[axis])
            return false;
    return operation.as.pool.kind == TC_POOL_MAX;
}

} // namespace

bool tc_describe_pool(const tc_bound_step *bound, tc_launch *launch) {
    const Resample job = resample_of(bound);
    const tc_operation &operation = job.step.operation;
    if (operation.kind != TC_STEP_POOL || !is_chunked(operation))
        return false;
    const tc_window &window = operation.as.pool.window;
    const int pixels =
        operation.inputs[0].layout.dims[TC_Y] * operation.inputs[0].layout.dims[TC_X];
    const size_t bytes = 2 * sizeof(uint4) * pixels;
    if (is_pyramid(operation) && bytes <= static_cast<size_t>(bound->device->shared_per_block)) {
        const bool five =
            window.size[0] == 5 && window.size[1] == 5 && window.pad[0] == 2 && window.pad[1] == 2;
        describe(launch, "pool pyramid", five ? pyramid<5> : pyramid<0>, job,
                 dim3(job.chunks.value, 1, bound->batch),
                 tc_min(tc_round_up(pixels, 32), kPyramidThreads), bytes);
        return true;
    }
    if (operation.outputs[1].data)
        return false;
    describe_each_chunk(launch, "pool", each_chunk<pooled_chunk>, job);
    return true;
}

bool tc_describe_resize(const tc_bound_step *bound, tc_launch *launch) {
    const Resample job = resample_of(bound);
    if (job.step.operation.kind != TC_STEP_RESIZE || !is_chunked(job.step.operation))
        return false;
    describe_each_chunk(launch, "resize", each_chunk<resized_chunk>, job);
    return true;
}
