"""The settings of a parameter."""

import dataclasses
from typing import Any

from sampan.legacy.fluid._coverage import missing_names
from sampan.legacy.fluid.initializer import Initializer

__all__ = ["ParamAttr"]


@dataclasses.dataclass
class ParamAttr:
    """Copied at each use, so only a name makes layers share a parameter."""

    name: str | None = None
    initializer: Initializer | None = None
    learning_rate: float = 1.0
    regularizer: Any = None
    trainable: bool = True
    gradient_clip: Any = None
    do_model_average: bool | None = True


__getattr__ = missing_names(__name__)
