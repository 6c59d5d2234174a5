/* The sources of a run: its operands, then the entries of --sources. */
#include <stdlib.h>
#include <string.h>

#include "cli.h"

static tiercel_source_options common_options(const arguments *given) {
    return TIERCEL_SOURCE_OPTIONS(.max_frames = given->max_frames, .every = given->every,
                                  .loops = given->loops, .matrix = (tiercel_matrix)given->matrix,
                                  .decoders = given->decoders, .software = given->software,
                                  .realtime = given->realtime);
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
    if (json_unpack_ex(value, &problem, JSON_STRICT, "{s:s, s?s, s?I, s?I, s?I, s?b}", "source",
                       &entry->path, "name", &options->name, "max_frames", &max_frames, "every",
                       &every, "loop", &loops, "realtime", &realtime) != 0)
        return usage_error("%s, entry %zu: %s", path, index + 1, problem.text);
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

void free_sources(source_list *list) {
    json_decref(list->document);
    free(list->entries);
}
