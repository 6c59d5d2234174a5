/* Packed RGB to image files. */
#ifndef TC_MEDIA_IMAGE_WRITER_H
#define TC_MEDIA_IMAGE_WRITER_H

#include <stdbool.h>
#include <stdint.h>

#include "base/error.h"

/* Whether the name ends in .jpg, .jpeg or .png, in either case. */
bool tc_can_write_image(const char *path);

/* PNG if the name ends in .png, otherwise JPEG. A failure leaves no partial file. */
tiercel_status tc_write_image(const char *path, const uint8_t *rgb, int32_t width, int32_t height,
                              tiercel_error *error);

#endif
