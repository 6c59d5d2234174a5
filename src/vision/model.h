/* A model file, and what its metadata and shapes say about how to feed and read it. */
#ifndef TC_VISION_MODEL_H
#define TC_VISION_MODEL_H

#include "graph/compile.h"

typedef enum tc_task {
    TC_TASK_DETECT,
    TC_TASK_SEGMENT,
    TC_TASK_POSE,
    TC_TASK_ORIENTED,
    TC_TASK_CLASSIFY,
} tc_task;

/* What the first output holds. Extras are coefficients, keypoints or an angle. */
typedef enum tc_output_kind {
    TC_OUTPUT_ANCHORS,    /* [4 + classes + extras, anchors]: centre, size, scores */
    TC_OUTPUT_OBJECTNESS, /* [anchors, 5 + classes + extras]: YOLOv5, and YOLOX when decoded */
    TC_OUTPUT_YOLOX,      /* the same, with boxes still to be decoded */
    TC_OUTPUT_ROWS,       /* [rows, 6 + extras]: box, score, class; needs no NMS */
    TC_OUTPUT_PROBABILITIES,
    TC_OUTPUT_LOGITS,
} tc_output_kind;

typedef enum tc_fit {
    TC_FIT_CENTRED,  /* letterbox */
    TC_FIT_TOP_LEFT, /* YOLOX */
    TC_FIT_CROP,     /* a classifier's centre crop */
} tc_fit;

/* It does not change once open, so threads may share it. */
typedef struct tc_model {
    tc_graph *graph;
    const char *family;
    tc_task task;
    tc_output_kind output;
    tc_fit fit;
    int32_t width, height; /* of the input; the upper bound when `adapts` */
    bool adapts;           /* a dynamic export: pad each side only to a multiple of the stride */
    int32_t stride;
    bool bgr; /* these three as in tc_compile_options */
    float scale[3], shift[3];
    int32_t class_count;
    char **names; /* [class_count] */
    int32_t extra_count;
    int32_t keypoint_count, keypoint_dims;
    bool transposed; /* the graph gives TC_OUTPUT_ANCHORS as [anchors, fields] */
} tc_model;

/* What a model's file does not say. Zero means: as the model has it. */
typedef struct tc_model_options {
    const char *family;
    const char *task; /* one of tc_task_name's */
    const char *names_path;
    const float *mean, *std; /* three each, as R, G, B on the 0-1 scale */
    int32_t width, height;
    tc_notifier notifier;
} tc_model_options;

/* `options` may be NULL. Errors name the file. */
tiercel_status tc_model_open(tc_model **opened, const char *path, const tc_model_options *options,
                             tiercel_error *error);
void tc_model_close(tc_model *model);

const char *tc_task_name(tc_task task);

/*
 * Compiles for one input size. Unless the plan is demand-driven, outputs[0] is as `output` says and
 * outputs[1] holds the prototypes, if any, whatever the graph's order; both keep their batch axis.
 */
tiercel_status tc_model_compile(tc_plan **plan, const tc_model *model, int32_t width,
                                int32_t height, tc_dtype precision, tc_head_mode head,
                                tiercel_error *error);

#endif
