#include "device/warp.h"
#include "cuda/cuda.h"

const tc_warp_ops tc_cuda_warp_ops = {0};
