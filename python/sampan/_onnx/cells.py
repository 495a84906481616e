"""The built-in cells: ONNX's own operators where a scan computes the same, and else one step."""

from collections.abc import Callable
from typing import Any

import numpy as np

from sampan._onnx.elementwise import FUNCTIONS
from sampan._onnx.graph import INT32, Array, op
from sampan._onnx.node import Node, Rule
from sampan._onnx.value import Affine, Value, columns

# The activations that every runtime must have in a recurrent operator.
_NATIVE = {"sigmoid": "Sigmoid", "clamped_sigmoid": "Sigmoid", "tanh": "Tanh", "relu": "Relu"}

# Scans, as each op with the outputs that it reads. Those are numbered in their order.
_LSTM = "to_steps() memory(5) memory(6) matmul(1) add(0,3) lstm(2,4) from_steps(5)"
_GRU = "to_steps() memory(2) gru(0,1) from_steps(2)"
_RNN = "to_steps() memory(4) matmul(1) add(0,2) {}(3) from_steps(4)"


def _bias(node: Node, index: int, size: int) -> Array:
    """Return an optional input, with zeros in front up to a size."""
    bias = node.array(index, np.zeros(0, np.float32)).ravel()
    return np.pad(bias, (size - len(bias), 0))


def _lstm(node: Node) -> list[Value]:
    gate, candidate, state = (FUNCTIONS[node.attrs[x]] for x in ("gate", "candidate", "state"))
    before, x = (x.flat() for x in node.operands()[-2:])
    bias, peepholes = np.split(_bias(node, 0, 7 * node.width).reshape(7, -1), [4])
    z = x.tensor + bias.ravel() if bias.any() else x.tensor
    new, enter, forget, leave = (columns(z, i * node.width, node.width) for i in range(4))
    c = candidate(new) * gate(enter + before.tensor * peepholes[0])
    c += gate(forget + before.tensor * peepholes[1]) * before.tensor
    return [before.like(gate(leave + c * peepholes[2]) * state(c)), before.like(c)]


def _gru_weights(node: Node) -> list[Array]:
    return [x.reshape(node.width, -1) for x in np.split(node.array(2).ravel(), [2 * node.width**2])]


def _gru(node: Node) -> Value:
    gate, candidate = (FUNCTIONS[node.attrs[x]] for x in ("gate", "candidate"))
    x, h = (x.flat() for x in node.operands()[:2])
    size, (for_gates, for_candidate) = node.width, _gru_weights(node)
    z = x.tensor + _bias(node, 3, 3 * size)
    gates = gate(columns(z, 0, 2 * size) + h.tensor @ for_gates)
    update, reset = columns(gates, 0, size), columns(gates, size, size)
    new = candidate(columns(z, 2 * size, size) + (reset * h.tensor) @ for_candidate)
    return h.like(h.tensor + update * (new - h.tensor))


def _native(
    entry: Node,
    operator: str,
    activations: list[str],
    arrange: Callable[[Array], Array],
    recurrence: Array,
    bias: Array,
    *more: Any,
) -> Value | None:
    """Apply RNN, GRU or LSTM. `arrange` puts the last axis into ONNX's order of gates."""
    x, lengths = entry.input().flat(), entry.steps().lengths
    if not _NATIVE.keys() >= set(activations) or x.width != len(bias):
        return None
    # These operators always project their input, so they take over the ops that did.
    affine = x.affine or Affine(((x.tensor, np.eye(x.width, dtype=np.float32)),))
    sources, matrices = zip(*affine.terms, strict=True)
    y = op(
        operator,
        sources[0] if len(sources) == 1 else op("Concat", *sources, axis=2),
        arrange(np.concatenate(matrices)).T[None],
        arrange(recurrence).T[None],
        np.concatenate([arrange(bias + affine.bias), np.zeros_like(bias)])[None],
        # ONNX Runtime's LSTM and GRU crash on a batch of no samples, so make it fail here instead.
        op("Cast", lengths + op("Gather", lengths, 0) * 0, to=INT32),
        *more,
        hidden_size=len(recurrence),
        direction="reverse" if entry.attrs["reverse"] else "forward",
        activations=[_NATIVE[name] for name in activations],
    )
    return x.like(op("Squeeze", y, [1]), len(recurrence))


def as_recurrent_operator(nodes: list[Node]) -> Value | None:
    """Return the output of a scan, given its nodes and exits, if one operator can compute it."""
    numbers = {value: str(i) for i, value in enumerate(v for x in nodes for v in x.outputs)}
    reads = (",".join(numbers[v] for v in x.inputs if v in numbers) for x in nodes)
    pattern = " ".join(map("{}({})".format, (x.name for x in nodes), reads))
    if any(x.name == "memory" and x.inputs[2] >= 0 for x in nodes):  # it has a boot value
        return None
    entry, cell, size = nodes[0], nodes[-2], nodes[-1].width
    names = [cell.attrs[x] for x in ("gate", "candidate", "state") if x in cell.attrs]
    if pattern == _GRU and _NATIVE.get(names[0]) == "Sigmoid":
        # ONNX's update gate keeps the old state, where ours takes the new: 1 - s(x) = s(-x).
        signs = np.repeat(np.array([-1, 1, 1], np.float32), size)
        both, bias = np.hstack(_gru_weights(cell)), _bias(cell, 3, 3 * size)
        return _native(entry, "GRU", names, lambda x: x * signs, both, bias)
    if pattern not in (_LSTM, _RNN.format(cell.name)):
        return None
    matmul = nodes[-4]
    weights, bias = matmul.input(1).tensor.array, _bias(matmul, 2, matmul.width)
    if weights is None or matmul.attrs["transposed"] or len(bias) < size:
        return None
    if pattern != _LSTM:
        return _native(entry, "RNN", [cell.name], lambda x: x, weights, bias)
    own_bias, peepholes = np.split(_bias(cell, 0, 7 * size), [4 * size])
    order = np.arange(4 * size).reshape(4, size)[[1, 3, 2, 0]].ravel()
    more = (None, None, peepholes[order[: 3 * size] - size][None]) if peepholes.any() else ()
    return _native(entry, "LSTM", names, lambda x: x[..., order], weights, bias + own_bias, *more)


RULES: dict[str, Rule] = {"lstm": _lstm, "gru": _gru}
