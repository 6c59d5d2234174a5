#include "eval/region.h"

#include <math.h>
#include <stdlib.h>

#include "base/alloc.h"

/* COCO's tools trace an outline on a grid this much finer than the pixels. */
#define FINE 5

typedef struct fine_point {
    int32_t x, y;
} fine_point;

/* Where an outline crosses the centre lines of pixel columns. */
typedef struct crossings {
    uint32_t *pixels;
    size_t count, capacity;
    int32_t width, height;
} crossings;

static bool append(tc_region *region, uint32_t begin, uint32_t end) {
    if (begin == end)
        return true;
    if (!tc_reserve(&region->spans, &region->capacity, region->count + 1, sizeof *region->spans))
        return false;
    region->spans[region->count++] = (tc_pixel_span){begin, end};
    return true;
}

bool tc_region_from_runs(tc_region *region, const uint32_t *runs, size_t count) {
    region->count = 0;
    uint32_t at = 0;
    for (size_t i = 0; i < count; at += runs[i++])
        if (i % 2 && !append(region, at, at + runs[i]))
            return false;
    return true;
}

static fine_point to_fine(const double *point) {
    return (fine_point){(int32_t)(FINE * point[0] + 0.5), (int32_t)(FINE * point[1] + 0.5)};
}

static bool add_crossing(crossings *found, fine_point a, fine_point b) {
    const int32_t left = a.x < b.x ? a.x : b.x, top = a.y < b.y ? a.y : b.y;
    if (a.x == b.x || left % FINE != FINE / 2 || left / FINE >= found->width)
        return true;
    const double row = ceil(fmin(fmax((top + 0.5) / FINE - 0.5, 0), found->height));
    if (!tc_reserve(&found->pixels, &found->capacity, found->count + 1, sizeof *found->pixels))
        return false;
    found->pixels[found->count++] =
        (uint32_t)(left / FINE) * (uint32_t)found->height + (uint32_t)row;
    return true;
}

/* Steps up the edge's longer axis, so that its direction does not change the rounding. */
static bool trace_edge(crossings *found, fine_point from, fine_point to) {
    const bool wide = abs(to.x - from.x) >= abs(to.y - from.y);
    const int32_t steps = wide ? to.x - from.x : to.y - from.y;
    const fine_point start = steps < 0 ? to : from;
    const double slope = steps ? (double)(wide ? to.y - from.y : to.x - from.x) / steps : 0;
    fine_point last = start;
    for (int32_t t = 0; t <= abs(steps); t++) {
        const int32_t across = (int32_t)((wide ? start.y : start.x) + slope * t + 0.5);
        const fine_point next =
            wide ? (fine_point){start.x + t, across} : (fine_point){across, start.y + t};
        if (t && !add_crossing(found, last, next))
            return false;
        last = next;
    }
    return true;
}

/* Orders pixel numbers, and spans by their first. */
static int by_first_pixel(const void *a, const void *b) {
    const uint32_t first = *(const uint32_t *)a, second = *(const uint32_t *)b;
    return (first > second) - (first < second);
}

static void unite_spans(tc_region *region) {
    if (!region->count)
        return;
    qsort(region->spans, region->count, sizeof *region->spans, by_first_pixel);
    tc_pixel_span *last = region->spans;
    for (size_t i = 1; i < region->count; i++) {
        const tc_pixel_span next = region->spans[i];
        if (next.begin > last->end)
            *++last = next;
        else if (next.end > last->end)
            last->end = next.end;
    }
    region->count = (size_t)(last - region->spans) + 1;
}

bool tc_region_add_polygon(tc_region *region, const double *points, size_t count, int32_t width,
                           int32_t height) {
    crossings found = {.width = width, .height = height};
    bool ok = true;
    for (size_t i = 0; ok && i < count; i++)
        ok = trace_edge(&found, to_fine(points + 2 * i), to_fine(points + 2 * ((i + 1) % count)));
    if (found.count)
        qsort(found.pixels, found.count, sizeof *found.pixels, by_first_pixel);
    for (size_t i = 0; ok && i + 1 < found.count; i += 2)
        ok = append(region, found.pixels[i], found.pixels[i + 1]);
    tc_free(found.pixels);
    unite_spans(region);
    return ok;
}

uint32_t tc_region_area(const tc_region *region) {
    uint32_t area = 0;
    for (size_t i = 0; i < region->count; i++)
        area += region->spans[i].end - region->spans[i].begin;
    return area;
}

uint32_t tc_region_shared(const tc_region *a, const tc_region *b) {
    uint32_t shared = 0;
    for (size_t i = 0, j = 0; i < a->count && j < b->count;) {
        const tc_pixel_span first = a->spans[i], second = b->spans[j];
        const uint32_t begin = first.begin > second.begin ? first.begin : second.begin;
        const uint32_t end = first.end < second.end ? first.end : second.end;
        shared += end > begin ? end - begin : 0;
        i += first.end == end;
        j += second.end == end;
    }
    return shared;
}

void tc_region_free(tc_region *region) {
    tc_free(region->spans);
    *region = (tc_region){0};
}
