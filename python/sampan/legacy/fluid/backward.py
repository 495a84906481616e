"""Asking for the gradients of a loss."""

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

    def follow(ops: Iterable[Operator], sources: dict[str, Any]) -> None:
        """Note for each variable the parameters that reach it, or the op that is in their way."""
        for op in ops:
            reaching = frozenset().union(*(sources.get(name, ()) for name in op.input_arg_names))
            if op.type == "scan":
                step = op.attrs["step"]
                inner = sources | dict.fromkeys([*step.inputs, *step.memories], reaching)
                follow(step.ops, inner)
                ends = (inner.get(name, ()) for name in [*step.outputs, *step.updated])
                reaching = frozenset().union(*ends)
                reaching &= frozenset().union(*(sources.get(x, ()) for x in op.input_arg_names))
            elif reaching and op.type not in RULES:
                reaching = frozenset([] if op.type in _CHOOSING else [op])
            for name in op.output_arg_names:
                if reaching and name in stopped:
                    cut.add(name)
                passes = name not in stopped and numpy_type(variables[name].dtype).kind == "f"
                if not isinstance(variables[name], Parameter):
                    sources[name] = reaching if passes else frozenset()

    sources: dict[str, Any] = {name: frozenset([name]) for name in candidates}
    follow(with_scans(block, [op for op in block.ops if op.role == Role.FORWARD]), sources)
    reached = sources.get(loss.name, frozenset())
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
