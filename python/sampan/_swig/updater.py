"""An optimizer for programs that write their own training loop."""

# ruff: noqa: N802, N803

from collections.abc import Callable
from typing import Any

from sampan import _core
from sampan._base.checks import wrong_type
from sampan._errors import ArgumentValueError, Error, warn_once
from sampan._step.strategy import rate_at, require_lazy_rows
from sampan._swig.buffers import PASS_TRAIN, Buffers, Parameter
from sampan._swig.vectors import size_of


class ParameterUpdater:
    """Applies an optimizer to a `GradientMachine`'s parameters, one at a time."""

    def __init__(
        self, settings: dict[str, Any], rate_function: Callable[[int], float] | None
    ) -> None:
        self._settings = settings
        if "clip_norm" in self._settings:
            raise ArgumentValueError(
                "ParameterUpdater: clip_norm needs all gradients at once; use trainer.SGD, or "
                "gradient_clipping_threshold"
            )
        self._rate_function = rate_function
        self._buffers: Buffers | None = None
        self._rules: dict[str, _core.ParameterOptimizer] = {}
        self._samples: int | None = None  # of the batch that has been started
        self._batches = 0
        self._raw_values: dict[str, _core.Value] | None = None  # while averages stand in

    @classmethod
    def createLocalUpdater(cls, config: Any) -> "ParameterUpdater":
        """Return an updater with the settings of an `OptimizationConfig`."""
        if not hasattr(config, "_optimizer"):
            accepted = "an OptimizationConfig; an optimizer has create_local_updater()"
            raise wrong_type("createLocalUpdater", "config", config, accepted)
        return cls(config._optimizer()._settings(), None)

    def init(self, gm: Any) -> None:
        """Start to train a machine's parameters."""
        buffers = getattr(gm, "_buffers", None)
        if not isinstance(buffers, Buffers):
            raise wrong_type("ParameterUpdater.init", "gm", gm, "a GradientMachine")
        require_lazy_rows(self._settings, any(c.sparse_update for c in buffers.configs.values()))
        rules = {
            name: _core.ParameterOptimizer(buffers.values, name, self._settings)
            for name, config in buffers.configs.items()
            if not config.is_static
        }
        self._buffers, self._rules, self._batches, self._raw_values = buffers, rules, 0, None
        for warning in (warning for rule in rules.values() for warning in rule.warnings()):
            warn_once(warning)
        self._for_each("init", _core.ParameterOptimizer.begin_training)

    def startPass(self) -> None:
        """Begin a pass."""
        self._started("startPass")

    def startBatch(self, batchSize: int) -> int:
        """Begin a batch of that many samples, and return the pass type for the machine."""
        self._started("startBatch")
        if self._raw_values is not None:
            raise Error("ParameterUpdater: startBatch was called between apply and restore")
        samples = size_of("ParameterUpdater.startBatch", batchSize)
        if (rate := rate_at(self._rate_function, self._batches)) is not None:
            for rule in self._rules.values():
                rule.set_rate(rate)
        self._samples = samples
        return PASS_TRAIN

    def update(self, param: Parameter) -> None:
        """Step a parameter along its gradient, and clear that. A static one is left alone."""
        buffers = self._started("update")
        if not isinstance(param, Parameter) or param._buffers is not buffers:
            raise ArgumentValueError(
                f"ParameterUpdater.update: {param!r} is not a parameter of the machine that init "
                "was given"
            )
        if self._samples is None or self._raw_values is not None:
            raise Error(
                "ParameterUpdater: update belongs between startBatch and finishBatch, and not "
                "between apply and restore"
            )
        name = param.getName()
        gradient = buffers.take_gradient(name)
        if name in self._rules:
            with buffers.in_engine(name):
                self._rules[name].step(gradient, self._samples)

    def finishBatch(self, cost: float) -> None:
        """End the batch."""
        self._batches += self._samples is not None
        self._samples = None

    def finishPass(self) -> None:
        """End the pass."""
        averaged = self._raw_values is not None
        self.restore()
        self._for_each("finishPass", _core.ParameterOptimizer.end_pass)
        if averaged:
            self.apply()

    def catchUpWith(self) -> None:
        """Apply the decay that is pending for the unused rows of `sparse_update` parameters."""
        if self._raw_values is None:  # or apply did
            self._for_each("catchUpWith", _core.ParameterOptimizer.catch_up)

    def apply(self) -> None:
        """With `model_average`, put the averages in place of the values until `restore`."""
        buffers = self._started("apply")
        if self._raw_values is not None or not self._settings.get("average_window"):
            return
        self.catchUpWith()
        with buffers.in_engine() as values:
            averages = {name: rule.averaged() for name, rule in self._rules.items()}
            self._raw_values = {name: values.value(name) for name in averages}
            for name, average in averages.items():
                values.set(name, average)

    def restore(self) -> None:
        """Undo `apply`."""
        with self._started("restore").in_engine() as values:
            for name, value in (self._raw_values or {}).items():
                values.set(name, value)
        self._raw_values = None

    def _for_each(self, method: str, action: Callable[[_core.ParameterOptimizer], None]) -> None:
        with self._started(method).in_engine():
            for rule in self._rules.values():
                action(rule)

    def _started(self, method: str) -> Buffers:
        if self._buffers is None:
            raise Error(f"ParameterUpdater: {method} was called before init(machine)")
        return self._buffers
