"""Results as files of text, pictures and video."""

import ctypes
import threading
from collections.abc import Sequence
from typing import Literal

from . import _abi as abi
from ._library import Handle, Resource, call, lib
from ._result import Result
from ._structs import PathLike, make


class Writer(Resource):
    """Writes what the command does. "drawing" needs a pipeline with `keep_frames`.

    With `folder`, each picture or video gets a file of its own there. No part of `inputs` is ever
    overwritten. Only `close` reports a failure to complete the file.
    """

    def __init__(
        self,
        path: PathLike,
        format: Literal["jsonl", "coco", "yolo", "mot", "points", "drawing"] = "jsonl",
        *,
        folder: bool = False,
        coco_categories: bool = False,
        scores: bool = False,
        inputs: Sequence[PathLike] = (),
    ) -> None:
        options = make(
            abi.WriterOptions,
            format=format,
            path=path,
            folder=folder,
            coco_categories=coco_categories,
            scores=scores,
            inputs=inputs or None,
            input_count=len(inputs) or None,
        )
        writer, close = ctypes.c_void_p(), lib.tiercel_writer_close
        call(lib.tiercel_writer_open, ctypes.byref(writer), ctypes.byref(options))
        self._handle = Handle(writer.value or 0, lambda address: close(address, None))
        self._lock = threading.Lock()

    def write(self, result: Result) -> None:
        with self._lock:
            call(lib.tiercel_writer_write, self._open(), ctypes.byref(result._frame))

    def flush(self) -> None:
        with self._lock:
            call(lib.tiercel_writer_flush, self._open())

    def close(self) -> None:
        with self._lock:
            handle, self._handle = self._handle, None
            if handle and handle.finalizer.detach():
                call(lib.tiercel_writer_close, handle)
