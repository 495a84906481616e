"""Where a program runs."""

import os

from sampan import _core
from sampan._base.checks import integer
from sampan._errors import ArgumentTypeError, ArgumentValueError, Error
from sampan._runtime import flags, gpu


class CPUPlace:
    """The CPU, with all the threads of the engine."""

    def __repr__(self) -> str:
        return "CPUPlace"


class CUDAPlace:
    """One GPU, by its number."""

    def __init__(self, id: int = 0) -> None:
        self.id = integer("CUDAPlace", "id", id, 0)

    def __repr__(self) -> str:
        return f"CUDAPlace({self.id})"


Place = CPUPlace | CUDAPlace


def _cpu_only() -> bool:
    return bool(os.environ.get("_SAMPAN_CPU_ONLY"))  # set by `sampan run --cpu`


def get_cuda_device_count() -> int:
    """Return the number of GPUs that Sampan can use. Under `sampan run --cpu`, the CPU is one."""
    if _cpu_only():
        return 1
    try:
        return _core.gpu_count(os.fsencode(gpu.module_path()))
    except Error:
        return 0


def is_compiled_with_cuda() -> bool:
    """Tell whether a `CUDAPlace` can be used, which is what programs ask this for."""
    return get_cuda_device_count() > 0


def devices_of(place: Place) -> _core.Devices | None:
    """Open a place's GPU, or return None for the CPU."""
    if not isinstance(place, Place):
        raise ArgumentTypeError(f"the place is {place!r}, but must be a CPUPlace or a CUDAPlace")
    if isinstance(place, CPUPlace) or _cpu_only():
        return None
    try:
        return gpu.open_gpus(place.id, 1, False, flags.get("precision"))
    except Error as error:
        raise ArgumentValueError(
            f"{place} cannot be used: {error}. `sampan run --cpu` runs such a program on the CPU"
        ) from None


def cpu_places(device_count: int | None = None) -> list[Place]:
    """Return so many places, by default as the variable CPU_NUM says, or else one."""
    count = os.environ.get("CPU_NUM", "1") if device_count is None else str(device_count)
    if not (count.isdecimal() and 1 <= int(count) <= 1024):
        raise ArgumentValueError(f"CPU_NUM is {count!r}, but must be a number from 1 to 1024")
    return [CPUPlace() for _ in range(int(count))]


def cuda_places(device_ids: list[int] | None = None) -> list[Place]:
    """Return a place for each of these GPUs, by default for all."""
    return list(map(CUDAPlace, device_ids or range(max(get_cuda_device_count(), 1))))
