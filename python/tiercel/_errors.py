"""One exception for each failing status of the C API."""

from . import _abi as abi


class Error(Exception):
    """A failure that the library reported."""

    source: str | None = None
    """The file or camera that it concerns, if it came from a stream."""


class ArgumentError(Error, ValueError):
    """An option or an array is not valid."""


class OutOfMemoryError(Error, MemoryError):
    """Host or GPU memory ran out."""


class FileError(Error, OSError):
    """A file or a camera could not be opened, read or written."""


class FormatError(Error):
    """A file is damaged, or of the wrong kind."""


class UnsupportedError(Error):
    """The input is valid, but this release or build cannot run it."""


class DeviceError(Error):
    """The GPU failed, or cannot be used."""


class NumericError(Error):
    """The network gave NaN or infinity."""


class LimitError(Error):
    """Something is larger than the library takes."""


class StateError(Error):
    """The call is not allowed now, as after closing."""


BY_STATUS = {
    -1: ArgumentError,
    -2: OutOfMemoryError,
    -3: FileError,
    -4: FormatError,
    -5: UnsupportedError,
    -6: DeviceError,
    -7: NumericError,
    -8: LimitError,
    -9: StateError,
}


def exception(error: abi.Error) -> Error:
    return BY_STATUS.get(error.status, Error)(error.message.decode(errors="replace"))
