"""What the bidirectional networks share."""

from sampan import layer
from sampan._graph.builder import Act, LayerAttr
from sampan._graph.layer import Layer


def join_directions(
    name: str,
    forward: Layer,
    backward: Layer,
    return_seq: bool,
    last_seq_attr: LayerAttr,
    first_seq_attr: LayerAttr,
    concat_attr: LayerAttr,
    concat_act: Act,
) -> Layer:
    """Put the two sequences side by side, or the states in which each direction ends."""
    if not return_seq:
        forward = layer.last_seq(forward, f"{name}_fw_last", layer_attr=last_seq_attr)
        backward = layer.first_seq(backward, f"{name}_bw_last", layer_attr=first_seq_attr)
    return layer.concat([forward, backward], concat_act, name, concat_attr)
