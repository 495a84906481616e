"""Ways to reduce the steps of a sequence, or a window of an image, to one value per column."""

from sampan._base.reprs import as_call
from sampan._errors import ModelError

__all__ = [
    "Avg",
    "BasePool",
    "CudnnAvg",
    "CudnnAvgInclPad",
    "CudnnMax",
    "Max",
    "MaxWithMask",
    "SquareRootN",
    "Sum",
]


class BasePool:
    """The base of all pooling types."""

    def __init__(self, name: str) -> None:
        self.name = name

    def __repr__(self) -> str:
        return as_call(self)


class Max(BasePool):
    """The largest value; with `output_max_index`, the index in the batch of the row that has it."""

    def __init__(self, output_max_index: bool | None = None) -> None:
        super().__init__("max")
        self.output_max_index = output_max_index


class MaxWithMask(BasePool):
    """Gives the same result as `Max`."""

    def __init__(self) -> None:
        super().__init__("max")


class CudnnMax(BasePool):
    """Gives the same result as `Max`, on any device."""

    def __init__(self) -> None:
        super().__init__("max")


class Avg(BasePool):
    """The sum of n values over n ('average'), over 1 ('sum') or over sqrt(n) ('squarerootn')."""

    STRATEGY_AVG = "average"
    STRATEGY_SUM = "sum"
    STRATEGY_SQROOTN = "squarerootn"

    def __init__(self, strategy: str = "average") -> None:
        if strategy not in (self.STRATEGY_AVG, self.STRATEGY_SUM, self.STRATEGY_SQROOTN):
            raise ModelError(
                f"pooling.Avg: strategy is {strategy!r}, but must be 'average', 'sum' or "
                "'squarerootn'"
            )
        super().__init__("average")
        self.strategy = strategy


class CudnnAvg(BasePool):
    """Gives the same result as `Avg`, on any device."""

    def __init__(self) -> None:
        super().__init__("average")


class CudnnAvgInclPad(BasePool):
    """The average over an image's window, counting its padding as zeros."""

    def __init__(self) -> None:
        super().__init__("average")


class Sum(Avg):
    """The sum of a sequence's steps."""

    def __init__(self) -> None:
        super().__init__(self.STRATEGY_SUM)


class SquareRootN(Avg):
    """The sum of a sequence's steps over the square root of their number."""

    def __init__(self) -> None:
        super().__init__(self.STRATEGY_SQROOTN)
