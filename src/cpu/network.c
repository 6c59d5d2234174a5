#include "device/network.h"
#include "cpu/cpu.h"

const tc_network_ops tc_cpu_network_ops = {0};
