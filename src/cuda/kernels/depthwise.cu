// Depthwise convolution in FP16 with FP32 sums.
//
// A thread computes a strip: one chunk of channels, down a few rows of one column, so that each
// pixel that it loads and widens serves several outputs. Neighbouring threads take neighbouring
// chunks and then columns, which coalesces their loads and lets them share columns through L1.
// Nothing is tiled, so no size wastes threads.
#include "cuda/kernels/step.cuh"
#include "math/window.h"

namespace {

constexpr int kThreads = 128;
constexpr int kBlocksPerProcessor = 3;
constexpr int kSlabChunks = 16; // a block keeps the weights of this many chunks

struct Depthwise {
    LiveOperation step;
    Divisor chunks, columns, strips; // of a slab, a row and a sample
    int32_t addend_shift;
};

// The bias follows the taps. A chunk's two halves lie apart, so that reads meet no bank conflict.
template <int kSize> struct SlabWeights {
    float4 at[kSize * kSize + 1][2][kSlabChunks];

    __device__ void load(const tc_conv &conv, int first_channel, int channels) {
        constexpr int kTaps = kSize * kSize;
        for (int i = threadIdx.x; i < channels * kTaps; i += kThreads)
            element(i % kTaps, i / kTaps) = conv.weights[first_channel * kTaps + i];
        for (int i = threadIdx.x; i < channels; i += kThreads)
            element(kTaps, i) = conv.bias[first_channel + i];
    }

    __device__ float &element(int tap, int channel) {
        return (&at[tap][channel / 4 % 2][channel / kChunk].x)[channel % 4];
    }

    __device__ Floats chunk(int tap, int index) const {
        const float4 low = at[tap][0][index], high = at[tap][1][index];
        return {{low.x, low.y, low.z, low.w, high.x, high.y, high.z, high.w}};
    }
};

struct Strip {
    int sample, y, x, chunk, channel;
};

template <int kSize, int kStride, int kRows>
__device__ __forceinline__ void convolve(const tc_operation &operation,
                                         const SlabWeights<kSize> &weights, const Strip &strip,
                                         Floats (&sums)[kRows]) {
    constexpr int kInputRows = (kRows - 1) * kStride + kSize;
    // A small window is loaded whole, before its columns can leave L1.
    constexpr int kColumns = kSize == 3 ? 3 : 1;
    const tc_tensor &input = operation.inputs[0];
    const int top = strip.y * kStride - operation.as.conv.window.pad[0];
    const int left = strip.x * kStride - operation.as.conv.window.pad[1];
    const __half *corner = pixel_at(input, strip.sample, top, left) + strip.channel;
#pragma unroll 1
    for (int first = 0; first < kSize; first += kColumns) {
        uint4 pixels[kInputRows][kColumns];
#pragma unroll
        for (int i = 0; i < kInputRows * kColumns; i++) {
            const int y = i / kColumns, x = first + i % kColumns;
            const int offset = y * input.layout.strides[TC_Y] + x * input.layout.strides[TC_X];
            pixels[y][i % kColumns] =
                tc_is_inside(&input, top + y, left + x) ? load_chunk(corner + offset) : uint4{};
        }
#pragma unroll
        for (int i = 0; i < kColumns * kSize; i++) {
            const int column = i / kSize, ky = i % kSize;
            const Floats tap = weights.chunk(ky * kSize + first + column, strip.chunk);
#pragma unroll
            for (int row = 0; row < kRows; row++) {
                const Floats pixel = widen(pixels[row * kStride + ky][column]);
#pragma unroll
                for (int c = 0; c < kChunk; c++)
                    sums[row].at[c] = fmaf(tap.at[c], pixel.at[c], sums[row].at[c]);
            }
        }
    }
}

__device__ __forceinline__ void add_pixel(Floats &sums, const tc_tensor &image, const Strip &strip,
                                          int y, int shift) {
    if (image.data)
        accumulate(sums,
                   widen(load_chunk(pixel_at(image, strip.sample, y >> shift, strip.x >> shift) +
                                    strip.channel)));
}

__device__ __forceinline__ void finish(const Depthwise &job, const Strip &strip, int y,
                                       Floats sums) {
    const tc_operation &operation = job.step.operation;
    const tc_tensor &output = operation.outputs[0];
    add_pixel(sums, operation.inputs[1], strip, y, job.addend_shift);
    activate(sums, operation.as.conv.activation);
    add_pixel(sums, operation.inputs[2], strip, y, 0);
    store_chunk(pixel_at(output, strip.sample, y, strip.x) + strip.channel, narrow(sums),
                output.layout.dims[TC_C] - strip.channel);
}

template <int kSize, int kStride, int kRows>
__global__ void __launch_bounds__(kThreads, kBlocksPerProcessor)
    depthwise(const __grid_constant__ Depthwise job) {
    __shared__ SlabWeights<kSize> weights;
    const tc_operation &operation = job.step.operation;
    const int32_t *dims = operation.outputs[0].layout.dims;
    const int slab = job.chunks.value * kChunk, first_channel = blockIdx.y * slab;
    const uint32_t items =
        live_samples(job.step) * job.strips.value * job.columns.value * job.chunks.value;
    weights.load(operation.as.conv, first_channel, min(slab, dims[TC_C] - first_channel));
    __syncthreads();
    await_inputs();
    for (uint32_t item = blockIdx.x * kThreads + threadIdx.x; item < items;
         item += gridDim.x * kThreads) {
        uint32_t rest = item;
        const int chunk = job.chunks.take(rest), x = job.columns.take(rest);
        const int y = job.strips.take(rest) * kRows;
        const Strip strip = {static_cast<int>(rest), y, x, chunk, first_channel + chunk * kChunk};
        if (strip.channel >= dims[TC_C])
            continue;
        Floats sums[kRows];
#pragma unroll
        for (int row = 0; row < kRows; row++)
            sums[row] = weights.chunk(kSize * kSize, chunk);
        convolve<kSize, kStride>(operation, weights, strip, sums);
#pragma unroll
        for (int row = 0; row < kRows; row++)
            if (y + row < dims[TC_Y])
                finish(job, strip, y + row, sums[row]);
    }
}

struct Variant {
    int size, stride, rows;
    void (*kernel)(Depthwise);
};

template <int kSize, int kStride, int kRows> constexpr Variant variant() {
    return {kSize, kStride, kRows, depthwise<kSize, kStride, kRows>};
}

// Tall strips do the least work, and short ones spread a small layer over more of the GPU.
const Variant kVariants[] = {variant<3, 1, 4>(), variant<3, 1, 1>(), variant<3, 2, 2>(),
                             variant<5, 1, 4>(), variant<5, 2, 2>(), variant<7, 1, 4>(),
                             variant<7, 1, 1>(), variant<7, 2, 2>()};

const Variant *choose_variant(const tc_window &window, int64_t output_chunks, int processors) {
    const Variant *chosen = nullptr;
    for (const Variant &candidate : kVariants) {
        bool fits = true;
        for (int axis = 0; axis < 2; axis++)
            fits &= window.size[axis] == candidate.size &&
                    window.stride[axis] == candidate.stride && window.dilation[axis] == 1;
        if (fits && (!chosen || output_chunks / chosen->rows < processors * kThreads / 2))
            chosen = &candidate;
    }
    return chosen;
}

} // namespace

bool tc_describe_depthwise(const tc_bound_step *bound, tc_launch *launch) {
    const LiveOperation step = live_operation(bound);
    const tc_operation &operation = step.operation;
    if (!tc_is_depthwise(&operation) || !is_chunked(operation) || bound->padding_term)
        return false;
    const int32_t *dims = operation.outputs[0].layout.dims;
    const int processors = bound->device->base.processors;
    const int chunks = tc_ceil_div(dims[TC_C], kChunk), slabs = tc_ceil_div(chunks, kSlabChunks);
    const int64_t output_chunks = int64_t{bound->batch} * dims[TC_Y] * dims[TC_X] * chunks;
    const Variant *chosen = choose_variant(operation.as.conv.window, output_chunks, processors);
    if (!chosen || output_chunks > INT32_MAX)
        return false;
    const Depthwise job = {step, Divisor(tc_ceil_div(chunks, slabs)), Divisor(dims[TC_X]),
                           Divisor(tc_ceil_div(dims[TC_Y], chosen->rows)),
                           tc_addend_shift(&operation)};
    const int64_t items = int64_t{bound->batch} * job.strips.value * dims[TC_X] * job.chunks.value;
    const int resident = tc_max(processors * kBlocksPerProcessor / slabs, 1);
    char name[sizeof launch->name];
    snprintf(name, sizeof name, "depthwise, %d rows", chosen->rows);
    describe(launch, name, chosen->kernel, job,
             dim3(tc_min(blocks_for(items, kThreads), resident), slabs), kThreads);
    return true;
}
