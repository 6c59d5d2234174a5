"""What ten times the work costs: each row runs at two sizes, and gives the ratios.

rows: frames (of one video, tracked), photos (in a folder), sources (short videos),
      objects (in each frame, with masks), tracks (the same, with ids), merged (from two models)

The models have fixed outputs, so that no network's time hides the cost of what is around it.
Times leave out start-up. `peak_mb` is resident host memory.
"""

import json
import math
import os
import re
import sys
import time
from collections.abc import Callable
from pathlib import Path

import numpy as np

from harness import HERE, Bench, Figures, finish, options, start

from fixed_models import anchors, fixed_model, metadata, save_image  # isort: skip

SMALL_CLIP = HERE.parent / "demo" / "shapes.mp4"
SIDE = 640
CROWDED_FRAMES = 40


def grid_model(bench: Bench, count: int, side: int = SIDE) -> Path:
    """Finds that many squares, none of which overlap."""
    across = math.isqrt(count - 1) + 1
    cells = (np.array([i % across, i // across] * 2) for i in range(count))
    boxes = ((cell + np.array([0.1, 0.1, 0.9, 0.9])) * side / across for cell in cells)
    scores = np.random.default_rng(0).uniform(0.5, 0.9, count)
    found = [(box, 0, score, 1.0) for box, score in zip(boxes, scores, strict=True)]
    outputs = [anchors(found, extras=1, count=max(count, 16)), np.ones((1, side // 4, side // 4))]
    return fixed_model(bench.scratch / f"{count}.onnx", outputs, metadata("segment"), (side, side))


def light_model(bench: Bench) -> list[object]:
    return ["-m", grid_model(bench, 4, 32), "--masks", "off"]


def frames(bench: Bench, scale: int) -> list[object]:
    path = bench.scratch / "long.mp4"
    bench.tool("remux", SMALL_CLIP, path, 1000 * scale)
    return [*light_model(bench), "--track", path, "--max-frames", 1000 * scale]


def photos(bench: Bench, scale: int) -> list[object]:
    folder = bench.scratch / f"photos-{scale}"
    folder.mkdir(exist_ok=True)
    for number in range(500 * scale):
        save_image(folder / f"{number}.jpg", (64, 64))
    return [*light_model(bench), folder]


def sources(bench: Bench, scale: int) -> list[object]:
    return [*light_model(bench), "--max-frames", 2, *[SMALL_CLIP] * (20 * scale)]


def objects(bench: Bench, scale: int) -> list[object]:
    photo = save_image(bench.scratch / "grey.png", (SIDE, SIDE))
    model = grid_model(bench, 300 * scale)
    return ["--max-det", 300 * scale, "-m", model, photo, "--loop", CROWDED_FRAMES]


def tracks(bench: Bench, scale: int) -> list[object]:
    return ["--masks", "off", *objects(bench, scale), "--track"]


def merged(bench: Bench, scale: int) -> list[object]:
    return ["--masks", "off", *objects(bench, scale), "-m", grid_model(bench, 300 * scale)]


Row = Callable[[Bench, int], list[object]]
ROWS: dict[str, Row] = {
    row.__name__: row for row in (frames, photos, sources, objects, tracks, merged)
}


def peak_mb(process: int) -> float:
    """The figure in a child's `rusage` would include what this process had when it forked."""
    found = re.search(r"VmHWM:\s*(\d+)", Path(f"/proc/{process}/status").read_text())
    return int(found[1]) * 1.024e-3 if found else 0


def run(bench: Bench, words: list[object]) -> Figures:
    arguments = bench.arguments
    command = [arguments.program, "run", "--device", arguments.device, "--stats", "-o", os.devnull]
    process, peak = start(*command, *words), 0.0
    deadline = time.monotonic() + arguments.timeout
    while process.poll() is None and time.monotonic() < deadline:
        peak = max(peak, peak_mb(process.pid))
        time.sleep(0.01)
    figures = json.loads(finish(process, 0).notices.splitlines()[-1])
    return {
        "frames": figures["frames"],
        "objects": figures["objects"],
        "seconds": figures["seconds"],
        "cpu_seconds": figures["cpu_ms_per_frame"] * figures["frames"] / 1000,
        "peak_mb": peak,
    }


def compare(bench: Bench, row: Row) -> Figures:
    small, large = (run(bench, row(bench, scale)) for scale in (1, 10))
    return {f"{key}_ratio": large[key] / small[key] for key in small} | {
        "seconds": large["seconds"],
        "peak_mb": large["peak_mb"],
    }


def main() -> int:
    bench = Bench("scaling", options(__doc__, list(ROWS), timeout=300).parse_args())
    for name in bench.arguments.rows:
        bench.measure(name, compare, bench, ROWS[name])
    return bench.failed


if __name__ == "__main__":
    sys.exit(main())
