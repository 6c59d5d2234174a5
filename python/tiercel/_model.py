"""Models, and how a pipeline uses them."""

from __future__ import annotations

import ctypes
import os
from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Literal, TypedDict

from . import _abi as abi
from ._engine import Engine, prepare_for
from ._errors import ArgumentError
from ._library import NOTICE, Handle, call, lib, open_handle
from ._structs import PathLike, encode, make, or_zero, pair, read, refuse_unknown

if TYPE_CHECKING:
    from typing_extensions import Unpack


class ModelOptions(TypedDict, total=False):
    """docs/python.md gives their meanings and defaults."""

    confidence: float
    iou: float
    max_objects: int
    classes: Sequence[int | str]
    agnostic: bool
    masks: Literal["logits", "sigmoid", "off"]
    slice: Literal["auto"] | int | tuple[int, int]
    overlap: float
    full_frame: bool
    on_crops: bool
    size: int | tuple[int, int]
    engine: str
    family: str
    task: Literal["detect", "segment", "pose", "obb", "classify"]
    names: PathLike
    mean: tuple[float, float, float]
    std: tuple[float, float, float]


@dataclass(frozen=True)
class ModelInfo:
    path: str
    family: str
    task: str
    width: int
    height: int
    """Of the input; upper bounds when `dynamic`."""
    dynamic: bool
    end_to_end: bool
    coco_classes: bool
    names: list[str]
    keypoint_count: int
    engine: str


class Model:
    """A model file with options of its own, which go before a pipeline's. It can be pickled.

    An Engine may stand in for the file, but then it cannot.
    """

    def __init__(self, path: PathLike | Engine, **options: Unpack[ModelOptions]) -> None:
        refuse_unknown(options, ModelOptions)
        self.path = path if isinstance(path, Engine) else os.fspath(path)
        self.options = options

    def __repr__(self) -> str:
        words = [repr(self.path), *(f"{key}={value!r}" for key, value in self.options.items())]
        return f"Model({', '.join(words)})"

    def describe(self) -> ModelInfo:
        """Reads the file. It needs no device."""
        return OpenModel(self).info


def list_models(
    models: PathLike | Model | Sequence[PathLike | Model], shared: ModelOptions
) -> list[Model]:
    """Each with all of the options that apply to it."""
    refuse_unknown(shared, ModelOptions)
    given = [models] if isinstance(models, str | os.PathLike | Model) else models
    listed = [model if isinstance(model, Model) else Model(model) for model in given]
    return [Model(model.path, **(shared | model.options)) for model in listed]


def _open(model: Model) -> Handle:
    given = model.options
    prepare_for(given.get("engine"))
    size = given.get("size")
    width, height = (None, None) if size is None else pair("size", size)
    for name, levels in (("mean", given.get("mean")), ("std", given.get("std"))):
        if levels is not None and len(levels) != 3:
            raise ArgumentError(f"{name} takes 3 values, not {len(levels)}")
    options = make(
        abi.ModelOptions,
        family=given.get("family"),
        task=given.get("task"),
        names_path=given.get("names"),
        mean=given.get("mean"),
        std=given.get("std"),
        width=width,
        height=height,
        notice=NOTICE,
        engine=given.get("engine"),
    )
    if isinstance(model.path, Engine):
        made, engine = ctypes.c_void_p(), model.path._open()
        call(lib.tiercel_model_from_engine, ctypes.byref(made), engine, ctypes.byref(options))
        return Handle(made.value or 0, lib.tiercel_model_close)
    return open_handle("model", encode(model.path), ctypes.byref(options))


class OpenModel:
    def __init__(self, model: Model) -> None:
        self._options, self._handle = model.options, _open(model)
        info = abi.ModelInfo.from_address(lib.tiercel_model_describe(self._handle))
        names = [name.decode(errors="replace") for name in info.names[: info.class_count]]
        self.info = read(ModelInfo, info, task=info.task_name.decode(), names=names)

    def _class_ids(self, classes: Sequence[int | str]) -> list[int]:
        if isinstance(classes, str) or not len(classes):
            raise ArgumentError(f"classes is a list of names or numbers, not {classes!r}")
        ids = []
        for wanted in classes:
            if not isinstance(wanted, str):
                ids.append(wanted)
            elif wanted in self.info.names:
                ids += [i for i, name in enumerate(self.info.names) if name == wanted]
            else:
                raise ArgumentError(f"{self.info.path} has no class {wanted!r}")
        return ids

    def use(self) -> abi.ModelUse:
        """Valid for as long as this is."""
        given = self._options
        classes, slices = given.get("classes"), given.get("slice")
        ids = None if classes is None else self._class_ids(classes)
        width = height = None
        if slices == "auto":
            width = abi.SLICE_AUTO
        elif slices is not None:
            width, height = pair("slice", slices)
        return make(
            abi.ModelUse,
            model=self._handle.address,
            confidence=given.get("confidence"),
            iou=given.get("iou"),
            max_objects=given.get("max_objects"),
            classes=ids,
            class_count=ids and len(ids),
            agnostic=given.get("agnostic"),
            masks=given.get("masks"),
            slice_width=width,
            slice_height=height,
            overlap=or_zero(given.get("overlap")),
            no_full_frame=not given.get("full_frame", True),
            on_crops=given.get("on_crops"),
        )
