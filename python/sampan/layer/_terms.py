"""Projections and operators: the terms that `mixed` adds up and `concat` joins."""

import math
from collections.abc import Callable, Sequence
from typing import Any

from sampan._base.checks import LARGEST_WHOLE
from sampan._errors import ModelTypeError, without_controls
from sampan._graph.builder import BiasAttr, Builder, ParamAttr
from sampan._graph.call import Call
from sampan._graph.layer import Holds, Layer
from sampan._graph.parameter import ZEROS, Normal
from sampan._graph.shapes import output_shape
from sampan.attr import ParameterAttribute


class Term(Call):
    """A projection or an operator. It becomes part of a network through `mixed` or `concat`."""

    _misuse = "; wrap a projection or an operator in layer.mixed(input=...)"

    def __init__(self, kind: str) -> None:
        super().__init__(kind)
        self.kind = kind
        # 0 if the term takes the size of its layer, or failing that `natural_size`.
        self.size = 0
        self.natural_size = 0
        self.attrs: dict[str, Any] = {}
        self._shape: Callable[[int], Sequence[int]] | None = None
        self._weight_options: dict[str, Any] = {}

    def weight(
        self,
        shape: Callable[[int], Sequence[int]],
        attr: object,
        *,
        omitted: Normal | None = None,
        smart: Normal | None = None,
    ) -> None:
        """Give the term a weight, whose shape is a function of the term's final size."""
        if attr is not None and not isinstance(attr, ParameterAttribute):
            raise self.wrong_type("param_attr", attr, "an attr.Param")
        self._shape = shape
        self._weight_options = {"attr": attr, "omitted": omitted, "smart": smart}

    def with_own_size(self) -> "Term":
        """Ask the engine for the size that the term's inputs and attributes give it."""
        record = self._entry(0, ["weight"] if self._shape else []) | {"where": self.where}
        self.size = math.prod(output_shape(record, self.inputs)[0])
        return self

    def join(self, build: Builder, size: int) -> dict[str, Any]:
        """Add the term's inputs and weight to a layer, and return its entry in the description."""
        for role, layer in zip(self.roles, self.inputs, strict=True):
            build.read(role, layer, Holds.ANY)
        offset = self.attrs.get("offset")
        if offset is not None and offset + size > self.inputs[0].size:
            raise build.error(
                f"{self!r} cannot take {size} columns from offset {offset} of "
                f"{self.inputs[0]._title()}"
            )
        weights = []
        if self._shape is None:
            build.weights.append(None)
        else:
            weights.append(build.weight(self._shape(size), **self._weight_options))
        return self._entry(size, weights)

    def _entry(self, size: int, weights: list[str]) -> dict[str, Any]:
        return {
            "type": self.kind,
            "size": size,
            "inputs": self.inputs,
            "roles": self.roles,
            "weights": weights,
            "attrs": self.attrs,
        }

    def __repr__(self) -> str:
        return without_controls(f"{self.kind} of '{self.inputs[0].full_name}' ({self.where})")


def _sized(kind: str, size: int | None) -> Term:
    term = Term(kind)
    term.size = 0 if size is None else term.whole("size", size, 0)
    return term


def full_matrix_projection(input: Layer, size: int = 0, param_attr: ParamAttr = None) -> Term:
    """x @ w, with w of shape (input.size, size). Size 0 means the size of the `mixed` layer."""
    term = _sized("full_matrix_projection", size)
    x = term.read("input", input)
    term.weight(lambda width: (x.size, width), param_attr)
    return term


def trans_full_matrix_projection(input: Layer, size: int = 0, param_attr: ParamAttr = None) -> Term:
    """x @ w.T, with w of shape (size, input.size), which lets it share an embedding's table."""
    term = _sized("trans_full_matrix_projection", size)
    x = term.read("input", input)
    term.weight(lambda width: (width, x.size), param_attr)
    return term


def table_projection(input: Layer, size: int = 0, param_attr: ParamAttr = None) -> Term:
    """For each id, that row of a table (input.size, size), as in `embedding`."""
    term = _sized("table_projection", size)
    ids = term.read("input", input, Holds.IDS)
    term.weight(lambda width: (ids.size, width), param_attr)
    return term


def identity_projection(input: Layer, offset: int | None = None, size: int | None = None) -> Term:
    """The input itself, or its columns from `offset` on.

    With an offset it takes as many columns as its layer is wide. If nothing else fixes that width,
    it takes `size` columns, or all the rest.
    """
    term = Term("identity_projection")
    x = term.read("input", input)
    if offset is None:
        term.size = x.size
    else:
        term.attrs["offset"] = offset = term.whole("offset", offset, 0, x.size - 1)
        term.natural_size = term.whole("size", size) if size else x.size - offset
    return term


def dotmul_projection(input: Layer, param_attr: ParamAttr = None) -> Term:
    """x * w, element by element, with w of shape (1, input.size)."""
    term = Term("dotmul_projection")
    term.size = term.read("input", input).size
    term.weight(lambda width: (1, width), param_attr)
    return term


def scaling_projection(input: Layer, param_attr: ParamAttr = None) -> Term:
    """w * x, where w is one trained number, of shape (1, 1)."""
    term = Term("scaling_projection")
    term.size = term.read("input", input).size
    term.weight(lambda _: (1, 1), param_attr)
    return term


def dotmul_operator(
    a: Layer | None = None, b: Layer | None = None, scale: float = 1, **kwargs: Layer
) -> Term:
    """scale * a * b, element by element. `x` and `y` are other names for `a` and `b`."""
    term = Term("dotmul_operator")
    operands = [term.read("a", kwargs.pop("x", a)), term.read("b", kwargs.pop("y", b))]
    if kwargs:
        raise term.error(f"there is no argument {next(iter(kwargs))!r}", ModelTypeError)
    term.need_equal_sizes(operands)
    term.size = operands[0].size
    term.attrs["scale"] = term.real("scale", scale)
    return term


def context_projection(
    input: Layer, context_len: int, context_start: int | None = None, padding_attr: BiasAttr = None
) -> Term:
    """For step t of a sequence, `context_len` steps side by side, from t + `context_start` on.

    The window is centred by default. Positions outside the sequence read trained rows that start
    at zero, one for each distance; with `padding_attr=False` they read zeros.

    The result is a sequence of size `context_len` * input.size.
    """
    term = Term("context_projection")
    x = term.read("input", input)
    term.need_level("input", x)
    length = term.whole("context_len", context_len)
    start = -(length - 1) // 2
    if context_start is not None:
        start = term.whole("context_start", context_start, -LARGEST_WHOLE)
    if padding_attr is not None and not isinstance(padding_attr, bool | ParameterAttribute):
        raise term.wrong_type("padding_attr", padding_attr, "True, False or an attr.Param")
    rows = max(0, -start) + max(0, start + length - 1)
    if rows and padding_attr is not False:
        attr = None if padding_attr is True else padding_attr
        term.weight(lambda _: (rows, x.size), attr, omitted=ZEROS)
    term.attrs.update(context_len=length, context_start=start)
    return term.with_own_size()
