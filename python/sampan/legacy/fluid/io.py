"""Saving and loading parameters and inference models, in the original's formats."""

from collections.abc import Callable, Iterable, Sequence
from typing import Any

from sampan._base.files import Path, path_name
from sampan._errors import ArgumentTypeError, ArgumentValueError, ModelError, warn_once
from sampan.legacy.fluid._coverage import missing_names, require_defaults
from sampan.legacy.fluid._files import folders
from sampan.legacy.fluid._files.folders import is_persistable
from sampan.legacy.fluid._files.programs import SavedModel, encode_model
from sampan.legacy.fluid._helper import LayerHelper
from sampan.legacy.fluid._pruning import pruned
from sampan.legacy.fluid._run.feeds import as_numbers
from sampan.legacy.fluid._run.value import Value
from sampan.legacy.fluid._types import VarType, numpy_type
from sampan.legacy.fluid.compiler import CompiledProgram
from sampan.legacy.fluid.executor import Executor, global_scope
from sampan.legacy.fluid.framework import (
    Parameter,
    Program,
    Variable,
    default_main_program,
    program_guard,
)
from sampan.legacy.fluid.reader import PyReader

__all__ = [
    "PyReader",
    "get_inference_program",
    "is_parameter",
    "is_persistable",
    "load_inference_model",
    "load_params",
    "load_persistables",
    "load_vars",
    "save_inference_model",
    "save_params",
    "save_persistables",
    "save_vars",
]

_Predicate = Callable[[Variable], bool]


def is_parameter(var: Variable) -> bool:
    """Tell whether a layer made this variable as one of its weights or moving statistics."""
    return isinstance(var, Parameter)


def _program(given: Any) -> Program:
    program = given.program if isinstance(given, CompiledProgram) else given
    if not isinstance(program, Program | None):
        raise ArgumentTypeError(f"main_program must be a Program, but is {given!r:.80}")
    return program or default_main_program()


def _variables(who: str, items: Any) -> list[Variable]:
    variables = list(items) if isinstance(items, Iterable) else [items]
    for var in variables:
        if not isinstance(var, Variable):
            raise ArgumentTypeError(f"{who} takes variables, but got {var!r:.80}")
    return variables


def _chosen(program: Any, given: Any, predicate: _Predicate | None) -> list[Variable]:
    variables = filter(predicate, _program(program).list_vars()) if given is None else given
    tensors = (x for x in _variables("vars", variables) if x.type == VarType.LOD_TENSOR)
    return list({var.name: var for var in tensors}.values())


def _as_declared(var: Variable, value: Value) -> Value:
    """A tensor may have been set from an array of another type, whose record would not load."""
    if value.form.dtype == (dtype := numpy_type(var.dtype)):
        return value
    return Value.of(as_numbers(repr(var.name), value.array(), dtype), value.lod)


def _values(variables: Iterable[Variable]) -> dict[str, Value]:
    values = global_scope().values
    try:
        return {var.name: _as_declared(var, values[var.name]) for var in variables}
    except KeyError as error:
        raise ModelError(
            f"the scope has no value for {error} to save. Run the startup program first"
        ) from None


def _folder(dirname: Path | None) -> str:
    return "" if dirname is None else path_name("dirname", dirname)


def save_vars(
    executor: Executor,
    dirname: Path,
    main_program: Program | None = None,
    vars: Iterable[Variable] | None = None,
    predicate: _Predicate | None = None,
    filename: str | None = None,
) -> None:
    """Write these variables, or those that the predicate accepts: a file for each, or one file."""
    folders.write(
        path_name("dirname", dirname), _values(_chosen(main_program, vars, predicate)), filename
    )


def load_vars(
    executor: Executor,
    dirname: Path,
    main_program: Program | None = None,
    vars: Iterable[Variable] | None = None,
    predicate: _Predicate | None = None,
    filename: str | None = None,
) -> None:
    """Read what `save_vars` wrote into the scope, which takes all the values or none."""
    variables = _chosen(main_program, vars, predicate)
    global_scope().commit(folders.read_values(_folder(dirname), variables, filename))


def save_params(
    executor: Executor,
    dirname: Path,
    main_program: Program | None = None,
    filename: str | None = None,
) -> None:
    """Write the parameters, with the moving statistics."""
    save_vars(executor, dirname, main_program, None, is_parameter, filename)


def load_params(
    executor: Executor,
    dirname: Path,
    main_program: Program | None = None,
    filename: str | None = None,
) -> None:
    """Read the parameters, with the moving statistics."""
    load_vars(executor, dirname, main_program, None, is_parameter, filename)


def save_persistables(
    executor: Executor,
    dirname: Path,
    main_program: Program | None = None,
    filename: str | None = None,
) -> None:
    """Write the parameters, the optimizer's state and the counters."""
    save_vars(executor, dirname, main_program, None, is_persistable, filename)


def load_persistables(
    executor: Executor,
    dirname: Path,
    main_program: Program | None = None,
    filename: str | None = None,
) -> None:
    """Read the parameters, the optimizer's state and the counters."""
    load_vars(executor, dirname, main_program, None, is_persistable, filename)


def get_inference_program(target_vars: Any, main_program: Program | None = None) -> Program:
    """Return a test copy, as in 2018. It is not pruned: programs fetch more than they name."""
    return _program(main_program).clone(for_test=True)


def save_inference_model(
    dirname: Path,
    feeded_var_names: str | Sequence[str],
    target_vars: Variable | Sequence[Variable],
    executor: Executor,
    main_program: Program | None = None,
    model_filename: str | None = None,
    params_filename: str | None = None,
    export_for_deployment: bool = True,
    program_only: bool = False,
) -> list[str]:
    """Write the test program between the feeds and the targets, and return the targets' names."""
    require_defaults("save_inference_model", export_for_deployment=not export_for_deployment)
    feeds = [feeded_var_names] if isinstance(feeded_var_names, str) else list(feeded_var_names)
    targets = [var.name for var in _variables("target_vars", target_vars)]
    if not targets or not all(isinstance(x, str) for x in feeds) or len(set(feeds)) < len(feeds):
        raise ArgumentValueError(
            "save_inference_model needs the feeds' different names and at least one target, but "
            f"got {feeds!r:.200} and {targets}"
        )
    test = _program(main_program).clone(for_test=True)
    with program_guard(test):  # a loaded model's targets have these names, as in the original
        for index, name in enumerate(targets):
            helper = LayerHelper("scale", f"save_infer_model/scale_{index}")
            targets[index] = helper.op("scale", {"X": name}, scale=1.0).name
    program, needed = pruned(test, feeds, targets)
    if unfed := [name for name in needed if program.global_block().var(name).is_data]:
        warn_once(
            f"save_inference_model: the targets also need {unfed}, which are not among the feeds"
        )
    contents = encode_model(SavedModel(program, feeds, targets))
    folders.warn_if_unreadable(contents)
    values = {} if program_only else _values(_chosen(program, None, is_persistable))
    extra = {model_filename or folders.MODEL_FILE: contents}
    folders.write(path_name("dirname", dirname), values, params_filename, extra)
    return targets


def load_inference_model(
    dirname: Path | None,
    executor: Executor,
    model_filename: str | None = None,
    params_filename: str | None = None,
) -> list[Any]:
    """Fill the scope, and return the program, the names of its feeds, and its targets."""
    (program, feeds, targets), values = folders.read_model(
        _folder(dirname), model_filename, params_filename
    )
    global_scope().commit(values)
    return [program, feeds, list(map(program.global_block().var, targets))]


__getattr__ = missing_names(__name__)
