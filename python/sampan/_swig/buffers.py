"""Parameters with their gradients, as programs that write their own training loop see them."""

# ruff: noqa: N802

import contextlib
from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from sampan import _core
from sampan._base import files
from sampan._errors import FormatError
from sampan._formats import archive
from sampan._formats.parameter_config import ParameterConfig
from sampan._runtime.network import REAL, value_of
from sampan._swig.vectors import RangeError, Vector, index_within

PARAMETER_VALUE, PARAMETER_GRADIENT, PARAMETER_MOMENTUM = 0, 1, 2
PASS_TRAIN, PASS_TEST, PASS_GC = 0, 1, 2

_BUFFER_TYPES = 3


class Buffers:
    """The values, gradients and spare arrays of a network's parameters.

    The engine moves and shares its arrays, so it cannot lend one out to be written. A buffer that
    is wanted in place gets a mirror, which from then on is the truth between uses of the engine.
    """

    def __init__(self, values: _core.ParameterSet, configs: Iterable[ParameterConfig]) -> None:
        self.values = values
        self.configs = {config.name: config for config in configs}
        self._gradients: dict[str, _core.Value] = {}
        self._mirrors: list[dict[str, NDArray[Any]]] = [{} for _ in range(_BUFFER_TYPES)]

    @contextlib.contextmanager
    def in_engine(self, name: str | None = None) -> Iterator[_core.ParameterSet]:
        """Give the engine's set for a block that uses one parameter's values, or else all."""
        mirrors = self._mirrors[PARAMETER_VALUE]
        names = list(mirrors) if name is None else [name] if name in mirrors else []
        for one in names:
            if not np.array_equal(mirrors[one], self.values.value(one).view()):
                self.values.set(one, value_of(mirrors[one]))
        try:
            yield self.values
        finally:
            for one in names:
                mirrors[one][:] = self.values.value(one).view()

    def read(self, name: str, kind: int) -> NDArray[Any]:
        """Return a buffer's numbers, only to be read."""
        numbers: NDArray[Any]
        if name in self._mirrors[kind]:
            numbers = self._mirrors[kind][name]
        elif kind == PARAMETER_VALUE:
            numbers = self.values.value(name).view()
        elif kind == PARAMETER_GRADIENT and name in self._gradients:
            gradient = self._gradients[name]
            numbers = gradient.items() if gradient.is_row_set else gradient.view()
        else:
            numbers = np.broadcast_to(np.zeros((), REAL), self.configs[name].size)
        return numbers

    def write(self, name: str, kind: int, numbers: NDArray[Any]) -> None:
        """Replace a buffer's numbers by as many others."""
        if kind == PARAMETER_VALUE and name not in self._mirrors[kind]:
            self.values.set(name, value_of(numbers))
        else:
            self.in_place(name, kind)[:] = numbers

    def in_place(self, name: str, kind: int) -> NDArray[Any]:
        """Return the array that is this buffer from now on."""
        if name not in self._mirrors[kind]:
            self._mirrors[kind][name] = self.read(name, kind).copy()
        return self._mirrors[kind][name]

    def add_gradient(self, name: str, gradient: _core.Value) -> None:
        """Add to a parameter's gradient."""
        if name in self._mirrors[PARAMETER_GRADIENT]:
            self._mirrors[PARAMETER_GRADIENT][name] += gradient.items()
        elif name in self._gradients:
            self._gradients[name] = _core.Value.sum([self._gradients[name], gradient])
        else:
            self._gradients[name] = gradient

    def take_gradient(self, name: str) -> _core.Value | None:
        """Return a parameter's gradient, or None for zeros, and clear it."""
        gradient = self._gradients.pop(name, None)
        if (mirror := self._mirrors[PARAMETER_GRADIENT].get(name)) is not None:
            gradient = value_of(mirror)
            mirror[:] = 0
        return gradient


class _Buffer(Vector):
    """A vector whose writes change the model."""

    def __init__(self, buffers: Buffers, name: str, kind: int) -> None:
        self._buffers, self._name, self._kind = buffers, name, kind

    def __len__(self) -> int:
        return self._buffers.configs[self._name].size

    def toNumpyArrayInplace(self) -> NDArray[Any]:
        """Return an array that stays equal to the buffer, whichever of the two is written."""
        return self._buffers.in_place(self._name, self._kind)

    def _read(self) -> NDArray[Any]:
        return self._buffers.read(self._name, self._kind)

    def _write(self, items: NDArray[Any]) -> None:
        self._buffers.write(self._name, self._kind, items)

    def _resize(self, items: NDArray[Any]) -> None:
        raise RangeError(f"parameter {self._name!r} has {len(self)} numbers, but got {len(items)}")


class ParameterSettings:
    """What `Parameter.getConfig` returns."""

    def __init__(self, config: ParameterConfig) -> None:
        self._message = config.encode()

    def toProto(self) -> ParameterConfig:
        """Return the settings as attributes: `name`, `size`, `dims`, `is_static` and others."""
        return ParameterConfig.decode(self._message)

    def toProtoString(self) -> bytes:
        """Return the settings as an archive stores them."""
        return self._message


class Parameter:
    """One of a `GradientMachine`'s parameters."""

    def __init__(self, buffers: Buffers, name: str, number: int) -> None:
        self._buffers, self._config, self._number = buffers, buffers.configs[name], number

    def __len__(self) -> int:
        return self._config.size

    def __repr__(self) -> str:
        return f"<Parameter {self._config.name!r} of shape {self._config.shape}>"

    def getName(self) -> str:
        """Return the name."""
        return self._config.name

    def getSize(self) -> int:
        """Return the number of values."""
        return self._config.size

    def getID(self) -> int:
        """Return the position among the machine's parameters."""
        return self._number

    def getConfig(self) -> ParameterSettings:
        """Return the settings."""
        return ParameterSettings(self._config)

    def getBuf(self, type: int) -> Vector:
        """Return the values, the gradient or a spare buffer. Writing to it changes the model."""
        kind = index_within("Parameter.getBuf", "buffer type", type, _BUFFER_TYPES)
        return _Buffer(self._buffers, self._config.name, kind)

    def getBufs(self) -> list[Vector]:
        """Return the buffer of each type."""
        return [self.getBuf(kind) for kind in range(_BUFFER_TYPES)]

    def setValueUpdated(self) -> None:
        """Do nothing: every write takes effect by itself."""

    def save(self, filename: files.Path) -> bool:
        """Write the values as a value file, whole or not at all, and return True."""
        name = self._config.name
        path = files.path_name("Parameter.save", filename)
        with self._buffers.in_engine(name) as values, files.replacing(path) as stream:
            archive.write_values(stream, len(self), values.value(name).read)
        return True

    def load(self, filename: files.Path) -> bool:
        """Read the values from a value file, and return True. A bad file changes nothing."""
        name = self._config.name
        with open(files.path_name("Parameter.load", filename), "rb") as stream:
            value = archive.Source(stream).read_value_file(name, len(self))
            if stream.read(1):
                raise FormatError(f"the file {stream.name!r} goes on after its {len(self)} values")
        with self._buffers.in_engine(name) as values:
            values.set(name, value)
        return True
