"""What can be told from the type of a layer."""

# The costs whose type does not end in "_cost".
_OTHER_COSTS = (
    "crf", "cross_entropy_over_beam", "ctc", "hsigmoid", "multibox_loss", "nce", "warp_ctc",
)  # fmt: skip


def is_cost_type(layer_type: str) -> bool:
    """Return whether layers of this type start a gradient."""
    return layer_type.endswith("_cost") or layer_type in _OTHER_COSTS
