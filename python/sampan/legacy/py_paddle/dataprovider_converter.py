"""Samples as `Arguments`."""

import reprlib
from collections.abc import Iterable

from sampan._errors import ArgumentTypeError
from sampan.data_feeder import DataFeeder
from sampan.data_type import InputType

__all__ = ["DataProviderConverter"]


class DataProviderConverter(DataFeeder):
    """Converts samples, from a list or an iterator: column i, of the i-th type, fills slot i."""

    def __init__(self, input_types: Iterable[InputType]) -> None:
        is_list = isinstance(input_types, Iterable) and not isinstance(input_types, dict)
        self.input_types = list(input_types) if is_list else []
        if not self.input_types or not all(isinstance(t, InputType) for t in self.input_types):
            raise ArgumentTypeError(
                f"DataProviderConverter: input_types is {reprlib.repr(input_types)}, but must be a "
                "list of types in the network's input order, such as [integer_value_sequence(100)]"
            )
        super().__init__((f"slot {i}", kind) for i, kind in enumerate(self.input_types))
