"""Finding the scan in a DynamicRNN, which programs and files hold as a loop over arrays."""

import dataclasses
from collections.abc import Sequence

from sampan.legacy.fluid._lowering.recurrent import Step
from sampan.legacy.fluid._operator import Operator
from sampan.legacy.fluid.framework import Block

# A scan keeps each sample's values with that sample, so these leave their input as it is.
_ORDERING = ("reorder_lod_tensor_by_rank", "shrink_rnn_memory")
# No plan runs these; the scan takes their place.
SCAN_PARTS = (
    "lod_rank_table",
    "max_sequence_len",
    "lod_tensor_to_array",
    "array_to_lod_tensor",
    *_ORDERING,
)


def _only(op: Operator, slot: str, is_output: bool = False) -> str:
    names = op.output(slot) if is_output else op.input(slot)
    return names[0] if len(names) == 1 else op.refuse(f"it needs one variable as {slot}")


def _as(kind: str, op: Operator, source: str) -> Operator:
    return dataclasses.replace(op, type=kind, inputs={"X": [source]}, attrs={})


def with_scans(block: Block, ops: Sequence[Operator]) -> list[Operator]:
    """Return a block's ops with a `scan` for each DynamicRNN. What it leaves over is never read."""
    result: list[Operator] = []
    writers: dict[str, Operator] = {}
    exits: dict[str, list[str]] = {}  # by array: the sequences that are made of it
    for op in ops:
        if op.type == "array_to_lod_tensor":
            exits.setdefault(_only(op, "X"), []).append(_only(op, "Out", True))
    done: set[str] = set()
    for op in ops:
        if op.type in _ORDERING:
            op = _as("assign", op, _only(op, "X"))
        elif op.type == "read_from_array" and (steps := _steps_in(_only(op, "X"), writers)):
            # A memory's first value is filled for as many samples as the first step has.
            op = _as("sample_lengths", op, steps)
        elif op.type == "while" and (counter := _step_counter(op, writers)):
            op = _scan(op, block.program.block(op.attrs["sub_block"]), counter, writers, exits)
            if not done.isdisjoint(op.output_arg_names):
                op.refuse("an earlier loop gives the same sequence")
            done.update(op.output_arg_names)
        elif op.type == "array_to_lod_tensor" and _only(op, "Out", True) in done:
            continue
        result.append(op)
        writers.update(dict.fromkeys(op.output_arg_names, op))
    return result


def _steps_in(array: str, writers: dict[str, Operator]) -> str | None:
    """Return the sequence whose steps an array holds, if it does."""
    op = writers.get(array)
    return _only(op, "X") if op and op.type == "lod_tensor_to_array" else None


def _step_counter(loop: Operator, writers: dict[str, Operator]) -> str | None:
    test = writers.get(_only(loop, "Condition"))
    limit = writers.get(_only(test, "Y")) if test and test.type == "less_than" else None
    return _only(test, "X") if test and limit and limit.type == "max_sequence_len" else None


def _scan(
    loop: Operator,
    body: Block,
    counter: str,
    writers: dict[str, Operator],
    exits: dict[str, list[str]],
) -> Operator:
    inputs: dict[str, str] = {}  # by their names in the step
    memories: dict[str, str] = {}  # likewise, their arrays
    written: dict[str, str] = {}  # by array
    ops = []
    for op in with_scans(body, body.ops):
        if op.type == "read_from_array" and op.input("I") == [counter]:
            array = _only(op, "X")
            steps = _steps_in(array, writers)
            (inputs if steps else memories)[_only(op, "Out", True)] = steps or array
        elif op.type == "write_to_array" and op.input("I") == [counter]:
            written[_only(op, "Out", True)] = _only(op, "X")
        elif op.output_arg_names not in ([counter], loop.input("Condition")):
            ops.append(op)
    firsts = []
    for array in memories.values():
        start = writers.get(array)
        if not (start and start.type == "write_to_array" and array in written):
            loop.refuse(f"the memory {array!r} needs a first value, and a call of update_memory")
        firsts.append(_only(start, "X"))
    updated = [written[array] for array in memories.values()]
    outputs = {name: source for array, source in written.items() for name in exits.get(array, ())}

    # The step keeps only what its results need.
    needed, kept = dict.fromkeys([*updated, *outputs.values()]), []
    for op in reversed(ops):
        results = op.output_arg_names
        if op.type != "batch_norm" and any(x in needed and x not in body.vars for x in results):
            op.not_covered("a write to an outer variable in the step of a DynamicRNN")
        if any(name in needed for name in results):
            kept.append(op)
            for name in results:
                needed.pop(name, None)
            needed |= dict.fromkeys(op.input_arg_names)
    outer = [name for name in needed if name not in inputs and name not in memories]
    step = Step(kept[::-1], list(inputs), list(memories), outer, updated, list(outputs.values()))
    return dataclasses.replace(
        loop,
        type="scan",
        inputs={"Inputs": list(inputs.values()), "Firsts": firsts, "Outer": outer},
        outputs={"Out": list(outputs)},
        attrs={"step": step},
    )


def moving_statistics(op: Operator) -> list[str]:
    """Return the variables that an op moves towards what it observes in the batch."""
    if op.type == "scan":
        return [name for inner in op.attrs["step"].ops for name in moving_statistics(inner)]
    measures = not (op.attrs.get("is_test") or op.attrs.get("use_global_stats"))
    return op.input("Mean") + op.input("Variance") if op.type == "batch_norm" and measures else []
