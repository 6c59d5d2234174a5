// Puts a convolution's weights in the order of one tiling. It runs on the GPU, since tuning tries
// many orders.
#include "cuda/kernels/conv_epilogue.cuh"

namespace {

struct pack_arguments {
    tc_packing packing;
    const float *weights, *bias, *padding_term;
    float weight_gain, bias_gain;
    char *packed;
};

__global__ void pack(const pack_arguments arguments) {
    const tc_packing &packing = arguments.packing;
    const int index = blockIdx.x * blockDim.x + threadIdx.x, slice = blockIdx.y;
    char *target = arguments.packed + static_cast<size_t>(slice) * packing.slice_bytes;
    if (index < packing.weight_bytes / 2) {
        const int64_t source = tc_packed_weight(&packing, slice, index);
        reinterpret_cast<__half *>(target)[index] =
            __float2half_rn(source < 0 ? 0.0f : arguments.weights[source] * arguments.weight_gain);
    }
    if (index < packing.bias_rows * packing.width) {
        const int row = index / packing.width;
        const int output = slice * packing.width + index % packing.width;
        const float *terms =
            row == 0 ? arguments.bias : arguments.padding_term + (row - 1) * packing.outputs;
        reinterpret_cast<float *>(target + packing.weight_bytes)[index] =
            output < packing.outputs ? terms[output] * arguments.bias_gain : 0.0f;
    }
}

tiercel_status launch_pack(const tc_bound_step *bound, const tc_packing &packing, char *packed,
                           cudaStream_t stream, tiercel_error *error) {
    const float weight_gain = bound->inputs[0].layout.type == TC_U8 ? PIXEL_WEIGHT_GAIN : 1.0f;
    const dim3 grid(tc_ceil_div(packing.slice_bytes / 2, 256), packing.slices);
    pack<<<grid, 256, 0, stream>>>({packing, bound->weights, bound->bias, bound->padding_term,
                                    weight_gain, activation_gain(bound), packed});
    return tc_cuda_launched("packing weights", error);
}

} // namespace

tiercel_status tc_pack_weights(const tc_conv_job *job, cudaStream_t stream, tiercel_error *error) {
    char *packed = static_cast<char *>(job->packed);
    TC_TRY(launch_pack(job->bound, job->tiling->packing, packed, stream, error));
    if (!job->chained)
        return TIERCEL_OK;
    return launch_pack(job->chained, job->tiling->chained, packed + tc_chained_offset(job->tiling),
                       stream, error);
}
