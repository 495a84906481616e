"""Finding layers, and the structure that they form."""

from collections.abc import Sequence

from sampan._base.checks import Checks
from sampan._graph import names
from sampan._graph.layer import Evaluator, Layer
from sampan._graph.summary import ModelConfig
from sampan.topology import Topology


def get_layer(name: str) -> Layer | None:
    """Return the newest layer with this full name, or None.

    A layer with an automatic name is found only while the program holds it or a layer built on it.
    """
    return names.find(Checks("get_layer").text("name", name))


def parse_network(
    output_layers: Layer | Sequence[Layer],
    extra_layers: Layer | Evaluator | Sequence[Layer | Evaluator] | None = None,
) -> ModelConfig:
    """Return the structure of the model with these outputs, to print or to inspect."""
    return Topology(output_layers, extra_layers).proto()
