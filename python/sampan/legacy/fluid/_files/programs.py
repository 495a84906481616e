"""The file `__model__`, a ProgramDesc. Damage raises ValueError."""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from sampan._errors import ModelNotImplementedError
from sampan.legacy.fluid._files import records
from sampan.legacy.fluid._files.messages import Message, encoded
from sampan.legacy.fluid._lowering.builder import LARGEST_CONSTANT
from sampan.legacy.fluid._lowering.rules import RULES
from sampan.legacy.fluid._lowering.updates import UPDATE_OPS
from sampan.legacy.fluid._operator import Operator, Slots
from sampan.legacy.fluid._run.host_ops import HOST_OPS
from sampan.legacy.fluid._run.plan import CONTROL_OPS, Plan, outer_variables, with_all_uses
from sampan.legacy.fluid._run.scans import SCAN_PARTS
from sampan.legacy.fluid._types import VarType, numpy_type
from sampan.legacy.fluid.framework import Block, Program, Variable

MOST_OPS, DEEPEST_BLOCK, LONGEST_NAME = 20_000, 8, 1000

_VERSION = 1008005
_PORTS = {"feed": VarType.FEED_MINIBATCH, "fetch": VarType.FETCH_LIST}
# The last four are Sampan's own, and some of them have Python objects as attributes.
_NOT_IN_FILES = {*UPDATE_OPS, "average_window", "callback", "sample_lengths", "scan"}
_FILE_OPS = {*RULES, *HOST_OPS, *CONTROL_OPS, *SCAN_PARTS, *_PORTS} - _NOT_IN_FILES
# The attributes that decide how much memory an op takes.
_SIZES = (
    "shape",
    "depth",
    "expand_times",
    "new_dim",
    "maxlen",
    "padded_length",
    "contextLength",
    "contextStart",
    "kernels",
    "ksize",
    "paddings",
    "strides",
    "dilations",
    "num_chunk_types",
)
_TENSOR_FIELDS = {VarType.LOD_TENSOR: 3, VarType.LOD_TENSOR_ARRAY: 4}


class _Kind(NamedTuple):
    field: int
    read: Callable[[Message, int], list[Any]]
    is_list: bool


def _booleans(message: Message, number: int) -> list[bool]:
    return list(map(bool, message.integers(number)))


_INT, _FLOAT, _STRING, _BOOL, _BLOCK, _LONG = 0, 1, 2, 6, 8, 9
_LIST_OF = {_INT: 3, _FLOAT: 4, _STRING: 5, _BOOL: 7, _LONG: 11}
_KINDS = {
    _INT: _Kind(3, Message.integers, False),
    _FLOAT: _Kind(4, Message.floats, False),
    _STRING: _Kind(5, Message.texts, False),
    _BOOL: _Kind(10, _booleans, False),
    _BLOCK: _Kind(12, Message.integers, False),
    _LONG: _Kind(13, Message.integers, False),
    _LIST_OF[_INT]: _Kind(6, Message.integers, True),
    _LIST_OF[_FLOAT]: _Kind(7, Message.floats, True),
    _LIST_OF[_STRING]: _Kind(8, Message.texts, True),
    _LIST_OF[_BOOL]: _Kind(11, _booleans, True),
    _LIST_OF[_LONG]: _Kind(15, Message.integers, True),
}


class SavedModel(NamedTuple):
    """A program, with the names of what it is fed and of what it gives."""

    program: Program
    feeds: list[str]
    targets: list[str]


def encode_model(model: SavedModel) -> bytes:
    """Return the file's contents."""
    program = model.program.clone()
    top = program.global_block()
    for name, kind in _PORTS.items():
        if top.has_var(name):
            raise ModelNotImplementedError(f"a saved model cannot have a variable named {name!r}")
        top.create_var(name, type=kind, persistable=True)
    top.ops = [
        *(
            Operator("feed", {"X": ["feed"]}, {"Out": [x]}, {"col": i})
            for i, x in enumerate(model.feeds)
        ),
        *top.ops,
        *(
            Operator("fetch", {"X": [x]}, {"Out": ["fetch"]}, {"col": i})
            for i, x in enumerate(model.targets)
        ),
    ]
    blocks = [
        encoded(
            (1, block.idx),
            (2, block.parent_idx),
            (3, list(map(_encode_variable, block.vars.values()))),
            (4, list(map(_encode_op, block.ops))),
        )
        for block in program.blocks
    ]
    return encoded((1, blocks), (4, encoded((1, _VERSION))))


def _encode_variable(var: Variable) -> bytes:
    tensor = encoded(
        (1, records.encode_description(numpy_type(var.dtype), var.shape)), (2, var.lod_level)
    )
    fields = [(_TENSOR_FIELDS[var.type], tensor)] if var.type in _TENSOR_FIELDS else []
    return encoded(
        (1, var.name), (2, encoded((1, int(var.type)), *fields)), (3, bool(var.persistable))
    )


def _encode_op(op: Operator) -> bytes:
    if op.type not in _FILE_OPS:
        op.not_covered("a saved model with this op, which is part of a reader or of training")
    inputs, outputs = (
        [encoded((1, x), (2, slots[x])) for x in slots] for slots in (op.inputs, op.outputs)
    )
    attrs = [_encode_attribute(name, value) for name, value in op.attrs.items()]
    return encoded((1, inputs), (2, outputs), (3, op.type), (4, attrs))


def _encode_attribute(name: str, value: Any) -> bytes:
    array = np.asarray(value)
    kind = {"b": _BOOL, "U": _STRING, "f": _FLOAT if array.size else _INT}.get(
        array.dtype.kind, _INT
    )
    if kind == _FLOAT:
        with np.errstate(over="ignore"):
            array = array.astype(np.float32)
    elif name == "sub_block":
        kind = _BLOCK
    elif kind == _INT and (
        name in ("padding_idx", "int64_values") or (array != array.astype(np.int32)).any()
    ):
        kind = _LONG
    kind = _LIST_OF[kind] if array.ndim else kind
    return encoded((1, name), (2, kind), (_KINDS[kind].field, array.tolist()))


def decode_model(contents: bytes) -> SavedModel:
    """Return a program that has only known ops, with all their inputs and attributes in order."""
    program, blocks, count = Program(), Message(contents).messages(1), 0
    if not blocks:
        raise ValueError("it holds no program")
    program.blocks, depths = [], {-1: -1}
    for index, message in enumerate(blocks):
        parent = message.integer(2)
        if message.integer(1) != index or parent not in depths or (parent < 0) != (index == 0):
            raise ValueError(f"block {index} has the wrong number or parent")
        depths[index] = depths[parent] + 1
        if depths[index] > DEEPEST_BLOCK:
            raise ValueError(f"its blocks are nested more than {DEEPEST_BLOCK} deep")
        block = Block(program, index, parent)
        program.blocks.append(block)
        ops = message.messages(4)
        if (count := count + len(ops)) > MOST_OPS:
            raise ValueError(f"it has more than {MOST_OPS:,} ops")
        for variable in message.messages(3):
            _declare(block, variable)
        block.ops = list(map(_decode_op, ops))
    top = program.global_block()
    _check_block(top, set())
    feeds, targets = _ports(top, "feed"), _ports(top, "fetch")
    if not targets or len(set(feeds)) < len(feeds):
        raise ValueError("it is no inference model, which has different feeds and some targets")
    for name in feeds:
        top.var(name).is_data = True
    top.ops = [op for op in top.ops if op.type not in _PORTS]
    top.vars = {name: var for name, var in top.vars.items() if var.type not in _PORTS.values()}
    program.compiled[tuple(targets)] = Plan(top, top.ops, targets)
    return SavedModel(program, feeds, targets)


def _declare(block: Block, message: Message) -> None:
    name, kind = message.text(1), message.message(2)
    if not 0 < len(name) <= LONGEST_NAME or "\0" in name or block.has_var(name):
        raise ValueError(f"the variable {name!r:.80} is declared twice, or its name is not valid")
    settings: dict[str, Any] = {
        "type": VarType(kind.integer(1)),
        "persistable": bool(message.integer(3, 0)),
    }
    if (field := _TENSOR_FIELDS.get(settings["type"], 0)) in kind:
        tensor = kind.message(field)
        dtype, shape = records.decode_description(tensor.message(1))
        settings |= {"dtype": dtype, "shape": shape, "lod_level": max(tensor.integer(2, 0), 0)}
    block.create_var(name, **settings)


def _decode_op(message: Message) -> Operator:
    def slots(number: int) -> Slots:
        found = {slot.text(1): slot.texts(2) for slot in message.messages(number)}
        return {slot: names for slot, names in found.items() if names}

    op = Operator(message.text(3), slots(1), slots(2))
    if op.type not in _FILE_OPS:
        op.not_covered("this op")
    for attribute in message.messages(4):
        name, kind = attribute.text(1), _KINDS.get(attribute.integer(2))
        if kind is None:
            op.refuse(f"its attribute {name!r:.80} is of an unknown kind")
        if name != "op_callstack":
            values = kind.read(attribute, kind.field)
            if not (values or kind.is_list):
                op.refuse(f"its attribute {name!r:.80} has no value")
            # Early in 2018, a reduction had only one axis.
            op.attrs[name] = values if kind.is_list or name == "dim" else values[-1]
    return op


def _check_block(block: Block, entered: set[int]) -> None:
    for op in block.ops:
        for name in op.input_arg_names + op.output_arg_names:
            if block.find_var(name) is None:
                op.refuse(f"it uses {name!r:.80}, which is not declared")
        inputs = [] if op.type == "feed" else op.input_arg_names
        outputs = [] if op.type == "fetch" else op.output_arg_names
        for name in inputs + outputs:
            if block.var(name).type in _PORTS.values():
                op.refuse(
                    f"it uses {name!r:.80}, which is no tensor but a list of feeds or targets"
                )
        for name in _SIZES:
            sizes = op.attrs.get(name, [])
            sizes = sizes if isinstance(sizes, list) else [sizes]
            if len(sizes) > 16 or not all(
                type(n) is int and abs(n) <= LARGEST_CONSTANT for n in sizes
            ):
                op.refuse(
                    f"its {name} is {sizes!r:.80}, but must be sizes up to {LARGEST_CONSTANT:,}"
                )
        if (
            not op.inputs
            and math.prod(np.atleast_1d(op.attrs.get("shape", 1)).tolist()) > LARGEST_CONSTANT
        ):
            op.refuse(f"it would make more than {LARGEST_CONSTANT:,} constants")
        if op.type in CONTROL_OPS:
            _check_body(block, op, entered)
        elif op.type in _PORTS and block.idx > 0:
            op.refuse("it is inside a block")
        elif op.type == "lod_rank_table" and op.attrs.get("level"):
            op.not_covered("it at another level than 0")
        elif definition := RULES.get(op.type) or HOST_OPS.get(op.type):
            definition.bind(with_all_uses(block, op))


def _check_body(block: Block, op: Operator, entered: set[int]) -> None:
    index, blocks = op.attrs.get("sub_block"), block.program.blocks
    is_own = (
        type(index) is int and 0 < index < len(blocks) and blocks[index].parent_idx == block.idx
    )
    if not is_own or index in entered:
        op.refuse(f"its block, {index!r:.80}, is not its own")
    entered.add(op.attrs["sub_block"])
    body = blocks[op.attrs["sub_block"]]
    _check_block(body, entered)
    if op.type == "while" and not set(op.input("Condition")) & set(outer_variables(body)[1]):
        op.refuse("its block never writes its condition, so it could not end")


def _ports(block: Block, kind: str) -> list[str]:
    """Return the variables of the ops `feed` or `fetch`, by column."""
    ops = [op for op in block.ops if op.type == kind]
    names = {
        op.attrs.get("col"): op.output("Out") if kind == "feed" else op.input("X") for op in ops
    }
    if set(names) != set(range(len(ops))) or any(len(x) != 1 for x in names.values()):
        raise ValueError(f"its {kind} ops do not have one variable for each column")
    return [names[column][0] for column in range(len(ops))]
