/* From a network's outputs to objects. */
#ifndef TC_DEVICE_VISION_H
#define TC_DEVICE_VISION_H

#include "device/device.h"

typedef struct tc_vision_ops {
    void *reserved;
} tc_vision_ops;

#endif
