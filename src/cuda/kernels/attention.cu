// Attention on tensor cores, with a running softmax so that the scores are never stored.
//
// A warp owns 16 queries and takes 32 keys at a time. A product does not care in which order the
// depth or the output channels come, so both are permuted to make every operand fragment a plain
// 16-byte load: nothing is staged in shared memory. When queries are few, several warps share them
// and split the keys.
#include "cuda/kernels/mma.cuh"
#include "cuda/kernels/step.cuh"

namespace {

constexpr int kQueries = 16;
constexpr int kKeyTiles = 4; // of 8 keys
constexpr int kKeys = 8 * kKeyTiles;
constexpr int kDepthPart = 32; // what the four threads of a row hold in a chunk each
constexpr int kMinWarps = 4, kMaxWarps = 8;
constexpr int kWarpsPerProcessor = 8; // keys are split until there are this many

struct Attention {
    LiveOperation step;
    Divisor splits, heads, slabs; // of the keys, a group and the value channels
};

// The tokens of one head.
struct Tokens {
    __half *data;
    int stride, count, depth;

    __device__ Tokens(const tc_tensor &tensor, int group, int head)
        : data(halves_at(tensor,
                         blockIdx.z * tensor.sample_stride +
                             (group * tensor.layout.strides[0] + head * tensor.layout.strides[1]))),
          stride(tensor.layout.strides[2]), count(tensor.layout.dims[2]),
          depth(tensor.layout.dims[3]) {
    }

    // Zeros beyond the depth. A token beyond the end repeats the last.
    template <bool kAligned, int kWords>
    __device__ __forceinline__ void load(int token, int channel, uint32_t (&words)[kWords]) const {
        struct alignas(4 * kWords) Vector {
            uint32_t at[kWords];
        } vector = {};
        const __half *from = data + (min(token, count - 1) * stride + channel);
        if (kAligned && channel < depth)
            vector = *reinterpret_cast<const Vector *>(from);
#pragma unroll
        for (int i = 0; !kAligned && i < 2 * kWords; i++)
            if (channel + i < depth)
                vector.at[i / 2] |= uint32_t{__half_as_ushort(from[i])} << i % 2 * 16;
#pragma unroll
        for (int i = 0; i < kWords; i++)
            words[i] = vector.at[i];
    }
};

// What a warp has found for one query, before the warps that split its keys are merged.
template <int kTiles> struct alignas(16) Partial {
    float sums[8 * kTiles];
    float largest, total;
};

// A thread holds queries `row` and `row + 8`. Column n of output tile j is channel n * kTiles + j.
template <int kParts, int kTiles, bool kAligned> struct Warp {
    const int row = threadIdx.x % 32 / 4, quarter = threadIdx.x % 4;
    uint32_t queries[kParts][2][4];
    float sums[kTiles][4] = {};
    float largest[2] = {-INFINITY, -INFINITY}, total[2] = {};

    __device__ __forceinline__ void load_queries(const Tokens &q, int first) {
#pragma unroll
        for (int i = 0; i < 2 * kParts; i++)
            q.load<kAligned>(first + row + i % 2 * 8, i / 2 * kDepthPart + quarter * kChunk,
                             queries[i / 2][i % 2]);
    }

    __device__ __forceinline__ void load_keys(const Tokens &k, int first,
                                              uint32_t (&keys)[kKeyTiles][kParts][4]) const {
#pragma unroll
        for (int i = 0; i < kKeyTiles * kParts; i++)
            k.load<kAligned>(first + i / kParts * 8 + row,
                             i % kParts * kDepthPart + quarter * kChunk,
                             keys[i / kParts][i % kParts]);
    }

    __device__ __forceinline__ void
    load_values(const Tokens &v, int first, int channel,
                uint32_t (&values)[kKeyTiles][2][kTiles / 2]) const {
#pragma unroll
        for (int i = 0; i < 2 * kKeyTiles; i++)
            v.load<kAligned>(first + i / 2 * 8 + 2 * quarter + i % 2, channel + row * kTiles,
                             values[i / 2][i % 2]);
    }

    // Scores are base-2 exponents. Only the first `count` keys exist.
    __device__ __forceinline__ void score(const uint32_t (&keys)[kKeyTiles][kParts][4], float scale,
                                          int count, float (&scores)[kKeyTiles][4]) const {
#pragma unroll
        for (int tile = 0; tile < kKeyTiles; tile++) {
#pragma unroll
            for (int i = 0; i < 2 * kParts; i++) {
                const int word = i % 2 * 2;
                const auto &q = queries[i / 2];
                mma_16x8x16(scores[tile], q[0][word], q[1][word], q[0][word + 1], q[1][word + 1],
                            keys[tile][i / 2][word], keys[tile][i / 2][word + 1]);
            }
#pragma unroll
            for (int i = 0; i < 4; i++)
                scores[tile][i] =
                    tile * 8 + 2 * quarter + i % 2 < count ? scores[tile][i] * scale : -INFINITY;
        }
    }

    // Turns one query's scores into weights, and fades its sums to match.
    __device__ __forceinline__ void weigh(int half, float (&scores)[kKeyTiles][4]) {
        float raised = largest[half];
#pragma unroll
        for (int i = 0; i < 2 * kKeyTiles; i++)
            raised = fmaxf(raised, scores[i / 2][2 * half + i % 2]);
        raised = fmaxf(raised, __shfl_xor_sync(kWholeWarp, raised, 1));
        raised = fmaxf(raised, __shfl_xor_sync(kWholeWarp, raised, 2));
        const float fade = fast_exp2(largest[half] - raised);
        largest[half] = raised;
        total[half] *= fade;
#pragma unroll
        for (int i = 0; i < 2 * kTiles; i++)
            sums[i / 2][2 * half + i % 2] *= fade;
#pragma unroll
        for (int i = 0; i < 2 * kKeyTiles; i++) {
            float &score = scores[i / 2][2 * half + i % 2];
            score = fast_exp2(score - raised);
            total[half] += score;
        }
    }

    __device__ __forceinline__ void add(const float (&weights)[kKeyTiles][4],
                                        const uint32_t (&values)[kKeyTiles][2][kTiles / 2]) {
#pragma unroll
        for (int tile = 0; tile < kKeyTiles; tile += 2) {
            const float *low = weights[tile], *high = weights[tile + 1];
#pragma unroll
            for (int j = 0; j < kTiles; j++) {
                const uint32_t pick = j % 2 ? 0x7632 : 0x5410; // one channel of two keys
                mma_16x8x16(
                    sums[j], pack_halves(low[0], low[1]), pack_halves(low[2], low[3]),
                    pack_halves(high[0], high[1]), pack_halves(high[2], high[3]),
                    __byte_perm(values[tile][0][j / 2], values[tile][1][j / 2], pick),
                    __byte_perm(values[tile + 1][0][j / 2], values[tile + 1][1][j / 2], pick));
            }
        }
    }

    __device__ __forceinline__ void attend(const Tokens &k, const Tokens &v, float scale,
                                           int channel, int first, int step) {
        uint32_t keys[kKeyTiles][kParts][4], values[kKeyTiles][2][kTiles / 2];
        load_keys(k, first, keys);
        for (; first < k.count; first += step) {
            float scores[kKeyTiles][4] = {};
            load_values(v, first, channel, values);
            score(keys, scale, k.count - first, scores);
            load_keys(k, first + step, keys);
            weigh(0, scores);
            weigh(1, scores);
            add(scores, values);
        }
    }

    __device__ __forceinline__ void publish(Partial<kTiles> *partials) {
#pragma unroll
        for (int half = 0; half < 2; half++) {
            Partial<kTiles> &partial = partials[row + 8 * half];
            total[half] += __shfl_xor_sync(kWholeWarp, total[half], 1);
            total[half] += __shfl_xor_sync(kWholeWarp, total[half], 2);
            if (quarter == 0) {
                partial.largest = largest[half];
                partial.total = total[half];
            }
#pragma unroll
            for (int i = 0; i < 2 * kTiles; i++)
                partial.sums[2 * quarter * kTiles + i] = sums[i % kTiles][2 * half + i / kTiles];
        }
    }
};

// One chunk of a query's output, from the partials of its warps, which lie kQueries apart.
template <int kTiles>
__device__ __forceinline__ uint4 merge(const Partial<kTiles> *partials, int splits, int chunk) {
    float largest = -INFINITY, total = 0.0f;
    for (int split = 0; split < splits; split++)
        largest = fmaxf(largest, partials[split * kQueries].largest);
    Floats sums = {};
    for (int split = 0; split < splits; split++) {
        const Partial<kTiles> &partial = partials[split * kQueries];
        const float fade = fast_exp2(partial.largest - largest);
        const float4 *parts = reinterpret_cast<const float4 *>(partial.sums) + 2 * chunk;
        const float4 low = parts[0], high = parts[1];
        accumulate(sums, {{low.x, low.y, low.z, low.w, high.x, high.y, high.z, high.w}}, fade);
        total += partial.total * fade;
    }
    const float scale = __fdividef(1.0f, total);
    transform(sums, [=](float sum) { return sum * scale; });
    return narrow(sums);
}

template <int kParts, int kTiles, bool kAligned>
__global__ void __launch_bounds__(32 * kMaxWarps, kParts == 1 ? 2 : 1)
    attention(const __grid_constant__ Attention job) {
    extern __shared__ uint4 shared[];
    const tc_operation &operation = job.step.operation;
    Partial<kTiles> *partials = reinterpret_cast<Partial<kTiles> *>(shared);
    uint32_t group = blockIdx.y, query_tile = threadIdx.x / 32;
    const int channel = job.slabs.take(group) * 8 * kTiles, head = job.heads.take(group);
    const int splits = job.splits.value, split = job.splits.take(query_tile);
    const int queries = job.splits.quotient(blockDim.x / 32) * kQueries;
    const int first_query = blockIdx.x * queries;
    const Tokens q(operation.inputs[0], group, head), output(operation.outputs[0], group, head);
    if (!begin_sample(job.step.live))
        return;
    if (first_query + static_cast<int>(query_tile) * kQueries < q.count) {
        Warp<kParts, kTiles, kAligned> warp;
        warp.load_queries(q, first_query + query_tile * kQueries);
        warp.attend(Tokens(operation.inputs[1], group, head),
                    Tokens(operation.inputs[2], group, head), operation.as.attention_scale * kLog2E,
                    channel, split * kKeys, splits * kKeys);
        warp.publish(partials + threadIdx.x / 32 * kQueries);
    }
    __syncthreads();
    for (int i = threadIdx.x; i < min(queries, q.count - first_query) * kTiles; i += blockDim.x) {
        const int query = i / kTiles, chunk = i % kTiles, first = channel + chunk * kChunk;
        const Partial<kTiles> *own =
            partials + query / kQueries * splits * kQueries + query % kQueries;
        const int count = output.depth - first; // below kChunk, it is stored element by element
        __half *to = output.data + ((first_query + query) * output.stride + first);
        const uint4 merged = merge(own, splits, chunk);
        if (kAligned) {
            store_chunk(to, merged, count);
        } else {
            store_chunk(to, merged, min(count, 4));
            store_chunk(to + 4, {merged.z, merged.w}, min(count - 4, 4));
        }
    }
}

struct Variant {
    int key_depth, slab; // the most of the one, and a block's share of the value depth
    void (*kernel)(Attention);
    size_t partial_bytes;
};

template <int kParts, int kTiles, bool kAligned> Variant variant() {
    return {kParts * kDepthPart, 8 * kTiles, attention<kParts, kTiles, kAligned>,
            sizeof(Partial<kTiles>)};
}

Variant choose_variant(const tc_operation &operation) {
    const int key_depth = operation.inputs[1].layout.dims[3];
    const int value_depth = operation.inputs[2].layout.dims[3];
    if (!is_chunked(operation) || key_depth % kChunk || value_depth % kChunk)
        return variant<2, 8, false>();
    if (key_depth > kDepthPart)
        return variant<2, 8, true>();
    return value_depth <= 32 ? variant<1, 4, true>() : variant<1, 8, true>();
}

} // namespace

bool tc_describe_attention(const tc_bound_step *bound, tc_launch *launch) {
    const LiveOperation step = live_operation(bound);
    if (step.operation.kind != TC_STEP_ATTENTION || !tc_is_all(&step.operation, TC_F16))
        return false;
    const Variant chosen = choose_variant(step.operation);
    const int32_t *dims = bound->outputs[0].layout.dims, *keys = bound->inputs[1].layout.dims;
    const int slabs = tc_ceil_div(dims[3], chosen.slab),
              query_tiles = tc_ceil_div(dims[2], kQueries);
    const int64_t heads = int64_t{dims[0]} * dims[1] * slabs;
    if (keys[3] > chosen.key_depth || heads > UINT16_MAX)
        return false;
    int splits = 1;
    while (splits < kMaxWarps && splits * kKeys < keys[2] &&
           bound->batch * heads * query_tiles * splits <
               bound->device->base.processors * kWarpsPerProcessor)
        splits *= 2;
    const int warps = tc_max(splits, kMinWarps);
    const Attention job = {step, Divisor(splits), Divisor(dims[1]), Divisor(slabs)};
    describe(launch, "attention", chosen.kernel, job,
             dim3(tc_ceil_div(query_tiles, warps / splits), heads, bound->batch), 32 * warps,
             chosen.partial_bytes * kQueries * warps);
    return true;
}
