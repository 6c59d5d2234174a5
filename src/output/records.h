/* Results as text. Each function appends whole lines. */
#ifndef TC_OUTPUT_RECORDS_H
#define TC_OUTPUT_RECORDS_H

#include <tiercel/result.h>

#include "output/text.h"

/* A frame, or a live source's coming or going, as one line of JSON. */
void tc_put_record(tc_text *text, const tiercel_result *result, bool only_points);

/* A line for each object, as elements of an array that has `*count` so far. */
void tc_put_coco(tc_text *text, const tiercel_result *result, bool coco_categories, int64_t *count);

void tc_put_yolo(tc_text *text, const tiercel_result *result, bool scores);

/* A path's last part without its extension: its length, and where it starts. */
size_t tc_stem(const char *path, const char **stem);

#endif
