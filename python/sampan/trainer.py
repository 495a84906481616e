"""Training and testing."""

import contextlib
import itertools
import math
import numbers
import threading
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import IO, Any

from sampan import _archive, _core, _flags, _model_file, _profile, _progress, event
from sampan._checkpoints import Checkpointer, Folder, Place, generator_states, set_generator_states
from sampan._engine import Network, show
from sampan._errors import ArgumentTypeError, ArgumentValueError, DataError, Error, warn_once
from sampan._feeder import Feeder, Feeding, Samples
from sampan._files import Path, path_name
from sampan._graph.kinds import is_cost_type
from sampan._latest_run import LatestRun
from sampan._scalar_log import ScalarLog
from sampan._signals import HeldSignals
from sampan.layer import Layer
from sampan.optimizer import Optimizer
from sampan.parameters import Parameters
from sampan.reader._checks import whole_number
from sampan.topology import Topology, _Nodes

__all__ = ["SGD"]

_Reader = Callable[[], Iterable[Samples]]
_Handler = Callable[[Any], object]


@dataclass
class _Job:
    """One call of `train`."""

    reader: _Reader
    feeder: Feeder
    handler: _Handler | None
    progress: bool
    end: int  # the first pass that is not run
    signals: HeldSignals
    folder: Folder | None = None
    checkpoint_every: int | None = None
    pass_length: int | None = None  # in batches, once it is known


class SGD:
    """Trains parameters to lower a cost, with any optimizer.

    Args:
        cost: A layer or a list. The objective is the sum of all their values over a batch.
        parameters: Changed in place. Those that the network needs and the set lacks are added.
        update_equation: An optimizer.
        extra_layers: Layers to compute too, with their evaluators, but to leave out of the
            reported cost.
        is_local: Must be true: training runs in this process.
        pserver_spec: Has no effect on local training.
        use_etcd: Has no effect on local training.
    """

    def __init__(
        self,
        cost: Layer | Sequence[Layer],
        parameters: Parameters,
        update_equation: Optimizer,
        extra_layers: _Nodes | None = None,
        is_local: bool = True,
        pserver_spec: str | None = None,
        use_etcd: bool = True,
    ) -> None:
        _require("parameters", parameters, isinstance(parameters, Parameters), "a Parameters")
        _require(
            "update_equation",
            update_equation,
            isinstance(update_equation, Optimizer),
            "an optimizer, such as optimizer.Adam()",
        )
        if not is_local:
            raise ArgumentValueError("SGD: is_local is false, but Sampan trains only locally")
        self._topology = Topology(cost, extra_layers)
        self._network = Network(self._topology._description())
        self._parameters = parameters
        self._rate_function = update_equation._rate_function

        costs = self._network.description["outputs"]
        extras = self._network.description["extra_outputs"]
        self._other_outputs = [
            name for name in dict.fromkeys(extras + self._network.printers) if name not in costs
        ]
        self._settings = update_equation._settings()
        self._core = self._make_core(parameters._values)
        self._warn_if_unrelated()
        if not any(is_cost_type(layer["type"]) for layer in self._network.layers.values()):
            warn_once(
                "SGD: the network has no cost layer, so nothing will be trained; wrap the value to "
                "lower in layer.sum_cost"
            )
        parameters._adopt(self._topology, self._network)
        for warning in self._core.warnings():
            warn_once(warning)
        self._latest = LatestRun(self._network, self._core)
        self._training = threading.Lock()
        rule = ("lazy " if self._settings.get("lazy") else "") + str(self._settings["method"])
        self._checkpointer = Checkpointer(
            self._core, self._network.description, parameters._values, rule
        )
        self._place: Place | None = None
        self._resumes = False  # whether the next `train` goes on from that place
        self._log: ScalarLog | None = None

    def train(
        self,
        reader: _Reader,
        num_passes: int = 1,
        event_handler: _Handler | None = None,
        feeding: Feeding = None,
        *,
        progress: bool | None = None,
        log_dir: Path | None = None,
        checkpoint_dir: Path | None = None,
        checkpoint_every: int | None = None,
    ) -> None:
        """Make an update for each batch of `reader()`, `num_passes` times over.

        A bad batch raises DataError or NumericError and changes nothing. An empty one is skipped.

        Args:
            reader: Returns the batches of a pass: lists of samples, or dicts of whole columns.
            num_passes: How often to call `reader`.
            event_handler: Called with each of the objects of `sampan.event`.
            feeding: The data layers' names in column order, or a dict from name to column. By
                default the columns follow the order in which the data layers were made.
            progress: Whether to show a bar. By default one shows on a terminal or in a notebook,
                if there is no event handler.
            log_dir: A folder for the costs and metrics, as TensorBoard reads them.
            checkpoint_dir: A folder that gets a checkpoint after each pass, and keeps the last
                three. If it has any, training resumes from the newest sound one, and `num_passes`
                includes the passes done. Ctrl-C and SIGTERM finish the batch, save, and stop.
            checkpoint_every: Also save after each so many batches of a pass.
        """
        _require_reader(reader)
        _require("num_passes", num_passes, isinstance(num_passes, numbers.Integral), "an integer")
        _require(
            "event_handler",
            event_handler,
            event_handler is None or callable(event_handler),
            "a function of one event, or None",
        )
        if num_passes < 0:
            raise ArgumentValueError(f"SGD: num_passes is {num_passes}, but must be 0 or more")
        if checkpoint_every is not None:
            checkpoint_every = whole_number("SGD", "checkpoint_every", checkpoint_every, 1)
            if checkpoint_dir is None:
                raise ArgumentValueError("SGD: checkpoint_every needs a checkpoint_dir")
        feeder = Feeder(self._network, feeding)
        if progress is None:
            progress = event_handler is None and _progress.is_watched()
        with self._alone("train"), contextlib.ExitStack() as stack:
            first = self._place.pass_id if self._place and self._resumes else 0
            job = _Job(reader, feeder, event_handler, progress, first + num_passes, HeldSignals())
            resumes = self._resumes  # what a folder finds must not outlast this call
            if checkpoint_dir is not None:
                job.folder = Folder(path_name("checkpoint_dir", checkpoint_dir), self._checkpointer)
                job.checkpoint_every = checkpoint_every
                if found := job.folder.resume():
                    self._place, self._resumes, resumes = found[1], False, True
                    show(([f"Resuming from {found[0]}: {self._place or 'the start'}"], []))
                stack.enter_context(job.signals)
            if log_dir is not None:
                resumed_at = self._core.commits() if resumes else None
                self._log = ScalarLog(path_name("log_dir", log_dir), resumed_at)
                stack.callback(self._close_log)
            self._run(job, resumes)

    def test(self, reader: _Reader, feeding: Feeding = None) -> event.TestResult:
        """Return the cost and the metrics over all batches of `reader()`, without training."""
        _require_reader(reader)
        feeder = Feeder(self._network, feeding)
        total = self._core.empty_tally()
        for batch_id, data in enumerate(_batches_of(reader)):
            if (batch := feeder.convert(data)) is not None:
                step = self._forward(batch, False, 0, batch_id)
                self._core.evaluate(step, total)
                show(step.take_messages())
        if not total.samples():
            raise DataError("SGD: the reader gave no samples to test")
        self._log_tally("test", total)
        return event.TestResult(total.cost_per_sample(), _metrics(total))

    def save_parameter_to_tar(self, f: IO[Any]) -> None:
        """Like `Parameters.to_tar`, but with pending decay applied, and averages if they are on."""
        _archive.binary(f, "write")  # a bad argument must change nothing
        self._core.catch_up()
        configs = list(self._parameters.__param_conf__.values())

        def saved(name: str) -> _archive.Read:
            return lambda begin, count: self._core.saved_part(name, begin, begin + count).items()

        _archive.write_archive(f, ((config, saved(config.name)) for config in configs))

    def save_checkpoint(self, path: Path) -> None:
        """Write all that training needs to go on from here, whole or not at all.

        It changes nothing, and may be called from an event handler.
        """
        self._checkpointer.save(_model_file.target("SGD.save_checkpoint", path), self._place)

    def load_checkpoint(self, path: Path) -> None:
        """Take over the values and the state that a trainer of the same network saved.

        The next `train` runs `num_passes` more, of which an unfinished pass is the first. With
        the same reader it gives the bits of a run that was never broken.
        """
        name = path_name("SGD.load_checkpoint", path)
        with self._alone("load_checkpoint"):
            file = _model_file.read(name, _core.FileKind.checkpoint)
            self._place, self._resumes = self._checkpointer.restore(file, name), True

    def profile(
        self, reader: _Reader, batches: int = 10, feeding: Feeding = None
    ) -> _profile.Profile:
        """Time training on the first `batches` of `reader()`, layer by layer.

        It trains a copy of the parameters, so nothing changes. The result prints as a table.
        """
        _require_reader(reader)
        count = min(whole_number("SGD.profile", "batches", batches, 1), 2**62)
        feeder = Feeder(self._network, feeding)
        values = self._parameters._values
        static_numbers = 0  # the copy shares these
        for record in self._network.description["parameters"]:
            if record.get("is_static"):
                values.value(record["name"])
                static_numbers += math.prod(record["dims"])
        chosen = itertools.islice(_batches_of(reader), count)
        copy = self._make_core(values.snapshot())
        result = _profile.measure(copy, feeder, chosen, self._other_outputs, self._network)
        result.peak_bytes += static_numbers * _core.real_bytes
        return result

    def get_topology_proto(self) -> Any:
        """Return the description of the network, as `Topology.proto` does."""
        return self._topology.proto()

    def _warn_if_unrelated(self) -> None:
        needed = [record["name"] for record in self._network.description["parameters"]]
        automatic = [name for name in needed if name.startswith("___")]
        if automatic and self._parameters and not any(name in self._parameters for name in needed):
            warn_once(
                f"SGD: the network's parameters, such as {automatic[0]}, all start afresh, because "
                f"{self._parameters._contents()}. If the network was built twice, build each "
                "inside `with sampan.scope():` so that their automatic names match"
            )

    def _make_core(self, values: _core.ParameterSet) -> _core.Trainer:
        costs = self._network.description["outputs"]
        return _core.Trainer(self._network.core, values, costs, self._settings, _flags.seed())

    @contextlib.contextmanager
    def _alone(self, method: str) -> Iterator[None]:
        if not self._training.acquire(blocking=False):
            raise Error(f"SGD: {method} was called while this trainer is already training")
        try:
            yield
        finally:
            self._training.release()

    def _run(self, job: _Job, resumes: bool) -> None:
        if self._place is None or not resumes:
            self._core.begin_training()
            self._place = Place(0, self._core.empty_tally(), generator_states())
        elif self._place.generators is not None:
            set_generator_states(self._place.generators)
        if self._place.pass_id < job.end or job.folder is not None:
            self._resumes = False
        try:
            while self._place.pass_id < job.end and not job.signals.received:
                if self._train_pass(job, self._place):
                    self._end_pass(job, self._place)
        finally:
            if job.folder is not None and job.signals.received:
                show(([f"Stopped at {self._place}; saved {job.folder.save(self._place)}"], []))

    def _train_pass(self, job: _Job, place: Place) -> bool:
        """Run what is left of a pass. Return whether it came to its end."""
        if job.handler is not None:
            job.handler(event.BeginPass(place.pass_id))
        total, batches = place.total, _batches_of(job.reader)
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
        if count == 0:
            warn_once(
                "SGD: the reader gave no samples in a pass. It must return a fresh iterable each "
                "time it is called; a generator can be read only once"
            )
        job.pass_length = count
        return True

    def _end_pass(self, job: _Job, place: Place) -> None:
        self._core.end_pass()
        self._place = following = Place(place.pass_id + 1, self._core.empty_tally())
        self._log_tally("pass", place.total)
        if job.handler is not None:
            job.handler(event.EndPass(place.pass_id, _metrics(place.total), self._latest))
        # Only now: a run that dies in the handler must call it again, and it may draw numbers.
        following.generators = generator_states()
        if job.folder is not None:
            job.folder.save(following)

    def _log_tally(self, group: str, tally: _core.Tally) -> None:
        if self._log is not None and tally.samples():
            self._log.add(group, self._core.commits(), tally.cost_per_sample(), _metrics(tally))

    def _close_log(self) -> None:
        log, self._log = self._log, None
        if log is not None:
            log.close()

    def _train_batch(
        self,
        batch: _core.Batch,
        pass_id: int,
        batch_id: int,
        total: _core.Tally,
        handler: _Handler | None,
    ) -> None:
        if handler is not None:
            handler(event.BeginIteration(pass_id, batch_id))
        step = self._forward(batch, True, pass_id, batch_id)
        self._core.backward(step)
        show(step.take_messages())
        if handler is not None:
            self._parameters._gradients = step.gradients()
            try:
                handler(event.EndForwardBackward(pass_id, batch_id, self._latest))
            finally:
                self._parameters._gradients = {}
        if self._rate_function is not None:
            self._core.set_rate(_rate_at(self._rate_function, self._core.batches()))
        self._core.check(step)
        self._core.commit(step, total)
        self._latest._weights_moved = True
        self._log_tally("batch", step.tally())
        if handler is not None:
            tally = step.tally()
            cost, metrics = tally.cost_per_sample(), _metrics(tally)
            handler(event.EndIteration(pass_id, batch_id, cost, metrics, self._latest))

    def _forward(self, batch: _core.Batch, training: bool, pass_id: int, number: int) -> _core.Step:
        latest = self._latest
        latest._step = None  # its memory can serve the new step
        outputs = self._other_outputs + latest._wanted
        step = self._core.forward(batch, training, pass_id, number, outputs)
        latest._step, latest._weights_moved = step, False
        show(step.take_messages())
        return step


def _require(name: str, value: object, holds: bool, accepted: str) -> None:
    if not holds:
        raise ArgumentTypeError(f"SGD: {name} is a {type(value).__name__}, but must be {accepted}")


def _require_reader(reader: object) -> None:
    accepted = "a function that returns the batches, such as batch(lambda: samples, 32)"
    _require("reader", reader, callable(reader), accepted)


def _batches_of(reader: _Reader) -> Iterable[Samples]:
    batches = reader()
    iterable = isinstance(batches, Iterable) or hasattr(batches, "__getitem__")
    _require("what the reader returned", batches, iterable, "an iterable of batches")
    return batches


def _metrics(tally: _core.Tally) -> dict[str, float]:
    metrics: dict[str, float] = {}
    for name, value in tally.metrics():
        metrics.setdefault(name, value)  # of namesakes, the first is reported
    return metrics


def _rate_at(schedule: Callable[[int], float], batch: int) -> float:
    rate: object = schedule(batch)
    if not isinstance(rate, numbers.Real) or not 0 <= float(rate) < math.inf:
        raise ArgumentValueError(
            f"learning_rate_schedule gave {rate!r} for batch {batch}, but a rate must be a finite "
            "number, 0 or more"
        )
    return float(rate)
