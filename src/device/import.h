/* Buffers that another process or API has allocated, as a GPU sees them. */
#ifndef TC_DEVICE_IMPORT_H
#define TC_DEVICE_IMPORT_H

#include "device/device.h"

/* CUeglFrame, whose own header needs those of EGL. */
typedef struct tc_egl_frame {
    void *planes[3]; /* device memory if `pitched`, and otherwise CUDA arrays */
    uint32_t width, height, depth, pitch, plane_count, channels; /* of the first plane */
    uint32_t pitched, colour_format, element_format;
} tc_egl_frame;

typedef struct tc_imported {
    uint8_t *address; /* of a descriptor's bytes */
    size_t bytes;
    tc_egl_frame egl; /* of an image */
    void *handle;
    /* No queued work may still read it. */
    void (*release)(tc_device *device, const struct tc_imported *imported);
} tc_imported;

/* A descriptor stays the caller's. A refusal is never TIERCEL_ERROR_DEVICE. */
typedef tiercel_status tc_import_op(tc_device *device, tc_imported *imported, int descriptor,
                                    size_t bytes, tiercel_error *error);

typedef struct tc_import_ops {
    tc_import_op *dmabuf;
    tc_import_op *shareable; /* rounds the bytes up as cuMemCreate needs them */
    tiercel_status (*egl_image)(tc_device *device, tc_imported *imported, void *image,
                                tiercel_error *error);
    /* `copy->from` is a CUDA array. */
    tiercel_status (*read_array)(tc_device *device, tc_queue *queue, const tc_copy *copy,
                                 tiercel_error *error);
} tc_import_ops;

#endif
