// What the kernels of single steps share.
#ifndef TC_CUDA_KERNELS_STEP_CUH
#define TC_CUDA_KERNELS_STEP_CUH

#include "cuda/kernels/common.cuh"
#include "math/operation.h"

// A kernel's whole argument, for those that use the shared arithmetic.
struct LiveOperation {
    tc_operation operation;
    const int32_t *live;
};

inline LiveOperation live_operation(const tc_bound_step *bound) {
    LiveOperation result = {};
    tc_operation &operation = result.operation;
    operation.kind = bound->step->kind;
    operation.as = bound->step->as;
    memcpy(operation.inputs, bound->inputs, sizeof operation.inputs);
    memcpy(operation.outputs, bound->outputs, sizeof operation.outputs);
    if (operation.kind == TC_STEP_CONV) {
        operation.as.conv.weights = bound->weights;
        operation.as.conv.bias = bound->bias;
        operation.as.conv.padding_term = bound->padding_term;
    }
    result.live = bound->live;
    return result;
}

// The start of a kernel with no prologue, whose grid's z is the sample. False: the sample is idle.
__device__ __forceinline__ bool begin_sample(const int32_t *live) {
    release_dependents();
    const bool is_live = static_cast<int32_t>(blockIdx.z) < *live;
    await_inputs();
    return is_live;
}

inline uint32_t blocks_for(int64_t items, int per_block) {
    return static_cast<uint32_t>(items > 0 ? (items + per_block - 1) / per_block : 1);
}

#endif
