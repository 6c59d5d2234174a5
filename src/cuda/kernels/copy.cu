// Copies that a kernel makes in place of the copy engines: see tc_copy.
#include "cuda/kernels/copy.h"
#include "cuda/kernels/step.cuh"
#include "cuda/kernels/vision.cuh"

namespace {

constexpr int kThreads = 256, kEach = 4;

// All of a copy is asked for at once. Rows that lie in the caches of several cores then come from
// them side by side, where an engine reading in order waits for one core after another.
template <typename Unit>
__global__ void __launch_bounds__(kThreads)
    copy_units(const tc_copy copy, const Divisor row_units, const uint32_t count) {
    const auto at = [&](auto *rows, size_t pitch, uint32_t unit) {
        const size_t column = row_units.take(unit);
        return rows + unit * pitch + column * sizeof(Unit);
    };
    const uint32_t first = blockIdx.x * kThreads * kEach + threadIdx.x;
    Unit values[kEach];
#pragma unroll
    for (int i = 0; i < kEach; i++)
        if (first + i * kThreads < count)
            values[i] = *reinterpret_cast<const Unit *>(
                at(static_cast<const char *>(copy.from), copy.from_pitch, first + i * kThreads));
#pragma unroll
    for (int i = 0; i < kEach; i++)
        if (first + i * kThreads < count)
            *reinterpret_cast<Unit *>(
                at(static_cast<char *>(copy.to), copy.to_pitch, first + i * kThreads)) = values[i];
}

template <typename Unit>
tiercel_status launch_units(tc_device *device, tc_queue *queue, const tc_copy &copy,
                            tiercel_error *error) {
    const Divisor row_units(copy.bytes / sizeof(Unit));
    const uint32_t count = copy.bytes / sizeof(Unit) * copy.rows;
    return launch(device, queue, "copying", copy_units<Unit>,
                  {blocks_for(count, kThreads * kEach), kThreads}, error, copy, row_units, count);
}

} // namespace

tiercel_status tc_copy_by_kernel(tc_device *device, tc_queue *queue, const tc_copy *copy,
                                 tiercel_error *error) {
    const uintptr_t bits = reinterpret_cast<uintptr_t>(copy->to) |
                           reinterpret_cast<uintptr_t>(copy->from) | copy->bytes |
                           (copy->rows > 1 ? copy->to_pitch | copy->from_pitch : 0);
    return bits % 16 == 0  ? launch_units<uint4>(device, queue, *copy, error)
           : bits % 4 == 0 ? launch_units<uint32_t>(device, queue, *copy, error)
                           : launch_units<uint8_t>(device, queue, *copy, error);
}
