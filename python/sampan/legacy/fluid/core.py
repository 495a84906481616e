"""The names that the original had from its compiled module."""

from sampan.legacy.fluid._coverage import missing_names
from sampan.legacy.fluid._predictor import AnalysisConfig, PaddleTensor, create_paddle_predictor
from sampan.legacy.fluid._run.places import (
    CPUPlace,
    CUDAPlace,
    get_cuda_device_count,
    is_compiled_with_cuda,
)
from sampan.legacy.fluid._run.runs import EOFException
from sampan.legacy.fluid._run.scope import LoDTensor, Scope
from sampan.legacy.fluid._types import VarType

__all__ = [
    "AnalysisConfig",
    "CPUPlace",
    "CUDAPlace",
    "EOFException",
    "LoDTensor",
    "PaddleTensor",
    "Scope",
    "Tensor",
    "VarDesc",
    "create_paddle_predictor",
    "get_cuda_device_count",
    "is_compiled_with_cuda",
]

Tensor = LoDTensor


class VarDesc:
    """Holds the types with which programs compare a variable's `dtype`."""

    VarType = VarType


__getattr__ = missing_names(__name__)
