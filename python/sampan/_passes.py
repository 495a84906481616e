"""The loop of `SGD.train`: passes and batches, with their events, log and checkpoints."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any

from sampan import _core, _progress, event
from sampan._checkpoints import Checkpoints, Place, generator_states, set_generator_states
from sampan._engine import show
from sampan._errors import ArgumentTypeError, DataError, warn_once
from sampan._feeder import Feeder, Samples
from sampan._scalar_log import ScalarLog
from sampan._signals import HeldSignals
from sampan._steps import Stepper, metrics_of
from sampan.parameters import Parameters

Reader = Callable[[], Iterable[Samples]]
Handler = Callable[[Any], object]


@dataclass
class Job:
    """One call of `train`."""

    reader: Reader
    feeder: Feeder
    handler: Handler | None
    progress: bool
    end: int  # the first pass that is not run
    signals: HeldSignals
    folder: Checkpoints | None = None
    checkpoint_every: int | None = None
    pass_length: int | None = None  # in batches, once it is known


class Passes:
    """Runs one trainer's jobs, and knows how far the latest has come."""

    def __init__(self, stepper: Stepper, parameters: Parameters) -> None:
        self._stepper, self._parameters = stepper, parameters
        self._core, self._latest = stepper.trainee.core, stepper.latest
        self.place: Place | None = None
        self.log: ScalarLog | None = None

    def run(self, job: Job, resumes: bool) -> None:
        """Train to the job's end, from the start or from the present place."""
        with self._stepper.training(resumes and self.place is not None):
            if self.place is None or not resumes:
                self.place = Place(0, self._core.empty_tally(), generator_states())
            elif self.place.generators is not None:
                set_generator_states(self.place.generators)
            try:
                while self.place.pass_id < job.end and not job.signals.received:
                    if self._train_pass(job, self.place):
                        self._end_pass(job, self.place)
            finally:
                if job.folder is not None and job.signals.received:
                    show(([f"Stopped at {self.place}; saved {job.folder.stop(self.place)}"], []))

    def _train_pass(self, job: Job, place: Place) -> bool:
        """Run what is left of a pass. Return whether it came to its end."""
        if job.folder is not None:
            job.folder.follow(place)
        if job.handler is not None:
            job.handler(event.BeginPass(place.pass_id))
        total, batches = place.total, batches_of(job.reader)
        title = f"pass {place.pass_id + 1}/{job.end}"
        bar = _progress.PassBar(title, batches, job.pass_length, total) if job.progress else None
        count, done = 0, total.batches()
        try:
            for data in batches:
                if job.signals.received:  # by ending the reader's subprocess, it may cut this short
                    break
                batch = job.feeder.convert(data)
                count += batch is not None
                if batch is not None and count > done:
                    self._train_batch(batch, place.pass_id, count - 1, total, job.handler)
                    if bar is not None:
                        bar.advance(total)
                    if job.folder and job.checkpoint_every and count % job.checkpoint_every == 0:
                        job.folder.save(place)
                if job.signals.received:
                    break
        finally:
            del batches  # or an exception's traceback would keep the reader's threads alive
            if bar is not None:
                bar.close(total)
        if job.signals.received:
            return False
        if count < done:
            raise DataError(
                f"SGD: the checkpoint is at {place}, but the reader gave only {count} batches; "
                "resume with the data and the batch size of the run that saved it"
            )
        if count == 0 and not self._stepper.exchange.expects_empty_passes:
            warn_once(
                "SGD: the reader gave no samples in a pass. It must return a fresh iterable each "
                "time it is called; a generator can be read only once"
            )
        job.pass_length = count
        return True

    def _end_pass(self, job: Job, place: Place) -> None:
        self._stepper.exchange.end_pass(place.pass_id)
        self.place = following = Place(place.pass_id + 1, self._core.empty_tally())
        self.log_tally("pass", place.total)
        if job.handler is not None:
            job.handler(event.EndPass(place.pass_id, metrics_of(place.total), self._latest))
        # Only now: a run that dies in the handler must call it again, and it may draw numbers.
        following.generators = generator_states()
        if job.folder is not None:
            job.folder.save(following)

    def log_tally(self, group: str, tally: _core.Tally) -> None:
        """Write a cost and its metrics to the log, if there is one."""
        if self.log is not None and tally.samples():
            self.log.add(group, self._core.commits(), tally.cost_per_sample(), metrics_of(tally))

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
        total: _core.Tally,
        handler: Handler | None,
    ) -> None:
        if handler is not None:
            handler(event.BeginIteration(pass_id, batch_id))
        step = self._stepper.forward(batch, True, pass_id, batch_id)
        self._stepper.backward(step)
        if handler is not None:
            self._parameters._gradients = step.gradients()
            try:
                handler(event.EndForwardBackward(pass_id, batch_id, self._latest))
            finally:
                self._parameters._gradients = {}
        self._stepper.update(step, total)
        self.log_tally("batch", step.tally())
        if handler is not None:
            tally = step.tally()
            cost, metrics = tally.cost_per_sample(), metrics_of(tally)
            handler(event.EndIteration(pass_id, batch_id, cost, metrics, self._latest))


def batches_of(reader: Reader) -> Iterable[Samples]:
    """Call a reader."""
    batches = reader()
    if not (isinstance(batches, Iterable) or hasattr(batches, "__getitem__")):
        raise ArgumentTypeError(
            f"SGD: what the reader returned is a {type(batches).__name__}, but must be an "
            "iterable of batches"
        )
    return batches
