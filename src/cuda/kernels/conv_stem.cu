// The first convolution, from 8-bit pixels with a stride of 2. It has so few products for each
// pixel that only the instructions around them count: a thread loads each of its pixels once, as
// one word that is already its part of a product's operand, and uses it for every row and channel.
#include "cuda/kernels/conv_epilogue.cuh"
#include "cuda/kernels/mma.cuh"

namespace {

constexpr int WARPS = 4;

struct stem_arguments {
    tile_walk tiles;
    conv_rule conv;
    const uint32_t *input;
    int64_t sample_pixels;
    int row_pixels;
    tc_packing packing;
    const char *packed;
};

// A warp computes a few rows of 16 pixels.
template <int TAPS> struct stem_patch {
    static constexpr int ROWS = TAPS == 3 ? 4 : 2, INPUT_ROWS = 2 * (ROWS - 1) + TAPS;
    static constexpr int STEPS_IN_ROW = (TAPS + 3) / 4;

    uint32_t pixels[INPUT_ROWS][STEPS_IN_ROW][2];

    __device__ void load(const stem_arguments &arguments, const tc_pixel &at, int quarter) {
        const conv_rule &conv = arguments.conv;
        const int y = 2 * at.y - conv.window.pad[0], x = 2 * at.x - conv.window.pad[1] + quarter;
        const uint32_t *row =
            arguments.input + at.sample * arguments.sample_pixels + (y * arguments.row_pixels + x);
#pragma unroll
        for (int k = 0; k < INPUT_ROWS; k++, row += arguments.row_pixels) {
#pragma unroll
            for (int part = 0; part < 2 * STEPS_IN_ROW; part++) {
                const int across = part / 2 * 4 + part % 2 * 16;
                const bool inside = static_cast<unsigned>(y + k) < conv.input_height &&
                                    static_cast<unsigned>(x + across) < conv.input_width;
                pixels[k][part / 2][part % 2] = inside ? row[across] : 0;
            }
        }
    }

    template <int WIDTH>
    __device__ void multiply(float (&sums)[ROWS][WIDTH / 2], const uint2 *weights) const {
#pragma unroll
        for (int step = 0; step < TAPS * STEPS_IN_ROW; step++) {
#pragma unroll
            for (int pair = 0; pair < WIDTH / 8; pair++) {
                const uint2 b = __ldg(weights + (step * (WIDTH / 8) + pair) * 32);
#pragma unroll
                for (int row = 0; row < ROWS; row++) {
                    const uint32_t *both =
                        pixels[2 * row + step / STEPS_IN_ROW][step % STEPS_IN_ROW];
                    const uint2 left = widen_pixel(both[0]), right = widen_pixel(both[1]);
                    mma_16x8x16(&sums[row][4 * pair], left.x, right.x, left.y, right.y, b.x, b.y);
                }
            }
        }
    }
};

template <int TAPS, int WIDTH>
__global__ void __launch_bounds__(32 * WARPS, WIDTH == 16 && TAPS == 3 ? 5 : 3)
    stem_conv(const __grid_constant__ stem_arguments arguments) {
    constexpr int ROWS = stem_patch<TAPS>::ROWS;
    const tile_walk &tiles = arguments.tiles;
    const conv_rule &conv = arguments.conv;
    const int lane = threadIdx.x % 32, batch = *tiles.live;
    const int sample = tiles.reversed ? gridDim.z - 1 - blockIdx.z : blockIdx.z;
    const tc_pixel at = {sample, static_cast<int>(blockIdx.y) * ROWS,
                         static_cast<int>(blockIdx.x * WARPS + threadIdx.x / 32) * 16 + lane / 4};
    await_inputs();
    if (sample >= batch)
        return;
    stem_patch<TAPS> patch;
    patch.load(arguments, at, lane % 4);

    const char *slice = arguments.packed;
#pragma unroll 1
    for (int first = 0; first < conv.channels; first += WIDTH) {
        float sums[ROWS][WIDTH / 2] = {};
        patch.template multiply<WIDTH>(sums, reinterpret_cast<const uint2 *>(slice) + lane);
        const float *bias = reinterpret_cast<const float *>(slice + arguments.packing.weight_bytes);
        place left = {at.y, at.x, tiles.output.offset(at), 0};
#pragma unroll
        for (int row = 0; row < ROWS; row++) {
            const pixel_pair pixels(left, left + place{0, 8, 8 * tiles.output.pixel, 0},
                                    tiles.grid.height, tiles.grid.width);
            epilogue<WIDTH> result = {first, lane % 4};
            result.template finish<false>(sums[row], conv, pixels, bias, conv.padding_term);
            result.store(tiles, conv, pixels);
            left = left + place{1, 0, tiles.output.row, 0};
        }
        slice += arguments.packing.slice_bytes;
    }
}

} // namespace

void tc_describe_stem_conv(const tc_conv_job *job, tc_launch *launch) {
    const tc_packing &packing = job->tiling->packing;
    const tc_tensor &input = job->bound->inputs[0];
    const stem_arguments arguments = {
        tile_walk(job),
        conv_rule(job->bound),
        static_cast<const uint32_t *>(input.data),
        input.sample_stride / 4,
        input.layout.strides[TC_Y] / 4,
        packing,
        static_cast<const char *>(job->packed),
    };
    const auto narrow = packing.taps_y == 3 ? stem_conv<3, 16> : stem_conv<6, 16>;
    const auto wide = packing.taps_y == 3 ? stem_conv<3, 32> : stem_conv<6, 32>;
    const int rows = packing.taps_y == 3 ? stem_patch<3>::ROWS : stem_patch<6>::ROWS;
    const tc_tile_grid &grid = job->tiling->grid;
    const dim3 blocks(tc_ceil_div(grid.width, 16 * WARPS), tc_ceil_div(grid.height, rows),
                      job->bound->batch);
    describe(launch, "mma stem", packing.width == 16 ? narrow : wide, arguments, blocks,
             32 * WARPS);
}
