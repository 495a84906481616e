"""A config's network as the jobs run it."""

import math
from collections.abc import Mapping

import numpy as np

from sampan import _core
from sampan._errors import ModelError
from sampan._graph.kinds import costs_among, objective_of
from sampan._runtime import flags
from sampan._runtime.network import Network
from sampan._step.stepper import Stepper
from sampan._step.strategy import Strategy, TrainingState, local_strategy
from sampan.legacy._config.network import require_fed_evaluators
from sampan.legacy._config.result import TrainerConfig
from sampan.legacy._jobs import log
from sampan.parameters import Parameters


class Model:
    """The network with its optimizer's settings.

    Attributes:
        costs: The outputs that are cost layers or functions of them.
        objective: Those, and the cost layers that no output depends on, which train unreported.
    """

    def __init__(self, config: TrainerConfig) -> None:
        self._topology = config._topology()
        self.description = self._topology._description()
        self.outputs: list[str] = self.description["outputs"]
        if not self.outputs:
            raise ModelError("the config has no outputs; end it with outputs(cost)")
        require_fed_evaluators(self.description)
        self.network = Network(self.description)
        self.costs = costs_among(self.outputs, self.network.layers)
        self.objective = objective_of(self.description, self.network.layers)
        wanted = [*self.outputs, *self.description["extra_outputs"], *self.network.printers]
        self.other_outputs = [name for name in dict.fromkeys(wanted) if name not in self.objective]
        self.settings = config._optimizer()._settings()

    def fresh_values(self) -> _core.ParameterSet:
        """Return the parameters with their initial values."""
        parameters = Parameters()
        parameters._adopt(self._topology, self.network)
        return parameters._values

    def stepper(self, values: _core.ParameterSet, local: bool | None = None) -> Stepper:
        """Return what trains `values`, locally or not; with None, what only runs them here."""
        core = _core.Trainer(self.network.core, values, self.objective, self.settings, flags.seed())
        if flags.get("prev_batch_state"):
            core.carry_state()
        state = TrainingState(self.network, values, core, self.settings)
        if local is None or local:
            strategy = local_strategy(state) if local else Strategy(state)
        else:
            from sampan.cluster import _modes

            strategy = _modes.connect(state)
        return Stepper(strategy, self.other_outputs)

    def cost_of(self, step: _core.TrainingStep) -> float:
        """Return the sum over a finished step's batch."""
        if self.costs and self.costs == self.objective:
            return step.accumulator().cost_per_sample() * step.accumulator().samples()
        return sum_of(step, dict.fromkeys(self.costs or self.outputs, 1.0))

    def trained(self) -> dict[str, int]:
        """Return the sizes of the parameters that are not static."""
        records = self.description["parameters"]
        return {r["name"]: math.prod(r["dims"]) for r in records if not r.get("is_static")}


def results_of(step: _core.TrainingStep) -> dict[str, _core.LayerResult]:
    """Return a step's outputs by name."""
    return dict(zip(step.output_names(), step.outputs(), strict=True))


def sum_of(step: _core.TrainingStep, factors: Mapping[str, float]) -> float:
    """Add up the real values of some of a step's outputs, each times its factor."""
    values = {name: result.value for name, result in results_of(step).items()}
    return sum(
        factor * float(value.items().sum(dtype=np.float64))
        for name, factor in factors.items()
        if (value := values[name]) is not None and not value.holds_ids
    )


class Totals:
    """The cost and the evaluators' counts over some batches, as a log line shows them."""

    def __init__(self, stepper: Stepper) -> None:
        self._core, self._network = stepper.core, stepper.network
        evaluators = self._network.description["evaluators"]
        self._writes_text = any(record["type"] == "seqtext_printer" for record in evaluators)
        self.accumulator = self._core.empty_accumulator()
        self.batches = 0
        self.samples = 0
        self._cost = 0.0

    def add(self, cost: float, size: int) -> None:
        """Count a batch that the engine has put in `accumulator`."""
        self.batches += 1
        self.samples += size
        self._cost += cost

    def add_counts(self, other: _core.MetricAccumulator) -> None:
        """Take in the counts of a batch whose text, if any, is already in its file."""
        if self._writes_text:
            counts, other = other.counts(), self._core.empty_accumulator()
            other.restore(counts)
        self.accumulator.merge(other)

    @property
    def cost(self) -> str:
        """The cost for each sample."""
        return f"{self._cost / max(self.samples, 1):g}"

    @property
    def evals(self) -> str:
        """The evaluators' results."""
        return log.evaluations(self._network, self.accumulator)


def log_merged(stepper: Stepper, test: Totals) -> None:
    """Have trainer 0 log the tests of all trainers as one. Each must call this."""
    merged = stepper.strategy.merge_test(test.accumulator)
    if stepper.strategy.rank == 0:
        log.info(f"distribute eval: {log.evaluations(stepper.network, merged)}")
