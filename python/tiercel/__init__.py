"""YOLO-family models on video, with the whole job on the GPU.

import tiercel

pipeline = tiercel.Pipeline("yolov8n-seg.onnx")
for result in pipeline.stream("video.mp4"):
    print(result.objects)
"""

from ._abi import VERSION as _VERSION
from ._batcher import Batcher, BatcherStats
from ._device import Device, probe
from ._engine import Engine, Tensor
from ._errors import (
    ArgumentError,
    DeviceError,
    Error,
    FileError,
    FormatError,
    LimitError,
    NumericError,
    OutOfMemoryError,
    StateError,
    UnsupportedError,
)
from ._frame import Frame
from ._masks import Masks
from ._model import Model, ModelInfo, ModelOptions
from ._objects import ClassScore, Object, Objects
from ._pipeline import Pipeline, Stats
from ._preprocess import Preprocessor, View
from ._result import PointSet, Result
from ._stream import SourceOptions, Stream
from ._ticket import Ticket
from ._tracking import Corners, Flow, PointFinder, Points, Track
from ._writer import Writer

__all__ = [
    "ArgumentError", "Batcher", "BatcherStats", "ClassScore", "Corners", "Device", "DeviceError",
    "Engine", "Error", "FileError", "Flow", "FormatError", "Frame", "LimitError", "Masks", "Model",
    "ModelInfo", "ModelOptions", "NumericError", "Object", "Objects", "OutOfMemoryError",
    "Pipeline", "PointFinder", "PointSet", "Points", "Preprocessor", "Result", "SourceOptions",
    "StateError", "Stats", "Stream", "Tensor", "Ticket", "Track", "UnsupportedError", "View",
    "Writer", "probe",
]  # fmt: skip

__version__ = ".".join(map(str, _VERSION))
