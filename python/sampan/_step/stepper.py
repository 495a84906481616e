"""The phases of a training step, which every way of training goes through."""

import contextlib
from collections.abc import Iterator, Sequence

from sampan import _core
from sampan._runtime.diagnostics import Diagnostics
from sampan._runtime.network import show
from sampan._step.latest_run import LatestRun
from sampan._step.strategy import Strategy


class Stepper:
    """Takes batches through forward, backward and update, locally or in a cluster.

    Args:
        strategy: Makes the updates.
        other_outputs: Layers to compute besides the costs.
    """

    def __init__(self, strategy: Strategy, other_outputs: Sequence[str] = ()) -> None:
        self.strategy = strategy
        self.core, self.network = strategy.core, strategy.state.network
        self.other_outputs = list(other_outputs)
        self.keeps_weights = False  # whether `latest` may be asked for layers after an update
        self._diagnostics = Diagnostics(self.network.description, strategy.state.settings)
        self.latest = LatestRun(strategy.state, self._diagnostics.layers)

    @contextlib.contextmanager
    def training(self, resumes: bool = False) -> Iterator[None]:
        """Enclose a run of passes, so that an error in it reaches the other trainers."""
        self.strategy.begin_training(resumes)
        try:
            yield
        except BaseException as error:
            self.strategy.end_training(error)
            raise
        self.strategy.end_training(None)

    def forward(
        self, batch: _core.Batch, training: bool, pass_id: int, number: int
    ) -> _core.TrainingStep:
        """Begin a step."""
        self.latest.record(None)  # its memory can serve the new step
        self.strategy.before_forward(batch, training)
        outputs = self.other_outputs + self.latest.wanted
        step = self.core.forward(batch, training, pass_id, number, outputs, self.strategy.rank)
        self.latest.record(step)
        show(step.take_messages())
        show((self._diagnostics.layer_lines(step), []))
        return step

    def backward(self, step: _core.TrainingStep) -> None:
        """Compute a training step's gradients and its metrics."""
        self.core.backward(step, self.strategy.on_gradient)
        show(step.take_messages())
        show((self._diagnostics.clipping_lines(step), []))

    def update(self, step: _core.TrainingStep, total: _core.MetricAccumulator) -> None:
        """End a training step, and count it in `total`."""
        weights = self.latest.weights_to_keep() if self.keeps_weights else None
        self.strategy.update(step, total)
        self.latest.record_update(weights)

    def test(
        self, batch: _core.Batch, number: int, total: _core.MetricAccumulator
    ) -> _core.TrainingStep:
        """Count a batch in `total` without training on it."""
        step = self.forward(batch, False, 0, number)
        self.core.evaluate(step, total)
        show(step.take_messages())
        return step


def metrics_of(accumulator: _core.MetricAccumulator) -> dict[str, float]:
    """Return the evaluators' results by name."""
    metrics: dict[str, float] = {}
    for name, value in accumulator.metrics():
        metrics.setdefault(name, value)  # of namesakes, the first is reported
    return metrics


def figures_of(accumulator: _core.MetricAccumulator) -> dict[str, float]:
    """Return the cost for each sample, as `cost`, and then the metrics."""
    cost = {"cost": accumulator.cost_per_sample()}
    return cost | metrics_of(accumulator) | cost
