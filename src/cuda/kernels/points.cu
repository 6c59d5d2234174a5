// Corners and flow. Grids cover the most work that there can be, and blocks that find none in the
// device's own counts leave at once, so the host never has to ask for them.
#include "cuda/runtime.h"
#include "device/points.h"
#include "math/corners.h"

namespace {

constexpr int LANES = 32, ROWS = 8, PIXELS = 4;
constexpr int FLOW_THREADS = 128, TILE_THREADS = 256, LIST_THREADS = 1024;
constexpr int USUAL_WINDOW = 21;

// A thread makes four pixels, one store. Those past the width fall in the row's padding.
template <tc_sampler_kind Kind>
__global__ void __launch_bounds__(LANES *ROWS)
    convert_to_grey(const __grid_constant__ tc_sampler sampler, const tc_grey grey) {
    const int x = (blockIdx.x * LANES + threadIdx.x) * PIXELS, y = blockIdx.y * ROWS + threadIdx.y;
    if (x >= grey.width || y >= grey.height)
        return;
    const tc_offsets row = tc_axis_offsets(&sampler.y, y);
    uint32_t pixels = 0;
#pragma unroll
    for (int i = 0; i < PIXELS; i++)
        pixels |= tc_grey_pixel(&sampler, Kind, x + i, &row) << (8 * i);
    *reinterpret_cast<uint32_t *>(grey.pixels + y * grey.pitch + x) = pixels;
}

__global__ void __launch_bounds__(LANES *ROWS) halve(const tc_grey larger, const tc_grey smaller) {
    const int x = blockIdx.x * LANES + threadIdx.x, y = blockIdx.y * ROWS + threadIdx.y;
    if (x < smaller.width && y < smaller.height)
        smaller.pixels[y * smaller.pitch + x] = tc_halved_pixel(&larger, x, y);
}

// Eight blocks fit a multiprocessor, so a large GPU follows a thousand points in one wave. The
// usual window is a constant, which takes a division out of every loop over it; 0 is any other.
template <int Window>
__global__ void __launch_bounds__(FLOW_THREADS, 8)
    follow_points(const __grid_constant__ tc_flow_job job) {
    extern __shared__ int32_t scratch[];
    __builtin_assume(blockDim.x == FLOW_THREADS);
    if (static_cast<int32_t>(blockIdx.x) < *job.count)
        tc_follow_point(&job, Window ? Window : job.rule.window, blockIdx.x, scratch);
}

__global__ void __launch_bounds__(LIST_THREADS)
    advance_points(const __grid_constant__ tc_renewal job) {
    tc_advance_points(&job);
}

__global__ void __launch_bounds__(TILE_THREADS)
    scan_corners(const __grid_constant__ tc_renewal job) {
    __shared__ tc_corner_tile tile;
    __builtin_assume(blockDim.x == TILE_THREADS);
    tc_scan_corner_tile(&job, blockIdx.x, blockIdx.y, &tile);
}

__global__ void __launch_bounds__(LIST_THREADS)
    refill_points(const __grid_constant__ tc_renewal job) {
    __shared__ tc_shortlist shortlist;
    tc_refill_points(&job, &shortlist);
}

dim3 grid_over(int32_t width, int32_t height, int32_t tile_width, int32_t tile_height) {
    return dim3(tc_ceil_div(width, tile_width), tc_ceil_div(height, tile_height));
}

tiercel_status build_pyramid(tc_device *device, tc_queue *queue, const tc_picture *picture,
                             const tc_pyramid *pyramid, tiercel_error *error) {
    TC_TRY(tc_cuda_enter(device, error));
    const cudaStream_t stream = tc_cuda_stream(queue);
    const tc_grey *levels = pyramid->levels;
    const dim3 block(LANES, ROWS);
    tc_sampler sampler;
    tc_sampler_init(&sampler, picture);
    const auto convert = sampler.kind == TC_SAMPLER_PLAIN_YUV
                             ? convert_to_grey<TC_SAMPLER_PLAIN_YUV>
                             : convert_to_grey<TC_SAMPLER_GENERAL>;
    convert<<<grid_over(levels->width, levels->height, LANES * PIXELS, ROWS), block, 0, stream>>>(
        sampler, *levels);
    for (int32_t i = 1; i < pyramid->count; i++)
        halve<<<grid_over(levels[i].width, levels[i].height, LANES, ROWS), block, 0, stream>>>(
            levels[i - 1], levels[i]);
    return tc_cuda_launched("the pyramid", error);
}

tiercel_status follow(tc_device *device, tc_queue *queue, const tc_flow_job *job,
                      tiercel_error *error) {
    TC_TRY(tc_cuda_enter(device, error));
    const size_t scratch_bytes = TC_FLOW_SCRATCH_BYTES(job->rule.window);
    const auto kernel =
        job->rule.window == USUAL_WINDOW ? follow_points<USUAL_WINDOW> : follow_points<0>;
    kernel<<<job->capacity, FLOW_THREADS, scratch_bytes, tc_cuda_stream(queue)>>>(*job);
    return tc_cuda_launched("optical flow", error);
}

tiercel_status renew(tc_device *device, tc_queue *queue, const tc_renewal *job,
                     tiercel_error *error) {
    TC_TRY(tc_cuda_enter(device, error));
    const cudaStream_t stream = tc_cuda_stream(queue);
    const dim3 tiles =
        grid_over(job->region.width, job->region.height, TC_CORNER_TILE, TC_CORNER_TILE);
    advance_points<<<1, LIST_THREADS, 0, stream>>>(*job);
    scan_corners<<<tiles, TILE_THREADS, 0, stream>>>(*job);
    refill_points<<<1, LIST_THREADS, 0, stream>>>(*job);
    return tc_cuda_launched("the search for corners", error);
}

} // namespace

const tc_point_ops tc_cuda_point_ops = {build_pyramid, follow, renew};
