"""Deep learning for ragged and sparse data, with the classic PaddlePaddle API.

Classic v2 programs run with `import sampan as paddle`.
"""

import importlib as _importlib
import typing as _typing

from sampan._errors import DataError, Error, FormatError, ModelError, NumericError
from sampan._version import __version__

# The rest is imported on first use, so that a program pays only for what it needs.
if _typing.TYPE_CHECKING:
    from sampan import (
        activation,
        attr,
        cluster,
        ctc,
        data_feeder,
        data_type,
        dataset,
        evaluator,
        event,
        image,
        inference,
        layer,
        master,
        minibatch,
        networks,
        op,
        optimizer,
        parameters,
        plot,
        pooling,
        pretrained,
        reader,
        tasks,
        text,
        topology,
        trainer,
    )
    from sampan._feed.ragged import Ragged
    from sampan._graph.names import scope
    from sampan._model import Model
    from sampan._runtime.flags import init
    from sampan.inference import infer
    from sampan.minibatch import batch

__all__ = [
    "DataError",
    "Error",
    "FormatError",
    "Model",
    "ModelError",
    "NumericError",
    "Ragged",
    "__version__",
    "activation",
    "attr",
    "batch",
    "cluster",
    "ctc",
    "data_feeder",
    "data_type",
    "dataset",
    "evaluator",
    "event",
    "image",
    "infer",
    "inference",
    "init",
    "layer",
    "master",
    "minibatch",
    "networks",
    "op",
    "optimizer",
    "parameters",
    "plot",
    "pooling",
    "pretrained",
    "reader",
    "scope",
    "tasks",
    "text",
    "topology",
    "trainer",
]

# The modules of the names above that are not modules themselves.
_HOMES = {
    "Model": "_model",
    "Ragged": "_feed.ragged",
    "batch": "minibatch",
    "infer": "inference",
    "init": "_runtime.flags",
    "scope": "_graph.names",
}

if not _typing.TYPE_CHECKING:  # with it, a type checker would accept any name

    def __getattr__(name: str) -> object:
        if name not in __all__:
            raise AttributeError(f"module 'sampan' has no attribute {name!r}")
        module = _importlib.import_module(f"sampan.{_HOMES.get(name, name)}")
        globals()[name] = getattr(module, name) if name in _HOMES else module
        return globals()[name]

    def __dir__() -> list[str]:
        return sorted({*globals(), *__all__})
