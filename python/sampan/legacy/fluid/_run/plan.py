"""Ordering a block's ops into steps.

Each write makes a new version of its variable, `name#1`, so the ops depend only on their data and
can be regrouped. An op goes into the earliest stage that has its inputs. A stage is the host's ops
and then one stretch, which makes the usual training step two stretches: the gradients, the update.
"""

import collections
import dataclasses
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, Protocol

from sampan._errors import DataKeyError, Error, ModelError, OutOfMemoryError
from sampan.legacy.fluid._lowering.rules import RULES
from sampan.legacy.fluid._lowering.updates import UPDATE_OPS
from sampan.legacy.fluid._operator import Operator, renamed
from sampan.legacy.fluid._run import auc, search  # noqa: F401
from sampan.legacy.fluid._run.context import Context
from sampan.legacy.fluid._run.host_ops import HOST_OPS, Host, TensorArray
from sampan.legacy.fluid._run.scans import moving_statistics, with_scans
from sampan.legacy.fluid._run.stretch import Stretch
from sampan.legacy.fluid._types import VarType, numpy_type
from sampan.legacy.fluid.framework import Block, Parameter

CONTROL_OPS = {"while": "Condition", "conditional_block": "Cond"}  # with their conditions' slots


class _Step(Protocol):
    def run(self, context: Context, values: "_Values") -> None: ...


class _Values(dict[str, Any]):
    """By version. Version 0 is the variable's own name."""

    def __init__(self, plan: "Plan", given: Mapping[str, Any]) -> None:
        super().__init__({name: given[name] for name in plan.sources if name in given})
        self._plan = plan

    def find(self, key: str) -> Any:
        """Return a value, or None. An array that nothing has written is empty."""
        if key not in self and key not in self._plan.names:
            var = self._plan.block.find_var(key)
            if var is not None and var.type == VarType.LOD_TENSOR_ARRAY:
                self[key] = TensorArray()
        return self.get(key)

    def __missing__(self, key: str) -> Any:
        if (found := self.find(key)) is not None:
            return found
        name = self._plan.names.get(key, key)
        var = self._plan.block.find_var(name)
        if var is not None and var.is_data:
            raise DataKeyError(f"the program needs {name!r}, but the feed has nothing for it")
        if var is not None and var.persistable:
            raise ModelError(
                f"the scope has no value for {name!r}. Run the startup program first, or load it"
            )
        raise ModelError(f"the variable {name!r} has no value, since no op that ran has written it")


class _HostStep:
    def __init__(self, op: Operator) -> None:
        self._call = HOST_OPS[op.type].bind(op)

    def run(self, context: Context, values: _Values) -> None:
        op = self._call.op
        try:
            values.update(self._call(Host(context, op), values.__getitem__))
        except (
            ArithmeticError,
            AttributeError,
            LookupError,
            TypeError,
            ValueError,
            MemoryError,
        ) as error:
            if isinstance(error, Error) or op.type == "callback":
                raise
            if isinstance(error, MemoryError):
                raise OutOfMemoryError(f"{op.title}: {error}") from None
            op.refuse(f"its inputs and attributes do not fit together ({error})")


class _ControlStep:
    """A loop or a branch. Its op lists the outer variables, and those that its block writes."""

    def __init__(self, op: Operator, plan: "Plan") -> None:
        self._op = op
        self._before = {plan.names.get(key, key): key for key in op.input_arg_names}
        self._after = {plan.names[key]: key for key in op.output_arg_names}
        self._conditions = [plan.names.get(key, key) for key in op.input(CONTROL_OPS[op.type])]
        body = plan.block.program.block(op.attrs["sub_block"])
        self._body = Plan(body, body.ops, list(self._after))
        if not self._conditions:
            op.refuse("it has no condition")

    def run(self, context: Context, values: _Values) -> None:
        outer = {name: found for name, key in self._before.items() if (found := values.find(key))}

        def holds(name: str) -> bool:
            condition = outer.get(name) or values[self._before[name]]
            if isinstance(condition, TensorArray):
                self._op.refuse("its condition is an array")
            return bool(condition.item())

        turn = 0
        while (turn == 0 or self._op.type == "while") and all(map(holds, self._conditions)):
            outer |= self._body.run(context.branch(turn), outer, may_lack=True)
            turn += 1
        values.update({key: outer[name] for name, key in self._after.items() if name in outer})


def outer_variables(block: Block) -> tuple[list[str], list[str]]:
    """Return the outer variables that a block uses, and those among them that it writes."""
    used: dict[str, None] = {}
    written: dict[str, None] = {}
    for op in block.ops:
        reads, writes = op.input_arg_names, op.output_arg_names
        if op.type in CONTROL_OPS:
            inner, writes = outer_variables(block.program.block(op.attrs["sub_block"]))
            reads = reads + inner
        used |= dict.fromkeys(name for name in reads + writes if name not in block.vars)
        written |= dict.fromkeys(name for name in writes if name not in block.vars)
    return list(used), list(written)


def runs_on_host(block: Block, op: Operator) -> bool:
    """Tell the host's ops from the engine's. Of those that both have, the host takes counters."""
    if op.type not in HOST_OPS or op.type not in RULES:
        return op.type in HOST_OPS or op.type in CONTROL_OPS
    variables = list(map(block.var, op.input_arg_names or op.output_arg_names))
    if not op.input_arg_names:
        return any(var.persistable or numpy_type(var.dtype).kind != "f" for var in variables)
    return all(var.shape == (1,) and numpy_type(var.dtype).kind != "f" for var in variables)


def with_all_uses(block: Block, op: Operator) -> Operator:
    """Return an op that lists all that it reads and writes."""
    inputs, outputs = op.inputs, op.outputs
    if op.type in CONTROL_OPS:
        used, written = outer_variables(block.program.block(op.attrs["sub_block"]))
        slot = CONTROL_OPS[op.type]
        inputs, outputs = {slot: op.input(slot), "X": used}, {"Out": written}
    elif op.type == "write_to_array":
        inputs = inputs | {"Array": op.output("Out")}
    elif op.type in RULES:
        outputs = {slot: op.output(slot) for slot in RULES[op.type].gives}
        outputs["Statistics"] = moving_statistics(op)
    return dataclasses.replace(op, inputs=inputs, outputs=outputs)


class Plan:
    """The steps that give some variables, and everything that the ops write to persistable ones.

    Attributes:
        names: For each version that an op writes, its variable.
        sources: The variables whose values from before the run it may read.
        written: The persistable variables that the ops write.
    """

    def __init__(self, block: Block, ops: Sequence[Operator], wanted: Iterable[str]) -> None:
        self.block = block
        self.names: dict[str, str] = {}
        self._latest: dict[str, str] = {}
        self._writes: collections.Counter[str] = collections.Counter()
        self._stages: list[tuple[list[Operator], list[Operator]]] = []  # the host's, the engine's
        self._producers: dict[
            str, Operator
        ] = {}  # the engine's, for what a stretch can read itself
        self._statistics: dict[str, str] = {}  # for each new version, the one before the run
        self._place(with_scans(block, ops))
        self.written = [
            name for name in self._latest if block.idx == 0 and block.var(name).persistable
        ]
        self.results = {name: self._latest.get(name, name) for name in [*wanted, *self.written]}
        self.sources: list[str] = []
        self.steps = self._steps()

    def run(
        self, context: Context, given: Mapping[str, Any], may_lack: bool = False
    ) -> dict[str, Any]:
        """Return the results by name. Nothing else changes, apart from arrays and readers."""
        values = _Values(self, given)
        for step in self.steps:
            step.run(context, values)
        if may_lack:
            return {
                name: found for name, key in self.results.items() if (found := values.find(key))
            }
        return {name: values[key] for name, key in self.results.items()}

    def _versioned(self, op: Operator) -> Operator:
        op = with_all_uses(self.block, op)
        moving = op.output("Statistics")

        def read(name: str) -> str:
            key = self._latest.get(name, name)
            # The engine chains the steps of ops that share their statistics.
            return self._statistics.get(key, key) if name in moving else key

        def write(name: str) -> str:
            key = self.block.var(name).name
            while key in self.names or self.block.find_var(key) is not None:
                self._writes[name] += 1
                key = f"{name}#{self._writes[name]}"
            self.names[key], self._latest[name] = name, key
            return key

        inputs, before = renamed(op.inputs, read), list(map(read, moving))
        outputs = renamed(op.outputs, write)
        self._statistics |= zip(outputs.get("Statistics", ()), before, strict=True)
        return dataclasses.replace(op, inputs=inputs, outputs=outputs)

    def _place(self, ops: Sequence[Operator]) -> None:
        # The first stage in which the host, and in which the engine, can read each version.
        ready: dict[str, tuple[int, int]] = collections.defaultdict(lambda: (0, 0))
        last_in_order = last_backward = -1
        for op in ops:
            on_host = runs_on_host(self.block, op)
            in_order = op.type == "callback" or any(
                self.block.var(name).type == VarType.LOD_TENSOR_ARRAY
                for name in with_all_uses(self.block, op).input_arg_names
            )
            op = self._versioned(op)
            stage = max((ready[key][not on_host] for key in op.input_arg_names), default=0)
            if on_host and in_order:
                stage = last_in_order = max(stage, last_in_order)
            if op.type == "backward":
                stage = last_backward = max(stage, last_backward + 1)
            self._stages += [([], []) for _ in range(stage + 1 - len(self._stages))]
            self._stages[stage][not on_host].append(op)
            for key in op.output_arg_names:
                is_late = (
                    op.type == "backward"
                    or op.type in UPDATE_OPS
                    or key in self._statistics
                    or isinstance(self.block.var(self.names[key]), Parameter)
                )
                ready[key] = (stage, stage) if on_host else (stage + 1, stage + is_late)
                if not on_host and not is_late:
                    self._producers[key] = op

    def _steps(self) -> list[_Step]:
        """Go back from the results, and leave out the ops that nothing needs."""
        needed = {*self.results.values(), *self._statistics}
        steps: list[_Step] = []
        for stage in reversed(range(len(self._stages))):
            if stretch := self._stretch(stage, needed):
                steps.append(stretch)
                needed.difference_update(stretch.outputs, stretch.gradients, stretch.statistics)
                needed.update(stretch.inputs)
            for op in reversed(self._stages[stage][0]):
                if op.type == "callback" or not needed.isdisjoint(op.output_arg_names):
                    is_control = op.type in CONTROL_OPS
                    steps.append(_ControlStep(op, self) if is_control else _HostStep(op))
                    needed.update(op.input_arg_names)
        self.sources = [key for key in needed if key not in self.names]
        return steps[::-1]

    def _with_ancestors(self, ops: list[Operator], among: set[Operator] | None) -> set[Operator]:
        found = set(ops)
        while ops:
            for key in ops.pop().input_arg_names:
                producer = self._producers.get(key)
                if producer and producer not in found and (among is None or producer in among):
                    found.add(producer)
                    ops.append(producer)
        return found

    def _stretch(self, stage: int, needed: set[str]) -> Stretch | None:
        own = self._stages[stage][1]
        roots = [op for op in own if not needed.isdisjoint(op.output_arg_names)]
        if not roots:
            return None
        backward = next((op for op in roots if op.type == "backward"), None)
        # A gradient cannot pass from one network to another, so what leads to the loss runs again.
        differentiated = self._with_ancestors([backward] if backward else [], None)
        chosen = self._with_ancestors(roots, set(own)) | differentiated
        earlier = self._stages[: stage + 1] if backward else [self._stages[stage]]
        ops = [op for _, some in earlier for op in some if op in chosen and op is not backward]
        read = dict.fromkeys(
            key for op in [*ops, *filter(None, [backward])] for key in op.input_arg_names
        )
        inputs = [key for key in read if self._producers.get(key) not in chosen]
        outputs: list[str] = []
        statistics: dict[str, str] = {}
        for op in ops:
            moved = {key: self._statistics[key] for key in op.output("Statistics")}
            results = [key for key in op.output_arg_names if key not in moved]
            # An op that moves statistics must run, even if nothing reads its result.
            is_forced = moved and not any(key in read or key in needed for key in results)
            outputs += results[:1] if is_forced else [key for key in results if key in needed]
            statistics |= moved
        stretch = Stretch(ops, inputs, outputs, statistics)
        if backward:
            used = {key for op in differentiated for key in op.input_arg_names}
            sources = {self.names.get(key, key): key for key in inputs if key in used}
            parameters = map(sources.__getitem__, backward.attrs["parameters"])
            stopped = set(backward.attrs["stopped"])
            stretch.loss = backward.input("Loss")[0]
            stretch.gradients = dict(zip(backward.output("Gradients"), parameters, strict=True))
            stretch.stopped = stopped | {key for key, name in self.names.items() if name in stopped}
        return stretch
