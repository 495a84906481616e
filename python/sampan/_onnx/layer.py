"""The walk over a description, and what a rule sees of its layer."""

import dataclasses
from collections.abc import Callable, Mapping
from typing import Any, NoReturn

import numpy as np

from sampan._errors import ModelError
from sampan._onnx.activations import activate
from sampan._onnx.graph import Array, Graph
from sampan._onnx.value import Steps, Value, flattened

Record = dict[str, Any]
Rule = Callable[["Layer"], Value]


class Translation:
    """The state of one export."""

    def __init__(
        self, graph: Graph, rules: Mapping[str, Rule], value_of: Callable[[str], Array]
    ) -> None:
        self.graph = graph
        self.rules = rules
        self.value_of = value_of
        self.values: dict[str, Value] = {}
        self.group_outputs: dict[str, Value] = {}
        self.constants: dict[tuple[str, object], str] = {}

    def run(self, records: list[Record]) -> None:
        """Translate layers in order. Printers have no effect on outputs, and are left out."""
        for record in records:
            if record["type"] != "printer":
                self.graph.place = record["name"]
                layer = Layer(self, record)
                self.values[record["name"]] = layer.finish(layer.apply_rule())


class Layer:
    """A layer or a term of one, with its inputs and parameters."""

    def __init__(self, translation: Translation, record: Record, owner: "Layer | None" = None):
        self.translation = translation
        self.graph = translation.graph
        self.op = translation.graph.op
        self.record = {key: value for key, value in record.items() if value is not None}
        self.attrs = {k: v for k, v in self.record.get("attrs", {}).items() if v is not None}
        self.size: int = self.record.get("size", 0)
        self.inputs: list[str] = self.record.get("inputs", [])
        self._owner = owner
        self._bias: str | None = self.record.get("bias")

    def refuse(self, reason: str) -> NoReturn:
        """Raise the error that names this layer."""
        if self._owner:
            self._owner.refuse(f"in its {self.record['type']}, {reason}")
        where = f" ({self.record['where']})" if self.record.get("where") else ""
        raise ModelError(
            f"{self.record['type']} layer {self.record['name']!r}{where} "
            f"cannot be exported to ONNX: {reason}"
        )

    def apply_rule(self) -> Value:
        """Return the layer's output, before the bias and the activation."""
        rule = self.translation.rules.get(self.record["type"])
        if rule is None:
            self.refuse("this type has no translation")
        return rule(self)

    def finish(self, y: Value) -> Value:
        """Apply the bias, if the rule did not take it, the activation and dropout."""
        if (bias := self.bias()) is not None:
            y = flattened(self.graph, y)
            affine = y.affine and y.affine._replace(bias=bias)
            y = dataclasses.replace(y.like(self.op("Add", y.name, bias)), affine=affine)
        y = self.activated(y, self.record.get("act", "linear"))
        if rate := self.record.get("drop_rate"):
            y = dataclasses.replace(y.like(self.op("Mul", y.name, 1.0 - rate)), state=y.state)
        return y

    def activated(self, x: Value, name: str) -> Value:
        """Apply an activation."""
        if name == "sequence_softmax" and x.steps is None:
            self.refuse("SequenceSoftmax needs a sequence")
        return activate(self.graph, x, name)

    def terms(self) -> list["Layer"]:
        """Return the projections and operators."""
        return [Layer(self.translation, term, self) for term in self.record.get("terms", [])]

    def input(self, which: int | str = 0) -> Value:
        """Return an input as it is, by position or by role."""
        position = which if isinstance(which, int) else self.record["roles"].index(which)
        return self.translation.values[self.inputs[position]]

    def reals(self, which: int | str = 0) -> Value:
        """Return an input that must be rows or images."""
        if not (x := self.input(which)).shape:
            self.refuse("it needs vectors, but is given ids")
        return x

    def rows(self, which: int | str = 0) -> Value:
        """Return an input as rows."""
        return flattened(self.graph, self.reals(which))

    def ids(self, which: int | str = 0) -> Value:
        """Return an input that must be ids."""
        if (x := self.input(which)).shape:
            self.refuse("it needs ids, but is given vectors")
        return x

    def steps(self, which: int | str = 0) -> Steps:
        """Return the steps of an input that must be a sequence."""
        if (steps := self.input(which).steps) is None:
            self.refuse("it needs a sequence, but is given one row for each sample")
        return steps

    def aligned(self, *values: Value) -> None:
        """Refuse to combine sequences with single rows, which would broadcast."""
        if len({x.steps is None for x in values}) > 1:
            self.refuse("some of its inputs are sequences and some are not")

    def has_weight(self) -> bool:
        """Say whether the first weight exists."""
        return any(self.record.get("weights", [])[:1])

    def weight(self, index: int, *shape: int) -> Array:
        """Return the numbers of a weight, in a shape."""
        return self.translation.value_of(self.record["weights"][index]).reshape(shape)

    def matrix(self, index: int, width: int, zero_row: bool = False) -> str:
        """Return a weight as a constant that all its users share. Row -1 may be added zeros."""
        key = (self.record["weights"][index], (width, zero_row))
        if key not in self.translation.constants:
            values = self.weight(index, -1, width)
            self.translation.constants[key] = self.graph.constant(
                np.pad(values, ((0, 1), (0, 0))) if zero_row else values
            )
        return self.translation.constants[key]

    def bias(self) -> Array | None:
        """Take the bias, so that it is not added afterwards."""
        name, self._bias = self._bias, None
        return None if name is None else self.translation.value_of(name).ravel()

    def bias_or_zeros(self, size: int) -> Array:
        """Take the bias, or zeros if there is none."""
        bias = self.bias()
        return np.zeros(size, np.float32) if bias is None else bias
