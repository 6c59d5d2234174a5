/* Pairs one image's objects with its labels, by COCO's rules. */
#ifndef TC_EVAL_MATCH_H
#define TC_EVAL_MATCH_H

#include <tiercel/result.h>

#include "eval/labels.h"

typedef enum tc_eval_kind {
    TC_EVAL_BOX,
    TC_EVAL_MASK,
    TC_EVAL_KEYPOINTS,
    TC_EVAL_KINDS,
} tc_eval_kind;

enum {
    TC_EVAL_OVERLAPS = 10, /* 0.50, 0.55, ... 0.95 */
    TC_EVAL_SIZES = 4,     /* any, small, medium, large */
};

/* How an object fared, with one bit for each size and overlap. */
typedef struct tc_outcome {
    uint64_t hit, miss; /* neither: it does not count there */
    double image_order;
    size_t category;
    size_t object; /* its index in its image */
    float score;
} tc_outcome;

static inline uint64_t tc_outcome_bit(int size, int overlap) {
    return UINT64_C(1) << (size * TC_EVAL_OVERLAPS + overlap);
}

/* Whether a label is among those to be found. */
bool tc_label_is_due(const tc_label *label, tc_eval_kind kind, int size);

/* By category, then best first. */
void tc_sort_outcomes(tc_outcome *outcomes, size_t count);

/* Sets `hit` and `miss` of one image's sorted outcomes. Returns false if memory ran out. */
bool tc_match(tc_outcome *outcomes, size_t count, const tiercel_object *objects,
              const tc_labelled_image *image, tc_eval_kind kind);

#endif
