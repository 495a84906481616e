"""PaddlePaddle's Fluid interface, which programs import as `paddle.fluid`.

The public modules build programs, `_lowering` turns their ops into layers of the engine, `_run`
runs them, and `_files` reads and writes them.
"""

from sampan.legacy.fluid import (
    average,
    backward,
    clip,
    compiler,
    core,
    data_feeder,
    evaluator,
    executor,
    framework,
    initializer,
    io,
    layers,
    lod_tensor,
    metrics,
    nets,
    optimizer,
    parallel_executor,
    param_attr,
    profiler,
    reader,
    regularizer,
    transpiler,
    unique_name,
)
from sampan.legacy.fluid._coverage import missing_names
from sampan.legacy.fluid._run.places import cpu_places, cuda_places
from sampan.legacy.fluid.compiler import BuildStrategy, CompiledProgram, ExecutionStrategy
from sampan.legacy.fluid.core import (
    CPUPlace,
    CUDAPlace,
    LoDTensor,
    Scope,
    Tensor,
    is_compiled_with_cuda,
)
from sampan.legacy.fluid.data_feeder import DataFeeder
from sampan.legacy.fluid.executor import Executor, ParallelExecutor, global_scope, scope_guard
from sampan.legacy.fluid.framework import (
    Program,
    Variable,
    default_main_program,
    default_startup_program,
    program_guard,
    require_version,
)
from sampan.legacy.fluid.input import data, embedding
from sampan.legacy.fluid.lod_tensor import create_lod_tensor, create_random_int_lodtensor
from sampan.legacy.fluid.param_attr import ParamAttr
from sampan.legacy.fluid.transpiler import (
    DistributeTranspiler,
    DistributeTranspilerConfig,
    InferenceTranspiler,
    memory_optimize,
)

__all__ = [
    "BuildStrategy",
    "CPUPlace",
    "CUDAPlace",
    "CompiledProgram",
    "DataFeeder",
    "DistributeTranspiler",
    "DistributeTranspilerConfig",
    "ExecutionStrategy",
    "Executor",
    "InferenceTranspiler",
    "LoDTensor",
    "ParallelExecutor",
    "ParamAttr",
    "Program",
    "Scope",
    "Tensor",
    "Variable",
    "average",
    "backward",
    "clip",
    "compiler",
    "core",
    "cpu_places",
    "create_lod_tensor",
    "create_random_int_lodtensor",
    "cuda_places",
    "data",
    "data_feeder",
    "default_main_program",
    "default_startup_program",
    "embedding",
    "evaluator",
    "executor",
    "framework",
    "global_scope",
    "initializer",
    "io",
    "is_compiled_with_cuda",
    "layers",
    "lod_tensor",
    "memory_optimize",
    "metrics",
    "nets",
    "optimizer",
    "parallel_executor",
    "param_attr",
    "profiler",
    "program_guard",
    "reader",
    "regularizer",
    "require_version",
    "scope_guard",
    "transpiler",
    "unique_name",
]

__getattr__ = missing_names(__name__)
