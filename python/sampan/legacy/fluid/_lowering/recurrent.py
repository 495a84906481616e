"""Rules for the built-in cells, and for the scan that a DynamicRNN is."""

import dataclasses
from collections.abc import Callable, Sequence
from typing import Any

from sampan.legacy.fluid._lowering.builder import Builder, Group, Symbol, lower, rule
from sampan.legacy.fluid._lowering.sequences import lengths, plain_sequence
from sampan.legacy.fluid._operator import Operator

# In the order of the numbers that gru_unit has for them.
ACTIVATIONS = ("identity", "sigmoid", "tanh", "relu")

# From the step's inputs and the memories to the new memories and the outputs.
_Step = Callable[[list[Symbol], list[Symbol]], tuple[list[Symbol], list[Symbol]]]


def run_scan(
    b: Builder, inputs: list[Symbol], firsts: list[Symbol], step: _Step, reverse: bool = False
) -> list[Symbol]:
    """Add a recurrent group, and return its outputs as sequences."""
    op, depth = b.current, len(b.groups)
    firsts = [b.reals(x if x.lod_level else b.without_offsets(x)) for x in firsts]
    boots = list(map(b.name_of, firsts))
    group = Group({"inputs": boots.copy(), "roles": ["boot"] * len(boots), "step": []})
    b.groups.append(group)
    rows = [b.enter(group, x, "in_link") for x in inputs]
    memories = []
    for first, boot in zip(firsts, boots, strict=True):
        name = b.append("memory", first.width, attrs={"boot_layer": boot})
        memories.append(
            first.but(layer=name, shape=(-1, *first.dims), layout=name, depth=depth + 1)
        )
    updated, results = step(rows, memories)
    b.current = op
    for memory, new in zip(memories, updated, strict=True):
        source = b.reals(new if memory.level else b.without_offsets(new))
        b.records[memory.layer]["attrs"]["source"] = b.name_of(source)
    results = [y if y.lod_level else b.without_offsets(y) for y in results]
    names = list(map(b.name_of, results))
    b.groups.pop()
    attrs = {"outputs": names, "reverse": reverse}
    scan = b.append("recurrent_group", 0, attrs=attrs, **group.record)
    outputs = []
    for y, name in zip(results, names, strict=True):
        layer = b.append("group_output", y.width, inputs=[scan], attrs={"output": name})
        layout = inputs[0].layout if (y.level, inputs[0].level) == (0, 1) else layer
        y = y.but(layer=layer, level=y.level + 1, layout=layout, depth=depth)
        outputs.append(y.but(shows_offsets=True, samples=inputs[0].samples))
    return outputs


@dataclasses.dataclass
class Step:
    """The body of a DynamicRNN, with the names that it has for what comes in and goes out."""

    ops: list[Operator]
    inputs: list[str]
    memories: list[str]
    outer: list[str]
    updated: list[str]
    outputs: list[str]


@rule()
def scan(
    b: Builder,
    inputs: list[Symbol],
    firsts: list[Symbol] = [],  # noqa: B006
    outer: list[Symbol] = [],  # noqa: B006
    *,
    step: Any = None,
) -> list[Symbol]:
    def run_step(rows: list[Symbol], memories: list[Symbol]) -> tuple[list[Symbol], list[Symbol]]:
        names = [*step.outer, *step.inputs, *step.memories]
        symbols = dict(zip(names, [*outer, *rows, *memories], strict=True))
        for op in step.ops:
            lower(b, op, symbols)
        return (
            [b.visible(symbols[name]) for name in step.updated],
            [b.visible(symbols[name]) for name in step.outputs],
        )

    return run_scan(b, list(map(b.sequence, inputs)), firsts, run_step)


def _activations(b: Builder, **names: str) -> dict[str, Any]:
    for name in names.values():
        if name not in ACTIVATIONS:
            b.current.refuse(f"the activation is {name!r}, but must be one of {ACTIVATIONS}")
    return names | {key: "linear" for key, name in names.items() if name == "identity"}


def _cell_size(b: Builder, x: Symbol, weight: Symbol, gates: int) -> int:
    size = weight.shape[0]
    if x.dims != (gates * size,) or weight.shape != (size, gates * size):
        b.current.refuse(
            f"with {size} units it needs rows of {gates * size} numbers, but {x.layer!r} has the "
            f"shape {x.shape}, and the weights {weight.shape}"
        )
    return size


def _with_first_states(b: Builder, x: Symbol, **firsts: Symbol | None) -> dict[str, Symbol]:
    given = {role: b.without_offsets(first) for role, first in firsts.items() if first}
    return {"input": x, **given}


@rule(gives="Hidden Cell")
def lstm(
    b: Builder,
    input: Symbol,
    weight: Symbol,
    bias: Symbol | None = None,
    h0: Symbol | None = None,
    c0: Symbol | None = None,
    *,
    use_peepholes: bool = True,
    is_reverse: bool = False,
    gate_activation: str = "sigmoid",
    cell_activation: str = "tanh",
    candidate_activation: str = "tanh",
) -> tuple[Symbol, Symbol]:
    x = plain_sequence(b, input)
    size = _cell_size(b, x, weight, 4)
    if bias and not use_peepholes:
        x, bias = x + bias, None
    inputs = _with_first_states(b, x, first_h=h0, first_c=c0)
    attrs = _activations(
        b, act=candidate_activation, gate_act=gate_activation, state_act=cell_activation
    )
    attrs |= {"reverse": is_reverse, "gives_state": True}
    hidden = b.layer("lstmemory", inputs, (size,), [weight], bias, **attrs)
    return hidden, b.layer("get_output", {"input": hidden}, (size,))


def _gru_parts(
    b: Builder, x: Symbol, h: Symbol, weight: Symbol, bias: Symbol | None, names: Sequence[str]
) -> tuple[Symbol, Symbol, Symbol]:
    """Return what the fused cell does not: the state of origin_mode, r * h, and [u, r, c]."""
    size, (gate, candidate) = h.width, names

    def part(of: Symbol, start: int, count: int) -> Symbol:
        return b.op("slice", of, axis=-1, start=start * size, step=1, count=count * size)

    def times(rows: Symbol, start: int, count: int) -> Symbol:
        matrix = part(b.with_dims(weight, (weight.width,)), start * size, count * size)
        return b.op("matmul", rows, b.with_dims(matrix, (size, count * size)))

    z = x + bias if bias else x
    gates = b.op(gate, part(z, 0, 2) + times(h, 0, 2))
    update, reset = part(gates, 0, 1), part(gates, 1, 1) * h
    new = b.op(candidate, part(z, 2, 1) + times(reset, 2, 1))
    return new + update * (h - new), reset, b.op("concat", gates, new, axis=1)


@rule(gives="Hidden")
def gru(
    b: Builder,
    input: Symbol,
    weight: Symbol,
    bias: Symbol | None = None,
    h0: Symbol | None = None,
    *,
    activation: str = "tanh",
    gate_activation: str = "sigmoid",
    is_reverse: bool = False,
    origin_mode: bool = False,
) -> Symbol:
    x = plain_sequence(b, input)
    size = _cell_size(b, x, weight, 3)
    attrs = _activations(b, act=activation, gate_act=gate_activation)
    if not origin_mode:
        inputs = _with_first_states(b, x, first_h=h0)
        return b.layer("grumemory", inputs, (size,), [weight], bias, reverse=is_reverse, **attrs)

    def step(rows: list[Symbol], states: list[Symbol]) -> tuple[list[Symbol], list[Symbol]]:
        state = _gru_parts(b, rows[0], states[0], weight, bias, (gate_activation, activation))[0]
        return [state], [state]

    if h0 is None:
        samples = lengths(b, x)
        h0 = b.apply("fill_rows", [samples], (size,), samples, width=size, value=0)
    return run_scan(b, [x], [h0], step, is_reverse)[0]


@rule(gives="Hidden ResetHiddenPrev Gate")
def gru_unit(
    b: Builder,
    input: Symbol,
    hidden_prev: Symbol,
    weight: Symbol,
    bias: Symbol | None = None,
    *,
    activation: int = 2,
    gate_activation: int = 1,
    origin_mode: bool = False,
) -> tuple[Symbol, ...]:
    x = b.rows(input).but(shows_offsets=False)
    size, before = _cell_size(b, x, weight, 3), b.align(b.rows(hidden_prev), x)
    gate, candidate = ACTIVATIONS[gate_activation], ACTIVATIONS[activation]
    hidden, reset, gates = _gru_parts(b, x, before, weight, bias, (gate, candidate))
    if not origin_mode:
        attrs = _activations(b, act=candidate, gate_act=gate)
        inputs = {"input": x, "output_mem": before}
        hidden = b.layer("gru_step", inputs, (size,), [weight], bias, **attrs)
    return hidden, reset, gates
