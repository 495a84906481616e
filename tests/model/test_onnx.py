"""ONNX export, beyond the conformance networks."""

import itertools
import sys

import numpy as np
import onnx
import pytest

import sampan
from engine_case import Case
from onnx_runs import assert_agree, session_of
from random_expressions import BATCHES, LOG1P_POINTS, SOFTPLUS_POINTS, RandomExpression
from sampan import _core, activation, data_type, layer, networks, op
from sampan._onnx import elementwise, graph

LENGTHS = [3, 0, 1, 7, 0, 2, 5, 1, 4]


def model_of(outputs):
    parameters, rng = sampan.parameters.create(outputs), np.random.RandomState(0)
    for name in parameters.names():
        low = 0.1 if name.endswith(".w2") else -0.6
        parameters.set(name, rng.uniform(low, 0.6, parameters.get_shape(name)).astype(np.float32))
    return sampan.Model(outputs, parameters)


def steps(size, name="x"):
    return layer.data(name=name, type=data_type.dense_vector_sequence(size))


def words():
    return layer.data(name="x", type=data_type.integer_value_sequence(5))


def check(outputs, path, size):
    """Compare on ragged batches of the sequence `x`, and return the graph's operators."""
    model, rng = model_of(outputs), np.random.RandomState(1)
    session = session_of(model, path / "model.onnx")
    for lengths, spare in (LENGTHS, 0), (LENGTHS, 3), ([1], 0), ([0, 0], 0):
        batch = [(list(rng.randn(n, size).astype(np.float32)),) for n in lengths]
        assert_agree(model, session, batch, {"x": 0}, spare)
    return [node.op_type for node in onnx.load(path / "model.onnx").graph.node]


@pytest.mark.parametrize("reverse", [False, True])
@pytest.mark.parametrize(
    ("cell", "gates", "options", "operator"),
    [
        (layer.lstmemory, 4, {}, "LSTM"),
        (layer.lstmemory, 4, {"bias_attr": False}, "LSTM"),
        (layer.lstmemory, 4, {"act": activation.Relu(), "gate_act": activation.Tanh()}, "LSTM"),
        (layer.lstmemory, 4, {"state_act": activation.Linear()}, "Scan"),
        (layer.grumemory, 3, {}, "GRU"),
        (layer.grumemory, 3, {"act": activation.Relu()}, "GRU"),
        (layer.grumemory, 3, {"gate_act": activation.Tanh()}, "Scan"),
        (layer.recurrent, 1, {}, "RNN"),
        (layer.recurrent, 1, {"act": activation.SoftSign()}, "Scan"),
    ],
)
def test_a_cell_is_native_where_that_is_exact(cell, gates, options, operator, reverse, tmp_path):
    x = steps(3)
    projected = layer.fc(input=[x, x * 2], size=5 * gates, act=activation.Linear())
    operators = check(cell(input=projected, reverse=reverse, **options), tmp_path, 3)
    assert operator in operators
    assert ("MatMul" in operators) == (operator == "Scan")


def test_a_cell_does_not_take_over_a_projection_that_is_scaled_afterwards(tmp_path):
    dropped = sampan.attr.Extra(drop_rate=0.25)
    x = layer.fc(input=steps(3), size=8, act=activation.Linear(), layer_attr=dropped)
    biased = layer.fc(input=x, size=8, act=activation.Linear())
    twice = layer.addto(input=[biased, biased], bias_attr=True)
    check([layer.lstmemory(input=x), layer.lstmemory(input=twice), biased], tmp_path, 3)


@pytest.mark.parametrize("reverse", [False, True])
def test_a_step_attends_to_a_sequence_that_may_be_empty(reverse, tmp_path):
    source, target = steps(3, "source"), steps(2, "target")
    keys = layer.fc(input=source, size=4)
    boot = layer.fc(input=layer.last_seq(input=source), size=4)

    def step(source, keys, word):
        state = layer.memory(name="state", size=4, boot_layer=boot)
        context = networks.simple_attention(source, keys, state)
        reread = layer.last_seq(input=networks.simple_gru(input=source, size=2))
        return layer.fc(name="state", input=[context, reread, word, state], size=4)

    inputs = [layer.StaticInput(source), layer.StaticInput(keys), target]
    model = model_of(layer.recurrent_group(step, inputs, reverse))
    session, rng = session_of(model, tmp_path / "model.onnx"), np.random.RandomState(1)
    batch = [
        (list(rng.randn(m, 3)), list(rng.randn(n, 2)))
        for m, n in itertools.product([0, 1, 4], [3, 0, 1])
    ]
    assert_agree(model, session, batch, {"source": 0, "target": 1}, spare=1)


@pytest.mark.parametrize("batch", BATCHES)
@pytest.mark.parametrize("seed", range(100))
def test_a_random_expression(seed, batch, tmp_path):
    case = Case()
    expression = RandomExpression(case, seed, BATCHES[batch])
    model = sampan.Model(expression.output, expression.parameters())
    feeding = {name: column for column, name in enumerate(case.columns)}
    session = session_of(model, tmp_path / "model.onnx")
    assert_agree(model, session, case.samples, feeding, spare=seed % 2)


@pytest.mark.parametrize(
    ("function", "exact", "points"),
    [
        (op.log1p, np.log1p, LOG1P_POINTS),
        (op.softplus, lambda x: np.logaddexp(0, x), SOFTPLUS_POINTS),
        (lambda x: op.clip(x, -1, 2), lambda x: x.clip(-1, 2), SOFTPLUS_POINTS),
    ],
    ids=["log1p", "softplus", "clip"],
)
def test_composed_functions_keep_their_accuracy(function, exact, points, tmp_path):
    model = model_of(function(layer.data("x", data_type.dense_vector(len(points)))))
    x = np.float32([points])
    (found,) = session_of(model, tmp_path / "model.onnx").run(None, {"x": x})
    np.testing.assert_allclose(found, exact(x.astype(float)), 1e-6, 1e-37)


def test_every_activation_of_the_engine_has_a_rule():
    assert set(_core.activation_names()) - set(elementwise.FUNCTIONS) == set()


@pytest.mark.parametrize("reverse", [False, True])
def test_a_cell_of_operators(reverse, tmp_path):
    a, b, c = (layer.parameter((3, 3)) for _ in range(3))

    def step(word):
        h = layer.memory(None, size=3)
        gate = op.sigmoid(word @ a + h @ b)
        new = (1 - gate) * h + gate * op.tanh(word @ c + (gate * h) @ layer.parameter((3, 3)).T)
        h.set_input(new)
        return new

    assert "Scan" in check(layer.recurrent_group(step, steps(3), reverse), tmp_path, 3)


@pytest.mark.parametrize(
    ("weights", "booted", "operator"),
    [
        (lambda w: w, False, "RNN"),
        (lambda w: w, True, "Scan"),
        (lambda w: w.T, False, "Scan"),
        (lambda w: w * 2, False, "Scan"),
        (lambda w: w[:, :1], False, "Scan"),
    ],
)
def test_a_group_is_native_only_if_it_is_the_plain_recurrence(weights, booted, operator, tmp_path):
    x, w = steps(3), weights(layer.parameter((3, 3)))

    def step(word):
        h = layer.memory(None, size=3, boot_layer=boot)
        new = op.tanh(word + h @ w)
        h.set_input(new)
        return new

    boot = layer.last_seq(input=x) if booted else None
    assert operator in check(layer.recurrent_group(step, x), tmp_path, 3)


def test_a_focal_loss_and_its_labels_out_of_range(tmp_path):
    x = layer.data("x", data_type.dense_vector(4))
    label = layer.data("label", data_type.integer_value(3))
    plain = op.cross_entropy(x @ layer.parameter((4, 3)), label)
    model = model_of((1 - op.exp(-plain)) ** 2 * plain)
    session, rows = session_of(model, tmp_path / "model.onnx"), np.random.RandomState(1).randn(3, 4)
    assert_agree(model, session, list(zip(rows, [2, 0, 1], strict=True)), {"x": 0, "label": 1})
    for bad in (3, -1):
        with pytest.raises(Exception, match=r"(?i)out of range"):
            session.run(None, {"x": np.zeros((1, 4), "f"), "label": np.array([bad])})


def test_a_parameter_is_stored_once_and_rearranged_beforehand(tmp_path):
    w = layer.parameter((4, 25))
    square = w.reshape(2, 2, 25).transpose(2, 1, 0).reshape(10, 10)
    x = layer.data("x", data_type.dense_vector(10))
    model = model_of(op.tanh(x @ square) @ square)
    assert_agree(model, session_of(model, tmp_path / "m.onnx"), [(np.ones(10),)], {"x": 0})
    exported = onnx.load(tmp_path / "m.onnx").graph
    assert [list(x.dims) for x in exported.initializer] == [[10, 10]]
    assert [node.op_type for node in exported.node] == ["MatMul", "Tanh", "MatMul", "Identity"]


def test_images_keep_their_order_and_shape_between_image_layers(tmp_path):
    x = layer.data(name="x", type=data_type.dense_vector_sequence(2 * 6 * 6), height=6, width=6)
    linear = {"filter_size": 3, "num_filters": 4, "padding": 1, "act": activation.Linear()}
    first = layer.batch_norm(input=layer.img_conv(input=x, num_channels=2, **linear))
    both = layer.addto(input=[first, layer.img_conv(input=first, **linear)], act=activation.Relu())
    operators = check(layer.img_pool(input=both, pool_size=2, stride=2), tmp_path, 72)
    between = operators[operators.index("Conv") : operators.index("MaxPool")]
    assert between == ["Conv", "BatchNormalization", "Relu", "Conv", "Add", "Relu"]
    check(layer.switch_order(input=first, reshape_axis=1), tmp_path, 72)


def test_sequences_of_unrelated_lengths_are_joined(tmp_path):
    model = model_of(layer.seq_concat(steps(2, "a"), steps(2, "b")))
    rng = np.random.RandomState(1)
    batch = [(list(rng.randn(m, 2)), list(rng.randn(n, 2))) for m in (0, 1, 3) for n in (2, 0)]
    assert_agree(model, session_of(model, tmp_path / "m.onnx"), batch, {"a": 0, "b": 1}, spare=1)


@pytest.mark.parametrize("stride", [1, 3, 10**9])
def test_windows_along_a_sequence(stride, tmp_path):
    x, kinds = steps(2), (sampan.pooling.Max, sampan.pooling.Avg, sampan.pooling.SquareRootN)
    outputs = [layer.pooling(input=x, pooling_type=kind(), stride=stride) for kind in kinds]
    outputs += [end(input=x, stride=stride) for end in (layer.first_seq, layer.last_seq)]
    check(outputs, tmp_path, 2)


def test_contexts_reach_past_short_sequences(tmp_path):
    x = steps(2)
    terms = [layer.context_projection(x, 3, start) for start in (-5, -2, -1, 0, 2)]
    terms += [layer.context_projection(x, 1, start, padding_attr=True) for start in (-2, 2)]
    check([layer.mixed(input=term) for term in terms], tmp_path, 2)


def test_the_best_path_keeps_to_the_allowed_transitions(tmp_path):
    allowed = ~np.eye(4, dtype=bool)
    check(layer.crf_decoding(input=steps(4), size=4, allowed=allowed), tmp_path, 4)


def test_the_best_path_keeps_to_the_permitted_ends(tmp_path):
    check(layer.crf_decoding(steps(4), 4, first=[1, 1, 0, 0], last=[0, 1, 1, 0]), tmp_path, 4)


def test_layer_norm_and_batch_norm_over_steps(tmp_path):
    x = steps(6)
    check([layer.layer_norm(input=x), layer.batch_norm(input=x)], tmp_path, 6)


def test_pooling_windows_that_leave_the_image(tmp_path):
    x = layer.data(name="x", type=data_type.dense_vector_sequence(2 * 5 * 4), height=5, width=4)
    kinds = [(sampan.pooling.Max, True), (sampan.pooling.Avg, True), (sampan.pooling.Avg, False)]
    outputs = [
        layer.img_pool(
            input=x,
            pool_size=size,
            stride=stride,
            padding=padding,
            pool_type=kind(),
            ceil_mode=ceiling,
            **({} if exclude else {"exclude_mode": False}),
        )
        for size, stride, padding in [(3, 2, 1), (2, 3, 0), (2, 1, 3), (2, 3, 2), (1, 2, 1)]
        for kind, exclude in kinds
        for ceiling in (True, False)
    ]
    check(outputs, tmp_path, 40)


def test_id_minus_one_is_zeros_and_other_ids_out_of_range_fail(tmp_path):
    model = model_of(layer.embedding(input=words(), size=3))
    session = session_of(model, tmp_path / "model.onnx")
    assert_agree(model, session, [([4, -1, 0],), ([-1],), ([],)], {"x": 0})
    for bad in (5, -2):
        with pytest.raises(Exception, match="out of data bounds"):
            session.run(None, {"x": np.array([[bad]]), "x_lengths": np.array([1])})


def test_a_batch_of_no_samples_does_not_crash_a_recurrent_operator(tmp_path):
    session = session_of(model_of(layer.lstmemory(input=steps(8))), tmp_path / "model.onnx")
    with pytest.raises(Exception, match="Gather"):
        session.run(None, {"x": np.zeros((0, 1, 8), "f"), "x_lengths": np.zeros(0, np.int64)})


def test_ids_are_picked_from_sequences(tmp_path):
    x = words()
    model = model_of([layer.first_seq(input=x), layer.last_seq(input=x), x])
    session = session_of(model, tmp_path / "model.onnx")
    assert_agree(model, session, [([4, 1, 3],), ([2],), ([],)], {"x": 0})


def test_sparse_rows_may_be_empty_or_repeat_a_column(tmp_path):
    x = layer.data(name="x", type=data_type.sparse_float_vector(6))
    model = model_of([layer.fc(input=x, size=2), layer.factorization_machine(x, factor_size=2)])
    session = session_of(model, tmp_path / "model.onnx")
    for batch in [([(5, 2.0), (0, -1.0)],), ([],), ([(1, 0.5), (1, 2.0)],)], [([],)]:
        assert_agree(model, session, batch, {"x": 0})


def test_derived_names_yield_to_those_of_layers(tmp_path):
    output = layer.pooling(name="x_lengths", input=steps(2))
    session = session_of(model_of(output), tmp_path / "model.onnx")
    assert [x.name for x in session.get_inputs()] == ["x", "x_lengths_"]
    assert [x.name for x in session.get_outputs()] == ["x_lengths"]


def test_a_refusal_names_the_layer_and_keeps_the_old_file(tmp_path):
    def step(x):
        return layer.sampling_id(name="draw", input=x)

    path = tmp_path / "model.onnx"
    path.write_bytes(b"old")
    with pytest.raises(sampan.ModelError, match=r"'draw@loop' \(.*test_onnx.py:\d+\) cannot be"):
        model_of(layer.recurrent_group(step, steps(2), name="loop")).export_onnx(path)
    assert [file.read_bytes() for file in tmp_path.iterdir()] == [b"old"]


def test_a_model_too_large_for_the_format_is_refused(tmp_path, monkeypatch):
    monkeypatch.setattr(graph, "MAX_BYTES", 10_000)
    with pytest.raises(sampan.ModelError, match="at most 10,000"):
        model_of(layer.fc(input=steps(100), size=100)).export_onnx(tmp_path / "model.onnx")


def test_too_many_weights_are_refused_before_they_are_copied(tmp_path, monkeypatch):
    model = model_of(layer.fc(input=steps(100), size=100))
    monkeypatch.setattr(graph, "MAX_BYTES", 10_000)
    monkeypatch.setattr(sampan.Model, "_value", None)
    with pytest.raises(sampan.ModelError, match="needs 40,400 bytes"):
        model.export_onnx(tmp_path / "model.onnx")


def test_the_missing_extra_is_named(tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "onnx", None)
    with pytest.raises(ImportError, match=r"sampan\[onnx\]"):
        model_of(layer.fc(input=steps(2), size=2)).export_onnx(tmp_path / "model.onnx")


@pytest.mark.parametrize("first", [False, True])
@pytest.mark.parametrize(
    "build",
    [
        lambda x: layer.self_attention(x, 2, dropout=0.5, bias_attr=False),
        lambda x: layer.self_attention(x, 3, True, relative_buckets=8, relative_distance=4),
        lambda x: x + layer.position_embedding(x, 7, 2),
        lambda x: networks.transformer_encoder(x, 2, 2, 5, dropout=0.1, epsilon=0.01),
        lambda x: networks.transformer_encoder(x, 1, 1, 5, activation.Silu(), norm_first=True),
        lambda x: layer.layer_norm(x, activation.Gelu(approximate=True), bias_attr=False),
    ],
)
def test_transformer_layers(build, first, tmp_path):
    output = build(steps(6))
    assert "Scan" not in check(layer.first_seq(output) if first else output, tmp_path, 6)


def test_positions_that_skip_padding_ids(tmp_path):
    ids = words()
    x = layer.embedding(ids, 3)
    model = model_of(x + layer.position_embedding(x, 5, 2, ids=ids, padding_id=1))
    session = session_of(model, tmp_path / "model.onnx")
    assert_agree(model, session, [([4, 1, 0, 1, 3],), ([],), ([1],)], {"x": 0}, 3)
