"""The classes of `sampan.pooling`, each with `Pooling` appended."""

from sampan import pooling

_NAMES = {
    "BasePoolingType" if name == "BasePool" else f"{name}Pooling": getattr(pooling, name)
    for name in pooling.__all__
}
globals().update(_NAMES)
__all__ = list(_NAMES)
