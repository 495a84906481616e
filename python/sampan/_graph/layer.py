"""The nodes of a network. Each holds what it depends on; there is no global graph."""

from __future__ import annotations

import enum
import itertools
from collections.abc import Callable
from contextvars import ContextVar
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

from sampan._errors import ModelError, without_controls

if TYPE_CHECKING:
    from sampan._graph.parameter import Parameter
    from sampan.activation import Base
    from sampan.data_type import InputType

# The description's names for the constants of DataType.
DATA_KINDS = ("dense", "sparse_binary", "sparse_float", "index")

next_serial = itertools.count().__next__


class Holds(enum.Enum):
    """What a layer's rows are, or what a reader needs them to be."""

    VALUES = enum.auto()
    IDS = enum.auto()
    ANY = enum.auto()


@dataclass(eq=False)
class StepScope:
    """The layers that one call of a step function makes."""

    full_name: str
    enclosing: StepScope | None
    layers: list[Layer] = field(default_factory=list)
    # Set once the step function has returned.
    group: Layer | None = None


current_step: ContextVar[StepScope | None] = ContextVar("current_step", default=None)

# Arithmetic makes layers, which are built on this module, so `sampan.layer` fills this in.
OPERATIONS: dict[str, Callable[[Layer, object], Layer]] = {}


class Layer:
    """A node of a network, as the functions of `sampan.layer` return it.

    Layers can be added, subtracted and negated, and multiplied by a number or a layer of size 1.

    Attributes:
        name: The name given, or an automatic one.
        full_name: `name`, followed by `@group` for each enclosing recurrent group.
        layer_type: The kind of layer, such as 'data' or 'fc'.
        size: The width of a row, or the number of distinct ids.
        parents: The layers that this one reads.
        activation: The activation, or None for a kind of layer that has none.
        outputs: The names that `get_output` accepts.
        reverse: For recurrent layers, whether they run backwards; otherwise None.
        num_filters: An image's channels, or None.
        depth: A volume's depth, or 1.
        height: An image's height, or 0.
        width: An image's width, or 0.
        data_type: A data layer's `InputType`, or None. Also called `type`.
    """

    # Makes NumPy numbers leave arithmetic with a layer to the layer.
    __array_ufunc__ = None

    def __init__(self, layer_type: str, name: str, where: str, step: StepScope | None) -> None:
        self.name = name
        self.full_name = name if step is None else f"{name}@{step.full_name}"
        self.layer_type = layer_type
        self.size = 0
        self.parents: list[Layer] = []
        self.activation: Base | None = None
        self.outputs = ["default"]
        self.reverse: bool | None = None
        self.num_filters: int | None = None
        self.depth = 1
        self.height = 0
        self.width = 0
        self.data_type: InputType | None = None

        self._where = where
        self._step = step
        # The order of creation; None while the layer is still being built.
        self._serial: int | None = None
        # The entry in the description, with layers in the place of their names.
        self._record: dict[str, Any] = {}
        self._parameters: list[Parameter] = []
        self._asks_global_stats = False  # a batch norm with use_global_stats=True
        # A model with this layer has these too.
        self._needs: list[Layer] = []
        # Evaluators and printers whose newest input this is.
        self._watchers: list[Layer | Evaluator] = []
        # What is known before the data arrives, to report mistakes early.
        self._level: int | None = None
        self._holds = Holds.ANY
        # Held here so that unpickling a layer imports them.
        self._operations = OPERATIONS

    @property
    def type(self) -> InputType | None:
        """Another name for `data_type`."""
        return self.data_type

    def set_input(self, input: Layer) -> None:
        """Make a memory remember `input`, a layer of the same step."""
        raise ModelError(f"set_input is for memories, but was called on {self._title()}")

    def _title(self) -> str:
        return f"{self.layer_type} layer '{self.full_name}' (size {self.size}, {self._where})"

    def __repr__(self) -> str:
        return without_controls(f"<{self._title()}>")

    def __add__(self, other: Layer | float) -> Layer:
        return self._operations["add"](self, other)

    def __radd__(self, other: float) -> Layer:
        return self._operations["add"](self, other)

    def __sub__(self, other: Layer | float) -> Layer:
        return self._operations["subtract"](self, other)

    def __rsub__(self, other: float) -> Layer:
        return self._operations["subtract_from"](self, other)

    def __mul__(self, other: Layer | float) -> Layer:
        return self._operations["multiply"](self, other)

    def __rmul__(self, other: float) -> Layer:
        return self._operations["multiply"](self, other)

    def __neg__(self) -> Layer:
        return self._operations["multiply"](self, -1.0)


class Evaluator:
    """A registered evaluator. In `extra_layers`, it brings its inputs into the model.

    Attributes:
        name: The key of its metric, or the prefix of its keys.
        parents: The layers that it reads.
    """

    def __init__(self, record: dict[str, Any]) -> None:
        self.name: str = record["name"]
        self.parents: list[Layer] = record["inputs"]
        self._record = record
        self._serial = next_serial()

    def __repr__(self) -> str:
        kind, where = self._record["type"], self._record["where"]
        return without_controls(f"<{kind} evaluator '{self.name}' ({where})>")


def creation_order(node: Layer | Evaluator) -> int:
    """Return a key that sorts finished nodes from the oldest to the newest."""
    assert node._serial is not None
    return node._serial
