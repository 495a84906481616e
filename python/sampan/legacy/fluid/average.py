"""A running mean in plain Python."""

from typing import Any

from sampan._errors import ArgumentValueError
from sampan.legacy.fluid._coverage import missing_names

__all__ = ["WeightedAverage"]


class WeightedAverage:
    """The weighted mean of numbers or arrays."""

    def __init__(self) -> None:
        self.reset()

    def reset(self) -> None:
        """Forget what was added."""
        self.numerator: Any = None
        self.denominator: Any = None

    def add(self, value: Any, weight: Any) -> None:
        """Take one more value."""
        if self.numerator is None:
            self.numerator = self.denominator = 0
        self.numerator = self.numerator + value * weight
        self.denominator = self.denominator + weight

    def eval(self) -> Any:
        """Return the mean."""
        if self.numerator is None:
            raise ArgumentValueError("WeightedAverage.eval: nothing has been added")
        return self.numerator / self.denominator


__getattr__ = missing_names(__name__)
