"""Hands batches to the engine's converter, by the rules of `feeding`."""

import numbers
import reprlib
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from sampan import _core
from sampan._errors import ArgumentTypeError, DataError, DataKeyError, ModelError
from sampan._feed.columns import Input, add_column, as_columns
from sampan._runtime.network import Network, Record

Feeding = Mapping[str, int] | Sequence[str] | None
Samples = Iterable[Any] | Mapping[str, Any]

_ELEMENTS = ("dense", "sparse_binary", "sparse_float", "index")
_BARE_COLUMN = (
    "A sample is a tuple of columns: write (x,) for one column, and use batch(reader, size) to "
    "make batches"
)


class Feeder:
    """Converts batches for the data layers of a network."""

    def __init__(self, network: Network, feeding: Feeding) -> None:
        names = network.description["inputs"]
        self.inputs = {name: _input_of(network.layers[name]) for name in names}
        self._slots = [described.slot for described in self.inputs.values()]
        self.columns = _columns_of(names, feeding)

    def convert(self, data: Samples) -> _core.Batch | None:
        """Return a list of samples, or a dict of columns, as a batch; None if it has no samples."""
        if type(data) is not list:
            data = as_columns(data, self.inputs)
            if isinstance(data, Mapping):
                return self._convert_columns(data)
            if isinstance(data, str | bytes) or not _is_iterable(data):
                raise DataError(
                    f"the batch is {reprlib.repr(data)}, but must be a list of samples, or a dict "
                    "from data layer to column"
                )
        samples = data if isinstance(data, list) else list(data)
        if not samples:
            return None
        batch = _core.Batch()
        try:
            batch.add_samples(self._slots, self.columns, samples)
        except DataError as error:
            if self._is_bare_column(samples[0]):
                error.args = (f"{error}. {_BARE_COLUMN}",)
            raise
        return batch

    def empty(self) -> _core.Batch:
        """Return a batch of no samples."""
        batch = _core.Batch()
        batch.add_samples(self._slots, self.columns, [])
        return batch

    def _is_bare_column(self, sample: object) -> bool:
        """Tell whether a sample is plain numbers, though some data layer needs more than one."""
        if not isinstance(sample, list) and getattr(sample, "ndim", 0) != 1:
            return False
        items: Any = sample
        return all(isinstance(item, numbers.Number) for item in items) and any(
            one.level or (one.kind != "index" and one.dim > 1) for one in self.inputs.values()
        )

    def _convert_columns(self, columns: Mapping[str, Any]) -> _core.Batch | None:
        batch = _core.Batch()
        counts = {}
        for name, described in self.inputs.items():
            if name not in columns:
                raise DataKeyError(
                    f"data layer {name!r} is needed, but the batch has only the columns "
                    f"{list(columns)}"
                )
            counts[name] = add_column(batch, described, columns[name])
        if len(set(counts.values())) > 1:
            sizes = ", ".join(f"{name!r} has {count}" for name, count in counts.items())
            raise DataError(f"every column of a batch must have as many samples, but {sizes}")
        return batch if any(counts.values()) else None


def _is_iterable(data: object) -> bool:
    return isinstance(data, Iterable) or hasattr(data, "__getitem__")


def _input_of(layer: Record) -> Input:
    name, size, attrs = layer["name"], int(layer.get("size") or 0), layer.get("attrs") or {}
    kind, level = attrs.get("kind"), attrs.get("level") or 0
    if kind not in _ELEMENTS or level not in (0, 1, 2):
        raise ModelError(f"data layer {name!r} has no type; give it one from sampan.data_type")
    level, height, width = int(level), attrs.get("height") or 0, attrs.get("width") or 0
    slot = _core.InputSpec(name, _ELEMENTS.index(kind), level, size, height, width)
    return Input(name, kind, level, size, slot)


def _columns_of(names: list[str], feeding: Feeding) -> list[int]:
    if feeding is None:
        return list(range(len(names)))
    if isinstance(feeding, list | tuple):
        feeding = {name: column for column, name in enumerate(feeding)}
    if not isinstance(feeding, Mapping):
        raise ArgumentTypeError(
            f"feeding is {reprlib.repr(feeding)}, but must be a list of data layer names, a dict "
            "from name to column, or None"
        )
    for name in names:
        if name not in feeding:
            raise DataKeyError(
                f"data layer {name!r} is needed, but feeding names only {list(feeding)}"
            )
        column: Any = feeding[name]
        if not isinstance(column, numbers.Integral) or abs(int(column)) >= 2**63:
            raise ArgumentTypeError(
                f"feeding gives data layer {name!r} the column {column!r}, but a column is an "
                "integer position in the sample"
            )
    return [int(feeding[name]) for name in names]
