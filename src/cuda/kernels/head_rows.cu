// The best rows of an end-to-end head, straight from its FP16 logits: only they are decoded.
//
// The best k candidates lie in the best k anchors. Many blocks find each anchor's best logit in one
// pass over memory, and the last of them to end chooses anchors, and then candidates among those.
#include "cuda/kernels/shortlist.cuh"
#include "math/plain.h"

namespace {

constexpr int kThreads = 512; // also the most that can be kept
constexpr int kLanes = 2;     // read an anchor, so that each load takes whole sectors

struct Level {
    tc_tensor logits[TC_STEP_VIEWS]; // as the decode step's inputs
    tc_decode decode;
    Divisor width;
    int32_t first_anchor;
};

struct HeadRows {
    Level levels[TC_MAX_LEVELS]; // by rising anchors
    tc_tensor output;
    int32_t level_count, anchors;
    Divisor classes;
    Key *scratch;
    const int32_t *live;
};

// A sample's scratch is a count of ended blocks, and the anchors' keys.
__host__ __device__ size_t scratch_keys(int anchors) {
    return 2 + static_cast<size_t>(tc_round_up(anchors, 2));
}

struct Anchor {
    const Level *level;
    int y, x, first_candidate;

    __device__ Anchor(const HeadRows &job, int anchor)
        : level(job.levels), first_candidate(anchor * job.classes.value) {
        while (level + 1 < job.levels + job.level_count && anchor >= level[1].first_anchor)
            level++;
        uint32_t cell = anchor - level->first_anchor;
        x = level->width.take(cell);
        y = cell;
    }

    __device__ const __half *logits(int input) const {
        return pixel_at(level->logits[input], blockIdx.z, y, x);
    }

    // Past the last class they are 0.
    __device__ __forceinline__ void class_orders(int first, uint32_t (&orders)[kChunk]) const {
        const Floats values = widen(load_chunk(logits(1) + first));
#pragma unroll
        for (int i = 0; i < kChunk; i++)
            orders[i] = first + i < level->decode.rule.class_count ? order_of(values.at[i]) : 0;
    }

    // As if its last class were its best, so that no key of a best candidate is below its anchor's.
    // Its kLanes lanes all get it.
    __device__ Key key() const {
        const int classes = level->decode.rule.class_count;
        uint32_t best = 0, orders[kChunk];
#pragma unroll 5
        for (int first = threadIdx.x % kLanes * kChunk; first < classes; first += kLanes * kChunk) {
            class_orders(first, orders);
#pragma unroll
            for (const uint32_t order : orders)
                best = max(best, order);
        }
        best = max(best, __shfl_xor_sync(kWholeWarp, best, 1));
        return tc_selection_key(best, first_candidate + classes - 1);
    }
};

// With `only_best`, a thread offers the best of every few, which gives a floor in one pass.
__device__ __forceinline__ void offer_anchors(const HeadRows &job, const Key *anchor_keys,
                                              Shortlist<kThreads> &list, Key floor,
                                              bool only_best) {
    constexpr int kAtOnce = 6;
    for (int done = 0; done < job.anchors; done += kAtOnce * kThreads) {
        Key keys[kAtOnce], best[1] = {};
#pragma unroll
        for (int i = 0; i < kAtOnce; i++) {
            const int anchor = done + i * kThreads + threadIdx.x;
            keys[i] = anchor < job.anchors ? __ldcg(anchor_keys + anchor) : 0; // other blocks' work
            best[0] = max(best[0], keys[i]);
        }
        only_best ? list.append(best, floor) : list.append(keys, floor);
    }
}

__device__ __forceinline__ void offer_classes(const HeadRows &job, const Anchor &anchor,
                                              bool chosen, Shortlist<kThreads> &list, Key floor) {
#pragma unroll 2
    for (int first = 0; first < job.classes.value; first += kChunk) {
        uint32_t orders[kChunk];
        Key keys[kChunk];
        anchor.class_orders(first, orders);
        bool reaches = false;
#pragma unroll
        for (const uint32_t order : orders)
            reaches |= order >= floor >> 32;
        if (!__any_sync(kWholeWarp, chosen && reaches))
            continue;
#pragma unroll
        for (int i = 0; i < kChunk; i++)
            keys[i] = chosen && orders[i]
                          ? tc_selection_key(orders[i], anchor.first_candidate + first + i)
                          : 0;
        list.append(keys, floor);
    }
}

__device__ void write_row(const HeadRows &job, int rank, uint32_t candidate) {
    const int label = job.classes.take(candidate);
    const Anchor anchor(job, candidate);
    const tc_decode &decode = anchor.level->decode;
    float fields[6];
    tc_decode_cell(&decode, anchor.level->logits, blockIdx.z, anchor.y, anchor.x, fields);
    fields[4] = fast_sigmoid(__half2float(anchor.logits(1)[label]));
    fields[5] = label;
#pragma unroll
    for (int i = 0; i < 6; i++)
        tc_store(&job.output, tc_cell_index(&job.output, blockIdx.z, rank, i), fields[i]);
    for (int i = 0; i < decode.rule.extra_count; i++)
        tc_store(&job.output, tc_cell_index(&job.output, blockIdx.z, rank, 6 + i),
                 tc_head_extra(&decode.rule, i, __half2float(anchor.logits(2)[i]), anchor.x,
                               anchor.y, decode.stride));
}

__global__ void __launch_bounds__(kThreads, 2) head_rows(const __grid_constant__ HeadRows job) {
    __shared__ Shortlist<kThreads> list;
    list.initialise();
    if (!begin_sample(job.live))
        return;
    Key *const scratch = job.scratch + blockIdx.z * scratch_keys(job.anchors);
    for (int first = blockIdx.x * kThreads; first < kLanes * job.anchors;
         first += gridDim.x * kThreads) {
        const int own = (first + threadIdx.x) / kLanes;
        const Key key = Anchor(job, min(own, job.anchors - 1)).key();
        if (own < job.anchors && threadIdx.x % kLanes == 0)
            scratch[2 + own] = key;
    }
    __syncthreads();
    if (!is_last_block(scratch))
        return;

    const int kept = job.output.layout.dims[0];
    Key floor = 1;
#pragma unroll 1
    for (int pass = job.anchors > list.kCapacity ? 0 : 1; pass < 2; pass++)
        list.fill(kept, floor, [&] { offer_anchors(job, scratch + 2, list, floor, pass == 0); });
    const bool chosen = static_cast<int>(threadIdx.x) < list.count;
    const Anchor anchor(job, chosen ? job.classes.quotient(tc_key_candidate(list.keys[threadIdx.x]))
                                    : 0);
    list.fill(kept, floor, [&] { offer_classes(job, anchor, chosen, list, floor); });
    list.sort();
    if (static_cast<int>(threadIdx.x) < kept)
        write_row(job, threadIdx.x, tc_key_candidate(list.keys[threadIdx.x]));
}

// The step whose output is the rows from `first` on, or null.
const tc_bound_step *find_level(const tc_bound_step *steps, int32_t reader, int32_t first) {
    const tc_view &table = steps[reader].step->inputs[0];
    for (const tc_bound_step *level = steps; level < steps + reader; level++) {
        const tc_view &rows = level->step->outputs[0];
        if (level->step->sole_reader == reader && rows.layout.dims[1] == table.layout.dims[1] &&
            rows.layout.strides[0] == table.layout.strides[0] &&
            rows.layout.strides[1] == table.layout.strides[1] &&
            rows.offset == table.offset + int64_t{first} * table.layout.strides[0])
            return level;
    }
    return nullptr;
}

bool add_level(HeadRows &job, const tc_bound_step *bound) {
    if (!bound || job.level_count == TC_MAX_LEVELS ||
        bound->step->as.decode.rule.class_count != static_cast<int32_t>(job.classes.value))
        return false;
    for (const tc_tensor &input : bound->inputs)
        if (input.data && (input.layout.type != TC_F16 || !has_aligned_lines(input, kChunk)))
            return false;
    job.levels[job.level_count++] = {{bound->inputs[0], bound->inputs[1], bound->inputs[2]},
                                     bound->step->as.decode,
                                     Divisor(bound->inputs[0].layout.dims[TC_X]),
                                     job.anchors};
    job.anchors += bound->outputs[0].layout.dims[0];
    return true;
}

} // namespace

size_t tc_head_rows_scratch_bytes(const tc_step *step) {
    return step->kind == TC_STEP_BEST_ROWS
               ? sizeof(Key) * scratch_keys(step->inputs[0].layout.dims[0])
               : 0;
}

bool tc_describe_head_rows(const tc_bound_step *steps, int32_t index, tc_launch *launch) {
    const tc_bound_step *bound = &steps[index];
    if (bound->step->kind != TC_STEP_BEST_ROWS)
        return false;
    const int32_t anchors = bound->inputs[0].layout.dims[0],
                  kept = bound->outputs[0].layout.dims[0];
    const int64_t candidates = int64_t{anchors} * bound->step->as.best_rows_class_count;
    if (!bound->scratch || candidates > 1 << 30 || kept < 1 || kept > kThreads || kept > candidates)
        return false;
    HeadRows job = {};
    job.output = bound->outputs[0];
    job.classes = Divisor(bound->step->as.best_rows_class_count);
    job.scratch = static_cast<Key *>(bound->scratch);
    job.live = bound->live;
    while (job.anchors < anchors)
        if (!add_level(job, find_level(steps, index, job.anchors)))
            return false;
    if (job.anchors != anchors)
        return false;
    const int resident = resident_blocks(bound->device, head_rows, kThreads, 0);
    const int blocks =
        tc_min(tc_ceil_div(kLanes * anchors, kThreads), tc_max(resident / bound->batch, 1));
    describe(launch, "head rows", head_rows, job, dim3(blocks, 1, bound->batch), kThreads);
    return true;
}
