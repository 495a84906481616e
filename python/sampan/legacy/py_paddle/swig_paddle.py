"""The classes and constants of `py_paddle`, and its flags."""

# ruff: noqa: N802, N803

from sampan._errors import ArgumentTypeError
from sampan._graph.summary import ModelConfig
from sampan._runtime import flags, gpu
from sampan._swig.arguments import Arguments
from sampan._swig.buffers import (
    PARAMETER_GRADIENT,
    PARAMETER_MOMENTUM,
    PARAMETER_VALUE,
    PASS_GC,
    PASS_TEST,
    PASS_TRAIN,
    Parameter,
)
from sampan._swig.buffers import ParameterSettings as ParameterConfig
from sampan._swig.matrix import SPARSE_CSC, SPARSE_CSR, SPARSE_NON_VALUE, SPARSE_VALUE, Matrix
from sampan._swig.updater import ParameterUpdater
from sampan._swig.vectors import IVector, RangeError, UnsupportError, Vector
from sampan.legacy._jobs.flags import Flags
from sampan.legacy.py_paddle._evaluator import Evaluator
from sampan.legacy.py_paddle._generator import ISequenceResults, SequenceGenerator
from sampan.legacy.py_paddle._machine import (
    CREATE_MODE_NORMAL,
    CREATE_MODE_SGD_SPARSE_CPU_TRAINING,
    CREATE_MODE_TESTING,
    GradientMachine,
    UpdateCallback,
)
from sampan.legacy.py_paddle._trainer import OptimizationConfig, Trainer, TrainerConfig

__all__ = [
    "CREATE_MODE_NORMAL", "CREATE_MODE_SGD_SPARSE_CPU_TRAINING", "CREATE_MODE_TESTING",
    "PARAMETER_GRADIENT", "PARAMETER_MOMENTUM", "PARAMETER_VALUE", "PASS_GC", "PASS_TEST",
    "PASS_TRAIN", "SPARSE_CSC", "SPARSE_CSR", "SPARSE_NON_VALUE", "SPARSE_VALUE", "Arguments",
    "Evaluator", "GradientMachine", "ISequenceResults", "IVector", "Matrix", "ModelConfig",
    "OptimizationConfig", "Parameter", "ParameterConfig", "ParameterUpdater", "RangeError",
    "SequenceGenerator", "Trainer", "TrainerConfig", "UnsupportError", "UpdateCallback", "Vector",
    "getTrainerCount", "initPaddle", "isGpuVersion", "isUsingGpu", "setUseGpu",
]  # fmt: skip


def initPaddle(*args: str) -> None:
    """Set flags of `sampan train`, given as in `initPaddle("--use_gpu=0", "--seed=2")`."""
    for argument in args:
        if not isinstance(argument, str):
            raise ArgumentTypeError(
                f"initPaddle: got {argument!r}, but each argument is a string such as '--seed=2'"
            )
    Flags.parse(args)


def isUsingGpu() -> bool:
    """Return the flag `use_gpu`."""
    return bool(flags.get("use_gpu"))


def setUseGpu(useGpu: bool) -> None:
    """Set the flag `use_gpu`."""
    Flags.parse([f"--use_gpu={bool(useGpu)}"])


def isGpuVersion() -> bool:
    """Tell whether this installation has the CUDA module."""
    return gpu.module_path().exists()


def getTrainerCount() -> int:
    """Return the flag `trainer_count`."""
    return int(flags.get("trainer_count"))
