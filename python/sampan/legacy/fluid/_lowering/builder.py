"""Writing a network description, with what is known of each value before the data comes."""

import dataclasses
import json
import math
import sys
from collections.abc import Collection, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from sampan import _core
from sampan._errors import ModelNotImplementedError
from sampan._runtime.network import Record
from sampan.legacy.fluid._operator import Definitions, Operator
from sampan.legacy.fluid._types import FLOAT32, INT64, DType, Shape

RULES = Definitions()
rule = RULES.define

# Constants and tables of indices are part of the description.
LARGEST_CONSTANT = 1 << 24


class Form(NamedTuple):
    """All that lowering depends on of an input. Rows whose number may change count as -1."""

    shape: Shape
    dtype: DType
    has_rows: bool
    level: int = 0
    is_row_set: bool = False  # the gradient of a table, which stores only some of its rows
    samples: int = -1  # the number of its outermost sequences, if that is fixed


class UnknownRowsError(ModelNotImplementedError):
    """An op works along rows. It can be lowered if the number of samples is fixed."""


@dataclasses.dataclass(frozen=True, eq=False)
class Symbol:
    """A value of the description: the batch's rows, or a whole array such as a parameter.

    Attributes:
        level: The engine's levels of offsets. They outlast some ops after which Fluid has none, so
            that the engine still sees samples as independent; `shows_offsets` is then false.
        layout: Equal for values that are known to have the same offsets.
        depth: The number of scans around it.
        marks_empty: Fetched with no rows, it is [[-1]].
        samples: See `Form`.
    """

    builder: "Builder"
    layer: str
    shape: Shape
    dtype: DType = FLOAT32
    has_rows: bool = False
    holds_ids: bool = False
    level: int = 0
    shows_offsets: bool = True
    layout: str = ""
    depth: int = 0
    marks_empty: bool = False
    samples: int = -1

    @property
    def dims(self) -> Shape:
        """The axes of a row, or without rows all of them."""
        return self.shape[self.has_rows :]

    @property
    def width(self) -> int:
        """The count of numbers in those axes."""
        return math.prod(self.dims)

    @property
    def lod_level(self) -> int:
        """The levels of offsets that a program sees."""
        return self.level if self.shows_offsets else 0

    def but(self, **changes: Any) -> "Symbol":
        """Return the same value with other facts about it."""
        return dataclasses.replace(self, **changes)

    def affine(self, slope: float, intercept: float = 0) -> "Symbol":
        """Return slope * self + intercept."""
        return self.builder.op("affine", self, slope=slope, intercept=intercept)

    def __add__(self, other: "Symbol | float") -> "Symbol":
        if isinstance(other, Symbol):
            return self.builder.op("add", self, other)
        return self.affine(1, other)

    def __sub__(self, other: "Symbol") -> "Symbol":
        return self.builder.op("subtract", self, other)

    def __rsub__(self, other: float) -> "Symbol":
        return self.affine(-1, other)

    def __mul__(self, other: "Symbol | float") -> "Symbol":
        if isinstance(other, Symbol):
            return self.builder.op("multiply", self, other)
        return self.affine(other)

    def __truediv__(self, other: "Symbol") -> "Symbol":
        return self.builder.op("divide", self, other)


def per_sample(y: Symbol, level: int = 0) -> Symbol:
    """Describe a result with a row for each sequence of its input."""
    return y.but(shape=(-1 if level else y.samples, *y.dims), level=level, layout=y.layer)


@dataclasses.dataclass(eq=False)
class Group:
    """A scan whose step is being written."""

    record: Record
    statics: dict[str, Symbol] = dataclasses.field(default_factory=dict)


class Builder:
    """Collects layers, and the inputs that they read.

    Args:
        is_draft: Only shapes are wanted, from declared ones. Levels are then not binding.
        stopped: The variables through which no gradient passes.
        differentiates: Whether any gradient is wanted.
    """

    def __init__(
        self, is_draft: bool = False, stopped: Collection[str] = (), differentiates: bool = False
    ) -> None:
        self.is_draft, self.stopped, self.differentiates = is_draft, stopped, differentiates
        self.current = Operator("feed", {}, {})
        self.draws = False  # whether some layer works only in the engine's training mode
        self.layers: list[Record] = []
        self.records: dict[str, Record] = {}
        self.groups: list[Group] = []
        # By layer: the input that it is, and "rows", or for a row set "ids" or "stored".
        self.data: dict[str, tuple[str, str]] = {}
        self.parameters: dict[str, list[int]] = {}
        # By layer: the table and the row set, for results that are only some rows of a table.
        self.row_writes: dict[str, tuple[str, str]] = {}
        self.levels: dict[str, int] = {}  # of the layers that are read
        self._forms: dict[str, Form] = {}
        self._engine_dims: dict[str, Shape] = {}
        self._names: dict[str, int] = {}

    # Inputs. They enter the description when a layer reads them.

    def input(self, name: str, form: Form) -> Symbol:
        """Declare an input. All must be declared before any layer is added."""
        if 0 in form.shape[form.has_rows :]:
            self.current.refuse(f"{name!r} has the shape {form.shape}, with an empty axis")
        self._forms[name], self._names[name] = form, 1
        holds_ids = form.has_rows and form.dtype.kind in "iu"
        x = Symbol(self, name, form.shape, form.dtype, form.has_rows, holds_ids, form.level)
        return x.but(layout=name, samples=form.samples)

    def is_parameter(self, x: Symbol) -> bool:
        """Tell whether x is a whole input, which classic layers can take as a weight."""
        return x.layer in self._forms and not x.has_rows

    def weight(self, x: Symbol) -> str:
        """Return the name of the parameter that x is."""
        if not self.is_parameter(x):
            self.current.not_covered("it with weights that other ops compute")
        shape = self._forms[x.layer].shape
        self.parameters[x.layer] = list(shape) if len(shape) == 2 else [1, math.prod(shape)]
        return x.layer

    def row_set(self, x: Symbol) -> tuple[Symbol, Symbol] | None:
        """Return the ids and the stored rows of a table's gradient, unless that is dense."""
        if not (self.is_parameter(x) and self._forms[x.layer].is_row_set):
            return None
        ids = Symbol(self, f"{x.layer} ids", (-1, 1), INT64, True, True, layout=x.layer)
        rows = ids.but(layer=f"{x.layer} rows", shape=(-1, x.shape[1]), dtype=x.dtype)
        self._add_data(ids, x.layer, "ids")
        self._add_data(rows, x.layer, "stored")
        return ids, rows.but(holds_ids=False)

    def _add_data(self, x: Symbol, source: str, part: str) -> None:
        if x.layer not in self.data:
            self.data[x.layer] = source, part
            self.records[x.layer] = {"name": x.layer, "type": "data", "size": x.width}
            self.layers.append(self.records[x.layer])

    def name_of(self, x: Symbol, with_axes: bool = False) -> str:
        """Return the layer that gives x, if need be with its axes."""
        name = x.layer
        if self.is_parameter(x):
            shape = x.shape if len(x.shape) == 2 else (1, x.width)
            name = self.append("parameter", x.width, shape, weights=[self.weight(x)])
            self.records[name]["attrs"] = {"shape": shape}
        elif name in self._forms:
            self._add_data(x, name, "rows")
        self.levels.setdefault(name, x.level)
        if with_axes and not x.holds_ids and self._engine_dims.get(name) != x.dims:
            attrs = {"shape": [-1] * x.has_rows + list(x.dims)}
            name = self.append("op.reshape", x.width, x.dims, inputs=[name], attrs=attrs)
            self.levels[name] = x.level
        return name

    # Layers.

    def append(self, kind: str, size: int, dims: Shape | None = None, **fields: Any) -> str:
        """Add a record to the innermost step, and name it after the current op's result."""
        name = stem = self.current.result or self.current.type
        while name in self._names:
            self._names[stem] += 1
            name = f"{stem}~{self._names[stem]}"
        self._names[name] = 1
        record = {"name": name, "type": kind, "size": size, "where": self.current.where, **fields}
        self.records[name] = record
        (self.groups[-1].record["step"] if self.groups else self.layers).append(record)
        if dims is not None:
            self._engine_dims[name] = dims
        return name

    def op(
        self, name: str, /, *operands: "Symbol | float", dims: Shape | None = None, **attrs: Any
    ) -> Symbol:
        """Apply an op of the registry to numbers. Rows are paired one by one.

        The result has the rows of the first operand that has any. The engine gives its dims.
        """
        inputs = [self.reals(x) if isinstance(x, Symbol) else self.constant(x) for x in operands]
        leader = next((x for x in inputs if x.has_rows), inputs[0])
        inputs = [self.align(x, leader) if x.has_rows else x for x in inputs]
        dims = self._ask_dims(name, inputs, attrs) if dims is None else dims
        y = self.apply(name, inputs, dims, leader, **attrs)
        self._engine_dims[y.layer] = dims
        return y.but(dtype=inputs[0].dtype)

    def apply(
        self, name: str, inputs: Sequence[Symbol], dims: Shape, like: Symbol, /, **attrs: Any
    ) -> Symbol:
        """Apply an op of the registry to inputs as they are, for numbers in rows like these."""
        names = [self.name_of(x, with_axes=True) for x in inputs]
        return self._result(like, dims, f"op.{name}", inputs=names, attrs=attrs)

    def layer(
        self,
        kind: str,
        inputs: Mapping[str, Symbol],
        dims: Shape,
        weights: Sequence[Symbol] = (),
        bias: Symbol | None = None,
        fields: Mapping[str, Any] | None = None,
        **attrs: Any,
    ) -> Symbol:
        """Apply a classic layer to inputs by role. The result has the rows of the first."""
        return self._result(
            next(iter(inputs.values())),
            dims,
            kind,
            inputs=list(map(self.name_of, inputs.values())),
            roles=list(inputs),
            weights=list(map(self.weight, weights)),
            bias=bias and self.weight(bias),
            attrs=attrs,
            **fields or {},
        )

    def _result(self, like: Symbol, dims: Shape, kind: str, **fields: Any) -> Symbol:
        shape = (like.shape[0], *dims) if like.has_rows else dims or (1,)
        name = self.append(kind, math.prod(dims), **fields)
        return like.but(layer=name, shape=shape, holds_ids=False, marks_empty=False)

    def _ask_dims(self, name: str, inputs: list[Symbol], attrs: Mapping[str, Any]) -> Shape:
        stand_ins = [
            {
                "name": str(i),
                "type": "data",
                "size": x.width,
                "attrs": {"dims": x.dims, "rowless": not x.has_rows, "values": True, "level": 0},
            }
            for i, x in enumerate(inputs)
        ]
        record = {
            "name": self.current.result,
            "type": f"op.{name}",
            "where": self.current.where,
            "inputs": [one["name"] for one in stand_ins],
            "attrs": attrs,
        }
        return tuple(_core.output_shape(json.dumps({"layers": [*stand_ins, record]}))[0])

    def constant(self, values: Any) -> Symbol:
        """Return a whole array that the description holds itself."""
        array = np.atleast_1d(values)
        self.require_small(array.size)
        # JSON has no infinity, and the largest double stands for it.
        numbers = np.clip(array.astype(float), -sys.float_info.max, sys.float_info.max)
        attrs = {"shape": array.shape, "values": numbers.ravel().tolist()}
        name = self.append("op.constant", array.size, array.shape, attrs=attrs)
        return Symbol(self, name, array.shape)

    def require_small(self, count: int) -> None:
        """Refuse a constant or a table of indices before it is made."""
        if count > LARGEST_CONSTANT:
            self.current.refuse(f"it needs {count:,} constants; the limit is {LARGEST_CONSTANT:,}")

    # Changes of form.

    def reals(self, x: Symbol) -> Symbol:
        """Return x as numbers to compute with."""
        return self.apply("to_reals", [x], x.dims, x) if x.holds_ids else x

    def ids(self, x: Symbol) -> Symbol:
        """Return x as rows of ids."""
        if x.dtype.kind == "f":
            self.current.refuse(f"it needs integers, but {x.layer!r} is of {x.dtype}")
        if x.holds_ids:
            return x
        x = self.rows(x)
        return self.apply("to_ids", [x], x.dims, x).but(holds_ids=True)

    def rows(self, x: Symbol) -> Symbol:
        """Return x with its first axis as rows."""
        if x.has_rows:
            return x
        self._require_outside_scans()
        y = self.apply("to_rows", [x], x.shape[1:], x.but(has_rows=True))
        return y.but(layout=y.layer, level=0, depth=0, samples=-1)

    def whole(self, x: Symbol) -> Symbol:
        """Return x as one array, for an op that works along or moves its first axis."""
        if not x.has_rows:
            return x
        self._require_outside_scans()
        if x.shape[0] < 1:
            what = f"it along the rows of {x.layer!r}, whose number is not that of the samples"
            self.current.not_covered(what, UnknownRowsError)
        like = x.but(has_rows=False, level=0)
        return self.apply("from_rows", [self.reals(x)], x.shape, like, rows=x.shape[0])

    def _require_outside_scans(self) -> None:
        if self.groups:
            self.current.not_covered("it on a whole step of a DynamicRNN, only on each sample")

    def regroup(
        self, name: str, inputs: Sequence[Symbol], dims: Shape, level: int, /, **attrs: Any
    ) -> Symbol:
        """Apply an op that gives the numbers or ids of its first input other rows or offsets."""
        x = inputs[0]
        y = self.apply(name, inputs, dims, x, **attrs)
        facts = {"level": level, "layout": y.layer, "shows_offsets": True}
        facts["samples"] = x.samples if name in ("reshape_sequences", "drop_ids") else -1
        return y.but(shape=(-1, *dims), holds_ids=x.holds_ids, **facts)

    def align(self, x: Symbol, model: Symbol) -> Symbol:
        """Return x at the level of `model`, whose rows it is paired with."""
        return x if x.level == model.level else self.with_offsets_of(x, model)

    def with_offsets_of(self, x: Symbol, model: Symbol) -> Symbol:
        """Return the rows of x with the offsets of `model`."""
        if x.layout != model.layout and (x.level or model.level):
            x = self.regroup("with_offsets_of", [x, model], x.dims, model.level)
        return model.but(layer=x.layer, shape=x.shape, dtype=x.dtype, holds_ids=x.holds_ids)

    def without_offsets(self, x: Symbol) -> Symbol:
        """Return the rows of x as samples of their own."""
        x = self.rows(x)
        return self.regroup("reshape_rows", [x], x.dims, 0, width=x.width) if x.level else x

    def with_dims(self, x: Symbol, dims: Shape) -> Symbol:
        """Return the numbers of x with other axes in each row, or in the whole."""
        width = math.prod(dims)
        if x.has_rows and width != x.width:
            rows, rest = divmod(x.shape[0] * x.width, width)
            y = self.regroup("reshape_rows", [x], dims, 0, width=width)
            return y.but(shape=(rows if rows > 0 and not rest else -1, *dims))
        if width != x.width:
            self.current.refuse(f"it cannot give {x.layer!r}, of {x.shape}, the shape {dims}")
        return x.but(shape=(x.shape[0], *dims) if x.has_rows else dims or (1,))

    def sequence(self, x: Symbol) -> Symbol:
        """Return x, which must have offsets."""
        if self.is_draft:
            return self.rows(x).but(level=max(x.lod_level, 1), shows_offsets=True)
        if not x.lod_level:
            self.current.refuse(
                f"it needs sequences, but {x.layer!r} has no offsets. Feed a LoDTensor, as made by "
                "create_lod_tensor or DataFeeder"
            )
        return x

    def visible(self, x: Symbol) -> Symbol:
        """Return x as the innermost step sees it: an outer value is each sample's at every step."""
        for group in self.groups[x.depth :] if x.has_rows else ():
            if x.layer not in group.statics:
                plain = x if x.shows_offsets else self._outside(group, x)
                group.statics[x.layer] = self.enter(group, plain, "static")
            x = group.statics[x.layer].but(shape=(-1, *x.dims), dtype=x.dtype)
        return x

    def _outside(self, group: Group, x: Symbol) -> Symbol:
        """Drop hidden offsets just before a scan."""
        groups, self.groups = self.groups, self.groups[: self.groups.index(group)]
        plain = self.without_offsets(x)
        self.groups = groups
        return plain

    def enter(self, group: Group, x: Symbol, role: str) -> Symbol:
        """Carry a value into a scan from just outside, as an "in_link" or as "static"."""
        outer = self.name_of(x)
        group.record["inputs"].append(outer)
        group.record["roles"].append(role)
        groups, self.groups = self.groups, self.groups[: self.groups.index(group) + 1]
        attrs = {"outer": outer, "static": role == "static"}
        name = self.append("step_input", x.width, attrs=attrs)
        self.groups = groups
        level = x.level - (role == "in_link")
        layout = f"{x.layout} in {id(group)}"
        return x.but(
            layer=name,
            shape=(-1, *x.dims),
            level=level,
            layout=layout,
            depth=x.depth + 1,
            samples=-1,
        )

    def description(self, outputs: list[str], trained: Collection[str] = ()) -> Record:
        """Return all that was added."""
        parameters = [
            {"name": name, "dims": dims, "is_static": name not in trained}
            for name, dims in self.parameters.items()
        ]
        inputs = list(self.data)
        return {
            "layers": self.layers,
            "parameters": parameters,
            "inputs": inputs,
            "outputs": outputs,
        }


def lower(b: Builder, op: Operator, symbols: dict[str, Symbol]) -> None:
    """Add an op's layers, and note its results among the symbols."""

    def symbol_of(name: str) -> Symbol:
        return b.visible(symbols.get(name) or op.refuse(f"its input {name!r} has no value"))

    b.current = op
    call = (RULES.get(op.type) or op.not_covered("this op here")).bind(op)
    try:
        results = list(call(b, symbol_of))
    except (ArithmeticError, LookupError, TypeError, ValueError) as error:
        if type(error).__module__.startswith("sampan"):
            raise
        shapes = ", ".join(str(symbols[name].shape) for name in op.input_arg_names)
        op.refuse(f"its attributes do not fit its inputs of the shapes {shapes} ({error})")
    b.current = op
    for name, y in results:
        stops = name in b.stopped and y.dtype.kind == "f"
        symbols[name] = b.op("stop_gradient", y, dims=y.dims) if stops else y
