"""Reads safetensors files into the engine's memory, a block of rows at a time."""

import json
import math
import posixpath
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from sampan import _core
from sampan.pretrained._network import Tensor
from sampan.pretrained._source import Source, library

_TYPES = {"F32": "<f4", "F16": "<f2", "BF16": "<u2", "F64": "<f8"}
_OLD_ENDINGS = {"gamma": "weight", "beta": "bias"}
_PICKLES = ("pytorch_model.bin", "pytorch_model.bin.index.json")
# Few enough rows for their transposition to stay in the processor's cache.
_BLOCK_ROWS = 128

PICKLE_ADVICE = "is a pickle, which could run any code when it is read; convert it to safetensors"


class _Entry(NamedTuple):
    path: Path
    dtype: str
    shape: tuple[int, ...]
    start: int


class Weights:
    """The tensors in one of a model's folders, by their names without `prefix`."""

    def __init__(self, source: Source, folder: str, prefix: str = "") -> None:
        self._source, self._folder = source, folder
        self._entries: dict[str, _Entry] = {}
        for file in self._files():
            for name, entry in self._index(file).items():
                stem, _, ending = name.removeprefix(f"{prefix}.").rpartition(".")
                self._entries[f"{stem}.{_OLD_ENDINGS.get(ending, ending)}"] = entry

    def __contains__(self, name: str) -> bool:
        return name in self._entries

    def read(self, name: str, tensor: Tensor) -> _core.Value:
        """Return a tensor's values in the layout of its parameter."""
        entry = self._checked(name, tensor)
        value = _core.Value.uninitialised(math.prod(tensor.shape))
        width = tensor.shape[-1]
        flat = value.view()
        rows = flat.reshape(width, -1).T if tensor.transposed else flat.reshape(-1, width)
        buffer = np.empty((min(_BLOCK_ROWS, len(rows)), width), _TYPES[entry.dtype])
        with open(entry.path, "rb") as file:
            file.seek(entry.start)
            for first in range(0, len(rows), _BLOCK_ROWS):
                block: Any = buffer[: len(rows) - first]
                if file.readinto(block) != block.nbytes:
                    raise self._source.error(f"{entry.path.name} is cut off")
                if entry.dtype == "BF16":
                    block = (block.astype(np.uint32) << 16).view(np.float32)
                rows[first : first + _BLOCK_ROWS] = block
        return value

    def _checked(self, name: str, tensor: Tensor) -> _Entry:
        title = f"the tensor {posixpath.join(self._folder, name)!r}"
        if (entry := self._entries.get(name)) is None:
            raise self._source.error(f"{title} is missing")
        if entry.shape != tensor.shape:
            raise self._source.error(
                f"{title} has the shape {entry.shape}, but the config needs {tensor.shape}"
            )
        if entry.dtype not in _TYPES:
            raise self._source.error(
                f"{title} is of the type {entry.dtype}, but must be one of {', '.join(_TYPES)}"
            )
        return entry

    def _files(self) -> list[str]:
        source = self._source
        whole = posixpath.join(self._folder, "model.safetensors")
        if source.has(whole):
            return [whole]
        if source.has(index := f"{whole}.index.json"):
            with source.interpreting(index):
                shards = sorted(set(source.json(index)["weight_map"].values()))
                return [posixpath.join(self._folder, shard) for shard in shards]
        for name in _PICKLES:
            if source.has(pickle := posixpath.join(self._folder, name)):
                raise source.error(f"it has no {whole}, and {pickle} {PICKLE_ADVICE}")
        raise source.error(f"it has no {whole}")

    def _index(self, name: str) -> dict[str, _Entry]:
        """The library verifies a file, but has no bfloat16 for NumPy and copies whole tensors."""
        path, safetensors = self._source.need(name), library("safetensors")
        with open(path, "rb") as file:
            start = file.read(8)
            try:
                with safetensors.safe_open(path, "numpy"):
                    length = int.from_bytes(start, "little")
            except safetensors.SafetensorError as error:
                raise self._source.error(f"{name} {_diagnosis(start, error)}") from None
            header = json.loads(file.read(length))
        header.pop("__metadata__", None)
        return {
            key: _Entry(path, one["dtype"], (*one["shape"],), 8 + length + one["data_offsets"][0])
            for key, one in header.items()
        }


def _diagnosis(start: bytes, error: Exception) -> str:
    if start.startswith((b"PK\x03\x04", b"\x80\x02", b"\x80\x04\x95")) and any(start[3:]):
        return PICKLE_ADVICE
    if start == b"version ":
        return "is a pointer of Git LFS, and not the weights; run git lfs pull"
    return f"is cut off or damaged ({error})"
