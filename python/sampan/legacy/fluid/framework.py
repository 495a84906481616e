"""Programs: blocks of ops, and the variables that the ops read and write."""

import contextlib
import copy
import dataclasses
import numbers
import os
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any

from sampan._errors import ArgumentTypeError, ModelError, ModelTypeError, user_frame
from sampan.legacy.fluid import unique_name
from sampan.legacy.fluid._coverage import missing_names
from sampan.legacy.fluid._lowering import rules
from sampan.legacy.fluid._lowering.builder import Form
from sampan.legacy.fluid._operator import Operator, Role, renamed
from sampan.legacy.fluid._types import VarType, element_type, numpy_type

__all__ = [
    "Block",
    "Operator",
    "Parameter",
    "Program",
    "Variable",
    "default_main_program",
    "default_startup_program",
    "program_guard",
    "require_version",
]

MOST_NESTED = 64  # blocks, since running a program recurses through them

_TRAINING_ROLES = (Role.COUNTER, Role.BACKWARD, Role.CLIP, Role.UPDATE, Role.AVERAGE)


def _arithmetic(kind: str, reverse: bool = False) -> Callable[["Variable", Any], "Variable"]:
    def apply(x: "Variable", other: Any) -> "Variable":
        if isinstance(other, numbers.Real):
            if scale := _as_scale(kind, reverse, float(other), x):
                return _operation("scale", {"X": x}, scale)
            fill = {"shape": [1], "dtype": int(x.dtype), "value": float(other)}
            other = _operation("fill_constant", {}, fill)
        elif not isinstance(other, Variable):
            return NotImplemented  # type: ignore[no-any-return]
        elif other.dtype != x.dtype:
            types = {"in_dtype": int(other.dtype), "out_dtype": int(x.dtype)}
            other = _operation("cast", {"X": other}, types)
        x, y = (other, x) if reverse else (x, other)
        return _operation(kind, {"X": x, "Y": y}, {"axis": 0 if y.shape[:1] == (-1,) else -1})

    return apply


def _as_scale(kind: str, reverse: bool, number: float, x: "Variable") -> dict[str, float] | None:
    """Return the attributes of the `scale` that an operator with a number is, if it is one."""
    forms = {
        "elementwise_add": (1.0, number),
        "elementwise_sub": (-1.0, number) if reverse else (1.0, -number),
        "elementwise_mul": (number, 0.0),
        "elementwise_div": (1 / number, 0.0) if number and not reverse else None,
    }
    form = forms.get(kind) if numpy_type(x.dtype).kind == "f" else None
    return {"scale": form[0], "bias": form[1]} if form else None


def _operation(kind: str, inputs: dict[str, Any], attrs: dict[str, Any]) -> "Variable":
    block = default_main_program().current_block()
    result = block.create_var(unique_name.generate("tmp"))
    block.append_op(kind, inputs, {"Out": result}, attrs)
    return result


class Variable:
    """A named value of a program. Its shape has -1 for the rows, and is empty if it is unknown."""

    def __init__(
        self,
        block: "Block",
        name: str,
        shape: Iterable[int | None] | None = None,
        dtype: Any = "float32",
        lod_level: int | None = 0,
        persistable: bool = False,
        stop_gradient: bool = False,
        type: VarType = VarType.LOD_TENSOR,
        is_data: bool = False,
    ) -> None:
        self.block, self.name, self.type, self.is_data = block, name, type, is_data
        extents = () if shape is None else shape
        self.shape = tuple(-1 if n is None or n < 0 else int(n) for n in extents)
        self.dtype, self.lod_level = element_type(dtype), lod_level or 0
        self.stop_gradient, self._persistable = stop_gradient, persistable

    @property
    def persistable(self) -> bool:
        """Whether its value lives in the scope, from run to run."""
        return self._persistable

    @persistable.setter
    def persistable(self, persistable: bool) -> None:
        self._persistable = persistable
        self.block.program.compiled.clear()

    @property
    def form(self) -> Form:
        """What is declared of its values."""
        is_batch = self.is_data and self.shape != (1,)
        has_rows = self.shape[:1] == (-1,) or self.lod_level > 0 or is_batch
        return Form(self.shape, numpy_type(self.dtype), has_rows, min(self.lod_level, 2))

    def astype(self, dtype: Any) -> "Variable":
        """Return it with another type of element."""
        types = {"in_dtype": int(self.dtype), "out_dtype": int(element_type(dtype))}
        return _operation("cast", {"X": self}, types)

    def __repr__(self) -> str:
        facts = f"shape={self.shape}, dtype={numpy_type(self.dtype)}, lod_level={self.lod_level}"
        return f"{type(self).__name__}({self.name!r}, {facts})"

    def __neg__(self) -> "Variable":
        return self * -1

    __add__ = __radd__ = _arithmetic("elementwise_add")
    __mul__ = __rmul__ = _arithmetic("elementwise_mul")
    __sub__, __rsub__ = _arithmetic("elementwise_sub"), _arithmetic("elementwise_sub", True)
    __truediv__ = __div__ = _arithmetic("elementwise_div")
    __rtruediv__ = __rdiv__ = _arithmetic("elementwise_div", True)
    __floordiv__, __mod__ = _arithmetic("elementwise_floordiv"), _arithmetic("elementwise_mod")
    __pow__, __rpow__ = _arithmetic("elementwise_pow"), _arithmetic("elementwise_pow", True)
    __lt__, __le__ = _arithmetic("less_than"), _arithmetic("less_equal")
    __gt__, __ge__ = _arithmetic("greater_than"), _arithmetic("greater_equal")
    __eq__, __ne__ = _arithmetic("equal"), _arithmetic("not_equal")  # type: ignore[assignment]
    __hash__ = object.__hash__
    __array_ufunc__ = None  # NumPy's numbers then leave the operation to the variable


class Parameter(Variable):
    """A persistable variable that a layer made, with the settings of its `ParamAttr`."""

    def __init__(
        self,
        block: "Block",
        name: str,
        shape: Iterable[int],
        dtype: Any = "float32",
        trainable: bool = True,
        learning_rate: float = 1.0,
        regularizer: Any = None,
        gradient_clip: Any = None,
    ) -> None:
        super().__init__(block, name, shape, dtype, persistable=True)
        if min(self.shape, default=0) < 1:
            raise ModelError(
                f"parameter {name!r} would have the shape {self.shape}; every size must be known "
                "and above 0"
            )
        self.trainable, self.regularizer = trainable, regularizer
        self.optimize_attr = {"learning_rate": learning_rate}
        self.gradient_clip_attr, self.do_model_average = gradient_clip, True


def _names(kind: str, slots: Mapping[str, Any] | None) -> dict[str, list[str]]:
    found = {}
    for slot, given in (slots or {}).items():
        items = list(given) if isinstance(given, list | tuple) else [] if given is None else [given]
        for item in items:
            if not isinstance(item, Variable | str):
                raise ModelTypeError(f"{kind}: {slot} must be a Variable, but is {item!r:.80}")
        if items:
            found[slot] = [item if isinstance(item, str) else item.name for item in items]
    return found


class Block:
    """A list of ops. An inner block, such as a loop's body, also sees the outer variables."""

    def __init__(self, program: "Program", idx: int, parent_idx: int) -> None:
        self.program, self.idx, self.parent_idx = program, idx, parent_idx
        self.vars: dict[str, Variable] = {}
        self.ops: list[Operator] = []

    def find_var(self, name: str) -> Variable | None:
        """Look in this block, and then in those around it."""
        if name in self.vars or self.parent_idx < 0:
            return self.vars.get(name)
        return self.program.block(self.parent_idx).find_var(name)

    def has_var(self, name: str) -> bool:
        """Tell whether this very block declares a variable."""
        return name in self.vars

    def var(self, name: str) -> Variable:
        """Return a variable that this block sees."""
        found = self.find_var(name)
        if found is None:
            raise ModelError(
                f"the program has no variable {name!r}. Was it made under another program_guard?"
            )
        return found

    def all_parameters(self) -> list[Parameter]:
        """Return the parameters, in the order in which they were made."""
        return [var for var in self.vars.values() if isinstance(var, Parameter)]

    def create_var(self, name: str | None = None, **settings: Any) -> Variable:
        """Declare a variable, with the arguments of `Variable`. One name is one variable."""
        var = Variable(self, name or unique_name.generate("_generated_var"), **settings)
        if (known := self.vars.get(var.name)) is not None:
            for setting in settings:
                setattr(known, setting, getattr(var, setting))
        return self.add(known or var)

    def add(self, var: Variable) -> Variable:
        """Declare a variable that may be another block's, and return this block's own."""
        if var.block is not self:
            var = copy.copy(var)
            var.block = self
        self.vars[var.name] = var
        self.program.compiled.clear()
        return var

    def append_op(
        self,
        type: str,
        inputs: Mapping[str, Any] | None = None,
        outputs: Mapping[str, Any] | None = None,
        attrs: Mapping[str, Any] | None = None,
        first: bool = False,
    ) -> Operator:
        """Add an op, last or `first`, and work out the shapes of its results."""
        frame, _ = user_frame()
        op = Operator(type, _names(type, inputs), _names(type, outputs), dict(attrs or {}))
        op.where = f"{os.path.basename(frame.f_code.co_filename)}:{frame.f_lineno}"
        op.role, op.parameter = self.program.role
        self._infer(op)
        self.ops.insert(0 if first else len(self.ops), op)
        self.program.compiled.clear()
        return op

    def _infer(self, op: Operator) -> None:
        forms = {name: self.var(name).form for name in op.input_arg_names}
        results = list(map(self.var, op.output_arg_names))
        is_declared = all(var.persistable and var.shape for var in results)
        if is_declared or op.type not in rules.RULES or not all(x.shape for x in forms.values()):
            return
        for name, form in rules.infer(op, forms).items():
            var = self.var(name)
            var.shape, var.dtype, var.lod_level = form.shape, element_type(form.dtype), form.level


class Program:
    """Blocks of ops, of which the first is the one that a run begins with.

    Attributes:
        random_seed: Unless it is 0, it alone decides initial values and dropout.
        compiled: What executors have made of it. Any change empties this.
    """

    def __init__(self) -> None:
        self.blocks = [Block(self, 0, -1)]
        self.random_seed = 0
        self.compiled: dict[Any, Any] = {}
        self.runs = 0
        self.role = (Role.FORWARD, "")
        self._current = 0

    @property
    def num_blocks(self) -> int:
        """The number of blocks."""
        return len(self.blocks)

    def block(self, index: int) -> Block:
        """Return a block by its number."""
        return self.blocks[index]

    def global_block(self) -> Block:
        """Return the outermost block."""
        return self.blocks[0]

    def current_block(self) -> Block:
        """Return the block that layers are added to."""
        return self.blocks[self._current]

    def list_vars(self) -> Iterator[Variable]:
        """Yield the variables of all blocks."""
        return (var for block in self.blocks for var in list(block.vars.values()))

    def all_parameters(self) -> list[Parameter]:
        """Return the parameters, in the order in which they were made."""
        return self.global_block().all_parameters()

    @contextlib.contextmanager
    def inner_block(self) -> Iterator[Block]:
        """Add the layers of the `with` statement to a new block."""
        depth, around = 1, self._current
        while around:
            depth, around = depth + 1, self.blocks[around].parent_idx
        if depth > MOST_NESTED:
            raise ModelError(
                f"While, Switch and DynamicRNN may be nested {MOST_NESTED} deep, but this block "
                f"would be at depth {depth}"
            )
        self.blocks.append(Block(self, len(self.blocks), self._current))
        with self.in_block(self.blocks[-1]):
            yield self.blocks[-1]

    @contextlib.contextmanager
    def in_block(self, block: Block) -> Iterator[None]:
        """Add the layers of the `with` statement to that block."""
        outer, self._current = self._current, block.idx
        try:
            yield
        finally:
            self._current = outer

    @contextlib.contextmanager
    def in_role(self, role: Role, parameter: str = "") -> Iterator[None]:
        """Mark the ops of the `with` statement as that part of a training step."""
        outer, self.role = self.role, (role, parameter)
        try:
            yield
        finally:
            self.role = outer

    def clone(self, for_test: bool = False) -> "Program":
        """Return a copy. One for tests has its ops in test mode, and nothing of `minimize`."""
        other = Program()
        other.random_seed = self.random_seed
        # Before `minimize` a schedule's counter is an op like any other, as in the original.
        trains = any(op.role == Role.BACKWARD for op in self.global_block().ops)
        other.blocks = [Block(other, block.idx, block.parent_idx) for block in self.blocks]
        for block, copied in zip(self.blocks, other.blocks, strict=True):
            for var in block.vars.values():
                copied.add(var)
            for op in block.ops:
                if for_test and trains and op.role in _TRAINING_ROLES:
                    continue
                attrs = op.attrs | ({"is_test": True} if for_test and "is_test" in op.attrs else {})
                slots = {"inputs": renamed(op.inputs, str), "outputs": renamed(op.outputs, str)}
                copied.ops.append(dataclasses.replace(op, attrs=attrs, **slots))  # type: ignore[arg-type]
        if for_test:
            other._forget_training_state(self)
        return other

    def _forget_training_state(self, original: "Program") -> None:
        def used(program: Program) -> set[str]:
            ops = (op for block in program.blocks for op in block.ops)
            return {name for op in ops for name in op.input_arg_names + op.output_arg_names}

        own = self.global_block().vars
        for name in (used(original) - used(self)) & own.keys():
            if not isinstance(own[name], Parameter):
                del own[name]

    def to_string(self, throw_on_error: bool = True, with_details: bool = False) -> str:
        """Return a listing of the variables and ops."""
        lines = []
        for block in self.blocks:
            lines += [f"block {block.idx}:", *(f"  {var!r}" for var in block.vars.values())]
            lines += [f"  {op.outputs} = {op.type}({op.inputs}, {op.attrs})" for op in block.ops]
        return "\n".join(lines)

    __str__ = to_string


_defaults = {"main": Program(), "startup": Program()}


def default_main_program() -> Program:
    """Return the program that layers add their ops to."""
    return _defaults["main"]


def default_startup_program() -> Program:
    """Return the program that layers add their initialisers to."""
    return _defaults["startup"]


@contextlib.contextmanager
def program_guard(main_program: Program, startup_program: Program | None = None) -> Iterator[None]:
    """Make these the default programs inside the block."""
    outer = dict(_defaults)
    chosen = {"main": main_program, "startup": startup_program or outer["startup"]}
    for program in chosen.values():
        if not isinstance(program, Program):
            raise ArgumentTypeError(f"program_guard takes programs, but got {program!r:.80}")
    _defaults.update(chosen)
    try:
        yield
    finally:
        _defaults.update(outer)


def require_version(min_version: str, max_version: str | None = None) -> None:
    """Do nothing: programs name releases of the original."""


__getattr__ = missing_names(__name__)
