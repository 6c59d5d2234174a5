"""Arrays as the library's frames."""

import threading
from dataclasses import KW_ONLY, dataclass, replace
from typing import Literal, NamedTuple, TypeAlias

import numpy as np

from . import _abi as abi
from . import _cuda
from ._arrays import (
    AnyArray,
    Borrowed,
    borrow_from_gpu,
    borrow_from_host,
    gpu_of,
    require_place,
)
from ._errors import ArgumentError
from ._result import Result
from ._structs import Region, convert, make

PixelFormat: TypeAlias = Literal[
    "rgb", "bgr", "rgba", "bgra", "grey", "nv12", "nv21", "p010", "i420", "i422", "i444", "yuyv",
    "uyvy",
]  # fmt: skip
Matrix: TypeAlias = Literal["bt601", "bt709", "bt2020"]


@dataclass(frozen=True, eq=False)
class Frame:
    """An array with more said about it. Whatever takes one also takes the plain array."""

    pixels: AnyArray
    """8-bit samples as (H, W), (H, W, C) or (C, H, W); YUV as OpenCV stacks it, or its planes.

    A result of a pipeline with `keep_frames` stands for its frame, which stays on the device.
    """
    format: PixelFormat | None = None
    """By default grey, RGB or RGBA, by the number of channels. OpenCV's pictures are "bgr"."""
    _: KW_ONLY
    time: float = 0.0
    """Seconds, which come back in the result."""
    region: Region | None = None
    """Look only here. Results keep the whole frame's coordinates."""
    angle: float = 0.0
    """Degrees by which the region is turned clockwise."""
    matrix: Matrix | None = None
    full_range: bool = False


def as_frame(picture: Frame | AnyArray, format: PixelFormat | None = None) -> Frame:
    if not isinstance(picture, Frame):
        return Frame(picture, format)
    return replace(picture, format=format) if format and not picture.format else picture


# For each plane: by how much it is subsampled down and across, and its samples for each of those.
_FULL = (1, 1, 1)
_PLANES = {
    "rgb": [(1, 1, 3)],
    "bgr": [(1, 1, 3)],
    "rgba": [(1, 1, 4)],
    "bgra": [(1, 1, 4)],
    "grey": [_FULL],
    "yuyv": [(1, 2, 4)],
    "uyvy": [(1, 2, 4)],
    "nv12": [_FULL, (2, 2, 2)],
    "nv21": [_FULL, (2, 2, 2)],
    "p010": [_FULL, (2, 2, 2)],
    "i420": [_FULL, (2, 2, 1), (2, 2, 1)],
    "i422": [_FULL, (1, 2, 1), (1, 2, 1)],
    "i444": [_FULL] * 3,
    "planar_rgb": [_FULL] * 3,
}
_PICTURE = ("format", "memory", "width", "height", "planes", "pitches", "matrix", "full_range")
_BY_CHANNELS = {1: "grey", 3: "rgb", 4: "rgba"}


class _Scattered(ArgumentError):
    def __str__(self) -> str:
        return "the samples of a row do not follow each other; make the array contiguous"


def _channels_last(array: Borrowed) -> Borrowed:
    shape, strides = array.shape, array.strides
    if len(shape) == 2:
        return array._replace(shape=(*shape, 1), strides=(*strides, array.dtype.itemsize))
    if len(shape) != 3:
        raise ArgumentError(f"a frame is (H, W), (H, W, C) or (C, H, W), not {shape}")
    if shape[2] > 4 >= shape[0]:
        return array._replace(shape=(*shape[1:], shape[0]), strides=(*strides[1:], strides[0]))
    return array


def _split_channels(array: Borrowed) -> list[Borrowed]:
    one = array._replace(shape=(*array.shape[:2], 1))
    return [one._replace(address=one.address + i * one.strides[2]) for i in range(array.shape[2])]


def _split_stack(array: Borrowed, format: str) -> list[Borrowed]:
    """Planes that lie one below the other, each with as many samples in a row as the first."""
    rows, width, channels = array.shape
    layout = _PLANES[format]
    height = round(rows / sum(samples / (down * across) for down, across, samples in layout))
    planes, address = [], array.address
    for down, across, samples in layout:
        shape = (-(-height // down), -(-width // across) * samples, 1)
        if shape[1] != width and not array.is_packed():
            raise _Scattered
        pitch = array.strides[0] if shape[1] == width else shape[1] * array.dtype.itemsize
        strides = (pitch, *array.strides[1:])
        planes.append(array._replace(address=address, shape=shape, strides=strides))
        address += shape[0] * pitch
    if channels != 1 or sum(plane.shape[0] * plane.shape[1] for plane in planes) != rows * width:
        raise ArgumentError(f"{array.shape} is no stack of {format} planes; give them as a tuple")
    return planes


def _find_planes(arrays: list[Borrowed], format: str | None) -> tuple[str, list[Borrowed]]:
    planes = [_channels_last(array) for array in arrays]
    first, channels = planes[0], planes[0].shape[2]
    format = format or (_BY_CHANNELS.get(channels) if len(planes) == 1 else None)
    if not format:
        raise ArgumentError(f"name the format of a frame of {[array.shape for array in arrays]}")
    convert("format", abi.Format, format)
    if len(planes) == 1 and channels == 3 and not first.is_packed(1):
        planes = _split_channels(first)
    elif len(planes) == 1 and len(_PLANES[format]) > 1:
        planes = _split_stack(first, format)
    if len(planes) == 3 and format in ("rgb", "bgr"):
        return "planar_rgb", planes if format == "rgb" else planes[::-1]
    return format, planes


def _check_planes(format: str, planes: list[Borrowed]) -> None:
    """The library reads what the format and the size imply, so the arrays must hold just that."""
    height, width, _ = planes[0].shape
    dtype = np.dtype(np.uint16 if format == "p010" else np.uint8)
    if len(planes) != len(_PLANES[format]):
        raise ArgumentError(f"{format} has {len(_PLANES[format])} planes, not {len(planes)}")
    for plane, (down, across, samples) in zip(planes, _PLANES[format]):
        wanted = (-(-height // down), -(-width // across) * samples)
        found = (plane.shape[0], plane.shape[1] * plane.shape[2])
        if plane.dtype != dtype:
            raise ArgumentError(f"a frame in {format} holds {dtype}, not {plane.dtype}")
        if found != wanted:
            raise ArgumentError(
                f"a {width}x{height} frame in {format} has a plane of {wanted[0]} rows of "
                f"{wanted[1]} samples, not {found[0]} of {found[1]}"
            )
        if not plane.is_packed(1) or (
            found[0] > 1 and plane.strides[0] < found[1] * dtype.itemsize
        ):
            raise _Scattered


class Described(NamedTuple):
    struct: abi.Frame
    in_place: bool  # the library does not copy the pixels
    kept: object  # what must live for as long as the struct is in use


def _placement(frame: Frame) -> dict[str, object]:
    return {"time": frame.time, "region": frame.region, "angle": frame.angle}


def _describe_kept(frame: Frame, result: Result, gpu: int | None) -> Described:
    if not result._frame.device_frame:
        raise ArgumentError("a result holds its frame only if its pipeline has keep_frames")
    kept = result._frame.device_frame[0]
    require_place("the frame", _cuda.gpu_at(kept.planes[0]) if result._from_gpu else None, gpu)
    struct = make(abi.Frame, **_placement(frame))
    for name in _PICTURE:
        setattr(struct, name, getattr(kept, name))
    return Described(struct, True, result)


def _describe(frame: Frame, arrays: list[Borrowed], on_gpu: bool) -> Described:
    format, planes = _find_planes(arrays, frame.format)
    _check_planes(format, planes)
    struct = make(
        abi.Frame,
        format=format,
        memory="device" if on_gpu else None,
        width=planes[0].shape[1],
        height=planes[0].shape[0],
        matrix=frame.matrix,
        full_range=frame.full_range,
        **_placement(frame),
    )
    for index, plane in enumerate(planes):
        struct.planes[index] = plane.address
        struct.pitches[index] = plane.strides[0] if plane.shape[0] > 1 else 0
    return Described(struct, on_gpu, arrays)


def _parts(frame: Frame) -> list[AnyArray]:
    pixels = frame.pixels
    if isinstance(pixels, tuple) and pixels:
        return list(pixels)
    if getattr(pixels, "mode", None) in ("1", "P", "PA", "LA", "CMYK", "YCbCr"):
        return [pixels.convert("RGB")]  # as an array, this Pillow image would not hold its colours
    return [pixels]


def describe(frame: Frame, gpu: int | None, stream: int) -> Described:
    """For work on `gpu`, or the CPU. `stream` is made to wait for pixels that are on the GPU."""
    if isinstance(frame.pixels, Result):
        return _describe_kept(frame, frame.pixels, gpu)
    parts = _parts(frame)
    places = [gpu_of(part) for part in parts]
    if all(place is None for place in places):
        arrays = [borrow_from_host(part) for part in parts]
        try:
            return _describe(frame, arrays, False)
        except _Scattered:
            return _describe(frame, [borrow_from_host(a.owner.copy()) for a in arrays], False)
    for place in places:
        require_place("the frame", place, gpu)
    return _describe(frame, [borrow_from_gpu(part, stream) for part in parts], True)


class Importer:
    """Describes frames for work that runs on the library's own streams.

    The array's library makes a stream of ours wait for the pixels, and an event passes that on.
    """

    def __init__(self, gpu: int | None) -> None:
        self._gpu = gpu
        self._local = threading.local()  # so that no thread's frames wait for another's

    def _stream(self, gpu: int) -> int:
        if not hasattr(self._local, "stream"):
            self._local.stream = _cuda.create_stream(gpu)
        return int(self._local.stream.address)

    def describe(self, frame: Frame) -> Described:
        if self._gpu is None or all(gpu_of(part) is None for part in _parts(frame)):
            return describe(frame, self._gpu, 0)
        stream = self._stream(self._gpu)
        described = describe(frame, self._gpu, stream)
        event = _cuda.record(self._gpu, stream)
        described.struct.ready = event.address
        return described._replace(kept=(described.kept, event))
