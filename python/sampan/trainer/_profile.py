"""Where a training step spends its time."""

import functools
import time
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import NamedTuple

from sampan import _core
from sampan._errors import DataError
from sampan._feed.feeder import Feeder, Samples
from sampan._graph import display
from sampan._runtime.network import Network


class LayerTime(NamedTuple):
    """A layer's seconds, summed over the batches."""

    forward: float
    backward: float


@dataclass(repr=False)
class Profile:
    """The result of `SGD.profile`; it prints as a table. Seconds are summed over the batches.

    Attributes:
        layers: By full name, slowest first, evaluators too. Layers that were fused share one entry.
        feeding: Reading and converting the batches.
        update: The optimizer.
        total: All of the above, and the work between the layers.
        peak_bytes: The most that values, optimizer state, gradients and outputs took together.
        on_host: With `use_gpu`, the layers that the CPU ran in part, with the names of those ops.
    """

    batches: int = 0
    samples: int = 0
    layers: dict[str, LayerTime] = field(default_factory=dict)
    feeding: float = 0.0
    update: float = 0.0
    total: float = 0.0
    peak_bytes: int = 0
    on_host: dict[str, list[str]] = field(default_factory=dict)

    def __repr__(self) -> str:
        return str(self._table())

    def _repr_html_(self) -> str:
        return self._table()._repr_html_()

    def _table(self) -> display.Table:
        def milliseconds(seconds: float) -> str:
            return f"{1000 * seconds / self.batches:.3f}"

        def row(name: str, seconds: float, parts: Iterable[str] = ("", "")) -> list[str]:
            return [name, *parts, milliseconds(seconds), f"{seconds / self.total:.1%}"]

        def title(name: str) -> str:
            ops = self.on_host.get(name)
            return f"{name} (on the CPU: {', '.join(ops)})" if ops else name

        rest = self.total - self.feeding - self.update - sum(map(sum, self.layers.values()))
        rows = [["ms per batch", "forward", "backward", "total", "share"]]
        rows += [
            row(title(name), sum(spent), map(milliseconds, spent))
            for name, spent in self.layers.items()
        ]
        rows += [row("(feeding)", self.feeding), row("(update)", self.update), row("(other)", rest)]
        caption = (
            f"{self.batches:,} batches, {milliseconds(self.total)} ms each, "
            f"{self.samples / self.total:,.0f} samples/s; "
            f"memory peak {self.peak_bytes / 2**20:,.1f} MiB"
        )
        return display.table(rows, range(1, 5), caption)


def measure(
    trainer: _core.Trainer,
    feeder: Feeder,
    batches: Iterable[Samples],
    outputs: list[str],
    network: Network,
) -> Profile:
    """Train a trainer that is then thrown away."""
    result, recorder, total = Profile(), _core.Profile(), trainer.empty_accumulator()

    def step(batch: _core.Batch) -> None:
        run = trainer.forward(batch, True, 0, result.batches, outputs)
        trainer.backward(run)
        start = time.perf_counter()
        trainer.check(run)
        recorder.note_memory()
        trainer.commit(run, total)
        result.update += time.perf_counter() - start

    memory = _core.memory_statistics()
    before = memory["live_bytes"] + memory["gpu_bytes"]
    trainer.begin_training()
    start = time.perf_counter()
    for data in batches:
        if (batch := feeder.convert(data)) is None:
            continue
        fed = time.perf_counter()
        result.feeding += fed - start
        if result.batches == 0:  # the first run compiles and allocates
            step(batch)
            result.update, total, fed = 0.0, trainer.empty_accumulator(), time.perf_counter()
        recorder.record(functools.partial(step, batch))
        result.batches += 1
        start = time.perf_counter()
        result.total += start - fed
    if not result.batches:
        raise DataError("SGD: the reader gave no samples to profile")
    result.total += result.feeding
    result.samples = total.samples()
    result.peak_bytes = max(0, recorder.peak_bytes() - before)
    names = {
        f"{layer['type']} layer '{name}' ({layer['where']})": name
        for name, layer in network.layers.items()
    } | {
        f"{one['type']} evaluator '{one['name']}' ({one['where']})": one["name"]
        for one in network.description["evaluators"]
    }
    for title, spent in sorted(recorder.layers().items(), key=lambda item: -sum(item[1])):
        result.layers[names.get(title, title)] = LayerTime(*spent)
    for title, ops in recorder.host_ops().items():
        result.on_host[names.get(title, title)] = sorted(ops)
    return result
