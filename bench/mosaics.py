"""Joins COCO photos into large pictures with labels, in which the objects are relatively small."""

import json
from pathlib import Path
from typing import Any

import cv2
import numpy as np
from pycocotools import mask as rle
from pycocotools.coco import COCO

from places import PHOTOS

CELL, ACROSS, DOWN = 640, 3, 3


def moved(truth: Any, label: dict[str, Any], image: int, left: int, top: int) -> dict[str, Any]:
    own = truth.annToMask(label)
    mask = np.zeros((DOWN * CELL, ACROSS * CELL), np.uint8, order="F")
    mask[top : top + own.shape[0], left : left + own.shape[1]] = own
    encoded = rle.encode(mask)
    x, y, width, height = label["bbox"]
    return label | {
        "image_id": image,
        "bbox": [x + left, y + top, width, height],
        "segmentation": {"size": encoded["size"], "counts": encoded["counts"].decode()},
    }


def write_mosaics(folder: Path, count: int | None) -> tuple[Path, Path]:
    """Returns the labels and the pictures' folder. Photos keep their size, on grey."""
    truth = COCO(PHOTOS.parent / "instances_val2017.json")
    photos = [photo for photo in truth.dataset["images"] if (PHOTOS / photo["file_name"]).exists()]
    numbers = range(len(photos) // (ACROSS * DOWN))[:count]
    pictures = folder / f"mosaics-{len(numbers)}"
    pictures.mkdir(parents=True, exist_ok=True)
    images, labels = [], []
    for number in numbers:
        canvas = np.full((DOWN * CELL, ACROSS * CELL, 3), 114, np.uint8)
        for photo, (row, column) in zip(photos[number * ACROSS * DOWN :], np.ndindex(DOWN, ACROSS)):
            left, top = column * CELL, row * CELL
            canvas[top : top + photo["height"], left : left + photo["width"]] = cv2.imread(
                str(PHOTOS / photo["file_name"])
            )
            labels += [
                moved(truth, label, number, left, top) for label in truth.imgToAnns[photo["id"]]
            ]
        images.append(
            {
                "id": number,
                "file_name": f"{number}.png",
                "width": ACROSS * CELL,
                "height": DOWN * CELL,
            }
        )
        cv2.imwrite(str(pictures / f"{number}.png"), canvas)
    path = pictures.with_suffix(".json")
    path.write_text(
        json.dumps(
            {"images": images, "annotations": labels, "categories": truth.dataset["categories"]}
        )
    )
    return path, pictures
