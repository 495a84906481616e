"""One run of a program, on one place or shared among several."""

import itertools
from collections.abc import Callable, Sequence
from typing import Any

from sampan import _core
from sampan._errors import Error
from sampan._runtime import flags
from sampan.legacy.fluid._operator import Operator, Role
from sampan.legacy.fluid._run.context import Context
from sampan.legacy.fluid._run.feeds import joined
from sampan.legacy.fluid._run.plan import Plan
from sampan.legacy.fluid._run.scope import Scope
from sampan.legacy.fluid._run.value import Value
from sampan.legacy.fluid.framework import Program

# A program keeps a plan for each list of fetches.
_MOST_PLANS = 64
_AFTER_GRADIENTS = (Role.CLIP, Role.UPDATE, Role.AVERAGE)

_runs = itertools.count()


class EOFException(Error):  # noqa: N818
    """A reader inside the program has come to the end of its pass."""


def new_context(
    program: Program,
    scope: Scope,
    devices: _core.Devices | None = None,
    connections: set[Any] | None = None,
) -> Context:
    """Count a run. Without a `random_seed`, no two runs of a process draw the same numbers."""
    program.runs += 1
    seed = program.random_seed or hash((flags.seed(), next(_runs)))
    return Context(scope, devices, seed % 2**64, program.runs, connections)


def _cached(program: Program, key: Any, make: Callable[[], Any]) -> Any:
    compiled = program.compiled
    if (found := compiled.get(key)) is None:
        if len(compiled) >= _MOST_PLANS:
            compiled.pop(next(iter(compiled)), None)
        found = compiled[key] = make()
    return found


def _ops(program: Program) -> list[Operator]:
    return [op for op in program.global_block().ops if op.type not in ("feed", "fetch")]


def evaluate(
    program: Program, context: Context, feed: dict[str, Value], fetches: tuple[str, ...]
) -> tuple[list[Any], dict[str, Value]]:
    """Return the fetches, and the writes that are still to be committed."""
    plan: Plan = _cached(
        program, fetches, lambda: Plan(program.global_block(), _ops(program), fetches)
    )
    results = plan.run(context, context.scope.values | feed)
    return [results[name] for name in fetches], {name: results[name] for name in plan.written}


class _SharedStep:
    """A program as the part that each place runs, and the update that follows once."""

    def __init__(self, program: Program, fetches: tuple[str, ...]) -> None:
        block, ops = program.global_block(), _ops(program)
        each = [op for op in ops if op.role not in _AFTER_GRADIENTS]
        once = [op for op in ops if op.role in _AFTER_GRADIENTS]
        later = {name for op in once for name in op.output_arg_names}
        earlier = {name for op in each for name in op.output_arg_names}
        self.gradients = [x for op in each if op.type == "backward" for x in op.output_arg_names]
        self.sums = {name for op in each if op.role == Role.METRIC for name in op.output_arg_names}
        handed_on = [name for op in once for name in op.input_arg_names if name in earlier]
        wanted = [*(name for name in fetches if name not in later), *handed_on, *self.gradients]
        self.each = Plan(block, each, wanted)
        self.once = Plan(block, once, [x for x in fetches if x in later or x in self.gradients])


def evaluate_shared(
    program: Program,
    context: Context,
    feeds: Sequence[dict[str, Value]],
    devices: Sequence[_core.Devices | None],
    fetches: tuple[str, ...],
) -> tuple[list[Any], dict[str, Value]]:
    """Like `evaluate`, with a feed for each place. Gradients are averaged, and fetches joined.

    Metrics count every share. Moving statistics and counters follow the first.
    """
    step: _SharedStep = _cached(program, (None, fetches), lambda: _SharedStep(program, fetches))
    scope = context.scope.values
    shares: list[dict[str, Value]] = []
    sums: dict[str, Value] = {}
    for number, (feed, device) in enumerate(zip(feeds, devices, strict=False)):
        own = context.branch(number)._replace(devices=device)
        shares.append(step.each.run(own, scope | sums | feed))
        sums |= {name: shares[-1][name] for name in step.sums.intersection(step.each.written)}
    first = shares[0] | sums
    for name in step.gradients:
        terms = [share[name].reals() for share in shares]
        first[name] = first[name].like(_core.mean_of(terms, devices[0]))
    last = step.once.run(context, scope | feeds[0] | first)
    results = [joined([last.get(name) or share[name] for share in shares]) for name in fetches]
    writes = {name: first[name] for name in step.each.written}
    return results, writes | {name: last[name] for name in step.once.written}
