"""Export to ONNX: the engine's lowered graph becomes, op by op, a graph over padded tensors."""

import math
from collections.abc import Callable

from sampan import _core
from sampan._base.files import Path, path_name, replacing
from sampan._onnx import cells, elementwise, ids, images, rows, scan, sequences, transformer
from sampan._onnx.graph import Array, check_size, serialize, tensor
from sampan._onnx.interface import Interface, Record, data_type
from sampan._onnx.node import BATCH, ROWLESS, Lowered, Node
from sampan._onnx.value import Value

_FAMILIES = (cells, elementwise, ids, images, rows, scan, sequences, transformer)
_RULES = {name: rule for family in _FAMILIES for name, rule in family.RULES.items()}


def export(
    network: _core.Network, description: Record, value_of: Callable[[str], Array], path: Path
) -> None:
    """Write a network and its parameters as one ONNX file, whole or not at all."""
    target = path_name("Model.export_onnx", path)
    data = {x["name"]: x for x in description["layers"] if x["type"] == "data"}
    outputs = list(dict.fromkeys(description["outputs"]))
    types = {name: data_type(record) for name, record in data.items()}
    nodes, data_ids, parameters, results = _core.lower(network, outputs, types)
    # Translating takes several copies of the weights, so too many are refused before it.
    sizes = {x["name"]: 4 * math.prod(x["dims"]) for x in description["parameters"]}
    check_size(sum(sizes[name] for name in {name for name, _, _ in parameters}))

    graph, interface = Lowered(_RULES, [], {}, set()), Interface({*data, *outputs})
    graph.nodes += [Node(graph, *fields) for fields in nodes]
    graph.rowless.update(x.outputs[0] for x in graph.nodes if x.domain == ROWLESS)
    received = {name: interface.receive(record) for name, record in data.items()}
    graph.values.update({number: received[name] for name, number in data_ids.items()})
    for name, number, width in parameters:
        graph.values[number] = Value(tensor(value_of(name).reshape(-1, width)), (width,))
    graph.translate(BATCH)
    for name, number in zip(outputs, results, strict=True):
        interface.deliver(name, graph.values[number].flat())
    contents = serialize(interface.inputs, interface.outputs)
    with replacing(target) as stream:
        stream.write(contents)
