"""A source's batches in the engine's form, read while the engine works."""

import contextlib
from collections.abc import Iterator
from typing import Any

from sampan import _core
from sampan._base.background import read_ahead
from sampan._errors import DataError, ModelError
from sampan._feed.feeder import Feeder
from sampan._runtime.network import Network, Record, _all_layers
from sampan.data_type import DataType
from sampan.legacy._config.result import TrainerConfig
from sampan.legacy._config.typed import with_types
from sampan.legacy._pool import Sample
from sampan.legacy._provider import Source

# A batch, and the number of samples that it counts for.
Sized = tuple[_core.Batch, int]

_BATCHES_AHEAD = 2
# Classic ids were cut to 32 bits, so providers write -1, the id without a row, in this way too.
_NO_ID = 0xFFFFFFFF


class Data:
    """A config's training or test data."""

    def __init__(self, config: TrainerConfig, is_train: bool) -> None:
        source = config.data_config if is_train else config.test_data_config
        if source is None:
            raise ModelError(
                f"this job needs a {'train' if is_train else 'test'}_list, but the config gives "
                "none to define_py_data_sources2"
            )
        if config.opt_config.batch_size is None:
            raise ModelError("the config has no batch size; call settings(batch_size=...)")
        self._batch_size = config.opt_config.batch_size
        description = config._topology()._description()
        order = description["inputs"]
        self.source = Source(source, order, is_train)
        typed = with_types(description, self.source.types)
        typed["inputs"] = read_inputs(description)
        self._feeder = Feeder(Network(typed), order)
        self._id_inputs = [
            (name, column, kind.seq_type)
            for column, (name, kind) in enumerate(self.source.types.items())
            if name in typed["inputs"] and kind.type == DataType.Index and kind.dim <= _NO_ID
        ]

    def convert(self, samples: list[Sample]) -> _core.Batch | None:
        """Return some of the source's samples as a batch; None if there are none."""
        if (batch := self._feeder.convert(samples)) is None:
            return None
        marked = [found for found in self._id_inputs if _NO_ID in batch.value(found[0]).items()]
        if not marked:
            return batch
        copies = [list(sample) for sample in samples]
        for _, column, level in marked:
            for sample in copies:
                sample[column] = _signed(sample[column], level)
        return self._feeder.convert(copies)

    @contextlib.contextmanager
    def batches(self) -> Iterator[Iterator[Sized]]:
        """Give one pass. The thread that reads it ends with the block."""
        with contextlib.closing(read_ahead(self._converted, _BATCHES_AHEAD)) as batches:
            yield batches

    def first_of(self, batches: Iterator[Sized]) -> Sized:
        """Return the first batch of a pass, which must have one."""
        if (first := next(batches, None)) is None:
            raise DataError(f"{self.source.title} gave no samples")
        return first

    def _converted(self) -> Iterator[Sized]:
        for number, (samples, size) in enumerate(self.source.batches(self._batch_size)):
            try:
                batch = self.convert(samples)
            except DataError as error:
                raise DataError(f"{self.source.title}, batch {number}: {error}") from None
            assert batch is not None
            yield batch, size


def _signed(ids: Any, level: int) -> Any:
    if level:
        return [_signed(item, level - 1) for item in ids]
    return -1 if ids == _NO_ID else ids


def read_inputs(description: Record) -> list[str]:
    """Leave out the inputs that nothing reads: their columns may hold anything."""
    readers = [*_all_layers(description["layers"]), *description["evaluators"]]
    read = {name for reader in readers for name in reader["inputs"]}.union(description["outputs"])
    return [name for name in description["inputs"] if name in read]
