"""The classes of `sampan.activation`, each with `Activation` appended."""

from sampan import activation

_NAMES = {f"{name}Activation": getattr(activation, name) for name in activation.__all__}
globals().update(_NAMES)
__all__ = list(_NAMES)
