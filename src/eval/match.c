#include "eval/match.h"

#include <float.h>
#include <math.h>
#include <stdlib.h>

#include "base/alloc.h"

static const size_t most_of_a_class[TC_EVAL_KINDS] = {100, 100, 20};
static const double size_bounds[TC_EVAL_SIZES][2] = {
    {0, 1e10}, {0, 32 * 32}, {32 * 32, 96 * 96}, {96 * 96, 1e10}};
/* How much COCO's labellers disagreed on each of a person's keypoints, as a share of the size. */
static const double person_spread[] = {.026, .025, .025, .035, .035, .079, .079, .072, .072,
                                       .062, .062, .107, .107, .087, .087, .089, .089};

/* A label of the category in hand. */
typedef struct contender {
    const tc_label *label;
    double overlap; /* with the object in hand */
    uint64_t taken;
    bool due[TC_EVAL_SIZES];
} contender;

static bool has_size(double area, int size) {
    return area >= size_bounds[size][0] && area <= size_bounds[size][1];
}

static size_t visible_keypoints(const tc_label *label) {
    size_t count = 0;
    for (size_t i = 0; i < label->keypoint_count; i++)
        count += label->keypoints[3 * i + 2] > 0;
    return count;
}

bool tc_label_is_due(const tc_label *label, tc_eval_kind kind, int size) {
    return !label->crowd && has_size(label->area, size) &&
           (kind != TC_EVAL_KEYPOINTS || visible_keypoints(label));
}

/* A crowd holds many objects, so only the object's own area counts against it. */
static double share(double shared, double area, double label_area, bool crowd) {
    return shared > 0 ? shared / (crowd ? area : area + label_area - shared) : 0;
}

static double box_overlap(const float *box, double area, const tc_label *label) {
    const double *other = label->box;
    const double width = fmin(box[2], other[0] + other[2]) - fmax(box[0], other[0]);
    const double height = fmin(box[3], other[1] + other[3]) - fmax(box[1], other[1]);
    return share(fmax(width, 0) * fmax(height, 0), area, other[2] * other[3], label->crowd);
}

static double distance_outside(double value, double start, double length) {
    return fmax(0, start - length - value) + fmax(0, value - (start + 2 * length));
}

/* Object keypoint similarity. A label without keypoints accepts any that are near its box. */
static double keypoint_overlap(const tiercel_object *object, const tc_label *label) {
    const size_t count = object->keypoint_count, visible = visible_keypoints(label);
    double sum = 0;
    for (size_t i = 0; i < count; i++) {
        if (visible && label->keypoints[3 * i + 2] <= 0)
            continue;
        const double x = object->keypoints[i].x, y = object->keypoints[i].y, *box = label->box;
        const double dx =
            visible ? x - label->keypoints[3 * i] : distance_outside(x, box[0], box[2]);
        const double dy =
            visible ? y - label->keypoints[3 * i + 1] : distance_outside(y, box[1], box[3]);
        const double spread =
            count == TC_COUNT_OF(person_spread) ? person_spread[i] : 1.0 / (double)count;
        sum += exp(-(dx * dx + dy * dy) / (8 * spread * spread * (label->area + DBL_EPSILON)));
    }
    return count ? sum / (double)(visible ? visible : count) : 0;
}

static double keypoint_area(const tiercel_object *object) {
    double left = INFINITY, top = INFINITY, right = -INFINITY, bottom = -INFINITY;
    for (size_t i = 0; i < object->keypoint_count; i++) {
        left = fmin(left, object->keypoints[i].x);
        right = fmax(right, object->keypoints[i].x);
        top = fmin(top, object->keypoints[i].y);
        bottom = fmax(bottom, object->keypoints[i].y);
    }
    return (right - left) * (bottom - top);
}

/* Sets each contender's overlap with the object, and returns the object's area. */
static double measure(contender *contenders, size_t count, const tiercel_object *object,
                      const tc_region *mask, tc_eval_kind kind) {
    const float *box = object->box;
    const double area = kind == TC_EVAL_MASK ? tc_region_area(mask)
                        : kind == TC_EVAL_KEYPOINTS
                            ? keypoint_area(object)
                            : ((double)box[2] - box[0]) * ((double)box[3] - box[1]);
    for (contender *c = contenders; c < contenders + count; c++) {
        const tc_label *label = c->label;
        if (kind == TC_EVAL_MASK)
            c->overlap = share(tc_region_shared(mask, &label->mask), area,
                               tc_region_area(&label->mask), label->crowd);
        else
            c->overlap = kind == TC_EVAL_BOX ? box_overlap(box, area, label)
                                             : keypoint_overlap(object, label);
    }
    return area;
}

/* The free label that overlaps most; any that is due comes before any that is not. */
static contender *best_contender(contender *contenders, size_t count, int size, int overlap) {
    const double least = 0.5 + overlap * ((0.95 - 0.5) / (TC_EVAL_OVERLAPS - 1));
    contender *best = NULL;
    for (contender *c = contenders; c < contenders + count; c++) {
        if (!(c->overlap >= least) ||
            (c->taken & tc_outcome_bit(size, overlap) && !c->label->crowd))
            continue;
        if (!best || (c->due[size] == best->due[size] ? c->overlap >= best->overlap : c->due[size]))
            best = c;
    }
    return best;
}

static void claim(tc_outcome *outcome, double area, contender *contenders, size_t count) {
    for (int size = 0; size < TC_EVAL_SIZES; size++) {
        for (int overlap = 0; overlap < TC_EVAL_OVERLAPS; overlap++) {
            const uint64_t bit = tc_outcome_bit(size, overlap);
            contender *best = best_contender(contenders, count, size, overlap);
            if (best)
                best->taken |= bit;
            if (best && best->due[size])
                outcome->hit |= bit;
            if (!best && has_size(area, size))
                outcome->miss |= bit;
        }
    }
}

static size_t gather(contender *contenders, const tc_labelled_image *image, size_t category,
                     tc_eval_kind kind) {
    size_t count = 0;
    for (size_t i = 0; i < image->label_count; i++) {
        const tc_label *label = &image->labels[i];
        if (label->category != category)
            continue;
        contenders[count] = (contender){.label = label};
        for (int size = 0; size < TC_EVAL_SIZES; size++)
            contenders[count].due[size] = tc_label_is_due(label, kind, size);
        count++;
    }
    return count;
}

static int by_category_then_best(const void *first, const void *second) {
    const tc_outcome *a = first, *b = second;
    if (a->category != b->category)
        return a->category < b->category ? -1 : 1;
    if (a->score != b->score)
        return a->score > b->score ? -1 : 1;
    if (a->image_order != b->image_order)
        return a->image_order < b->image_order ? -1 : 1;
    return (a->object > b->object) - (a->object < b->object);
}

void tc_sort_outcomes(tc_outcome *outcomes, size_t count) {
    if (count)
        qsort(outcomes, count, sizeof *outcomes, by_category_then_best);
}

bool tc_match(tc_outcome *outcomes, size_t count, const tiercel_object *objects,
              const tc_labelled_image *image, tc_eval_kind kind) {
    contender *contenders = tc_malloc(image->label_count, sizeof *contenders);
    tc_region mask = {0};
    size_t contender_count = 0, place = 0;
    bool ok = contenders;
    for (size_t i = 0; ok && i < count; i++, place++) {
        if (!i || outcomes[i].category != outcomes[i - 1].category) {
            contender_count = gather(contenders, image, outcomes[i].category, kind);
            place = 0;
        }
        if (place >= most_of_a_class[kind])
            continue;
        const tiercel_object *object = &objects[outcomes[i].object];
        if (kind == TC_EVAL_MASK)
            ok = tc_region_from_runs(&mask, object->mask.runs, object->mask.run_count);
        const double area = measure(contenders, contender_count, object, &mask, kind);
        claim(&outcomes[i], area, contenders, contender_count);
    }
    tc_region_free(&mask);
    tc_free(contenders);
    return ok;
}
