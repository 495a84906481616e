"""Tells the engine where each tensor lies in a model's safetensors files."""

import json
import math
import os
import posixpath
from typing import NamedTuple

from sampan import _core
from sampan.pretrained._network import Tensor
from sampan.pretrained._source import Source, library

_TYPES = _core.ItemType.__members__
_OLD_ENDINGS = {"gamma": "weight", "beta": "bias"}
_PICKLES = ("pytorch_model.bin", "pytorch_model.bin.index.json")

PICKLE_ADVICE = "is a pickle, which could run any code when it is read; convert it to safetensors"


class _Entry(NamedTuple):
    file: _core.OpenFile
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

    def assign(self, name: str, tensor: Tensor, values: _core.ParameterSet, parameter: str) -> None:
        """Give a parameter the values of a tensor, which stay in the file until they are needed."""
        file, dtype, shape, start = self._checked(name, tensor)
        rows, width = math.prod(shape[:-1]), shape[-1]
        _core.set_in_file(
            values, parameter, file, start, _TYPES[dtype], rows, width, tensor.transposed
        )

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
        held = _core.OpenFile(os.fsencode(path))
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
            key: _Entry(held, one["dtype"], (*one["shape"],), 8 + length + one["data_offsets"][0])
            for key, one in header.items()
        }


def _diagnosis(start: bytes, error: Exception) -> str:
    if start.startswith((b"PK\x03\x04", b"\x80\x02", b"\x80\x04\x95")) and any(start[3:]):
        return PICKLE_ADVICE
    if start == b"version ":
        return "is a pointer of Git LFS, and not the weights; run git lfs pull"
    return f"is cut off or damaged ({error})"
