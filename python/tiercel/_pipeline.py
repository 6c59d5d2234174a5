"""Frames in, objects out."""

from __future__ import annotations

import ctypes
import functools
import os
import threading
from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Literal

from . import _abi as abi
from ._arrays import AnyArray
from ._device import Device
from ._errors import ArgumentError, FormatError
from ._frame import Frame, Importer, PixelFormat, as_frame
from ._library import NOTICE, Resource, call, lib, open_handle, persist
from ._model import Model, ModelOptions, OpenModel, list_models
from ._result import Result
from ._stream import Mailroom, SourceOptions, Stream
from ._structs import PathLike, make, read
from ._ticket import Ticket, TicketPointer
from ._tracking import Points, Track

if TYPE_CHECKING:
    from typing_extensions import Unpack


@dataclass(frozen=True)
class Stats:
    """Counts since the pipeline was opened, as in tiercel_pipeline_stats."""

    frames: int
    objects: int
    batches: int
    errors: int
    dropped: int
    expected_frames: int
    input_wait_seconds: float
    device_wait_seconds: float
    output_wait_seconds: float
    read_seconds: float
    queue_seconds: float
    inference_seconds: float
    finish_seconds: float
    batch_fill: float
    queued_frames: int
    running_batches: int
    queued_results: int


def _read_result(from_gpu: bool, ticket: TicketPointer) -> Result:
    return Result(lib.tiercel_ticket_result(ticket), ticket, from_gpu)


class Pipeline(Resource):
    """Models on a device. Any number of threads may use it at once, and their frames are batched.

    Model options that are given here apply to each model that does not set them itself.
    """

    def __init__(
        self,
        models: PathLike | Model | Sequence[PathLike | Model] = (),
        *,
        device: str = "auto",
        precision: Literal["fp16", "fp32"] = "fp16",
        batch: int | None = None,
        threads: int | None = None,
        dense: bool = False,
        merge: Literal["greedynmm", "nmm", "nms", "none", "seams"] | None = None,
        merge_metric: Literal["ios", "iou"] | None = None,
        merge_threshold: float | None = None,
        track: bool | Track = False,
        points: bool | Points = False,
        keep_pixels: bool = False,
        keep_frames: bool = False,
        **options: Unpack[ModelOptions],
    ) -> None:
        opened = [OpenModel(model) for model in list_models(models, options)]
        track = Track() if track is True else track
        points = Points() if points is True else points
        struct = make(
            abi.PipelineOptions,
            models=[model.use() for model in opened] or None,
            model_count=len(opened) or None,
            device=device,
            threads=threads,
            precision=precision,
            batch=batch,
            dense=dense,
            merge=merge,
            merge_metric=merge_metric,
            merge_threshold=merge_threshold,
            keep_pixels=keep_pixels,
            keep_frames=keep_frames,
            events=True,  # they tell a stream that its sources have ended
            notice=NOTICE,
            track=track._struct() if track else None,
            points=points._struct() if points else None,
        )
        # Tickets whose arrays the device may still read, whether or not the caller has kept them.
        self._lent: deque[Ticket[Result]] = deque()
        self._lent_lock = threading.Lock()
        self._handle = open_handle("pipeline", ctypes.byref(struct), kept=self._lent)
        info = abi.DeviceInfo()
        call(lib.tiercel_pipeline_get_device, self._open(), ctypes.byref(info))
        self.device = read(Device, info)
        """The first of its devices, which takes the arrays."""
        self.models = [model.info for model in opened]
        self._importer, self._mailroom = Importer(self.device._gpu), Mailroom()

    def stream(
        self,
        sources: PathLike | Iterable[PathLike] = (),
        *,
        keep_going: bool = False,
        events: bool = False,
        **options: Unpack[SourceOptions],
    ) -> Stream:
        """Starts reading videos, images, folders, .txt lists or cameras, several at a time.

        With `keep_going`, a failure is not raised but comes as a result that has an `error`.
        """
        self._open()
        stream = Stream(self, keep_going, events)
        try:
            for source in [sources] if isinstance(sources, str | bytes | os.PathLike) else sources:
                stream.add(source, **options)
        except BaseException:
            stream.close()
            raise
        return stream

    def submit(
        self,
        frame: Frame | AnyArray,
        format: PixelFormat | None = None,
        *,
        timeout: float | None = None,
    ) -> Ticket[Result]:
        """Hands over an array, waiting only for room. Answers that lie unread take none.

        Host memory has been copied on return. An array on the GPU is read in place, after the work
        on its library's current stream: do not write to it until the ticket is done.
        """
        if isinstance(frame, str | os.PathLike):
            raise TypeError("a frame is an array; paths go to Pipeline.stream or run")
        self._open()
        self._mailroom.sweep(self)
        described = self._importer.describe(as_frame(frame, format))
        read_result = functools.partial(_read_result, self.device.is_gpu)
        ticket = Ticket(read_result, described.kept if described.in_place else None)
        arguments = ctypes.byref(described.struct), ctypes.byref(ticket._pointer)

        def attempt(seconds: float) -> bool:
            return call(lib.tiercel_pipeline_request, self._open(), *arguments, seconds) == abi.OK

        try:
            if not persist(attempt, timeout):
                raise TimeoutError(f"no room for the frame within {timeout} s")
        finally:
            if described.in_place and ticket._pointer:
                self._lent.append(ticket)
        with self._lent_lock:
            while self._lent and self._lent[0].done():
                self._lent.popleft()
        return ticket

    def run(self, frame: Frame | AnyArray | PathLike, format: PixelFormat | None = None) -> Result:
        """The result of one array or image file."""
        if not isinstance(frame, str | os.PathLike):
            return self.submit(frame, format).result()
        results = list(self.stream(frame, max_frames=2))
        if not results:
            raise FormatError(f"{os.fspath(frame)} holds no picture")
        if len(results) > 1:
            raise ArgumentError(f"{os.fspath(frame)} has several frames; use Pipeline.stream")
        return results[0]

    def map(
        self, frames: Iterable[Frame | AnyArray], format: PixelFormat | None = None
    ) -> Iterator[Result]:
        """The results of arrays, in their order. It reads ahead, to keep the device busy."""
        tickets: deque[Ticket[Result]] = deque()
        for frame in frames:
            tickets.append(self.submit(frame, format))
            while tickets and tickets[0].done():
                yield tickets.popleft().result()
        while tickets:
            yield tickets.popleft().result()

    def stats(self) -> Stats:
        stats = abi.PipelineStats()
        call(lib.tiercel_pipeline_get_stats, self._open(), ctypes.byref(stats))
        return read(Stats, stats)
