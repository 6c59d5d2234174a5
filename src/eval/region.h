/* A set of an image's pixels, which are numbered column by column as in COCO's run lengths. */
#ifndef TC_EVAL_REGION_H
#define TC_EVAL_REGION_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

typedef struct tc_pixel_span {
    uint32_t begin, end;
} tc_pixel_span;

/* Start from zero. Calls that return false ran out of memory. */
typedef struct tc_region {
    tc_pixel_span *spans; /* rising and apart */
    size_t count, capacity;
} tc_region;

/* Replaces the region by run lengths, background first, whose sum fits 32 bits. */
bool tc_region_from_runs(tc_region *region, const uint32_t *runs, size_t count);

/*
 * Adds the pixels that COCO's tools give a polygon of `count` x, y pairs, each within +-10^6.
 * Call tc_region_unite after the last polygon.
 */
bool tc_region_add_polygon(tc_region *region, const double *points, size_t count, int32_t width,
                           int32_t height);
void tc_region_unite(tc_region *region);

uint32_t tc_region_area(const tc_region *region);
uint32_t tc_region_shared(const tc_region *a, const tc_region *b);
void tc_region_free(tc_region *region);

#endif
