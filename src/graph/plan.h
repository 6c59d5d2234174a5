/*
 * A compiled network: the steps that every backend runs, and where their data lives.
 *
 * A plan describes one sample. A batch repeats every step for each sample, so a static batch-1
 * export runs at any batch with no rewriting. Sample s of a buffer starts at
 *     arena + buffer.offset * capacity + buffer.bytes * s.
 */
#ifndef TC_GRAPH_PLAN_H
#define TC_GRAPH_PLAN_H

#include "math/activation.h"
#include "math/head.h"
#include "math/tensor.h"

#ifdef __cplusplus
extern "C" {
#endif

#define TC_NONE (-1)
#define TC_STEP_VIEWS 3
#define TC_MAX_OUTPUTS 8

typedef struct tc_buffer {
    size_t offset;        /* a multiple of 256 */
    size_t bytes;         /* a multiple of 16; an image's is exactly its rows */
    const void *constant; /* if set, the buffer is this host data, shared by all samples */
} tc_buffer;

typedef struct tc_view {
    int32_t buffer; /* TC_NONE: absent */
    int64_t offset; /* in elements */
    tc_layout layout;
} tc_view;

/*
 * An aligned image is one whose offset and row and pixel strides are multiples of 8 elements. The
 * elements between a view's last channel and the next pixel may belong to others or hold anything.
 */
typedef enum tc_step_kind {
    /*
     * output = activation(convolve(inputs[0]) + bias + inputs[1]) + inputs[2]; the last two may be
     * absent. inputs[1] has the output's size, or half of it and is enlarged by repeating pixels.
     * All are aligned images of the plan's precision, but that inputs[0] may be the plan's 8-bit
     * input.
     */
    TC_STEP_CONV,
    TC_STEP_POOL,   /* aligned images; outputs[i] is inputs[0] pooled i + 1 times */
    TC_STEP_RESIZE, /* aligned images */
    /*
     * softmax(scale * q k^T) v. inputs are q, k and v, and they and the output are laid out as
     * [groups, heads, tokens, depth] with a depth stride of 1, in the plan's precision.
     */
    TC_STEP_ATTENTION,
    /*
     * One level of a head, for every anchor: inputs are the box, class and extras images, and the
     * output is [anchors, 4 + classes + extras], boxes in network pixels and classes as scores.
     */
    TC_STEP_DECODE,
    /*
     * From [anchors, 4 + classes + extras] to [rows, 6 + extras]: the best (anchor, class) pairs as
     * box, score, class and extras, by falling score, ties to the lower anchor and then class.
     */
    TC_STEP_BEST_ROWS,

    /* The steps below take any strides and any mix of types. */
    TC_STEP_MAP,     /* element by element; inputs have the output's dims */
    TC_STEP_REDUCE,  /* over the last axis, which is 1 in the output */
    TC_STEP_SOFTMAX, /* over the last axis */
    TC_STEP_MATMUL,  /* [..., m, k] by [..., k, n], with equal leading dims */
    TC_STEP_TOP_K,   /* over the last axis: values, then indices; ties go to the lower index */
    /*
     * output[..., i] = inputs[0][..., inputs[1][..., i]]. All have equal leading dims. A negative
     * index counts from the end, and one out of range is clamped.
     */
    TC_STEP_GATHER,
} tc_step_kind;

/* Pairs are y, x. The padding after the input follows from the output's size. */
typedef struct tc_window {
    int32_t size[2], stride[2], dilation[2], pad[2];
} tc_window;

typedef struct tc_conv {
    tc_window window;
    int32_t groups;
    tc_activation activation;
    const float *weights; /* [outputs][size y][size x][inputs / groups] */
    const float *bias;    /* [outputs] */
    /*
     * NULL, or [size y][size x][outputs]: added for each tap that falls in the padding. It keeps
     * the border exact when a bias in front of a padded convolution is folded into it.
     */
    const float *padding_term;
} tc_conv;

typedef enum tc_pool_kind {
    TC_POOL_MAX,
    TC_POOL_MEAN,        /* of the taps inside the input */
    TC_POOL_PADDED_MEAN, /* padding counts as 0 */
} tc_pool_kind;

typedef struct tc_pool {
    tc_pool_kind kind;
    tc_window window;
} tc_pool;

/* Output index d reads position d * scale + shift, clamped: its floor, or between two pixels. */
typedef struct tc_resize {
    bool linear;
    float scale[2], shift[2];
} tc_resize;

typedef struct tc_decode {
    tc_head_rule rule;
    float stride;
    bool corners; /* x1, y1, x2, y2 instead of centre and size */
} tc_decode;

typedef enum tc_map_kind {
    TC_MAP_COPY,   /* converts to the output's type, as ONNX's Cast */
    TC_MAP_AFFINE, /* x * alpha + beta */
    TC_MAP_CLIP,   /* to [alpha, beta] */
    TC_MAP_SILU,
    TC_MAP_SIGMOID,
    TC_MAP_LEAKY_RELU,   /* slope alpha */
    TC_MAP_HARD_SIGMOID, /* x * alpha + beta, clipped to [0, 1] */
    TC_MAP_TANH,
    TC_MAP_EXP,
    TC_MAP_LOG,
    TC_MAP_SOFTPLUS,
    TC_MAP_ERF,
    TC_MAP_SQRT,
    TC_MAP_ABS,
    TC_MAP_FLOOR,
    TC_MAP_CEIL,
    TC_MAP_SIN,
    TC_MAP_COS,
    /* Two inputs. Integer inputs get integer arithmetic. */
    TC_MAP_ADD,
    TC_MAP_SUB,
    TC_MAP_MUL,
    TC_MAP_DIV,
    TC_MAP_MOD,  /* the divisor's sign */
    TC_MAP_FMOD, /* the dividend's sign */
    TC_MAP_POW,
    TC_MAP_MIN,
    TC_MAP_MAX,
    TC_MAP_EQUAL,
    TC_MAP_LESS,
    TC_MAP_LESS_EQUAL,
    /* Three inputs. */
    TC_MAP_WHERE,
} tc_map_kind;

typedef struct tc_map {
    tc_map_kind kind;
    float alpha, beta;
} tc_map;

typedef enum tc_reduce_kind {
    TC_REDUCE_SUM,
    TC_REDUCE_MEAN,
    TC_REDUCE_MAX,
    TC_REDUCE_MIN,
    TC_REDUCE_ARG_MAX,
} tc_reduce_kind;

/* Stages run in this order. Only a demand-driven plan has steps after the first. */
typedef enum tc_stage {
    TC_STAGE_TRUNK,   /* all that the class scores need */
    TC_STAGE_ANCHORS, /* boxes and extras, needed only at anchors that pass */
    TC_STAGE_MASKS,   /* prototypes, needed only under kept boxes */
    TC_STAGE_COUNT,
} tc_stage;

/* Demand is stated on maps: map i is level i of the head, and this one is the prototypes. */
#define TC_PROTOTYPE_MAP TC_MAX_LEVELS

/*
 * The part of a step's output that is used: what is demanded on `map`, scaled outwards to the
 * output's size and widened by `margin` pixels. A backend may leave the rest unwritten.
 */
typedef struct tc_need {
    int32_t map; /* TC_NONE: all of it */
    int32_t margin;
} tc_need;

typedef struct tc_step {
    tc_step_kind kind;
    char name[64]; /* of the node that it came from, for tables and errors */
    tc_view inputs[TC_STEP_VIEWS], outputs[TC_STEP_VIEWS];
    union {
        tc_conv conv;
        tc_pool pool;
        tc_resize resize;
        float attention_scale;
        tc_decode decode;
        int32_t best_rows_class_count;
        tc_map map;
        tc_reduce_kind reduce;
    } as;
    tc_stage stage;
    tc_need need;
    /*
     * The earlier steps of this stage whose output it reads. Memory is shared only between steps
     * that these already order, so any schedule that respects them is right.
     */
    const int32_t *after;
    int32_t after_count;
    /*
     * TC_NONE, or the convolution of the same stage that alone reads this convolution's output, and
     * reads exactly that as its inputs[0]. This step's inputs stay intact until that one has ended,
     * so a backend may run both as one, in the reader's place, and never store the output.
     */
    int32_t sole_reader;
} tc_step;

typedef struct tc_head_level {
    tc_view boxes, classes, extras; /* aligned images of logits */
    float stride;
} tc_head_level;

/* Anchors are numbered level by level, row by row. */
typedef struct tc_head {
    int32_t level_count; /* 0: the plan is not demand-driven */
    tc_head_level levels[TC_MAX_LEVELS];
    tc_head_rule rule;
    int32_t best_rows;  /* of an end-to-end head; 0 for one that needs NMS */
    tc_view prototypes; /* an aligned image, or absent */
} tc_head;

/* The input, the outputs and the head's views share memory with nothing that runs after them. */
typedef struct tc_plan {
    tc_dtype precision; /* TC_F16 or TC_F32 */
    tc_view input;      /* TC_U8 [height, width, 3] as R, G, B, with a pixel stride of 4 */
    /* The graph's outputs with their ONNX dims, in any strides; none if demand-driven. */
    tc_view outputs[TC_MAX_OUTPUTS];
    int32_t output_count;
    tc_head head;
    tc_step *steps; /* by stage, each after those that it reads */
    int32_t step_count;
    tc_buffer *buffers;
    int32_t buffer_count;
    size_t arena_bytes; /* for each sample */
    void *storage;      /* owns weights, constants and lists */
} tc_plan;

/* Where a view that is not a constant lies in an arena for `capacity` samples. */
static inline tc_tensor tc_arena_tensor(const tc_plan *plan, const tc_view *view, void *arena,
                                        int32_t capacity) {
    tc_tensor tensor = {NULL, 0, view->layout};
    if (view->buffer == TC_NONE)
        return tensor;
    const tc_buffer *buffer = &plan->buffers[view->buffer];
    const int32_t size = tc_dtype_size(view->layout.type);
    tensor.data = (char *)arena + buffer->offset * (size_t)capacity + view->offset * size;
    tensor.sample_stride = (int64_t)buffer->bytes / size;
    return tensor;
}

#ifdef __cplusplus
}
#endif
#endif
