"""An op of a program, and the definitions that give ops their meaning."""

import dataclasses
import enum
import inspect
import re
import typing
from collections.abc import Callable, Iterator, Mapping
from typing import Any, NoReturn, TypeVar

from sampan._errors import ModelError, ModelNotImplementedError
from sampan.legacy.fluid._coverage import SEE_MANUAL

Slots = dict[str, list[str]]

_Function = TypeVar("_Function", bound=Callable[..., Any])


class Role(enum.Enum):
    """The part of a training step that an op belongs to."""

    FORWARD = enum.auto()
    METRIC = enum.auto()  # adds to sums in the scope
    COUNTER = enum.auto()  # advances the schedules' step, or keeps their rate
    BACKWARD = enum.auto()
    CLIP = enum.auto()
    UPDATE = enum.auto()
    AVERAGE = enum.auto()


@dataclasses.dataclass(eq=False)
class Operator:
    """One op, with the names of its variables by slot."""

    type: str
    inputs: Slots
    outputs: Slots
    attrs: dict[str, Any] = dataclasses.field(default_factory=dict)
    role: Role = Role.FORWARD
    parameter: str = ""  # the one whose update it is part of
    where: str = ""  # the user's file and line

    @property
    def input_arg_names(self) -> list[str]:
        """The variables that it reads."""
        return [name for names in self.inputs.values() for name in names]

    @property
    def output_arg_names(self) -> list[str]:
        """The variables that it writes."""
        return [name for names in self.outputs.values() for name in names]

    def input(self, slot: str) -> list[str]:
        """Return the variables in an input slot."""
        return self.inputs.get(slot, [])

    def output(self, slot: str) -> list[str]:
        """Return the variables in an output slot."""
        return self.outputs.get(slot, [])

    def attr(self, name: str) -> Any:
        """Return an attribute."""
        return self.attrs[name]

    @property
    def result(self) -> str:
        """The variable of its first result, without the version that a plan adds to the name."""
        return re.sub(r"#\d+$", "", "".join(self.output_arg_names[:1]))

    @property
    def title(self) -> str:
        """For messages."""
        result = self.result and f" that gives {self.result!r}"
        return f"the op {self.type!r}{result}" + (self.where and f" ({self.where})")

    def refuse(self, reason: str) -> NoReturn:
        """Raise the error of an op that cannot work."""
        raise ModelError(f"{self.title}: {reason}")

    def not_covered(
        self, what: str, kind: Callable[[str], Exception] = ModelNotImplementedError
    ) -> NoReturn:
        """Raise the error of an op that Fluid may have run."""
        raise kind(f"{self.title}: Sampan does not run {what}. {SEE_MANUAL}")


def _snake_case(name: str) -> str:
    return re.sub("(?<=[a-z])(?=[A-Z])", "_", name).lower()


def _fits(value: Any, default: Any) -> bool:
    if isinstance(default, tuple):
        return isinstance(value, list | tuple) and all(isinstance(x, int | float) for x in value)
    kinds = {bool: int, int: int, float: int | float, str: str}
    return default is None or isinstance(value, kinds[type(default)])


class Definition:
    """A function for an op. Its arguments spell the op's slots and attributes in snake case.

    After one argument for the context, the positional arguments are the input slots, and the
    keyword-only arguments are the attributes with their defaults. Other attributes are ignored.
    """

    def __init__(self, function: Callable[..., Any], gives: list[str]) -> None:
        self.function, self.gives = function, gives
        _, *arguments = inspect.signature(function).parameters.values()
        self._slots = {one.name: one for one in arguments if one.kind != one.KEYWORD_ONLY}
        self._attrs = {one.name: one.default for one in arguments if one.kind == one.KEYWORD_ONLY}

    def bind(self, op: Operator) -> "Call":
        """Check an op's slots and attributes against the function's arguments."""
        inputs: dict[str, str | list[str]] = {}
        for slot, names in op.inputs.items():
            if not names:
                continue
            argument = self._slots.get(_snake_case(slot)) or op.not_covered(f"its input {slot!r}")
            takes_list = typing.get_origin(argument.annotation) is list
            if len(names) > 1 and not takes_list:
                op.refuse(f"its input {slot!r} has {len(names)} variables, but must have one")
            inputs[argument.name] = names if takes_list else names[0]
        for name, argument in self._slots.items():
            if name not in inputs and argument.default is argument.empty:
                op.refuse(f"it lacks its input {name!r}")
        attrs = {}
        for name, value in op.attrs.items():
            if (own := _snake_case(name)) in self._attrs:
                if not _fits(value, self._attrs[own]):
                    kind = type(self._attrs[own]).__name__
                    op.refuse(f"its attribute {name} is {value!r:.80}, but must be of type {kind}")
                attrs[own] = value
        return Call(self, op, inputs, attrs)


@dataclasses.dataclass
class Call:
    """An op whose form has been checked."""

    definition: Definition
    op: Operator
    inputs: dict[str, str | list[str]]
    attrs: dict[str, Any]

    def __call__(self, context: Any, value_of: Callable[[str], Any]) -> Iterator[tuple[str, Any]]:
        """Apply the function, and yield its results with their variables' names."""
        inputs = {
            slot: value_of(names) if isinstance(names, str) else list(map(value_of, names))
            for slot, names in self.inputs.items()
        }
        gives = self.definition.gives
        results = self.definition.function(context, **inputs, **self.attrs)
        if not gives:
            return
        for slot, result in zip(gives, results if len(gives) > 1 else [results], strict=True):
            names = self.op.output(slot)
            if names and type(result) is list and len(names) != len(result):
                self.op.refuse(f"it has {len(result)} results for {len(names)} variables")
            yield from zip(names, result if type(result) is list else [result], strict=False)


class Definitions(dict[str, Definition]):
    """By the type of op."""

    def define(self, *types: str, gives: str = "Out") -> Callable[[_Function], _Function]:
        """Register a function, by default under its own name. `gives` lists its output slots."""

        def register(function: _Function) -> _Function:
            definition = Definition(function, gives.split())
            self.update(dict.fromkeys(types or [function.__name__], definition))
            return function

        return register


def renamed(slots: Mapping[str, list[str]], rename: Callable[[str], str]) -> Slots:
    """Return slots with other names in them."""
    return {slot: list(map(rename, names)) for slot, names in slots.items()}
