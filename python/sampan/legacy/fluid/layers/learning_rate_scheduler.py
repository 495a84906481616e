"""Learning rates as functions of a counter that each run of the program advances."""

import itertools
import math
from collections.abc import Sequence

from sampan._errors import ModelError
from sampan.legacy.fluid._coverage import require_defaults
from sampan.legacy.fluid._helper import persistable
from sampan.legacy.fluid._operator import Role
from sampan.legacy.fluid.framework import Variable, default_main_program
from sampan.legacy.fluid.initializer import Constant
from sampan.legacy.fluid.layers import ops, tensor
from sampan.legacy.fluid.layers._fallback import any_layer

__all__ = ["cosine_decay", "exponential_decay", "noam_decay", "piecewise_decay", "polynomial_decay"]

_COUNTER = "@LR_DECAY_COUNTER@"
_RATE = "learning_rate"  # programs fetch it by this name, and the original's checkpoints have it


def _decay_step_counter(begin: int = 0) -> Variable:
    """Return the number of the run as a float, counted from `begin`, for a program's own schedule.

    As in the original, runs of a test copy count too.
    """
    return _step(begin, Role.FORWARD)


def _step(begin: int = 0, role: Role = Role.COUNTER) -> Variable:
    program = default_main_program()
    block = program.global_block()
    if not block.has_var(_COUNTER):
        counter = persistable(_COUNTER, [1], "int64", Constant(begin - 1))
        with program.in_role(role):
            block.append_op(
                "increment", {"X": counter}, {"Out": counter}, {"step": 1.0}, first=True
            )
    return tensor.cast(block.var(_COUNTER), "float32")


def _number(value: float) -> Variable:
    return tensor.fill_constant([1], "float32", value)


def _over(step: Variable, steps: float) -> Variable:
    # A true division, since floor(step * (1 / steps)) can fall short at a multiple.
    return ops.elementwise_div(step, _number(steps))


def exponential_decay(
    learning_rate: float, decay_steps: int, decay_rate: float, staircase: bool = False
) -> Variable:
    """Return rate * decay_rate ** (t / decay_steps). A staircase floors the exponent."""
    exponent = _over(_step(), decay_steps)
    return learning_rate * decay_rate ** (ops.floor(exponent) if staircase else exponent)


def piecewise_decay(boundaries: Sequence[float], values: Sequence[float]) -> Variable:
    """Return the value of the first boundary above t, or else the last value."""
    if len(values) != len(boundaries) + 1:
        raise ModelError(
            f"piecewise_decay: it has {len(boundaries)} boundaries and {len(values)} values, but "
            "needs one more value than boundaries"
        )
    step, ends = _step(), itertools.accumulate(boundaries, max)
    reached = [_number(1), *(tensor.cast(step >= end, "float32") for end in ends), _number(0)]
    pieces = zip(itertools.pairwise(reached), values, strict=True)
    rate = tensor.sums([(begun - ended) * value for (begun, ended), value in pieces])
    program = default_main_program()
    if program.global_block().has_var(_RATE):
        return rate
    with program.in_role(Role.COUNTER):
        return tensor.assign(rate, persistable(_RATE, [1], "float32", Constant()))


def noam_decay(d_model: int, warmup_steps: int, learning_rate: float = 1.0) -> Variable:
    """Return rate * min(1 / sqrt(t), t / warmup_steps ** 1.5) / sqrt(d_model), with t from 1."""
    step = _step(1)
    rate = ops.elementwise_min(step**-0.5, step * warmup_steps**-1.5)
    return rate * (learning_rate / math.sqrt(d_model))


def cosine_decay(learning_rate: float, step_each_epoch: int, epochs: int) -> Variable:
    """Return rate * (1 + cos(pi * epoch / epochs)) / 2."""
    epoch = ops.floor(_over(_step(), step_each_epoch))
    return (ops.cos(epoch * (math.pi / epochs)) + 1) * (learning_rate / 2)


def polynomial_decay(
    learning_rate: float,
    decay_steps: int,
    end_learning_rate: float = 1e-4,
    power: float = 1.0,
    cycle: bool = False,
) -> Variable:
    """Return (rate - end) * (1 - min(t / decay_steps, 1)) ** power + end."""
    require_defaults("polynomial_decay", cycle=cycle)
    left = ops.relu(1 - _over(_step(), decay_steps))
    return left**power * (learning_rate - end_learning_rate) + end_learning_rate


__getattr__ = any_layer(__name__)
