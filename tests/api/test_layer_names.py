import gc
import pickle
import subprocess
import sys
import threading
import weakref

import numpy as np
import pytest

from classic_api import ENTRIES
from sampan import ModelError, activation, attr, data_type, layer, networks, scope
from sampan.topology import Topology

RESULT_NAMES = {
    "layer.gated_unit": "{}_gated_act",
    "networks.img_conv_bn_pool": "{}_pool",
    "networks.simple_img_conv_pool": "{}_pool",
    "networks.simple_attention": "{}_pooling",
    "networks.dot_product_attention": "{}_pooling",
}
# These give their name to a layer other than the one that they return.
INNER_NAMES = {
    "layer.print": "{}",
    "layer.printer": "{}",
    "layer.recurrent_group": "{}",
    "layer.beam_search": "{}",
    "networks.multi_head_attention": "{}_key_proj",
}
ONLY_IN_A_STEP = {"layer.memory", "networks.gru_unit", "networks.lstmemory_unit"}


def dense(name, size, level=1):
    return layer.data(name, data_type.dense_vector(size, level))


def parameter_names(output):
    return [parameter.name for parameter in Topology(output).proto().parameters]


def required_arguments(entry):
    """Return a valid value for each argument that the function needs."""
    x, one, three, four = (dense(f"x{size}", size) for size in (12, 1, 3, 4))
    ids = layer.data("ids", data_type.integer_value_sequence(12))
    image = layer.data("image", data_type.dense_vector(32), height=4, width=4)
    volume = layer.data("volume", data_type.dense_vector(16), depth=2, height=2, width=2)
    wide = "a b x y input input1 input2 vectors expand_as query key value encoded_sequence"
    wide += " encoded_proj decoder_state attended_sequence transformed_state"
    counts = "size hidden_size context_len num_repeats reshape_size factor_size max eos_id"
    counts += " beam_size key_proj_size value_proj_size head_num num_chunk_types"
    counts += " filter_size num_filters pool_size groups height width num_classes offset"
    counts += " pooled_width pooled_height spatial_scale"
    narrow = "weight left right score starts ends selected_indices"
    usual = {
        **dict.fromkeys(wide.split(), x),
        **dict.fromkeys(counts.split(), 2),
        **dict.fromkeys(narrow.split(), one),
        **dict.fromkeys(["label", "query_id", "offsets", "sizes"], ids),
        **dict.fromkeys(["min", "bos_id", "dropout_rate"], 0),
        **dict.fromkeys(["aspect_ratio", "min_size"], (2,)),
        "variance": [0.1] * 4,
        "image": image,
        "input_loc": four,
        "input_conf": dense("logits", 2),
        "priorbox": dense("priors", 8),
        "rois": dense("rois", 5),
        "indices": dense("indices", 6),
        "weights": three,
        "state": three,
        "output_mem": four,
        "arg_name": "default",
        "attention_type": "additive attention",
        "chunk_scheme": "IOB",
        "result_file": "out.txt",
        "step": lambda *inputs: layer.fc(inputs, 5, name="next"),
    }
    special = {
        "square_error_cost regression_cost mse_cost huber_regression_cost smooth_l1_cost": {
            "label": x
        },
        "embedding eos chunk seqtext_printer": {"input": ids},
        "huber_cost huber_classification_cost kmax_seq_score lambda_cost maxframe_printer": {
            "input": one
        },
        "classification_cost": {"input": layer.addto(x, activation.Softmax(), "p")},
        "conv_shift": {"b": three},
        "crf_decoding": {"size": 12},
        "interpolation": {"input": [x, x]},
        "multiplex": {"input": [ids, x, x]},
        "mixed": {"input": layer.identity_projection(x)},
        "sub_nested_seq": {"input": dense("nested", 2, level=2)},
        "cross_entropy_over_beam": {"input": layer.BeamInput(one, one, ids)},
        "beam_search": {"input": [layer.StaticInput(x), layer.GeneratedInput(5, "table", 2)]},
        "detection_map multibox_loss": {"label": dense("boxes", 6)},
        "img_conv img_pool img_cmrnorm cross_channel_norm maxout pad priorbox roi_pool "
        "simple_img_conv_pool img_conv_bn_pool": {"input": image},
        "img_conv3d img_pool3d": {"input": volume},
        "bilinear_interp": {"input": image, "out_size_x": 2, "out_size_y": 2},
        "block_expand": {"input": image, "block_x": 1, "block_y": 1, "stride_x": 1, "stride_y": 1},
        "crop": {"input": image, "shape": [1, 2, 2, 2]},
        "scale_sub_region": {"input": image, "value": 2},
        "spp": {"input": image, "pyramid_height": 2},
        "switch_order": {"input": image, "reshape_axis": 3},
        "ctc warp_ctc": {"input": dense("frames", 13)},
    }
    arguments = {name: usual[name] for name in entry.positional if "=" not in name}
    for names, values in special.items():
        if entry.path.split(".")[1] in names.split():
            arguments.update(values)
    return arguments


@pytest.mark.parametrize(
    "entry", [e for e in ENTRIES if e.stem and e.path not in ONLY_IN_A_STEP], ids=lambda e: e.path
)
def test_automatic_names_count_only_unnamed_calls(entry):
    function, arguments = entry.resolve(), required_arguments(entry)
    for given, name in [
        (None, f"__{entry.stem}_0__"),
        ("own", "own"),
        (None, f"__{entry.stem}_1__"),
    ]:
        result = function(**arguments, name=given)
        if entry.path in INNER_NAMES:
            assert layer.get_layer(INNER_NAMES[entry.path].format(name)) is not None
        else:
            assert result.name == RESULT_NAMES.get(entry.path, "{}").format(name)


def test_units_in_a_step():
    def step(x):
        return networks.gru_unit(x), networks.lstmemory_unit(x)

    assert parameter_names(layer.recurrent_group(step, dense("x", 12), name="g")) == [
        "___gru_unit_0__@g.w0",
        "___gru_unit_0__@g.wbias",
        "___lstm_unit_0___input_recurrent@g.w1",
        "___lstm_unit_0__@g.wbias",
    ]


def test_static_inputs_and_named_memories_advance_the_memory_counter():
    seen = []

    def step(x, context):
        named = layer.memory("state", 3, boot_bias=attr.Param())
        chosen = layer.memory(None, 3, memory_name="mine")
        unnamed = layer.memory(None, 3)
        state = layer.fc([x, named], 3, name="state", bias_attr=False)
        chosen.set_input(state)
        unnamed.set_input(state)
        seen.extend(node.full_name for node in (x, context, named, chosen, unnamed))
        return state

    x = dense("x", 2)
    output = layer.recurrent_group(step, [x, layer.StaticInput(x)], name="g")
    assert seen == ["x@g", "__memory_0__@g", "state+delay1@g", "mine@g", "__memory_2__@g"]
    assert output.full_name == "state"
    assert parameter_names(output) == ["_state+delay1@g.wbias", "_state@g.w0", "_state@g.w1"]


def test_nested_groups_stack_their_suffixes():
    def outer(sentence):
        return layer.recurrent_group(lambda word: layer.fc(word, 2, name="n"), sentence, name="i")

    output = layer.recurrent_group(outer, dense("x", 2, level=2), name="g")
    assert parameter_names(output) == ["_n@i@g.w0", "_n@i@g.wbias"]


def test_operators_make_ordinary_layers():
    x, one = dense("x", 3), dense("one", 1)
    made = [x + 1, np.float32(2) * x, one + x, x * one, x - x, 1 - x]
    assert [node.name for node in made] == [
        "__slope_intercept_layer_0__",
        "__slope_intercept_layer_1__",
        "__mixed_0__",
        "__scaling_layer_0__",
        "__mixed_1__",
        "__slope_intercept_layer_4__",
    ]
    assert [parent.name for parent in made[2].parents] == ["x", "__repeat_layer_0__"]
    assert Topology(x - 2)._description()["layers"][-1]["attrs"] == {"slope": 1, "intercept": -2}


def test_operators_work_on_a_layer_that_a_fresh_process_unpickled():
    pickled = pickle.dumps(layer.data("x", data_type.dense_vector(2)))
    program = "import pickle, sys; print((pickle.load(sys.stdin.buffer) + 1).layer_type)"
    printed = subprocess.check_output([sys.executable, "-c", program], input=pickled)
    assert printed.strip() == b"slope_intercept"


def test_a_mixed_block_is_named_on_entry_and_follows_its_inputs():
    x = dense("x", 3)
    with layer.mixed() as outer:
        outer += layer.identity_projection(x + x)
        outer += layer.full_matrix_projection(x)
    assert [entry.name for entry in Topology(outer).proto().layers] == [
        "x",
        "__mixed_1__",
        "__mixed_0__",
    ]
    assert parameter_names(outer) == ["___mixed_0__.w1"]


def test_scope_restarts_names_and_restores_them():
    x = dense("x", 3)
    first = layer.fc(x, 2)
    with scope():
        again = layer.fc(x, 2)
        assert again.name == first.name
        assert layer.get_layer(first.name) is again
        layer.fc(x, 2)
    assert layer.get_layer(first.name) is first
    assert layer.fc(x, 2).name == "__fc_layer_1__"


def test_a_failed_call_leaves_no_trace():
    x = dense("x", 3)
    with pytest.raises(ModelError):
        networks.bidirectional_gru(x, 2, bwd_act="relu")
    with pytest.raises(ModelError):
        layer.recurrent_group(lambda row: layer.fc([row, layer.memory("absent", 2)], 2), x)
    assert layer.get_layer("__bidirectional_gru_0___fw") is None
    assert networks.bidirectional_gru(x, 2).name == "__bidirectional_gru_0__"
    assert layer.fc(x, 2).full_name == "__fc_layer_0__"


def test_threads_build_independently():
    inside_step = threading.Barrier(2, timeout=30)
    names = []

    def step(x):
        inside_step.wait()
        return layer.fc(x, 2, bias_attr=False)

    def build(group):
        with scope():
            names.extend(parameter_names(layer.recurrent_group(step, dense("x", 2), name=group)))

    threads = [threading.Thread(target=build, args=[group]) for group in "ab"]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert sorted(names) == ["___fc_layer_0__@a.w0", "___fc_layer_0__@b.w0"]


def test_only_chosen_names_keep_a_layer_alive():
    x = dense("x", 3)
    dropped = weakref.ref(layer.fc(x, 2))
    layer.fc(x, 2, name="kept")
    gc.collect()
    assert dropped() is None
    assert layer.get_layer("kept").size == 2
