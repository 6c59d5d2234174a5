#include "eval/labels.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

#include "base/alloc.h"
#include "base/limits.h"
#include "eval/annotation.h"

#define ID_BYTES 32
#define NO_BREAK_SPACE "\xC2\xA0"

typedef struct reader {
    tc_labels *labels;
    json_t *images, *categories; /* index by id */
    json_t *names;               /* a category's index by its name */
    double outlines;             /* in pixel columns */
} reader;

typedef tiercel_status entry_reader(reader *in, const json_t *entry, size_t index,
                                    tiercel_error *error);

/* Ids are numbers or strings, and 7 is the same as "7". */
static tiercel_status read_id(const char **id, char buffer[ID_BYTES], const json_t *entry,
                              const char *key, tiercel_error *error) {
    const json_t *value = json_object_get(entry, key);
    if (!json_is_number(value) && !json_is_string(value))
        return tc_fail(error, TIERCEL_ERROR_FORMAT, "it has no \"%s\"", key);
    snprintf(buffer, ID_BYTES, "%.17g", json_number_value(value));
    *id = json_is_string(value) ? json_string_value(value) : buffer;
    return TIERCEL_OK;
}

static tiercel_status remember(json_t *known, const json_t *entry, size_t index,
                               tiercel_error *error) {
    char buffer[ID_BYTES];
    const char *id;
    TC_TRY(read_id(&id, buffer, entry, "id", error));
    if (json_object_get(known, id))
        return tc_fail(error, TIERCEL_ERROR_FORMAT, "id %s is used twice; give each entry its own",
                       id);
    if (json_object_set_new(known, id, json_integer((json_int_t)index)))
        return tc_out_of_memory(error);
    return TIERCEL_OK;
}

static tiercel_status recall(size_t *index, const json_t *known, const json_t *entry,
                             const char *key, tiercel_error *error) {
    char buffer[ID_BYTES];
    const char *id;
    TC_TRY(read_id(&id, buffer, entry, key, error));
    const json_t *found = json_object_get(known, id);
    if (!found)
        return tc_fail(error, TIERCEL_ERROR_FORMAT,
                       "the file has no entry for %s %s; add it, or remove the annotation", key,
                       id);
    *index = (size_t)json_integer_value(found);
    return TIERCEL_OK;
}

static tiercel_status copy_text(char **copy, const json_t *entry, const char *key,
                                tiercel_error *error) {
    const char *text = json_string_value(json_object_get(entry, key));
    if (!text)
        return tc_fail(error, TIERCEL_ERROR_FORMAT, "it needs a \"%s\", in quotes", key);
    return (*copy = tc_strdup(text)) ? TIERCEL_OK : tc_out_of_memory(error);
}

static const char *file_name(const char *path) {
    const char *slash = strrchr(path, '/');
    return slash ? slash + 1 : path;
}

static tiercel_status read_image(reader *in, const json_t *entry, size_t index,
                                 tiercel_error *error) {
    tc_labelled_image *image = &in->labels->images[in->labels->image_count++];
    TC_TRY(remember(in->images, entry, index, error));
    TC_TRY(copy_text(&image->path, entry, "file_name", error));
    for (char *slash = image->path; (slash = strchr(slash, '\\'));)
        *slash = '/';
    image->name = file_name(image->path);
    const json_t *id = json_object_get(entry, "id");
    image->order = json_is_number(id) ? json_number_value(id) : (double)index;
    const double width = json_number_value(json_object_get(entry, "width"));
    const double height = json_number_value(json_object_get(entry, "height"));
    if (width > TC_MAX_LABELLED_SIDE || height > TC_MAX_LABELLED_SIDE)
        return tc_fail(error, TIERCEL_ERROR_LIMIT, "an image's side may be at most %d pixels",
                       TC_MAX_LABELLED_SIDE);
    if (width >= 1 && height >= 1) {
        image->width = (int32_t)width;
        image->height = (int32_t)height;
    }
    return TIERCEL_OK;
}

/* Some tools list a name twice, once as a parent. Objects find a category by name, so join them. */
static tiercel_status read_category(reader *in, const json_t *entry, size_t index,
                                    tiercel_error *error) {
    if (index == TC_MAX_CLASSES)
        return tc_fail(error, TIERCEL_ERROR_LIMIT, "more than %d categories", TC_MAX_CLASSES);
    char **name = &in->labels->categories[in->labels->category_count++];
    TC_TRY(copy_text(name, entry, "name", error));
    const json_t *namesake = json_object_get(in->names, *name);
    if (namesake)
        index = (size_t)json_integer_value(namesake);
    else if (json_object_set_new(in->names, *name, json_integer((json_int_t)index)))
        return tc_out_of_memory(error);
    return remember(in->categories, entry, index, error);
}

static tiercel_status measure_label(reader *in, const json_t *entry, size_t index,
                                    tiercel_error *error) {
    TC_TRY(recall(&index, in->images, entry, "image_id", error));
    const double outline = tc_annotation_outline(entry, in->labels->images[index].width);
    in->outlines += outline;
    if (outline > TC_MAX_OUTLINE)
        return tc_fail(error, TIERCEL_ERROR_LIMIT,
                       "its polygons cross more than %lld pixel columns; give it as run lengths",
                       TC_MAX_OUTLINE);
    if (in->outlines > TC_MAX_OUTLINES)
        return tc_fail(error, TIERCEL_ERROR_LIMIT,
                       "the file's polygons cross more than %lld pixel columns; split it",
                       TC_MAX_OUTLINES);
    return TIERCEL_OK;
}

static tiercel_status read_label(reader *in, const json_t *entry, size_t index,
                                 tiercel_error *error) {
    size_t category;
    TC_TRY(recall(&category, in->categories, entry, "category_id", error));
    TC_TRY(recall(&index, in->images, entry, "image_id", error));
    tc_labelled_image *image = &in->labels->images[index];
    if (!tc_reserve(&image->labels, &image->label_capacity, image->label_count + 1,
                    sizeof(tc_label)))
        return tc_out_of_memory(error);
    tc_label *label = &image->labels[image->label_count++];
    *label = (tc_label){.category = category};
    TC_TRY(tc_annotation_read(label, entry, image, error));
    in->labels->without_mask += !label->has_mask;
    in->labels->with_keypoints += label->keypoint_count > 0;
    return TIERCEL_OK;
}

static tiercel_status read_list(reader *in, const json_t *root, const char *key,
                                entry_reader *read_entry, tiercel_error *error) {
    const json_t *list = json_object_get(root, key);
    if (!json_is_array(list))
        return tc_fail(error, TIERCEL_ERROR_FORMAT,
                       "it has no list of \"%s\"; give a label file in COCO's format", key);
    for (size_t i = 0; i < json_array_size(list); i++) {
        const tiercel_status status = read_entry(in, json_array_get(list, i), i, error);
        if (status != TIERCEL_OK) {
            tc_error_context(error, "%s[%zu]", key, i);
            return status;
        }
    }
    return TIERCEL_OK;
}

static int by_name(const void *a, const void *b) {
    return strcmp(((const tc_labelled_image *)a)->name, ((const tc_labelled_image *)b)->name);
}

static tiercel_status read_lists(reader *in, const json_t *root, tiercel_error *error) {
    tc_labels *labels = in->labels;
    labels->images =
        tc_calloc(json_array_size(json_object_get(root, "images")), sizeof *labels->images);
    labels->categories =
        tc_calloc(json_array_size(json_object_get(root, "categories")), sizeof(char *));
    if (!labels->images || !labels->categories || !in->images || !in->categories || !in->names)
        return tc_out_of_memory(error);
    TC_TRY(read_list(in, root, "images", read_image, error));
    TC_TRY(read_list(in, root, "categories", read_category, error));
    TC_TRY(read_list(in, root, "annotations", measure_label, error));
    TC_TRY(read_list(in, root, "annotations", read_label, error));
    qsort(labels->images, labels->image_count, sizeof *labels->images, by_name);
    return TIERCEL_OK;
}

static tiercel_status parse(json_t **root, FILE *file, tiercel_error *error) {
    struct stat facts;
    if (fstat(fileno(file), &facts) == 0 && facts.st_size > TC_MAX_LABEL_BYTES)
        return tc_fail(error, TIERCEL_ERROR_LIMIT, "it is larger than %lld GiB; split it",
                       TC_MAX_LABEL_BYTES >> 30);
    int first = getc(file);
    if (first == 0xEF && getc(file) == 0xBB && getc(file) == 0xBF) /* a byte order mark */
        first = getc(file);
    if (ferror(file))
        return tc_fail(error, TIERCEL_ERROR_IO, "cannot read it: %s", strerror(errno));
    if (first == 0xFF || first == 0xFE)
        return tc_fail(error, TIERCEL_ERROR_FORMAT,
                       "it is not UTF-8 text; save COCO labels as UTF-8");
    ungetc(first, file);
    json_error_t problem;
    if (!(*root = json_loadf(file, JSON_DECODE_INT_AS_REAL, &problem)))
        return tc_fail(error, TIERCEL_ERROR_FORMAT,
                       "line %d, column %d: %s; give COCO labels as JSON", problem.line,
                       problem.column, problem.text);
    return TIERCEL_OK;
}

tiercel_status tc_labels_read(tc_labels *labels, const char *path, tiercel_error *error) {
    *labels = (tc_labels){0};
    FILE *file = fopen(path, "rbe");
    if (!file)
        return tc_fail(error, TIERCEL_ERROR_IO, "%s: cannot open the labels: %s", path,
                       strerror(errno));
    json_t *root = NULL;
    tiercel_status status = parse(&root, file, error);
    fclose(file);
    reader in = {labels, json_object(), json_object(), json_object(), 0};
    if (status == TIERCEL_OK)
        status = read_lists(&in, root, error);
    json_decref(in.images);
    json_decref(in.categories);
    json_decref(in.names);
    json_decref(root);
    if (status != TIERCEL_OK)
        tc_error_context(error, "%s", path);
    return status;
}

void tc_labels_free(tc_labels *labels) {
    for (size_t i = 0; i < labels->image_count; i++) {
        tc_labelled_image *image = &labels->images[i];
        for (size_t j = 0; j < image->label_count; j++)
            tc_label_free(&image->labels[j]);
        tc_free(image->labels);
        tc_free(image->path);
    }
    for (size_t i = 0; i < labels->category_count; i++)
        tc_free(labels->categories[i]);
    tc_free(labels->images);
    tc_free(labels->categories);
}

static size_t common_ending(const char *a, const char *b) {
    const size_t a_length = strlen(a), b_length = strlen(b);
    size_t count = 0;
    while (count < a_length && count < b_length &&
           a[a_length - 1 - count] == b[b_length - 1 - count])
        count++;
    return count;
}

tiercel_status tc_labels_find_image(const tc_labels *labels, const char *path,
                                    const tc_labelled_image **image, tiercel_error *error) {
    const tc_labelled_image key = {.name = file_name(path)},
                            *end = labels->images + labels->image_count;
    const tc_labelled_image *next =
        bsearch(&key, labels->images, labels->image_count, sizeof key, by_name);
    while (next && next > labels->images && !by_name(&key, next - 1))
        next--;
    size_t longest = 0, ties = 0;
    for (*image = NULL; next && next < end && !by_name(&key, next); next++) {
        const size_t common = common_ending(next->path, path);
        ties += common == longest;
        if (common > longest) {
            *image = next;
            longest = common;
            ties = 0;
        }
    }
    if (ties)
        return tc_fail(
            error, TIERCEL_ERROR_FORMAT,
            "%s: several labelled images have this name; keep them in the labels' folders", path);
    return TIERCEL_OK;
}

/* In lower case, after any spaces, underscores and hyphens. */
static int next_letter(const char **text) {
    while (**text && (strchr(" \t_-", **text) || !strncmp(*text, NO_BREAK_SPACE, 2)))
        *text += **text == NO_BREAK_SPACE[0] ? 2 : 1;
    const int letter = (unsigned char)*(*text)++;
    return letter >= 'A' && letter <= 'Z' ? letter - 'A' + 'a' : letter;
}

static bool are_alike(const char *a, const char *b) {
    for (int letter; (letter = next_letter(&a)) == next_letter(&b);)
        if (!letter)
            return true;
    return false;
}

size_t tc_labels_find_category(const tc_labels *labels, const char *name) {
    for (size_t i = 0; i < labels->category_count; i++)
        if (!strcmp(labels->categories[i], name))
            return i;
    size_t i = 0;
    while (i < labels->category_count && !are_alike(labels->categories[i], name))
        i++;
    return i;
}
