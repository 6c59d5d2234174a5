#include "device/warp.h"
#include "cpu/cpu.h"

const tc_warp_ops tc_cpu_warp_ops = {0};
