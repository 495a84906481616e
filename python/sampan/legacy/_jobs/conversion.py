"""A config's network and a model folder's values as a `Model`."""

from collections.abc import Mapping, Sequence

from sampan import _core
from sampan._errors import ArgumentValueError, ModelError
from sampan._graph.kinds import costs_among
from sampan._model import Model
from sampan._runtime.network import Network, Record, _all_layers, raw_parts
from sampan.data_type import InputType
from sampan.legacy._config.result import TrainerConfig
from sampan.legacy._config.typed import with_types
from sampan.legacy._jobs import folders
from sampan.legacy._jobs.data import read_inputs
from sampan.legacy._provider import Source
from sampan.topology import Topology


def converted(
    config: TrainerConfig, folder: str, outputs: Sequence[str], types: Mapping[str, InputType]
) -> Model:
    """Return the model that gives the named layers, or else the config's outputs.

    The types of data layers that `types` lacks come from the config's provider.
    """
    whole = config._topology()
    description = _needed_for(whole, outputs or _own_outputs(whole._description()))
    order = whole._description()["inputs"]
    needed = description["inputs"]
    if unknown := types.keys() - {*order, *needed}:
        raise ArgumentValueError(f"--type names {min(unknown)!r}, but the inputs are {needed}")
    description["inputs"] = [name for name in dict.fromkeys([*order, *needed]) if name in needed]
    if not types.keys() >= set(needed):
        types = {**_provided_types(config, order), **types}
    if untyped := [name for name in needed if name not in types]:
        raise ArgumentValueError(
            f"no provider gives the type of the data layer {untyped[0]!r}; name it, as in --type "
            f"{untyped[0]}=dense_vector or --type {untyped[0]}=integer_value_sequence"
        )

    network, values = Network(with_types(description, types)), _core.ParameterSet(0)
    values.declare_all(network.core)
    folders.load(folder, description, values)
    model = Model._over(network, values, None)
    # An empty batch lowers the network, so that what cannot run is refused now.
    ((_, results),) = model._run([], None, None)
    levels = network.description["levels"] = {name: types[name].seq_type for name in needed}
    for name, result in zip(description["outputs"], results, strict=True):
        levels[name] = max((len(x.offsets) for x in raw_parts(result).values()), default=0)
    return model


def _own_outputs(description: Record) -> list[str]:
    outputs: list[str] = description["outputs"]
    records = {record["name"]: record for record in _all_layers(description["layers"])}
    if costs := costs_among(outputs, records):
        raise ModelError(
            f"the config's output {costs[0]!r} is a cost, which needs labels. Name the layer that "
            f"predicts, perhaps with --layer {records[costs[0]]['inputs'][0]}, or pass the "
            "--config-args with which the config predicts"
        )
    if not outputs:
        raise ModelError("the config has no outputs; name a layer with --layer")
    return outputs


def _needed_for(whole: Topology, outputs: Sequence[str]) -> Record:
    layers = []
    for name in dict.fromkeys(outputs):
        if (layer := whole.get_layer(name)) is None:
            raise ArgumentValueError(
                f"the config has no layer {name!r}; `sampan dump_config` lists the layers"
            )
        layers.append(layer)
    description = Topology(layers)._description()
    description.update(evaluators=[], outputs_are_list=len(layers) > 1)
    # A search brings along the samples' numbers for its printer, which a model does not have.
    inputs = description["inputs"] = read_inputs(description)
    description["layers"] = [
        x for x in description["layers"] if x["type"] != "data" or x["name"] in inputs
    ]
    return description


def _provided_types(config: TrainerConfig, order: Sequence[str]) -> dict[str, InputType]:
    source = config.test_data_config or config.data_config
    return Source(source, order, config.test_data_config is None).types if source else {}
