"""Loops over padded sequences: the engine's scan, and the best path of a CRF."""

from collections.abc import Callable

import numpy as np

from sampan._onnx.cells import as_recurrent_operator
from sampan._onnx.graph import Tensor, op, scan
from sampan._onnx.node import Node, Rule
from sampan._onnx.value import Steps, Value

Values = list[Value]
# From the position, the memories and the input rows to new memories and outputs.
Step = Callable[[Tensor, Values, Values], tuple[Values, Values]]


def _loop(steps: Steps, boots: Values, inputs: Values, step: Step, reverse: bool) -> Values:
    """Return the last memories, and then the outputs as sequences.

    Memories stand still over padding, so in reverse each sample starts from its boot value too.
    """
    inputs = [Value(steps.positions, ()), *inputs]
    before, (position, *rows) = (
        [Value(Tensor(), x.shape) for x in side] for side in (boots, inputs)
    )
    after, outputs = step(position.tensor, before, rows)
    live = position.tensor < steps.lengths
    kept = [old.like(new.where(live, old.tensor)) for new, old in zip(after, before, strict=True)]
    results = scan(
        [x.tensor for x in boots + inputs],
        [x.port for x in (*before, position, *rows)],
        [x.port for x in kept + outputs],
        num_scan_inputs=len(inputs),
        scan_input_directions=[int(reverse)] * len(inputs),
        scan_output_directions=[int(reverse)] * len(outputs),
    )
    pairs = zip(results, kept + outputs, strict=True)
    return [Value(y, x.shape, None if x in kept else steps) for y, x in pairs]


def _from_steps(node: Node) -> Value:
    """Translate the whole domain that this node leaves, with all its exits."""
    nodes, values = node.graph.nodes, node.graph.values
    plan = next(x for x in nodes if node.inputs[1] in x.outputs)
    body = [x for x in nodes if x.domain == plan.domain and x is not plan]
    entries, memories = ([x for x in body if x.name == name] for name in ("to_steps", "memory"))
    exits = [x for x in nodes if x.name == node.name and x.inputs[1] in plan.outputs]
    steps, reverse = plan.steps(), node.attrs["reverse"]
    if any(x.attrs["reverse"] != reverse for x in entries):
        node.refuse("it reads its steps in one order and writes them in the other")
    if any(x.level > 1 for x in exits) or any(x.level for x in memories):
        node.refuse("its step returns a sequence, or has a memory that holds one")
    if y := as_recurrent_operator(body + exits):
        return y

    def step(_position: Tensor, before: Values, rows: Values) -> tuple[Values, Values]:
        given = (x.outputs[0] for x in (plan, *memories, *entries))
        values.update(zip(given, (steps.samples, *before, *rows), strict=True))
        node.graph.translate(plan.domain)
        return [x.input().flat() for x in memories], [x.input().flat() for x in exits]

    boots = [
        x.input(2).flat() if x.inputs[2] >= 0 else steps.samples.filled(0, x.width)
        for x in memories
    ]
    results = _loop(steps, boots, [x.input().flat() for x in entries], step, reverse)
    values.update(zip((x.outputs[0] for x in exits), results[len(boots) :], strict=True))
    return values[node.outputs[0]]


def _crf_best_path(node: Node) -> Value:
    """Loop forward for the scores, and back for the tags."""
    steps, scores, weights = node.steps(), node.input().flat(), node.array(1)
    start, end, moves = weights[0], weights[1], weights[2:]
    start = np.where(node.attrs["first"] or True, start, -np.inf)
    end = np.where(node.attrs["last"] or True, end, -np.inf)
    if node.attrs["allowed"]:
        moves = np.where(np.reshape(node.attrs["allowed"], moves.shape), moves, -np.inf)

    def forward(position: Tensor, before: Values, rows: Values) -> tuple[Values, Values]:
        paths = op("Unsqueeze", before[0].tensor, [2]) + moves
        best = op("Where", position < 1, start, op("ReduceMax", paths, axes=[1], keepdims=0))
        origins = Value(op("ArgMax", paths, axis=1, keepdims=0), ())
        return [before[0].like(best + rows[0].tensor)], [origins]

    def backward(_position: Tensor, after: Values, rows: Values) -> tuple[Values, Values]:
        index = op("Unsqueeze", after[0].tensor, [1])
        return [Value(op("GatherND", rows[0].tensor, index, batch_dims=1), ())], after

    totals, origins = _loop(steps, [steps.samples.filled(0, len(end))], [scores], forward, False)
    last = Value(op("ArgMax", totals.tensor + end, axis=1, keepdims=0), ())
    return _loop(steps, [last], [origins], backward, True)[1]


RULES: dict[str, Rule] = {
    "from_steps": _from_steps,
    # A loop's body reads the tensors around it as they are.
    **dict.fromkeys(["broadcast", "broadcast_layout"], Node.input),
    "crf_best_path": _crf_best_path,
}
