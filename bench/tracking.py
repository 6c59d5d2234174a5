"""Object tracking: its accuracy on PETS 2009 S2L1, and what it costs.

rows: reference (ours beside Ultralytics' ByteTrack, on the same detections. Its release 8.4.25
      never matches a weak object, as ours does not with --track-low 0.25; 8.3.235 does),
      shaken (with and without --compensate, on a copy that jumps and turns),
      cost (frames/s of the main job without and with --track)
"""

import json
import statistics
import sys
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import cv2
import numpy as np

from harness import Bench, Figures, options
from places import DATA, shared_model

PETS, TRUTH = DATA / "video" / "pets.mp4", DATA / "video" / "pets_gt_mot.txt"
SHAKE_PIXELS, SHAKE_DEGREES = 12, 1
WAYS = {
    "plain": [],
    "conf-0.1": ["--conf", "0.1"],
    "track": ["--track"],
    "compensate": ["--track", "--compensate"],
}


def read_rows(path: Path) -> Any:
    """Frame, id, x, y, width, height."""
    return np.loadtxt(path, delimiter=",", ndmin=2)[:, :6]


def overlaps(first: Any, second: Any) -> Any:
    a, b = first[:, None], second[None]
    sides = np.minimum(a[..., :2] + a[..., 2:], b[..., :2] + b[..., 2:])
    shared = (sides - np.maximum(a[..., :2], b[..., :2])).clip(0).prod(-1)
    return shared / (a[..., 2:].prod(-1) + b[..., 2:].prod(-1) - shared)


def score(rows: Any, truth: Any) -> Figures:
    import motmetrics

    tally = motmetrics.MOTAccumulator(auto_id=True)
    for frame in range(1, int(truth[:, 0].max()) + 1):
        wanted, given = truth[truth[:, 0] == frame], rows[rows[:, 0] == frame]
        iou = overlaps(wanted[:, 2:], given[:, 2:])
        tally.update(wanted[:, 1], given[:, 1], np.where(iou >= 0.5, 1 - iou, np.nan))
    names = ["mota", "idf1", "num_switches"]
    found = motmetrics.metrics.create().compute(tally, metrics=names, return_dataframe=False)
    return {
        "MOTA": 100 * float(found["mota"]),
        "IDF1": 100 * float(found["idf1"]),
        "switches": int(found["num_switches"]),
        "boxes": len(rows),
    }


def find_people(bench: Bench, video: Path, *words: object) -> Path:
    path, model = bench.scratch / "people.txt", shared_model(bench.arguments.model)
    bench.tiercel("run", "-m", model, "--classes", 0, "--masks", "off", *words, video, "-o", path)
    return path


def ours(bench: Bench, video: Path, truth: Any, *words: object) -> Figures:
    return score(read_rows(find_people(bench, video, "--track", "--format", "mot", *words)), truth)


def reference(bench: Bench, truth: Any) -> Figures:
    from ultralytics import __version__
    from ultralytics.engine.results import Boxes
    from ultralytics.trackers import BYTETracker

    scores = {"track_high_thresh": 0.25, "track_low_thresh": 0.1, "new_track_thresh": 0.25}
    tracker = BYTETracker(
        SimpleNamespace(**scores, track_buffer=30, match_thresh=0.8, fuse_score=True)
    )
    rows = []
    for line in find_people(bench, PETS, "--conf", 0.1).read_text().splitlines():
        record = json.loads(line)
        found = np.array([[*o["box"], o["score"], 0] for o in record["objects"]], np.float32)
        size = (record["height"], record["width"])
        for track in tracker.update(Boxes(found.reshape(-1, 6), size)):
            box = track[:4].clip(0, size[::-1] * 2)
            rows.append([record["frame"] + 1, track[4], *box[:2], *(box[2:] - box[:2])])
    return score(np.array(rows), truth) | {"version": __version__}


def shake(path: Path, truth: Any) -> Any:
    """Moves each frame at random, and gives the labels moved alike."""
    random, video, moved = np.random.default_rng(0), cv2.VideoCapture(str(PETS)), truth.copy()
    size = (int(video.get(cv2.CAP_PROP_FRAME_WIDTH)), int(video.get(cv2.CAP_PROP_FRAME_HEIGHT)))
    copy = cv2.VideoWriter(str(path), cv2.VideoWriter.fourcc(*"MJPG"), 10, size)
    for frame in range(1, int(truth[:, 0].max()) + 1):
        angle = random.uniform(-SHAKE_DEGREES, SHAKE_DEGREES)
        motion = cv2.getRotationMatrix2D((size[0] / 2, size[1] / 2), angle, 1)
        motion[:, 2] += random.uniform(-SHAKE_PIXELS, SHAKE_PIXELS, 2)
        copy.write(cv2.warpAffine(video.read()[1], motion, size, borderMode=cv2.BORDER_REPLICATE))
        here = truth[:, 0] == frame
        corner, half = truth[here, 2:4], truth[here, 4:6] / 2
        moved[here, 2:4] = (corner + half) @ motion[:, :2].T + motion[:, 2] - half
    copy.release()
    return moved


def cost(bench: Bench) -> Figures:
    """The runs take turns. --track also lowers the confidence, whose share conf-0.1 shows."""
    given = bench.arguments
    rates: dict[str, list[float]] = {name: [] for name in given.ways}
    for _ in range(given.repeats):
        for name in given.ways:
            figures = bench.run_on_clip(given.frames, "-m", shared_model(given.model), *WAYS[name])
            rates[name].append(figures["frames_per_s"])
    medians = {name: statistics.median(found) for name, found in rates.items()}
    base, *others = given.ways
    return medians | {f"{name} over {base}": medians[name] / medians[base] for name in others}


def main() -> int:
    parser = options(__doc__, ["reference", "shaken", "cost"], timeout=600)
    parser.add_argument("--model", default="yolov8n-seg")
    parser.add_argument("--frames", type=int, default=12000, help="of each run for the cost")
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--ways", nargs="+", choices=list(WAYS), default=list(WAYS))
    arguments = parser.parse_args()
    bench = Bench("tracking", arguments)
    for row in arguments.rows:
        if row == "reference":
            bench.measure("ours", ours, bench, PETS, read_rows(TRUTH))
            strong = ["--track-low", "0.25"]
            bench.measure("ours, no weak objects", ours, bench, PETS, read_rows(TRUTH), *strong)
            bench.measure(row, reference, bench, read_rows(TRUTH))
        elif row == "shaken":
            video = bench.scratch / "shaken.avi"
            truth = shake(video, read_rows(TRUTH))
            bench.measure(row, ours, bench, video, truth)
            bench.measure("shaken, compensated", ours, bench, video, truth, "--compensate")
            video.unlink()
        elif row == "cost":
            bench.measure(row, cost, bench)
    return bench.failed


if __name__ == "__main__":
    sys.exit(main())
