"""What Python assumes of a description that came from a file. The engine checks the rest."""

from collections.abc import Iterable, Iterator
from typing import Any

from sampan._runtime.network import Record

_LINKS = ("source", "outer", "boot_layer", "output")  # attributes that name a layer


def check(description: Record) -> None:
    """Raise one of the errors that `_model_file.interpreting` expects, if something is amiss."""
    layers = {_of(str, layer["name"]): layer for layer in _flat(description["layers"])}

    def known(names: Any) -> None:
        for name in _of(list, names):
            if name not in layers:
                raise ValueError(f"there is no layer {name!r}")

    known(description["inputs"])
    known(description["outputs"])
    if not description["outputs"]:
        raise ValueError("the network has no outputs")
    _of(dict, description.get("levels") or {})
    _of(list, description["parameters"])
    for layer in layers.values():
        kind, attrs = layer["type"], _of(dict, layer.get("attrs") or {})
        known(layer.get("inputs") or [])
        _count(layer.get("size") or 0)
        if kind in ("memory", "step_input", "group_output"):
            known([attrs[key] for key in _LINKS if attrs.get(key) is not None])
        if kind == "data":
            _count(layer["size"])
            _count(attrs.get("level") or 0)
        elif kind == "memory":
            known([attrs["source"]])
        elif kind == "beam_search":
            _count(attrs["beam_size"])
            _count(attrs.get("num_results_per_sample") or 0)
            _of(list, layer["step"])
        elif kind == "group_output":
            known([attrs["output"], layers[layer["inputs"][0]]["attrs"]["outputs"][0]])


def _flat(layers: Iterable[Record]) -> Iterator[Record]:
    for layer in _of(list, layers):
        yield layer
        yield from _flat(layer.get("step") or [])


def _of(kind: type, value: Any) -> Any:
    if type(value) is not kind:
        raise TypeError(f"found a {type(value).__name__} in place of a {kind.__name__}")
    return value


def _count(value: Any) -> None:
    if not 0 <= _of(int, value) < 2**63:
        raise ValueError(f"found {value} in place of a count")
