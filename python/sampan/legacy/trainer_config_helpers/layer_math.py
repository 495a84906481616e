"""The functions of `sampan.op`."""

from sampan import op

globals().update({name: getattr(op, name) for name in op.__all__})
__all__ = list(op.__all__)
