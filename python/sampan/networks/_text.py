"""Convolution over text."""

from sampan import layer
from sampan._graph.builder import Act, BiasAttr, LayerAttr, ParamAttr
from sampan._graph.call import choose_name
from sampan._graph.layer import Layer
from sampan._graph.names import atomic
from sampan.pooling import BasePool


@atomic
def sequence_conv_pool(
    input: Layer,
    context_len: int,
    hidden_size: int,
    name: str | None = None,
    context_start: int | None = None,
    pool_type: BasePool | None = None,
    context_proj_layer_name: str | None = None,
    context_proj_param_attr: BiasAttr = False,
    fc_layer_name: str | None = None,
    fc_param_attr: ParamAttr = None,
    fc_bias_attr: BiasAttr = None,
    fc_act: Act = None,
    pool_bias_attr: BiasAttr = None,
    fc_attr: LayerAttr = None,
    context_attr: LayerAttr = None,
    pool_attr: LayerAttr = None,
) -> Layer:
    """A convolution along each sequence, pooled to one row. Also called `text_conv_pool`.

    `<name>_conv_proj` joins windows of `context_len` steps, padded with zeros by default.
    `<name>_conv_fc` maps them to `hidden_size`, with Tanh by default, and `<name>` pools those,
    with Max by default. The `context_*`, `fc_*` and `pool_*` arguments go to these three layers.
    """
    name = choose_name("sequence_conv_pool", name, "sequence_conv_pooling")
    windows = layer.mixed(
        input=layer.context_projection(input, context_len, context_start, context_proj_param_attr),
        name=context_proj_layer_name or f"{name}_conv_proj",
        layer_attr=context_attr,
    )
    features = layer.fc(
        windows,
        hidden_size,
        fc_act,
        fc_layer_name or f"{name}_conv_fc",
        fc_param_attr,
        fc_bias_attr,
        fc_attr,
    )
    return layer.pooling(features, pool_type, name, pool_bias_attr, layer_attr=pool_attr)
