"""Training and testing."""

import math
import numbers
import threading
from collections.abc import Callable, Iterable, Sequence
from typing import IO, Any

from sampan import _archive, _core, _flags, _progress, event
from sampan._engine import Network, show
from sampan._errors import ArgumentTypeError, ArgumentValueError, DataError, Error, warn_once
from sampan._feeder import Feeder, Feeding, Samples
from sampan._latest_run import LatestRun
from sampan.layer import Layer
from sampan.optimizer import Optimizer
from sampan.parameters import Parameters
from sampan.topology import Topology, _Nodes

__all__ = ["SGD"]

_Reader = Callable[[], Iterable[Samples]]
_Handler = Callable[[Any], object]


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
        self._core = _core.Trainer(
            self._network.core,
            parameters._values,
            costs,
            update_equation._settings(),
            _flags.seed(),
        )
        self._warn_if_unrelated()
        parameters._adopt(self._topology, self._network)
        for warning in self._core.warnings():
            warn_once(warning)
        self._latest = LatestRun(self._network, self._core)
        self._training = threading.Lock()

    def train(
        self,
        reader: _Reader,
        num_passes: int = 1,
        event_handler: _Handler | None = None,
        feeding: Feeding = None,
        *,
        progress: bool | None = None,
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
        feeder = Feeder(self._network, feeding)
        if progress is None:
            progress = event_handler is None and _progress.is_watched()
        if not self._training.acquire(blocking=False):
            raise Error("SGD: train was called while this trainer is already training")
        try:
            self._core.begin_training()
            length = None
            for pass_id in range(num_passes):
                title = f"pass {pass_id + 1}/{num_passes}" if progress else None
                length = self._train_pass(pass_id, reader, feeder, event_handler, title, length)
        finally:
            self._training.release()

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
        return event.TestResult(total.cost_per_sample(), _metrics(total))

    def save_parameter_to_tar(self, f: IO[Any]) -> None:
        """Like `Parameters.to_tar`, but with pending decay applied, and averages if they are on."""
        _archive.binary(f, "write")  # a bad argument must change nothing
        self._core.catch_up()
        configs = list(self._parameters.__param_conf__.values())

        def saved(name: str) -> _archive.Read:
            return lambda begin, count: self._core.saved_part(name, begin, begin + count).items()

        _archive.write_archive(f, ((config, saved(config.name)) for config in configs))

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

    def _train_pass(
        self,
        pass_id: int,
        reader: _Reader,
        feeder: Feeder,
        handler: _Handler | None,
        title: str | None,
        expected_length: int | None,
    ) -> int:
        """Run one pass, with a bar if it has a title, and return its number of batches."""
        if handler is not None:
            handler(event.BeginPass(pass_id))
        total = self._core.empty_tally()
        batches = _batches_of(reader)
        bar = _progress.PassBar(title, batches, expected_length) if title else None
        batch_id = 0
        try:
            for data in batches:
                if (batch := feeder.convert(data)) is None:
                    continue
                self._train_batch(batch, pass_id, batch_id, total, handler)
                batch_id += 1
                if bar is not None:
                    bar.advance(total)
        finally:
            del batches  # or an exception's traceback would keep the reader's threads alive
            if bar is not None:
                bar.close(total)
        if batch_id == 0:
            warn_once(
                "SGD: the reader gave no samples in a pass. It must return a fresh iterable each "
                "time it is called; a generator can be read only once"
            )
        self._core.end_pass()
        if handler is not None:
            handler(event.EndPass(pass_id, _metrics(total), self._latest))
        return batch_id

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
