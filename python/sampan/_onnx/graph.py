"""An ONNX graph under construction. Whatever no output needs is dropped when it is written."""

import itertools
from collections.abc import Callable, Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from sampan._base.extras import require
from sampan._errors import ModelError
from sampan._version import __version__

Array = NDArray[Any]

OPSET = 17
IR_VERSION = 8  # the oldest that has this opset
MAX_BYTES = 2**31 - 1  # of a Protocol Buffers message

# Element types, as TensorProto numbers them.
FLOAT, INT32, INT64, BOOL = 1, 6, 7, 9


class Tensor(NamedTuple):
    """An input or output of a graph."""

    name: str
    element: int = FLOAT
    shape: Sequence[int | str] | None = None


class _Node(NamedTuple):
    proto: Any
    reads: set[str]  # with what its body reads from outside


class Graph:
    """Nodes, constants, inputs and outputs. Tensors are known by their names."""

    def __init__(self) -> None:
        self._onnx = require("onnx", "onnx", "Model.export_onnx")
        self._nodes: list[_Node] = []
        self._constants: dict[str, Array] = {}
        self._names: set[str] = set()
        self._numbers = itertools.count()
        self.place = ""  # the layer that new tensors are named after
        self.inputs: list[Tensor] = []
        self.outputs: list[Tensor] = []

    def reserve(self, names: Iterable[str]) -> None:
        """Keep names for the caller's use."""
        self._names.update(names)

    def unique(self, name: str) -> str:
        """Take a name, with underscores after it if it is in use."""
        while name in self._names:
            name += "_"
        self._names.add(name)
        return name

    def constant(self, values: ArrayLike) -> str:
        """Store an array as float32, int64 or bool."""
        array = np.asarray(values)
        name = self._fresh("constant")
        element = {"f": np.float32, "b": np.bool_}.get(array.dtype.kind, np.int64)
        self._constants[name] = array.astype(element, copy=False)
        return name

    def array(self, constant: str) -> Array:
        """Return the numbers of a constant."""
        return self._constants[constant]

    def op(self, kind: str, *inputs: ArrayLike, **attributes: Any) -> str:
        """Add a node of one output. An input that is not a name becomes a constant."""
        names = [x if isinstance(x, str) else self.constant(x) for x in inputs]
        return self._add(kind, names, [self._fresh(kind)], attributes)[0]

    def output(self, source: str, tensor: Tensor) -> None:
        """Make `source` an output of the model."""
        self._add("Identity", [source], [tensor.name], {})
        self.outputs.append(tensor)

    def scan(
        self,
        states: Sequence[Tensor],
        inputs: Sequence[Tensor],
        step: Callable[[list[str], list[str]], tuple[list[str], list[Tensor]]],
        reverse: bool = False,
    ) -> tuple[list[str], list[str]]:
        """Loop over the first axis of `inputs`; return the last states and the stacked outputs.

        `step` turns states and a slice of each input into new states and outputs.
        """
        outer, self._nodes = self._nodes, []
        arguments = [Tensor(self._fresh("step"), x.element) for x in (*states, *inputs)]
        names = [x.name for x in arguments]
        after, outputs = step(names[: len(states)], names[len(states) :])
        results = [
            Tensor(self.op("Identity", x.name), x.element)
            for x in (*map(Tensor, after, [state.element for state in states]), *outputs)
        ]
        body, reads = self._graph(self._fresh("body"), arguments, results)
        self._nodes = outer
        attributes = {"body": body, "num_scan_inputs": len(inputs)}
        if reverse:
            attributes["scan_input_directions"] = [1] * len(inputs)
            attributes["scan_output_directions"] = [1] * len(outputs)
        given = [x.name for x in (*states, *inputs)]
        names = self._add("Scan", given, [self._fresh("Scan") for _ in results], attributes)
        self._nodes[-1].reads.update(reads)
        return names[: len(states)], names[len(states) :]

    def serialize(self) -> bytes:
        """Return the model's file."""
        graph, reads = self._graph("sampan", self.inputs, self.outputs)
        helper = self._onnx.helper
        model = helper.make_model(
            graph,
            ir_version=IR_VERSION,
            opset_imports=[helper.make_opsetid("", OPSET)],
            producer_name="sampan",
            producer_version=__version__,
        )
        used = {name: array for name, array in self._constants.items() if name in reads}
        header = 128  # more than a tensor's shape and tags take
        size = model.ByteSize() + sum(a.nbytes + len(n.encode()) + header for n, a in used.items())
        if size > MAX_BYTES:
            raise ModelError(
                f"Model.export_onnx: the model needs {size:,} bytes, "
                f"but an ONNX file holds at most {MAX_BYTES:,}"
            )
        for name, array in used.items():
            model.graph.initializer.append(self._onnx.numpy_helper.from_array(array, name))
        data: bytes = model.SerializeToString()
        return data

    def _fresh(self, kind: str) -> str:
        return self.unique(f"{self.place}/{kind}_{next(self._numbers)}")

    def _add(
        self, kind: str, inputs: list[str], outputs: list[str], attributes: dict[str, Any]
    ) -> list[str]:
        proto = self._onnx.helper.make_node(kind, inputs, outputs, outputs[0], **attributes)
        self._nodes.append(_Node(proto, set(inputs)))
        return outputs

    def _graph(
        self, name: str, inputs: Sequence[Tensor], outputs: Sequence[Tensor]
    ) -> tuple[Any, set[str]]:
        """Return a graph of the nodes that the outputs need, and the names that it reads."""
        reads = {x.name for x in outputs}
        kept = []
        for node in reversed(self._nodes):
            if not reads.isdisjoint(node.proto.output):
                kept.append(node.proto)
                reads |= node.reads
        helper = self._onnx.helper
        ends = [[helper.make_tensor_value_info(*x) for x in side] for side in (inputs, outputs)]
        return helper.make_graph(kept[::-1], name, *ends), reads
