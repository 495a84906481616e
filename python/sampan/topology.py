"""The part of a network that some outputs need."""

import io
import json
from collections.abc import Callable, Mapping, Sequence
from typing import IO, Any

from sampan import _core
from sampan._errors import FormatError
from sampan._graph.call import Call
from sampan._graph.describe import Network
from sampan._graph.display import route
from sampan._graph.layer import DATA_KINDS, Evaluator, Layer
from sampan._graph.summary import LayerConfig, ModelConfig, with_version
from sampan.data_type import InputType

__all__ = ["Topology"]

_Nodes = Layer | Evaluator | Sequence[Layer | Evaluator]
# The settings of a parameter that an optimizer has too, with their names there.
_OPTIMIZER_KEYS = {
    "decay_rate": "l2_rate",
    "gradient_clipping_threshold": "gradient_clipping_threshold",
    "momentum": "momentum",
}


def _split(call: Call, argument: str, nodes: object) -> tuple[list[Layer], list[Layer]]:
    """Return the layers among `nodes`, and the inputs of the evaluators among them."""
    layers, evaluated = [], []
    for node in nodes if isinstance(nodes, list | tuple) else [nodes]:
        if isinstance(node, Evaluator):
            evaluated += node.parents
        elif isinstance(node, Layer):
            layers.append(call.layer(argument, node))
        else:
            raise call.wrong_type(argument, node, "a layer or a list of layers")
    return layers, evaluated


class Topology:
    """The given layers and all that they depend on, with the evaluators that read only those.

    Args:
        layers: The outputs: a layer or a list.
        extra_layers: Layers or evaluators to compute as well, though they are not outputs.

    Raises:
        ModelError: Two of the layers have one name, or a shared parameter has two shapes.
    """

    def __init__(self, layers: _Nodes, extra_layers: _Nodes | None = None) -> None:
        call = Call("Topology")
        outputs, evaluated = _split(call, "layers", layers)
        extra, more = _split(call, "extra_layers", [] if extra_layers is None else extra_layers)
        if not outputs:
            raise call.error("layers holds no layer, but a model needs an output")
        network = Network(outputs, [*extra, *evaluated, *more])
        inputs = [layer for layer in network.layers.values() if layer._record["type"] == "data"]
        self._hold(network.description(), network, inputs)

    def __repr__(self) -> str:
        return f"<Topology {route(self._description())}>"

    def proto(self) -> ModelConfig:
        """Return the model's structure, to print or to inspect."""
        return ModelConfig(self._json)

    def data_type(self) -> list[tuple[str, InputType]]:
        """Return the name and type of each data layer, in default feeding order."""
        return [(layer.name, layer.data_type) for layer in self._inputs if layer.data_type]

    def data_layers(self) -> dict[str, Layer]:
        """Return the data layers by name, in default feeding order."""
        return {layer.name: layer for layer in self._inputs}

    def get_layer(self, name: str) -> Layer | None:
        """Return this model's layer with that full name, or None."""
        return self._layers.get(name)

    def get_layer_proto(self, name: str) -> LayerConfig | None:
        """Return the entry of `proto().layers` with that full name, or None."""
        return next((layer for layer in self.proto().layers if layer.name == name), None)

    def use_sparse_updater(self) -> bool:
        """Return whether any parameter has `sparse_update`."""
        return any(record.get("sparse_update") for record in self._description()["parameters"])

    def serialize_for_inference(self, stream: IO[Any]) -> None:
        """Write the structure and input types, without values, for `Inference(fileobj=)`."""
        data = with_version(self._description())
        stream.write(data.decode() if isinstance(stream, io.TextIOBase) else data)

    def _proto_under(self, optimizer: Mapping[str, Any]) -> ModelConfig:
        """Return `proto()`, with an optimizer's settings for the parameters that give none."""
        description = self._description()
        for record in description["parameters"]:
            for own, shared in _OPTIMIZER_KEYS.items():
                if record.get(own) is None and shared in optimizer:
                    record[own] = optimizer[shared]
        return ModelConfig(json.dumps(description))

    def _description(self) -> dict[str, Any]:
        """Return a fresh copy of the description."""
        description: dict[str, Any] = json.loads(self._json)
        return description

    def _initializers(self) -> dict[str, Callable[[str], Any]]:
        """Return the `initializer` of each parameter that has one."""
        return dict(self._functions)

    def _hold(self, description: dict[str, Any], network: Network, inputs: list[Layer]) -> None:
        self._json = json.dumps(description)
        self._layers = network.layers
        self._functions = network.initializers()
        self._inputs = inputs

    @classmethod
    def _of(cls, description: dict[str, Any], network: Network, inputs: list[Layer]) -> "Topology":
        """Return the topology of a network whose description was adjusted."""
        topology = cls.__new__(cls)
        topology._hold(description, network, inputs)
        return topology

    @classmethod
    def _load(cls, serialized: bytes | str) -> "Topology":
        """Rebuild a topology from its description; of the layer objects, only the data layers."""
        topology = cls.__new__(cls)
        try:
            description = json.loads(serialized)
            _core.check_model(json.dumps(description))
            description.pop("version", None)
            description.setdefault("parameters", [])
            topology._json = json.dumps(description)
            records = {record["name"]: record for record in description["layers"]}
            topology._inputs = [_data_layer(records[name]) for name in description["inputs"]]
            topology.proto()  # reads the parameters' settings
        except (ValueError, LookupError, TypeError, AttributeError, RecursionError) as error:
            raise FormatError(
                "this is damaged, or is not a topology written by Sampan's "
                f"Topology.serialize_for_inference ({type(error).__name__}: {error})"
            ) from error
        topology._layers = topology.data_layers()
        topology._functions = {}
        return topology


def _data_layer(record: dict[str, Any]) -> Layer:
    layer = Layer("data", record["name"], record.get("where") or "", None)
    layer.size = record["size"]
    attrs = record.get("attrs") or {}
    if attrs.get("kind") is not None:
        kind = DATA_KINDS.index(attrs["kind"])
        layer.data_type = InputType(layer.size, attrs.get("level") or 0, kind)
    return layer
