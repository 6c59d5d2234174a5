#include "device/network.h"
#include "cuda/cuda.h"

const tc_network_ops tc_cuda_network_ops = {0};
