"""Cutting a program down to what gives some variables."""

import dataclasses
from collections.abc import Collection, Iterable

from sampan.legacy.fluid._operator import Operator
from sampan.legacy.fluid._run.plan import CONTROL_OPS, outer_variables
from sampan.legacy.fluid.framework import Block, Program


def _uses(block: Block, op: Operator) -> tuple[list[str], list[str]]:
    """Return what an op reads, or may leave as it was, and what it writes."""
    reads, writes = op.input_arg_names, op.output_arg_names
    if op.type in CONTROL_OPS:
        used, writes = outer_variables(block.program.block(op.attrs["sub_block"]))
        return reads + used, writes
    if op.type == "batch_norm":
        return reads, op.output("Y")
    return (reads + writes if op.type == "write_to_array" else reads), writes


def pruned(
    program: Program, given: Collection[str], wanted: Iterable[str]
) -> tuple[Program, list[str]]:
    """Return a copy with the ops between these variables, and the others that it needs first."""
    top, needed = program.global_block(), dict.fromkeys(x for x in wanted if x not in given)
    kept = []
    for op in reversed(top.ops):
        reads, writes = _uses(top, op)
        if op.type not in ("feed", "fetch") and any(name in needed for name in writes):
            kept.append(op)
            for name in writes:
                needed.pop(name, None)
            needed |= dict.fromkeys(name for name in reads if name not in given)
    result = Program()
    result.random_seed = program.random_seed

    def copy(source: Block, ops: Iterable[Operator], target: Block) -> None:
        for op in ops:
            if op.type in CONTROL_OPS:
                body = program.block(op.attrs["sub_block"])
                with result.inner_block() as inner:
                    for var in body.vars.values():
                        inner.add(var)
                    copy(body, body.ops, inner)
                op = dataclasses.replace(op, attrs=op.attrs | {"sub_block": inner.idx})
            target.ops.append(op)
            for var in map(source.var, op.input_arg_names + op.output_arg_names):
                if var.block is top:
                    result.global_block().add(var)

    for name in [*given, *needed]:
        result.global_block().add(top.var(name))
    copy(top, kept[::-1], result.global_block())
    return result, list(needed)
