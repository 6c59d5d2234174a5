/* Every option, in one table. */
#include "options.h"

#define GENERAL(field) false, offsetof(arguments, field)
#define OF_MODEL(field) true, offsetof(model_arguments, field)
#define SECTION(commands, title)                                                                   \
    { NULL, NULL, commands, HEADING, false, 0, title }

enum {
    PIPELINES = FOR_RUN | FOR_BENCH | FOR_EVAL,
    MODELS = PIPELINES | FOR_INSPECT,
    READERS = MODELS | FOR_DOCTOR,
    STREAMS = FOR_RUN | FOR_POINTS,
    ALL = MODELS | FOR_DOCTOR | FOR_POINTS,
};

/* clang-format off */
const option options[] = {
    SECTION(PIPELINES, "Model options apply to the -m before them, or before the first to every model:"),
    SECTION(FOR_INSPECT, "Model:"),
    SECTION(FOR_DOCTOR, "Checking another engine:"),
    {"--compare", "ENGINE", FOR_DOCTOR, TEXT, GENERAL(compare), "a name or a .engine file, against the native engine"},
    {"--max-frames", "N", FOR_DOCTOR, COUNT, GENERAL(max_frames), "of each of the IMAGES (16)"},
    {"-m, --model", "FILE", READERS, MODEL, GENERAL(models), "an ONNX file, or a TensorRT .engine"},
    {"--engine", "NAME", MODELS, TEXT, OF_MODEL(engine), "native, onnxruntime or tensorrt (native, but for .engine)"},
    {"--conf", "T", PIPELINES, FRACTION, OF_MODEL(confidence), "keep scores above this (0.25)"},
    {"--iou", "T", PIPELINES, FRACTION, OF_MODEL(iou), "NMS removes overlaps above this (0.7)"},
    {"--max-det", "N", PIPELINES, COUNT, OF_MODEL(max_objects), "most objects from one pass (300)"},
    {"--classes", "LIST", PIPELINES, TEXT, OF_MODEL(classes), "keep only these numbers or names, as 0,car"},
    {"--agnostic", NULL, PIPELINES, FLAG, OF_MODEL(agnostic), "NMS ignores classes"},
    {"--masks", "logits|sigmoid|off", PIPELINES, CHOICE, OF_MODEL(masks), "what is interpolated before the threshold (logits)"},
    {"--size", "WxH", READERS, SIZE, OF_MODEL(size), "network input size (the model's)"},
    {"--slice", "auto|S|WxH", PIPELINES, SLICE, OF_MODEL(slice), "also run on slices; auto is the input size"},
    {"--overlap", "F", PIPELINES, FRACTION, OF_MODEL(overlap), "of slices (0.2)"},
    {"--no-full-frame", NULL, PIPELINES, FLAG, OF_MODEL(no_full_frame), "run on the slices only"},
    {"--on-crops", NULL, PIPELINES, FLAG, OF_MODEL(on_crops), "run on each object that the model before found"},
    {"--family", "NAME", READERS, TEXT, OF_MODEL(family), "if the file does not say: yolov5, yolov8, yolo26, yolox, ..."},
    {"--task", "detect|segment|pose|obb|classify", READERS, TEXT, OF_MODEL(task), "if the file does not say"},
    {"--names", "FILE", READERS, TEXT, OF_MODEL(names), "class names, one a line"},
    {"--mean", "R,G,B", READERS, TRIPLE, OF_MODEL(mean), "subtracted from pixels on the 0-1 scale (0)"},
    {"--std", "R,G,B", READERS, TRIPLE, OF_MODEL(std), "which are then divided by this (1)"},

    SECTION(PIPELINES, "Duplicates across slices and models:"),
    {"--merge", "auto|greedynmm|nmm|nms|none|seams", PIPELINES, CHOICE, GENERAL(merge), "seams joins only what a slice's edge cut (greedynmm)"},
    {"--merge-metric", "auto|ios|iou", PIPELINES, CHOICE, GENERAL(merge_metric), "intersection over smaller, or over union (ios)"},
    {"--merge-threshold", "T", PIPELINES, FRACTION, GENERAL(merge_threshold), "the overlap at which objects are one (0.5)"},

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
    {"--device", "cuda[:N]", FOR_DOCTOR, TEXT, GENERAL(device), "the GPU to check (cuda:0); --compare also takes cpu"},
    {"--precision", "fp16|fp32", READERS, CHOICE, GENERAL(precision), "arithmetic on the GPU (fp16)"},
    {"--batch", "N", FOR_RUN | FOR_EVAL | FOR_DOCTOR, COUNT, GENERAL(batch), "most network passes at once (chosen)"},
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

    SECTION(ALL | FOR_SELF, "Output:"),
    {"-o, --output", "PATH", STREAMS, TEXT, GENERAL(output), "for the results (standard output)"},
    {"--format", "jsonl|coco|yolo|mot", FOR_RUN, CHOICE, GENERAL(format), "yolo writes a folder, or one image's .txt (jsonl)"},
    {"--save-conf", NULL, FOR_RUN, FLAG, GENERAL(scores), "end each yolo line with its score"},
    {"--draw", "PATH", STREAMS, TEXT, GENERAL(draw), "annotated copy: a .jpg, .png or .mp4, or a folder"},
    {"--events", NULL, STREAMS, FLAG, GENERAL(events), "also write when a live source connects or is lost"},
    {"--stats", NULL, STREAMS, FLAG, GENERAL(stats), "give the closing summary as JSON, with all counters"},
    {"--stats-every", "SECONDS", STREAMS, POSITIVE, GENERAL(stats_every), "also give them for each such interval"},
    {"-q, --quiet", NULL, STREAMS, FLAG, GENERAL(quiet), "no progress bar or summary"},
    {"--json", NULL, ALL & ~STREAMS, FLAG, GENERAL(json), "as JSON"},
    {"-h, --help", NULL, ALL | FOR_SELF, FLAG, GENERAL(help), "this text"},
    {0},
};
/* clang-format on */
