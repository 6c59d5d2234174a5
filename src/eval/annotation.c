#include "eval/annotation.h"

#include <math.h>

#include "base/alloc.h"
#include "base/limits.h"

static tiercel_status read_coordinates(double *values, const json_t *array, const char *key,
                                       tiercel_error *error) {
    for (size_t i = 0; i < json_array_size(array); i++) {
        const json_t *item = json_array_get(array, i);
        values[i] = json_number_value(item);
        if (!json_is_number(item) || fabs(values[i]) > TC_MAX_COORDINATE)
            return tc_fail(error, TIERCEL_ERROR_FORMAT,
                           "item %zu of \"%s\" must be a number of pixels up to %d, without quotes",
                           i, key, TC_MAX_COORDINATE);
    }
    return TIERCEL_OK;
}

/* NULL after the last. A single polygon may lack the outer list. */
static const json_t *polygon_at(const json_t *mask, size_t index) {
    if (json_is_number(json_array_get(mask, 0)))
        return index ? NULL : mask;
    return json_array_get(mask, index);
}

static double column_at(const json_t *polygon, size_t index, int32_t width) {
    const double x = json_number_value(json_array_get(polygon, index % json_array_size(polygon)));
    return fmin(fmax(x, 0), width);
}

double tc_annotation_outline(const json_t *entry, int32_t width) {
    const json_t *mask = json_object_get(entry, "segmentation"), *polygon;
    double columns = 0;
    for (size_t i = 0; (polygon = polygon_at(mask, i)); i++)
        for (size_t x = 0; x < json_array_size(polygon); x += 2)
            columns += fabs(column_at(polygon, x, width) - column_at(polygon, x + 2, width));
    return columns;
}

static tiercel_status read_polygon(tc_region *mask, const json_t *polygon,
                                   const tc_labelled_image *image, tiercel_error *error) {
    const size_t count = json_array_size(polygon);
    if (!json_is_array(polygon) || count % 2)
        return tc_fail(error, TIERCEL_ERROR_FORMAT,
                       "each polygon in \"segmentation\" must be a list of x, y, x, y, ...");
    double *points = tc_malloc(count, sizeof *points);
    if (!points)
        return tc_out_of_memory(error);
    tiercel_status status = read_coordinates(points, polygon, "segmentation", error);
    if (status == TIERCEL_OK &&
        !tc_region_add_polygon(mask, points, count / 2, image->width, image->height))
        status = tc_out_of_memory(error);
    tc_free(points);
    return status;
}

/* A signed number in groups of five bits, lowest first; a sixth says that more follow. */
static bool next_packed(const char **text, int64_t *value) {
    *value = 0;
    for (int64_t weight = 1; weight < INT64_C(1) << 40; weight *= 32) {
        const int group = *(*text)++ - '0';
        if (group < 0 || group > 63)
            return false;
        *value += (group & 31) * weight;
        if (group < 32) {
            *value -= group & 16 ? 32 * weight : 0;
            return true;
        }
    }
    return false;
}

/* Reads runs given as a list or as packed text. False unless they cover exactly `pixels`. */
static bool unpack_runs(uint32_t *runs, size_t *count, const json_t *counts, int64_t pixels) {
    const char *text = json_string_value(counts);
    for (*count = 0; text ? *text != '\0' : *count < json_array_size(counts); ++*count) {
        int64_t run = -1;
        const json_t *item = json_array_get(counts, *count);
        if (json_is_number(item) && fabs(json_number_value(item)) <= UINT32_MAX)
            run = (int64_t)json_number_value(item);
        if (text && !next_packed(&text, &run))
            return false;
        if (text && *count > 2)
            run += runs[*count - 2];
        if (run < 0 || run > pixels)
            return false;
        runs[*count] = (uint32_t)run;
        pixels -= run;
    }
    return pixels == 0;
}

static tiercel_status read_runs(tc_region *mask, const json_t *encoded,
                                const tc_labelled_image *image, tiercel_error *error) {
    const json_t *counts = json_object_get(encoded, "counts"),
                 *size = json_object_get(encoded, "size");
    if (json_number_value(json_array_get(size, 0)) != image->height ||
        json_number_value(json_array_get(size, 1)) != image->width)
        return tc_fail(error, TIERCEL_ERROR_FORMAT,
                       "the mask's \"size\" must be its image's, [%d, %d]", image->height,
                       image->width);
    size_t count = json_array_size(counts) + json_string_length(counts);
    uint32_t *runs = tc_malloc(count, sizeof *runs);
    if (!runs)
        return tc_out_of_memory(error);
    tiercel_status status = TIERCEL_OK;
    if (!unpack_runs(runs, &count, counts, (int64_t)image->width * image->height))
        status = tc_fail(error, TIERCEL_ERROR_FORMAT,
                         "the mask's \"counts\" must be run lengths that cover its image");
    else if (!tc_region_from_runs(mask, runs, count))
        status = tc_out_of_memory(error);
    tc_free(runs);
    return status;
}

static tiercel_status read_mask(tc_label *label, const json_t *mask, const tc_labelled_image *image,
                                tiercel_error *error) {
    label->has_mask = image->width && (json_object_size(mask) || json_array_size(mask));
    if (!label->has_mask)
        return TIERCEL_OK;
    if (json_is_object(mask))
        return read_runs(&label->mask, mask, image, error);
    for (size_t i = 0; polygon_at(mask, i); i++)
        TC_TRY(read_polygon(&label->mask, polygon_at(mask, i), image, error));
    tc_region_unite(&label->mask);
    return TIERCEL_OK;
}

static tiercel_status read_keypoints(tc_label *label, const json_t *values, tiercel_error *error) {
    const size_t count = json_array_size(values);
    if (!count)
        return TIERCEL_OK;
    if (count % 3)
        return tc_fail(error, TIERCEL_ERROR_FORMAT,
                       "\"keypoints\" must be a list of x, y, visibility, ...");
    if (!(label->keypoints = tc_malloc(count, sizeof *label->keypoints)))
        return tc_out_of_memory(error);
    label->keypoint_count = count / 3;
    return read_coordinates(label->keypoints, values, "keypoints", error);
}

static bool is_absent(const json_t *value) {
    return !value || json_is_null(value);
}

tiercel_status tc_annotation_read(tc_label *label, const json_t *entry,
                                  const tc_labelled_image *image, tiercel_error *error) {
    const json_t *box = json_object_get(entry, "bbox"), *area = json_object_get(entry, "area");
    const json_t *crowd = json_object_get(entry, "iscrowd");
    if (json_array_size(box) != 4)
        return tc_fail(error, TIERCEL_ERROR_FORMAT, "\"bbox\" must be [x, y, width, height]");
    if (!is_absent(area) && !json_is_number(area))
        return tc_fail(error, TIERCEL_ERROR_FORMAT, "\"area\" must be a number, without quotes");
    if (!is_absent(crowd) && !json_is_number(crowd) && !json_is_boolean(crowd))
        return tc_fail(error, TIERCEL_ERROR_FORMAT, "\"iscrowd\" must be 0 or 1, without quotes");
    TC_TRY(read_coordinates(label->box, box, "bbox", error));
    TC_TRY(read_mask(label, json_object_get(entry, "segmentation"), image, error));
    label->crowd = json_is_true(crowd) || json_number_value(crowd) != 0;
    label->area = !is_absent(area)  ? json_number_value(area)
                  : label->has_mask ? tc_region_area(&label->mask)
                                    : label->box[2] * label->box[3];
    return read_keypoints(label, json_object_get(entry, "keypoints"), error);
}

void tc_label_free(tc_label *label) {
    tc_region_free(&label->mask);
    tc_free(label->keypoints);
}
