"""Which of a config's outputs are its costs."""

from collections.abc import Mapping, Sequence
from typing import Any

from sampan._errors import ModelError

# The costs whose type does not end in "_cost".
_OTHER_COSTS = (
    "crf", "cross_entropy_over_beam", "ctc", "hsigmoid", "multibox_loss", "nce", "warp_ctc",
)  # fmt: skip


def _is_cost_type(layer_type: str) -> bool:
    return layer_type.endswith("_cost") or layer_type in _OTHER_COSTS


def costs_among(outputs: Sequence[str], layers: Mapping[str, Any]) -> list[str]:
    """Return the outputs that are cost layers or are computed from one.

    A config lists its costs and the layers that it only shows in one call of `outputs`.
    """
    return [name for name in outputs if _depends_on_a_cost(name, layers)]


def require_costs(costs: Sequence[str], outputs: Sequence[str]) -> None:
    """Refuse to train a config that has nothing to lower."""
    if not costs:
        raise ModelError(
            f"none of the config's outputs {list(outputs)} is a cost, so nothing would be trained; "
            "name the cost in outputs(), or wrap the value to lower in sum_cost"
        )


def _depends_on_a_cost(name: str, layers: Mapping[str, Any]) -> bool:
    seen, pending = {name}, [name]
    while pending:
        layer = layers[pending.pop()]
        attrs = layer.get("attrs") or {}
        links = {attrs[key] for key in ("output", "outer", "source") if key in attrs}
        new = {*(layer.get("inputs") or ()), *links} - seen
        seen |= new
        pending += new
    return any(_is_cost_type(layers[one]["type"]) for one in seen)
