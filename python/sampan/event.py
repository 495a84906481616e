"""What a trainer tells its event handler, and the result of a test."""

from dataclasses import dataclass, field

from sampan._step.latest_run import LatestRun

__all__ = [
    "BeginIteration",
    "BeginPass",
    "EndForwardBackward",
    "EndIteration",
    "EndPass",
    "EndValidation",
    "StepResult",
    "TestResult",
]


@dataclass
class BeginPass:
    """A pass over the reader starts. Passes count from 0 in each `train` that does not resume."""

    pass_id: int


@dataclass
class BeginIteration:
    """A batch has been read. Batches count from 0 in each pass."""

    pass_id: int
    batch_id: int


@dataclass
class EndForwardBackward:
    """The gradients are ready for `Parameters.get_grad`; the update has not been made.

    `gm.getLayerOutputs(names)` gives the outputs of any layers for this batch.
    """

    pass_id: int
    batch_id: int
    gm: LatestRun = field(repr=False)


@dataclass
class EndIteration:
    """The update has been made. `cost` (for each sample) and `metrics` are from before it."""

    pass_id: int
    batch_id: int
    cost: float
    metrics: dict[str, float]
    gm: LatestRun = field(repr=False)


@dataclass
class EndPass:
    """A pass has ended. `metrics` pool the counts of all its batches."""

    pass_id: int
    metrics: dict[str, float]
    gm: LatestRun = field(repr=False)


@dataclass
class EndValidation:
    """`fit` has validated an epoch. `metrics` include the `cost`, if there is validation data."""

    pass_id: int
    metrics: dict[str, float]
    is_best: bool


@dataclass
class StepResult:
    """The cost for each sample, and the metrics, of the batch of `step`, from before the update."""

    cost: float
    metrics: dict[str, float]


@dataclass
class TestResult:
    """The cost for each sample, and the metrics, over all of a test's batches."""

    __test__ = False  # not a test case, whatever its name tells pytest

    cost: float
    metrics: dict[str, float]
