"""From the layers that are asked for to the description of docs/description.md."""

from collections.abc import Callable, Sequence
from typing import Any

from sampan._errors import ModelError
from sampan._graph.layer import Evaluator, GlobalBatchNorm, Layer, creation_order
from sampan._graph.parameter import Parameter, merge

GENERATED_IDS = "__beam_search_predict__"


def reachable(roots: Sequence[Layer], links: Callable[[Layer], Sequence[Layer]]) -> set[Layer]:
    """Return `roots` and all that `links` leads to from them, however long the way."""
    found = set(roots)
    pending = list(found)
    while pending:
        for other in links(pending.pop()):
            if other not in found:
                found.add(other)
                pending.append(other)
    return found


def _needs(layer: Layer) -> list[Layer]:
    if layer._step is None:
        return layer._needs
    if layer._step.group is None:
        raise ModelError(
            f"{layer._title()} belongs to a step that is not finished; make the model from what "
            "its group returns"
        )
    return [*layer._needs, layer._step.group]


def _cure_for_namesakes(*layers: Layer) -> str:
    returned = [x._record["attrs"]["output"] for x in layers if x._record["type"] == "group_output"]
    if any(x._record["type"] == "step_input" for x in returned):
        return "a step that returns its own argument must return a copy, layer.addto(argument)"
    if returned:
        return "what a step returns keeps its name outside the group, so each needs its own"
    return "rename one, or make the layer once and use it in both places"


class Network:
    """The layers, evaluators and parameters that some outputs need, each in creation order."""

    def __init__(self, outputs: Sequence[Layer], extra: Sequence[Layer]) -> None:
        self._outputs, self._extra = outputs, extra
        self._members = reachable([*outputs, *extra], _needs)
        watchers = [
            watcher
            for layer in self._members
            for watcher in layer._watchers
            if self._members.issuperset(watcher.parents)
        ]
        self._members.update(watcher for watcher in watchers if isinstance(watcher, Layer))
        self._evaluators: dict[str, Evaluator] = {}
        for watcher in sorted(watchers, key=creation_order):
            if isinstance(watcher, Evaluator):
                self._add_evaluator(watcher)

        self.layers: dict[str, Layer] = {}
        uses: dict[str, list[tuple[Parameter, Layer]]] = {}
        for layer in sorted(self._members, key=creation_order):
            self._add_layer(layer)
            for parameter in layer._parameters:
                uses.setdefault(parameter.name, []).append((parameter, layer))
        self._parameters = {
            name: merge([(parameter, layer._title()) for parameter, layer in found])
            for name, found in uses.items()
        }
        self._frozen = set(filter(self._is_frozen, self.layers.values()))
        for found in uses.values():
            self._check_statistic(found)
        self._names = {layer: name for name, layer in self.layers.items()}

    def initializers(self) -> dict[str, Callable[[str], Any]]:
        """Return the users' functions for initial values, by parameter."""
        return {
            name: parameter.initializer
            for name, parameter in self._parameters.items()
            if parameter.initializer is not None
        }

    def description(self) -> dict[str, Any]:
        """Return the description as plain data."""
        steps: dict[Layer | None, list[Layer]] = {None: []}
        for layer in self.layers.values():
            steps.setdefault(None if layer._step is None else layer._step.group, []).append(layer)

        def record(layer: Layer) -> dict[str, Any]:
            if layer in self._frozen:
                return {**layer._record, "attrs": {**layer._record["attrs"], "frozen": True}}
            if layer not in steps:
                return layer._record
            return {**self._pruned_group(layer, steps[layer]), "step": [*map(record, steps[layer])]}

        description: dict[str, Any] = self._plain(
            {
                "layers": [record(layer) for layer in steps[None]],
                "parameters": [parameter.record for parameter in self._parameters.values()],
                "evaluators": [self._completed(one._record) for one in self._evaluators.values()],
                "inputs": [layer for layer in steps[None] if layer._record["type"] == "data"],
                "outputs": list(self._outputs),
                "extra_outputs": list(dict.fromkeys(self._extra)),
            }
        )
        return description

    def _add_evaluator(self, evaluator: Evaluator) -> None:
        first = self._evaluators.setdefault(evaluator.name, evaluator)
        # As when a notebook's cell is edited and run again.
        if first.parents == evaluator.parents and any(
            first._record[key] != evaluator._record[key] for key in ("type", "attrs")
        ):
            raise ModelError(
                f"{evaluator!r} has the name and the inputs of {first!r}, but other settings; "
                "give it another name, or make its input layers again"
            )

    def _completed(self, evaluator: dict[str, Any]) -> dict[str, Any]:
        """Give a `ctc_error` the blank of the cost on its scores, or else on its label."""
        if evaluator["type"] != "ctc_error" or "blank" in evaluator["attrs"]:
            return evaluator
        scores, label = evaluator["inputs"]
        costs = [x for x in self.layers.values() if x._record["type"] in ("ctc", "warp_ctc")]
        costs = [x for x in costs if x.parents[0] is scores] or [
            x for x in costs if x.parents[1] is label
        ]
        blanks = {x._record["attrs"]["blank"] for x in costs}
        if len(blanks) > 1:
            raise ModelError(
                f"ctc_error evaluator '{evaluator['name']}' belongs to costs with the blanks "
                f"{sorted(blanks)}; say which with blank="
            )
        return {**evaluator, "attrs": {"blank": blanks.pop()}} if blanks else evaluator

    def _add_layer(self, layer: Layer) -> None:
        name = layer.full_name
        if name == GENERATED_IDS and name in self.layers and layer.parents:
            name += layer.parents[0].full_name
        other = self.layers.setdefault(name, layer)
        if other is not layer:
            raise ModelError(
                f"two layers of this model are named '{name}': {other._title()} and "
                f"{layer._title()}; {_cure_for_namesakes(other, layer)}"
            )

    def _is_frozen(self, layer: Layer) -> bool:
        """Tell whether a batch norm is to use its moving statistics in training too."""
        return isinstance(layer, GlobalBatchNorm) and all(
            self._parameters[parameter.name].is_frozen() for parameter in layer._parameters
        )

    def _check_statistic(self, uses: Sequence[tuple[Parameter, Layer]]) -> None:
        """Refuse a parameter that one layer freezes while a batch norm would move it."""
        movers: list[Layer] = []
        freezers: list[Layer] = []
        for parameter, layer in uses:
            record = layer._record
            if record["type"] == "batch_norm" and parameter.name in record["weights"][1:]:
                (freezers if layer in self._frozen else movers).append(layer)
            elif parameter.is_frozen():
                freezers.append(layer)
        if movers and freezers:
            raise ModelError(
                f"parameter '{uses[0][0].name}' is frozen in {freezers[0]._title()}, but is a "
                f"moving statistic of {movers[0]._title()}; give that use_global_stats=True and a "
                "static scale and shift, or other mean_var_names"
            )

    def _pruned_group(self, group: Layer, step: Sequence[Layer]) -> dict[str, Any]:
        """Return a group's record without the inputs and outputs that this model leaves out."""
        read = set()
        for layer in step:
            attrs = layer._record["attrs"]
            if layer._record["type"] == "step_input":
                read.add((attrs["outer"], "static" if attrs["static"] else "in_link"))
            elif "boot_layer" in attrs:
                read.add((attrs["boot_layer"], "boot"))
        record = group._record
        links = [
            link
            for link in dict.fromkeys(zip(record["inputs"], record["roles"], strict=True))
            if link in read
        ]
        outputs = [layer for layer in record["attrs"]["outputs"] if layer in self._members]
        return {
            **record,
            "inputs": [layer for layer, _ in links],
            "roles": [role for _, role in links],
            "attrs": {**record["attrs"], "outputs": outputs},
        }

    def _plain(self, value: Any) -> Any:
        if isinstance(value, Layer):
            return self._names[value]
        if isinstance(value, dict):
            return {key: self._plain(item) for key, item in value.items()}
        if isinstance(value, list):
            return [self._plain(item) for item in value]
        return value
