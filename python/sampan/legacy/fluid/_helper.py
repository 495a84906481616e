"""What every layer function does: naming its results and parameters, and appending its ops."""

import operator
from collections.abc import Iterable, Mapping
from typing import Any

from sampan._errors import ModelError, ModelTypeError
from sampan.legacy.fluid import unique_name
from sampan.legacy.fluid._lowering.rules import RULES
from sampan.legacy.fluid._types import VarType
from sampan.legacy.fluid.framework import (
    Parameter,
    Variable,
    default_main_program,
    default_startup_program,
)
from sampan.legacy.fluid.initializer import Constant, Initializer, Xavier
from sampan.legacy.fluid.param_attr import ParamAttr


def integers(who: str, values: Any, count: int | None = None) -> list[int]:
    """Return sizes as a list. One number stands for `count` equal ones, or for a list of one."""
    items = list(values) if isinstance(values, Iterable) else [values] * (count or 1)
    try:
        sizes = [
            operator.index(int(x) if isinstance(x, float) and x.is_integer() else x) for x in items
        ]
    except TypeError:
        raise ModelTypeError(
            f"{who}: sizes must be whole numbers that are known now, but got {values!r:.80}"
        ) from None
    if count and len(sizes) != count:
        raise ModelError(f"{who}: expected a number or {count} numbers, but got {values!r}")
    return sizes


def persistable(name: str, shape: Iterable[int], dtype: Any, initializer: Initializer) -> Variable:
    """Declare a variable of the scope, which the startup program gives its first value."""
    block = default_main_program().global_block()
    var = block.create_var(name, shape=shape, dtype=dtype, persistable=True, stop_gradient=True)
    _initialise(var, initializer)
    return var


def _initialise(var: Variable, initializer: Initializer) -> None:
    startup = default_startup_program().global_block()
    if not startup.has_var(var.name):
        initializer(startup.add(var), startup)


def as_param_attr(who: str, attr: Any) -> ParamAttr:
    """Take a name, an initialiser, a regulariser or True in place of a `ParamAttr`."""
    if isinstance(attr, ParamAttr):
        return attr
    if attr is None or attr is True:
        return ParamAttr()
    if isinstance(attr, str | Initializer):
        return ParamAttr(attr) if isinstance(attr, str) else ParamAttr(initializer=attr)
    if hasattr(attr, "regularization_coeff"):
        return ParamAttr(regularizer=attr)
    raise ModelTypeError(f"{who}: expected a ParamAttr, a name or an initialiser, not {attr!r:.80}")


class LayerHelper:
    """One call of a layer function, whose variables share a prefix."""

    def __init__(self, kind: str, name: str | None = None) -> None:
        self.kind, self.name = kind, name or unique_name.generate(kind)
        self.block = default_main_program().current_block()

    def variable(self, x: Any) -> Variable:
        """Return an argument that must be a variable."""
        if not isinstance(x, Variable):
            raise ModelTypeError(f"{self.kind}: its input must be a Variable, but is {x!r:.80}")
        return x

    def parameter(
        self,
        attr: Any,
        shape: Iterable[int],
        default: Initializer | None = None,
        is_bias: bool = False,
        dtype: Any = "float32",
    ) -> Variable:
        """Declare a parameter, or return the one that has its name."""
        attr = as_param_attr(self.kind, attr)
        name = attr.name or unique_name.generate(f"{self.name}.{'b' if is_bias else 'w'}")
        block = default_main_program().global_block()
        settings = attr.trainable, attr.learning_rate, attr.regularizer, attr.gradient_clip
        var = Parameter(block, name, integers(self.kind, shape), dtype, *settings)
        var.do_model_average = attr.do_model_average is not False
        known = block.vars.get(name)
        if known is not None and known.shape != var.shape:
            raise ModelError(
                f"{self.kind}: the shared parameter {name!r} has the shape {known.shape}, but this "
                f"layer needs {var.shape}"
            )
        _initialise(var, attr.initializer or default or (Constant() if is_bias else Xavier()))
        if not isinstance(known, Parameter):
            return block.add(var)
        # The first use gives the initialiser, and the last all other settings.
        vars(known).update(vars(var))
        return known

    def bias(self, attr: Any, shape: Iterable[int]) -> Variable | None:
        """Declare a bias, unless `attr` is False."""
        return None if attr is False else self.parameter(attr, shape, is_bias=True)

    def result(self, **settings: Any) -> Variable:
        """Declare the next temporary variable."""
        return self.block.create_var(unique_name.generate(f"{self.name}.tmp"), **settings)

    def array(self, dtype: Any) -> Variable:
        """Declare an array of tensors."""
        return self.block.create_var(f"{self.name}.out", dtype=dtype, type=VarType.LOD_TENSOR_ARRAY)

    def ops(
        self, kind: str, inputs: Mapping[str, Any], slots: str, /, **attrs: Any
    ) -> list[Variable]:
        """Append an op, and return a new variable for each of its output slots."""
        outputs = {slot: self.result() for slot in slots.split()}
        self.block.append_op(kind, inputs, outputs, attrs)
        return list(outputs.values())

    def op(
        self, kind: str, inputs: Mapping[str, Any], out: Variable | None = None, /, **attrs: Any
    ) -> Variable:
        """Append an op with one result, which goes into a new variable unless one is given."""
        out = self.result() if out is None else out
        slot = RULES[kind].gives[0] if kind in RULES else "Out"
        self.block.append_op(kind, inputs, {slot: out}, attrs)
        return out

    def add_bias(self, x: Variable, attr: Any, axis: int) -> Variable:
        """Add a bias along one axis, unless `attr` is False."""
        bias = self.bias(attr, [x.shape[axis]])
        return x if bias is None else self.op("elementwise_add", {"X": x, "Y": bias}, axis=axis)

    def activate(self, x: Variable, act: str | None) -> Variable:
        """Apply the activation of that name, if any."""
        if act is None:
            return x
        if act not in ACTIVATIONS:
            raise ModelError(
                f"{self.kind}: act is {act!r}, but must be None or one of {ACTIVATIONS}"
            )
        return self.op(act, {"X": x})


ACTIVATIONS = (
    "relu",
    "relu6",
    "sigmoid",
    "softmax",
    "softsign",
    "tanh",
    "abs",
    "cos",
    "exp",
    "floor",
    "log",
    "sqrt",
    "square",
    "sequence_softmax",
)
