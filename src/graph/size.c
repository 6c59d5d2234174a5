/*
 * Runs a static export at another size. Axes that follow the input's size are traced through the
 * nodes; anything that was fitted to the old size and cannot be refitted for certain is refused.
 */
#include "graph/passes.h"

#define BIT(axis) (1u << (axis))

typedef struct history {
    tc_shape old;
    uint32_t varying; /* a bit for each axis */
    int32_t upsampling;
} history;

static uint32_t refuse(tc_ir *ir, const tc_node *node) {
    tc_unsupported(ir, "node \"%s\" is fixed to the exported size", node->name);
    return 0;
}

/* Old sides are matched in runs of equal product. A run that varies must become a single axis. */
static uint32_t refit_reshape(tc_ir *ir, tc_node *node, const history *source) {
    const tc_shape *from = &source->old, to = node->shape;
    uint32_t varying = 0, seen = 0;
    for (int32_t i = 0, j = 0; j < to.rank; j++) {
        const int32_t first = j;
        int64_t taken = 1, wanted = to.dims[j], side = 1;
        uint32_t run = 0;
        while (taken != wanted) {
            if (taken > wanted) {
                wanted *= to.dims[++j];
                continue;
            }
            run |= source->varying & BIT(i);
            side *= node->inputs[0]->shape.dims[i];
            taken *= from->dims[i++];
        }
        if (run && j != first)
            return refuse(ir, node);
        if (run)
            node->shape.dims[j] = tc_side(side);
        varying |= run ? BIT(j) : 0;
        seen |= run;
    }
    return seen == source->varying ? varying : refuse(ir, node);
}

/* Continues a constant that rises by the same whole number at each cell, as a grid does. */
static tc_node *extend(tc_ir *ir, tc_node *constant, int32_t axis, int32_t side) {
    const ptrdiff_t old = constant->shape.dims[axis];
    const ptrdiff_t inner = tc_shape_product(&constant->shape, axis + 1, constant->shape.rank);
    const ptrdiff_t lines = tc_shape_count(&constant->shape) / old;
    float *values = tc_ir_alloc(ir, (size_t)lines, (size_t)side * sizeof *values);
    for (ptrdiff_t line = 0; values && line < lines; line++) {
        const float *from = constant->values + line / inner * inner * old + line % inner;
        float *to = values + line / inner * inner * side + line % inner;
        const float slope = roundf(from[inner] - from[0]);
        for (ptrdiff_t i = 0; i < old; i++)
            if (from[i * inner] != from[0] + slope * (float)i)
                return NULL;
        for (ptrdiff_t i = 0; i < side; i++)
            to[i * inner] = from[0] + slope * (float)i;
    }
    tc_shape shape = constant->shape;
    shape.dims[axis] = side;
    return tc_make_constant(ir, &shape, constant->integer, values);
}

static void refit_constants(tc_ir *ir, tc_node *node, const tc_node *computed, uint32_t varying) {
    for (int32_t i = 0; i < node->input_count; i++) {
        for (int32_t axis = 0; axis < node->shape.rank; axis++) {
            tc_node *input = node->inputs[i];
            if (input->op != TC_OP_CONSTANT || !(varying & BIT(axis)) ||
                input->shape.dims[axis] == 1)
                continue;
            input = extend(ir, input, axis, computed->shape.dims[axis]);
            if (input)
                node->inputs[i] = input;
            else
                refuse(ir, node);
        }
    }
}

static uint32_t refit_resize(tc_ir *ir, tc_node *node, int32_t factor) {
    if (factor < 2)
        return refuse(ir, node);
    const tc_node *resized = tc_make_upsampling(ir, node->inputs[0], factor);
    node->as = resized->as;
    node->shape = resized->shape;
    return BIT(TC_HEIGHT) | BIT(TC_WIDTH);
}

static uint32_t transposed(const tc_node *node, uint32_t varying) {
    uint32_t moved = 0;
    for (int32_t axis = 0; axis < node->shape.rank; axis++)
        moved |= varying & BIT(node->as.order[axis]) ? BIT(axis) : 0;
    return moved;
}

/* Adapts the node to inputs whose `varying` axes have changed, and gives its own such axes. */
static uint32_t refit(tc_ir *ir, tc_node *node, const history *histories, uint32_t varying) {
    switch (node->op) {
    case TC_OP_RESHAPE:
        return refit_reshape(ir, node, &histories[node->inputs[0]->index]);
    case TC_OP_TRANSPOSE:
        return transposed(node, varying);
    case TC_OP_SLICE:
        return varying & BIT(node->as.slice.axis) ? refuse(ir, node) : varying;
    case TC_OP_REDUCE:
        return varying & ~BIT(node->shape.rank - 1);
    case TC_OP_DECODE:
        return BIT(1);
    case TC_OP_RESIZE:
        return refit_resize(ir, node, histories[node->index].upsampling);
    case TC_OP_EXPAND:
    case TC_OP_MATMUL:
    case TC_OP_TOP_K:
    case TC_OP_GATHER:
        return refuse(ir, node);
    default:
        return tc_reads_images(node) && varying & BIT(TC_CHANNELS) ? refuse(ir, node) : varying;
    }
}

static void change_node(tc_ir *ir, tc_node *node, history *histories) {
    uint32_t varying = 0;
    for (int32_t i = 0; i < node->input_count; i++) {
        const tc_node *input = node->inputs[i];
        if ((node->op == TC_OP_CONV || node->op == TC_OP_TRANSPOSED_CONV) && !input)
            continue;
        if (input->op == TC_OP_CONSTANT)
            continue;
        varying |= histories[input->index].varying;
        if (node->op == TC_OP_MAP)
            refit_constants(ir, node, input, histories[input->index].varying);
    }
    if (!varying)
        return;
    histories[node->index].varying = refit(ir, node, histories, varying);
    if (ir->status == TIERCEL_OK)
        tc_infer(ir, node);
}

void tc_change_size(tc_ir *ir, int32_t width, int32_t height) {
    history *histories = tc_ir_alloc(ir, (size_t)ir->node_count, sizeof *histories);
    if (!histories)
        return;
    for (int32_t i = 0; i < ir->node_count; i++) {
        const tc_node *node = ir->nodes[i];
        histories[i] = (history){node->shape, .upsampling = tc_upsampling(node)};
        if (node == ir->input)
            histories[i].varying = BIT(TC_HEIGHT) | BIT(TC_WIDTH);
    }
    ir->input->shape = (tc_shape){4, {1, 3, height, width}};
    for (int32_t i = 0; i < ir->node_count && ir->status == TIERCEL_OK; i++)
        change_node(ir, ir->nodes[i], histories);
    tc_sort(ir);
}
