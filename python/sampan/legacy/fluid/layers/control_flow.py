"""Loops, branches, arrays, counters and conditions."""

import contextlib
from collections.abc import Callable, Iterator, Sequence
from typing import Any

from sampan._errors import ModelError
from sampan.legacy.fluid import unique_name
from sampan.legacy.fluid._helper import LayerHelper, integers
from sampan.legacy.fluid._run.plan import outer_variables
from sampan.legacy.fluid._types import VarType
from sampan.legacy.fluid.framework import Block, Variable, default_main_program
from sampan.legacy.fluid.layers import tensor
from sampan.legacy.fluid.layers._fallback import any_layer

__all__ = [
    "DynamicRNN",
    "Switch",
    "While",
    "array_length",
    "array_read",
    "array_write",
    "create_array",
    "equal",
    "greater_equal",
    "greater_than",
    "increment",
    "is_empty",
    "less_equal",
    "less_than",
    "logical_and",
    "logical_not",
    "logical_or",
    "not_equal",
]


def increment(x: Variable, value: float = 1.0, in_place: bool = True) -> Variable:
    """Add a number to a counter."""
    return LayerHelper("increment").op(
        "increment", {"X": x}, x if in_place else None, step=float(value)
    )


def _comparison(kind: str) -> Callable[..., Variable]:
    def function(x: Variable, y: Variable, cond: Variable | None = None) -> Variable:
        return LayerHelper(kind).op(kind, {"X": x, "Y": y}, cond)

    function.__name__ = function.__qualname__ = kind
    function.__doc__ = "Compare each element, into `cond` if that is given."
    return function


equal = _comparison("equal")
greater_equal = _comparison("greater_equal")
greater_than = _comparison("greater_than")
less_equal = _comparison("less_equal")
not_equal = _comparison("not_equal")


def less_than(
    x: Variable, y: Variable, force_cpu: bool | None = None, cond: Variable | None = None
) -> Variable:
    """Compare each element, into `cond` if that is given."""
    return LayerHelper("less_than").op("less_than", {"X": x, "Y": y}, cond)


def logical_and(
    x: Variable, y: Variable, out: Variable | None = None, name: str | None = None
) -> Variable:
    """Tell where both hold."""
    return LayerHelper("logical_and", name).op("logical_and", {"X": x, "Y": y}, out)


def logical_or(
    x: Variable, y: Variable, out: Variable | None = None, name: str | None = None
) -> Variable:
    """Tell where either holds."""
    return LayerHelper("logical_or", name).op("logical_or", {"X": x, "Y": y}, out)


def logical_not(x: Variable, out: Variable | None = None, name: str | None = None) -> Variable:
    """Tell where x does not hold."""
    return LayerHelper("logical_not", name).op("logical_not", {"X": x}, out)


def is_empty(x: Variable, cond: Variable | None = None) -> Variable:
    """Tell whether x has no elements."""
    helper = LayerHelper("is_empty")
    return helper.op(
        "is_empty", {"X": x}, helper.result(shape=[1], dtype="bool") if cond is None else cond
    )


def create_array(dtype: Any) -> Variable:
    """Declare an array of tensors, which is empty at the start of each run."""
    return LayerHelper("array").array(dtype)


def array_write(x: Variable, i: Variable, array: Variable | None = None) -> Variable:
    """Make x element i of an array, by default of a new one, and return the array."""
    helper = LayerHelper("array_write")
    x = helper.variable(x)
    array = helper.array(x.dtype) if array is None else array
    if not array.shape:
        array.shape, array.dtype, array.lod_level = x.shape, x.dtype, x.lod_level
    return helper.op("write_to_array", {"X": x, "I": i}, array)


def array_read(array: Variable, i: Variable) -> Variable:
    """Return element i of an array."""
    helper = LayerHelper("array_read")
    return helper.op("read_from_array", {"X": array, "I": i}, _like(helper, helper.variable(array)))


def array_length(array: Variable) -> Variable:
    """Return the number of an array's elements."""
    helper = LayerHelper("array_length")
    return helper.op("lod_array_length", {"X": array}, helper.result(shape=[1], dtype="int64"))


def _like(helper: LayerHelper, x: Variable, **changes: Any) -> Variable:
    return helper.result(**{"shape": x.shape, "dtype": x.dtype, "lod_level": x.lod_level} | changes)


def _close_block(kind: str, inner: Block, conditions: dict[str, Any], **attrs: Any) -> None:
    """Append the op that runs a finished block."""
    outer = inner.program.block(inner.parent_idx)
    used, written = outer_variables(inner)
    scopes = outer.create_var(type=VarType.STEP_SCOPES)
    is_loop = kind == "while"
    outer.append_op(
        kind,
        {"X" if is_loop else "Input": used, **conditions},
        {"Out": written, "StepScopes" if is_loop else "Scope": scopes},
        {"sub_block": inner.idx, **attrs},
    )


def _require_condition(who: str, cond: Any) -> None:
    if not (isinstance(cond, Variable) and cond.dtype == VarType.BOOL):
        raise ModelError(
            f"{who}: the condition must be a Variable of one bool, but is {cond!r:.80}"
        )


class While:
    """Repeats its block for as long as the condition holds. No gradient passes through it."""

    def __init__(self, cond: Variable, is_test: bool = False, name: str | None = None) -> None:
        _require_condition("While", cond)
        self._cond = cond

    @contextlib.contextmanager
    def block(self) -> Iterator[None]:
        """Take the layers of the `with` statement as the body. Writes to outer variables last."""
        with default_main_program().inner_block() as body:
            yield
        if self._cond.name not in outer_variables(body)[1]:
            raise ModelError(
                f"While: its block never writes the condition {self._cond.name!r}, so it could not "
                "end; pass that as `cond=` to the comparison"
            )
        _close_block("while", body, {"Condition": self._cond}, is_test=False)


class Switch:
    """Runs the first of its cases whose condition holds, or else its default."""

    def __init__(self, name: str | None = None) -> None:
        self._none_so_far: Variable | None = None

    def __enter__(self) -> "Switch":
        return self

    def __exit__(self, *_: object) -> None:
        pass

    def case(self, condition: Variable) -> contextlib.AbstractContextManager[None]:
        """Take the layers of the `with` statement as a case."""
        _require_condition("Switch.case", condition)
        before, fails = self._none_so_far, logical_not(condition)
        self._none_so_far = fails if before is None else logical_and(before, fails)
        return _branch(condition if before is None else logical_and(before, condition))

    def default(self) -> contextlib.AbstractContextManager[None]:
        """Take the layers of the `with` statement as what runs if no case does."""
        if self._none_so_far is None:
            raise ModelError("Switch: default must follow at least one case")
        return _branch(self._none_so_far)


@contextlib.contextmanager
def _branch(condition: Variable) -> Iterator[None]:
    with default_main_program().inner_block() as body:
        yield
    _close_block("conditional_block", body, {"Cond": condition}, is_scalar_condition=True)


class DynamicRNN:
    """A step function over sequences of any lengths.

    The program holds it as Fluid's loop over arrays, so that a saved model is an ordinary one. The
    engine runs it as a scan.
    """

    def __init__(self, name: str | None = None) -> None:
        self._helper = LayerHelper("dynamic_rnn", name)
        self._outer = self._helper.block
        self._body: Block | None = None
        self._steps: list[Variable] = []  # the arrays of the inputs
        self._memories: dict[str, Variable] = {}  # their arrays
        self._updates: list[tuple[Variable, Variable]] = []
        self._outputs: list[Variable] = []  # arrays inside the block, and sequences after it

    @contextlib.contextmanager
    def block(self) -> Iterator[None]:
        """Take the layers of the `with` statement as the step."""
        self._counter = tensor.zeros([1], "int64")
        self._going = self._helper.result(shape=[1], dtype="bool")
        with self._outer.program.inner_block() as self._body:
            yield
            if not self._steps or len(self._updates) < len(self._memories):
                raise ModelError(
                    "DynamicRNN: its block needs a step_input, and an update_memory for each memory"
                )
            increment(self._counter)
            for new, array in self._updates:
                array_write(new, self._counter, array)
            less_than(self._counter, self._length, cond=self._going)
        body, self._body = self._body, None
        _close_block("while", body, {"Condition": self._going}, is_test=False)
        for index, array in enumerate(self._outputs):
            helper = LayerHelper("array_to_lod_tensor")
            result = _like(helper, array, lod_level=array.lod_level + 1)
            self._outputs[index] = helper.op(
                helper.kind, {"X": array, "RankTable": self._table}, result
            )

    def step_input(self, x: Variable, level: int = 0) -> Variable:
        """Return the current step of a sequence."""
        self._require_inside("step_input", needs_steps=False)
        x = self._helper.variable(x)
        if level != 0:
            raise ModelError(f"DynamicRNN.step_input: level is {level}, but Sampan takes only 0")
        if not self._steps:
            self._table = self._before("lod_rank_table", {"X": x}, type=VarType.LOD_RANK_TABLE)
            self._length = self._before(
                "max_sequence_len", {"RankTable": self._table}, shape=[1], dtype="int64"
            )
            with self._outer.program.in_block(self._outer):
                less_than(self._counter, self._length, cond=self._going)
        array = self._before(
            "lod_tensor_to_array",
            {"X": x, "RankTable": self._table},
            type=VarType.LOD_TENSOR_ARRAY,
            shape=(-1, *x.shape[1:]),
            dtype=x.dtype,
            lod_level=max(x.lod_level - 1, 0),
        )
        self._steps.append(array)
        return array_read(array, self._counter)

    def static_input(self, x: Variable) -> Variable:
        """Return each sample's whole row or sequence, at every step."""
        self._require_inside("static_input")
        return self._shrunk(self._reordered(x))

    def memory(
        self,
        init: Variable | None = None,
        shape: Sequence[int] | None = None,
        value: float = 0.0,
        need_reorder: bool = False,
        dtype: Any = "float32",
    ) -> Variable:
        """Return a state that starts as each sample's own row of `init`, or else as `value`."""
        self._require_inside("memory")
        with self._outer.program.in_block(self._outer):
            zero = tensor.zeros([1], "int64")
            if init is not None:
                first = self._reordered(init)
            elif shape is None:
                raise ModelError("DynamicRNN.memory needs init or shape")
            else:
                sizes = [-1, *integers("DynamicRNN.memory", shape)]
                step = array_read(self._steps[0], zero)
                first = tensor.fill_constant_batch_size_like(step, sizes, dtype, value)
            array = array_write(first, zero)
        state = self._shrunk(array_read(array, self._counter))
        self._memories[state.name] = array
        return state

    def update_memory(self, ex_mem: Variable, new_mem: Variable) -> None:
        """Say what a memory holds at the next step."""
        self._require_inside("update_memory")
        if self._helper.variable(ex_mem).name not in self._memories:
            raise ModelError(f"DynamicRNN.update_memory: {ex_mem.name!r} is none of its memories")
        self._updates.append((new_mem, self._memories[ex_mem.name]))

    def output(self, *outputs: Variable) -> None:
        """Name values of the step that leave it, as sequences."""
        self._require_inside("output")
        for y in outputs:
            name = unique_name.generate(f"{self._helper.name}_output_array")
            array = self._outer.create_var(name, type=VarType.LOD_TENSOR_ARRAY)
            self._outputs.append(array_write(y, self._counter, array))

    def __call__(self) -> Variable | list[Variable]:
        """Return the one output, or a list of several."""
        if self._body is not None or not self._outputs:
            raise ModelError("DynamicRNN: call it after its block, which must name an output")
        return self._outputs[0] if len(self._outputs) == 1 else list(self._outputs)

    def _require_inside(self, method: str, needs_steps: bool = True) -> None:
        if self._body is None or (needs_steps and not self._steps):
            after = ", after a step_input" * needs_steps
            raise ModelError(f"DynamicRNN.{method} must be called inside rnn.block(){after}")

    def _before(self, kind: str, inputs: dict[str, Any], **declared: Any) -> Variable:
        """Append an op in front of the loop."""
        result = self._outer.create_var(unique_name.generate(kind), **declared)
        self._outer.append_op(kind, inputs, {"Out": result})
        return result

    def _reordered(self, x: Variable) -> Variable:
        x = self._helper.variable(x)
        declared = {"shape": (-1, *x.shape[1:]), "dtype": x.dtype, "lod_level": x.lod_level}
        return self._before(
            "reorder_lod_tensor_by_rank", {"X": x, "RankTable": self._table}, **declared
        )

    def _shrunk(self, x: Variable) -> Variable:
        helper = LayerHelper("shrink_memory")
        inputs = {"X": x, "I": self._counter, "RankTable": self._table}
        return helper.op("shrink_rnn_memory", inputs, _like(helper, x))


__getattr__ = any_layer(__name__)
