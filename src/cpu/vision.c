#include "device/vision.h"
#include "cpu/cpu.h"

const tc_vision_ops tc_cpu_vision_ops = {0};
