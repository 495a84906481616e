"""A source's batches in the engine's form, read while the engine works."""

import contextlib
from collections.abc import Generator, Iterator

from sampan import _core
from sampan._engine import Network, Record, _all_layers
from sampan._errors import DataError, ModelError
from sampan._feeder import Feeder
from sampan.legacy._config.result import TrainerConfig
from sampan.legacy._config.typed import with_types
from sampan.legacy._provider import Source
from sampan.reader._background import read_ahead

# A batch, and the number of samples that it counts for.
Sized = tuple[_core.Batch, int]

_BATCHES_AHEAD = 2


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
        typed["inputs"] = _read_inputs(description)
        self._feeder = Feeder(Network(typed), order)

    @contextlib.contextmanager
    def batches(self) -> Iterator[Iterator[Sized]]:
        """Give one pass. The thread that reads it ends with the block."""
        with contextlib.closing(self._ahead()) as batches:
            yield batches

    def first_of(self, batches: Iterator[Sized]) -> Sized:
        """Return the first batch of a pass, which must have one."""
        if (first := next(batches, None)) is None:
            raise DataError(f"{self.source.title} gave no samples")
        return first

    def _ahead(self) -> Generator[Sized, None, None]:
        yield from read_ahead(self._converted, _BATCHES_AHEAD)

    def _converted(self) -> Iterator[Sized]:
        for number, (samples, size) in enumerate(self.source.batches(self._batch_size)):
            try:
                batch = self._feeder.convert(samples)
            except DataError as error:
                raise DataError(f"{self.source.title}, batch {number}: {error}") from None
            assert batch is not None
            yield batch, size


def _read_inputs(description: Record) -> list[str]:
    """Leave out the inputs that nothing reads: their columns may hold anything."""
    readers = [*_all_layers(description["layers"]), *description["evaluators"]]
    read = {name for reader in readers for name in reader["inputs"]}.union(description["outputs"])
    return [name for name in description["inputs"] if name in read]
