"""Reading a value file."""

import os
from typing import IO, Any

from numpy.typing import NDArray

from sampan._base import files
from sampan._formats import archive

__all__ = ["loadParameterFile"]


def loadParameterFile(fn: files.Path | IO[Any]) -> NDArray[Any]:  # noqa: N802
    """Return the numbers in a value file, flat. Raises FormatError if it is damaged."""
    if isinstance(fn, str | bytes | os.PathLike):
        with open(files.path_name("loadParameterFile", fn), "rb") as stream:
            return loadParameterFile(stream)
    values: NDArray[Any] = archive.Source(fn).read_value_file("the parameter", None).items()
    return values
