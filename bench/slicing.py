"""Two models, one of them on slices, beside SAHI with Ultralytics; and what slicing finds.

rows: ours, predicted (from `tiercel bench`), sahi, latency (two models at batch 1),
      mosaics (recall and mAP without slices, and with them under each rule for duplicates)
"""

import sys
from pathlib import Path

from harness import Bench, Figures, options
from places import PHOTOS, shared_model

WHOLE, SLICED = "yolo11n-seg", "yolov8n-seg"
SLICE_WIDTH, SLICE_HEIGHT = 640, 480  # the sliced model's input
SLICED_PASSES = 13  # on a 1080p frame: 4 x 3 slices, and the frame
RULES = {
    "whole frame": [],
    "greedynmm": ["--slice", "auto", "--merge", "greedynmm", "--merge-metric", "ios"],
    "nmm": ["--slice", "auto", "--merge", "nmm", "--merge-metric", "ios"],
    "nms by iou": ["--slice", "auto", "--merge", "nms", "--merge-metric", "iou"],
    "seams": ["--slice", "auto", "--merge", "seams", "--merge-metric", "ios"],
}


def predicted(bench: Bench) -> Figures:
    """The rate of the passes alone, from pixels on the device to masks, at batch 32."""
    whole, sliced = (
        bench.time_network("-m", shared_model(name), "--batch", 32, PHOTOS)["steady_ms"] / 32
        for name in (WHOLE, SLICED)
    )
    return {
        "whole_pass_ms": whole,
        "slice_pass_ms": sliced,
        "frames_per_s": 1000 / (whole + SLICED_PASSES * sliced),
    }


def latency(bench: Bench) -> Figures:
    first, second = (["-m", shared_model(name)] for name in (WHOLE, SLICED))
    a, b, both = (
        bench.time_network(*models, "--batch", 1, PHOTOS)["median_ms"]
        for models in (first, second, first + second)
    )
    return {"first_ms": a, "second_ms": b, "together_ms": both, "share_of_sum": both / (a + b)}


def accuracy(bench: Bench, labels: Path, pictures: Path, words: list[str]) -> Figures:
    report = bench.tiercel(
        "eval", "-m", shared_model(SLICED), *words, "--json", "--coco", labels, pictures
    ).figures()
    return {
        f"{kind}_{key}": report[kind][key]
        for kind in ("box", "mask")
        for key in ("map", "map50", "map_small", "recall", "recall_small")
    }


def mosaics(bench: Bench) -> None:
    from mosaics import write_mosaics

    files = write_mosaics(bench.scratch, bench.arguments.mosaics)
    for conf in bench.arguments.confidences:
        for name, words in RULES.items():
            bench.measure(
                f"mosaics, conf {conf}, {name}",
                accuracy,
                bench,
                *files,
                [*words, "--conf", conf, "--max-det", 300],
            )


def main() -> int:
    parser = options(__doc__, ["ours", "predicted", "sahi", "latency", "mosaics"], timeout=90)
    parser.add_argument("--frames", type=int, default=6000)
    parser.add_argument("--peer-frames", type=int, default=8)
    parser.add_argument("--mosaics", type=int, help="only so many")
    parser.add_argument("--confidences", nargs="+", type=float, default=[0.25, 0.001])
    arguments = parser.parse_args()
    bench, whole, sliced = Bench("slicing", arguments), shared_model(WHOLE), shared_model(SLICED)
    peer = {"whole": whole, "sliced": sliced, "width": SLICE_WIDTH, "height": SLICE_HEIGHT}
    rows = {
        "ours": lambda: bench.run_on_clip(
            arguments.frames, "-m", whole, "-m", sliced, "--slice", "auto"
        ),
        "predicted": lambda: predicted(bench),
        "sahi": lambda: bench.peer("sahi", frames=arguments.peer_frames, **peer),
        "latency": lambda: latency(bench),
    }
    for row in arguments.rows:
        if row in rows:
            bench.measure(row, rows[row])
        elif row == "mosaics":
            mosaics(bench)
    for other in ("predicted", "sahi"):
        bench.ratio(f"ours over {other}", "frames_per_s", "ours", other)
    return bench.failed


if __name__ == "__main__":
    sys.exit(main())
