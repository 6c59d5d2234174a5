/* Pictures in host memory to an H.264 MP4 file that browsers play. One thread at a time uses it. */
#ifndef TC_MEDIA_VIDEO_WRITER_H
#define TC_MEDIA_VIDEO_WRITER_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "base/error.h"

typedef struct tc_video_writer tc_video_writer;

/* Rows of R, G, B, with one more byte for each pixel if `padded`. */
typedef struct tc_rgb_image {
    const uint8_t *pixels;
    size_t pitch;
    int32_t width, height;
    bool padded;
} tc_rgb_image;

/*
 * The first picture sets the video's size, and creates the file. `frame_rate` guides the bit rate,
 * and may be 0. NVENC is tried on GPU number `gpu`, unless that is negative.
 */
tiercel_status tc_video_writer_open(tc_video_writer **opened, const char *path, double frame_rate,
                                    int32_t gpu, tiercel_error *error);

/* A picture of another size is stretched. `time` is in seconds, from any start. */
tiercel_status tc_video_writer_add(tc_video_writer *writer, const tc_rgb_image *image, double time,
                                   tiercel_error *error);

/* Completes the file, and frees the writer also after a failure. Accepts NULL. */
tiercel_status tc_video_writer_close(tc_video_writer *writer, tiercel_error *error);

#endif
