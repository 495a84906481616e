"""Operators and `sampan.op` against NumPy, and the errors for shapes that do not fit."""

import io
import math
import operator
import pickle

import numpy as np
import pytest

import sampan as paddle
from engine_case import NESTED, SEQUENCES, Case, Stepper, assert_same_results, loss_of
from random_expressions import BATCHES, LOG1P_POINTS, SOFTPLUS_POINTS, RandomExpression
from sampan import DataError, ModelError, activation, attr, data_type, layer, op, pooling
from sampan._graph import numpy_names


def given(case, rows):
    return case.given(data_type.dense_vector(np.shape(rows)[1]), list(rows))


def values(case, output):
    return case.infer(output, case.parameters(output))[0]["value"].values


@pytest.mark.parametrize("batch", BATCHES)
@pytest.mark.parametrize("seed", range(150))
def test_a_random_expression_agrees_with_numpy(seed, batch):
    case = Case(seed)
    expression = RandomExpression(case, seed, BATCHES[batch])
    output, expected = expression.output, expression.expected
    assert output.shape[1:] == expected.shape[1:]
    for passes_off in ("", "all"):
        found = case.infer(output, expression.parameters(), passes_off)[0]["value"].values
        np.testing.assert_allclose(found, expected.reshape(-1, output.size), 2e-4, 2e-5)


def test_a_focal_loss_is_a_few_lines(case):
    x, label = case.data(4), case.ids(3)
    logits = x @ layer.parameter((4, 3), attr.Param("w"))
    plain = op.cross_entropy(logits, label)
    cost = (1 - op.exp(-plain)) ** 2 * plain
    parameters = case.parameters(cost)
    trainer = paddle.trainer.SGD(cost, parameters, paddle.optimizer.Adam(learning_rate=0.1))

    def reference():
        z = np.array(case.columns["data0"]) @ parameters["w"]
        p = np.exp(z[range(5), case.columns["data1"]]) / np.exp(z).sum(axis=1)
        return np.mean(-((1 - p) ** 2) * np.log(p))

    before = reference()
    assert trainer.test(lambda: [case.samples]).cost == pytest.approx(before, rel=1e-5)
    trainer.train(lambda: [case.samples], 20)
    assert reference() < before / 2


@pytest.mark.parametrize("shape", [SEQUENCES, NESTED])
def test_a_cell_of_operators_equals_one_of_classic_layers(case, shape):
    def weights(name):
        return layer.parameter((3, 3), attr.Param(name))

    def own(x, gate_of_x):
        h = layer.memory(None, 3)
        gate = op.sigmoid(x @ gate_of_x + h @ outside)
        new = (1 - gate) * h + gate * op.tanh((gate * h) @ weights("c") + x)
        h.set_input(new)
        return new

    def classic(x):
        def times(a, b):
            return layer.mixed(input=layer.dotmul_operator(a, b))

        h = layer.memory("h", 3)
        shared = [attr.Param("a"), attr.Param("b")]
        gate = layer.fc([x, h], 3, activation.Sigmoid(), param_attr=shared, bias_attr=False)
        terms = [layer.full_matrix_projection(times(gate, h), 3, attr.Param("c"))]
        new = layer.mixed(3, [*terms, layer.identity_projection(x)], act=activation.Tanh())
        return layer.addto([times(1 - gate, h), times(gate, new)], name="h")

    def run(step, *settings):
        def over_words(words):
            return layer.recurrent_group(step, [words, *settings])

        states = layer.recurrent_group(over_words, x) if shape is NESTED else over_words(x)
        cost = layer.sum_cost(op.square(states))
        return Stepper(case, [cost], parameters or case.parameters(cost), [states])

    x, outside, parameters = case.data(3, shape), weights("b"), None
    first = run(classic)
    parameters = first.parameters
    assert_same_results(run(own, weights("a")).step(), first.step(), 1e-5)


@pytest.mark.parametrize("passes_off", ["", "all"])
def test_axes_pass_into_and_out_of_a_group(case, passes_off):
    w = layer.parameter((3, 2), attr.Param("w"))

    def step(matrix):
        total = layer.memory("total", 4)
        return layer.addto((matrix @ w) + total.reshape(-1, 2, 2), name="total")

    totals = layer.recurrent_group(step, case.data(6, SEQUENCES).reshape(-1, 2, 3))
    output = layer.last_seq(totals).sum(axis=1)
    assert (totals.shape, output.shape) == ((-1, 2, 2), (-1, 2))
    parameters = case.parameters(output)
    sums = [np.reshape(rows, (-1, 3)).sum(axis=0) for rows in case.columns["data0"]]
    found = case.infer(output, parameters, passes_off)[0]["value"].values
    np.testing.assert_allclose(found, sums @ parameters["w"], atol=1e-5)


def test_images_have_their_axes_and_ops_make_images(case):
    x = case.data(24, height=3, width=4)
    pooled = layer.img_pool(x, 2, pool_type=pooling.Avg())
    assert (x.shape, (x + 1).shape, pooled.shape) == ((-1, 2, 3, 4), (-1, 2, 3, 4), (-1, 2, 2, 3))
    images = np.reshape(case.columns["data0"], (5, 2, 3, 4))
    np.testing.assert_allclose(values(case, x.mean(axis=(2, 3))), images.mean((2, 3)), atol=1e-6)
    columns = layer.img_pool(x.transpose(0, 1, 3, 2), (3, 1), pool_type=pooling.Max())
    np.testing.assert_allclose(values(case, columns), images.max(axis=2).reshape(5, -1), 1e-6)


@pytest.mark.parametrize("join", [lambda a, b: a / 2 + b, lambda a, b: 0.5 * (a + 2 * b)])
def test_a_ctc_cost_is_one_number_to_operators(case, join):
    frames = case.data(4, [3, 4, 5, 3, 4])
    costs = [layer.warp_ctc(frames, case.ids(3, [1] * 5), blank=3), layer.sum_cost(case.data(2))]
    first, second = (values(case, cost) for cost in costs)
    np.testing.assert_allclose(values(case, join(*costs)), first / 2 + second, 1e-5)


def test_parameters_of_any_rank_are_shown_and_archived(case):
    shapes = {"vector": (3,), "cube": (2, 1, 3)}
    vector, cube = (layer.parameter(shape, attr.Param(name)) for name, shape in shapes.items())
    output = case.data(3)[:, None, None] * cube + vector
    parameters, archive = case.parameters(output), io.BytesIO()
    parameters.to_tar(archive)
    archive.seek(0)
    loaded = paddle.parameters.Parameters.from_tar(archive)
    for name, shape in shapes.items():
        assert loaded[name].shape == shape
        assert (loaded[name] == parameters[name]).all()
    assert "op.multiply" in paddle.Model(output, loaded).summary()


def test_a_search_may_use_operators_and_parameters(case):
    def generated(scores_of):
        inputs = [layer.StaticInput(x), layer.GeneratedInput(5, "table", 3)]
        search = layer.beam_search(lambda x, word: scores_of(x + word), inputs, 0, 1, 2, 4)
        return paddle.Model(search, case.parameters(search)).generate(case.samples)

    x, shared = case.data(3), attr.Param("w")
    w = layer.parameter((3, 5), shared)
    own = generated(lambda h: op.softmax(h @ w))
    classic = generated(lambda h: layer.fc(h, 5, activation.Softmax(), None, shared, False))
    assert [[ids for ids, _ in found] for found in own] == [[ids for ids, _ in x] for x in classic]


def test_shapes_and_axes_may_be_arrays(case):
    rows = np.arange(24).reshape(2, 12)
    cube = (+given(case, rows)).reshape(np.array([-1, 3, 2, 2]))
    output = cube.transpose(np.argsort([0, 2, 3, 1])).sum(axis=np.array([1, 3]))
    assert (np.shape(output), np.ndim(output)) == ((-1, 3), 2)
    assert values(case, output).tolist() == rows.reshape(2, 3, 4).sum(axis=2).tolist()


def test_sparse_rows_times_a_parameter(case):
    output = case.sparse(7) @ layer.parameter((7, 2), attr.Param("w", sparse_update=True))
    parameters = case.parameters(output)
    expected = [
        sum((v * parameters["w"][i] for i, v in row), np.zeros(2)) for row in case.columns["data0"]
    ]
    np.testing.assert_allclose(case.infer(output, parameters)[0]["value"].values, expected, 0, 1e-6)


def test_softmax_and_its_kin_are_exact_on_extreme_numbers(case):
    rows = np.array([[0, -80, -np.inf], [1e4, 0, -1e4], [-np.inf] * 3])
    x = given(case, rows).reshape(-1, 3)
    assert values(case, op.softmax(x))[0].tolist() == pytest.approx([1, math.exp(-80), 0], 1e-5, 0)
    assert values(case, op.log_softmax(x))[:2].tolist() == [[0, -80, -np.inf], [0, -1e4, -2e4]]
    assert values(case, op.logsumexp(x)).ravel().tolist() == [0, 1e4, -np.inf]
    assert values(case, op.sigmoid(x))[1].tolist() == [1, 0.5, 0]
    masked = op.softmax(op.where(x == 0, -math.inf, op.tanh(x)))
    assert values(case, masked)[0].tolist() == [0, 0.5, 0.5]


def test_soft_labels_and_smoothing(case):
    logits, targets = np.array([[1.0, 2.0, -1.0]]), np.array([[0.25, 0.75, 0]])
    cost = op.cross_entropy(given(case, logits), given(case, targets), smoothing=0.3)
    logs = logits - np.log(np.exp(logits).sum())
    assert values(case, cost).item() == pytest.approx(-((0.7 * targets + 0.1) * logs).sum())


def test_log_probabilities_and_scaled_tanh_are_logits(case):
    x, label = case.data(3), case.ids(3)
    capped = 30 * op.tanh(x)
    costs = [op.cross_entropy(logits, label) for logits in (capped, op.log(op.softmax(capped)))]
    np.testing.assert_allclose(*(values(case, cost) for cost in costs), 1e-4, 1e-5)


ACCURATE = [
    (op.log1p, np.log1p, lambda x: 1 / (1 + x), LOG1P_POINTS),
    (
        op.softplus,
        lambda x: np.logaddexp(0, x),
        lambda x: np.exp(-np.logaddexp(0, -x)),
        SOFTPLUS_POINTS,
    ),
]


@pytest.mark.parametrize("passes_off", ["", "all"])
@pytest.mark.parametrize(
    ("function", "exact", "slope", "points"), ACCURATE, ids=["log1p", "softplus"]
)
def test_log1p_and_softplus_are_accurate_everywhere(
    case, function, exact, slope, points, passes_off
):
    x = np.float32([*points, np.inf, -np.inf, -1, -2, np.nan]).astype(float)
    output = function(given(case, [x]), name="own")
    found = case.infer(output, case.parameters(output), passes_off)[0]["value"].values
    with np.errstate(all="ignore"):
        np.testing.assert_allclose(found[0], exact(x), 1e-6, 1e-37)
    assert output.name == "own"
    x = x[: len(points)]
    np.testing.assert_allclose(gradient_at(Case(), function, x), slope(x), 1e-6, 1e-37)


@pytest.mark.parametrize("bounds", [(-1, 2), (None, 0), (0, None), (2, 1), ([0, 1, 2, 3], np.inf)])
def test_clip_is_numpy_s(case, bounds):
    rows = np.array([[-3, 0.5, 7, np.nan], [np.inf, -np.inf, 2, 0]])
    found = values(case, op.clip(given(case, rows), *bounds))
    np.testing.assert_array_equal(found, np.clip(rows, *bounds))


@pytest.mark.parametrize("left", [np.float32(2), np.int64(2), np.array([1.0, 2.0])])
@pytest.mark.parametrize(
    "name", ["add", "sub", "mul", "truediv", "pow", "lt", "le", "gt", "ge", "eq", "ne"]
)
def test_numpy_s_numbers_and_arrays_may_be_left_operands(case, left, name):
    rows, function = np.array([[1.0, 2.0], [3.0, 0.5]]), getattr(operator, name)
    found = values(case, function(left, given(case, rows)))
    np.testing.assert_allclose(found, function(np.asarray(left), rows).astype(float), 1e-5)


def test_an_array_joins_masks_and_multiplies_matrices_from_the_left(case):
    x, mask = given(case, [[0, 1, 0, 1]]), np.array([False, False, True, True])
    assert values(case, mask & x).tolist() == [[0, 0, 0, 1]]
    assert values(case, mask | x).tolist() == [[0, 1, 1, 1]]
    assert values(case, np.ones((1, 2)) @ x.reshape(-1, 2, 2)).tolist() == [[0, 2]]
    assert (np.float32(2) * x).layer_type == (2 * x).layer_type


def test_the_functions_that_errors_name_exist():
    assert set(numpy_names.FUNCTIONS.values()) <= set(op.__all__)


def test_nan_passes_through_maxima(case):
    x = given(case, [[np.nan, 1.0], [1.0, np.nan]])
    for output in (op.maximum(x[:, 0], x[:, 1]), op.minimum(x[:, 0], x[:, 1]), x.max(axis=1)):
        assert np.isnan(values(case, output)).all()


def gradient_at(case, function, start):
    w = layer.parameter(len(start), attr.Param("w"))
    cost = function(w + given(case, [np.zeros(len(start))]))
    parameters = case.parameters(cost)
    parameters["w"] = np.array(start)
    return Stepper(case, [cost], parameters).step().gradients["w"].tolist()


@pytest.mark.parametrize(
    ("function", "expected"),
    [
        (lambda x: x * op.stop_gradient(x), [0, 2, 2]),
        (lambda x: x.max(axis=1), [0, 0.5, 0.5]),
        (lambda x: op.maximum(x, 2), [0, 0.5, 0.5]),
        (lambda x: x**0 + x**3, [0, 12, 12]),
        (lambda x: 0.0 ** (x + 1) + x, [1, 1, 1]),
    ],
)
def test_gradients_at_ties_and_zeros(case, function, expected):
    assert gradient_at(case, function, [0.0, 2.0, 2.0]) == expected


def test_dropout_scales_in_training_only(case):
    x = given(case, np.ones((1, 4000))) * layer.parameter(
        1, attr.Param(initial_mean=1, initial_std=0)
    )
    y = op.dropout(x, 0.25)
    assert (values(case, y) == 1).all()
    cost = loss_of(y)
    trained = Stepper(case, [cost], case.parameters(cost), [y]).step().outputs[-1]["value"].values
    assert np.unique(trained).tolist() == pytest.approx([0, 4 / 3])
    assert trained.mean() == pytest.approx(1, abs=0.05)


def test_equality_is_a_mask_as_a_layer_and_identity_as_a_truth_value(case):
    a, b = given(case, [[1, 2, 3]]), given(case, [[1, 0, 3]])
    assert values(case, a == b).tolist() == [[1, 0, 1]]
    assert values(case, 1 - (b != 0)).tolist() == [[0, 1, 0]]
    wide = case.data(4)
    assert [wide, b, a].index(a) == 2
    assert a != b
    assert a != "a"
    with pytest.raises(ModelError, match="neither True nor False"):
        max(a, 0)
    with pytest.raises(TypeError, match="not iterable"):
        list(a)


def test_classic_operators_make_the_layers_that_they_made(case):
    x, one = case.data(3), case.data(1)
    made = [x + x, 2 * x, x * one, op.exp(x), x * x, x / 2]
    assert [y.name for y in made[:4]] == [
        "__mixed_0__",
        "__slope_intercept_layer_0__",
        "__scaling_layer_0__",
        "__exp_0__",
    ]
    assert layer.mixed(input=layer.identity_projection(x)).name == "__mixed_1__"


def test_an_expression_survives_saving_and_pickling(case, tmp_path):
    x = case.data(6).reshape(-1, 2, 3)
    output = op.where(x > 0, x, -math.inf).max(axis=1) * layer.parameter(3) / np.arange(1, 4)
    output = pickle.loads(pickle.dumps(output)) + 1
    model = paddle.Model(output, case.parameters(output))
    model.save(tmp_path / "model")
    expected = model.predict(case.samples)
    assert np.isinf(expected).any()
    np.testing.assert_array_equal(
        paddle.Model.load(tmp_path / "model").predict(case.samples), expected
    )


BAD = [
    (lambda d: d.x * d.cube, r"\(-1, 12\) and \(-1, 3, 4\)|\(-1, 3, 4\) and \(-1, 12\)"),
    (lambda d: d.cube - d.cube.sum(axis=1), r"rows would meet another axis.*x\[:, None\]"),
    (lambda d: d.x / np.ones(5), r"\(-1, 12\) and \(5,\).*equal, or 1"),
    (lambda d: d.x + d.w, "rows would meet another axis"),
    (lambda d: d.x * d.words, "layer.expand"),
    (lambda d: d.x * d.ids, "op.one_hot"),
    (lambda d: d.x * "2", "a layer, a number or an array"),
    (lambda d: d.x / math.nan, "finite"),
    (lambda d: d.x * [1, math.nan], "NaN"),
    (lambda d: d.x * np.ones(2**20 + 1), "layer.parameter"),
    (lambda d: d.x.reshape(-1, 5), r"cannot reshape \(-1, 12\) to \(-1, 5\)"),
    (lambda d: d.x.reshape(3, 4), "must begin with -1"),
    (lambda d: d.x.reshape(-1), "each row holds 12"),
    (lambda d: d.x.T, "rows must stay axis 0"),
    (lambda d: d.cube.transpose(0, 1, 1), "each axis"),
    (lambda d: d.x.sum(), "give axis="),
    (lambda d: d.x.mean(axis=0), "holds the rows"),
    (lambda d: d.x.max(axis=-2), "holds the rows"),
    (lambda d: d.x.sum(axis=2), "out of bounds"),
    (lambda d: d.cube.sum(axis=(1, -2)), "twice"),
    (lambda d: d.x[0], "must begin with ':'"),
    (lambda d: d.x[None], "must begin with ':'"),
    (lambda d: d.x[:, 12], "index 12 is out of bounds"),
    (lambda d: d.x[:, 5:5], "take nothing"),
    (lambda d: d.x[:, 1, 1], "too many indices"),
    (lambda d: d.x[:, [True] * 12], "whole number"),
    (lambda d: d.x[:, d.ids], "op.one_hot"),
    (lambda d: d.cube[:, [0], [1]], "index twice"),
    (lambda d: d.x @ d.w, "extents to sum over are 12 and 3"),
    (lambda d: d.x @ d.x, "would mix the rows"),
    (lambda d: d.cube[:, 0] @ d.cube.transpose(0, 2, 1), "would mix the rows"),
    (lambda d: op.concat([d.cube, d.cube[:, :2]]), "equal on every axis but -1"),
    (lambda d: op.cross_entropy(d.cube, d.ids), r"\(-1, classes\)"),
    (lambda d: op.cross_entropy(d.x, d.cube), "label has the shape"),
    (lambda d: op.cross_entropy(op.softmax(d.x), d.ids), "Softmax already"),
    (lambda d: op.cross_entropy(op.softmax(d.x / 2), d.ids), "softmax already"),
    (lambda d: op.cross_entropy(layer.fc(d.x, 12), d.ids), r"Tanh already.*activation.Linear\(\)"),
    (lambda d: op.cross_entropy(layer.batch_norm(d.x), d.ids), "Relu already"),
    (lambda d: op.cross_entropy(op.sigmoid(d.x / 2), d.x), "sigmoid already"),
    (lambda d: op.stack([d.x, d.x], 0), "op.stack.*in front of the rows"),
    (lambda d: np.dot(d.x, d.x), "numpy.dot.*use the operator @"),
    (lambda d: np.maximum(d.x, 0), "numpy.maximum.*use sampan.op.maximum"),
    (lambda d: np.minimum(0, d.x), "numpy.minimum.*use sampan.op.minimum"),
    (lambda d: np.abs(d.x), "numpy.absolute.*use sampan.op.abs"),
    (lambda d: np.clip(d.x, 0, 1), "numpy.clip.*use sampan.op.clip"),
    (lambda d: np.power(d.x, 2), r"numpy.power.*use the operator \*\*"),
    (lambda d: np.sin(d.x), "numpy.sin.*functions of sampan.op"),
    (lambda d: np.add.reduce(d.x), "numpy.add.reduce.*functions of sampan.op"),
    (lambda d: np.add(1, d.x, out=np.ones(12)), "numpy.add.*has no numbers"),
    (lambda d: np.ma.masked_equal(np.arange(12), 3) * d.x, "masked value"),
    (lambda d: op.clip(d.x), "op.clip.*give min, max or both"),
    (lambda d: np.argmax(d.x), "numpy.argmax.*sampan.op"),
    (lambda d: np.average(d.x), "numpy.average.*sampan.op"),
    (lambda d: np.sum(d.x, axis=1), "numpy.sum.*sampan.op"),
    (lambda d: np.stack([d.x, d.x]), "numpy.stack.*sampan.op"),
    (lambda d: np.where(d.x > 0, 1, 0), "numpy.where.*sampan.op"),
    (lambda d: op.one_hot(d.x), "must hold ids"),
    (lambda d: op.dropout(d.x, 1), "below 1"),
    (lambda d: layer.fc(d.w, 2), "has no rows"),
    (lambda d: layer.parameter((3, 0)), "at least 1"),
]


@pytest.mark.parametrize(("make", "message"), BAD)
def test_a_misfit_is_an_error_at_the_user_s_line(case, make, message):
    class Operands:
        x, words, ids = case.data(12), case.data(12, SEQUENCES), case.ids(12)
        cube, w = x.reshape(-1, 3, 4), layer.parameter((3, 4))

    with pytest.raises(ModelError, match=message) as caught:
        make(Operands)
    assert f"test_expressions.py:{make.__code__.co_firstlineno})" in str(caught.value)


def test_what_only_the_batch_shows_is_refused_then(case):
    a, b = case.data(2, [1, 2]), case.data(2, [2, 1])
    with pytest.raises(DataError, match="sample 0"):
        values(case, a * b)
    with pytest.raises(ModelError, match="no rows"):
        values(case, layer.parameter(3) * 2)


def test_a_misfit_with_a_memory_names_the_shapes(case):
    def step(word):
        return layer.memory(None, 3) * word

    with pytest.raises(ModelError, match=r"\(-1, 3\) and \(-1, 4\) cannot be broadcast"):
        layer.recurrent_group(step, case.data(4, SEQUENCES))


def test_a_memory_refuses_the_name_of_a_parameter(case):
    def step(word):
        return layer.memory("h", 4) * word * layer.parameter(4, name="h")

    with pytest.raises(ModelError, match=r"remembers parameter layer .* which has no rows"):
        layer.recurrent_group(step, case.data(4, SEQUENCES))


@pytest.mark.parametrize("count", [2**20 + 1, 10**30])
def test_too_long_an_index_is_refused(count):
    x = layer.data("x", data_type.dense_vector(2))
    with pytest.raises(ModelError, match=r"is range\(0, .* at most 1,048,576 numbers"):
        x[:, range(count)]
