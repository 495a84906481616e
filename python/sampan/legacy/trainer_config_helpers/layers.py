"""The functions of `sampan.layer` under their v1 names, most of which end in `_layer`."""

from sampan import layer
from sampan._graph.builder import Builder, LayerAttr
from sampan._graph.names import atomic
from sampan.layer._dense import finish_data

_PLAIN = [
    "beam_search",
    "cos_sim",
    "cross_entropy_over_beam",
    "factorization_machine",
    "first_seq",
    "grumemory",
    "hsigmoid",
    "last_seq",
    "lstmemory",
    "memory",
    "recurrent_group",
]
_IRREGULAR = {
    "cross_entropy_cost": "cross_entropy",
    "cross_entropy_with_selfnorm_cost": "cross_entropy_with_selfnorm",
    "multi_binary_label_cross_entropy_cost": "multi_binary_label_cross_entropy",
    "max_id": "maxid_layer",
    "Layer": "LayerOutput",
}
_V2_ONLY = ("GeneratedInputV2", "StaticInputV2", "data", "get_layer", "parse_network")


def _v1_name(name: str) -> str:
    plain = name in _PLAIN or name[0].isupper()
    plain = plain or name.endswith(("_cost", "_operator", "_projection"))
    return _IRREGULAR.get(name) or (name if plain else f"{name}_layer")


@atomic
def data_layer(
    name: str,
    size: int,
    depth: int | None = None,
    height: int | None = None,
    width: int | None = None,
    layer_attr: LayerAttr = None,
) -> layer.Layer:
    """An input of the network. The data says what kind of rows it holds, and in what sequences."""
    build = Builder("data", name, None)
    return finish_data(build, build.whole("size", size), None, (depth, height, width), layer_attr)


_NAMES = {
    _v1_name(name): getattr(layer, name)
    for name in [*layer.__all__, "print"]
    if name not in _V2_ONLY
}
globals().update(_NAMES)
__all__ = ["data_layer"]
__all__.extend(_NAMES)
