"""The loop of `train` and `fit`: passes and batches, with their events, log and checkpoints."""

import contextlib
from collections.abc import Callable, Container, Iterable
from dataclasses import dataclass
from typing import Any, Protocol

from sampan import _core, event
from sampan._base.checks import wrong_type
from sampan._errors import DataError
from sampan._feed.feeder import Feeder, Samples
from sampan._runtime.network import show
from sampan._step.checkpoints import (
    Checkpoints,
    EpochRecord,
    ResumePosition,
    generator_states,
    set_generator_states,
)
from sampan._step.shared_state import SharedState
from sampan._step.stepper import Stepper, figures_of, metrics_of
from sampan.trainer import _progress
from sampan.trainer._scalar_log import ScalarLog
from sampan.trainer._signals import HeldSignals

Reader = Callable[[], Iterable[Samples]]
Handler = Callable[[Any], object]

_SAME_DATA = "resume with the data and the batch size of the run that saved it"


class Stopping(Protocol):
    """What `fit` adds to the loop. `EarlyStopping` describes the methods."""

    def begin(self, records: list[EpochRecord], folder: str | None) -> None: ...
    def is_over(self) -> bool: ...
    def end_epoch(self, call: "TrainCall", epoch: int, total: _core.MetricAccumulator) -> None: ...


@dataclass
class TrainCall:
    """One call of `train` or `fit`."""

    reader: Reader
    feeder: Feeder
    handler: Handler | None
    progress: bool
    end: int  # the first pass that is not run
    signals: HeldSignals
    stopping: Stopping | None = None
    folder: Checkpoints | None = None
    folder_path: str | None = None
    checkpoint_every: int | None = None
    pass_length: int | None = None  # in batches, once it is known


class EpochLoop:
    """Runs one trainer's calls of `train`, and knows how far the latest has come."""

    def __init__(self, stepper: Stepper, shared: SharedState) -> None:
        self._stepper, self._shared = stepper, shared
        self._core, self._latest, self._strategy = stepper.core, stepper.latest, stepper.strategy
        self._lock = shared.lock
        averages = self._strategy.state.settings.get("average_window", 0) > 0
        self._averagers = {
            record["name"]: stepper.strategy if averages else None
            for record in stepper.network.description["parameters"]
            if not record.get("is_static") and record.get("learning_rate") != 0
        }
        self.position: ResumePosition | None = None
        self.log: ScalarLog | None = None
        self.frozen: set[str] = set()
        self._steps = 0  # since the latest run

    def run(self, call: TrainCall, resumes: bool) -> None:
        """Train to the call's end, from the start or from the present position."""
        self._stepper.keeps_weights = call.handler is not None
        self._steps = 0
        with contextlib.ExitStack() as stack:
            with self._lock.held:
                stack.enter_context(self._stepper.training(resumes and self.position is not None))
                if self.position is None or not resumes:
                    self.position = ResumePosition(
                        0, self._core.empty_accumulator(), generator_states()
                    )
                elif self.position.generators is not None:
                    set_generator_states(self.position.generators)
            if call.stopping is not None:
                call.stopping.begin(self.position.history, call.folder_path)
            try:
                while self.position.pass_id < call.end and not call.signals.received:
                    if call.stopping is not None and call.stopping.is_over():
                        break
                    if self._train_pass(call, self.position):
                        self._end_pass(call, self.position)
            finally:
                if call.folder is not None and call.signals.received:
                    saved = call.folder.stop(self.position)
                    show(([f"Stopped at {self.position}; saved {saved}"], []))

    def step(self, batch: _core.Batch, resumes: bool) -> _core.MetricAccumulator:
        """Train on a batch that is part of no pass, and return its counts."""
        self._stepper.keeps_weights = False
        if not self._steps:
            with self._lock.held:
                self._strategy.begin_training(resumes)
        total = self._core.empty_accumulator()
        self._train_batch(batch, 0, self._steps, total, None)
        self._steps += 1
        return total

    def _train_pass(self, call: TrainCall, position: ResumePosition) -> bool:
        """Run what is left of a pass. Return whether it came to its end."""
        if call.folder is not None:
            call.folder.follow(position)
        if call.handler is not None:
            call.handler(event.BeginPass(position.pass_id))
        total, batches = position.total, batches_of(call.reader)
        title = f"{'epoch' if call.stopping else 'pass'} {position.pass_id + 1}/{call.end}"
        bar = _progress.PassBar(title, batches, call.pass_length, total) if call.progress else None
        count, done, skipped, is_empty = 0, total.batches(), 0, True
        try:
            for data in batches:
                if call.signals.received:  # it may have ended the reader's subprocess
                    break
                batch, is_empty = call.feeder.convert(data), False
                count += batch is not None
                if batch is not None and count <= done:
                    skipped += batch.samples()
                    if count == done and skipped != total.samples():
                        raise DataError(
                            f"SGD: the checkpoint is at {position}, after {total.samples()} "
                            f"samples, but the reader's first {done} batches hold {skipped}; "
                            + _SAME_DATA
                        )
                elif batch is not None:
                    self._train_batch(batch, position.pass_id, count - 1, total, call.handler)
                    if bar is not None:
                        bar.advance(total)
                    if call.folder and call.checkpoint_every and count % call.checkpoint_every == 0:
                        call.folder.save(position)
                if call.signals.received:
                    break
        finally:
            del batches  # or an exception's traceback would keep the reader's threads alive
            if bar is not None:
                bar.close(total)
        if call.signals.received:
            return False
        if count < done:
            raise DataError(
                f"SGD: the checkpoint is at {position}, but the reader gave only {count} batches; "
                + _SAME_DATA
            )
        has_no_share = self._strategy.has_peers and not call.pass_length
        if is_empty and not (has_no_share or self._strategy.expects_empty_passes):
            raise DataError(
                f"SGD: the reader gave no batches in pass {position.pass_id}. It must return a "
                "fresh iterable with samples each time it is called: a generator or a file can be "
                "read only once, so make it inside the reader"
            )
        call.pass_length = count
        return True

    def _end_pass(self, call: TrainCall, position: ResumePosition) -> None:
        with self._lock.held:
            self._strategy.end_pass(position.pass_id)
            self.position = following = ResumePosition(
                position.pass_id + 1, self._core.empty_accumulator(), history=position.history
            )
        self.log_metrics("pass", position.total)
        if call.handler is not None:
            call.handler(event.EndPass(position.pass_id, metrics_of(position.total), self._latest))
        if call.stopping is not None:
            call.stopping.end_epoch(call, position.pass_id, position.total)
        # Only now: a run that dies in the handler must call it again, and it may draw numbers.
        following.generators = generator_states()
        if call.folder is not None:
            call.folder.save(following)

    def claim_averages(self, unwritten: Container[str] = ()) -> None:
        """Tell the parameters that this trainer wrote them last, so that its averages count."""
        self._shared.averagers.update(
            {name: one for name, one in self._averagers.items() if name not in unwritten}
            if unwritten
            else self._averagers
        )

    def log_metrics(self, group: str, counts: _core.MetricAccumulator) -> None:
        """Write a cost and its metrics to the log, if there is one."""
        if self.log is not None and counts.samples():
            self.log.add(group, self._core.commits(), figures_of(counts))

    def close_log(self) -> None:
        """Stop logging."""
        log, self.log = self.log, None
        if log is not None:
            log.close()

    def _train_batch(
        self,
        batch: _core.Batch,
        pass_id: int,
        batch_id: int,
        total: _core.MetricAccumulator,
        handler: Handler | None,
    ) -> None:
        if handler is not None:
            handler(event.BeginIteration(pass_id, batch_id))
        step = self._stepper.forward(batch, True, pass_id, batch_id)
        self._stepper.backward(step)
        if handler is not None:
            self._shared.step = step
            try:
                handler(event.EndForwardBackward(pass_id, batch_id, self._latest))
            finally:
                self._shared.step = None
        with self._lock.held:
            self._stepper.update(step, total)
            self._shared.updates += 1
            self.claim_averages(self.frozen)
        self.log_metrics("batch", counts := step.accumulator())
        if handler is not None:
            cost, metrics = counts.cost_per_sample(), metrics_of(counts)
            handler(event.EndIteration(pass_id, batch_id, cost, metrics, self._latest))


def batches_of(reader: Reader) -> Iterable[Samples]:
    """Call a reader."""
    batches = reader()
    if not (isinstance(batches, Iterable) or hasattr(batches, "__getitem__")):
        raise wrong_type("SGD", "what the reader returned", batches, "an iterable of batches")
    return batches
