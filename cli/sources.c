/* The sources of a run: its operands, then the entries of --sources. */
#include <stdlib.h>
#include <string.h>

#include "cli.h"

static tiercel_source_options common_options(const arguments *given) {
    return TIERCEL_SOURCE_OPTIONS(.max_frames = given->max_frames, .every = given->every,
                                  .loops = given->loops, .matrix = (tiercel_matrix)given->matrix,
                                  .decoders = given->decoders, .software = given->software,
                                  .realtime = given->realtime, .frame_rate = given->frame_rate);
}

/* Jansson's messages quote the text near a syntax error, which may be a password. */
static int load_document(source_list *list, const char *path) {
    FILE *file = fopen(path, "rbe");
    if (!file) {
        say("cannot read %s: %m", path);
        return STATUS_FAILED;
    }
    const int first = fgetc(file);
    if (first != 0xef || fgetc(file) != 0xbb || fgetc(file) != 0xbf)
        ungetc(first, file);
    json_error_t problem;
    list->document = json_loadf(file, JSON_REJECT_DUPLICATES, &problem);
    fclose(file);
    if (!list->document)
        return usage_error("%s is not valid JSON at line %d, column %d", path, problem.line,
                           problem.column);
    if (!json_is_array(list->document))
        return usage_error("%s must hold an array, as [{\"source\": \"a.mp4\"}]", path);
    return STATUS_DONE;
}

static int read_entry(source_entry *entry, json_t *value, const char *path, size_t index) {
    tiercel_source_options *options = &entry->options;
    json_int_t max_frames = options->max_frames, every = options->every, loops = options->loops;
    int realtime = options->realtime;
    json_error_t problem;
    if (json_unpack_ex(value, &problem, JSON_STRICT, "{s:s, s?s, s?I, s?I, s?I, s?b, s?F, s?o}",
                       "source", &entry->path, "name", &options->name, "max_frames", &max_frames,
                       "every", &every, "loop", &loops, "realtime", &realtime, "fps",
                       &options->frame_rate, "classes", &entry->classes) != 0)
        return usage_error("%s, entry %zu: %s", path, index + 1, problem.text);
    if (max_frames < 0 || every < 0 || loops < 0 || options->frame_rate < 0)
        return usage_error("%s, entry %zu: a number is negative", path, index + 1);
    if (entry->classes && !json_array_size(entry->classes))
        return usage_error("%s, entry %zu: classes must be an array of names", path, index + 1);
    options->max_frames = max_frames;
    options->every = every;
    options->loops = loops;
    options->realtime = realtime;
    return STATUS_DONE;
}

int read_sources(source_list *list, const arguments *given) {
    int status = given->sources ? load_document(list, given->sources) : STATUS_DONE;
    if (status != STATUS_DONE)
        return status;
    const size_t count = given->operand_count + json_array_size(list->document);
    if (!count)
        return usage_error("no source; give a video, an image or a folder");
    list->entries = calloc(count, sizeof *list->entries);
    if (!list->entries)
        return out_of_memory();
    for (; list->count < count && status == STATUS_DONE; list->count++) {
        source_entry *entry = &list->entries[list->count];
        const size_t index = list->count - given->operand_count;
        entry->options = common_options(given);
        if (list->count < given->operand_count)
            entry->path = given->operands[list->count];
        else
            status =
                read_entry(entry, json_array_get(list->document, index), given->sources, index);
    }
    return status;
}

/* A number is a class of the first model. NULL: no model has it. */
static const char *class_name(const json_t *value, const setup *models) {
    const json_int_t number = json_is_integer(value) ? json_integer_value(value) : -1;
    for (size_t m = 0; m < models->pipeline.model_count; m++) {
        const tiercel_model_info *model = tiercel_model_describe(models->uses[m].model);
        for (int32_t i = 0; i < model->class_count; i++)
            if (json_is_string(value) ? !strcmp(model->names[i], json_string_value(value))
                                      : m == 0 && i == number)
                return model->names[i];
    }
    return NULL;
}

int resolve_source_classes(source_list *list, const setup *models) {
    const size_t first = list->count - json_array_size(list->document);
    for (source_entry *entry = list->entries; entry < list->entries + list->count; entry++) {
        const size_t count = entry->options.class_count = json_array_size(entry->classes);
        const char **names = (const char **)calloc(count + 1, sizeof *names);
        if (!(entry->options.classes = names))
            return out_of_memory();
        for (size_t i = 0; i < count; i++)
            if (!(names[i] = class_name(json_array_get(entry->classes, i), models)))
                return usage_error("--sources, entry %zu: no model has item %zu of its classes",
                                   (size_t)(entry - list->entries) - first + 1, i + 1);
    }
    return STATUS_DONE;
}

void free_sources(source_list *list) {
    for (size_t i = 0; i < list->count; i++)
        free((void *)list->entries[i].options.classes);
    json_decref(list->document);
    free(list->entries);
}
