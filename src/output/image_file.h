/* Packed RGB to JPEG and PNG files. */
#ifndef TC_OUTPUT_IMAGE_FILE_H
#define TC_OUTPUT_IMAGE_FILE_H

#include "base/error.h"
#include "output/draw.h"

/* PNG if the name ends in .png, otherwise JPEG. A failure leaves no partial file. */
tiercel_status tc_write_image(const char *path, const tc_surface *picture, tiercel_error *error);

#endif
