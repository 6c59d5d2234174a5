/* Pixels in a device's memory, as kernels see them. */
#ifndef TC_MATH_PICTURE_H
#define TC_MATH_PICTURE_H

#include <tiercel/frame.h>

#include "math/scalar.h"

typedef struct tc_picture {
    const uint8_t *planes[3];
    int32_t pitches[3];
    int32_t width, height; /* as stored, before the orientation */
    tiercel_format format;
    tiercel_matrix matrix;
    bool full_range;
    uint8_t orientation; /* EXIF's 1 to 8 */
} tc_picture;

TC_INLINE int32_t tc_upright_width(const tc_picture *picture) {
    return picture->orientation > 4 ? picture->height : picture->width;
}

TC_INLINE int32_t tc_upright_height(const tc_picture *picture) {
    return picture->orientation > 4 ? picture->width : picture->height;
}

#endif
