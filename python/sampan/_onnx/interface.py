"""The model's inputs and outputs, which have the batch as their first axis."""

from typing import Any

from sampan._onnx.graph import FLOAT, INT64, Port, Tensor, op, unique
from sampan._onnx.node import refusal
from sampan._onnx.value import Steps, Value, dense_form

Record = dict[str, Any]

_KINDS = {"dense": 0, "index": 1, "sparse_binary": 2, "sparse_float": 2}  # the engine's numbers


def data_type(record: Record) -> tuple[int, int, int]:
    """Return the kind, the level and the width that a data layer declares."""
    attrs = record.get("attrs") or {}
    kind, level = attrs.get("kind"), attrs.get("level") or 0
    if kind is None or level > 1:
        where = f" ({record['where']})" if record.get("where") else ""
        reason = "it holds nested sequences" if kind else "it has no declared type"
        raise refusal(f"data layer {record['name']!r}{where}", reason)
    return _KINDS[kind], level, 1 if kind == "index" else record["size"]


class Interface:
    """The ports by name. The layers' own names are taken, so that no derived name is one."""

    def __init__(self, taken: set[str]) -> None:
        self._taken = taken
        self.inputs: dict[str, Port] = {}
        self.outputs: dict[str, Port] = {}

    def receive(self, record: Record) -> Value:
        """Declare the inputs of a data layer."""
        name, kind, (_, level, size) = record["name"], record["attrs"]["kind"], data_type(record)
        last_axes: dict[str, list[int | str]] = {"index": [], "dense": [size]}
        shape = ["batch", *[f"{name}_steps"] * level, *last_axes.get(kind, [f"{name}_entries"])]
        given = {name: Port(Tensor(), FLOAT if kind == "dense" else INT64, shape)}
        if kind == "sparse_float":
            given[self._derived(name, "values")] = Port(Tensor(), FLOAT, shape)
        self.inputs |= given
        x, *values = (
            _steps_first(x.tensor, len(shape)) if level else x.tensor for x in given.values()
        )
        steps = Steps(Tensor(), op("Gather", op("Shape", x), 0)) if level else None
        if steps:
            self.inputs[self._derived(name, "lengths")] = Port(steps.lengths, INT64, ["batch"])
        if kind == "dense":
            return Value(x, (size,), steps)
        if kind == "index":
            return Value(op("Where", steps.live, x, 0) if steps else x, (), steps)
        entries = (op("Where", steps.mask, x, -1) if steps else x, values[0] if values else None)
        return Value(dense_form(*entries, size), (size,), steps, entries)

    def deliver(self, name: str, x: Value) -> None:
        """Declare the outputs of a layer. Padding comes out as zeros."""
        name = self._derived(name, "output") if name in self.inputs else name
        if x.steps is None:
            self.outputs[name] = x.port._replace(shape=["batch", *x.shape])
            return
        padded = _swapped(x.where(x.steps.live), 2 + len(x.shape))
        self.outputs[name] = Port(padded, x.port.element, ["batch", f"{name}_steps", *x.shape])
        self.outputs[self._derived(name, "lengths")] = Port(x.steps.lengths, INT64, ["batch"])

    def _derived(self, name: str, suffix: str) -> str:
        return unique(f"{name}_{suffix}", self._taken)


def _swapped(x: Tensor, rank: int) -> Tensor:
    return op("Transpose", x, perm=[1, 0, *range(2, rank)])


def _steps_first(x: Tensor, rank: int) -> Tensor:
    """Also give a step of padding to a batch that has none, since loops need one."""
    missing = op("Cast", op("Shape", x, start=1, end=2) < 1, to=INT64)
    return _swapped(op("Pad", x, missing * [int(i == rank + 1) for i in range(2 * rank)]), rank)
