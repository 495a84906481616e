"""The optimizers, through the trainer. tests/cpp/engine checks each rule against its formula."""

import io
import warnings

import numpy as np
import pytest

import sampan
from conformance import harness
from conformance.feed import Feed
from sampan import optimizer

ROWS = np.array([[i, -i] for i in range(5)], dtype=np.float32)


def line(method, start=0.0, **attributes):
    """A sample (x, y) costs (w * x - y) ** 2."""
    x = sampan.layer.data(name="x", type=sampan.data_type.dense_vector(1))
    y = sampan.layer.data(name="y", type=sampan.data_type.dense_vector(1))
    fit = sampan.layer.fc(
        input=x,
        size=1,
        act=sampan.activation.Linear(),
        param_attr=sampan.attr.Param(name="w", **attributes),
        bias_attr=False,
    )
    cost = sampan.layer.square_error_cost(input=fit, label=y)
    parameters = sampan.parameters.create(cost)
    parameters.set("w", np.array([[start]], dtype=np.float32))
    return sampan.trainer.SGD(cost, parameters, method), parameters


def bag(method, sparse_update=True):
    """A sum of embeddings under a softmax."""
    words = sampan.layer.data(name="words", type=sampan.data_type.integer_value_sequence(5))
    label = sampan.layer.data(name="label", type=sampan.data_type.integer_value(2))
    table = sampan.attr.Param(name="table", sparse_update=sparse_update)
    rows = sampan.layer.embedding(input=words, size=2, param_attr=table)
    scores = sampan.layer.fc(
        input=sampan.layer.pooling(input=rows, pooling_type=sampan.pooling.Sum()),
        size=2,
        act=sampan.activation.Softmax(),
        param_attr=sampan.attr.Param(name="weights"),
        bias_attr=sampan.attr.Param(name="bias"),
    )
    cost = sampan.layer.classification_cost(input=scores, label=label)
    parameters = sampan.parameters.create(cost)
    parameters.set("table", ROWS)
    parameters.set("weights", np.array([[0.1, -0.1], [-0.2, 0.2]], dtype=np.float32))
    parameters.set("bias", np.zeros((1, 2), dtype=np.float32))
    return sampan.trainer.SGD(cost, parameters, method), parameters


def train(trainer, *batches, **options):
    trainer.train(lambda: iter(batches), **options)


def saved(trainer, name):
    archive = io.BytesIO()
    trainer.save_parameter_to_tar(archive)
    archive.seek(0)
    return sampan.parameters.Parameters.from_tar(archive).get(name)


@pytest.mark.parametrize(
    ("on_optimizer", "on_parameter", "expected"),
    [
        ({}, {}, 20),
        ({"gradient_clipping_threshold": 1}, {}, 0.1),
        ({}, {"gradient_clipping_threshold": 1}, 0.1),
        ({"clip_norm": 3}, {}, 0.3),
    ],
)
def test_clipping_bounds_the_step(on_optimizer, on_parameter, expected):
    method = optimizer.Momentum(learning_rate=0.1, **on_optimizer)
    trainer, parameters = line(method, **on_parameter)
    train(trainer, [([1], [100])])
    assert parameters.get("w").item() == pytest.approx(expected)


def test_clip_norm_bounds_the_step_of_all_parameters_together():
    trainer, parameters = bag(optimizer.Momentum(learning_rate=1, clip_norm=0.25))
    before = {name: parameters.get(name).copy() for name in parameters.names()}
    train(trainer, [([1, 1, 3], 1)])
    steps = np.concatenate([(parameters.get(n) - old).ravel() for n, old in before.items()])
    assert np.linalg.norm(steps) == pytest.approx(0.25, rel=1e-4)


def test_lazy_adam_moves_only_the_rows_of_the_batch():
    trainer, parameters = bag(optimizer.Adam(learning_rate=0.01, lazy=True))
    train(trainer, [([1, 1, 3], 0)], [([], 0), ([], 1)])
    table = parameters.get("table")
    np.testing.assert_allclose(np.abs(table - ROWS)[[1, 3]], 0.01, rtol=1e-3)
    np.testing.assert_array_equal(table[[0, 2, 4]], ROWS[[0, 2, 4]])


def test_plain_adam_treats_a_sparse_table_as_dense_and_says_so():
    def trained(sparse_update):
        with sampan.scope():
            trainer, parameters = bag(optimizer.Adam(learning_rate=0.01), sparse_update)
        train(trainer, [([1], 0)], [([2], 1)])
        return parameters.get("table")

    with pytest.warns(UserWarning, match="lazy=True"):
        sparse = trained(True)
    np.testing.assert_array_equal(sparse, trained(False))


@pytest.mark.parametrize("through_archive", [False, True])
def test_an_unused_row_gets_its_decay(through_archive):
    decay = optimizer.L2Regularization(0.5)
    trainer, parameters = bag(optimizer.Momentum(learning_rate=0.1, regularization=decay))
    train(trainer, [([2], 0)], [([3], 1)], [([2, 4], 0)])
    table = saved(trainer, "table") if through_archive else parameters.get("table")
    np.testing.assert_allclose(table.reshape(5, 2)[1], ROWS[1] / 1.15, rtol=1e-6)


def test_adamw_decays_weights_apart_from_the_gradient():
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        trainer, parameters = line(optimizer.AdamW(learning_rate=0.1, weight_decay=0.5), start=2)
    train(trainer, [([1], [100])])
    assert parameters.get("w").item() == pytest.approx(2 * 0.95 + 0.1)


def adam_steps(name, rate, gradient_of, weights, steps, l2_rate):
    """Yield the weights after each step of Adam or Adamax, as docs/training.md gives them."""
    first, second = ([np.zeros_like(w) for w in weights] for _ in range(2))
    for t in range(1, steps + 1):
        for w, f, s, given in zip(weights, first, second, gradient_of(t - 1), strict=True):
            g = given + l2_rate * w
            f[:] = 0.9 * f + 0.1 * g
            if name == "adamax":
                s[:] = np.maximum(0.999 * s, abs(g))
                w -= rate / (1 - 0.9**t) * f / s
            else:
                s[:] = 0.999 * s + 0.001 * g * g
                w -= rate * np.sqrt(1 - 0.999**t) / (1 - 0.9**t) * f / (np.sqrt(s) + 1e-8)
        yield weights


@pytest.mark.parametrize("name", ["adam", "adamax"])
def test_the_l2_cases_of_the_conformance_suite(name):
    """Their records have no decay."""
    feed = Feed(sampan, np.random.RandomState(0))
    case = harness.discover("optimizers")[f"optimizers/l2_{name}"](sampan, feed)
    batches = [feed.batch(size) for size in case.batch_sizes]
    parameters = sampan.parameters.create(case.costs)
    weights = [parameters[key].astype(float) for key in parameters]

    def gradient_of(step):
        w1, b1, w2, b2 = weights
        x, label = (
            np.array([row[feed.feeding[key]] for row in batches[step % 3]])
            for key in ("x", "label")
        )
        hidden = np.tanh(x @ w1 + b1)
        odds = np.exp(hidden @ w2 + b2)
        outer = odds / odds.sum(1, keepdims=True) - np.eye(3)[label]
        inner = outer @ w2.T * (1 - hidden**2)
        return x.T @ inner, inner.sum(0), hidden.T @ outer, outer.sum(0)

    *_, expected = adam_steps(name, 0.02, gradient_of, weights, 9, 0.3)
    trainer = sampan.trainer.SGD(case.costs, parameters, case.optimizer)
    train(trainer, *batches, num_passes=3, feeding=feed.feeding)
    for key, right in zip(parameters, expected, strict=True):
        np.testing.assert_allclose(parameters[key], right, atol=1e-5)


@pytest.mark.parametrize("rule", [optimizer.Adam, optimizer.AdamW, optimizer.Adamax])
def test_a_parameter_s_l2_rate_is_added_to_the_clipped_gradient(rule):
    options = {"weight_decay": 0} if rule is optimizer.AdamW else {}
    method = rule(learning_rate=0.1, gradient_clipping_threshold=1, **options)
    trainer, parameters = line(method, start=2, l2_rate=0.55)
    train(trainer, *[[([1], [100])]] * 5)
    name = rule.__name__.lower()
    *_, (expected,) = adam_steps(name, 0.1, lambda _: [-1], [np.array([2.0])], 5, 0.55)
    assert parameters["w"].item() == pytest.approx(expected.item(), rel=1e-4)


def test_lazy_adam_decays_the_rows_of_the_batch_as_adam_does():
    def trained(lazy):
        decay = optimizer.L2Regularization(5)
        trainer, parameters = bag(optimizer.Adam(lazy=lazy, regularization=decay), lazy)
        train(trainer, [([1, 3], 0)], [([3, 1], 1)])
        return parameters["table"]

    lazy = trained(True)
    np.testing.assert_allclose(lazy[[1, 3]], trained(False)[[1, 3]], rtol=1e-6)
    np.testing.assert_allclose(abs(lazy[[1, 3]]), abs(ROWS[[1, 3]]) - 0.002, atol=1e-5)
    np.testing.assert_array_equal(lazy[[2, 4]], ROWS[[2, 4]])


def test_an_l2_term_whose_square_would_overflow_is_refused():
    trainer, _ = line(optimizer.Adam(), start=1e20, l2_rate=1)
    with pytest.raises(sampan.NumericError, match="would overflow"):
        train(trainer, [([0], [0])])


@pytest.mark.parametrize(
    ("on_optimizer", "setting"),
    [
        ({"regularization": optimizer.L2Regularization(0.5)}, "l2_rate"),
        ({"momentum": 0.9}, "momentum"),
        ({"gradient_clipping_threshold": 0.1}, "gradient_clipping_threshold"),
    ],
)
def test_a_setting_of_zero_exempts_a_parameter(on_optimizer, setting):
    trainer, parameters = line(
        optimizer.Momentum(learning_rate=0.1, **on_optimizer), **{setting: 0}
    )
    train(trainer, [([1], [1])], [([1], [1])])
    assert parameters["w"].item() == pytest.approx(0.36)


@pytest.mark.parametrize("rule", [optimizer.AdaGrad, optimizer.Adamax])
def test_every_rule_follows_a_named_schedule(rule):
    method = rule(learning_rate=0.1, learning_rate_schedule="manual", learning_rate_args="9:0.5")
    trainer, parameters = line(method)
    train(trainer, [([1], [1])])
    assert parameters["w"].item() == pytest.approx(0.05)


@pytest.mark.parametrize(
    "schedule",
    [
        {"learning_rate_decay_a": 0.5, "learning_rate_decay_b": 1},
        {"learning_rate_schedule": "pass_manual", "learning_rate_args": "0:1,1:0.5,2:0.1"},
        {"learning_rate_schedule": lambda batch: 0.1 / (batch + 1)},
    ],
)
@pytest.mark.parametrize("rule", [optimizer.Adam, optimizer.AdamW, optimizer.RMSProp])
def test_three_calls_of_train_equal_three_passes(rule, schedule):
    def trained(calls, passes):
        average = optimizer.ModelAverage(0.5)
        trainer, parameters = bag(rule(learning_rate=0.1, model_average=average, **schedule))
        events = []
        for _ in range(calls):
            train(
                trainer, [([1], 0)], [([2, 1], 1)], num_passes=passes, event_handler=events.append
            )
        assert events[-1].pass_id == passes - 1
        return parameters["table"], saved(trainer, "table"), saved(trainer, "weights")

    for found, expected in zip(trained(3, 1), trained(1, 3), strict=True):
        np.testing.assert_array_equal(found, expected)


def test_settings_that_nothing_would_read_are_refused():
    with pytest.raises(sampan.ModelError, match=r"Param\(sparse_update=True\)"):
        bag(optimizer.Adam(lazy=True), sparse_update=False)
    with pytest.raises(ValueError, match="gives only its update rule"):
        optimizer.Optimizer(learning_method=optimizer.Adam(learning_rate=0.1))
    with pytest.raises(ValueError, match="gives only its update rule"):  # though it is the default
        optimizer.Optimizer(0.1, learning_method=optimizer.Adam(learning_rate=1e-3))
    with pytest.raises(ValueError, match=r"learning_rate=1\.0"):
        optimizer.AdaDelta(1.0)


def test_a_schedule_function_gets_the_batch_number_and_gives_the_rate():
    numbers = []

    def schedule(batch):
        numbers.append(batch)
        return 2.0**batch

    method = optimizer.Momentum(learning_rate_schedule=schedule, gradient_clipping_threshold=1)
    trainer, parameters = line(method)
    train(trainer, [([1], [100])], [([1], [100])], num_passes=2)
    assert numbers == [0, 1, 2, 3]
    assert parameters.get("w").item() == 1 + 2 + 4 + 8


def test_a_step_that_would_overflow_is_refused():
    trainer, parameters = line(optimizer.Momentum(learning_rate=1e305), start=1)
    with pytest.raises(sampan.NumericError, match="'w'"):
        train(trainer, [([1], [1e4])])
    assert parameters.get("w").item() == 1
