"""The functions of `sampan.networks`, and those that order a config's inputs and outputs."""

from collections.abc import Sequence

from sampan import networks
from sampan._graph.call import Call
from sampan._graph.layer import Layer
from sampan.legacy._config import state
from sampan.legacy._config.network import data_layers_of

globals().update({name: getattr(networks, name) for name in networks.__all__})
__all__ = ["inputs", "outputs"]
__all__ += networks.__all__


def _layers(subject: str, *groups: object) -> list[Layer]:
    call = Call(subject)
    return [call.layer("an item", item) for group in groups for item in call.items("it", group)]


def inputs(layers: Layer | str | Sequence[Layer | str], *args: Layer | str) -> None:
    """Fix the order of the data layers, which is that of a sample's columns."""
    for group in (layers, *args):
        for item in group if isinstance(group, list | tuple) else [group]:
            name = item if isinstance(item, str) else _layers("inputs", item)[0].name
            state.current().inputs.append(name)


def outputs(layers: Layer | Sequence[Layer], *args: Layer) -> None:
    """Add to the outputs. If no inputs are set, they follow from a depth-first walk from these."""
    chosen, parse = _layers("outputs", layers, *args), state.current()
    parse.outputs += [layer.name for layer in chosen if layer.name not in parse.outputs]
    if not parse.inputs:
        parse.inputs, parse.inputs_are_derived = data_layers_of(chosen), True
        state.logger.info("The input order is [%s]", ", ".join(parse.inputs))
        state.logger.info("The output order is [%s]", ", ".join(parse.outputs))
