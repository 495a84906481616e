"""The order of columns that a config without `inputs(...)` gets must be classic PaddlePaddle's."""

import pytest

import sampan
from sampan.legacy import trainer_config_helpers as v1
from sampan.legacy.py_paddle import DataProviderConverter
from sampan.legacy.py_paddle import swig_paddle as api
from sampan.legacy.trainer.config_parser import parse_config

# The data layers, made in an order that no expectation follows.
SIZES = {"z": 1, "y": 1, "w": 1, "s": 12, "p": 32, "l": 6, "k": 4, "f": 8, "c": 4, "b": 4, "a": 4}
BOXES = "input_loc=i, input_conf=j, priorbox=p, num_classes=2"
ORDERS = {
    "scaling_layer(a, w)": "wa",
    "a * w": "wa",
    "w * a": "wa",
    "y * w": "yw",
    "w + a": "aw",
    "a - b": "ab",
    "interpolation_layer([a, b], w)": "wab",
    "power_layer(a, w)": "aw",
    "linear_comb_layer(a, f)": "af",
    f"multibox_loss_layer(label=l, {BOXES})": "plij",
    f"detection_output_layer({BOXES})": "pij",
    "priorbox_layer(j, i, [2], [0.1] * 4, [1])": "ji",
    "roi_pool_layer(i, l, 1, 1, 1.0)": "il",
    "scale_sub_region_layer(i, l, 2.0)": "il",
    "crop_layer([i, j], [0, 0])": "ij",
    "fc_layer([a, c, b], 2)": "acb",
    "selective_fc_layer([a, b], 4, c)": "abc",
    "addto_layer([a, c, b])": "acb",
    "concat_layer([a, c, b])": "acb",
    "concat_layer([dotmul_projection(a), dotmul_projection(b)])": "ab",
    "mixed_layer(input=[dotmul_operator(a, c), identity_projection(b)])": "acb",
    "mixed_layer(input=conv_operator(j, f, 1, 1))": "jf",
    "multiplex_layer([k, a, b])": "kab",
    "tensor_layer(a, b, 2)": "ab",
    "cos_sim(a, b)": "ab",
    "dot_prod_layer(a, b)": "ab",
    "out_prod_layer(a, b)": "ab",
    "l2_distance_layer(a, b)": "ab",
    "conv_shift_layer(a, w)": "aw",
    "expand_layer(a, b)": "ab",
    "seq_concat_layer(a, b)": "ab",
    "sub_seq_layer(a, w, y)": "awy",
    # The walk did not follow the indices of these two.
    "[seq_slice_layer(a, w, y), b, y, w]": "abyw",
    "[sub_nested_seq_layer(a, w), b, w]": "abw",
    "sub_nested_seq_layer(a, w)": "aw",
    "lstm_step_layer(a, w)": "aw",
    "gru_step_layer(s, a)": "sa",
    "gru_step_naive_layer(s, a)": "as",
    "square_error_cost(a, b, w)": "abw",
    "classification_cost(fc_layer(a, 4, SoftmaxActivation()), k, w)": "akw",
    "cross_entropy(a, k, weight=w)": "akw",
    "cross_entropy_with_selfnorm(a, k)": "ak",
    "multi_binary_label_cross_entropy(fc_layer(a, 4, SigmoidActivation()), b)": "ab",
    "huber_regression_cost(a, b)": "ab",
    "huber_classification_cost(w, y)": "wy",
    "smooth_l1_cost(a, b)": "ab",
    "rank_cost(w, y, z, fc_layer(a, 1))": "wyza",
    "lambda_cost(w, y, 'cost')": "wy",
    "crf_layer(a, k, weight=w)": "akw",
    "crf_decoding_layer(a, 4, k)": "ak",
    "ctc_layer(fc_layer(a, 5, SoftmaxActivation()), k)": "ak",
    "warp_ctc_layer(fc_layer(a, 5, LinearActivation()), k)": "ak",
    "hsigmoid([a, b], k)": "abk",
    "nce_layer([a, b], k, weight=w)": "abkw",
    "cross_entropy_over_beam(BeamInput(w, kmax_seq_score_layer(y), k))": "wyk",
    "simple_attention(a, b, c)": "cab",
    "dot_product_attention(a, b, c)": "cab",
    "multi_head_attention(a, b, c, 2, 2, 2, 'dot-product attention')": "abc",
    "multi_head_attention(a, b, c, 2, 2, 2, 'additive attention')": "abc",
}


def model_of(expression):
    def config():
        columns = {name: v1.data_layer(name, size) for name, size in SIZES.items()}
        columns["j"] = v1.data_layer("j", 8, height=1, width=1)
        columns["i"] = v1.data_layer("i", 16, height=1, width=1)
        v1.outputs(eval(expression, {**vars(v1), **columns}))

    return parse_config(config).model_config


@pytest.mark.parametrize("expression", ORDERS)
def test_the_order_of_a_layer_with_several_inputs(expression):
    assert "".join(model_of(expression).input_layer_names) == ORDERS[expression]


def test_columns_reach_their_layers():
    machine = api.GradientMachine.createFromConfigProto(model_of("interpolation_layer([y, z], w)"))
    convert = DataProviderConverter([sampan.data_type.dense_vector(1)] * 3)
    (output,) = machine.forwardTest(convert([([0.25], [10.0], [20.0])]))
    assert output["value"].tolist() == [[17.5]]
