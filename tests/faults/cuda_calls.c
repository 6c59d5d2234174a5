/* Calls to the CUDA runtime that can fail. */
#include <cuda_runtime_api.h>

#include "faults/injection.h"

/* As in the runtime, a failure is also kept for the thread, which is how <<<>>> reports one. */
static _Thread_local cudaError_t last_error;

#define UNLESS_FAILING(kind, code, call) (FAILS(kind) ? last_error = (code) : (call))
#define LAUNCHING(call) UNLESS_FAILING(FAULT_LAUNCH, cudaErrorLaunchFailure, call)
#define CALLING(call) UNLESS_FAILING(FAULT_DEVICE_CALL, cudaErrorUnknown, call)
#define ALLOCATING(call) UNLESS_FAILING(FAULT_DEVICE_MEMORY, cudaErrorMemoryAllocation, call)

static cudaError_t counted(int change, cudaError_t code) {
    count_held(code == cudaSuccess ? change : 0);
    return code;
}

WRAP(cudaError_t, cudaGetLastError, void) {
    const cudaError_t theirs = __real_cudaGetLastError(), ours = last_error;
    last_error = cudaSuccess;
    return ours ? ours : theirs;
}

WRAP(cudaError_t, cudaMalloc, void **memory, size_t bytes) {
    return counted(1, ALLOCATING(__real_cudaMalloc(memory, bytes)));
}

WRAP(cudaError_t, cudaFree, void *memory) {
    return counted(-(memory != NULL), __real_cudaFree(memory));
}

WRAP(cudaError_t, cudaHostAlloc, void **memory, size_t bytes, unsigned flags) {
    return counted(1, ALLOCATING(__real_cudaHostAlloc(memory, bytes, flags)));
}

WRAP(cudaError_t, cudaFreeHost, void *memory) {
    return counted(-(memory != NULL), __real_cudaFreeHost(memory));
}

WRAP(cudaError_t, cudaStreamCreateWithPriority, cudaStream_t *stream, unsigned flags,
     int priority) {
    return counted(1, CALLING(__real_cudaStreamCreateWithPriority(stream, flags, priority)));
}

WRAP(cudaError_t, cudaStreamDestroy, cudaStream_t stream) {
    return counted(-1, __real_cudaStreamDestroy(stream));
}

WRAP(cudaError_t, cudaEventCreateWithFlags, cudaEvent_t *event, unsigned flags) {
    return counted(1, CALLING(__real_cudaEventCreateWithFlags(event, flags)));
}

WRAP(cudaError_t, cudaEventDestroy, cudaEvent_t event) {
    return counted(-1, __real_cudaEventDestroy(event));
}

WRAP(cudaError_t, cudaGraphCreate, cudaGraph_t *graph, unsigned flags) {
    return counted(1, CALLING(__real_cudaGraphCreate(graph, flags)));
}

WRAP(cudaError_t, cudaGraphDestroy, cudaGraph_t graph) {
    return counted(-1, __real_cudaGraphDestroy(graph));
}

WRAP(cudaError_t, cudaGraphAddKernelNode, cudaGraphNode_t *node, cudaGraph_t graph,
     const cudaGraphNode_t *after, size_t count, const struct cudaKernelNodeParams *parameters) {
    return CALLING(__real_cudaGraphAddKernelNode(node, graph, after, count, parameters));
}

WRAP(cudaError_t, cudaGraphInstantiateWithFlags, cudaGraphExec_t *executable, cudaGraph_t graph,
     unsigned long long flags) {
    return counted(1, ALLOCATING(__real_cudaGraphInstantiateWithFlags(executable, graph, flags)));
}

WRAP(cudaError_t, cudaGraphExecDestroy, cudaGraphExec_t executable) {
    return counted(-1, __real_cudaGraphExecDestroy(executable));
}

/* When a real wait fails, the work has ended too. */
WRAP(cudaError_t, cudaEventSynchronize, cudaEvent_t event) {
    const cudaError_t code = __real_cudaEventSynchronize(event);
    return CALLING(code);
}

WRAP(cudaError_t, cudaMemcpyAsync, void *to, const void *from, size_t bytes,
     enum cudaMemcpyKind kind, cudaStream_t stream) {
    return LAUNCHING(__real_cudaMemcpyAsync(to, from, bytes, kind, stream));
}

WRAP(cudaError_t, cudaMemcpy2DAsync, void *to, size_t to_pitch, const void *from, size_t from_pitch,
     size_t bytes, size_t rows, enum cudaMemcpyKind kind, cudaStream_t stream) {
    return LAUNCHING(
        __real_cudaMemcpy2DAsync(to, to_pitch, from, from_pitch, bytes, rows, kind, stream));
}

WRAP(cudaError_t, cudaMemsetAsync, void *memory, int value, size_t bytes, cudaStream_t stream) {
    return LAUNCHING(__real_cudaMemsetAsync(memory, value, bytes, stream));
}

WRAP(cudaError_t, cudaGraphLaunch, cudaGraphExec_t executable, cudaStream_t stream) {
    return LAUNCHING(__real_cudaGraphLaunch(executable, stream));
}

WRAP(cudaError_t, cudaLaunchKernelExC, const cudaLaunchConfig_t *config, const void *kernel,
     void **arguments) {
    return LAUNCHING(__real_cudaLaunchKernelExC(config, kernel, arguments));
}

WRAP(cudaError_t, cudaLaunchKernel, const void *kernel, dim3 grid, dim3 block, void **arguments,
     size_t shared, cudaStream_t stream) {
    return LAUNCHING(__real_cudaLaunchKernel(kernel, grid, block, arguments, shared, stream));
}

#if CUDART_VERSION >= 13000 /* where <<<>>> comes to this instead */
WRAP(cudaError_t, __cudaLaunchKernel, cudaKernel_t kernel, dim3 grid, dim3 block, void **arguments,
     size_t shared, cudaStream_t stream) {
    return LAUNCHING(__real___cudaLaunchKernel(kernel, grid, block, arguments, shared, stream));
}
#endif
