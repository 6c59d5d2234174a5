"""The results of files and cameras."""

from __future__ import annotations

import ctypes
import itertools
import os
import threading
from collections import deque
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, TypedDict

from . import _abi as abi
from ._errors import ArgumentError, StateError, exception
from ._frame import Matrix
from ._library import call, check, lib, persist
from ._result import Result
from ._structs import PathLike, Region, encode, make, refuse_unknown

if TYPE_CHECKING:
    from typing_extensions import Unpack

    from ._pipeline import Pipeline

_ENDED = abi.Event.names.index("ended")
_keys = itertools.count(1)


class SourceOptions(TypedDict, total=False):
    """docs/python.md gives their meanings and defaults."""

    name: str
    max_frames: int
    every: int
    loops: int
    frame_rate: float
    classes: Sequence[str]
    region: Region
    angle: float
    matrix: Matrix
    decoders: int
    software: bool
    realtime: bool


class _ResultPointer(ctypes.c_void_p):
    def __del__(self, library: Any = lib) -> None:
        if self.value:
            library.tiercel_result_release(self)


class Mailroom:
    """A pipeline has one queue of results. Whichever of its streams is waiting sorts them."""

    def __init__(self) -> None:
        self.inboxes: dict[int, deque[Result]] = {}  # of the streams that have sources
        self.littered = False  # a stream was closed before its sources had ended
        self._changed = threading.Condition()
        self._receiver: int | None = None  # the thread that is in the library
        # The library writes here, so that a result which arrives with Ctrl-C is sorted later.
        self._pointer, self._error = _ResultPointer(), abi.Error()

    def _receive(self, pipeline: Pipeline, seconds: float) -> bool:
        pointer, error = self._pointer, self._error
        if not pointer.value:
            status = lib.tiercel_pipeline_receive(
                pipeline._open(), ctypes.byref(pointer), seconds, ctypes.byref(error)
            )
            check(abi.OK if pointer.value else status, error)
        if not pointer.value:
            return False
        result = Result(pointer.value, pointer, pipeline.device.is_gpu)
        if result._frame.status != abi.OK:
            result.error = exception(error)
            result.error.source = result.source
        inbox = self.inboxes.get(result._frame.user)
        self._pointer = _ResultPointer()
        if inbox is not None:
            inbox.append(result)
        return True

    def wait(self, pipeline: Pipeline, inbox: deque[Result], seconds: float) -> bool:
        """Until some stream gets a result, or for the seconds. True if this thread sorted one."""
        me = threading.get_ident()
        try:
            with self._changed:
                if inbox:
                    return False
                if self._receiver not in (None, me):
                    self._changed.wait(seconds)
                    return False
                self._receiver = me
            return self._receive(pipeline, seconds)
        finally:
            if self._receiver == me:
                with self._changed:
                    self._receiver = None
                    self._changed.notify_all()

    def sweep(self, pipeline: Pipeline) -> None:
        """With no stream to sort them, what closed ones left would fill the pipeline for good."""
        while self.littered and not self.inboxes and self.wait(pipeline, deque(), 0.0):
            pass


class Stream:
    """Iterates over the results of some sources, in frame order within each, until all have ended.

    One thread at a time reads a stream; any may add, remove and close. Dropping it closes it.
    """

    def __init__(self, pipeline: Pipeline, keep_going: bool, events: bool) -> None:
        self._pipeline, self._keep_going, self._events = pipeline, keep_going, events
        self._sources: set[int] = set()
        self._adding = threading.Lock()  # a source may end before `add` has noted its id
        self._inbox: deque[Result] = deque()
        self._key, self._closed = next(_keys), False

    def add(self, source: PathLike, **options: Unpack[SourceOptions]) -> int:
        """A video, image, folder, .txt list or camera. Gives the `source_id` of its results."""
        if not isinstance(source, str | bytes | os.PathLike):
            raise TypeError(
                f"a source is a path, not {type(source).__name__}; arrays go to Pipeline.run or map"
            )
        refuse_unknown(options, SourceOptions)
        classes = options.get("classes")
        if isinstance(classes, str) or (classes is not None and not len(classes)):
            raise ArgumentError(f"classes is a list of names, not {classes!r}")
        count = None if classes is None else len(classes)
        struct = make(abi.SourceOptions, user=self._key, class_count=count, **options)
        source_id = ctypes.c_int64()
        with self._adding:
            if self._closed:
                raise StateError("the Stream is closed")
            self._pipeline._mailroom.inboxes[self._key] = self._inbox
            try:
                call(
                    lib.tiercel_pipeline_add_source,
                    self._pipeline._open(),
                    encode(source),
                    ctypes.byref(struct),
                    ctypes.byref(source_id),
                )
            finally:
                if source_id.value:
                    self._sources.add(source_id.value)
        if self._closed:  # by another thread, which may have missed this source
            self.close()
        return source_id.value

    def remove(self, source_id: int) -> None:
        """Stops reading a source. Frames already read still get results. It may have ended."""
        if source_id in self._sources:
            call(lib.tiercel_pipeline_remove_source, self._pipeline._open(), source_id)

    def _take(self) -> Result | None:
        try:
            result = self._inbox.popleft()
        except IndexError:
            return None
        event = result._frame.event
        if event == _ENDED:
            with self._adding:
                self._sources.discard(result.source_id)
                if not self._sources:
                    self._pipeline._mailroom.inboxes.pop(self._key, None)
        if result.error and not self._keep_going:
            raise result.error
        return result if self._events or result.error or not event else None

    def receive(self, timeout: float | None = None) -> Result | None:
        """The next result; or None once all sources have ended. Raises TimeoutError.

        Unlike iterating, this leaves the stream open after an exception.
        """
        result = None

        def attempt(seconds: float) -> bool:
            nonlocal result
            if self._sources:
                self._pipeline._mailroom.wait(self._pipeline, self._inbox, seconds)
            result = self._take()
            return result is not None or not self._sources

        if not persist(attempt, timeout):
            raise TimeoutError(f"no result within {timeout} s")
        return result

    def __iter__(self) -> Stream:
        return self

    def __next__(self) -> Result:
        try:
            result = self.receive()
        except BaseException:
            self.close()  # a traceback may live on, as in a notebook, and keep the sources going
            raise
        if result is None:
            raise StopIteration
        return result

    def close(self) -> None:
        """Stops the sources and discards their results. The pipeline stays open."""
        self._closed = True
        self._pipeline._mailroom.inboxes.pop(self._key, None)
        sources, self._sources = self._sources, set()
        self._inbox.clear()
        self._pipeline._mailroom.littered |= bool(sources)
        handle = self._pipeline._handle
        if handle and handle.finalizer.alive:
            for source_id in list(sources):
                lib.tiercel_pipeline_remove_source(handle, source_id, None)

    def __enter__(self) -> Stream:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def __del__(self) -> None:
        self.close()
