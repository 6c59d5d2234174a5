/* Text at any size, from polygon outlines. */
#include <math.h>
#include <stdlib.h>

#include "base/alloc.h"
#include "output/draw.h"
#include "output/text.h"

enum {
    UNITS_PER_EM = 160,
    ORIGIN_X = 32,
    ORIGIN_Y = 176,
    UNITS_PER_LINE = UNITS_PER_EM * 5 / 4,
    LINE_TOP = ORIGIN_Y - UNITS_PER_EM * 19 / 20,
    SUBROWS = 8,
    CELL = TC_MAX_TEXT_SIZE * 256 / UNITS_PER_LINE + 4, /* pixels that any glyph fits in */
};

typedef struct glyph {
    uint16_t code, advance;
    const char *outline; /* contours, parted by spaces, of x and y as two hex digits each */
} glyph;

static const glyph glyphs[] = {
#include "output/glyphs.inc"
};

/* Each cell holds the change in coverage from its left neighbour. */
typedef struct raster {
    float cells[CELL][CELL];
    float scale, left, top;
} raster;

static int compare_code(const void *code, const void *entry) {
    return (int)*(const uint32_t *)code - ((const glyph *)entry)->code;
}

static const glyph *next_glyph(const char **text) {
    const uint32_t code = tc_next_character(text);
    const glyph *found = bsearch(&code, glyphs, TC_COUNT_OF(glyphs), sizeof *glyphs, compare_code);
    return found ? found : &glyphs['?' - ' '];
}

int32_t tc_text_width(const char *text, int32_t size) {
    int64_t units = 0;
    while (*text)
        units += next_glyph(&text)->advance;
    return (int32_t)((units * size + UNITS_PER_LINE - 1) / UNITS_PER_LINE);
}

static int hex_byte(const char *at) {
    return (at[0] % 16 + (at[0] > '9') * 9) * 16 + at[1] % 16 + (at[1] > '9') * 9;
}

static tiercel_point read_point(const raster *r, const char *at) {
    return (tiercel_point){r->left + (float)hex_byte(at) * r->scale,
                           r->top + (float)hex_byte(at + 2) * r->scale};
}

static void add_edge(raster *r, tiercel_point a, tiercel_point b) {
    const float weight = (b.y > a.y ? 1.0F : -1.0F) / SUBROWS;
    const int end = (int)ceilf(fmaxf(a.y, b.y) * SUBROWS - 0.5F);
    for (int row = (int)ceilf(fminf(a.y, b.y) * SUBROWS - 0.5F); row < end; row++) {
        const float y = ((float)row + 0.5F) / SUBROWS;
        const float x = fmaxf(a.x + (b.x - a.x) * (y - a.y) / (b.y - a.y), 0.0F);
        float *cell = &r->cells[row / SUBROWS][(int)x];
        cell[0] += weight * (1.0F - (x - floorf(x)));
        cell[1] += weight * (x - floorf(x));
    }
}

static void add_outline(raster *r, const char *at) {
    while (*at) {
        const size_t length = strcspn(at, " ");
        for (size_t i = 0; i < length; i += 4)
            add_edge(r, read_point(r, at + i), read_point(r, at + (i + 4) % length));
        at += length + (at[length] == ' ');
    }
}

/* Leaves the raster clear. */
static void paint(const tc_surface *surface, raster *r, int32_t left, int32_t top,
                  tc_colour colour) {
    const int32_t side = (int32_t)(256.0F * r->scale) + 3;
    for (int32_t y = 0; y < side; y++) {
        float coverage = 0.0F;
        for (int32_t x = 0; x < side; x++) {
            coverage += r->cells[y][x];
            r->cells[y][x] = 0.0F;
            const int32_t opacity = (int32_t)(fminf(fabsf(coverage), 1.0F) * 256.0F);
            if (opacity)
                tc_tint(surface, left + x, top + y, colour, opacity);
        }
    }
}

void tc_draw_text(const tc_surface *surface, int32_t x, int32_t y, const char *text, int32_t size,
                  tc_colour colour) {
    raster r = {.scale = (float)size / UNITS_PER_LINE};
    /* The baseline falls between two rows of pixels, which keeps small text sharp. */
    const float top = roundf((ORIGIN_Y - LINE_TOP) * r.scale) - ORIGIN_Y * r.scale;
    r.top = top - floorf(top);
    for (float pen = (float)x - ORIGIN_X * r.scale; *text && pen < (float)surface->width;) {
        const glyph *found = next_glyph(&text);
        r.left = pen - floorf(pen);
        add_outline(&r, found->outline);
        paint(surface, &r, (int32_t)floorf(pen), y + (int32_t)floorf(top), colour);
        pen += (float)found->advance * r.scale;
    }
}
