"""The names that classic config files import: `from paddle.trainer_config_helpers import *`."""

from sampan.legacy.trainer_config_helpers import (
    activations,
    attrs,
    config_parser_utils,
    data_sources,
    default_decorators,
    evaluators,
    layer_math,
    layers,
    networks,
    optimizers,
    poolings,
)

__all__ = ["default_decorators", "layer_math"]

for _module in (
    activations,
    attrs,
    config_parser_utils,
    data_sources,
    evaluators,
    layers,
    networks,
    optimizers,
    poolings,
):
    _names = {name: getattr(_module, name) for name in _module.__all__}
    _names[_module.__name__.rpartition(".")[2]] = _module
    globals().update(_names)
    __all__.extend(_names)
