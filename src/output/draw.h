/* Painting on RGB pixels. Everything is clipped to the picture. */
#ifndef TC_OUTPUT_DRAW_H
#define TC_OUTPUT_DRAW_H

#include <tiercel/result.h>

typedef struct tc_colour {
    uint8_t rgb[3];
} tc_colour;

typedef struct tc_surface {
    uint8_t *pixels;
    size_t pitch;
    int32_t width, height;
} tc_surface;

/* `opacity` runs from 0 to 256. */
static inline void tc_tint(const tc_surface *surface, int32_t x, int32_t y, tc_colour colour,
                           int32_t opacity) {
    if (x < 0 || y < 0 || x >= surface->width || y >= surface->height)
        return;
    uint8_t *pixel = surface->pixels + (size_t)y * surface->pitch + (size_t)x * 3;
    for (int c = 0; c < 3; c++)
        pixel[c] = (uint8_t)((pixel[c] * (256 - opacity) + colour.rgb[c] * opacity + 128) >> 8);
}

/* The largest size of text, which is the height of its line in pixels. */
#define TC_MAX_TEXT_SIZE 96

int32_t tc_text_width(const char *text, int32_t size);

/* From the line's top left corner. A character that the font lacks becomes a question mark. */
void tc_draw_text(const tc_surface *surface, int32_t x, int32_t y, const char *text, int32_t size,
                  tc_colour colour);

/* Masks, then outlines and keypoints, then labels. */
void tc_draw_result(const tc_surface *surface, const tiercel_result *result);

#endif
