"""Asking for the gradients of a loss."""

import functools
import operator
from collections.abc import Iterable
from typing import Any

from sampan._errors import ModelError, ModelTypeError
from sampan.legacy.fluid._coverage import missing_names
from sampan.legacy.fluid._lowering.rules import RULES
from sampan.legacy.fluid._operator import Operator, Role
from sampan.legacy.fluid._run.scans import with_scans
from sampan.legacy.fluid._types import numpy_type
from sampan.legacy.fluid.framework import Parameter, Variable

__all__ = ["append_backward"]

# A search chooses; the original has no gradient there either.
_CHOOSING = ("beam_search", "beam_search_decode")


def _names(items: Iterable[Any] | None) -> set[str]:
    return {item.name if isinstance(item, Variable) else item for item in items or ()}


def _union(sources: dict[str, int], names: Iterable[str]) -> int:
    return functools.reduce(operator.or_, (sources.get(name, 0) for name in names), 0)


def append_backward(
    loss: Variable,
    parameter_list: Iterable[Any] | None = None,
    no_grad_set: Iterable[Any] | None = None,
    callbacks: Any = None,
) -> list[tuple[Parameter, Variable]]:
    """Return the trainable parameters that the loss depends on, each with its `NAME@GRAD`."""
    if not isinstance(loss, Variable):
        raise ModelTypeError(f"the loss must be a Variable, but is {loss!r:.80}")
    program = loss.block.program
    block, variables = program.global_block(), {var.name: var for var in program.list_vars()}
    stopped = _names(no_grad_set) | {name for name, var in variables.items() if var.stop_gradient}
    candidates = {x.name for x in block.all_parameters() if x.trainable} - stopped
    if parameter_list:
        candidates &= _names(parameter_list)
    cut: set[str] = set()
    # A set is the bits of an integer, since each variable has one that may hold every parameter.
    bits: dict[Any, int] = {name: bit for bit, name in enumerate(candidates)}

    def follow(ops: Iterable[Operator], sources: dict[str, int]) -> None:
        """Note for each variable the parameters that reach it, or the op that is in their way."""
        for op in ops:
            reaching = _union(sources, op.input_arg_names)
            if op.type == "scan":
                step = op.attrs["step"]
                inner = sources | dict.fromkeys([*step.inputs, *step.memories], reaching)
                follow(step.ops, inner)
                reaching &= _union(inner, [*step.outputs, *step.updated])
            elif reaching and op.type not in RULES:
                reaching = 0 if op.type in _CHOOSING else 1 << bits.setdefault(op, len(bits))
            for name in op.output_arg_names:
                if reaching and name in stopped:
                    cut.add(name)
                passes = name not in stopped and numpy_type(variables[name].dtype).kind == "f"
                if not isinstance(variables[name], Parameter):
                    sources[name] = reaching if passes else 0

    sources = {name: 1 << bits[name] for name in candidates}
    follow(with_scans(block, [op for op in block.ops if op.role == Role.FORWARD]), sources)
    reached = {one for one, bit in bits.items() if sources.get(loss.name, 0) >> bit & 1}
    for blocking in reached - candidates:
        blocking.not_covered("a gradient through While, Switch or arrays; use a DynamicRNN")
    parameters = [x for x in block.all_parameters() if x.name in reached]
    if not parameters:
        raise ModelError(f"the loss {loss.name!r} depends on no trainable parameter")
    gradients = [
        block.create_var(f"{x.name}@GRAD", shape=x.shape, dtype=x.dtype) for x in parameters
    ]
    attrs = {"parameters": [x.name for x in parameters], "stopped": sorted(cut)}
    with program.in_role(Role.BACKWARD):
        block.append_op("backward", {"Loss": loss}, {"Gradients": gradients}, attrs)
    return list(zip(parameters, gradients, strict=True))


__getattr__ = missing_names(__name__)
