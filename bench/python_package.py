"""The main job on one long 1080p file, through the Python package and through the command.

rows: command, arrays (reads each frame's boxes, scores, classes, names and the runs of its masks),
      records (writes the command's file), masks (decodes each mask within its bounds)
"""

import json
import sys
import time
from collections.abc import Callable
from typing import Any

from decoding import in_parallel, long_file
from harness import Bench, Figures, finish, options, start
from places import shared_model, use_package

MODEL = "yolov8n-seg"


def read_arrays(result: Any) -> object:
    runs = [result.masks.runs(index) for index in range(len(result))]
    return result.boxes, result.scores, result.class_ids, result.names, runs


def decode_masks(result: Any) -> object:
    return [result.masks.crop(index) for index in range(len(result))]


def loop(row: str, model: str, device: str, video: str, frames: str, records: str) -> Figures:
    """Like the command's, the clock starts once the pipeline is open."""
    import tiercel

    with tiercel.Pipeline(model, device=device) as pipeline, tiercel.Writer(records) as writer:
        uses: dict[str, Callable[[Any], object]]
        uses = {"arrays": read_arrays, "records": writer.write, "masks": decode_masks}
        began, cpu = time.perf_counter(), time.process_time()
        for result in pipeline.stream(video, max_frames=int(frames)):
            uses[row](result)
        seconds, cpu = time.perf_counter() - began, time.process_time() - cpu
        stats = pipeline.stats()
    return {
        "frames": stats.frames,
        "frames_per_s": stats.frames / seconds,
        "cpu_ms_per_frame": 1000 * cpu / stats.frames,
        "objects_per_frame": stats.objects / stats.frames,
        "waited_for_python_s": stats.output_wait_seconds,
    }


def measure(bench: Bench, row: str) -> Figures:
    if row == "command":
        return in_parallel(bench, "h264")
    given, records = bench.arguments, bench.scratch / "records.jsonl"
    words = [
        row,
        shared_model(MODEL),
        given.device,
        long_file(bench, "h264"),
        given.frames,
        records,
    ]
    figures = finish(start(sys.executable, __file__, "--loop", *words), given.timeout).figures()
    records.unlink()
    return figures


def main() -> int:
    rows = ["command", "arrays", "records", "masks"]
    parser = options(__doc__, rows, timeout=120)
    parser.add_argument("--frames", type=int, default=30000)
    arguments = parser.parse_args()
    use_package()
    bench = Bench("python_package", arguments)
    for row in arguments.rows:
        bench.measure(row, measure, bench, row)
    for row in rows[1:]:
        bench.ratio(f"{row} over command", "frames_per_s", row, "command")
    return bench.failed


if __name__ == "__main__":
    if sys.argv[1:2] == ["--loop"]:
        print(json.dumps(loop(*sys.argv[2:])))
    else:
        sys.exit(main())
