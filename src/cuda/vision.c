#include "device/vision.h"
#include "cuda/cuda.h"

const tc_vision_ops tc_cuda_vision_ops = {0};
