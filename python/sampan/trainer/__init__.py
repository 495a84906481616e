"""Training and testing."""

import contextlib
import functools
import itertools
import math
import os
import threading
import weakref
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import IO, Any

from sampan import _core, event
from sampan._base.checks import (
    Checks,
    check_function,
    check_type,
    integer,
    whole_number,
    wrong_type,
)
from sampan._base.files import Path, path_name
from sampan._errors import ArgumentValueError, DataError, Error, ModelError, warn_once
from sampan._feed.feeder import Feeder, Feeding, Samples
from sampan._formats import archive, model_file
from sampan._graph.display import printable
from sampan._runtime import flags
from sampan._runtime.network import Network, show
from sampan._step.checkpoints import Checkpointer, Checkpoints, ResumePosition
from sampan._step.stepper import Stepper, figures_of, metrics_of
from sampan._step.strategy import Strategy, TrainingState, local_strategy, require_lazy_rows
from sampan.layer import Layer
from sampan.optimizer import Optimizer
from sampan.parameters import Parameters
from sampan.topology import Topology, _Nodes
from sampan.trainer import _profile, _progress
from sampan.trainer._early_stopping import EarlyStopping
from sampan.trainer._history import History
from sampan.trainer._loop import EpochLoop, Handler, Reader, TrainCall, batches_of
from sampan.trainer._monitor import Monitor, checked_figures
from sampan.trainer._names import matching
from sampan.trainer._scalar_log import ScalarLog
from sampan.trainer._signals import HeldSignals

__all__ = ["SGD", "History"]


class SGD:
    """Trains parameters to lower a cost, with any optimizer.

    Args:
        cost: A layer or a list. The objective is the sum of all their values over a batch.
        parameters: Changed in place. Those that the network needs and the set lacks are added.
        update_equation: An optimizer.
        extra_layers: Layers to compute too, with their evaluators, but to leave out of the
            objective.
        is_local: If false, this process is one trainer of a job. Under an MPI launcher the trainers
            sum their gradients by all-reduce, unless flags such as `pservers` name servers.
        pserver_spec: For a fault-tolerant job: the etcd endpoints, separated by commas.
        use_etcd: If false, `pserver_spec` lists the servers themselves, ordered by index.
        accumulate: Make one update from the summed gradients of so many batches. Those that are
            left at the end of a pass make an update too.
        grow: Let a table have more rows in this network than in `parameters`, or in a checkpoint.
            The old rows keep their values, and from a checkpoint their optimizer state too.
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
        *,
        accumulate: int = 1,
        grow: bool = False,
    ) -> None:
        check_type("SGD", "parameters", parameters, Parameters)
        accepted = "an optimizer, such as optimizer.Adam()"
        check_type("SGD", "update_equation", update_equation, Optimizer, accepted)
        if is_local and pserver_spec:
            raise ArgumentValueError(
                "SGD: pserver_spec names servers, but is_local is true; pass is_local=False to "
                "train through them, or leave pserver_spec out"
            )
        self._is_local = is_local
        if (accumulate := integer("SGD", "accumulate", accumulate, 1, 2**62)) > 1:
            cure = "with parameter servers, use the optimizer's num_batches_per_send_parameter"
            self._require_local("accumulate", cure)
        grow = Checks("SGD").flag("grow", grow)
        self._topology = Topology(cost, extra_layers)
        self._network = Network(self._topology._description())
        self._parameters, self._shared = parameters, parameters._shared

        costs = self._network.description["outputs"]
        extras = self._network.description["extra_outputs"]
        self._other_outputs = [
            name for name in dict.fromkeys(extras + self._network.printers) if name not in costs
        ]
        self._settings = update_equation._settings()
        self._core = self._make_core(parameters._values)
        self._core.accumulate(accumulate)
        self._refuse_unrelated()
        self._carries_state = bool(flags.get("prev_batch_state"))
        if self._carries_state:
            self._core.carry_state()
        require_lazy_rows(self._settings, self._topology.use_sparse_updater())
        parameters._adopt(self._topology, self._network, grow)
        for warning in self._core.warnings():
            warn_once(warning)
        state = TrainingState(
            self._network,
            parameters._values,
            self._core,
            self._settings,
            update_equation._rate_function,
        )
        if is_local:
            self._strategy = local_strategy(state)
        else:
            from sampan.cluster import _modes

            self._strategy = self._shared.remote = _modes.connect(state, pserver_spec, use_etcd)
            weakref.finalize(parameters, self._strategy.close)
        self._stepper = Stepper(self._strategy, self._other_outputs)
        self._loop = EpochLoop(self._stepper, self._shared)
        self._training = threading.Lock()
        rule = ("lazy " if self._settings.get("lazy") else "") + str(self._settings["method"])
        self._checkpointer = Checkpointer(
            self._core, self._network.description, parameters._values, rule, self._shared.lock, grow
        )
        self._resumes = False  # whether the next `train` goes on from the position of the passes
        # By checkpoint_dir: the position and the updates at the end of the latest run in it.
        self._left: dict[str, tuple[ResumePosition | None, int]] = {}
        self._restored_at: int | None = None  # the update after which `fit` put back its best epoch

    def __repr__(self) -> str:
        costs = ", ".join(self._network.description["outputs"])
        rule, updates = self._settings["method"], self._core.commits()
        return printable(f"<SGD on {costs} by {rule}, at update {updates:,}>")

    def train(
        self,
        reader: Reader,
        num_passes: int = 1,
        event_handler: Handler | None = None,
        feeding: Feeding = None,
        *,
        progress: bool | None = None,
        log_dir: Path | None = None,
        checkpoint_dir: Path | None = None,
        checkpoint_every: int | None = None,
    ) -> None:
        """Make an update for each batch of `reader()`, `num_passes` times over.

        A bad batch raises DataError or NumericError and changes nothing. An empty one is skipped.
        A later call goes on with the optimizer's schedule, state and average.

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
                Only one run at a time may use it.
            checkpoint_every: Also save after each so many batches of a pass.
        """
        passes = integer("SGD", "num_passes", num_passes, 0)
        self._run(
            reader,
            passes,
            event_handler,
            feeding,
            progress,
            log_dir,
            checkpoint_dir,
            checkpoint_every,
        )

    def fit(
        self,
        reader: Reader,
        validation: Reader | None = None,
        epochs: int = 10,
        monitor: str | None = None,
        patience: int | None = 3,
        *,
        mode: str | None = None,
        min_delta: float = 0.0,
        restore_best: bool = True,
        metrics: Callable[[], Mapping[str, float]] | None = None,
        event_handler: Handler | None = None,
        feeding: Feeding = None,
        progress: bool | None = None,
        log_dir: Path | None = None,
        checkpoint_dir: Path | None = None,
        checkpoint_every: int | None = None,
    ) -> History:
        """Train, validate after each epoch, stop early, and end on the best epoch's weights.

        With neither `validation` nor `metrics` it trains for exactly `epochs`. The arguments that
        are not listed here are those of `train`.

        Args:
            reader: Returns the batches of an epoch.
            validation: Returns the batches to validate on.
            epochs: The most epochs to run.
            monitor: The figure that decides which epoch is best: 'cost', a metric's name, or words
                that only one name has, such as 'f1'. By default the cost, or without `validation`
                the first of `metrics`.
            patience: Stop after so many epochs in a row without improvement; with None, never.
            mode: 'min' or 'max', whichever is better. It is needed only where neither the
                evaluator nor the figure's name tells.
            min_delta: An improvement must exceed this.
            restore_best: If false, end on the last epoch's weights.
            metrics: Called after each epoch, for a dict of validation figures of your own.
        """
        epochs = integer("SGD.fit", "epochs", epochs, 0)
        if patience is not None:
            patience = integer("SGD.fit", "patience", patience, 0)
        restore_best = Checks("SGD.fit").flag("restore_best", restore_best)
        watched = Monitor(self._network, monitor, mode, min_delta)
        validate = None
        if validation is not None or metrics is not None:
            self._require_local("fit with validation", "call train, and test at EndPass")
            if validation is not None:
                _require_reader(validation, "validation")
            if metrics is None:  # a misspelt name must not cost an epoch
                watched.choose(figures_of(self._core.empty_accumulator()))
            else:
                check_function("SGD.fit", "metrics", metrics)
            validate = functools.partial(self._validate, validation, metrics, feeding)
        elif monitor is not None or mode is not None or min_delta:
            raise ArgumentValueError(
                "SGD.fit: monitor, mode and min_delta need figures to watch; pass validation, or "
                "metrics"
            )
        stopping = EarlyStopping(self._network, self._parameters, validate, watched, patience)
        end = self._run(
            reader,
            epochs,
            event_handler,
            feeding,
            progress,
            log_dir,
            checkpoint_dir,
            checkpoint_every,
            stopping,
        )
        if restore_best and stopping.restore_best():
            self._restored_at = self._core.commits()
        return History(
            stopping.records, stopping.is_over() and stopping.records[-1].epoch + 1 < end
        )

    def step(self, batch: Samples, feeding: Feeding = None) -> event.StepResult:
        """Make one update from a batch, and return the cost and the metrics from before it.

        The optimizer's schedule, state and average go on, as between the batches of `train`. A bad
        batch raises DataError or NumericError and changes nothing.
        """
        self._require_local("step", "call train")
        feeder = self._default_feeder if feeding is None else Feeder(self._network, feeding)
        if (converted := feeder.convert(batch)) is None:
            raise DataError("SGD.step: the batch has no samples")
        with self._alone("step"):
            counts = self._loop.step(converted, self._resumes)
        return event.StepResult(counts.cost_per_sample(), metrics_of(counts))

    def freeze(self, names: str | Iterable[str]) -> None:
        """Stop training some parameters. Their gradients are no longer computed.

        `names` is a name, a pattern such as `"encoder.*"`, or a list of them. A `batch_norm` whose
        moving statistics are frozen uses them in training too.
        """
        self._set_frozen("freeze", self._loop.frozen | matching("SGD.freeze", names, self._network))

    def unfreeze(self, names: str | Iterable[str]) -> None:
        """Train frozen parameters again. They go on from the optimizer state that they had."""
        found = matching("SGD.unfreeze", names, self._network)
        records = self._network.description["parameters"]
        if (
            found
            and found
            <= {one["name"] for one in records if one.get("is_static")} - self._loop.frozen
        ):
            raise ArgumentValueError(
                f"SGD.unfreeze: {min(found)!r} is static, so it is never trained; declare it "
                "without is_static, and call freeze"
            )
        self._set_frozen("unfreeze", self._loop.frozen - found)

    def test(self, reader: Reader, feeding: Feeding = None) -> event.TestResult:
        """Return the cost and the metrics over all batches of `reader()`, without training."""
        _require_reader(reader)
        total = self._test(self._stepper, reader, feeding)
        if flags.get("distribute_test"):
            total = self._strategy.merge_test(total)
        if not total.samples():
            raise DataError("SGD: the reader gave no samples to test")
        self._loop.log_metrics("test", total)
        return event.TestResult(total.cost_per_sample(), metrics_of(total))

    def save_parameter_to_tar(self, f: IO[Any]) -> None:
        """Like `Parameters.to_tar`, but with pending decay applied, and averages if they are on."""
        archive.binary(f, "write")  # a bad argument must change nothing

        def saved(name: str) -> archive.Read:
            return lambda begin, count: self._strategy.saved_part(name, begin, count)

        with self._shared.lock.held:
            self._strategy.before_save()
            configs = list(self._parameters.__param_conf__.values())
            archive.write_archive(f, [(config, saved(config.name)) for config in configs])

    def save_checkpoint(self, path: Path) -> None:
        """Write all that training needs to go on from here, whole or not at all.

        It changes nothing, and may be called from an event handler.
        """
        self._strategy.refuse_checkpoint("save_checkpoint")
        target = model_file.target("SGD.save_checkpoint", path)
        with self._shared.lock.held:
            position = self._loop.position
            if position is not None and position.total.batches():
                self._refuse_carried_state("save_checkpoint within a pass")
            self._checkpointer.save(target, position)

    def load_checkpoint(self, path: Path) -> None:
        """Take over the values and the state that a trainer of the same network saved.

        The next `train` runs `num_passes` more, of which an unfinished pass is the first. With
        the same reader it gives the bits of a run that was never broken.
        """
        name = path_name("SGD.load_checkpoint", path)
        self._strategy.refuse_checkpoint("load_checkpoint")
        with self._alone("load_checkpoint"):
            file = model_file.read(name, _core.FileKind.checkpoint)
            with self._shared.lock.held:
                self._loop.position, self._resumes = self._checkpointer.restore(file, name), True
                self._loop.claim_averages()
            self._left.clear()
            self._shared.updates_by_folder.clear()

    def profile(
        self, reader: Reader, batches: int = 10, feeding: Feeding = None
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
        chosen = itertools.islice(batches_of(reader), count)
        with self._shared.lock.held:
            copy = self._make_core(values.snapshot())
        copy.freeze(self._loop.frozen)
        result = _profile.measure(copy, feeder, chosen, self._other_outputs, self._network)
        result.peak_bytes += static_numbers * _core.real_bytes
        return result

    def get_topology_proto(self) -> Any:
        """Return `Topology.proto()`, with the optimizer's settings where a parameter has none."""
        return self._topology._proto_under(self._settings)

    def _run(
        self,
        reader: Reader,
        passes: int,
        event_handler: Handler | None,
        feeding: Feeding,
        progress: bool | None,
        log_dir: Path | None,
        checkpoint_dir: Path | None,
        checkpoint_every: int | None,
        stopping: EarlyStopping | None = None,
    ) -> int:
        """Run the loop of `train` or `fit`. Return the pass at which it was to end."""
        _require_reader(reader)
        if event_handler is not None and not callable(event_handler):
            raise wrong_type("SGD", "event_handler", event_handler, "a function of one event")
        if checkpoint_every is not None:
            checkpoint_every = whole_number("SGD", "checkpoint_every", checkpoint_every, 1)
            if checkpoint_dir is None:
                raise ArgumentValueError("SGD: checkpoint_every needs a checkpoint_dir")
        feeder = Feeder(self._network, feeding)
        if progress is None:
            progress = event_handler is None and _progress.is_watched()
        with self._alone("fit" if stopping else "train"), contextlib.ExitStack() as stack:
            first = self._loop.position.pass_id if self._loop.position and self._resumes else 0
            call = TrainCall(
                reader, feeder, event_handler, progress, first + passes, HeldSignals(), stopping
            )
            resumes = self._resumes  # what a folder finds must not outlast this call
            if checkpoint_dir is not None:
                self._refuse_carried_state("checkpoint_dir")
                path = os.path.realpath(path_name("checkpoint_dir", checkpoint_dir))
                call.folder = self._strategy.checkpoints(path, self._checkpointer)
                stack.callback(call.folder.close)
                call.folder_path, call.checkpoint_every = path, checkpoint_every
                if self._resume(call.folder, path):
                    self._resumes, resumes = False, True
                stack.callback(self._leave, path)
                stack.enter_context(call.signals)
            if log_dir is not None:
                resumed_at = self._core.commits() if resumes else None
                self._loop.log = ScalarLog(path_name("log_dir", log_dir), resumed_at)
                stack.callback(self._loop.close_log)
            commits = self._core.commits()
            try:
                self._loop.run(call, resumes)
            except BaseException:
                self._resumes &= self._core.commits() == commits  # the next call may try again
                raise
            if first < call.end or call.folder is not None:
                self._resumes = False
        return call.end

    def _validate(
        self,
        reader: Reader | None,
        metrics: Callable[[], Mapping[str, float]] | None,
        feeding: Feeding,
        values: _core.ParameterSet,
    ) -> dict[str, float]:
        """Return an epoch's figures. `values` are those that a `Model` would get."""
        figures = {}
        if reader is not None:
            stepper = self._stepper
            if self._settings.get("average_window"):
                core = self._make_core(values)
                if self._carries_state:
                    core.carry_state()
                state = TrainingState(self._network, values, core, self._settings)
                stepper = Stepper(Strategy(state), self._other_outputs)
            total = self._test(stepper, reader, feeding)
            if not total.samples():
                raise DataError(
                    "SGD.fit: validation gave no samples. It must return a fresh iterable of "
                    "batches each time it is called"
                )
            figures = figures_of(total)
        if metrics is not None:
            figures |= checked_figures(metrics())
        if self._loop.log is not None:
            self._loop.log.add("validation", self._core.commits(), figures)
        return figures

    def _test(self, stepper: Stepper, reader: Reader, feeding: Feeding) -> _core.MetricAccumulator:
        feeder = Feeder(self._network, feeding)
        total: _core.MetricAccumulator = stepper.core.empty_accumulator()
        for batch_id, data in enumerate(batches_of(reader)):
            if (batch := feeder.convert(data)) is not None:
                stepper.test(batch, batch_id, total)
        return total

    @functools.cached_property
    def _default_feeder(self) -> Feeder:
        return Feeder(self._network, None)

    def _set_frozen(self, method: str, names: set[str]) -> None:
        self._require_local(method, "declare the parameter with is_static=True")
        with self._shared.lock.held:
            self._core.freeze(names)
            self._loop.frozen = names

    def _require_local(self, what: str, cure: str) -> None:
        if not self._is_local:
            raise ArgumentValueError(
                f"SGD: {what} needs a local trainer, but this one has is_local=False; {cure}"
            )

    def _resume(self, folder: Checkpoints, key: str) -> bool:
        """Go to where the run in a folder has come. Return whether it has any checkpoint."""
        if (found := folder.newest()) is None:
            return False
        file, path = found
        saved, own = _core.Trainer.commits_in(file), self._core.commits()
        position, reached = self._left.get(key, (None, 0))
        # The run is this trainer's, which is no older, and has not gone back to the best epoch.
        if position is not None and saved <= reached and not saved == own == self._restored_at:
            self._loop.position = position
            if saved < own:
                folder.save(position)
            return True
        if saved < own or self._shared.updates > self._shared.updates_by_folder.get(key, math.inf):
            raise Error(
                f"SGD: resuming from {path!r}, at update {saved:,}, would undo later training of "
                "these parameters. Name another checkpoint_dir to go on from here, or call "
                "load_checkpoint first to go back"
            )
        with self._shared.lock.held:
            self._loop.position = folder.restore(file, path)
            self._loop.claim_averages()
        show(([f"Resuming from {path}: {self._loop.position or 'the start'}"], []))
        return True

    def _leave(self, key: str) -> None:
        self._left[key] = self._loop.position, self._core.commits()
        self._shared.updates_by_folder[key] = self._shared.updates

    def _refuse_carried_state(self, what: str) -> None:
        if self._carries_state:
            raise ArgumentValueError(
                f"SGD: {what} cannot be used with prev_batch_state, since a checkpoint does not "
                "hold the carried state; call save_checkpoint at EndPass"
            )

    def _refuse_unrelated(self) -> None:
        needed = [record["name"] for record in self._network.description["parameters"]]
        automatic = [name for name in needed if name.startswith("___")]
        if automatic and self._parameters and not any(name in self._parameters for name in needed):
            raise ModelError(
                f"SGD: the network needs parameters such as {automatic[0]}, but "
                f"{self._parameters._contents()}. If the network was built twice, build each "
                "inside `with sampan.scope():` so that their automatic names match. For one set "
                "that serves two networks, use parameters.create([cost, other_cost])"
            )

    def _make_core(self, values: _core.ParameterSet) -> _core.Trainer:
        costs = self._network.description["outputs"]
        return _core.Trainer(self._network.core, values, costs, self._settings, flags.seed())

    @contextlib.contextmanager
    def _alone(self, method: str) -> Iterator[None]:
        if not self._training.acquire(blocking=False):
            raise Error(f"SGD: {method} was called while this trainer is already training")
        try:
            yield
        finally:
            self._training.release()


def _require_reader(reader: object, name: str = "reader") -> None:
    if not callable(reader):
        accepted = "a function that returns the batches, such as batch(lambda: samples, 32)"
        raise wrong_type("SGD", name, reader, accepted)
