/* One entry of a COCO file's "annotations". */
#ifndef TC_EVAL_ANNOTATION_H
#define TC_EVAL_ANNOTATION_H

#include <jansson.h>

#include "eval/labels.h"

/* About how many pixel columns its polygons cross. Reading it takes time and memory by this. */
double tc_annotation_outline(const json_t *entry, int32_t width);

/* Fills in all of a zeroed label but its category. Free it after a failure too. */
tiercel_status tc_annotation_read(tc_label *label, const json_t *entry,
                                  const tc_labelled_image *image, tiercel_error *error);
void tc_label_free(tc_label *label);

#endif
