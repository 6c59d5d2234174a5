"""Masks, which stay run lengths until their pixels are asked for."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from ._arrays import view

_GROUP_SHIFTS = np.arange(0, 35, 5)


def compress(runs: NDArray[np.uint32]) -> str:
    """COCO's text: from the fourth run on, the change from two back, five bits at a time."""
    values = runs.astype(np.int64)
    values[3:] -= runs[1:-2]
    shifted = values[:, None] >> _GROUP_SHIFTS
    more = (shifted < -16) | (shifted > 15)
    used = np.ones_like(more)
    used[:, 1:] = more[:, :-1]
    characters = ord("0") + (shifted & 31) + 32 * more
    return str(characters[used].astype(np.uint8).tobytes(), "ascii")


def decode_bounds(runs: NDArray[np.uint32], height: int) -> tuple[NDArray[np.bool_], int, int]:
    """Only the rectangle that holds the mask is ever written, not the frame's whole columns."""
    if len(runs) < 2:
        return np.zeros((0, 0), bool), 0, 0
    edges = np.cumsum(runs[: len(runs) & ~1], dtype=np.int64).reshape(-1, 2)
    columns = edges[:, :1] // height
    rows = edges - columns * height
    top, bottom = int(rows[:, 0].min()), int(rows[:, 1].max())
    if bottom > height:  # a run goes on in the next column
        top, bottom = 0, height
    left, right = int(columns[0, 0]), (int(edges[-1, 1]) - 1) // height + 1
    shape = (right - left, bottom - top)
    bounds = np.empty(edges.size + 2, np.int64)
    bounds[0], bounds[-1] = 0, shape[0] * shape[1]
    bounds[1:-1] = ((columns - left) * shape[1] + (rows - top)).ravel()
    inside = np.zeros(edges.size + 1, bool)
    inside[1::2] = True
    return inside.repeat(bounds[1:] - bounds[:-1]).reshape(shape).T, left, top


class Masks:
    """One for each object, each decoded when it is asked for. One that was not made is empty."""

    def __init__(self, masks: NDArray[Any], height: int, width: int, owner: object) -> None:
        self._masks, self._owner = masks, owner
        self.shape = (len(masks), height, width)

    def __len__(self) -> int:
        return self.shape[0]

    def __repr__(self) -> str:
        return f"Masks(shape={self.shape})"

    def runs(self, index: int) -> NDArray[np.uint32]:
        """COCO's run lengths, without a copy: column by column, background first."""
        address, count = self._masks.item(index)
        return view(address, (count,), np.uint32, self._owner)

    def rle(self, index: int) -> dict[str, Any]:
        """As pycocotools reads it."""
        runs, (_, height, width) = self.runs(index), self.shape
        counts = compress(runs if len(runs) else np.array([height * width], np.uint32))
        return {"size": [height, width], "counts": counts}

    @property
    def areas(self) -> NDArray[np.int64]:
        """In pixels, without decoding."""
        return np.array([self.runs(i)[1::2].sum() for i in range(len(self))], np.int64)

    def crop(self, index: int) -> tuple[NDArray[np.bool_], int, int]:
        """The smallest rectangle that holds the mask, and the x and y of its first pixel."""
        return decode_bounds(self.runs(index), self.shape[1])

    def _paint(self, index: int, canvas: NDArray[Any]) -> NDArray[Any]:
        pixels, x, y = self.crop(index)
        canvas[y : y + pixels.shape[0], x : x + pixels.shape[1]] = pixels
        return canvas

    def __getitem__(self, index: int) -> NDArray[np.bool_]:
        """(H, W), over the whole frame."""
        return self._paint(index, np.zeros(self.shape[1:], bool))

    def __iter__(self) -> Iterator[NDArray[np.bool_]]:
        return (self[index] for index in range(len(self)))

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> NDArray[Any]:
        """(N, H, W), as `numpy.asarray(masks)` gives."""
        stack = np.zeros(self.shape, bool if dtype is None else dtype)
        for index, canvas in enumerate(stack):
            self._paint(index, canvas)
        return stack
