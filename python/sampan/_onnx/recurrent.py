"""The built-in cells: ONNX's own operators where they compute the same, and else a loop."""

from collections.abc import Callable
from typing import Any

import numpy as np

from sampan._onnx.activations import element_wise
from sampan._onnx.graph import INT32, Array
from sampan._onnx.groups import for_each_sample, loop
from sampan._onnx.layer import Layer, Rule
from sampan._onnx.value import Affine, Value, columns

# The activations that every runtime must have in a recurrent operator.
_NATIVE = {"sigmoid": "Sigmoid", "tanh": "Tanh", "relu": "Relu"}


def _activations(layer: Layer) -> tuple[str, str, str]:
    get = layer.attrs.get
    return get("gate_act", "sigmoid"), get("act", "tanh"), get("state_act", "tanh")


def _native(
    layer: Layer,
    operator: str,
    activations: tuple[str, ...],
    arrange: Callable[[Array], Array],
    recurrence: Array,
    bias: Array,
    *more: Any,
) -> Value:
    """Add an RNN, GRU or LSTM node. `arrange` puts the last axis into ONNX's order of gates."""
    op, x, steps = layer.op, layer.rows(), layer.steps()
    # These operators always project their input, so they take over the layer that did.
    affine = x.affine or Affine((x,), (np.eye(x.width, dtype=np.float32),))
    sources = [source.name for source in affine.sources]
    # ONNX Runtime's LSTM and GRU crash on a batch of no samples, so make it fail here instead.
    lengths = op("Add", steps.lengths, op("Mul", op("Gather", steps.lengths, 0), 0))
    y = op(
        operator,
        sources[0] if len(sources) == 1 else op("Concat", *sources, axis=2),
        arrange(np.concatenate(affine.matrices)).T[None],
        arrange(recurrence).T[None],
        np.concatenate([arrange(bias + affine.bias), np.zeros_like(bias)])[None],
        op("Cast", lengths, to=INT32),
        *more,
        hidden_size=layer.size,
        direction="reverse" if layer.attrs.get("reverse") else "forward",
        activations=[_NATIVE[name] for name in activations],
    )
    return x.like(op("Squeeze", y, [1]), layer.size)


def _looped(layer: Layer, memories: int, cell: Callable[..., list[Value]]) -> Value:
    """Run a cell from an input row and memories to new memories, of which the first is output."""
    graph, steps = layer.graph, layer.steps()
    zeros = for_each_sample(graph, steps, graph.constant(0.0), layer.size)

    def step(before: list[Value], rows: list[Value]) -> tuple[list[Value], list[Value]]:
        after = cell(*rows, *before)
        return after, after[:1]

    reverse = bool(layer.attrs.get("reverse"))
    return loop(graph, steps, [zeros] * memories, [layer.rows()], step, reverse)[1][0]


def _recurrent(layer: Layer) -> Value:
    op, act = layer.op, _activations(layer)[1]
    weight, bias = layer.weight(0, layer.size, layer.size), layer.bias_or_zeros(layer.size)
    if act in _NATIVE:
        return _native(layer, "RNN", (act,), lambda x: x, weight, bias)

    def cell(x: Value, h: Value) -> list[Value]:
        z = op("Add", x.name, op("Gemm", h.name, weight, bias))
        return [layer.activated(h.like(z), act)]

    return _looped(layer, 1, cell)


def _lstm_cell(layer: Layer, z: str, before: Value, peepholes: Array) -> list[Value]:
    op, graph, size = layer.op, layer.graph, layer.size
    gate_act, act, state_act = _activations(layer)

    def gate(index: int, cell: str) -> str:
        peep = op("Mul", cell, peepholes.reshape(3, size)[index - 1])
        return element_wise(graph, op("Add", columns(graph, z, index * size, size), peep), gate_act)

    written = op("Mul", element_wise(graph, columns(graph, z, 0, size), act), gate(1, before.name))
    c = op("Add", written, op("Mul", gate(2, before.name), before.name))
    h = op("Mul", gate(3, c), element_wise(graph, c, state_act))
    return [before.like(h), before.like(c)]


def _lstmemory(layer: Layer) -> Value:
    op, size = layer.op, layer.size
    weight = layer.weight(0, size, 4 * size)
    bias, peepholes = np.split(layer.bias_or_zeros(7 * size), [4 * size])

    def arrange(x: Array) -> Array:
        candidate, enter, forget, leave = np.split(x, 4, axis=-1)
        return np.concatenate([enter, leave, forget, candidate], axis=-1)

    def cell(x: Value, h: Value, c: Value) -> list[Value]:
        return _lstm_cell(layer, op("Add", x.name, op("Gemm", h.name, weight, bias)), c, peepholes)

    if not _NATIVE.keys() >= set(_activations(layer)):
        return _looped(layer, 2, cell)
    ordered = peepholes.reshape(3, size)[[0, 2, 1]].reshape(1, -1)
    more = ("", "", ordered) if peepholes.any() else ()
    return _native(layer, "LSTM", _activations(layer), arrange, weight, bias, *more)


def _lstm_step(layer: Layer) -> Value:
    z, before = layer.rows("input"), layer.rows("state")
    layer.aligned(z, before)
    h, c = _lstm_cell(layer, z.name, before, layer.bias_or_zeros(3 * layer.size))
    return Value(h.name, h.shape, h.steps, state=c)


def _get_output(layer: Layer) -> Value:
    if (state := layer.input().state) is None:
        layer.refuse("its input has no output 'state'")
    return state


def _gru_weights(layer: Layer) -> list[Array]:
    size = layer.size
    return [part.reshape(size, -1) for part in np.split(layer.weight(0, -1), [2 * size * size])]


def _gru_cell(layer: Layer, x: Value, h: Value) -> Value:
    op, graph, size = layer.op, layer.graph, layer.size
    layer.aligned(x, h)
    gate_act, act, _ = _activations(layer)
    for_gates, for_candidate = _gru_weights(layer)
    z = op("Add", x.name, layer.bias_or_zeros(3 * size))
    gates = op("Add", columns(graph, z, 0, 2 * size), op("MatMul", h.name, for_gates))
    gates = element_wise(graph, gates, gate_act)
    update, reset = columns(graph, gates, 0, size), columns(graph, gates, size, size)
    recalled = op("MatMul", op("Mul", reset, h.name), for_candidate)
    candidate = element_wise(graph, op("Add", columns(graph, z, 2 * size, size), recalled), act)
    return h.like(op("Add", h.name, op("Mul", update, op("Sub", candidate, h.name))))


def _grumemory(layer: Layer) -> Value:
    gate_act, act, _ = _activations(layer)
    if gate_act != "sigmoid" or act not in _NATIVE:
        return _looped(layer, 1, lambda x, h: [_gru_cell(layer, x, h)])
    # ONNX's update gate keeps the old state, where ours takes the new: 1 - s(x) = s(-x).
    signs = np.repeat(np.array([-1, 1, 1], np.float32), layer.size)
    weight, bias = np.hstack(_gru_weights(layer)), layer.bias_or_zeros(3 * layer.size)
    return _native(layer, "GRU", (gate_act, act), lambda x: x * signs, weight, bias)


RULES: dict[str, Rule] = {
    "recurrent": _recurrent,
    "lstmemory": _lstmemory,
    "lstm_step": _lstm_step,
    "get_output": _get_output,
    "grumemory": _grumemory,
    "gru_step": lambda layer: _gru_cell(layer, layer.rows("input"), layer.rows("output_mem")),
}
