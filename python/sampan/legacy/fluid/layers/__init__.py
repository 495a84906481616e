"""Fluid's layers. Each call appends ops to the default main program, and returns their results."""

from sampan.legacy.fluid._coverage import missing_names
from sampan.legacy.fluid.layers import control_flow, io, learning_rate_scheduler, nn, ops, tensor
from sampan.legacy.fluid.layers.control_flow import *  # noqa: F403
from sampan.legacy.fluid.layers.io import *  # noqa: F403
from sampan.legacy.fluid.layers.learning_rate_scheduler import *  # noqa: F403
from sampan.legacy.fluid.layers.nn import *  # noqa: F403
from sampan.legacy.fluid.layers.ops import *  # noqa: F403
from sampan.legacy.fluid.layers.tensor import *  # noqa: F403

__all__: list[str] = []
for _module in (control_flow, io, learning_rate_scheduler, nn, ops, tensor):
    __all__ += _module.__all__

__getattr__ = missing_names(__name__)
