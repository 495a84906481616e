"""`Arguments` as the engine's batches, and its results as `Arguments`."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from sampan import _core
from sampan._errors import ArgumentTypeError, DataError
from sampan._runtime.network import Fields, Network, Record
from sampan._swig.arguments import Argument, Arguments
from sampan._swig.matrix import Entries, Matrix, are_offsets
from sampan._swig.vectors import IVector
from sampan.data_type import DataType


class Fed(NamedTuple):
    """A batch, with its number of samples."""

    batch: _core.Batch
    samples: int


def require_arguments(who: str, arguments: object) -> None:
    """Refuse anything but `Arguments`."""
    if not isinstance(arguments, Arguments):
        raise ArgumentTypeError(
            f"{who}: got a {type(arguments).__name__}, but needs Arguments, as from "
            "DataProviderConverter or Arguments.createArguments"
        )


def feed(
    who: str, arguments: Arguments, inputs: Sequence[str], layers: Mapping[str, Record]
) -> Fed:
    """Copy slot i for the i-th input. A slot that holds nothing feeds nothing."""
    require_arguments(who, arguments)
    if arguments.getSlotNum() != len(inputs):
        raise DataError(
            f"{who}: got {arguments.getSlotNum()} slot(s), but the network's inputs are, in this "
            f"order, {', '.join(inputs)}"
        )
    batch, counts = _core.Batch(), {}
    for name, slot in zip(inputs, arguments.slots, strict=True):
        if slot.value is not None or slot.ids is not None:
            counts[name] = _add(batch, layers[name], slot)
    if len(set(counts.values())) > 1:
        sizes = ", ".join(f"{name!r} has {count}" for name, count in counts.items())
        raise DataError(f"{who}: every slot must have as many samples, but {sizes}")
    if not any(counts.values()):
        raise DataError(f"{who}: the slots hold no samples")
    return Fed(batch, max(counts.values()))


def _add(batch: _core.Batch, layer: Record, slot: Argument) -> int:
    offsets = _offsets(layer["name"], slot)
    level, attrs = len(offsets), layer.get("attrs") or {}
    weights: Any = ()
    if slot.value is None:
        assert slot.ids is not None
        element, items = DataType.Index, slot.ids._read()
    elif isinstance(rows := slot.value._rows, Entries):
        binary = rows.values is None
        element = DataType.SparseNonValue if binary else DataType.SparseValue
        items, weights = rows.columns, () if binary else rows.values
        offsets.append(rows.starts)
    else:
        element, items = DataType.Dense, _as_images(layer["name"], rows, slot)
    extent = attrs.get("height") or 0, attrs.get("width") or 0
    described = _core.InputSpec(layer["name"], element, level, layer["size"], *extent)
    return batch.add_column(described, offsets, items, weights)


def _as_images(name: str, rows: NDArray[Any], slot: Argument) -> NDArray[Any]:
    if not (pixels := slot.height * slot.width):
        return rows
    if rows.shape[1] % pixels:
        raise DataError(
            f"data layer {name!r}: rows of {rows.shape[1]} numbers are not whole channels of the "
            f"frame, {slot.height} by {slot.width}"
        )
    return rows.reshape(len(rows), rows.shape[1] // pixels, slot.height, slot.width)


def _offsets(name: str, slot: Argument) -> list[NDArray[Any]]:
    """Return the levels as the engine counts them: each indexes the next."""
    given = [part._read() for part in (slot.starts, slot.inner_starts) if part is not None]
    for starts in given:
        if not are_offsets(starts, slot.rows()):
            raise DataError(
                f"data layer {name!r}: the start positions {starts} must begin at 0, never fall "
                f"and end at {slot.rows()}, the number of rows"
            )
    if slot.inner_starts is None:
        return given
    if slot.starts is None or not np.isin(given[0], given[1]).all():
        raise DataError(
            f"data layer {name!r}: a nested sequence needs sequence start positions, each of "
            "which is among its sub-sequence start positions"
        )
    outer, inner = given
    parts = slot.first_parts
    if parts is None or parts[-1] != len(inner) - 1 or not np.array_equal(inner[parts], outer):
        parts = np.append(np.searchsorted(inner, outer[:-1]), len(inner) - 1)
    return [parts, inner]


def slots_of(network: Network, results: Iterable[tuple[str, _core.LayerResult]]) -> list[Argument]:
    """Return a slot for each layer's result."""
    return [_slot_of(network, name, result) for name, result in results]


def _slot_of(network: Network, name: str, result: _core.LayerResult) -> Argument:
    first = result.value or result.ids
    slot = Argument() if first is None else Argument.of(first)
    if first is result.value and result.ids is None and result.prob is None:
        return slot
    fields = network.fields(name, result)
    value, ids, prob = fields["value"], fields["id"], fields["prob"]
    slot.value = None if value is None else Matrix(value)
    slot.ids = None if ids is None else IVector(ids.ravel())
    slot.prob = None if prob is None else Matrix(prob)
    if most := network.core.results_per_sample(name):
        tokens = result.classic_layout(most).ids
        assert tokens is not None
        slot.starts = Argument.of(tokens).starts
        slot.inner_starts = slot.first_parts = None
    return slot


def fields_of(slot: Argument) -> Fields:
    """Return a slot's `value`, `id` and `prob` as arrays, with None for those that it lacks."""
    return {
        "value": None if slot.value is None else slot.value.copyToNumpyMat(),
        "id": None if slot.ids is None else slot.ids.copyToNumpyArray(),
        "prob": None if slot.prob is None else slot.prob.copyToNumpyMat(),
    }


def holding(slots: list[Argument]) -> Arguments:
    """Return `Arguments` with these slots."""
    arguments = Arguments()
    arguments.slots = slots
    return arguments
