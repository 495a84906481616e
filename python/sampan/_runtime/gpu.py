"""Choosing between the CPU and GPUs."""

import os
from pathlib import Path

from sampan import _core
from sampan._errors import ArgumentValueError, Error, warn_once

FLAGS = ("use_gpu", "gpu_id", "trainer_count", "parallel_nn", "precision")
PRECISIONS = tuple(_core.GpuPrecision.__members__)

# Tests name the module's host build here.
_MODULE_VARIABLE = "_SAMPAN_GPU_MODULE"


def module_path() -> Path:
    """Return where the CUDA module is, if this installation has one."""
    beside_core = Path(_core.__file__).with_name("libsampan_cuda.so")
    return Path(os.environ.get(_MODULE_VARIABLE) or beside_core)


def choose(
    use_gpu: bool, gpu_id: int, trainer_count: int, parallel_nn: bool, precision: str
) -> None:
    """Decide where new trainers and all inference compute, or raise and change nothing."""
    if not use_gpu:
        _core.use_cpu()
        return
    try:
        _core.use_gpus(open_gpus(gpu_id, trainer_count, parallel_nn, precision))
    except Error as error:
        raise ArgumentValueError(
            f"init: use_gpu is true, but {str(error).rstrip('.')}. For the CPU, pass use_gpu=False"
        ) from None


def open_gpus(first: int, count: int, places_layers: bool, precision: str) -> _core.Devices:
    """Return so many GPUs from the first on, or raise an Error with the reason."""
    module = module_path()
    if not module.exists():
        raise Error(
            "this installation has no CUDA module. Install Sampan again where nvcc, cuDNN and NCCL "
            "are found, with the variable SAMPAN_CUDA=ON"
        )
    chosen = _core.GpuPrecision[precision]
    devices = _core.open_gpus(os.fsencode(module), first, count, places_layers, chosen)
    warn_once(
        "Sampan's CUDA back end has not yet run on a GPU: its tests run in an emulation on the CPU"
    )
    if count > 1:
        warn_once("Sampan has not yet run on several GPUs either, and neither has its use of NCCL")
    return devices
