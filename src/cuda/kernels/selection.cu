// The best few of many candidates, in order: top-k, and the rows of an end-to-end head.
//
// The candidates are the leaves of a tree in which a node holds the largest key of its 16 children.
// The best k leaves lie under the best k nodes of any level. So many blocks build the tree in one
// pass over memory, and the last of them to end walks down it, each time narrowing a few thousand
// keys to about k with a radix select. Only those that are left at the bottom are sorted.
#include "cuda/kernels/step.cuh"
#include "math/selection.h"

namespace {

constexpr int kThreads = 512;
constexpr int kFanBits = 4;
constexpr int kFan = 1 << kFanBits;
constexpr int kMaxLevels = 7;
constexpr int kDigitBits = 11;
constexpr int kBins = 1 << kDigitBits;
constexpr int kFewKeys = 12, kManyKeys = 32; // that a thread holds, in the two kernels
constexpr int kLeavesPerWarp = 32 * kFan;
static_assert(kBins == 4 * kThreads, "a thread scans four bins");

using Key = uint64_t; // 0: none

// Level 0 is the candidates. A line's scratch is a count of ended blocks, and then the other
// levels.
struct Tree {
    int32_t top, counts[kMaxLevels], starts[kMaxLevels], keys;
};

struct Selection {
    LiveOperation step;
    tc_selection size;
    Tree tree;
    Key *scratch;
    Divisor run, fields; // candidates that are neighbours in memory; outputs of one that is kept
    int32_t run_stride, index_bits;
    bool vector_loads;
};

// The leaves of a node are four quads that lie a warp apart, so that a warp's loads are contiguous.
__device__ __forceinline__ int child_of(int level, uint32_t node, uint32_t child) {
    if (level > 1)
        return node * kFan + child;
    return node / 32 * kLeavesPerWarp + child / 4 * 128 + node % 32 * 4 + child % 4;
}

// The node of a level above the leaves under which a key's candidate lies.
__device__ __forceinline__ int node_of(int level, Key key) {
    const uint32_t candidate = tc_key_candidate(key);
    return (candidate / kLeavesPerWarp * 32 + candidate % 128 / 4) >> kFanBits * (level - 1);
}

struct Line {
    const Selection &job;
    const tc_tensor &input;
    int64_t start;
    Key *scratch;

    __device__ explicit Line(const Selection &job)
        : job(job), input(job.step.operation.inputs[0]),
          start(tc_candidate_index(&job.step.operation, blockIdx.z, blockIdx.y, 0)),
          scratch(job.scratch + (size_t{blockIdx.z} * gridDim.y + blockIdx.y) * job.tree.keys) {
    }

    __device__ __forceinline__ int64_t index_of(uint32_t candidate) const {
        const int offset = job.run.take(candidate) * static_cast<int>(tc_last_stride(&input));
        return start + (static_cast<int>(candidate) * job.run_stride + offset);
    }

    // Other blocks wrote the nodes, so they are read past L1.
    __device__ __forceinline__ Key key(int level, int node) const {
        if (node >= job.tree.counts[level])
            return 0;
        if (level > 0)
            return __ldcg(scratch + job.tree.starts[level] + node);
        return tc_selection_key(tc_element_order(&input, index_of(node)), node);
    }

    // As `key`, for many nodes at once: with no branch between them, the loads overlap.
    template <int kKeys>
    __device__ __forceinline__ void load_keys(int level, const int (&nodes)[kKeys],
                                              Key (&keys)[kKeys]) const {
        const auto load_all = [&](auto load) {
#pragma unroll
            for (int i = 0; i < kKeys; i++) {
                const Key loaded = load(min(nodes[i], job.tree.counts[level] - 1));
                keys[i] = nodes[i] < job.tree.counts[level] ? loaded : 0;
            }
        };
        if (level > 0)
            load_all([&](int node) { return __ldcg(scratch + job.tree.starts[level] + node); });
        else if (input.layout.type == TC_F32)
            load_all([&](int node) {
                const float value = static_cast<const float *>(input.data)[index_of(node)];
                return tc_selection_key(tc_float_order(value), node);
            });
        else
            load_all([&](int node) { return key(0, node); });
    }

    __device__ Key largest_child(int level, int node) const {
        Key largest = 0;
#pragma unroll 4
        for (int child = 0; child < kFan; child++)
            largest = max(largest, key(level - 1, child_of(level, node, child)));
        return largest;
    }

    __device__ __forceinline__ float4 load_quad(int candidate) const {
        const int64_t index = index_of(min(candidate, job.size.candidates - 4));
        if (input.layout.type == TC_F32)
            return *reinterpret_cast<const float4 *>(static_cast<const float *>(input.data) +
                                                     index);
        const uint2 bits = *reinterpret_cast<const uint2 *>(halves_at(input, index));
        const float2 low = unpack_halves(bits.x), high = unpack_halves(bits.y);
        return {low.x, low.y, high.x, high.y};
    }

    __device__ __forceinline__ Key largest_leaf(int node) const {
        float4 quads[kFan / 4];
#pragma unroll
        for (int i = 0; i < kFan / 4; i++)
            quads[i] = load_quad(child_of(1, node, 4 * i));
        Key largest = 0;
#pragma unroll
        for (int i = 0; i < kFan; i++) {
            const int candidate = child_of(1, node, i);
            if (candidate < job.size.candidates)
                largest = max(
                    largest, tc_selection_key(tc_float_order((&quads[i / 4].x)[i % 4]), candidate));
        }
        return largest;
    }

    __device__ void store(int level, int node, Key key) const {
        if (level <= job.tree.top && node < job.tree.counts[level])
            scratch[job.tree.starts[level] + node] = key;
    }
};

// Builds this block's share of the tree. True in the block that ends last, once the tree is whole.
__device__ __forceinline__ bool build_tree(const Line &line) {
    const Tree &tree = line.job.tree;
    for (int node = blockIdx.x * kThreads + threadIdx.x; node < tree.counts[1];
         node += gridDim.x * kThreads) {
        Key key = line.job.vector_loads ? line.largest_leaf(node) : line.largest_child(1, node);
        line.store(1, node, key);
#pragma unroll
        for (int distance = 1; distance < kFan; distance *= 2)
            key = max(key, __shfl_xor_sync(kWholeWarp, key, distance));
        if (node % kFan == 0)
            line.store(2, node / kFan, key);
    }
    __syncthreads();
    bool is_last = false;
    if (threadIdx.x == 0) {
        __threadfence();
        // atomicInc wraps to zero, ready for the next launch.
        is_last =
            atomicInc(reinterpret_cast<unsigned *>(line.scratch), gridDim.x - 1) == gridDim.x - 1;
        __threadfence();
    }
    if (!__syncthreads_or(is_last))
        return false;
    for (int level = 3; level <= tree.top; level++) {
        for (int upper = threadIdx.x; upper < tree.counts[level]; upper += kThreads)
            line.store(level, upper, line.largest_child(level, upper));
        __syncthreads();
    }
    return true;
}

__device__ __forceinline__ int inclusive_sum(int value) {
#pragma unroll
    for (int distance = 1; distance < 32; distance *= 2) {
        const int lower = __shfl_up_sync(kWholeWarp, value, distance);
        value += static_cast<int>(threadIdx.x % 32) >= distance ? lower : 0;
    }
    return value;
}

// A bitonic sort across the lanes, largest first.
__device__ __forceinline__ Key sorted_in_warp(Key key) {
    const int lane = threadIdx.x % 32;
#pragma unroll
    for (int run = 2; run <= 32; run *= 2)
#pragma unroll
        for (int distance = run / 2; distance > 0; distance /= 2) {
            const Key other = __shfl_xor_sync(kWholeWarp, key, distance);
            const bool keeps_larger = ((lane & distance) == 0) == ((lane & run) == 0);
            key = (other > key) == keeps_larger ? other : key;
        }
    return key;
}

__device__ __forceinline__ int larger_in_run(const Key *run, Key key) {
    int count = 0;
#pragma unroll
    for (int step = 16; step > 0; step /= 2)
        count += run[count + step - 1] > key ? step : 0;
    return count + (run[count] > key);
}

template <int kKeys> struct Shortlist {
    static constexpr int kMost = kKeys * kThreads / kFan;
    uint4 histogram[kThreads]; // from the highest digit down; zero between passes
    Key keys[kMost];
    int ranking[kMost];
    int warp_totals[kThreads / 32];
    int digit, above, within, count;

    // Finds the digit that holds the wanted-th largest key, or the smallest key if there are fewer.
    __device__ __forceinline__ void scan(int wanted) {
        const uint4 bins = histogram[threadIdx.x];
        histogram[threadIdx.x] = {};
        const int own = bins.x + bins.y + bins.z + bins.w, lane = threadIdx.x % 32;
        int before = inclusive_sum(own) - own;
        if (lane == 31)
            warp_totals[threadIdx.x / 32] = before + own;
        __syncthreads();
        const int total = lane < kThreads / 32 ? warp_totals[lane] : 0,
                  totals = inclusive_sum(total);
        before += __shfl_sync(kWholeWarp, totals - total, threadIdx.x / 32);
        wanted = min(wanted, __shfl_sync(kWholeWarp, totals, 31));
#pragma unroll
        for (int i = 0; i < 4; i++) {
            const int size = (&bins.x)[i];
            if (before < wanted && wanted <= before + size) {
                digit = kBins - 1 - (4 * threadIdx.x + i);
                above = before;
                within = size;
            }
            before += size;
        }
        __syncthreads();
    }

    // A key that the best `kept` reach, and at most kMost do.
    __device__ __forceinline__ Key threshold(const Key (&held)[kKeys], int kept, int index_bits) {
        Key low = 1, high = ~Key{0}; // the range that holds the kept-th key
        for (int open_bits = 64, taken = 0;;) {
            const int shift = max(open_bits - kDigitBits, open_bits > 32 ? 32 : 0);
            const uint32_t mask = (1u << (open_bits - shift)) - 1;
#pragma unroll
            for (const Key key : held)
                if (key >= low && key <= high)
                    atomicAdd(&histogram[0].x +
                                  (kBins - 1 - (static_cast<uint32_t>(key >> shift) & mask)),
                              1u);
            __syncthreads();
            scan(kept - taken);
            high ^= Key{mask ^ static_cast<uint32_t>(digit)} << shift;
            low = max(high >> shift << shift, Key{1});
            taken += above;
            if (taken + within <= kMost)
                return low;
            open_bits = shift == 32 ? index_bits : shift; // the bits between are ones in every key
        }
    }

    // Replaces the list, which is of the level above, by the best nodes of `level`.
    __device__ __forceinline__ void descend(const Line &line, int level) {
        const bool is_top = level == line.job.tree.top;
        const uint32_t offered = is_top ? line.job.tree.counts[level] : count * kFan;
        Key held[kKeys];
        int nodes[kKeys];
#pragma unroll
        for (int i = 0; i < kKeys; i++) {
            const uint32_t slot = i * kThreads + threadIdx.x;
            const int child =
                child_of(level + 1, node_of(level + 1, keys[slot / kFan]), slot % kFan);
            nodes[i] = slot >= offered ? INT32_MAX : is_top ? slot : child;
        }
        line.load_keys(level, nodes, held);
        __syncthreads();
        if (threadIdx.x == 0)
            count = 0;
        const Key least = threshold(held, line.job.size.kept, line.job.index_bits);
        int chosen = 0;
#pragma unroll
        for (const Key key : held)
            chosen += key >= least;
        int slot = reserve(chosen);
#pragma unroll
        for (const Key key : held)
            if (key >= least)
                keys[slot++] = key;
        __syncthreads();
    }

    // The first of this thread's slots in the list.
    __device__ __forceinline__ int reserve(int slots) {
        const int end = inclusive_sum(slots);
        const int base = threadIdx.x % 32 == 31 ? atomicAdd(&count, end) : 0;
        return __shfl_sync(kWholeWarp, base, 31) + end - slots;
    }

    // Puts the candidates into `ranking`, best first. Each warp sorts runs of 32 keys, and a key's
    // rank is then the sum of its places in all the runs.
    __device__ __forceinline__ void sort() {
        const int size = tc_round_up(count, 32);
        for (int i = threadIdx.x; i < kMost; i += kThreads)
            keys[i] = sorted_in_warp(i < count ? keys[i] : 0);
        __syncthreads();
        for (int i = threadIdx.x; i < size; i += kThreads) {
            const Key key = keys[i];
            int rank = 0;
#pragma unroll 12
            for (int run = 0; run < kMost; run += 32)
                rank += larger_in_run(keys + run, key);
            if (key)
                ranking[rank] = tc_key_candidate(key);
        }
        __syncthreads();
    }
};

__device__ __forceinline__ void write_rows(const Selection &job, const int *ranking) {
    constexpr int kAtOnce = 4; // loads in flight
    const tc_tensor &input = job.step.operation.inputs[0], &output = job.step.operation.outputs[0];
    const uint32_t items = job.size.kept * job.fields.value;
    for (uint32_t first = threadIdx.x; first < items; first += kAtOnce * kThreads) {
        float values[kAtOnce];
#pragma unroll
        for (int i = 0; i < kAtOnce; i++) {
            uint32_t rank = min(first + i * kThreads, items - 1);
            const int field = job.fields.take(rank);
            uint32_t anchor = ranking[rank];
            const int label = job.run.take(anchor),
                      column = tc_best_row_column(field, label, job.run.value);
            values[i] = label;
            if (column >= 0)
                values[i] = tc_load(&input, tc_cell_index(&input, blockIdx.z, anchor, column));
        }
#pragma unroll
        for (int i = 0; i < kAtOnce; i++) {
            uint32_t rank = first + i * kThreads;
            const int field = job.fields.take(rank);
            if (first + i * kThreads < items)
                tc_store(&output, tc_cell_index(&output, blockIdx.z, rank, field), values[i]);
        }
    }
}

template <int kKeys>
__global__ void __launch_bounds__(kThreads, kKeys == kFewKeys ? 2 : 1)
    select_best(const __grid_constant__ Selection job) {
    __shared__ Shortlist<kKeys> list;
    list.histogram[threadIdx.x] = {};
    const Line line(job);
    if (!begin_sample(job.step.live) || (job.tree.top > 0 && !build_tree(line)))
        return;
    for (int level = job.tree.top; level >= 0; level--)
        list.descend(line, level);
    list.sort();
    if (job.step.operation.kind == TC_STEP_BEST_ROWS)
        return write_rows(job, list.ranking);
    for (int rank = threadIdx.x; rank < job.size.kept; rank += kThreads)
        tc_selection_write(&job.step.operation, blockIdx.z, blockIdx.y, rank, list.ranking[rank],
                           0);
}

// 0 if the step is not one for these kernels.
int keys_per_thread(const tc_operation &operation) {
    if (operation.kind != TC_STEP_TOP_K && operation.kind != TC_STEP_BEST_ROWS)
        return 0;
    const tc_selection size = tc_selection_of(&operation);
    if (size.lines > UINT16_MAX || size.candidates > 1 << 30 || size.kept < 1 ||
        size.kept > tc_min(size.candidates, Shortlist<kManyKeys>::kMost))
        return 0;
    return size.kept <= Shortlist<kFewKeys>::kMost ? kFewKeys : kManyKeys;
}

Tree tree_of(const tc_operation &operation) {
    Tree tree = {0, {tc_selection_of(&operation).candidates}, {}, 2};
    while (tree.counts[tree.top] > keys_per_thread(operation) * kThreads) {
        const int below = tree.counts[tree.top++];
        tree.counts[tree.top] = tc_round_up(tc_ceil_div(below, kFan), tree.top == 1 ? 32 : 1);
        tree.starts[tree.top] = tree.keys;
        tree.keys += tc_round_up(tree.counts[tree.top], 2);
    }
    return tree;
}

} // namespace

size_t tc_step_scratch_bytes(const tc_step *step) {
    tc_operation operation = {step->kind, step->as};
    operation.inputs[0].layout = step->inputs[0].layout;
    operation.outputs[0].layout = step->outputs[0].layout;
    if (!keys_per_thread(operation) || tree_of(operation).top == 0)
        return 0;
    return sizeof(Key) * tree_of(operation).keys * tc_selection_of(&operation).lines;
}

bool tc_describe_selection(const tc_bound_step *bound, tc_launch *launch) {
    Selection job = {live_operation(bound)};
    const tc_operation &operation = job.step.operation;
    const tc_tensor &input = operation.inputs[0];
    const int keys = keys_per_thread(operation);
    if (!keys || (!bound->scratch && tc_step_scratch_bytes(bound->step)))
        return false;
    const bool is_top_k = operation.kind == TC_STEP_TOP_K;
    job.size = tc_selection_of(&operation);
    job.tree = tree_of(operation);
    job.scratch = static_cast<Key *>(bound->scratch);
    job.run = Divisor(is_top_k ? job.size.candidates : operation.as.best_rows_class_count);
    job.fields = Divisor(tc_selection_fields(&operation));
    job.run_stride = is_top_k ? 0 : input.layout.strides[0];
    job.index_bits = Divisor(job.size.candidates).shift;
    job.vector_loads =
        !tc_is_integer(&input) && has_aligned_lines(input, 4) && job.run.value % 4 == 0;
    const auto kernel = keys == kFewKeys ? select_best<kFewKeys> : select_best<kManyKeys>;
    const uint32_t spans = blocks_for(job.tree.counts[1], kThreads);
    const int resident = resident_blocks(bound->device, kernel, kThreads, 0);
    const uint32_t rounds = blocks_for(spans, tc_max(resident / job.size.lines / bound->batch, 1));
    describe(launch, "selection", kernel, job,
             dim3(blocks_for(spans, rounds), job.size.lines, bound->batch), kThreads);
    return true;
}
