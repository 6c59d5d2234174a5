/* The CUDA backend. This header needs no CUDA toolkit. */
#ifndef TC_CUDA_CUDA_H
#define TC_CUDA_CUDA_H

#include "device/device.h"

#ifdef __cplusplus
extern "C" {
#endif

extern const struct tc_network_ops tc_cuda_network_ops;
extern const struct tc_warp_ops tc_cuda_warp_ops;
extern const struct tc_transform_ops tc_cuda_transform_ops;
extern const struct tc_draw_ops tc_cuda_draw_ops;
extern const struct tc_import_ops tc_cuda_import_ops;
extern const struct tc_vision_ops tc_cuda_vision_ops;
extern const struct tc_point_ops tc_cuda_point_ops;

/*
 * Opens a GPU and proves that this build's kernels run on it. TIERCEL_ERROR_UNSUPPORTED means that
 * there is none to use (no CUDA in the build, no driver, no GPU), and TIERCEL_ERROR_DEVICE that one
 * is there but cannot be used (a driver too old, no code for it). `portable` keeps to the
 * kernels that every supported GPU runs, as TIERCEL_PORTABLE_KERNELS=1 in the environment does.
 */
tiercel_status tc_cuda_open(tc_device **device, int32_t ordinal, bool portable,
                            tiercel_error *error);

#ifdef __cplusplus
}
#endif
#endif
