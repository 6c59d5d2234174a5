"""Corners, flow and the point tracker beside OpenCV's.

rows: agreement (with OpenCV, on pairs of frames), rubberwhale (end-point error),
      ours (1,000 points on 1080p frames on the device), opencv (the same loop on the CPU)
"""

import sys
import time
from itertools import pairwise
from pathlib import Path
from typing import Any

import cv2
import numpy as np

from harness import CLIP, Bench, Figures, options
from places import DATA

# isort: split
import flow  # harness has put it on the path

POINTS, DISTANCE, HELD = 1000, 10, 60


def read_frames(path: Path, count: int) -> list[Any]:
    video = cv2.VideoCapture(str(path))
    frames = [video.read()[1] for _ in range(count)]
    if frames[-1] is None:
        raise OSError(f"{path} lacks {count} frames")
    return frames


def agreement(path: Path, device: str) -> Figures:
    first, second = read_frames(path, 12)[-2:]
    return flow.agreement(first, second, flow.Settings(), device)


def rubberwhale(device: str) -> Figures:
    errors = flow.end_point_errors(DATA / "video" / "rubberwhale", device)
    return errors | {"ours_over_opencv": errors["ours_px"] / errors["opencv_px"]}


def follow_both_ways(before: Any, now: Any, points: Any) -> Any:
    ends, there, _ = cv2.calcOpticalFlowPyrLK(before, now, points, points.copy())
    starts, back, _ = cv2.calcOpticalFlowPyrLK(now, before, ends, ends.copy())
    return ends[
        (there & back).ravel().astype(bool) & (np.linalg.norm(starts - points, axis=1) <= 1)
    ]


def refill(frame: Any, points: Any) -> Any:
    mask = np.full(frame.shape, 255, np.uint8)
    for x, y in points.round().astype(int).tolist():
        cv2.circle(mask, (x, y), DISTANCE, (0,), -1)
    found = cv2.goodFeaturesToTrack(frame, POINTS - len(points), 0.01, DISTANCE, mask=mask)
    return points if found is None else np.concatenate([points, found.reshape(-1, 2)])


def opencv_loop() -> Figures:
    """Our tracker's work, with all of OpenCV's threads, on frames that are grey already."""
    frames = [cv2.cvtColor(frame, cv2.COLOR_BGR2GRAY) for frame in read_frames(CLIP, HELD)]
    points = refill(frames[0], np.empty((0, 2), np.float32))
    began, in_flow = time.perf_counter(), 0.0
    for before, now in pairwise(frames):
        in_flow -= time.perf_counter()
        points = follow_both_ways(before, now, points)
        in_flow += time.perf_counter()
        points = refill(now, points) if len(points) < POINTS else points
    scale = 1000 / (HELD - 1)
    return {
        "ms_per_frame": (time.perf_counter() - began) * scale,
        "ms_in_flow": in_flow * scale,
        "threads": cv2.getNumThreads(),
        "version": cv2.__version__,
    }


def main() -> int:
    parser = options(__doc__, ["agreement", "rubberwhale", "ours", "opencv"], timeout=120)
    parser.add_argument("--frames", type=int, default=2000)
    arguments = parser.parse_args()
    bench, device = Bench("points", arguments), arguments.device
    for row in arguments.rows:
        if row == "agreement":
            for path in sorted((DATA / "video").glob("*.mp4")):
                bench.measure(f"agreement on {path.name}", agreement, path, device)
        elif row == "rubberwhale":
            bench.measure(row, rubberwhale, device)
        elif row == "ours":
            words = ["point_time", CLIP, device, arguments.frames]
            bench.measure(row, lambda given: bench.tool(*given).figures(), words)
        elif row == "opencv":
            bench.measure(row, opencv_loop)
    bench.ratio("opencv over ours", "ms_per_frame", "opencv", "ours")
    return bench.failed


if __name__ == "__main__":
    sys.exit(main())
