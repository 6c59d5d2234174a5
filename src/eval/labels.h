/* The contents of a COCO label file. */
#ifndef TC_EVAL_LABELS_H
#define TC_EVAL_LABELS_H

#include "base/error.h"
#include "eval/region.h"

typedef struct tc_label {
    size_t category;
    double box[4]; /* x, y, width, height */
    double area;
    bool crowd;
    bool has_mask;
    tc_region mask;
    double *keypoints; /* x, y, visibility */
    size_t keypoint_count;
} tc_label;

typedef struct tc_labelled_image {
    char *path;            /* with forward slashes */
    const char *name;      /* the end of `path` */
    double order;          /* decides between equal scores: the id, where that is a number */
    int32_t width, height; /* 0: not stated */
    tc_label *labels;
    size_t label_count, label_capacity;
} tc_labelled_image;

typedef struct tc_labels {
    tc_labelled_image *images; /* by name */
    size_t image_count;
    char **categories;
    size_t category_count;
    size_t without_mask, with_keypoints; /* counts of labels */
} tc_labels;

/* Errors name the file and the entry. Free the labels after a failure too. */
tiercel_status tc_labels_read(tc_labels *labels, const char *path, tiercel_error *error);
void tc_labels_free(tc_labels *labels);

/* Finds an image by its file name, and by its folders where that is shared. NULL: there is none. */
tiercel_status tc_labels_find_image(const tc_labels *labels, const char *path,
                                    const tc_labelled_image **image, tiercel_error *error);

/* The first of this name, or else of one that differs in case or spacing; or `category_count`. */
size_t tc_labels_find_category(const tc_labels *labels, const char *name);

#endif
