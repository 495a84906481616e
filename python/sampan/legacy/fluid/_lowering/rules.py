"""All the rules, and their use to find shapes while a program is built."""

from collections.abc import Mapping

from sampan.legacy.fluid._lowering import (  # noqa: F401
    arithmetic,
    axes,
    costs,
    images,
    recurrent,
    sequences,
    updates,
)
from sampan.legacy.fluid._lowering.builder import (
    RULES,
    Builder,
    Form,
    Symbol,
    UnknownRowsError,
    lower,
)
from sampan.legacy.fluid._operator import Operator

__all__ = ["RULES", "infer"]

# Stand-ins for a size that is not declared. What differs between their results is unknown too.
_STAND_INS = (96, 160)


def _lower_draft(
    op: Operator, inputs: Mapping[str, Form], stand_in: int, first_axis: int = 1
) -> dict[str, Symbol]:
    b = Builder(is_draft=True)
    b.current = op
    symbols = {}
    for name, form in inputs.items():
        shape = form.shape[:first_axis] + tuple(
            stand_in if n < 0 else n for n in form.shape[first_axis:]
        )
        symbols[name] = b.input(name, form._replace(shape=shape))
    lower(b, op, symbols)
    return {name: symbols[name] for name in op.output_arg_names if name in symbols}


def infer(op: Operator, inputs: Mapping[str, Form]) -> dict[str, Form]:
    """Return the forms of an op's results, given the declared forms of its inputs."""
    try:
        first = second = _lower_draft(op, inputs, _STAND_INS[0])
        if any(-1 in form.shape[1:] for form in inputs.values()):
            second = _lower_draft(op, inputs, _STAND_INS[1])
    except UnknownRowsError:
        first, second = (_lower_draft(op, inputs, size, first_axis=0) for size in _STAND_INS)
    return {
        name: Form(
            tuple(n if n == m else -1 for n, m in zip(y.shape, second[name].shape, strict=True)),
            y.dtype,
            y.has_rows,
            y.lod_level,
        )
        for name, y in first.items()
    }
