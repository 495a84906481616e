"""The counts of a network's evaluators over several batches."""

# ruff: noqa: N802

from sampan import _core
from sampan._errors import ArgumentValueError
from sampan._runtime.network import Network, show
from sampan._step.stepper import metrics_of
from sampan.legacy._jobs import log


class Evaluator:
    """Gathers the batches that `GradientMachine.eval` gives it. It prints as the log does."""

    def __init__(self, network: Network) -> None:
        self._network = network
        self.start()

    def start(self) -> None:
        """Forget the batches so far."""
        self._accumulator = _core.Run.empty_accumulator(self._network.core)

    def finish(self) -> None:
        """End a period. The results can be read before and after."""

    def toString(self) -> str:
        """Return `name=value ` for each result."""
        return log.evaluations(self._network, self._accumulator)

    __str__ = __repr__ = toString

    def getNames(self) -> list[str]:
        """Return the names of the results."""
        return list(metrics_of(self._accumulator))

    def getValue(self, name: str) -> float:
        """Return one result."""
        metrics = metrics_of(self._accumulator)
        if name not in metrics:
            raise ArgumentValueError(f"Evaluator: there is no result {name!r} in {list(metrics)}")
        return metrics[name]

    def _add(self, run: _core.Run, samples: int) -> None:
        show((run.evaluate(self._network.core, samples, self._accumulator), []))
