"""The classes of `sampan.attr`."""

from sampan.attr import ExtraAttr, ExtraLayerAttribute, HookAttr, ParamAttr, ParameterAttribute

__all__ = [
    "ExtraAttr",
    "ExtraLayerAttribute",
    "HookAttr",
    "HookAttribute",
    "ParamAttr",
    "ParameterAttribute",
]

HookAttribute = HookAttr
