"""How a trainer's gradients become updates: here, or together with other processes."""

import math
import numbers
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from typing import Any

from sampan import _core
from sampan._errors import ArgumentValueError, ModelError
from sampan._formats.archive import Read
from sampan._runtime import flags
from sampan._runtime.network import Network
from sampan._step.checkpoints import Checkpointer, Checkpoints, Folder

_CHUNK = 1 << 20  # values


@dataclass(frozen=True)
class TrainingState:
    """What is being trained, and by which rule."""

    network: Network
    values: _core.ParameterSet
    core: _core.Trainer
    settings: dict[str, Any]  # the optimizer's, as the engine takes them
    rate_function: Callable[[int], float] | None = None


def rate_at(rate_function: Callable[[int], float] | None, batch: int) -> float | None:
    """Return what a schedule that is a function gives for a batch, or None if there is none."""
    if rate_function is None:
        return None
    rate: object = rate_function(batch)
    if not isinstance(rate, numbers.Real) or not 0 <= float(rate) < math.inf:
        raise ArgumentValueError(
            f"learning_rate_schedule gave {rate!r} for batch {batch}, but a rate must be a "
            "finite number, 0 or more"
        )
    return float(rate)


class Strategy:
    """Local training. Each mode of cluster training overrides what it does differently.

    A run calls `begin_training`; for each batch `before_forward`, `on_gradient` and `update`; for
    each pass `end_pass`; and last `end_training`. Tests and saves may come between any two.
    """

    rank = 0  # among the job's trainers
    has_peers = False  # then this trainer's share of the data may be empty
    expects_empty_passes = False  # as when other trainers may take all of a pass's data
    # Sees each gradient as the backward pass finishes it, so that sending can overlap that pass.
    # Where there is one, a step's gradients must not be replaced before `update`.
    on_gradient: Callable[[str, _core.Value], None] | None = None

    def __init__(self, state: TrainingState) -> None:
        self.state = state
        self.core, self.values = state.core, state.values

    def begin_training(self, resumes: bool) -> None:
        """Give all trainers the same values. Unless a run resumes, prune them."""
        if not resumes:
            self.core.begin_training()

    def before_forward(self, batch: _core.Batch, training: bool) -> None:
        """Get the values that a batch of training or of a test needs."""

    def update(self, step: _core.TrainingStep, total: _core.MetricAccumulator) -> None:
        """Apply a step's gradients and count it in `total`, or raise and change nothing."""
        if (rate := rate_at(self.state.rate_function, self.core.batches())) is not None:
            self.core.set_rate(rate)
        self.core.check(step)
        self.core.commit(step, total)

    def end_pass(self, pass_id: int) -> None:
        """End a pass, of which other trainers may still have batches."""
        if waiting := self.core.accumulated():
            self.update(self.core.idle_step(pass_id, waiting - 1), self.core.empty_accumulator())
        self.core.end_pass()

    def end_training(self, error: BaseException | None) -> None:
        """End a run. After an error, other trainers must not be left waiting for this one."""

    def fetch(self, name: str | None) -> None:
        """Bring a parameter's values, or all, up to date in this process, for the user to read."""

    def live_reader(self, name: str) -> Read | None:
        """Return a function that reads a parameter in parts, if this process does not hold it."""
        return None

    def before_save(self) -> None:
        """Prepare for calls of `saved_part`."""
        self.core.catch_up()

    def saved_part(self, name: str, begin: int, count: int) -> Any:
        """Return elements of a parameter as they are saved: their average, if averaging is on."""
        return self.core.saved_part(name, begin, begin + count).items()

    def saved_value(self, name: str, begin: int, count: int) -> _core.Value:
        """Return what `saved_part` does, for any count, in the engine's memory."""
        value = _core.Value.uninitialised(count)
        for done in range(0, count, _CHUNK):
            value.write(done, self.saved_part(name, begin + done, min(_CHUNK, count - done)))
        return value

    def merge_test(self, total: _core.MetricAccumulator) -> _core.MetricAccumulator:
        """Return the tests of all trainers as one. Each must call it."""
        return total

    def saves(self) -> bool:
        """Tell whether this trainer is the one to save the model now."""
        return self.rank == 0

    def checkpoints(self, path: str, checkpointer: Checkpointer) -> Checkpoints:
        """Open the `checkpoint_dir` of a run."""
        return Folder(path, checkpointer)

    def refuse_checkpoint(self, what: str) -> None:
        """Raise, if a checkpoint of this process could not hold the optimizer's state."""

    def close(self) -> None:
        """Give up connections and threads. It may be called twice."""


def local_strategy(state: TrainingState) -> Strategy:
    """Return the strategy of a trainer that is alone."""
    refuse_server_settings(state)
    return Strategy(state)


def refuse_server_settings(state: TrainingState) -> None:
    """Refuse the settings that only parameter servers could follow."""
    if (count := state.settings.get("num_batches_per_send_parameter", 1)) != 1:
        setting = f"num_batches_per_send_parameter is {count:g}"
    elif flags.get("loadsave_parameters_in_pserver"):
        setting = "loadsave_parameters_in_pserver is set"
    else:
        return
    raise ArgumentValueError(f"{setting}, but this trainer has no parameter servers")


def merged_metrics(core: _core.Trainer, all_counts: Iterable[Any]) -> _core.MetricAccumulator:
    """Return the sum of accumulators that were serialised by their `counts`."""
    total = core.empty_accumulator()
    for counts in all_counts:
        part = core.empty_accumulator()
        part.restore(counts)
        total.merge(part)
    return total


def require_lazy_rows(settings: Mapping[str, object], has_sparse_update: bool) -> None:
    """Refuse `lazy` where no parameter could be updated so."""
    if settings.get("lazy") and not has_sparse_update:
        raise ModelError(
            "Adam(lazy=True) needs a parameter with sparse_update; give the table "
            "Param(sparse_update=True), or drop lazy"
        )
