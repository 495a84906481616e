"""The named values that training changes and inference reads."""

import functools
import io
import json
import math
import os
from collections.abc import Iterable, Iterator, Sequence
from typing import IO, Any

import numpy as np
from numpy.typing import NDArray

from sampan import _core
from sampan._base.files import Path, open_inflated, path_name
from sampan._errors import ArgumentValueError, ModelError
from sampan._formats import archive as _archive
from sampan._formats import model_file, v1_folder
from sampan._formats.parameter_config import ParameterConfig
from sampan._graph import display
from sampan._runtime import flags
from sampan._runtime.network import REAL, Network
from sampan._step.shared_state import SharedState
from sampan._step.strategy import Strategy
from sampan.layer import Layer
from sampan.topology import Topology

__all__ = ["Parameters", "create"]

_NAMES_SHOWN = 12


def create(layers: Layer | Sequence[Layer]) -> "Parameters":
    """Return fresh values for every parameter that a layer, or a list of layers, depends on."""
    topology = Topology(layers)
    parameters = Parameters()
    parameters._adopt(topology, Network(topology._description()))
    return parameters


class Parameters:
    """A set of named arrays. Trainers built on it change it in place.

    Initial values are drawn on first use, from the seed that `init` had set when the set was made.
    Any thread may save or copy a set while it is trained, and gets the values of one update.
    """

    def __init__(self) -> None:
        self.__param_conf__: dict[str, ParameterConfig] = {}
        self._values = _core.ParameterSet(flags.seed())
        self._shared = SharedState()

    def names(self) -> list[str]:
        """Return the names, in order of creation."""
        return list(self.__param_conf__)

    def keys(self) -> list[str]:
        """Return the names, in order of creation."""
        return self.names()

    def has_key(self, key: str) -> bool:
        """Tell whether there is a parameter of this name."""
        return key in self

    def __contains__(self, key: object) -> bool:
        return isinstance(key, str) and key in self.__param_conf__

    def __iter__(self) -> Iterator[str]:
        return iter(self.names())

    def __len__(self) -> int:
        return len(self.__param_conf__)

    def __getitem__(self, key: str) -> NDArray[Any]:
        return self.get(key)

    def __setitem__(self, key: str, value: NDArray[Any]) -> None:
        self.set(key, value)

    def __repr__(self) -> str:
        numbers = sum(config.size for config in self.__param_conf__.values())
        return f"<Parameters: {len(self)} arrays, {numbers:,} numbers>"

    def _repr_html_(self) -> str:
        configs = self.__param_conf__.values()
        rows = [("parameter", "shape"), *((config.name, config.shape) for config in configs)]
        caption = display.parameter_count([config.size for config in configs])
        return display.table(rows, (), caption)._repr_html_()

    def _ipython_key_completions_(self) -> list[str]:
        return self.names()

    def __reduce__(self) -> tuple[Any, ...]:
        archive = io.BytesIO()
        self.to_tar(archive)
        archive.seek(0)
        return Parameters.from_tar, (archive,)

    def get_shape(self, key: str) -> tuple[int, ...]:
        """Return a parameter's shape."""
        return self._config(key).shape

    def get(self, parameter_name: str) -> NDArray[Any]:
        """Return a copy of a parameter's current values."""
        shape = self.get_shape(parameter_name)
        self._fetch(parameter_name)
        values: NDArray[Any] = self._values.value(parameter_name).items().reshape(shape)
        return values

    def set(self, parameter_name: str, value: NDArray[Any]) -> None:
        """Copy an array of the parameter's shape into it."""
        self._assign(parameter_name, _staged(self._config(parameter_name), value))

    def get_grad(self, key: str) -> NDArray[Any]:
        """Return the flat gradient, summed over the batch, during `EndForwardBackward`.

        It is zero at other times, and for a static parameter.
        """
        size = self._config(key).size
        with self._shared.lock.held:  # an update takes the gradients away
            step = self._shared.step
            gradient = None if step is None else step.gradient(key)
        return np.zeros(size, REAL) if gradient is None else gradient.items()

    def serialize(self, name: str, f: IO[Any]) -> None:
        """Write one parameter to a file object, as a classic value file."""
        size = self._config(name).size
        with self._shared.lock.held:
            self._fetch(name)
            _archive.write_values(_archive.binary(f, "write"), size, self._reader(name))

    def deserialize(self, name: str, f: IO[Any]) -> None:
        """Read one parameter from a classic value file."""
        size = self._config(name).size
        self._assign(name, _archive.Source(f).read_value_file(name, size))

    def to_tar(self, f: IO[Any]) -> None:
        """Write the live values to a file object, as a classic tar archive, and leave it open."""
        with self._shared.lock.held:
            self._fetch(None)
            entries = [(one, self._reader(one.name)) for one in self.__param_conf__.values()]
            if self._shared.remote is not None:  # tables may still be read from its servers
                _archive.write_archive(f, entries)
                return
        _archive.write_archive(f, entries)

    @staticmethod
    def from_tar(f: IO[Any]) -> "Parameters":
        """Return the parameters in an archive. Raises FormatError if it is damaged."""
        return _holding(_archive.read_archive(f))

    def save(self, path: Path) -> None:
        """Write all parameters as one file with a checksum, whole or not at all.

        After training with `model_average`, it holds the averages.
        """
        target = model_file.target("Parameters.save", path)
        with self._shared.lock.held:
            self._fetch(None)
            records = [config.to_description() for config in self.__param_conf__.values()]
            description = json.dumps({"layers": [], "parameters": records}, separators=(",", ":"))
            file = _core.ModelFile(_core.FileKind.parameters, description, self._values, "null")
            for name, strategy in self._settled_averagers(self.names()).items():
                file.read_in_parts(name, functools.partial(strategy.saved_value, name))
            file.save(target)

    @staticmethod
    def load(path: Path) -> "Parameters":
        """Return the parameters in a file or a folder. Raises FormatError if it is damaged.

        It reads what `save`, `Model.save` and `SGD.save_checkpoint` write, classic archives, plain
        or compressed, and classic model folders. Contents decide which, not names.
        """
        name = path_name("Parameters.load", path)
        model_file.refuse_fluid_model(name)
        if os.path.isdir(name):
            return _holding(v1_folder.read(name))
        if os.path.isfile(name) and model_file.starts_as_safetensors(name):
            file = model_file.read(name)
            with model_file.interpreting(f"the file {name!r}"):
                records = json.loads(file.description).get("parameters") or []
                configs = map(ParameterConfig.from_description, records)
                return _holding((one, file.parameters().value(one.name)) for one in configs)
        with open_inflated(name) as stream:
            entries = _archive.read_archive(stream, name)
            while stream.read(1 << 20):  # a compressed file's checksum is at its end
                pass
        return _holding(entries)

    def init_from_tar(self, f: IO[Any], skip_mismatched: bool = False) -> list[str]:
        """Overwrite the parameters whose names also occur in an archive.

        One whose shape differs is a ModelError, and nothing changes. With `skip_mismatched` it
        keeps its values instead, and its name is in the list returned.
        """
        shared = [entry for entry in _archive.read_archive(f) if entry[0].name in self]
        skipped = []
        for config, _ in shared:
            shape = self.get_shape(config.name)
            if config.shape == shape:
                continue
            if not skip_mismatched:
                raise ModelError(
                    f"parameter {config.name!r} has the shape {shape}, but {config.shape} in the "
                    "archive; pass skip_mismatched=True to load only those that fit"
                )
            skipped.append(config.name)
        with self._shared.lock.held:
            for config, value in shared:
                if config.shape == self.get_shape(config.name):
                    self._assign(config.name, value)
        return skipped

    def _assign(self, name: str, value: _core.Value) -> None:
        with self._shared.lock.held:
            self._values.set(name, value)
            self._shared.averagers.pop(name, None)  # the average is that of other values

    def _settled_averagers(self, names: Iterable[str]) -> dict[str, Strategy]:
        """Under the lock: return where the averages of these parameters can now be read."""
        found = {
            name: one for name in names if (one := self._shared.averagers.get(name)) is not None
        }
        for strategy in dict.fromkeys(found.values()):
            strategy.before_save()
        return found

    def _fetch(self, name: str | None) -> None:
        if self._shared.remote is not None:
            self._shared.remote.fetch(name)

    def _reader(self, name: str) -> _archive.Read:
        remote = self._shared.remote and self._shared.remote.live_reader(name)
        return remote or self._values.value(name).read

    def _config(self, name: str) -> ParameterConfig:
        if name not in self:
            raise ArgumentValueError(f"there is no parameter {name!r}; {self._contents()}")
        return self.__param_conf__[name]

    def _contents(self) -> str:
        """Say which parameters there are, for messages."""
        names = self.names()
        more = f" and {len(names) - _NAMES_SHOWN} more" if len(names) > _NAMES_SHOWN else ""
        return f"the set holds {', '.join(names[:_NAMES_SHOWN]) or 'none'}{more}"

    def _match(self, network: Network, grow: bool = False) -> list[ParameterConfig]:
        """Return the network's parameters. Those that are here must fit, or be able to grow."""
        configs = [
            ParameterConfig.from_description(record) for record in network.description["parameters"]
        ]
        for config in configs:
            if config.name in self and not (grow and self._lacks_rows(config.name, config.shape)):
                self._require_fit(config.name, config.shape)
        return configs

    def _lacks_rows(self, name: str, shape: tuple[int, ...]) -> bool:
        held = self.__param_conf__[name].shape
        return len(shape) == 2 and held[1:] == shape[1:] and held[0] < shape[0]

    def _require_fit(self, name: str, shape: tuple[int, ...]) -> None:
        """Classic files store some parameters flat, so those need only the right size."""
        held = self.__param_conf__[name]
        problem = f"parameter {name!r} has the shape {held.shape}, but the network needs {shape}"
        if held.size != math.prod(shape):
            cure = "; SGD(..., grow=True) lets a table gain rows"
            raise ModelError(problem + cure * self._lacks_rows(name, shape))
        if held.shape != shape and held.size not in held.shape + shape:
            cure = "old[name].T" if held.shape == shape[::-1] else f"old[name].reshape{shape}"
            raise ModelError(
                f"{problem}; if that is meant, make a new set with parameters.create and assign "
                f"new[name] = {cure}"
            )

    def _snapshot_for(self, network: Network, averaged: bool = False) -> _core.ParameterSet:
        """Return one update's values, or averages, of a network's parameters. All must be here."""
        for config in self._match(network):
            if config.name not in self:
                raise ModelError(
                    f"the network needs the parameter {config.name!r}, but {self._contents()}. "
                    "Automatic names count up with each layer made: if the network was built "
                    "twice, build each inside `with sampan.scope():`"
                )
        names = [record["name"] for record in network.description["parameters"]]
        with self._shared.lock.held:
            averagers = self._settled_averagers(names if averaged else ())
            values = self._values.snapshot()
            for name, strategy in averagers.items():
                values.set(name, strategy.saved_value(name, 0, self._config(name).size))
        values.declare_all(network.core)
        return values

    def _adopt(self, topology: Topology, network: Network, grow: bool = False) -> None:
        """Take over a network's settings, and add the parameters that are missing.

        With `grow`, tables that are too short get the network's initial values as further rows.
        """
        configs = self._match(network, grow)
        short = [
            one for one in configs if one.name in self and self._config(one.name).size < one.size
        ]
        if short and self._shared.remote is not None:
            raise ModelError(
                f"parameter {short[0].name!r} cannot gain rows, since a cluster's trainer holds "
                "it; save the parameters, and load them as a new set"
            )
        initializers = topology._initializers()
        given = {
            config.name: _staged(config, initializers[config.name](config.name))
            for config in configs
            if config.name in initializers and (config.name not in self or config in short)
        }
        with self._shared.lock.held:
            if short:
                self._grow(network, short, given)
            self._values.declare_all(network.core)
            for name, value in given.items():
                self._values.set(name, value)
            self.__param_conf__.update({config.name: config for config in configs})

    def _grow(
        self, network: Network, tables: list[ParameterConfig], given: dict[str, _core.Value]
    ) -> None:
        """The new rows are drawn, unless their table's initial values can be taken from `given`."""
        fresh = _core.ParameterSet(flags.seed())
        fresh.declare_all(network.core)
        names = [config.name for config in tables]
        grown = [given.pop(name) if name in given else fresh.value(name) for name in names]
        for config, value in zip(tables, grown, strict=True):
            value.write(0, self._values.value(config.name).view())
            self._values.resize(config.name, config.shape, value)
            self._shared.averagers.pop(config.name, None)


def _holding(entries: Iterable[_archive.Entry]) -> Parameters:
    parameters = Parameters()
    for config, value in entries:
        parameters._values.declare(config.name, config.shape)
        parameters._values.set(config.name, value)
        parameters.__param_conf__[config.name] = config
    return parameters


def _staged(config: ParameterConfig, array: object) -> _core.Value:
    """Copy an array for a parameter into the engine's memory."""
    needs = f"parameter {config.name!r} needs a NumPy array of reals of shape {config.shape}"
    if not isinstance(array, np.ndarray):
        raise ArgumentValueError(f"{needs}, but got a {type(array).__name__}")
    if array.shape != config.shape or array.dtype.kind not in "biuf":
        raise ArgumentValueError(f"{needs}, but got one of {array.dtype} of shape {array.shape}")
    value = _core.Value.uninitialised(config.size)
    readable = array.dtype.isnative and array.dtype.char not in "eg"
    value.write(0, array if readable else array.astype(REAL))
    return value
