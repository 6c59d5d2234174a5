// Pooling and resizing of FP16 images, a chunk of channels at a time.
#include "cuda/kernels/step.cuh"
#include "math/window.h"

namespace {

constexpr int kThreads = 256;
constexpr int kPyramidThreads = 1024;
constexpr uint32_t kLowest = 0xfc00fc00u; // two halves of minus infinity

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

// kSize 0 takes the size at run time.
template <int kSize>
__device__ __forceinline__ uint4 line_maximum(const uint4 *first, int stride, int size) {
    uint4 largest = *first;
#pragma unroll
    for (int tap = 1; tap < (kSize ? kSize : size); tap++)
        largest = larger(largest, first[tap * stride]);
    return largest;
}

// Maxima that keep the size, as in SPPF. A block holds a chunk or two of a whole image in shared
// memory, and pools it along the rows and then the columns once for each output.
struct Pyramid {
    LiveOperation step;
    Divisor chunks, row; // of a block's pixel and of its row
    // Two planes: the image with room for the window at its sides, and the rows' maxima with room
    // above and below.
    int32_t image_pitch, image_size, size;
};

template <int kSize>
__global__ void __launch_bounds__(kPyramidThreads) pyramid(const __grid_constant__ Pyramid job) {
    extern __shared__ uint4 planes[];
    const tc_operation &operation = job.step.operation;
    const tc_window &window = operation.as.pool.window;
    const int32_t *dims = operation.inputs[0].layout.dims;
    const int chunks = job.chunks.value, row = job.row.value;
    const int channel = (blockIdx.x * chunks + (threadIdx.x & (chunks - 1))) * kChunk;
    uint4 *image = planes, *maxima = planes + job.image_size;
    const auto for_each_chunk = [&](auto visit) {
        __syncthreads();
        for (int i = threadIdx.x; i < dims[TC_Y] * row; i += blockDim.x) {
            uint32_t y = i;
            const int along = job.row.take(y);
            visit(image + (y * job.image_pitch + along), maxima + i, y, along >> job.chunks.shift);
        }
    };
    for (int i = threadIdx.x; i < job.size; i += blockDim.x)
        planes[i] = {kLowest, kLowest, kLowest, kLowest};
    if (!begin_sample(job.step.live))
        return;
    for_each_chunk([&](uint4 *left, uint4 *, int y, int x) {
        left[window.pad[1] * chunks] =
            load_chunk(pixel_at(operation.inputs[0], blockIdx.z, y, x) + channel);
    });
#pragma unroll 1
    for (int level = 0; level < TC_STEP_VIEWS && operation.outputs[level].data; level++) {
        for_each_chunk([&](uint4 *left, uint4 *top, int, int) {
            top[window.pad[0] * row] = line_maximum<kSize>(left, chunks, window.size[1]);
        });
        for_each_chunk([&](uint4 *left, uint4 *top, int y, int x) {
            const uint4 pooled = line_maximum<kSize>(top, row, window.size[0]);
            left[window.pad[1] * chunks] = pooled;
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

bool describe_pyramid(const tc_bound_step *bound, int chunks, tc_launch *launch) {
    const int32_t *dims = bound->inputs[0].layout.dims, *size = bound->step->as.pool.window.size;
    const int64_t row = dims[TC_X] * chunks, pitch = row + (size[1] - 1) * chunks;
    const int64_t total = dims[TC_Y] * pitch + (dims[TC_Y] + size[0] - 1) * row;
    if (total * sizeof(uint4) > static_cast<size_t>(bound->device->shared_per_block))
        return false;
    const Pyramid job = {live_operation(bound),
                         Divisor(chunks),
                         Divisor(row),
                         static_cast<int32_t>(pitch),
                         static_cast<int32_t>(dims[TC_Y] * pitch),
                         static_cast<int32_t>(total)};
    describe(launch, "pool pyramid", size[0] == 5 && size[1] == 5 ? pyramid<5> : pyramid<0>, job,
             dim3(tc_ceil_div(dims[TC_C], chunks * kChunk), 1, bound->batch),
             tc_min(tc_round_up(dims[TC_Y] * row, 32), kPyramidThreads), total * sizeof(uint4));
    return true;
}

} // namespace

bool tc_describe_pool(const tc_bound_step *bound, tc_launch *launch) {
    const Resample job = resample_of(bound);
    const tc_operation &operation = job.step.operation;
    if (operation.kind != TC_STEP_POOL || !is_chunked(operation))
        return false;
    // Two chunks are a whole sector of memory, but halve the number of blocks.
    const int chunks = job.chunks.value;
    const bool pairs = chunks % 2 == 0 && chunks * bound->batch > bound->device->base.processors;
    if (is_pyramid(operation) &&
        ((pairs && describe_pyramid(bound, 2, launch)) || describe_pyramid(bound, 1, launch)))
        return true;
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
