"""Running a saved model in a scope of its own."""

import math
import operator
import os
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from sampan._base.files import Path, path_name
from sampan._errors import ArgumentTypeError, DataError
from sampan.legacy.fluid._files.folders import read_model
from sampan.legacy.fluid._run import runs
from sampan.legacy.fluid._run.feeds import fed_value, fetched
from sampan.legacy.fluid._run.places import CPUPlace, CUDAPlace, Place, devices_of
from sampan.legacy.fluid._run.scope import Scope


class AnalysisConfig:
    """Names a model's folder, or else the files of its program and of all its parameters."""

    def __init__(self, model_dir: Path, params_file: Path | None = None) -> None:
        self.files: tuple[str, str | None, str | None]
        self.place: Place = CPUPlace()
        path = path_name("AnalysisConfig", model_dir)
        if params_file is None:
            self.files = path, None, None
        else:
            parameters = os.path.abspath(path_name("AnalysisConfig", params_file))
            self.files = "", os.path.abspath(path), parameters

    def enable_use_gpu(self, memory_pool_init_size_mb: int = 0, device_id: int = 0) -> None:
        """Run on that GPU. Memory is taken as it is needed."""
        self.place = CUDAPlace(device_id)

    def disable_gpu(self) -> None:
        """Run on the CPU."""
        self.place = CPUPlace()

    def disable_glog_info(self) -> None:
        """Do nothing, since a predictor logs nothing."""


class PaddleBuf:
    """The elements of a `PaddleTensor`."""

    def __init__(self, array: NDArray[Any]) -> None:
        self.array = array

    def _list(self, dtype: str) -> list[Any]:
        if self.array.dtype != dtype:
            raise DataError(f"the tensor holds {self.array.dtype}, and not {dtype}")
        return list(self.array.ravel().tolist())

    def float_data(self) -> list[float]:
        """Return the float32 elements as a flat list."""
        return self._list("float32")

    def int64_data(self) -> list[int]:
        """Return the int64 elements as a flat list."""
        return self._list("int64")

    def int32_data(self) -> list[int]:
        """Return the int32 elements as a flat list."""
        return self._list("int32")


class PaddleTensor:
    """A copy of an array. Its `shape` and its offsets, `lod`, may be set afterwards."""

    def __init__(self, data: Any, name: str = "", lod: Sequence[Sequence[int]] = ()) -> None:
        self.data, self.name = PaddleBuf(np.array(data)), name
        self.shape, self.lod = list(self.data.array.shape), list(map(list, lod))

    def as_ndarray(self) -> NDArray[Any]:
        """Return the elements in the tensor's shape."""
        array = self.data.array
        if math.prod(self.shape) != array.size or min(self.shape, default=0) < 0:
            raise DataError(f"a PaddleTensor has the shape {self.shape}, but {array.size} elements")
        return array.reshape(self.shape)


class Predictor:
    """A loaded model. Many threads may run it at once."""

    def __init__(self, config: AnalysisConfig) -> None:
        if not isinstance(config, AnalysisConfig):
            raise ArgumentTypeError(f"a predictor needs an AnalysisConfig, but got {config!r:.80}")
        self._devices, self._scope = devices_of(config.place), Scope()
        self._model, values = read_model(*config.files)
        self._scope.commit(values)

    def run(self, inputs: Sequence[PaddleTensor]) -> list[PaddleTensor]:
        """Take a tensor for each feed, in order unless all have the feeds' names."""
        program, feeds, targets = self._model
        is_list = isinstance(inputs, list | tuple) and all(
            isinstance(x, PaddleTensor) for x in inputs
        )
        if not is_list or len(inputs) != len(feeds):
            raise DataError(
                f"the predictor needs a list with a PaddleTensor for each of {feeds}, "
                f"but got {inputs!r:.80}"
            )
        names = [x.name for x in inputs]
        block = program.global_block()
        feed = {
            name: fed_value(
                block.var(name),
                x.as_ndarray(),
                [list(map(operator.index, level)) for level in x.lod],
            )
            for name, x in zip(names if set(names) == set(feeds) else feeds, inputs, strict=True)
        }
        context = runs.new_context(program, self._scope, self._devices)
        results, writes = runs.evaluate(program, context, feed, tuple(targets))
        found = [
            PaddleTensor(fetched(y, True), name, getattr(y, "lod", ()))
            for name, y in zip(targets, results, strict=True)
        ]
        self._scope.commit(writes)
        return found


def create_paddle_predictor(config: AnalysisConfig) -> Predictor:
    """Load the model that a config names."""
    return Predictor(config)
