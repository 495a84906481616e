"""Rewriting programs for parameter servers. The original's other rewrites are not needed."""

from typing import Any

from sampan.legacy.fluid._coverage import missing_names
from sampan.legacy.fluid.transpiler.distribute_transpiler import (
    DistributeTranspiler,
    DistributeTranspilerConfig,
)

__all__ = [
    "DistributeTranspiler",
    "DistributeTranspilerConfig",
    "InferenceTranspiler",
    "memory_optimize",
]


class InferenceTranspiler:
    """Changes nothing, since the engine itself folds batch norm into convolutions."""

    def transpile(self, program: Any, place: Any = None, scope: Any = None) -> None:
        """Do nothing."""


def memory_optimize(input_program: Any, *arguments: Any, **settings: Any) -> None:
    """Do nothing, since the engine frees each value at its last use."""


__getattr__ = missing_names(__name__)
