"""A network description as the engine runs it, and the engine's results as arrays."""

import json
import logging
import sys
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from sampan import _core
from sampan._errors import warn_once, without_controls
from sampan._runtime.diagnostics import with_clipping_printers

Record = dict[str, Any]
Fields = dict[str, NDArray[Any] | None]

REAL = np.dtype(f"f{_core.real_bytes}")

_logger = logging.getLogger("sampan")
if _logger.level == logging.NOTSET:
    _logger.setLevel(logging.INFO)


class Rows(NamedTuple):
    """Part of a layer's output: [rows, width] reals or [rows] ids, with up to two offset levels."""

    values: NDArray[Any]
    offsets: tuple[NDArray[np.int64], ...]


class Network:
    """The engine's network for a description, with its layers by full name."""

    def __init__(self, description: Record) -> None:
        self.description = description
        self.core = _core.Network(json.dumps(with_clipping_printers(description)))
        self.layers = {layer["name"]: layer for layer in _all_layers(description["layers"])}
        # Nothing reads a printer, so it runs only if it is asked for.
        self.printers = [name for name, layer in self.layers.items() if layer["type"] == "printer"]
        self.picks_images = any(map(_picks_images, self.layers.values()))

    def fields(self, name: str, result: _core.LayerResult) -> Fields:
        """Lay out a layer's result as the classic `value`, `id` and `prob` arrays."""
        parts = raw_parts(result.classic_layout(self.core.results_per_sample(name)))
        fields: Fields = dict.fromkeys(("value", "id", "prob"))
        fields.update({field: rows.values for field, rows in parts.items()})
        ids = fields["id"]
        if ids is not None and (ids.size == 0 or (ids.min() >= -(2**31) and ids.max() < 2**31)):
            fields["id"] = ids.astype(np.int32)
        return fields


def _picks_images(layer: Record) -> bool:
    """Tell whether a layer is told images' places in the batch, which a cut would change."""
    kind: str = layer["type"]
    return kind == "roi_pool" or (kind == "crop" and not (layer.get("attrs") or {}).get("axis"))


def _all_layers(layers: Iterable[Record]) -> Iterator[Record]:
    for layer in layers:
        yield layer
        yield from _all_layers(layer.get("step") or ())


def value_of(numbers: NDArray[Any]) -> _core.Value:
    """Copy a flat array into the engine's memory."""
    value = _core.Value.uninitialised(len(numbers))
    value.view()[:] = numbers
    return value


def raw_parts(result: _core.LayerResult) -> dict[str, Rows]:
    """Return those of `value`, `id` and `prob` that a layer has, as the engine holds them."""
    parts = {}
    for field, value in (("value", result.value), ("id", result.ids), ("prob", result.prob)):
        if value is not None:
            flat = field == "id" and value.width == 1
            items = value.items() if flat else value.items().reshape(value.rows, value.width)
            parts[field] = Rows(items, tuple(value.offsets()))
    return parts


def show(messages: tuple[list[str], list[str]]) -> None:
    """Pass on a run's printed lines and warnings."""
    lines, warnings = messages
    for line in map(without_controls, lines):
        if _logger.hasHandlers():
            _logger.info("%s", line)
        elif _logger.isEnabledFor(logging.INFO):
            # In one write, or the lines of ranks that share a terminal run into each other.
            print(f"{line}\n", end="", file=sys.stderr)
    for warning in warnings:
        warn_once(warning)
