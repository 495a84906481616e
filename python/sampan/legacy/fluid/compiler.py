"""Sharing each batch among several places."""

import enum
from typing import Any

from sampan._errors import ArgumentTypeError
from sampan.legacy.fluid._coverage import missing_names
from sampan.legacy.fluid._run.places import Place
from sampan.legacy.fluid.framework import Program

__all__ = ["BuildStrategy", "CompiledProgram", "ExecutionStrategy"]


class ExecutionStrategy:
    """Takes any setting. None changes a result, and the engine chooses its own threads."""

    num_threads = 0
    num_iteration_per_drop_scope = 1
    use_cuda = False


class BuildStrategy:
    """Takes any setting. None changes a result: gradients are always averaged."""

    class ReduceStrategy(enum.Enum):
        """Where the original summed the gradients."""

        AllReduce = 0
        Reduce = 1

    reduce_strategy = ReduceStrategy.AllReduce


class CompiledProgram:
    """A program for `Executor.run`. Every program is compiled, so this only adds the places.

    Attributes:
        places: None for the executor's own place, and empty for all places of its kind.
    """

    def __init__(self, program_or_graph: Program, build_strategy: Any = None) -> None:
        if not isinstance(program_or_graph, Program):
            raise ArgumentTypeError(
                f"CompiledProgram takes a Program, not {program_or_graph!r:.80}"
            )
        self.program = program_or_graph
        self.places: list[Place] | None = None

    def with_data_parallel(
        self,
        loss_name: str | None = None,
        build_strategy: Any = None,
        exec_strategy: Any = None,
        share_vars_from: Any = None,
        places: Any = None,
    ) -> "CompiledProgram":
        """Share each batch among these places: by default `CPU_NUM` of them, or all GPUs."""
        self.places = list(places) if isinstance(places, list | tuple) else [places] * bool(places)
        return self


__getattr__ = missing_names(__name__)
