"""`np.load`, which once read any pickle. Arrays and plain containers still load by default."""

import contextlib
import os
from typing import Any

import numpy as np
from numpy.lib import format as npy

from sampan._base import pickles as _pickles
from sampan.legacy._python2 import pickles


def load(
    file: Any, mmap_mode: Any = None, allow_pickle: bool | None = None, *rest: Any, **options: Any
) -> Any:
    """Do `np.load`. With `allow_pickle` a pickle may run code, and with False none is read."""
    if allow_pickle is not None and not allow_pickle:
        return np.load(file, mmap_mode, False, *rest, **options)
    is_path = isinstance(file, (str, os.PathLike))
    with open(file, "rb") if is_path else contextlib.nullcontext(file) as stream:
        source = str(getattr(stream, "name", "np.load"))
        is_archive = _peek(stream).startswith(b"PK")
        if not is_archive and _reaches_pickle(stream):
            return _unpickle(stream, source, allow_pickle)
    if is_archive:
        return _Archive(file, source, allow_pickle)
    return np.load(file, mmap_mode, False, *rest, **options)


def _peek(stream: Any) -> Any:
    start = stream.tell()
    magic = stream.read(len(npy.MAGIC_PREFIX))
    stream.seek(start)
    return magic


def _reaches_pickle(stream: Any) -> bool:
    """Move to the pickle that a file is, or that holds its array's objects. Else do not move."""
    if _peek(stream) != npy.MAGIC_PREFIX:
        return True
    start = stream.tell()
    is_first = npy.read_magic(stream) == (1, 0)
    *_, dtype = (npy.read_array_header_1_0 if is_first else npy.read_array_header_2_0)(stream)
    if not dtype.hasobject:
        stream.seek(start)
    return dtype.hasobject


def _unpickle(stream: Any, source: str, allow_pickle: bool | None) -> Any:
    if allow_pickle:
        return pickles.load(stream)
    return _pickles.load_plain(stream, source, f"{_pickles.IF_TRUSTED} to np.load")


class _Archive(np.lib.npyio.NpzFile):
    def __init__(self, file: Any, source: str, allow_pickle: bool | None) -> None:
        super().__init__(file)
        self._source, self._trusted = source, allow_pickle

    def __getitem__(self, key: str) -> Any:
        members: Any = self.zip
        name = f"{key}.npy" if f"{key}.npy" in members.NameToInfo else key
        with members.open(name) as stream:
            if _peek(stream) == npy.MAGIC_PREFIX and _reaches_pickle(stream):
                return _unpickle(stream, f"{self._source}, {name}", self._trusted)
        return super().__getitem__(key)
