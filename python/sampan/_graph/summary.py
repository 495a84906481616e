"""A description as an object with attributes, which is how classic programs read it."""

import json
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from sampan._errors import without_controls
from sampan._formats.parameter_config import ParameterConfig
from sampan._graph.display import nested

_FORMAT_VERSION = 2


def with_version(description: Mapping[str, Any]) -> bytes:
    """Return a description to be stored outside a model file, so with a version of its own."""
    return json.dumps({**description, "version": _FORMAT_VERSION}, default=repr).encode()


@dataclass(frozen=True)
class LayerConfig:
    """One layer: its full name, kind and size, the layers it reads and its activation."""

    name: str
    type: str
    size: int
    input_layer_names: list[str]
    active_type: str


class ModelConfig:
    """A model's structure. Printing it lists the layers and parameters.

    Attributes:
        layers: Each has `name`, `type` and `size`. The layers of a step follow their group.
        parameters: Each has `name`, `size`, `dims`, and its settings, such as `decay_rate`.
        input_layer_names: The data layers, in default feeding order.
        output_layer_names: The outputs, in the order requested.
    """

    def __init__(self, serialized: str) -> None:
        self._serialized = serialized
        description = json.loads(serialized)
        self.layers = [
            LayerConfig(
                record["name"],
                record["type"],
                record.get("size") or 0,
                record.get("inputs") or [],
                record.get("act") or "linear",
            )
            for _, record in nested(description["layers"])
        ]
        self.parameters = [
            ParameterConfig.from_description(record)
            for record in description.get("parameters") or []
        ]
        self.input_layer_names: list[str] = description["inputs"]
        self.output_layer_names: list[str] = description["outputs"]

    def SerializeToString(self) -> bytes:  # noqa: N802
        """Return the whole description as JSON."""
        return with_version(json.loads(self._serialized))

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, ModelConfig):
            return NotImplemented
        return self._serialized == other._serialized

    def __hash__(self) -> int:
        return hash(self._serialized)

    def __repr__(self) -> str:
        lines = ["layers:"]
        for layer in self.layers:
            act = "" if layer.active_type == "linear" else f", {layer.active_type}"
            inputs = ", ".join(layer.input_layer_names)
            lines.append(f"  {layer.name} = {layer.type}({inputs}): size {layer.size}{act}")
        lines.append("parameters:")
        lines += [f"  {parameter.name}: {tuple(parameter.dims)}" for parameter in self.parameters]
        lines.append(f"inputs: {', '.join(self.input_layer_names)}")
        lines.append(f"outputs: {', '.join(self.output_layer_names)}")
        return without_controls("\n".join(lines))
