"""Converting a batch by hand, to see what a network would be given. Training does this itself."""

import reprlib
from collections.abc import Iterable

from sampan import layer
from sampan._base.checks import check_type
from sampan._errors import ArgumentTypeError, ArgumentValueError, DataError
from sampan._feed.feeder import Feeder, Feeding, Samples
from sampan._graph.names import scope
from sampan._runtime.network import Network
from sampan._swig.arguments import Argument, Arguments
from sampan.data_type import DataType, InputType
from sampan.topology import Topology

__all__ = ["DataFeeder"]


class DataFeeder:
    """Converts batches into `Arguments`, with a slot for each input.

    Args:
        data_types: A (name, type) pair for each input, as from `Topology.data_type()`.
        feeding: The inputs' names in column order, or a dict from name to column. By default
            column i feeds input i.
    """

    def __init__(
        self, data_types: Iterable[tuple[str, InputType]], feeding: Feeding = None
    ) -> None:
        pairs = list(data_types) if isinstance(data_types, Iterable) else [data_types]
        for pair in pairs:
            match pair:
                case (str(), InputType()):
                    pass
                case _:
                    raise ArgumentTypeError(
                        f"DataFeeder: data_types holds {reprlib.repr(pair)}, but must be a list of "
                        "pairs such as ('label', data_type.integer_value(2))"
                    )
        self._names = [name for name, _ in pairs]
        if not pairs or len(set(self._names)) < len(pairs):
            raise ArgumentValueError(
                f"DataFeeder: got the names {self._names}, but needs one or more, all different"
            )
        self._binary = {name for name, kind in pairs if kind.type == DataType.SparseNonValue}
        with scope():
            inputs = Topology([layer.data(*pair) for pair in pairs])
        self._feeder = Feeder(Network(inputs._description()), feeding)

    def __repr__(self) -> str:
        return f"<DataFeeder of {self._names}>"

    def __len__(self) -> int:
        return len(self._names)

    def __call__(self, dat: Samples, argument: Arguments | None = None) -> Arguments:
        """Do as `convert` does."""
        return self.convert(dat, argument)

    def convert(self, dat: Samples, argument: Arguments | None = None) -> Arguments:
        """Convert a list of samples, or a dict of columns. `argument`, if given, is refilled.

        A bad sample raises DataError. Ids are checked only by the layers that use them.
        """
        argument = Arguments() if argument is None else argument
        check_type("DataFeeder", "argument", argument, Arguments, "an earlier result of convert")
        if (batch := self._feeder.convert(dat)) is None:
            raise DataError("DataFeeder: the batch has no samples, but needs at least one")
        argument.slots = [
            Argument.of(batch.value(name), name in self._binary) for name in self._names
        ]
        return argument
