// The Hopper convolution. A block is persistent and owns a slice of the output channels. Its
// warpgroups work on separate tiles, each with its own ring of halos that TMA fills, so that one's
// epilogue runs under another's products. The taps are shifted wgmma descriptors into one halo, and
// TMA's zero fill is the padding. Weights stay in shared memory when they fit; otherwise they
// stream through a ring that the groups share.
#include <cudaTypedefs.h>

#include "cuda/kernels/conv_epilogue.cuh"
#include "cuda/kernels/hopper.cuh"

namespace {

struct halo_arguments {
    CUtensorMap maps[2];
    tile_walk tiles;
    conv_rule conv, chained_conv;
    tc_halo halo;
    tc_shared_layout shared;
    tc_packing packing, chained;
    const char *packed;
    int groups, stages, slots;
    uint32_t halo_format, box_bytes;
};

struct ring_position {
    int index = 0;
    uint32_t phase = 0;

    __device__ void advance(int size) {
        if (++index == size) {
            index = 0;
            phase ^= 1;
        }
    }
};

// One group's halos. Its first warp loads them.
struct halo_ring {
    const halo_arguments &arguments;
    uint32_t stages, barriers;
    const tile_entry *entries;
    int tile, chunk; // what to load next

    __device__ void load_next(int stage, bool loader) {
        const tc_halo &halo = arguments.halo;
        if (loader && elect_one()) {
            const input_corner box = entries[tile].input;
            const uint32_t target = stages + stage * halo.stage_bytes;
            const uint32_t barrier = barriers + 8 * stage;
            const int channel = chunk * halo.chunk_channels;
            barrier_expect(barrier, arguments.box_bytes);
            box_load(target, &arguments.maps[0], channel, box.x, box.y, box.sample, barrier);
            if (halo.planes == 2)
                box_load(target + halo.plane_bytes, &arguments.maps[1], channel, box.x, box.y,
                         box.sample, barrier);
        }
        if (++chunk == halo.chunks) {
            chunk = 0;
            tile += arguments.groups;
        }
    }
};

// The block's weights, a chunk of input channels in each slot.
template <int WIDTH> struct weight_ring {
    const halo_arguments &arguments;
    uint32_t slots, barriers;
    unsigned *readers_done;

    __device__ bool streams() const {
        return arguments.slots < arguments.halo.chunks;
    }

    __device__ uint32_t address(int slot) const {
        return slots + slot * arguments.halo.steps * (WIDTH * 32);
    }

    __device__ const char *slice() const {
        return arguments.packed + static_cast<size_t>(blockIdx.x) * arguments.packing.slice_bytes;
    }

    __device__ void load(int slot, int chunk) const {
        const tc_halo &halo = arguments.halo;
        const uint32_t bytes =
            (chunk + 1 < halo.chunks ? halo.steps : halo.last_steps) * WIDTH * 32;
        barrier_expect(barriers + 8 * slot, bytes);
        bulk_load(address(slot), slice() + chunk * halo.steps * (WIDTH * 32), bytes,
                  barriers + 8 * slot);
    }

    // The last group to finish with a slot refills it, so none waits for another. `left` counts
    // the block's tiles from this round on.
    __device__ void release(int slot, int chunk, int left) const {
        const int groups = arguments.groups, last = min(left, groups) - 1;
        const int next = chunk + arguments.slots, chunks = arguments.halo.chunks;
        if ((next < chunks || left > groups) && atomicInc(&readers_done[slot], last) == last)
            load(slot, next < chunks ? next : next - chunks);
    }
};

template <int WIDTH, int STEPS>
__device__ __forceinline__ void issue(float *sums, operand halo, const uint32_t *offsets,
                                      operand weights, bool accumulate) {
    wgmma_fence();
#pragma unroll
    for (int k = 0; k < STEPS; k++)
        wgmma<WIDTH>(sums, halo + offsets[k], weights + k * WIDTH * 2, accumulate || k > 0);
    wgmma_commit();
}

// Runs of 9 and 4 cover the usual windows without a branch between their products.
template <int WIDTH>
__device__ __forceinline__ void multiply_chunk(float *sums, operand halo, const uint32_t *offsets,
                                               operand weights, int steps, bool accumulate) {
    int step = 0;
#pragma unroll 1
    for (; step + 9 <= steps; step += 9, accumulate = true)
        issue<WIDTH, 9>(sums, halo, offsets + step, weights + step * WIDTH * 2, accumulate);
#pragma unroll 1
    for (; step + 4 <= steps; step += 4, accumulate = true)
        issue<WIDTH, 4>(sums, halo, offsets + step, weights + step * WIDTH * 2, accumulate);
#pragma unroll 1
    for (; step < steps; step++, accumulate = true)
        issue<WIDTH, 1>(sums, halo, offsets + step, weights + step * WIDTH * 2, accumulate);
}

// Activated sums are already laid out as the register operand of a 1x1 convolution.
template <int WIDTH>
__device__ __forceinline__ void run_chained(const halo_arguments &arguments,
                                            const epilogue<WIDTH> &inputs, const pixel_pair &pixels,
                                            const char *slice) {
    constexpr int STEP_BYTES = TC_CHAINED_WIDTH * 32;
    const conv_rule &conv = arguments.chained_conv;
#pragma unroll 1
    for (int first = 0; first < conv.channels; first += TC_CHAINED_WIDTH) {
        const operand weights = packed_operand(shared_address(slice));
        float sums[TC_CHAINED_WIDTH / 2];
        epilogue<TC_CHAINED_WIDTH> result = {first, inputs.quarter};
        wgmma_fence();
#pragma unroll
        for (int k = 0; k < WIDTH / 16; k++) {
            const auto &halves = inputs.halves;
            const uint4 a = {halves[0][2 * k], halves[1][2 * k], halves[0][2 * k + 1],
                             halves[1][2 * k + 1]};
            wgmma_from_registers(sums, a, weights + k * STEP_BYTES / 16, k > 0);
        }
        wgmma_commit();
        wgmma_wait<0>();
        pin(sums);
        const float *bias = reinterpret_cast<const float *>(slice + WIDTH / 16 * STEP_BYTES);
        result.finish<true>(sums, conv, pixels, bias);
        result.store(arguments.tiles, conv, pixels);
        slice += arguments.chained.slice_bytes;
    }
}

template <int WIDTH>
__device__ void load_constants(const halo_arguments &arguments, const weight_ring<WIDTH> &weights,
                               uint32_t base, uint32_t barrier) {
    const tc_packing &packing = arguments.packing;
    const uint32_t bias_bytes = packing.slice_bytes - packing.weight_bytes;
    const uint32_t chained_bytes = arguments.shared.tiles - arguments.shared.chained;
    prefetch_tensor_map(&arguments.maps[0]);
    if (arguments.halo.planes == 2)
        prefetch_tensor_map(&arguments.maps[1]);
#pragma unroll 1
    for (int slot = 0; slot < arguments.slots; slot++)
        weights.load(slot, slot);
    barrier_expect(barrier, bias_bytes + chained_bytes);
    bulk_load(base + arguments.shared.bias, weights.slice() + packing.weight_bytes, bias_bytes,
              barrier);
    if (chained_bytes)
        bulk_load(base + arguments.shared.chained, arguments.packed + packing.slice_bytes,
                  chained_bytes, barrier);
}

constexpr int block_threads(int resident_groups) {
    return TC_GROUP_THREADS * (resident_groups < TC_MAX_GROUPS ? resident_groups : TC_MAX_GROUPS);
}

template <int WIDTH, bool CHAINED, int RESIDENT = TC_RESIDENT_GROUPS(WIDTH, CHAINED)>
__global__ void __launch_bounds__(block_threads(RESIDENT), RESIDENT > TC_MAX_GROUPS ? 2 : 1)
    halo_conv(const __grid_constant__ halo_arguments arguments) {
    extern __shared__ __align__(1024) char shared[];
    const tc_halo &halo = arguments.halo;
    const tile_walk &tiles = arguments.tiles;
    const conv_rule &conv = arguments.conv;
    const int batch = *tiles.live, row_end = tc_row_end(&tiles.grid, batch);
    const int warp = warp_uniform(threadIdx.x / 32), group = warp / 4, groups = arguments.groups;
    const bool loader = warp % 4 == 0;

    const uint32_t base = shared_address(shared), bias_barrier = base + arguments.shared.control;
    const int barriers = 1 + groups * arguments.stages + arguments.slots;
    const weight_ring<WIDTH> weights = {
        arguments, base + arguments.shared.weights, bias_barrier + 8 * (barriers - arguments.slots),
        reinterpret_cast<unsigned *>(shared + arguments.shared.control + 8 * barriers)};
#pragma unroll 1
    for (int i = threadIdx.x; i < barriers; i += blockDim.x) {
        barrier_init(bias_barrier + 8 * i);
        if (i < arguments.slots)
            weights.readers_done[i] = 0;
    }
    fence_async_proxy();
    tile_table *table = reinterpret_cast<tile_table *>(shared + arguments.shared.tiles);
    const tile_entry *entries = table->tiles;
    const int count = warp_uniform(tiles.fill_table(table, batch));
    __syncthreads();
    if (warp == 1 && count > 0 && elect_one())
        load_constants(arguments, weights, base, bias_barrier);

    const int row = warp % 4 * 16 + threadIdx.x % 32 / 4;
    const place own[2] = {table->positions[row], table->positions[row + 8]};
    halo_ring halos = {arguments,
                       base + group * arguments.stages * halo.stage_bytes,
                       bias_barrier + 8 * (1 + group * arguments.stages),
                       entries,
                       group,
                       0};
    await_inputs();
#pragma unroll 1
    for (int stage = 0; stage < arguments.stages && halos.tile < count; stage++)
        halos.load_next(stage, loader);

    ring_position stage, slot;
    for (int tile = group; tile < count; tile += groups) {
        const auto release = [&](int used_stage, int used_slot, int chunk) {
            if (halos.tile >= count && !weights.streams())
                return;
            group_barrier(group);
            if (halos.tile < count)
                halos.load_next(used_stage, loader);
            if (weights.streams() && warp % 4 == 1 && elect_one())
                weights.release(used_slot, chunk, count - (tile - group));
        };
        const auto pixels_of_tile = [&] {
            const place corner = entries[tile].corner;
            return pixel_pair(corner + own[0], corner + own[1], tiles.grid.height, row_end);
        };
        constexpr bool EARLY = WIDTH <= 80; // while there are registers to spare
        epilogue<WIDTH> result = {static_cast<int>(blockIdx.x) * WIDTH,
                                  static_cast<int>(threadIdx.x % 4)};
        if (EARLY && tiles.added.data)
            result.prefetch(tiles, conv, pixels_of_tile());

        float sums[WIDTH / 2];
        int chunk = 0, used_stage = 0, used_slot = 0;
#pragma unroll 1
        do {
            if (tile == group || weights.streams())
                barrier_wait(weights.barriers + 8 * slot.index, slot.phase);
            barrier_wait(halos.barriers + 8 * stage.index, stage.phase);
            const uint32_t input = halos.stages + stage.index * halo.stage_bytes;
            multiply_chunk<WIDTH>(sums, swizzled_operand(input, arguments.halo_format),
                                  halo.offsets, packed_operand(weights.address(slot.index)),
                                  chunk + 1 < halo.chunks ? halo.steps : halo.last_steps,
                                  chunk > 0);
            if (chunk > 0) {
                wgmma_wait<1>();
                release(used_stage, used_slot, chunk - 1);
            }
            used_stage = stage.index;
            used_slot = slot.index;
            stage.advance(arguments.stages);
            slot.advance(arguments.slots);
        } while (++chunk < halo.chunks);
        if (tile == group)
            barrier_wait(bias_barrier, 0);
        const pixel_pair pixels = pixels_of_tile();
        if (!EARLY)
            result.prefetch(tiles, conv, pixels);
        wgmma_wait<0>();
        pin(sums);
        release(used_stage, used_slot, halo.chunks - 1);

        result.finish(sums, conv, pixels,
                      reinterpret_cast<const float *>(shared + arguments.shared.bias));
        if (CHAINED)
            run_chained(arguments, result, pixels, shared + arguments.shared.chained);
        else
            result.store(tiles, conv, pixels);
    }
}

tiercel_status encode_map(CUtensorMap *map, const tc_conv_job *job, int plane,
                          tiercel_error *error) {
    const tc_halo &halo = job->tiling->halo;
    const image input(job->bound->inputs[0]);
    const cuuint64_t unit = sizeof *input.data;
    const int32_t *size = job->bound->inputs[0].layout.dims;
    const cuuint64_t step = halo.paired ? 2 : halo.planes, batch = job->bound->batch;
    cuuint64_t dims[4] = {static_cast<cuuint64_t>(size[TC_C]) * (halo.paired ? 2 : 1),
                          (size[TC_X] - plane + step - 1) / step,
                          static_cast<cuuint64_t>(size[TC_Y]), batch};
    if (job->tiling->grid.flat)
        dims[1] *= dims[2] * batch, dims[2] = dims[3] = 1;
    const cuuint64_t strides[3] = {unit * input.pixel * step, unit * input.row,
                                   unit * input.sample};
    const cuuint32_t box[4] = {static_cast<cuuint32_t>(halo.pixel_bytes / 2),
                               static_cast<cuuint32_t>(halo.box_width),
                               static_cast<cuuint32_t>(halo.box_height), 1};
    const cuuint32_t every[4] = {1, 1, 1, 1};
    const CUtensorMapSwizzle swizzle = halo.pixel_bytes == 128  ? CU_TENSOR_MAP_SWIZZLE_128B
                                       : halo.pixel_bytes == 64 ? CU_TENSOR_MAP_SWIZZLE_64B
                                                                : CU_TENSOR_MAP_SWIZZLE_32B;
    // Wider fetches would bring in the channels of other tensors.
    const bool narrow = size[TC_C] < 64 && 8 * input.pixel > static_cast<uint32_t>(size[TC_C]);
    const auto encode =
        reinterpret_cast<PFN_cuTensorMapEncodeTiled_v12000>(job->bound->device->encode_tensor_map);
    const CUresult code =
        encode(map, CU_TENSOR_MAP_DATA_TYPE_FLOAT16, 4, input.data + plane * input.pixel, dims,
               strides, box, every, CU_TENSOR_MAP_INTERLEAVE_NONE, swizzle,
               narrow ? CU_TENSOR_MAP_L2_PROMOTION_NONE : CU_TENSOR_MAP_L2_PROMOTION_L2_128B,
               CU_TENSOR_MAP_FLOAT_OOB_FILL_NONE);
    if (code != CUDA_SUCCESS)
        return tc_fail(error, TIERCEL_ERROR_DEVICE,
                       "cuTensorMapEncodeTiled refused the input of %s with code %d",
                       job->bound->step->name, static_cast<int>(code));
    return TIERCEL_OK;
}

template <int WIDTH, int... OTHERS> auto kernel_for(int width, bool chained) {
    if constexpr (sizeof...(OTHERS) > 0)
        if (width != WIDTH)
            return kernel_for<OTHERS...>(width, chained);
    return chained ? halo_conv<WIDTH, true> : halo_conv<WIDTH, false>;
}

} // namespace

tiercel_status tc_describe_halo_conv(const tc_conv_job *job, tc_launch *launch,
                                     tiercel_error *error) {
    const tc_conv_tiling *tiling = job->tiling;
    const tc_halo &halo = tiling->halo;
    halo_arguments arguments = {
        {},
        tile_walk(job),
        conv_rule(job->bound),
        conv_rule(job->chained ? job->chained : job->bound),
        halo,
        tiling->shared,
        tiling->packing,
        tiling->chained,
        static_cast<const char *>(job->packed),
        tiling->groups,
        tiling->stages,
        tiling->slots,
        swizzled_format(halo.pixel_bytes, halo.octet_pitch),
        static_cast<uint32_t>(halo.planes * halo.box_height * halo.box_width * halo.pixel_bytes),
    };
    arguments.tiles.scale_x = 1; // planes and pairs have already divided x by the stride
    arguments.tiles.shift_x = halo.shift_x;
    for (int plane = 0; plane < halo.planes; plane++)
        TC_TRY(encode_map(&arguments.maps[plane], job, plane, error));
    char name[sizeof launch->name];
    snprintf(name, sizeof name, "wgmma %dx%d g%d s%d b%d%s%s", halo.chunk_channels,
             tiling->packing.width, tiling->groups, tiling->stages,
             tiling->blocks * tiling->packing.slices, tiling->slots < halo.chunks ? " stream" : "",
             job->chained ? " +1x1" : "");
    describe(launch, name,
             kernel_for<16, 32, 48, 64, 80, 96, 128>(tiling->packing.width, job->chained),
             arguments, dim3(tiling->packing.slices, tiling->blocks),
             tiling->groups * TC_GROUP_THREADS, tiling->shared.bytes);
    return TIERCEL_OK;
}
