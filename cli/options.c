/* Every option, in one table that both parsing and --help read. */
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "cli.h"

typedef enum value_kind {
    HEADING,
    FLAG,
    TEXT,
    COUNT,    /* a whole number from 1 */
    FRACTION, /* from 0 to 1 */
    POSITIVE,
    LENGTH, /* a number from 0 */
    CHOICE, /* the index of one of `value`'s words */
    SIZE,
    SLICE,
    TRIPLE,
    REGION,
    ANGLE,
    MODEL,
} value_kind;

typedef struct option {
    const char *name, *value; /* "-o, --output" has two spellings */
    unsigned commands;
    value_kind kind;
    bool of_model;
    size_t offset;
    const char *help;
} option;

#define GENERAL(field) false, offsetof(arguments, field)
#define OF_MODEL(field) true, offsetof(model_arguments, field)
#define SECTION(commands, title)                                                                   \
    { NULL, NULL, commands, HEADING, false, 0, title }

enum {
    PIPELINES = FOR_RUN | FOR_BENCH | FOR_EVAL,
    MODELS = PIPELINES | FOR_INSPECT,
    STREAMS = FOR_RUN | FOR_POINTS,
    ALL = MODELS | FOR_DOCTOR | FOR_POINTS,
};

/* clang-format off */
static const option options[] = {
    SECTION(PIPELINES, "Model options apply to the -m before them, or before the first to every model:"),
    SECTION(FOR_INSPECT, "Model:"),
    {"-m, --model", "FILE", MODELS, MODEL, GENERAL(models), "an ONNX file"},
    {"--conf", "T", PIPELINES, FRACTION, OF_MODEL(confidence), "keep scores above this (0.25)"},
    {"--iou", "T", PIPELINES, FRACTION, OF_MODEL(iou), "NMS removes overlaps above this (0.7)"},
    {"--max-det", "N", PIPELINES, COUNT, OF_MODEL(max_objects), "most objects from one pass (300)"},
    {"--classes", "LIST", PIPELINES, TEXT, OF_MODEL(classes), "keep only these numbers or names, as 0,car"},
    {"--agnostic", NULL, PIPELINES, FLAG, OF_MODEL(agnostic), "NMS ignores classes"},
    {"--masks", "logits|sigmoid|off", PIPELINES, CHOICE, OF_MODEL(masks), "what is interpolated before the threshold (logits)"},
    {"--size", "WxH", MODELS, SIZE, OF_MODEL(size), "network input size (the model's)"},
    {"--slice", "auto|S|WxH", PIPELINES, SLICE, OF_MODEL(slice), "also run on slices; auto is the input size"},
    {"--overlap", "F", PIPELINES, FRACTION, OF_MODEL(overlap), "of slices (0.2)"},
    {"--no-full-frame", NULL, PIPELINES, FLAG, OF_MODEL(no_full_frame), "run on the slices only"},
    {"--on-crops", NULL, PIPELINES, FLAG, OF_MODEL(on_crops), "run on each object that the model before found"},
    {"--family", "NAME", MODELS, TEXT, OF_MODEL(family), "if the file does not say: yolov5, yolov8, yolo26, yolox, ..."},
    {"--task", "NAME", MODELS, TEXT, OF_MODEL(task), "likewise: detect, segment, pose, obb or classify"},
    {"--names", "FILE", MODELS, TEXT, OF_MODEL(names), "class names, one a line"},
    {"--mean", "R,G,B", MODELS, TRIPLE, OF_MODEL(mean), "subtracted from pixels on the 0-1 scale (0)"},
    {"--std", "R,G,B", MODELS, TRIPLE, OF_MODEL(std), "which are then divided by this (1)"},

    SECTION(PIPELINES, "Duplicates across slices and models:"),
    {"--merge", "auto|greedynmm|nmm|nms|none|seams", PIPELINES, CHOICE, GENERAL(merge), "seams joins only what a slice's edge cut (greedynmm)"},
    {"--merge-metric", "auto|ios|iou", PIPELINES, CHOICE, GENERAL(merge_metric), "intersection over smaller, or over union (ios)"},
    {"--merge-threshold", "T", PIPELINES, FRACTION, GENERAL(merge_threshold), "(0.5)"},

    SECTION(FOR_RUN, "Tracking:"),
    {"--track", NULL, FOR_RUN, FLAG, GENERAL(track.on), "ids across frames; --conf then defaults to 0.1"},
    {"--compensate", NULL, FOR_RUN, FLAG, GENERAL(track.compensate), "allow for a camera that moves or shakes"},
    {"--track-high", "T", FOR_RUN, FRACTION, GENERAL(track.high), "scores from this on are matched first (0.25)"},
    {"--track-low", "T", FOR_RUN, FRACTION, GENERAL(track.low), "scores above this keep a track going (0.1)"},
    {"--track-new", "T", FOR_RUN, FRACTION, GENERAL(track.first), "the least score that starts a track (0.25)"},
    {"--track-match", "T", FOR_RUN, FRACTION, GENERAL(track.cost), "the most that 1 - IoU * score may be (0.8)"},
    {"--track-buffer", "N", FOR_RUN, COUNT, GENERAL(track.buffer), "frames for which a lost track is kept (30)"},

    SECTION(FOR_POINTS, "Points:"),
    {"--max-points", "N", FOR_POINTS, COUNT, GENERAL(points.count), "to follow at once (1000)"},
    {"--quality", "F", FOR_POINTS, FRACTION, GENERAL(points.quality), "a corner's share of the strongest (0.01)"},
    {"--min-distance", "PIXELS", FOR_POINTS, LENGTH, GENERAL(points.distance), "from a new corner to any point (10)"},
    {"--block-size", "N", FOR_POINTS, COUNT, GENERAL(points.block), "the side of the square that makes a corner (3)"},
    {"--harris", NULL, FOR_POINTS, FLAG, GENERAL(points.harris), "Harris's response instead of Shi and Tomasi's"},
    {"--window", "N", FOR_POINTS, COUNT, GENERAL(points.window), "the side of the square that is followed (21)"},
    {"--levels", "N", FOR_POINTS, COUNT, GENERAL(points.levels), "of the pyramid, the frame included (4)"},
    {"--round-trip", "PIXELS", FOR_POINTS, POSITIVE, GENERAL(points.round_trip), "by which a point followed back may miss (1)"},
    {"--no-round-trip", NULL, FOR_POINTS, FLAG, GENERAL(points.no_round_trip), "do not follow points back"},
    {"--refill-below", "N", FOR_POINTS, COUNT, GENERAL(points.refill_below), "look for corners when fewer are left (--max-points)"},
    {"--fixed-roi", NULL, FOR_POINTS, FLAG, GENERAL(points.fixed_region), "the region stays where it is"},

    SECTION(ALL, "Device:"),
    {"--device", "auto|cpu|cuda[:N][,cuda:M]", PIPELINES | FOR_POINTS, TEXT, GENERAL(device), "auto says so when it takes the CPU (auto)"},
    {"--device", "cuda[:N]", FOR_DOCTOR, TEXT, GENERAL(device), "the GPU to check (cuda:0)"},
    {"--precision", "fp16|fp32", MODELS, CHOICE, GENERAL(precision), "arithmetic on the GPU (fp16)"},
    {"--batch", "N", FOR_RUN | FOR_EVAL, COUNT, GENERAL(batch), "most network passes at once (chosen)"},
    {"--batch", "N", FOR_BENCH, COUNT, GENERAL(batch), "network passes at once (1; chosen with --slice)"},
    {"--threads", "N", PIPELINES | FOR_POINTS, COUNT, GENERAL(threads), "of the CPU device (one a core)"},
    {"--dense", NULL, FOR_RUN | FOR_EVAL, FLAG, GENERAL(dense), "run whole networks, not only what results need"},

    SECTION(STREAMS, "Sources:"),
    {"--sources", "FILE", FOR_RUN, TEXT, GENERAL(sources), "more sources, with their own names and options (JSON)"},
    {"--max-frames", "N", STREAMS, COUNT, GENERAL(max_frames), "of each source (all)"},
    {"--every", "N", STREAMS, COUNT, GENERAL(every), "take one frame in N"},
    {"--fps", "RATE", STREAMS, POSITIVE, GENERAL(frame_rate), "take at most this many frames a second of video"},
    {"--loop", "N", STREAMS, COUNT, GENERAL(loops), "read each file N times"},
    {"--realtime", NULL, STREAMS, FLAG, GENERAL(realtime), "pace a video like a camera, which drops frames"},
    {"--roi", "X,Y,W,H", FOR_RUN, REGION, GENERAL(region), "look only at this part of the frame"},
    {"--rotate", "DEGREES", FOR_RUN, ANGLE, GENERAL(angle), "look at it turned clockwise"},
    {"--roi", "X,Y,W,H", FOR_POINTS, REGION, GENERAL(region), "where the points start (the whole frame)"},
    {"--matrix", "auto|bt601|bt709|bt2020", STREAMS, CHOICE, GENERAL(matrix), "how YUV becomes RGB (as tagged, else bt601)"},
    {"--decoders", "N", STREAMS, COUNT, GENERAL(decoders), "that share one file; 1 is sequential (chosen)"},
    {"--software-decode", NULL, STREAMS, FLAG, GENERAL(software), "keep off the GPU's decoders"},

    SECTION(FOR_EVAL, "Labels:"),
    {"--coco", "FILE", FOR_EVAL, TEXT, GENERAL(labels), "in COCO's JSON format"},

    SECTION(FOR_BENCH, "Timing:"),
    {"--dense", NULL, FOR_BENCH, FLAG, GENERAL(dense), "the whole network alone, on random pixels"},
    {"--seconds", "S", FOR_BENCH, POSITIVE, GENERAL(seconds), "to measure for (1)"},
    {"--no-steps", NULL, FOR_BENCH, FLAG, GENERAL(no_steps), "leave out the table of steps"},

    SECTION(ALL, "Output:"),
    {"-o, --output", "PATH", STREAMS, TEXT, GENERAL(output), "for the results (standard output)"},
    {"--format", "jsonl|coco|yolo|mot", FOR_RUN, CHOICE, GENERAL(format), "yolo writes a folder, or one image's .txt (jsonl)"},
    {"--save-conf", NULL, FOR_RUN, FLAG, GENERAL(scores), "end each yolo line with its score"},
    {"--draw", "PATH", STREAMS, TEXT, GENERAL(draw), "annotated copy: a .jpg, .png or .mp4, or a folder"},
    {"--events", NULL, STREAMS, FLAG, GENERAL(events), "also write when a live source connects or is lost"},
    {"--stats", NULL, STREAMS, FLAG, GENERAL(stats), "give the closing summary as JSON"},
    {"-q, --quiet", NULL, STREAMS, FLAG, GENERAL(quiet), "no progress bar or summary"},
    {"--json", NULL, ALL & ~STREAMS, FLAG, GENERAL(json), "as JSON"},
    {"-h, --help", NULL, ALL, FLAG, GENERAL(help), "this text"},
};
/* clang-format on */

void print_options(FILE *to, command_bit command) {
    const int column = 26;
    for (const option *o = options; o < options + COUNT_OF(options); o++) {
        if (!(o->commands & command))
            continue;
        if (o->kind == HEADING) {
            fprintf(to, "\n%s\n", o->help);
            continue;
        }
        const int used = fprintf(to, "  %s %s", o->name, o->value ? o->value : "");
        fprintf(to, "%s%*s%s\n", used < column ? "" : "\n", used < column ? column - used : column,
                "", o->help);
    }
}

static const char *long_name(const option *o) {
    return strstr(o->name, "--");
}

int edit_distance(const char *a, const char *b) {
    enum {
        LONGEST = 32
    };
    int row[LONGEST + 1];
    const int length = (int)strnlen(b, LONGEST);
    for (int j = 0; j <= length; j++)
        row[j] = j;
    for (; *a; a++) {
        int diagonal = row[0]++;
        for (int j = 1; j <= length; j++) {
            const int replaced = diagonal + (*a != b[j - 1]);
            const int shifted = (row[j] < row[j - 1] ? row[j] : row[j - 1]) + 1;
            diagonal = row[j];
            row[j] = replaced < shifted ? replaced : shifted;
        }
    }
    return row[length];
}

static const option *find_option(const char *name, command_bit command) {
    const option *closest = NULL;
    int least = 3;
    for (const option *o = options; o < options + COUNT_OF(options); o++) {
        if (o->kind == HEADING || !(o->commands & command))
            continue;
        if (!strcmp(name, long_name(o)) || (name[1] != '-' && name[1] == o->name[1] && !name[2]))
            return o;
        const int distance = edit_distance(name, long_name(o));
        closest = distance < least ? o : closest;
        least = distance < least ? distance : least;
    }
    if (closest)
        usage_error("unknown option %s; did you mean %s?", name, long_name(closest));
    else
        usage_error("unknown option %s; --help lists them", name);
    return NULL;
}

/* These two give what follows the number, or NULL. */
static const char *read_whole(const char *text, int32_t least, int32_t *value) {
    char *end;
    const long long read = strtoll(text, &end, 10);
    *value = (int32_t)read;
    return end != text && read >= least && read <= INT32_MAX ? end : NULL;
}

static const char *read_number(const char *text, double *value) {
    char *end;
    *value = strtod(text, &end);
    return end != text && isfinite(*value) ? end : NULL;
}

static bool is_all(const char *rest) {
    return rest && !*rest;
}

static bool read_size(const char *text, dimensions *size) {
    const char *rest = read_whole(text, 1, &size->width);
    size->height = size->width;
    return is_all(rest && (*rest == 'x' || *rest == 'X') ? read_whole(rest + 1, 1, &size->height)
                                                         : rest);
}

static bool read_region(const char *text, tiercel_rect *region) {
    int32_t *const parts[] = {&region->x, &region->y, &region->width, &region->height};
    for (int i = 0; i < 4; i++, text++) {
        text = read_whole(text, i < 2 ? INT32_MIN : 1, parts[i]);
        if (!text || *text != (i < 3 ? ',' : '\0'))
            return false;
    }
    return true;
}

static bool read_triple(const char *text, triple *values) {
    int count = 0;
    for (const char *at = text; count < 3; at++) {
        double value;
        at = read_number(at, &value);
        for (int i = count++; i < 3; i++)
            values->values[i] = (float)value;
        if (!at || *at != ',')
            return values->given = is_all(at) && count != 2;
    }
    return false;
}

static bool read_choice(const char *text, const char *choices, int32_t *index) {
    for (*index = 0; *choices; ++*index) {
        const size_t length = strcspn(choices, "|");
        if (strlen(text) == length && !strncmp(text, choices, length))
            return true;
        choices += length + (choices[length] == '|');
    }
    return false;
}

/* Gives NULL, or what the value should have been. */
static const char *store(const option *o, void *field, const char *text) {
    double *number = field;
    switch (o->kind) {
    case COUNT:
        return is_all(read_whole(text, 1, field)) ? NULL : "a whole number from 1";
    case FRACTION:
        return is_all(read_number(text, number)) && *number >= 0 && *number <= 1
                   ? NULL
                   : "a number from 0 to 1";
    case POSITIVE:
        return is_all(read_number(text, number)) && *number > 0 ? NULL : "a number above 0";
    case LENGTH:
        return is_all(read_number(text, number)) && *number >= 0 ? NULL : "a number from 0";
    case ANGLE:
        return is_all(read_number(text, number)) ? NULL : "a number of degrees";
    case CHOICE:
        return read_choice(text, o->value, field) ? NULL : o->value;
    case SLICE:
        *(dimensions *)field = (dimensions){TIERCEL_SLICE_AUTO, 0};
        return !strcmp(text, "auto") || read_size(text, field) ? NULL : "auto, 512 or 640x384";
    case SIZE:
        return read_size(text, field) ? NULL : "a size such as 640x384";
    case REGION:
        return read_region(text, field) ? NULL : "X,Y,W,H in pixels, as 0,200,1920,880";
    case TRIPLE:
        return read_triple(text, field) ? NULL : "three numbers such as 0.485,0.456,0.406";
    default:
        *(const char **)field = text;
        return *text ? NULL : o->value;
    }
}

static void *field_of(arguments *parsed, const option *o) {
    model_arguments *model =
        parsed->model_count ? &parsed->models[parsed->model_count - 1] : &parsed->every_model;
    return (o->of_model ? (char *)model : (char *)parsed) + o->offset;
}

static int apply(arguments *parsed, const option *o, const char *text) {
    if (o->kind == FLAG) {
        *(bool *)field_of(parsed, o) = true;
        return text ? usage_error("%s takes no value", long_name(o)) : STATUS_DONE;
    }
    if (!text)
        return usage_error("%s needs a value: %s", long_name(o), o->value);
    if (o->kind == MODEL) {
        if (parsed->model_count == MAX_MODELS)
            return usage_error("more than %d models", MAX_MODELS);
        parsed->models[parsed->model_count] = parsed->every_model;
        parsed->models[parsed->model_count++].path = text;
        return STATUS_DONE;
    }
    const char *wanted = store(o, field_of(parsed, o), text);
    return wanted ? usage_error("%s takes %s, not '%s'", long_name(o), wanted, text) : STATUS_DONE;
}

/* Reads "--name value" or "--name=value", and moves `*index` to the last word that it used. */
static int parse_option(arguments *parsed, command_bit command, int count, char **words,
                        int *index) {
    const char *word = words[*index], *equals = strchr(word, '=');
    char name[64];
    snprintf(name, sizeof name, "%.*s", (int)strcspn(word, "="), word);
    const option *o = find_option(name, command);
    if (!o)
        return STATUS_USAGE;
    const char *text = equals ? equals + 1 : NULL;
    if (!text && o->kind != FLAG && *index + 1 < count && strncmp(words[*index + 1], "--", 2) != 0)
        text = words[++*index];
    return apply(parsed, o, text);
}

int parse_arguments(arguments *parsed, command_bit command, int count, char **words) {
    parsed->every_model = (model_arguments){.confidence = UNSET, .iou = UNSET, .overlap = UNSET};
    parsed->merge_threshold = UNSET;
    parsed->track = (track_arguments){.high = UNSET, .low = UNSET, .first = UNSET, .cost = UNSET};
    parsed->points = (point_arguments){.quality = UNSET, .distance = UNSET};
    parsed->operands = (const char **)calloc((size_t)count + 1, sizeof *parsed->operands);
    if (!parsed->operands)
        return out_of_memory();
    bool only_operands = false;
    for (int i = 0; i < count; i++) {
        if (only_operands || words[i][0] != '-' || !words[i][1])
            parsed->operands[parsed->operand_count++] = words[i];
        else if (!strcmp(words[i], "--"))
            only_operands = true;
        else if (parse_option(parsed, command, count, words, &i) != STATUS_DONE)
            return STATUS_USAGE;
    }
    return STATUS_DONE;
}
