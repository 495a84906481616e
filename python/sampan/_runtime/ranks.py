"""This process's place in its job, as the launcher's variables and the flags give it."""

import os

from sampan._errors import ArgumentValueError
from sampan._runtime import flags

# The rank and the size, as set by Open MPI; MPICH, Intel MPI and PMI-2; MVAPICH; Slurm with PMIx.
_MPI_VARIABLES = (
    ("OMPI_COMM_WORLD_RANK", "OMPI_COMM_WORLD_SIZE"),
    ("PMI_RANK", "PMI_SIZE"),
    ("MV2_COMM_WORLD_RANK", "MV2_COMM_WORLD_SIZE"),
    ("PMIX_RANK", "SLURM_STEP_NUM_TASKS"),
)


def under_mpi() -> bool:
    """Tell whether an MPI launcher started this process."""
    return _mpi_variables() is not None


def rank() -> int:
    """Return this trainer's number, from 0.

    It is the flag `trainer_id` if that is set, or else the MPI rank, or else 0.
    """
    return _setting("trainer_id", 0)


def size() -> int:
    """Return the number of trainers.

    It is the flag `num_gradient_servers` if that is set, or else the number of MPI ranks, or 1.
    """
    return _setting("num_gradient_servers", 1)


def _mpi_variables() -> tuple[str, str] | None:
    return next((pair for pair in _MPI_VARIABLES if all(map(os.environ.get, pair))), None)


def _setting(flag: str, column: int) -> int:
    variables = _mpi_variables()
    if variables is None or flags.is_set(flag):
        return int(flags.get(flag))
    text = os.environ[variables[column]]
    if not (text.isascii() and text.isdigit()):
        raise ArgumentValueError(
            f"the variable {variables[column]} is {text!r}, but must be a whole number"
        )
    return int(text)
