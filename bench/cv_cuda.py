"""Pre-processing beside CV-CUDA's fused operator: 32 RGB frames of 1080p to FP32 planes.

That operator takes no YUV and pads nothing, so both sides stretch. A row is the output's size.
It needs PyTorch, and cvcuda-cu12 or cvcuda-cu13.
"""

import statistics
import sys
from collections.abc import Callable
from functools import partial

import cvcuda
import torch

from harness import Bench, Figures, options
from places import use_package

FRAMES, REPEATS = 32, 20
HEAD_START_CLOCKS = 20_000_000


def median_us(enqueue: Callable[[], object]) -> float:
    """The GPU is kept busy while the call is made, so that neither side's Python is counted."""
    times = []
    for _ in range(REPEATS):
        start, end = (torch.cuda.Event(enable_timing=True) for _ in range(2))
        torch.cuda._sleep(HEAD_START_CLOCKS)
        start.record()
        enqueue()
        end.record()
        end.synchronize()
        times.append(1000 * start.elapsed_time(end))
    return float(statistics.median(times))


def compare(width: int, height: int) -> Figures:
    import tiercel

    frames = torch.randint(256, (FRAMES, 1080, 1920, 3), dtype=torch.uint8, device="cuda")
    ours, theirs = (torch.zeros(FRAMES, 3, height, width, device="cuda") for _ in range(2))
    preprocessor = tiercel.Preprocessor((width, height), device="cuda", scale=1 / 255)
    fused = partial(
        cvcuda.resize_crop_convert_reformat_into,
        cvcuda.as_tensor(theirs, "NCHW"),
        cvcuda.as_tensor(frames, "NHWC"),
        (width, height),
        cvcuda.Interp.LINEAR,
        (0, 0),
        scale=1 / 255,
        stream=cvcuda.as_stream(torch.cuda.current_stream()),
    )
    our_us = median_us(partial(preprocessor.run, list(frames), "rgb", out=ours))
    their_us = median_us(fused)
    return {
        "ours_us": our_us,
        "cvcuda_us": their_us,
        "cvcuda_over_ours": their_us / our_us,
        "worst_difference_in_levels": 255 * float((ours - theirs).abs().max()),
        "version": cvcuda.__version__,
    }


def main() -> int:
    sizes = ["640x640", "640x360", "512x512", "416x416", "320x320", "224x224"]
    arguments = options(__doc__, sizes, timeout=60, other_rows=True).parse_args()
    use_package()
    bench = Bench("cv_cuda", arguments)
    with torch.cuda.stream(torch.cuda.Stream()):
        for row in arguments.rows:
            bench.measure(row, compare, *map(int, row.split("x")))
    return bench.failed


if __name__ == "__main__":
    sys.exit(main())
