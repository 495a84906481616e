"""Which of a config's layers are its costs."""

from collections.abc import Mapping, Sequence
from typing import Any

from sampan import _core
from sampan._errors import ModelError


def costs_among(outputs: Sequence[str], layers: Mapping[str, Any]) -> list[str]:
    """Return the outputs that are cost layers or are computed from one.

    A config lists its costs and the layers that it only shows in one call of `outputs`.
    """
    return [
        name
        for name in outputs
        if any(_core.is_cost_type(layers[one]["type"]) for one in _sources([name], layers))
    ]


def unlisted_costs(
    names: Sequence[str], outputs: Sequence[str], layers: Mapping[str, Any]
) -> list[str]:
    """Return the cost layers among `names` on which no output and no other of them depends."""
    costs = [name for name in names if _is_cost(layers[name], layers)]
    covered = _sources(outputs, layers).union(*(_sources([one], layers) - {one} for one in costs))
    return [name for name in costs if name not in covered]


def objective_of(description: Mapping[str, Any], layers: Mapping[str, Any]) -> list[str]:
    """Return the layers whose sum a config trains."""
    return description.get("objective") or costs_among(description["outputs"], layers)


def require_costs(objective: Sequence[str], outputs: Sequence[str]) -> None:
    """Refuse to train a config that has nothing to lower."""
    if not objective:
        raise ModelError(
            f"none of the config's outputs {list(outputs)} is a cost, so nothing would be trained; "
            "name the cost in outputs(), or wrap the value to lower in sum_cost"
        )


def _is_cost(layer: Mapping[str, Any], layers: Mapping[str, Any]) -> bool:
    while layer["type"] == "group_output":
        layer = layers[layer["attrs"]["output"]]
    return _core.is_cost_type(layer["type"])


def _sources(names: Sequence[str], layers: Mapping[str, Any]) -> set[str]:
    """Return these layers, and all that they are computed from."""
    seen, pending = set(names), list(names)
    while pending:
        layer = layers[pending.pop()]
        attrs = layer.get("attrs") or {}
        links = {attrs[key] for key in ("output", "outer", "source") if key in attrs}
        new = {*(layer.get("inputs") or ()), *links} - seen
        seen |= new
        pending += new
    return seen
