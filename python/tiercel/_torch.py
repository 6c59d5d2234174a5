"""A PyTorch module as an engine's function."""

import importlib
from collections.abc import Callable, Sequence
from contextlib import nullcontext
from typing import Any

import numpy as np

from . import _abi as abi
from ._arrays import view
from ._errors import ArgumentError

Form = tuple[tuple[int, ...], np.dtype[Any]]


class _GpuMemory:
    def __init__(self, address: int, form: Form) -> None:
        self.__cuda_array_interface__ = {
            "version": 2,
            "data": (address, False),
            "shape": form[0],
            "typestr": form[1].str,
        }


def run_module(
    module: Callable[..., Any],
    gpu: int | None,
    batch: abi.Batch,
    inputs: Sequence[Form],
    outputs: Sequence[Form],
) -> None:
    """The module reads the batch's own memory, and on a GPU only enqueues on its stream."""
    torch = importlib.import_module("torch")

    def wrap(address: int, form: Form) -> Any:
        if gpu is None:
            return torch.from_numpy(view(address, *form, writable=True))
        return torch.as_tensor(_GpuMemory(address, form), device=f"cuda:{gpu}")

    def stream() -> Any:
        cuda = torch.cuda
        return cuda.ExternalStream(batch.stream, gpu) if batch.stream else cuda.default_stream(gpu)

    with torch.no_grad(), nullcontext() if gpu is None else torch.cuda.stream(stream()):
        given = module(*(wrap(at, form) for form, at in zip(inputs, batch.inputs)))
        results = given if isinstance(given, tuple | list) else [given]
        shapes, wanted = [tuple(result.shape) for result in results], [form[0] for form in outputs]
        if shapes != wanted:
            raise ArgumentError(f"the module gave the shapes {shapes}, not {wanted}")
        for result, form, at in zip(results, outputs, batch.outputs):
            wrap(at, form).copy_(result)
