"""Mistakes that are easy to make get a message that points at their cause."""

import numpy as np
import pytest

import sampan as paddle
from sampan import DataError, ModelError, activation, data_type, layer
from sampan.topology import Topology


def sequence(name):
    return layer.data(name, data_type.dense_vector_sequence(2))


def infer(output, batch):
    return paddle.infer(output, paddle.parameters.create(output), batch)


def rnn(x):
    return layer.fc([x, layer.memory("state", 2)], 2, name="state")


def projected_sum(inputs):
    return layer.mixed(2, input=[layer.full_matrix_projection(x) for x in inputs])


@pytest.mark.parametrize("passes_off", ["", "all"])
@pytest.mark.parametrize("join", [lambda inputs: layer.fc(inputs, 2), projected_sum])
def test_inputs_of_unequal_lengths_are_both_named(join, passes_off, monkeypatch):
    monkeypatch.setenv("SAMPAN_DISABLE_PASSES", passes_off)
    with pytest.raises(DataError, match=r"sample 0 data layer 'a'.* 2 rows and data layer 'b'"):
        infer(join([sequence("a"), sequence("b")]), [(np.ones((2, 2)), np.ones((3, 2)))])


def test_a_static_sequence_that_is_not_pooled_is_named():
    inputs = [sequence("a"), layer.StaticInput(sequence("b"))]
    output = layer.recurrent_group(lambda a, b: layer.fc([a, b], 2), inputs)
    with pytest.raises(ModelError, match=r"data layer 'a'.* and data layer 'b'.*pooling"):
        infer(output, [(np.ones((2, 2)), np.ones((3, 2)))])


@pytest.mark.parametrize(
    ("flags", "cure"),
    [
        ({"init_model_path": "output/pass-00000"}, r"Parameters\.load"),
        ({"save_dir": "output", "start_pserver": "false"}, "checkpoint_dir"),
        ({"start_pass": 3}, "checkpoint_dir"),
        ({"num_passes": 5}, r"SGD\.train"),
        ({"beam_size": "3"}, "beam_search"),
    ],
)
def test_a_flag_that_only_the_command_would_follow_is_refused(flags, cure):
    paddle.init(beam_size=1, start_pass="0")
    with pytest.raises(ValueError, match=cure):
        paddle.init(**flags)


def test_a_search_over_selected_columns_asks_for_pass_generation():
    def step(allowed, word):
        return layer.selective_fc(word, 5, allowed, act=activation.Softmax())

    allowed = layer.data("allowed", data_type.sparse_binary_vector(5))
    inputs = [layer.StaticInput(allowed), layer.GeneratedInput(5, "table", 2)]
    with pytest.raises(ModelError, match="pass_generation=True"):
        layer.beam_search(step, inputs, 0, 1, beam_size=2)


def test_groups_that_share_a_step_are_told_to_name_their_states():
    x = sequence("x")
    first = layer.recurrent_group(rnn, x)
    with pytest.raises(ModelError, match="to stack groups"):
        layer.recurrent_group(rnn, first)
    with pytest.raises(ModelError, match="keeps its name outside the group"):
        Topology([first, layer.recurrent_group(rnn, x, reverse=True)])


def test_a_step_that_returns_its_argument_is_told_to_copy_it():
    x = sequence("x")
    with pytest.raises(ModelError, match=r"layer\.addto\(argument\)"):
        Topology(layer.recurrent_group(lambda row: row, x))
    assert infer(layer.recurrent_group(layer.addto, x), [([[1, 2]],)]).tolist() == [[1, 2]]


def test_an_image_that_is_too_small_names_its_data_layer():
    output = layer.img_conv(layer.data("photo", data_type.dense_vector(50)), 3, 2, num_channels=2)
    with pytest.raises(paddle.Error, match="'photo'"):
        infer(output, [(np.ones((2, 2, 2)),)])


@pytest.mark.parametrize("recut", [layer.seq_reshape, layer.resize])
def test_a_description_with_rows_of_no_numbers_is_refused(recut):
    output = recut(sequence("x"), 1)
    model = paddle.Model(output, paddle.parameters.create(output))
    description = model._network.description
    description["layers"][-1]["size"] = 0
    model._inference._network = type(model._network)(description)
    with pytest.raises(ModelError, match="rows of 0 numbers"):
        model.predict([([[1.0, 2.0]],)])


@pytest.mark.parametrize("batch", [[[1, 2]], np.ones((3, 2), int), ([1, 2], 0)])
@pytest.mark.parametrize("kind", [data_type.dense_vector, data_type.integer_value_sequence])
def test_a_sample_without_its_tuple_or_its_batch_is_told_so(kind, batch):
    x = layer.data("x", kind(2 if kind is data_type.dense_vector else 3))
    output = layer.fc(x, 1) if kind is data_type.dense_vector else layer.embedding(x, 1)
    with pytest.raises(DataError, match=r"'x': sample 0.*\(x,\).*batch\(reader, size\)"):
        infer(output, batch)
    with pytest.raises(DataError) as caught:
        infer(output, [([1, "two"],)])
    assert "(x,)" not in str(caught.value)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(
    ("name", "first"),
    [
        *((name, "beta1") for name in ("Adam", "AdamW", "Adamax")),
        *((name, "rho") for name in ("RMSProp", "AdaDelta", "DecayedAdaGrad")),
        ("Momentum", "momentum"),
    ],
)
def test_a_rate_as_the_first_argument_is_refused(name, first):
    rule = getattr(paddle.optimizer, name)
    rule(0.5)
    rule(0)
    rule(0.01, learning_rate=0.001)
    rule(**{first: 0.01})
    with pytest.raises(paddle.Error, match=rf"{name}: .*learning_rate=0\.01.* {first}=0\.01"):
        rule(0.01)


def outer_output():
    return layer.recurrent_group(lambda row: layer.fc(row, 2, name="first"), sequence("x"))


def test_arithmetic_in_a_step_on_another_groups_output():
    first = outer_output()
    second = layer.recurrent_group(lambda row: -row * 2.0, first)
    parameters = paddle.parameters.create(second)
    batch = [([[1.0, 2.0], [3.0, 4.0]],)]
    expected = -2 * paddle.infer(first, parameters, batch)
    assert np.allclose(paddle.infer(second, parameters, batch), expected)


def test_a_namesake_of_another_groups_output_in_a_step_is_named():
    def step(row):
        return layer.addto([row, layer.fc(row, 2, name="first")])

    with pytest.raises(ModelError, match="first"):
        Topology(layer.recurrent_group(step, outer_output()))
