// How the vision kernels are launched.
#ifndef TC_CUDA_KERNELS_VISION_CUH
#define TC_CUDA_KERNELS_VISION_CUH

#include <cuda_runtime.h>

#include "cuda/vision.h"

constexpr unsigned ALL_LANES = 0xffffffffu;

struct Shape {
    dim3 grid, block;
    size_t shared_bytes;
};

// These kernels run beside another batch's network, with which they can share a multiprocessor only
// if they split L1 and shared memory as its kernels do.
template <typename... Arguments>
tiercel_status launch(tc_device *device, tc_queue *queue, const char *name,
                      void (*kernel)(Arguments...), Shape shape, tiercel_error *error,
                      const Arguments &...arguments) {
    TC_TRY(tc_cuda_enter(device, error));
    cudaLaunchConfig_t config = {shape.grid, shape.block, shape.shared_bytes,
                                 tc_cuda_stream(queue)};
#if CUDART_VERSION >= 12060
    cudaLaunchAttribute carveout = {cudaLaunchAttributePreferredSharedMemoryCarveout};
    carveout.val.sharedMemCarveout = cudaSharedmemCarveoutMaxShared;
    config.attrs = &carveout;
    config.numAttrs = reinterpret_cast<const tc_cuda_device *>(device)->hopper;
#endif
    return tc_cuda_status(cudaLaunchKernelEx(&config, kernel, arguments...), name, error);
}

#endif
