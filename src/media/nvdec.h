/* What a GPU's video decoders can do, as its driver says. */
#ifndef TC_MEDIA_NVDEC_H
#define TC_MEDIA_NVDEC_H

#include "device/device.h"

#define TC_NVDEC_CODECS 5

typedef struct tc_nvdec_codec {
    const char *name; /* FFmpeg's: h264, hevc, vp8, vp9, av1 */
    bool supported;   /* by the GPU and by the FFmpeg in use */
    int32_t units;    /* decoders that work side by side */
    int32_t min_width, min_height, max_width, max_height;
} tc_nvdec_codec;

/* Fails, saying what to do, if the device is no GPU or the driver's video library is missing. */
tiercel_status tc_nvdec_describe(tc_device *device, tc_nvdec_codec codecs[TC_NVDEC_CODECS],
                                 tiercel_error *error);

#endif
