/* Where a run's records and drawings go. */
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

#include "cli.h"

static bool ends_with(const char *path, const char *const *endings) {
    const char *dot = strrchr(path, '.');
    for (; dot && *endings; endings++)
        if (!strcasecmp(dot, *endings))
            return true;
    return false;
}

static bool is_folder(const char *path) {
    struct stat facts;
    return stat(path, &facts) == 0 && S_ISDIR(facts.st_mode);
}

static const char *const picture_endings[] = {".jpg", ".jpeg", ".png", ".mp4",  ".mov", ".mkv",
                                              ".avi", ".webm", ".bmp", ".webp", ".gif", NULL};
static const char *const text_endings[] = {".txt", NULL};

const char *records_path(const arguments *given) {
    return given->output && strcmp(given->output, "-") != 0 ? given->output : NULL;
}

static bool records_are_folder(const arguments *given) {
    const char *path = records_path(given);
    return (given->format == TIERCEL_OUTPUT_YOLO || given->format == TIERCEL_OUTPUT_MOT) && path &&
           (is_folder(path) || !ends_with(path, text_endings));
}

static bool drawings_are_folder(const arguments *given) {
    return is_folder(given->draw) || !ends_with(given->draw, picture_endings);
}

/* Mistakes that would otherwise show only after the work, or cost a file. */
int check_outputs(const arguments *given, const source_list *sources) {
    const char *path = records_path(given), *first = sources->entries[0].path;
    const bool several = sources->count > 1 || is_folder(first) || ends_with(first, text_endings);
    if (path && ends_with(path, picture_endings))
        return usage_error("-o %s would get text; annotated pictures come from --draw", path);
    if (path && given->draw && !strcmp(path, given->draw) && !records_are_folder(given))
        return usage_error("-o and --draw cannot both write %s", path);
    if (several && given->format == TIERCEL_OUTPUT_YOLO && !records_are_folder(given))
        return usage_error("--format yolo writes a file for each picture; give -o FOLDER");
    if (sources->count > 1 && given->format == TIERCEL_OUTPUT_MOT && !records_are_folder(given))
        return usage_error("--format mot writes a file for each source; give -o FOLDER");
    if (several && given->draw && !drawings_are_folder(given))
        return usage_error("with several sources --draw takes a folder, not %s", given->draw);
    return STATUS_DONE;
}

/* Every file that the run reads. */
static const char **list_inputs(const arguments *given, const source_list *sources, size_t *count) {
    const char **inputs =
        (const char **)calloc(sources->count + 2 * given->model_count + 1, sizeof *inputs);
    for (size_t i = 0; inputs && i < sources->count; i++)
        inputs[(*count)++] = sources->entries[i].path;
    for (size_t i = 0; inputs && i < given->model_count; i++) {
        inputs[(*count)++] = given->models[i].path;
        if (given->models[i].names)
            inputs[(*count)++] = given->models[i].names;
    }
    if (inputs && given->sources)
        inputs[(*count)++] = given->sources;
    return inputs;
}

int open_writers(writers *opened, const arguments *given, const source_list *sources,
                 const setup *work) {
    const bool of_points = !work->pipeline.model_count;
    tiercel_writer_options options =
        TIERCEL_WRITER_OPTIONS(.format = TIERCEL_OUTPUT_DRAWING, .path = given->draw,
                               .scores = given->scores,
                               .coco_categories =
                                   !of_points &&
                                   tiercel_model_describe(work->uses[0].model)->coco_classes);
    options.inputs = list_inputs(given, sources, &options.input_count);
    if (!options.inputs)
        return out_of_memory();
    tiercel_error error;
    tiercel_status status = TIERCEL_OK;
    if (given->draw) {
        options.folder = drawings_are_folder(given);
        status = tiercel_writer_open(&opened->drawings, &options, &error);
    }
    options.format = of_points ? TIERCEL_OUTPUT_POINTS : (tiercel_output)given->format;
    options.path = records_path(given);
    options.folder = records_are_folder(given);
    if (status == TIERCEL_OK)
        status = tiercel_writer_open(&opened->records, &options, &error);
    free((void *)options.inputs);
    return status == TIERCEL_OK ? STATUS_DONE : report_error(&error);
}
