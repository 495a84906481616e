"""The nodes of a network. Each holds what it depends on; there is no global graph."""

from __future__ import annotations

import enum
import itertools
import math
import numbers
from collections.abc import Callable, Sequence
from contextvars import ContextVar
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, TypeAlias

from sampan._errors import ModelError, without_controls
from sampan._graph import numpy_names

if TYPE_CHECKING:
    from numpy.typing import ArrayLike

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
OPERATIONS: dict[str, Callable[..., Layer]] = {}

Operand: TypeAlias = "Layer | float | ArrayLike"
Axis: TypeAlias = int | Sequence[int] | None


@dataclass(frozen=True)
class RowType:
    """What is known of a layer's output before the data arrives, to report mistakes early."""

    dims: tuple[int, ...] = ()
    level: int | None = None
    holds: Holds = Holds.ANY
    has_rows: bool = True  # unlike a parameter or a constant
    is_classic: bool = True  # no op gave it its axes

    @property
    def width(self) -> int:
        """The count of numbers in a row."""
        return math.prod(self.dims)


class Layer:
    """A node of a network, as the functions of `sampan.layer` return it.

    Layers have NumPy's operators and indexing, with the rows as axis 0: `+ - * / ** @`, `abs`,
    comparisons, `& | ~`, and `x[:, 2:5]`. `sampan.op` has the functions.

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
        # A model with this layer has these too.
        self._needs: list[Layer] = []
        # Evaluators and printers whose newest input this is.
        self._watchers: list[Layer | Evaluator] = []
        self._row = RowType()
        # Held here so that unpickling a layer imports them.
        self._operations = OPERATIONS
        # Makes masked arrays leave arithmetic to the layer. Ufuncs look only at the class.
        vars(self)["__array_ufunc__"] = None

    @property
    def type(self) -> InputType | None:
        """Another name for `data_type`."""
        return self.data_type

    @property
    def shape(self) -> tuple[int, ...]:
        """-1 for the rows, and then the axes of a row. A parameter has only its own axes."""
        if self._row.holds is Holds.IDS:
            return (-1,)
        return (-1, *self._row.dims) if self._row.has_rows else self._row.dims

    @property
    def ndim(self) -> int:
        """The number of axes, with that of the rows."""
        return len(self.shape)

    @property
    def T(self) -> Layer:  # noqa: N802
        """A parameter with its axes reversed."""
        return self.transpose()

    def reshape(self, *shape: int | Sequence[int]) -> Layer:
        """Give each row other axes, as in `x.reshape(-1, 3, 4)`. See `op.reshape`."""
        return self._operations["reshape"](self, *shape)

    def transpose(self, *axes: int | Sequence[int] | None) -> Layer:
        """Put the axes in another order, as in `x.transpose(0, 2, 1)`."""
        return self._operations["transpose"](self, *axes)

    def sum(self, axis: Axis = None, keepdims: bool = False) -> Layer:
        """The sum over one axis of a row, or several."""
        return self._operations["reduce"]("sum", self, axis, keepdims)

    def mean(self, axis: Axis = None, keepdims: bool = False) -> Layer:
        """The mean over one axis of a row, or several."""
        return self._operations["reduce"]("mean", self, axis, keepdims)

    def max(self, axis: Axis = None, keepdims: bool = False) -> Layer:
        """The maximum over one axis of a row, or several."""
        return self._operations["reduce"]("max", self, axis, keepdims)

    def min(self, axis: Axis = None, keepdims: bool = False) -> Layer:
        """The minimum over one axis of a row, or several."""
        return self._operations["reduce"]("min", self, axis, keepdims)

    def set_input(self, input: Layer) -> None:
        """Make a memory remember `input`, a layer of the same step."""
        raise ModelError(f"set_input is for memories, but was called on {self._title()}")

    def _finish(
        self, record: dict[str, Any], row: RowType, needs: list[Layer], parameters: list[Parameter]
    ) -> None:
        self._record, self._row, self._needs, self._parameters = record, row, needs, parameters
        self._serial = next_serial()

    def _stand_for(self, outer: Layer) -> None:
        """Make a step's argument look like the layer that it steps through."""
        self.layer_type, self.data_type, self._where = (
            outer.layer_type,
            outer.data_type,
            outer._where,
        )
        self.activation, self.num_filters = outer.activation, outer.num_filters

    def _add_need(self, other: Layer) -> None:
        self._needs.append(other)

    def _add_watcher(self, watcher: Layer | Evaluator) -> Callable[[], None]:
        """Return what undoes it."""
        self._watchers.append(watcher)
        return lambda: self._watchers.remove(watcher)

    def _title(self) -> str:
        return f"{self.layer_type} layer '{self.full_name}' (size {self.size}, {self._where})"

    def __repr__(self) -> str:
        return without_controls(f"<{self._title()}>")

    def __array_function__(self, function: Callable[..., Any], *_: object) -> Any:
        # NumPy would take the layer for one number, so that np.dot(a, b) would be a * b.
        if function.__name__ in ("shape", "ndim"):
            return getattr(self, function.__name__)
        raise numpy_names.refusal(function.__name__, self._title())

    def __array_ufunc__(self, ufunc: Any, method: str, *operands: object, **options: object) -> Any:
        name = ufunc.__name__ if method == "__call__" else f"{ufunc.__name__}.{method}"
        reflected = numpy_names.REFLECTED.get(name)
        # `array * layer` comes here as np.multiply(array, layer).
        if reflected and not options and not isinstance(operands[0], Layer):
            return getattr(self, reflected)(operands[0])
        raise numpy_names.refusal(name, self._title())

    def __add__(self, other: Operand) -> Layer:
        return self._operations["add"](self, other)

    def __radd__(self, other: Operand) -> Layer:
        return self._operations["add"](self, other)

    def __sub__(self, other: Operand) -> Layer:
        return self._operations["subtract"](self, other)

    def __rsub__(self, other: Operand) -> Layer:
        return self._operations["subtract"](other, self)

    def __mul__(self, other: Operand) -> Layer:
        return self._operations["multiply"](self, other)

    def __rmul__(self, other: Operand) -> Layer:
        return self._operations["multiply"](self, other)

    def __truediv__(self, other: Operand) -> Layer:
        return self._operations["divide"](self, other)

    def __rtruediv__(self, other: Operand) -> Layer:
        return self._operations["divide"](other, self)

    def __pow__(self, other: Operand) -> Layer:
        return self._operations["power"](self, other)

    def __rpow__(self, other: Operand) -> Layer:
        return self._operations["power"](other, self)

    def __matmul__(self, other: Operand) -> Layer:
        return self._operations["matmul"](self, other)

    def __rmatmul__(self, other: Operand) -> Layer:
        return self._operations["matmul"](other, self)

    def __and__(self, other: Operand) -> Layer:
        return self._operations["both"](self, other)

    def __rand__(self, other: Operand) -> Layer:
        return self._operations["both"](other, self)

    def __or__(self, other: Operand) -> Layer:
        return self._operations["either"](self, other)

    def __ror__(self, other: Operand) -> Layer:
        return self._operations["either"](other, self)

    def __pos__(self) -> Layer:
        return self

    def __neg__(self) -> Layer:
        return self._operations["multiply"](self, -1.0)

    def __abs__(self) -> Layer:
        return self._operations["abs"](self)

    def __invert__(self) -> Layer:
        return self._operations["negation"](self)

    def __lt__(self, other: Operand) -> Layer:
        return self._operations["less"](self, other)

    def __le__(self, other: Operand) -> Layer:
        return self._operations["less_equal"](self, other)

    def __gt__(self, other: Operand) -> Layer:
        return self._operations["less"](other, self)

    def __ge__(self, other: Operand) -> Layer:
        return self._operations["less_equal"](other, self)

    def __eq__(self, other: object) -> Any:
        return (
            self._operations["equality"](self, other, True)
            if _is_operand(other)
            else NotImplemented
        )

    def __ne__(self, other: object) -> Any:
        return (
            self._operations["equality"](self, other, False)
            if _is_operand(other)
            else NotImplemented
        )

    __hash__ = object.__hash__

    def __getitem__(self, key: object) -> Layer:
        return self._operations["index"](self, key)

    # Otherwise Python would iterate by indexing.
    __iter__ = None


def _is_operand(value: object) -> bool:
    return isinstance(value, Layer | numbers.Real | list) or hasattr(value, "__array__")


class GlobalBatchNorm(Layer):
    """The result of `batch_norm(use_global_stats=True)`, which static parameters freeze."""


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
