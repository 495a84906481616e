"""The network of a config: all its layers, with inputs and outputs in its own order."""

import itertools
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

from sampan._errors import ModelError
from sampan._graph.describe import Network, _needs, reachable
from sampan._graph.kinds import costs_among, unlisted_costs
from sampan._graph.layer import Evaluator, Layer, creation_order
from sampan._runtime.network import _all_layers
from sampan.legacy._config.state import State
from sampan.topology import Topology

# The arguments that classic PaddlePaddle's walk follows, in its order, for the layers where that
# is not all of them as they are written. Providers' columns depend on it.
_WALKED = {
    "detection_output": ("priorbox", "input_loc", "input_conf"),
    "interpolation": ("weight", "input"),
    "multibox_loss": ("priorbox", "label", "input_loc", "input_conf"),
    "scaling": ("weight", "input"),
    "seq_slice": ("input",),
    "sub_nested_seq": ("input",),
}


def data_layers_of(outputs: Sequence[Layer]) -> list[str]:
    """Name the data layers that `outputs` need, as a depth-first walk meets them.

    Those that it does not meet come last.
    """
    met: dict[Layer, None] = {}
    pending = list(reversed(outputs))
    while pending:
        layer = pending.pop()
        if layer not in met:
            met[layer] = None
            pending += reversed(_walked(layer))
    return _data_names([*met, *sorted(reachable(outputs, _needs), key=creation_order)])


def _walked(layer: Layer) -> list[Layer]:
    record = layer._record
    if (
        record["type"] == "group_output"
    ):  # through the step, whatever the order of the group's inputs
        return [record["attrs"]["output"]]
    if record["type"] not in _WALKED:
        return layer.parents
    links = list(zip(record["roles"], record["inputs"], strict=True))
    return [x for wanted in _WALKED[record["type"]] for role, x in links if role == wanted]


def _data_names(layers: Iterable[Layer]) -> list[str]:
    return list(dict.fromkeys(x.name for x in layers if x._record["type"] == "data"))


def topology_of(state: State) -> Topology:
    """Return the whole network. Its extra outputs are the layers that nothing else would run."""
    outer = [layer for layer in state.layers if layer._step is None]
    by_name = {layer.name: layer for layer in outer}
    for name in state.inputs:
        if name not in by_name or by_name[name].layer_type != "data":
            raise ModelError(f"the config's input {name!r} is not the name of a data layer")
    for name in state.outputs:
        if name not in by_name:
            raise ModelError(f"the config's output {name!r} is not the name of a layer")
    outputs = [by_name[name] for name in state.outputs]
    inputs = list(dict.fromkeys(state.inputs))
    missing = [name for name in data_layers_of(outputs) if name not in inputs]
    if missing and inputs and not state.inputs_are_derived:
        raise ModelError(
            f"the outputs need the data layer {missing[0]!r}, but the inputs are {inputs}"
        )
    inputs += missing if outputs else [] if inputs else _data_names(outer)

    network = Network(outputs, state.layers)
    description = network.description()
    unfed = _unfed(network.layers.values(), inputs)
    read = {need for layer in state.layers if layer not in unfed for need in layer._needs}
    idle = {"data", "printer", "recurrent_group", "beam_search"}
    description["inputs"] = inputs
    description["extra_outputs"] = [
        network._names[layer]
        for layer in outer
        if not (
            layer in read or layer in unfed or layer in outputs or layer._record["type"] in idle
        )
    ]
    fed = [network._names[x] for x in outer if x not in unfed and x._record["type"] not in idle]
    records = {record["name"]: record for record in _all_layers(description["layers"])}
    listed = description["outputs"]
    objective = costs_among(listed, records) + unlisted_costs(fed, listed, records)
    if objective not in ([], listed[:1]):
        description["objective"] = objective
    description["evaluators"] = [network._plain(record) for record in _evaluators(state.layers)]
    return Topology._of(description, network, [by_name[name] for name in inputs])


def _unfed(layers: Iterable[Layer], inputs: Sequence[str]) -> set[Layer]:
    """Return the layers that depend on a data layer which is not an input."""
    readers: dict[Layer, list[Layer]] = {layer: [] for layer in layers}
    for layer in readers:
        for need in _needs(layer):
            readers[need].append(layer)
    sources = [x for x in readers if x._record["type"] == "data" and x.name not in inputs]
    return reachable(sources, readers.__getitem__)


def _evaluators(layers: Sequence[Layer]) -> Iterator[dict[str, Any]]:
    """Yield the record of every evaluator. Later ones of a name get `_1`, `_2` and so on."""
    found = [one for layer in layers for one in layer._watchers if isinstance(one, Evaluator)]
    taken = {evaluator.name for evaluator in found}
    numbers: dict[str, Iterator[int]] = {}
    for evaluator in sorted(found, key=creation_order):
        name = evaluator.name
        if name in numbers:
            names = (f"{evaluator.name}_{number}" for number in numbers[name])
            name = next(itertools.filterfalse(taken.__contains__, names))
        else:
            numbers[name] = itertools.count(1)
        yield {**evaluator._record, "name": name}


def require_fed_evaluators(description: dict[str, Any]) -> None:
    """Refuse to run a config's evaluators if one depends on a data layer that is no input."""
    missing: dict[str, str] = {}  # by layer, a data layer that it lacks
    for record in description["layers"]:
        if record["type"] == "data" and record["name"] not in description["inputs"]:
            missing[record["name"]] = record["name"]
        for name in filter(missing.__contains__, record.get("inputs") or ()):
            missing[record["name"]] = missing[name]
    for record in description["evaluators"]:
        for name in filter(missing.__contains__, record["inputs"]):
            raise ModelError(
                f"the evaluator {record['name']!r} ({record['where']}) needs the data layer "
                f"{missing[name]!r}, but the inputs are {description['inputs']}; name it in "
                "inputs(...), or make the evaluator only when there is such data"
            )
