"""Scopes, which hold persistable values by name, and the tensors that show them."""

import itertools
import operator
import weakref
from collections.abc import Iterable, Mapping, MutableMapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from sampan import _core
from sampan._errors import DataError
from sampan.legacy.fluid._run.value import Offsets, Value, check_offsets
from sampan.legacy.fluid._types import FLOAT32, numpy_type

_NOTHING = Value.of(np.zeros(0, FLOAT32))


def offsets_of(lengths: Iterable[Iterable[int]]) -> Offsets:
    """Turn lengths into offsets, level by level."""
    return [[0, *itertools.accumulate(map(operator.index, level))] for level in lengths]


class LoDTensor:
    """An array with levels of offsets, outermost first. One from a scope is a live view."""

    def __init__(self) -> None:
        self._values: dict[str, Value] = {}
        self._name = ""

    @classmethod
    def over(cls, values: dict[str, Value], name: str = "") -> "LoDTensor":
        """Return a view of whatever has that name."""
        tensor = cls()
        tensor._values, tensor._name = values, name
        return tensor

    @property
    def value(self) -> Value:
        """What it holds now."""
        return self._values.get(self._name, _NOTHING)

    def set(self, array: Any, place: Any = None) -> None:
        """Take a copy of an array. The offsets stay."""
        own = np.array(array, order="C")
        self._values[self._name] = Value.of(
            own.astype(numpy_type(own.dtype), copy=False), self.value.lod
        )

    def lod(self) -> Offsets:
        """Return the offsets."""
        return [level.copy() for level in self.value.lod]

    def set_lod(self, lod: Iterable[Iterable[int]]) -> None:
        """Replace the offsets. They are checked when the tensor is fed."""
        levels = [list(map(operator.index, level)) for level in lod]
        self._values[self._name] = Value.of(self.value.array(), levels)

    def recursive_sequence_lengths(self) -> Offsets:
        """Return the lengths of the sequences at each level."""
        return [np.diff(level).tolist() for level in self.value.lod]

    def set_recursive_sequence_lengths(self, lengths: Iterable[Iterable[int]]) -> None:
        """Replace the offsets by those of sequences of these lengths."""
        self.set_lod(offsets_of(lengths))

    def has_valid_recursive_sequence_lengths(self) -> bool:
        """Tell whether the offsets fit the rows."""
        try:
            check_offsets("it", self.value.lod, self.value.shape[0])
        except DataError:
            return False
        return True

    def shape(self) -> list[int]:
        """Return the array's shape."""
        return list(self.value.shape)

    get_dims = _get_dims = shape  # as in 2018, and as since

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> NDArray[Any]:
        return np.array(self.value.array(), dtype)

    def __repr__(self) -> str:
        return f"LoDTensor({self.value.array()!r}, lod={self.value.lod})"


class ScopeVariable:
    """A name in a scope."""

    def __init__(self, values: dict[str, Value], name: str) -> None:
        self._tensor = LoDTensor.over(values, name)

    def get_tensor(self) -> LoDTensor:
        """Return a live view of its value."""
        return self._tensor


class Scope:
    """Parameters, optimizer state and counters by name, shared by all programs that run in it."""

    def __init__(self) -> None:
        self.values: dict[str, Value] = {}
        # For each network, the parameters that it last read and their form in the engine.
        self.parameter_sets: MutableMapping[object, tuple[Sequence[object], _core.ParameterSet]]
        self.parameter_sets = weakref.WeakKeyDictionary()

    def find_var(self, name: str) -> ScopeVariable | None:
        """Return a variable, or None if nothing has given it a value."""
        return self.var(name) if name in self.values else None

    def var(self, name: str) -> ScopeVariable:
        """Return a variable, which need not have a value yet."""
        return ScopeVariable(self.values, name)

    def commit(self, writes: Mapping[str, Value]) -> None:
        """Take all the writes of a run."""
        if not writes:
            return
        self.parameter_sets.clear()  # a table that they hold could not be written in place
        tables = [value for value in writes.values() if value.new_rows]
        # Should the second call fail, those tables still know their new rows.
        self.values.update(writes)
        if tables:
            Value.write_new_rows(tables)
