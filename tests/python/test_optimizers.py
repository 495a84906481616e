"""The optimizers, through the trainer. tests/cpp/engine checks each rule against its formula."""

import io
import warnings

import numpy as np
import pytest

import sampan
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


def test_l2_with_adam_points_to_adamw():
    method = optimizer.Adam(regularization=optimizer.L2Regularization(0.5))
    with pytest.warns(UserWarning, match="AdamW"):
        line(method)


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
