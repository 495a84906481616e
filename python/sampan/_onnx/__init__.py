"""Export to ONNX: a network description becomes a graph over padded tensors."""

from collections.abc import Callable

from sampan._base.files import Path, path_name, replacing
from sampan._onnx import dense, groups, images, recurrent, rows, sequences, tagging
from sampan._onnx.graph import Array, Graph
from sampan._onnx.interface import deliver, receive
from sampan._onnx.layer import Layer, Record, Translation

_RULES = {
    "data": receive,
    **dense.RULES,
    **groups.RULES,
    **images.RULES,
    **recurrent.RULES,
    **rows.RULES,
    **sequences.RULES,
    **tagging.RULES,
}


def export(description: Record, value_of: Callable[[str], Array], path: Path) -> None:
    """Write a network and its parameters as one ONNX file, whole or not at all."""
    target = path_name("Model.export_onnx", path)
    translation = Translation(Graph(), _RULES, value_of)
    records = {record["name"]: record for record in description["layers"]}
    # The layers' own names come first, so that no derived name takes one of them.
    translation.graph.reserve([*description["inputs"], *description["outputs"]])
    translation.run(description["layers"])
    for name in dict.fromkeys(description["outputs"]):
        layer = Layer(translation, records.get(name, {"name": name, "type": "step"}))
        if name not in records:
            layer.refuse("it is inside a step; return it from the step")
        deliver(layer, translation.values[name])
    data = translation.graph.serialize()
    with replacing(target) as stream:
        stream.write(data)
