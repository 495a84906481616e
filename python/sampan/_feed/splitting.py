"""Cuts a long input into batches of bounded size."""

import itertools
import math
from collections.abc import Iterable, Iterator, Mapping, Sized
from typing import Any

import numpy as np
from numpy.typing import NDArray

from sampan._feed import arrow
from sampan._feed.columns import as_columns
from sampan._feed.feeder import Feeder, Samples
from sampan._feed.ragged import Ragged
from sampan._runtime.network import Network

_NUMBERS_PER_BATCH = 1 << 24  # in the outputs of all layers together
_MOST_SAMPLES = 4096


def split(
    data: Samples, network: Network, feeder: Feeder, batch_size: int | None
) -> Iterator[tuple[int, Samples]]:
    """Yield each batch with the index of its first sample.

    An input that is not as it should be passes whole, for the feeder to refuse.
    """
    if type(data) is list and len(data) == 1:
        yield 0, data
        return
    levels = {name: described.level for name, described in feeder.inputs.items()}
    data = as_columns(data, levels)
    if batch_size is None and network.picks_images:
        yield 0, data
        return
    if isinstance(data, Mapping):
        columns = {name: _sliceable(data[name]) for name in levels if name in data}
        counts = {_count(column) for column in columns.values()}
        count = counts.pop() if len(counts) == 1 and len(columns) == len(levels) else 0
        if count <= 1:
            yield 0, {**data, **columns}
            return
        for begin, end in _cuts(columns, levels, count, batch_size, network):
            yield begin, {name: column[begin:end] for name, column in columns.items()}
        return
    if isinstance(data, str | bytes) or not isinstance(data, Iterable) or _count(data) == 1:
        yield 0, data
        return
    samples, done = iter(data), 0
    while block := list(itertools.islice(samples, batch_size or _MOST_SAMPLES)):
        try:
            columns = {
                name: [sample[position] for sample in block]
                for (name, level), position in zip(levels.items(), feeder.columns, strict=True)
                if level and batch_size is None
            }
        except (TypeError, LookupError):
            columns = {}
        for begin, end in _cuts(columns, levels, len(block), batch_size, network):
            yield done + begin, block[begin:end]
        done += len(block)


def _steps_per_batch(network: Network) -> int:
    """Return how many steps, or flat samples, fit if every layer has a row for each."""
    width = 1
    for layer in network.layers.values():
        attrs = layer.get("attrs") or {}
        if layer["type"] != "data" or attrs.get("kind") == "dense":
            width += layer.get("size") or 0
        if layer["type"] == "beam_search":
            width += attrs["beam_size"] * sum(inner.get("size") or 0 for inner in layer["step"])
    fitting = max(1, _NUMBERS_PER_BATCH // width)
    # Threads take whole images, so a round number keeps them all busy.
    return fitting - fitting % min(8, 1 << (fitting.bit_length() - 1))


def _cuts(
    columns: Mapping[str, Any],
    levels: Mapping[str, int],
    count: int,
    batch_size: int | None,
    network: Network,
) -> Iterator[tuple[int, int]]:
    if batch_size is not None:
        yield from itertools.pairwise([*range(0, count, batch_size), count])
        return
    steps = np.ones(count, np.int64)
    for name, column in columns.items():
        if levels[name]:
            steps = np.maximum(steps, _steps(column, levels[name]))
    before = np.concatenate([[0], np.cumsum(steps)])
    begin, most_steps = 0, _steps_per_batch(network)
    while begin < count:
        fitting = int(np.searchsorted(before, before[begin] + most_steps, side="right")) - 1
        end = min(max(fitting, begin + 1), begin + _MOST_SAMPLES)
        yield begin, end
        begin = end


def _steps(column: Any, level: int) -> NDArray[Any]:
    """Return the number of steps in each sample of a column of sequences."""
    if isinstance(column, Ragged):
        offsets = list(column.offsets)
    elif arrow.is_array(column):
        offsets = arrow.unpack(column, "the batch")[1]
    elif isinstance(column, np.ndarray) and column.ndim > level:
        return np.full(1, math.prod(column.shape[1 : level + 1]))
    elif isinstance(column, list | np.ndarray):
        return np.array([_steps_in(cell, level) for cell in column])
    else:
        offsets = []
    if not offsets:
        return np.ones(1, np.int64)
    return np.diff(offsets[1][offsets[0]] if len(offsets) > 1 and level > 1 else offsets[0])


def _steps_in(cell: Any, level: int) -> int:
    count = _count(cell)
    return sum(map(_count, cell)) if level > 1 and count else count


def _sliceable(column: Any) -> Any:
    if hasattr(column, "tocsr"):
        return column.tocsr()
    if isinstance(column, Ragged | np.ndarray | str | bytes | Mapping) or arrow.is_array(column):
        return column
    if hasattr(column, "__array__"):
        return np.asarray(column)
    return list(column) if isinstance(column, Iterable) else column


def _count(items: Any) -> int:
    """Return a collection's length; 0 for anything else."""
    if isinstance(items, list):
        return len(items)
    if (shape := getattr(items, "shape", None)) is not None:
        return int(shape[0]) if shape else 0
    is_collection = isinstance(items, Sized) and not isinstance(items, str | bytes | Mapping)
    return len(items) if is_collection else 0
