"""Self-attention, positions and the encoder, against NumPy."""

import itertools

import numpy as np
import pytest

import sampan as paddle
from engine_case import (
    NESTED,
    PASSES,
    SEQUENCES,
    Case,
    Stepper,
    assert_same_outputs,
    assert_same_results,
    loss_of,
)
from sampan import _core, activation, attr, data_type, layer, networks, pooling
from transformer_networks import NETWORKS, WIDTH, attention, encoder

SHAPES = {"flat": [5, 0, 1, 70, 17], "nested": NESTED, "empty": [0, 0]}
every_shape = pytest.mark.parametrize("shape", SHAPES.values(), ids=SHAPES)


def sequences(case, shape):
    """Return the innermost sequences of the first data layer."""
    column = case.columns["data0"]
    parts = itertools.chain(*column) if isinstance(shape[0], list) else column
    return [np.reshape(part, (len(part), WIDTH)) for part in parts]


def assert_rows(case, output, parameters, expected):
    for passes_off in ("", "all"):
        found = case.infer([output], parameters, passes_off)[0]["value"].values
        np.testing.assert_allclose(found, np.vstack(expected), atol=2e-5)


@every_shape
@pytest.mark.parametrize(
    ("heads", "options"),
    [
        (1, {}),
        (3, {"causal": True, "dropout": 0.5}),
        (6, {"bias_attr": False}),
        (2, {"relative_buckets": 32}),
        (2, {"relative_buckets": 9, "relative_distance": 8, "causal": True}),
    ],
    ids=str,
)
def test_self_attention(shape, heads, options):
    case = Case()
    output = layer.self_attention(case.data(WIDTH, shape), heads, name="a", **options)
    parameters = case.parameters(output)
    settings = heads, options.get("causal"), options.get("relative_distance", 128)
    expected = [attention(x, parameters, "a", *settings) for x in sequences(case, shape)]
    assert_rows(case, output, parameters, expected)


@every_shape
@pytest.mark.parametrize(("causal", "norm_first"), [(False, False), (True, True)])
def test_the_encoder(shape, causal, norm_first):
    case = Case()
    x = case.data(WIDTH, shape)
    x += layer.position_embedding(x, 70, offset=2, name="p")
    output = networks.transformer_encoder(x, 2, 3, 7, None, 0.1, causal, norm_first, name="e")
    parameters = case.parameters(output)
    assert parameters["_p.w0"].shape == (72, WIDTH)
    expected = [
        encoder(x + parameters["_p.w0"][2 : 2 + len(x)], parameters, "e", 2, 3, causal, norm_first)
        for x in sequences(case, shape)
    ]
    assert_rows(case, output, parameters, expected)
    if shape is not NESTED:
        firsts = [y[:1] if len(y) else np.zeros((1, WIDTH)) for y in expected]
        assert_rows(case, layer.first_seq(output), parameters, firsts)


def test_a_group_over_sub_sequences_attends_within_each():
    def step(part):
        before = layer.expand(layer.memory("state", WIDTH), part)
        seen = layer.self_attention(part + before, 2, name="a", param_attr=named, bias_attr=False)
        return layer.pooling(seen, pooling.Sum(), name="state")

    case, named = Case(), [attr.Param(f"_a.w{i}") for i in range(4)]
    output = layer.recurrent_group(step, layer.SubsequenceInput(case.data(WIDTH, NESTED)))
    parameters, expected = case.parameters(output), []
    for (document,) in case.samples:
        state = np.zeros(WIDTH)
        for part in document:
            state = attention(np.reshape(part, (-1, WIDTH)) + state, parameters, "a", 2).sum(0)
            expected.append(state)
    assert_rows(case, output, parameters, expected)


def test_padding_ids_are_not_counted():
    case = Case()
    ids = case.given(data_type.integer_value_sequence(9), [[5, 1, 7, 1, 3], [], [1], [4]])
    x = layer.embedding(ids, 2)
    output = layer.position_embedding(x, 5, 2, "p", ids=ids, padding_id=1)
    parameters = case.parameters(output)
    assert_rows(case, output, parameters, parameters["_p.w0"][[2, 1, 3, 1, 4, 1, 2]])


@pytest.mark.parametrize("shape", [[3, 0, 4], [[3], [], [3, 4]]], ids=["flat", "nested"])
def test_a_sequence_past_max_length_is_refused(shape):
    case = Case()
    output = layer.position_embedding(case.data(2, shape), 3, offset=5, name="p")
    with pytest.raises(paddle.DataError, match=r"'p'.*sample 2 .* 4 steps.*max_length is 3"):
        case.infer([output], case.parameters(output))


@pytest.mark.parametrize("name", NETWORKS)
def test_no_pass_changes_a_result(name):
    case = Case()
    output = NETWORKS[name](case)
    cost = loss_of(output)
    parameters = case.parameters(cost)
    step = Stepper(case, [cost], parameters, passes_off="all").step()
    inferred = case.infer([output], parameters, "all")
    for off in ("", *PASSES):
        assert_same_results(Stepper(case, [cost], parameters, (), off).step(), step, 1e-4, off)
        assert_same_outputs(case.infer([output], parameters, off), inferred, 1e-5, off)


def test_a_norm_of_a_sum_still_checks_the_lengths():
    case = Case()
    output = layer.layer_norm(case.data(3, [1, 2]) + case.data(3, [2, 1]))
    with pytest.raises(paddle.DataError, match="in sample 0"):
        case.infer([output], case.parameters(output))


@pytest.mark.parametrize("precision", ["float32", "bfloat16", "int8"])
def test_a_sample_has_the_same_bits_in_any_batch_and_with_any_threads(precision):
    case = Case()
    encoded = networks.transformer_encoder(case.data(24, [5, 1, 270, 0, 33, 16]), 2, 2, 40)
    parameters = case.parameters(encoded)
    whole, first = (
        paddle.Model(y, parameters).with_precision(precision)
        for y in (encoded, layer.first_seq(encoded))
    )
    paddle.init(threads=1)
    alone = [whole.predict([sample]).values for sample in case.samples]
    firsts = np.vstack([rows[:1] if len(rows) else np.zeros((1, 24)) for rows in alone])
    for threads in (1, 2, 3):
        paddle.init(threads=threads)
        np.testing.assert_array_equal(whole.predict(case.samples).values, np.vstack(alone))
        np.testing.assert_array_equal(first.predict(case.samples[::-1]), firsts[::-1])


def test_dropout_drops_single_weights_and_scales_the_others_up():
    case, steps = Case(), 64
    x = case.given(data_type.dense_vector_sequence(steps), [np.eye(steps)] * 2)
    output = layer.self_attention(x, 1, dropout=0.25, name="a", bias_attr=False)
    cost = layer.sum_cost(output)
    parameters = case.parameters(cost)
    for i in range(4):  # the result is then the matrix of weights, which are all equal
        parameters[f"_a.w{i}"] = np.eye(steps) * (i >= 2)
    weights = Stepper(case, [cost], parameters, [output]).step().outputs[-1]["value"].values
    np.testing.assert_allclose(weights[weights != 0], 1 / steps / 0.75, rtol=1e-5)
    assert (weights == 0).mean() == pytest.approx(0.25, abs=0.02)
    assert len(np.unique(weights, axis=0)) == 2 * steps


def test_upscaled_dropout_changes_nothing_in_inference():
    case = Case()
    x = case.given(data_type.dense_vector(500), [np.ones(500)])
    output = layer.dropout(layer.scale_shift(x, "s", bias_attr=False), 0.2, upscale=True)
    cost = layer.sum_cost(output)
    parameters = case.parameters(cost)
    parameters["_s.w0"] = np.full((1, 1), 4)
    dropped = Stepper(case, [cost], parameters, [output]).step().outputs[-1]["value"].values
    assert np.unique(dropped) == pytest.approx([0, 5])
    assert (dropped == 0).mean() == pytest.approx(0.2, abs=0.05)
    assert_rows(case, output, parameters, np.full((1, 500), 4))


@pytest.mark.usefixtures("no_garbage")
def test_the_memory_of_a_training_step_is_linear_in_the_length():
    def peak(steps):
        case = Case()
        x = case.values(4, [steps])
        cost = layer.sum_cost(layer.self_attention(x, 1, dropout=0.1, relative_buckets=4))
        stepper = Stepper(case, [cost], case.parameters(cost))
        _core.release_cached_buffers()
        before = _core.memory_statistics()["live_bytes"]
        stepper.step()
        after = _core.memory_statistics()  # what a kernel has freed again is in the cache
        return after["live_bytes"] + after["cached_bytes"] - before

    paddle.init(threads=1)
    short, middle, long = map(peak, (256, 1024, 4096))
    # A fixed part, which depends on the instruction set, can be half of the shortest's memory.
    assert 2**2 * short < long < 5**2 * short
    assert middle < 5 * short
    assert middle < 4 * 1024**2 / 4  # a quarter of one matrix of scores


def costs_of_training(cost, parameters, batches):
    events = []
    trainer = paddle.trainer.SGD(cost, parameters, paddle.optimizer.Adam(learning_rate=0.01))
    trainer.train(lambda: batches, 1, events.append)
    return [event.cost for event in events if isinstance(event, paddle.event.EndIteration)]


def test_an_encoder_learns_to_copy_the_last_token_to_the_first_step():
    def batch(size):
        texts = [rng.integers(4, size=rng.integers(2, 6)).tolist() for _ in range(size)]
        return [([4, *text, 5], text[-1]) for text in texts]

    rng = np.random.default_rng(0)
    x = layer.embedding(layer.data("words", data_type.integer_value_sequence(6)), 16)
    x += layer.position_embedding(x, 7, param_attr=attr.Param(initial_std=0.5))
    encoded = networks.transformer_encoder(x, 2, 2, 32, norm_first=True)
    scores = layer.fc(layer.first_seq(encoded), 4, activation.Softmax())
    cost = layer.classification_cost(scores, layer.data("label", data_type.integer_value(4)))
    parameters = paddle.parameters.create(cost)
    costs_of_training(cost, parameters, [batch(32) for _ in range(300)])
    texts, labels = zip(*batch(200), strict=True)
    found = paddle.Model(scores, parameters).predict([(text,) for text in texts])
    assert (found.argmax(1) == labels).mean() > 0.95


def test_an_encoder_trains_between_an_lstm_and_a_crf():
    words = layer.data("words", data_type.integer_value_sequence(3))
    tags = layer.data("tags", data_type.integer_value_sequence(3))
    states = networks.simple_lstm(layer.embedding(words, 8), 8)
    scores = layer.fc(networks.transformer_encoder(states, 1, 2, 8), 3, activation.Linear())
    cost = layer.crf(scores, tags, param_attr=attr.Param("moves"))
    parameters, texts = paddle.parameters.create(cost), [[0, 1, 2, 2], [1], [2, 0, 0]]
    costs = costs_of_training(cost, parameters, [[(text, text[::-1]) for text in texts]] * 60)
    assert costs[-1] < costs[0] / 20
    best = paddle.Model(layer.crf_decoding(scores, 3, param_attr=attr.Param("moves")), parameters)
    assert best.predict([(text,) for text in texts]).to_lists() == [text[::-1] for text in texts]


MISTAKES = {
    "num_heads is 4.*divide.* 6": lambda x: layer.self_attention(x, 4),
    "num_heads is 0": lambda x: layer.self_attention(x, 0),
    "causal is 'yes'": lambda x: layer.self_attention(x, 2, "yes"),
    "causal is 2": lambda x: layer.self_attention(x, 2, 2),
    "dropout is 1": lambda x: layer.self_attention(x, 2, dropout=1),
    "dropout is -0.5": lambda x: layer.self_attention(x, 2, dropout=-0.5),
    "sequence": lambda x: layer.self_attention(layer.pooling(x), 2),
    "share one": lambda x: layer.self_attention(x, 2, param_attr=attr.Param("w")),
    "2 entries": lambda x: layer.self_attention(x, 2, bias_attr=[True, False]),
    "bias_attr is 'no'": lambda x: layer.self_attention(x, 2, bias_attr="no"),
    "at least 4 buckets": lambda x: layer.self_attention(x, 2, relative_buckets=3),
    "relative_distance 8": lambda x: layer.self_attention(
        x, 2, relative_buckets=32, relative_distance=8
    ),
    "need relative_buckets": lambda x: layer.self_attention(x, 2, relative_distance=8),
    "max_length is 0": lambda x: layer.position_embedding(x, 0),
    "offset is -1": lambda x: layer.position_embedding(x, 4, -1),
    "given together": lambda x: layer.position_embedding(x, 4, padding_id=1),
    "ids": lambda x: layer.position_embedding(x, 4, 2, ids=x, padding_id=1),
    "num_layers is 0": lambda x: networks.transformer_encoder(x, 0, 2, 4),
    "inner_size is 0": lambda x: networks.transformer_encoder(x, 1, 2, 0),
    "upscale is 'yes'": lambda x: layer.dropout(x, 0.5, upscale="yes"),
    "rate is 1.5": lambda x: layer.dropout(x, 1.5, upscale=True),
    "Gelu": lambda x: layer.grumemory(x, act=activation.Gelu()),
}


@pytest.mark.parametrize("message", MISTAKES)
def test_a_bad_argument_is_explained(message):
    with pytest.raises(paddle.ModelError, match=message):
        MISTAKES[message](Case().data(WIDTH, SEQUENCES))
