"""The walk over the lowered graph, and what a rule sees of its node."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, NoReturn

from sampan._errors import ModelError
from sampan._onnx.graph import Array
from sampan._onnx.value import Steps, Value

# A rule returns its node's output, or the first few of several.
Rule = Callable[["Node"], Value | list[Value]]

ROWLESS, BATCH = -1, 0  # domains; the others are those of scans


def refusal(title: str, reason: str) -> ModelError:
    """Return the error for a layer."""
    return ModelError(f"{title} cannot be exported to ONNX: {reason}")


@dataclass
class Lowered:
    """The engine's graph, and the values that have been translated, by their numbers."""

    rules: Mapping[str, Rule]
    nodes: list["Node"]
    values: dict[int, Value]
    rowless: set[int]

    def translate(self, domain: int) -> None:
        """Translate the nodes whose outputs lie in a domain and are not known yet."""
        for node in self.nodes:
            if max(node.domain, BATCH) != domain or node.outputs[0] in self.values:
                continue
            if node.name not in self.rules or (node.per_step and node.domain != ROWLESS):
                why = ", as it mixes samples or changes their number" if node.per_step else ""
                node.refuse(f"its op {node.name!r} has no translation{why}")
            if node.level > 1:
                node.refuse("it gives nested sequences")
            y = self.rules[node.name](node)
            self.values.update(zip(node.outputs, y if isinstance(y, list) else [y], strict=False))


@dataclass
class Node:
    """An op, the title of its layer, and the type of its first output."""

    graph: Lowered
    name: str
    attrs: dict[str, Any]
    inputs: list[int]  # -1 where an optional one is absent
    outputs: list[int]
    per_step: bool
    title: str
    holds_ids: bool
    width: int
    level: int
    domain: int

    @property
    def shape(self) -> tuple[int, ...]:
        """That of a flat row of the first output."""
        return () if self.holds_ids else (self.width,)

    def refuse(self, reason: str) -> NoReturn:
        """Raise the error that names this node's layer."""
        raise refusal(self.title, reason)

    def input(self, index: int = 0) -> Value:
        """Return an input as it is."""
        return self.graph.values[self.inputs[index]]

    def steps(self, index: int = 0) -> Steps:
        """Return the steps of an input that must be a sequence."""
        return self.input(index).steps or self.refuse("it needs a sequence")

    def array(self, index: int, otherwise: Array | None = None) -> Array:
        """Return the numbers of a parameter, or `otherwise` if that input is absent."""
        array = self.input(index).tensor.array if self.inputs[index] >= 0 else otherwise
        return self.refuse("its weights come from another layer") if array is None else array

    def operands(self) -> list[Value]:
        """Return the inputs that are present, for an op that pairs their rows."""
        present = [i for i in self.inputs if i >= 0]
        if len({self.graph.values[i].steps is None for i in set(present) - self.graph.rowless}) > 1:
            self.refuse("some of its inputs are sequences and some are not")
        return [self.graph.values[i] for i in present]
