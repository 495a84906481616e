"""The layers of a network.

A function checks its arguments and returns a `Layer`; nothing is computed until a trainer or
inference runs it. A layer's output is rows of `size` values, or of one id each, at a level: 0 for
one row per sample, 1 for a sequence of rows, 2 for a sequence of sequences. Unless it says
otherwise, a layer works row by row and has the level of its first input. A cost has size 1.
A row of an image is laid out as channels by height by width.

Arguments that many layers share:

- `name`: by default `__<kind>_<count>__`. Parameters are named `_<name>.w<i>` and `_<name>.wbias`.
- `act`: an object of `sampan.activation`.
- `param_attr`: an `attr.Param` for the weights.
- `bias_attr`: False for no bias, True for one that starts at zero, or an `attr.Param`.
- `layer_attr`: an `attr.Extra`, for dropout and error clipping where the layer takes them.
"""

from sampan._graph.layer import Layer
from sampan.layer import _arithmetic, _axes  # noqa: F401 (they give Layer its operators)
from sampan.layer._convolution import conv_operator, conv_projection, img_conv, img_conv3d
from sampan.layer._costs import (
    classification_cost,
    cross_entropy_cost,
    cross_entropy_with_selfnorm_cost,
    huber_classification_cost,
    huber_cost,
    huber_regression_cost,
    in_batch_softmax_cost,
    mse_cost,
    multi_binary_label_cross_entropy_cost,
    rank_cost,
    smooth_l1_cost,
    square_error_cost,
    sum_cost,
)
from sampan.layer._ctc import ctc, warp_ctc
from sampan.layer._dense import data, embedding, factorization_machine, fc, selective_fc, tensor
from sampan.layer._detection import detection_output, multibox_loss, priorbox
from sampan.layer._generation import BaseGeneratedInput, GeneratedInput, beam_search
from sampan.layer._group import StaticInput, SubsequenceInput, memory, recurrent_group
from sampan.layer._image import (
    bilinear_interp,
    block_expand,
    crop,
    cross_channel_norm,
    img_cmrnorm,
    pad,
    rotate,
    scale_sub_region,
    slice_projection,
    switch_order,
)
from sampan.layer._image_pooling import img_pool, img_pool3d, maxout, roi_pool, spp
from sampan.layer._lookup import get_layer, parse_network
from sampan.layer._mixed import addto, concat, dropout, gated_unit, mixed
from sampan.layer._norms import (
    batch_norm,
    layer_norm,
    prelu,
    row_l2_norm,
    scale_shift,
    sum_to_one_norm,
)
from sampan.layer._ops import parameter
from sampan.layer._recurrent import (
    get_output,
    gru_step,
    gru_step_naive,
    grumemory,
    lstm_step,
    lstmemory,
    recurrent,
)
from sampan.layer._rows import (
    clip,
    conv_shift,
    cos_sim,
    dot_prod,
    eos,
    interpolation,
    l2_distance,
    linear_comb,
    max_id,
    multiplex,
    out_prod,
    power,
    printer,
    repeat,
    resize,
    sampling_id,
    scaling,
    slope_intercept,
    trans,
)
from sampan.layer._sequence import (
    AggregateLevel,
    ExpandLevel,
    expand,
    first_seq,
    kmax_seq_score,
    last_seq,
    pooling,
    row_conv,
    seq_concat,
    seq_reshape,
    seq_slice,
    sub_nested_seq,
    sub_seq,
)
from sampan.layer._structured import (
    BeamInput,
    crf,
    crf_decoding,
    cross_entropy_over_beam,
    hsigmoid,
    lambda_cost,
    nce,
)
from sampan.layer._terms import (
    context_projection,
    dotmul_operator,
    dotmul_projection,
    full_matrix_projection,
    identity_projection,
    scaling_projection,
    table_projection,
    trans_full_matrix_projection,
)
from sampan.layer._transformer import position_embedding, self_attention

GeneratedInputV2 = GeneratedInput
StaticInputV2 = StaticInput
convex_comb = linear_comb
print = printer  # Not in __all__, so that a star import leaves the built-in alone.
regression_cost = square_error_cost

__all__ = [
    "AggregateLevel",
    "BaseGeneratedInput",
    "BeamInput",
    "ExpandLevel",
    "GeneratedInput",
    "GeneratedInputV2",
    "Layer",
    "StaticInput",
    "StaticInputV2",
    "SubsequenceInput",
    "addto",
    "batch_norm",
    "beam_search",
    "bilinear_interp",
    "block_expand",
    "classification_cost",
    "clip",
    "concat",
    "context_projection",
    "conv_operator",
    "conv_projection",
    "conv_shift",
    "convex_comb",
    "cos_sim",
    "crf",
    "crf_decoding",
    "crop",
    "cross_channel_norm",
    "cross_entropy_cost",
    "cross_entropy_over_beam",
    "cross_entropy_with_selfnorm_cost",
    "ctc",
    "data",
    "detection_output",
    "dot_prod",
    "dotmul_operator",
    "dotmul_projection",
    "dropout",
    "embedding",
    "eos",
    "expand",
    "factorization_machine",
    "fc",
    "first_seq",
    "full_matrix_projection",
    "gated_unit",
    "get_layer",
    "get_output",
    "gru_step",
    "gru_step_naive",
    "grumemory",
    "hsigmoid",
    "huber_classification_cost",
    "huber_cost",
    "huber_regression_cost",
    "identity_projection",
    "img_cmrnorm",
    "img_conv",
    "img_conv3d",
    "img_pool",
    "img_pool3d",
    "in_batch_softmax_cost",
    "interpolation",
    "kmax_seq_score",
    "l2_distance",
    "lambda_cost",
    "last_seq",
    "layer_norm",
    "linear_comb",
    "lstm_step",
    "lstmemory",
    "max_id",
    "maxout",
    "memory",
    "mixed",
    "mse_cost",
    "multi_binary_label_cross_entropy_cost",
    "multibox_loss",
    "multiplex",
    "nce",
    "out_prod",
    "pad",
    "parameter",
    "parse_network",
    "pooling",
    "position_embedding",
    "power",
    "prelu",
    "printer",
    "priorbox",
    "rank_cost",
    "recurrent",
    "recurrent_group",
    "regression_cost",
    "repeat",
    "resize",
    "roi_pool",
    "rotate",
    "row_conv",
    "row_l2_norm",
    "sampling_id",
    "scale_shift",
    "scale_sub_region",
    "scaling",
    "scaling_projection",
    "selective_fc",
    "self_attention",
    "seq_concat",
    "seq_reshape",
    "seq_slice",
    "slice_projection",
    "slope_intercept",
    "smooth_l1_cost",
    "spp",
    "square_error_cost",
    "sub_nested_seq",
    "sub_seq",
    "sum_cost",
    "sum_to_one_norm",
    "switch_order",
    "table_projection",
    "tensor",
    "trans",
    "trans_full_matrix_projection",
    "warp_ctc",
]
