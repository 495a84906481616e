"""Common combinations of layers. An argument left as None takes the default of its layer."""

from sampan.layer import dropout as dropout_layer
from sampan.networks._attention import dot_product_attention, multi_head_attention, simple_attention
from sampan.networks._gru import bidirectional_gru, gru_group, gru_unit, simple_gru, simple_gru2
from sampan.networks._image import (
    img_conv_bn_pool,
    img_conv_group,
    simple_img_conv_pool,
    small_vgg,
    vgg_16_network,
)
from sampan.networks._lstm import bidirectional_lstm, lstmemory_group, lstmemory_unit, simple_lstm
from sampan.networks._text import sequence_conv_pool
from sampan.networks._transformer import transformer_encoder

text_conv_pool = sequence_conv_pool

__all__ = [
    "bidirectional_gru",
    "bidirectional_lstm",
    "dot_product_attention",
    "dropout_layer",
    "gru_group",
    "gru_unit",
    "img_conv_bn_pool",
    "img_conv_group",
    "lstmemory_group",
    "lstmemory_unit",
    "multi_head_attention",
    "sequence_conv_pool",
    "simple_attention",
    "simple_gru",
    "simple_gru2",
    "simple_img_conv_pool",
    "simple_lstm",
    "small_vgg",
    "text_conv_pool",
    "transformer_encoder",
    "vgg_16_network",
]
