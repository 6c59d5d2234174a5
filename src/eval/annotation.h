/* One entry of a COCO file's "annotations". */
#ifndef TC_EVAL_ANNOTATION_H
#define TC_EVAL_ANNOTATION_H

#include <jansson.h>

#include "eval/labels.h"

/* Fills in all of a zeroed label but its category. Free it after a failure too. */
tiercel_status tc_annotation_read(tc_label *label, const json_t *entry,
                                  const tc_labelled_image *image, tiercel_error *error);
void tc_label_free(tc_label *label);

#endif
