"""The first values of parameters."""

import contextlib
import math
from collections.abc import Iterator
from typing import Any

from sampan.legacy.fluid._coverage import missing_names
from sampan.legacy.fluid.framework import Block, Variable

__all__ = [
    "MSRA",
    "Constant",
    "ConstantInitializer",
    "Initializer",
    "MSRAInitializer",
    "Normal",
    "NormalInitializer",
    "TruncatedNormal",
    "TruncatedNormalInitializer",
    "Uniform",
    "UniformInitializer",
    "Xavier",
    "XavierInitializer",
    "init_on_cpu",
]


class Initializer:
    """Adds the op that gives a variable its first value."""

    def __call__(self, var: Variable, block: Block) -> None:
        """Add the op to a startup program's block."""
        kind, attrs = self._op(var)
        block.append_op(
            kind, {}, {"Out": var}, {"shape": var.shape, "dtype": int(var.dtype), **attrs}
        )

    def _op(self, var: Variable) -> tuple[str, dict[str, Any]]:
        raise NotImplementedError


class Constant(Initializer):
    """One number everywhere."""

    def __init__(self, value: float = 0.0, force_cpu: bool = False) -> None:
        self._value = float(value)

    def _op(self, var: Variable) -> tuple[str, dict[str, Any]]:
        return "fill_constant", {"value": self._value}


class Uniform(Initializer):
    """Uniform from `low` to `high`."""

    def __init__(self, low: float = -1.0, high: float = 1.0, seed: int = 0) -> None:
        self._attrs = {"min": float(low), "max": float(high), "seed": seed}

    def _op(self, var: Variable) -> tuple[str, dict[str, Any]]:
        return "uniform_random", self._attrs


class Normal(Initializer):
    """Normal, with the mean `loc` and the deviation `scale`."""

    _TYPE = "gaussian_random"

    def __init__(self, loc: float = 0.0, scale: float = 1.0, seed: int = 0) -> None:
        self._attrs = {"mean": float(loc), "std": float(scale), "seed": seed}

    def _op(self, var: Variable) -> tuple[str, dict[str, Any]]:
        return self._TYPE, self._attrs


class TruncatedNormal(Normal):
    """Normal, within two deviations of the mean."""

    _TYPE = "truncated_gaussian_random"


class Xavier(Initializer):
    """With the variance 2 / (fan_in + fan_out). The fans follow from the shape unless given."""

    def __init__(
        self,
        uniform: bool = True,
        fan_in: int | None = None,
        fan_out: int | None = None,
        seed: int = 0,
    ) -> None:
        self._uniform, self._fan_in, self._fan_out, self._seed = uniform, fan_in, fan_out, seed

    def _op(self, var: Variable) -> tuple[str, dict[str, Any]]:
        shape = var.shape
        fan_in, fan_out = shape[0], shape[-1]
        if len(shape) > 2:
            fan_in, fan_out = (n * math.prod(shape[2:]) for n in (shape[1], shape[0]))
        variance = 2 / self._fans(self._fan_in or fan_in, self._fan_out or fan_out)
        if self._uniform:
            limit = math.sqrt(3 * variance)
            return Uniform(-limit, limit, self._seed)._op(var)
        return Normal(0, math.sqrt(variance), self._seed)._op(var)

    def _fans(self, fan_in: int, fan_out: int) -> int:
        return fan_in + fan_out


class MSRA(Xavier):
    """With the variance 2 / fan_in."""

    def __init__(self, uniform: bool = True, fan_in: int | None = None, seed: int = 0) -> None:
        super().__init__(uniform, fan_in, seed=seed)

    def _fans(self, fan_in: int, fan_out: int) -> int:
        return fan_in


ConstantInitializer, UniformInitializer, NormalInitializer = Constant, Uniform, Normal
TruncatedNormalInitializer, XavierInitializer, MSRAInitializer = TruncatedNormal, Xavier, MSRA


@contextlib.contextmanager
def init_on_cpu() -> Iterator[None]:
    """Do nothing: values go to the device that reads them."""
    yield


__getattr__ = missing_names(__name__)
