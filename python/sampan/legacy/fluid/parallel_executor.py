"""The module from which some programs import these names."""

from sampan.legacy.fluid._coverage import missing_names
from sampan.legacy.fluid.compiler import BuildStrategy, ExecutionStrategy
from sampan.legacy.fluid.executor import ParallelExecutor

__all__ = ["BuildStrategy", "ExecutionStrategy", "ParallelExecutor"]

__getattr__ = missing_names(__name__)
