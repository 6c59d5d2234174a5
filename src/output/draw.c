#include "output/draw.h"

#include <inttypes.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>

#include "base/alloc.h"
#include "output/outline.h"

enum {
    MASK_OPACITY = 112,
    MIN_TEXT_SIZE = 15,
    COCO_KEYPOINTS = 17,
    MAX_KEPT_CLEAR = 512, /* labels that later ones avoid */
    LABEL_STEPS = 3,      /* lines by which a label may move down to avoid them */
};

#define VISIBLE_KEYPOINT 0.5F

/* The background of a label. */
typedef struct plate {
    int32_t x, y, width;
} plate;

typedef struct painter {
    const tc_surface *surface;
    int32_t line, text_size;
    plate plates[MAX_KEPT_CLEAR];
    int32_t plate_count;
} painter;

typedef void layer_fn(painter *p, const tiercel_object *object, tc_colour colour);

static const tc_colour palette[] = {
    {{0, 114, 255}},  {{255, 140, 0}},   {{0, 200, 110}},  {{235, 45, 75}},
    {{160, 80, 240}}, {{0, 205, 225}},   {{255, 214, 0}},  {{255, 95, 190}},
    {{140, 215, 30}}, {{0, 130, 130}},   {{170, 100, 45}}, {{150, 160, 255}},
    {{190, 0, 130}},  {{255, 175, 145}}, {{40, 60, 170}},  {{110, 130, 0}},
};

/* Pairs of COCO's keypoints. */
static const uint8_t bones[][2] = {
    {0, 1},  {0, 2},  {1, 3},  {2, 4},   {5, 6},   {5, 7},   {7, 9},   {6, 8},
    {8, 10}, {5, 11}, {6, 12}, {11, 12}, {11, 13}, {13, 15}, {12, 14}, {14, 16},
};

static int32_t clamp(float value, int32_t low, int32_t high) {
    return (int32_t)fminf(fmaxf(roundf(value), (float)low), (float)high);
}

static void fill(const painter *p, int32_t left, int32_t top, int32_t right, int32_t bottom,
                 tc_colour colour) {
    right = right < p->surface->width ? right : p->surface->width;
    for (int32_t y = top; y < bottom; y++)
        for (int32_t x = left; x < right; x++)
            tc_tint(p->surface, x, y, colour, 256);
}

/* A smooth line with round ends, which is a dot when they coincide. */
static void stroke(const painter *p, tiercel_point a, tiercel_point b, float radius,
                   tc_colour colour) {
    const float dx = b.x - a.x, dy = b.y - a.y, squared = fmaxf(dx * dx + dy * dy, 1e-6F);
    const int32_t left = clamp(fminf(a.x, b.x) - radius - 1, 0, p->surface->width);
    const int32_t right = clamp(fmaxf(a.x, b.x) + radius + 1, 0, p->surface->width);
    const int32_t bottom = clamp(fmaxf(a.y, b.y) + radius + 1, 0, p->surface->height);
    for (int32_t y = clamp(fminf(a.y, b.y) - radius - 1, 0, bottom); y < bottom; y++)
        for (int32_t x = left; x < right; x++) {
            const float px = (float)x + 0.5F - a.x, py = (float)y + 0.5F - a.y;
            const float across = px * dy - py * dx;
            if (across * across > (radius + 1) * (radius + 1) * squared)
                continue;
            const float along = fminf(fmaxf((px * dx + py * dy) / squared, 0.0F), 1.0F);
            const float cover = radius + 0.5F - hypotf(px - along * dx, py - along * dy);
            tc_tint(p->surface, x, y, colour, clamp(cover * 256.0F, 0, 256));
        }
}

static void draw_mask(painter *p, const tiercel_object *object, tc_colour colour) {
    tc_spans span = {
        .mask = &object->mask, .width = p->surface->width, .height = p->surface->height};
    while (tc_next_span(&span))
        for (int32_t y = span.top; y < span.bottom; y++)
            tc_tint(p->surface, span.x, y, colour, MASK_OPACITY);
}

static void draw_box(const painter *p, const float box[4], tc_colour colour) {
    const int32_t left = clamp(box[0], 0, p->surface->width - p->line);
    const int32_t top = clamp(box[1], 0, p->surface->height - p->line);
    const int32_t right = clamp(box[2], left + p->line, p->surface->width);
    const int32_t bottom = clamp(box[3], top + p->line, p->surface->height);
    fill(p, left, top, right, top + p->line, colour);
    fill(p, left, bottom - p->line, right, bottom, colour);
    fill(p, left, top, left + p->line, bottom, colour);
    fill(p, right - p->line, top, right, bottom, colour);
}

static tiercel_point position(const tiercel_keypoint *keypoint) {
    return (tiercel_point){keypoint->x, keypoint->y};
}

static void draw_keypoints(const painter *p, const tiercel_object *object, tc_colour colour) {
    const tiercel_keypoint *points = object->keypoints;
    for (size_t i = 0; object->keypoint_count == COCO_KEYPOINTS && i < TC_COUNT_OF(bones); i++) {
        const tiercel_keypoint *a = &points[bones[i][0]], *b = &points[bones[i][1]];
        if (a->confidence >= VISIBLE_KEYPOINT && b->confidence >= VISIBLE_KEYPOINT)
            stroke(p, position(a), position(b), (float)p->line * 0.5F, palette[2]);
    }
    for (size_t i = 0; i < object->keypoint_count; i++) {
        const tiercel_point at = position(&points[i]);
        if (points[i].confidence < VISIBLE_KEYPOINT)
            continue;
        stroke(p, at, at, (float)p->line * 1.75F, colour);
        stroke(p, at, at, (float)p->line, (tc_colour){{255, 255, 255}});
    }
}

static void draw_shape(painter *p, const tiercel_object *object, tc_colour colour) {
    for (int i = 0; object->corners && i < 4; i++)
        stroke(p, object->corners[i], object->corners[(i + 1) % 4], (float)p->line * 0.5F, colour);
    if (!object->corners)
        draw_box(p, object->box, colour);
    draw_keypoints(p, object, colour);
}

static bool is_clear(const painter *p, plate wanted) {
    for (const plate *old = p->plates; old < p->plates + p->plate_count; old++)
        if (abs(old->y - wanted.y) < p->text_size && old->x < wanted.x + wanted.width &&
            wanted.x < old->x + old->width)
            return false;
    return true;
}

/* Within the picture, and where there is room clear of the others. */
static plate place_plate(painter *p, tiercel_point corner, int32_t width) {
    const int32_t spare = p->surface->width - width;
    plate placed = {clamp(corner.x, 0, spare > 0 ? spare : 0),
                    clamp(corner.y, 0, p->surface->height), width};
    plate moved = placed;
    for (int step = 0; step < LABEL_STEPS && !is_clear(p, moved); step++)
        moved.y += p->text_size;
    if (is_clear(p, moved) && moved.y + p->text_size <= p->surface->height)
        placed = moved;
    if (p->plate_count < MAX_KEPT_CLEAR)
        p->plates[p->plate_count++] = placed;
    return placed;
}

/* The text is black or white, whichever shows better. */
static void draw_plate(painter *p, tiercel_point corner, const char *text, tc_colour colour) {
    const int32_t margin = p->text_size / 5;
    const plate at = place_plate(p, corner, tc_text_width(text, p->text_size) + 2 * margin);
    const uint8_t ink = colour.rgb[0] * 3 + colour.rgb[1] * 6 + colour.rgb[2] > 1300 ? 0 : 255;
    fill(p, at.x, at.y, at.x + at.width, at.y + p->text_size, colour);
    tc_draw_text(p->surface, at.x + margin, at.y, text, p->text_size, (tc_colour){{ink, ink, ink}});
}

static int format_class(char *text, size_t size, const char *before, const char *name,
                        float score) {
    const int hundredths = clamp(score * 100.0F, 0, 100);
    return snprintf(text, size, "%s%.96s %d.%02d", before, name, hundredths / 100,
                    hundredths % 100);
}

static void draw_label(painter *p, const tiercel_object *object, tc_colour colour) {
    char text[256], id[24] = "";
    if (object->track)
        snprintf(id, sizeof id, "#%" PRId64 " ", object->track);
    const int used = format_class(text, sizeof text, id, object->name, object->score);
    if (object->top_count)
        format_class(text + used, sizeof text - (size_t)used, ": ", object->top->name,
                     object->top->score);
    tiercel_point corner = {object->box[0], object->box[1]};
    for (int i = 0; object->corners && i < 4; i++)
        if (i == 0 || object->corners[i].y < corner.y)
            corner = object->corners[i];
    corner.y -= (float)p->text_size;
    draw_plate(p, corner, text, colour);
}

/* The best object comes last, so that it lies on top. */
static void draw_layer(painter *p, layer_fn *layer, const tiercel_object *objects, size_t count) {
    while (count--) {
        const tiercel_object *object = &objects[count];
        const int64_t kind = object->track ? object->track : object->class_id;
        layer(p, object, palette[(uint64_t)kind % TC_COUNT_OF(palette)]);
        draw_layer(p, layer, object->children, object->child_count);
    }
}

/* Points count from a pixel's centre, and strokes from its corner. */
static tiercel_point centred(tiercel_point point) {
    return (tiercel_point){point.x + 0.5F, point.y + 0.5F};
}

static void draw_points(const painter *p, const tiercel_point_set *points) {
    const tiercel_rect r = points->region;
    const float line = (float)p->line;
    if (r.width < p->surface->width || r.height < p->surface->height)
        draw_box(p,
                 (float[]){(float)r.x, (float)r.y, (float)(r.x + r.width), (float)(r.y + r.height)},
                 palette[0]);
    for (size_t i = 0; i < points->count; i++) {
        const tiercel_point at = centred(points->positions[i]);
        stroke(p, centred(points->previous[i]), at, line * 0.4F, palette[2]);
        stroke(p, at, at, line, palette[i < points->followed ? 2 : 6]);
    }
    if (points->centroid)
        stroke(p, centred(*points->centroid), centred(*points->centroid), line * 3, palette[3]);
}

void tc_draw_result(const tc_surface *surface, const tiercel_result *result) {
    const float side = sqrtf((float)surface->width * (float)surface->height);
    painter p = {.surface = surface,
                 .line = clamp(side / 450.0F, 2, 16),
                 .text_size = clamp(side / 55.0F, MIN_TEXT_SIZE, TC_MAX_TEXT_SIZE)};
    draw_layer(&p, draw_mask, result->objects, result->object_count);
    draw_layer(&p, draw_shape, result->objects, result->object_count);
    if (result->points)
        draw_points(&p, result->points);
    draw_layer(&p, draw_label, result->objects, result->object_count);
    for (size_t i = 0; i < result->top_count; i++) {
        char text[128];
        format_class(text, sizeof text, "", result->top[i].name, result->top[i].score);
        draw_plate(&p, (tiercel_point){0, (float)i * (float)p.text_size}, text,
                   (tc_colour){{32, 32, 32}});
    }
}
