/* From pictures to a network's input, in one launch for a batch. */
#ifndef TC_DEVICE_WARP_H
#define TC_DEVICE_WARP_H

#include "device/device.h"
#include "math/picture.h"
#include "math/tensor.h"

#ifdef __cplusplus
extern "C" {
#endif

typedef struct tc_rect {
    int32_t x, y, width, height;
} tc_rect;

typedef enum tc_filter {
    TC_FILTER_LINEAR,      /* bit-exact with OpenCV's INTER_LINEAR */
    TC_FILTER_ANTIALIASED, /* bit-exact with Pillow's BILINEAR */
} tc_filter;

/*
 * Resizes `source`, as if it had been cut out of the upright picture, to `target`. The target may
 * reach beyond the output, as a centre crop does. Output pixels outside it get `fill`, and all do
 * when either rectangle is empty.
 */
typedef struct tc_warp_job {
    tc_picture picture;
    tc_rect source, target;
    uint8_t fill;
} tc_warp_job;

typedef struct tc_warp_ops {
    /* Job i, in device memory, writes sample i of `output`, which is laid out as a plan's input. */
    tiercel_status (*warp)(tc_device *device, tc_queue *queue, const tc_warp_job *jobs,
                           int32_t count, tc_filter filter, const tc_tensor *output,
                           tiercel_error *error);
} tc_warp_ops;

#ifdef __cplusplus
}
#endif
#endif
