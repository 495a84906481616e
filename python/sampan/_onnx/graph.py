"""ONNX tensors as expressions. A file gets only those that its outputs need."""

import hashlib
import itertools
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from sampan._base.extras import require
from sampan._errors import ModelError
from sampan._version import __version__

Array = NDArray[Any]

OPSET = 17
IR_VERSION = 8  # the oldest that has this opset
MAX_BYTES = 2**31 - 1  # of a Protocol Buffers message

# Element types, as TensorProto numbers them.
FLOAT, INT32, INT64, BOOL = 1, 6, 7, 9

# Constants that are only rearranged stay constants, since many operators need their weights so.
_REARRANGEMENTS: dict[str, Callable[..., Array]] = {
    "Concat": lambda *parts, axis: np.concatenate(parts, axis),
    "Gather": lambda x, index, axis=0: x.take(index, axis),
    "Reshape": lambda x, shape: x.reshape([n or x.shape[i] for i, n in enumerate(shape)]),
    "Slice": lambda x, start, end, axis: x.take(range(*start, *end), *axis),
    "Transpose": lambda x: x.T,
}


def _operator(kind: str) -> Callable[["Tensor", Any], "Tensor"]:
    return lambda a, b: op(kind, a, b)


@dataclass(eq=False, repr=False)
class Tensor:
    """An operator's output. Without a kind it is a constant, an input, or one of some results."""

    kind: str = ""
    inputs: Sequence["Tensor | None"] = ()
    attributes: dict[str, Any] = field(default_factory=dict)
    array: Array | None = None
    captured: Sequence["Tensor"] = ()  # what a Scan's body reads from outside
    results: Sequence["Tensor"] = ()  # of an operator that has several
    number: int = field(default_factory=itertools.count().__next__)

    __add__, __sub__, __mul__ = _operator("Add"), _operator("Sub"), _operator("Mul")
    __truediv__, __pow__, __matmul__ = _operator("Div"), _operator("Pow"), _operator("MatMul")
    __lt__, __gt__, __ge__ = _operator("Less"), _operator("Greater"), _operator("GreaterOrEqual")
    __and__, __or__ = _operator("And"), _operator("Or")

    @property
    def reads(self) -> list["Tensor"]:
        """All that must be computed before it."""
        return [*filter(None, self.inputs), *self.captured]


class Port(NamedTuple):
    """An input or output of a graph."""

    tensor: Tensor
    element: int
    shape: Sequence[int | str] | None = None


def tensor(x: Any) -> Tensor:
    """Return a tensor as it is, and numbers as a constant of float32 or int64."""
    if isinstance(x, Tensor):
        return x
    array = np.asarray(x)
    return Tensor(array=np.asarray(array, np.float32 if array.dtype.kind == "f" else np.int64))


def op(kind: str, *inputs: Any, **attributes: Any) -> Tensor:
    """Apply an operator to tensors and numbers. None stands for an input that is left out."""
    tensors = [None if x is None else tensor(x) for x in inputs]
    arrays = [x.array for x in tensors if x and x.array is not None]
    if kind in _REARRANGEMENTS and len(arrays) == len(tensors):
        return Tensor(array=_REARRANGEMENTS[kind](*arrays, **attributes))
    return Tensor(kind, tensors, attributes)


def scan(given: list[Tensor], inputs: list[Port], outputs: list[Port], **more: Any) -> list[Tensor]:
    """Return the results of a Scan. What does not depend on the body's inputs stays outside it."""
    outputs = [x._replace(tensor=op("Identity", x.tensor)) for x in outputs]
    needed, inside = _needed(outputs), {x.tensor for x in (*inputs, *outputs)}
    for x in needed:
        if not inside.isdisjoint(x.reads):
            inside.add(x)
    body = [x for x in needed if x in inside]
    captured = [read for x in body for read in x.reads if read not in inside]
    loop = Tensor("Scan", given, {"body": (body, inputs, outputs), **more}, captured=captured)
    loop.results = [Tensor(inputs=[loop]) for _ in outputs]
    return list(loop.results)


def unique(name: str, taken: set[str]) -> str:
    """Take a name, with underscores after it if it is in use."""
    while name in taken:
        name += "_"
    taken.add(name)
    return name


def check_size(size: int) -> None:
    """Refuse a model of more bytes than a file can hold."""
    if size > MAX_BYTES:
        raise ModelError(
            f"Model.export_onnx: the model needs {size:,} bytes, "
            f"but an ONNX file holds at most {MAX_BYTES:,}"
        )


def serialize(inputs: dict[str, Port], outputs: dict[str, Port]) -> bytes:
    """Return the file of a model. Equal constants are stored once."""
    onnx = require("onnx", "onnx", "Model.export_onnx")
    ends = {name: x._replace(tensor=op("Identity", x.tensor)) for name, x in outputs.items()}
    names: dict[object, str] = {x.tensor: name for name, x in (inputs | ends).items()}
    helper, taken, constants = onnx.helper, set(names.values()), {}

    def name_of(x: Tensor | None) -> str:
        if x is None or x in names:
            return names.get(x, "")
        names[x] = unique(f"{x.kind or 'tensor'}_{len(names)}", taken)
        if x.array is not None:
            content = (x.array.dtype, x.array.shape, hashlib.sha256(x.array.ravel().data).digest())
            names[x] = names.setdefault(content, names[x])
            constants[names[x]] = x.array
        return names[x]

    def node_of(x: Tensor) -> Any:
        settings = {k: graph_of(*v) if k == "body" else v for k, v in x.attributes.items()}
        reads, results = (list(map(name_of, side)) for side in (x.inputs, x.results or [x]))
        return helper.make_node(x.kind, reads, results, name_of(x), **settings)

    def graph_of(tensors: list[Tensor], *sides: Sequence[Port]) -> Any:
        ports = ([helper.make_tensor_value_info(name_of(x[0]), *x[1:]) for x in s] for s in sides)
        return helper.make_graph([node_of(x) for x in tensors if x.kind], "sampan", *ports)

    model = helper.make_model(
        graph_of(_needed([*ends.values()]), [*inputs.values()], [*ends.values()]),
        ir_version=IR_VERSION,
        opset_imports=[helper.make_opsetid("", OPSET)],
        producer_name="sampan",
        producer_version=__version__,
    )
    header = 128  # more than a tensor's name, shape and tags take
    check_size(model.ByteSize() + sum(x.nbytes + header for x in constants.values()))
    model.graph.initializer.extend(onnx.numpy_helper.from_array(x, n) for n, x in constants.items())
    return bytes(model.SerializeToString())


def _needed(outputs: list[Port]) -> list[Tensor]:
    """Return the outputs and all that they read, oldest first."""
    found, pending = set(), [x.tensor for x in outputs]
    while pending:
        if (x := pending.pop()) not in found:
            found.add(x)
            pending += x.reads
    return sorted(found, key=lambda x: x.number)
