"""Accumulating, freezing, training a loaded model further, and growing a table."""

from types import SimpleNamespace

import numpy as np
import pytest

import sampan as paddle
from sampan import data_type, layer, optimizer
from small_models import values_of

BATCHES = [[([1, 2], 0), ([3], 1)], [([4], 1)], [([0, 2], 0), ([], 1)], [([1], 1)], [([3, 3], 0)]]
RULES = {
    "adam": lambda: optimizer.Adam(learning_rate=0.1, clip_norm=0.5),
    "adamw": lambda: optimizer.AdamW(learning_rate=0.1, weight_decay=0.1),
    "averaged": lambda: optimizer.AdaGrad(
        learning_rate=0.1,
        regularization=optimizer.L2Regularization(0.1),
        model_average=optimizer.ModelAverage(0.5, 3),
    ),
}
every_rule = pytest.mark.parametrize(
    ("rule", "sparse"), [("adam", False), ("adamw", True), ("averaged", False), ("averaged", True)]
)


def build(rule="adam", sparse=False, rows=5, values=None, norm=False, table=None, **options):
    with paddle.scope():
        words = layer.data("words", data_type.integer_value_sequence(rows))
        attr = paddle.attr.Param(
            "table", sparse_update=sparse, **{"initial_std": 1} | (table or {})
        )
        summary = layer.pooling(layer.embedding(words, 3, param_attr=attr), paddle.pooling.Sum())
        if norm:
            summary = layer.batch_norm(summary, name="norm")
        scores = layer.fc(summary, 2, paddle.activation.Softmax(), name="scores")
        cost = layer.classification_cost(scores, layer.data("label", data_type.integer_value(2)))
    values = values or paddle.parameters.create(cost)
    trainer = paddle.trainer.SGD(cost, values, RULES[rule](), **options)
    return SimpleNamespace(trainer=trainer, values=values, scores=scores)


def saved(run):
    """The values that a model gets, which are the averages if there are any."""
    return dict(values_of(paddle.Model(run.scores, run.values).parameters))


def assert_close(found, expected):
    for name in expected:
        np.testing.assert_allclose(found[name], expected[name], rtol=1e-4, atol=1e-6, err_msg=name)


@every_rule
def test_accumulated_batches_are_one_larger_batch(rule, sparse):
    small, large = build(rule, sparse, accumulate=2), build(rule, sparse)
    small.trainer.train(lambda: BATCHES, 2)
    large.trainer.train(lambda: [BATCHES[0] + BATCHES[1], BATCHES[2] + BATCHES[3], BATCHES[4]], 2)
    assert_close(saved(small), saved(large))


def test_a_bad_batch_does_not_spoil_the_sum():
    with paddle.scope():
        cost = layer.sum_cost(
            layer.fc(
                layer.data("x", data_type.dense_vector(1)),
                1,
                paddle.activation.Linear(),
                "f",
                bias_attr=False,
            )
        )
    values = paddle.parameters.create(cost)
    values["_f.w0"] = np.zeros((1, 1))
    trainer = paddle.trainer.SGD(cost, values, optimizer.Momentum(learning_rate=1), accumulate=3)
    trainer.step([(1,)])
    with pytest.raises(paddle.NumericError):
        trainer.step([(1e38,)])
    trainer.step([(2,)])
    assert values["_f.w0"] == 0
    trainer.step([(4,)])
    assert values["_f.w0"] == -7


@every_rule
def test_a_checkpoint_holds_the_sum_and_the_frozen_steps(rule, sparse, tmp_path):
    unbroken, resumed = (build(rule, sparse, accumulate=2) for _ in range(2))
    unbroken.trainer.freeze("table")
    for batch in BATCHES[:4]:
        unbroken.trainer.step(batch)
    unbroken.trainer.unfreeze("table")
    unbroken.trainer.step(BATCHES[0])
    unbroken.trainer.save_checkpoint(tmp_path / "run")
    resumed.trainer.load_checkpoint(tmp_path / "run")
    for run in (unbroken, resumed):
        run.trainer.train(lambda: BATCHES)
    assert saved(resumed) == saved(unbroken)


@every_rule
def test_a_frozen_parameter_trains_like_a_static_one(rule, sparse):
    frozen, static = build(rule, sparse), build(rule, table={"is_static": True})
    before = frozen.values["table"].tolist()
    frozen.trainer.freeze(["table"])
    for run in (frozen, static):
        run.trainer.train(lambda: BATCHES, 2)
    assert saved(frozen) == saved(static)
    assert saved(frozen)["table"] == before


@every_rule
def test_frozen_steps_leave_no_trace_in_the_optimizer(rule, sparse):
    paused, plain = build(rule, sparse), build(rule, sparse)
    for run in (paused, plain):
        run.trainer.train(lambda: BATCHES)
    paused.trainer.freeze("*")
    paused.trainer.train(lambda: BATCHES, 2)
    paused.trainer.unfreeze("*")
    for run in (paused, plain):
        run.trainer.train(lambda: BATCHES)
    assert values_of(paused.values) == values_of(plain.values)


def test_freezing_settles_the_decay_that_a_table_is_owed():
    run = build("averaged", sparse=True)
    for batch in BATCHES:
        run.trainer.step(batch)
    run.trainer.freeze("table")
    before = run.values["table"]
    run.trainer.train(lambda: BATCHES)
    np.testing.assert_array_equal(run.values["table"], before)


def test_a_model_gets_what_was_assigned_to_a_frozen_parameter_and_not_its_old_average():
    run, table = build("averaged"), np.ones((5, 3), np.float32)
    run.trainer.train(lambda: BATCHES)
    run.values["table"] = table
    run.trainer.freeze("table")
    run.trainer.step(BATCHES[0])
    np.testing.assert_array_equal(paddle.Model(run.scores, run.values).parameters["table"], table)


def test_a_frozen_batch_norm_uses_its_moving_statistics():
    run = build(norm=True)
    run.trainer.train(lambda: BATCHES)
    run.trainer.freeze("_norm.*")
    before, expected = values_of(run.values), run.trainer.test(lambda: BATCHES[:1]).cost
    assert run.trainer.step(BATCHES[0]).cost == pytest.approx(expected, rel=1e-4)
    changed = {name for name, value in values_of(run.values).items() if value != before[name]}
    assert changed == {"table", "_scores.w0", "_scores.wbias"}


def test_names_that_cannot_be_frozen_or_unfrozen():
    trainer = build(table={"is_static": True}).trainer
    with pytest.raises(ValueError, match=r"no parameter fits 'tabel'; the network has table"):
        trainer.freeze("tabel")
    with pytest.raises(ValueError, match="'table' is static"):
        trainer.unfreeze("table")
    with pytest.raises(paddle.Error, match="accumulate needs a local trainer"):
        build(accumulate=2, is_local=False)


def test_a_loaded_model_is_trained_further(tmp_path):
    first = build()
    first.trainer.train(lambda: BATCHES)
    paddle.Model(first.scores, first.values).save(tmp_path / "model")
    model = paddle.Model.load(tmp_path / "model")
    before = model.predict([([1],)])
    loaded, kept = build(values=model.parameters), build(values=first.values)
    for run in (loaded, kept):
        run.trainer.train(lambda: BATCHES)
    assert values_of(model.parameters) == values_of(first.values)
    np.testing.assert_array_equal(model.predict([([1],)]), before)
    with pytest.warns(UserWarning, match="has been trained, but is a copy"):
        model.save(tmp_path / "model")


@pytest.mark.parametrize("table", [{}, {"initializer": lambda name: np.full((8, 3), 7.0)}])
def test_a_table_gains_rows_with_the_networks_initial_values(table):
    old = build()
    old.trainer.train(lambda: BATCHES)
    model = paddle.Model(old.scores, old.values)
    with pytest.raises(paddle.ModelError, match=r"\(5, 3\).*\(8, 3\).*grow=True"):
        build(rows=8, values=model.parameters)
    grown = build(rows=8, values=model.parameters, table=table, grow=True)
    expected = np.concatenate([old.values["table"], build(rows=8, table=table).values["table"][5:]])
    np.testing.assert_array_equal(grown.values["table"], expected)
    grown.trainer.step([([7], 0)])
    with pytest.raises(paddle.ModelError, match=r"\(8, 3\).*\(5, 3\)$"):
        build(values=grown.values, grow=True)


@every_rule
def test_a_grown_table_keeps_its_optimizer_state(rule, sparse, tmp_path):
    small, grown = build(rule, sparse), build(rule, sparse, rows=8, grow=True)
    new_rows = grown.values["table"][5:]
    small.trainer.train(lambda: BATCHES)
    small.trainer.save_checkpoint(tmp_path / "run")
    with pytest.raises(paddle.ModelError, match="grow=True"):
        build(rule, sparse, rows=8).trainer.load_checkpoint(tmp_path / "run")
    grown.trainer.load_checkpoint(tmp_path / "run")
    assert_close({"table": saved(grown)["table"][5:]}, {"table": new_rows})
    for run in (small, grown):
        run.trainer.train(lambda: BATCHES)
    found = saved(grown)
    assert_close(found | {"table": found["table"][:5]}, saved(small))
    grown.trainer.step([([7], 0)])
    assert (grown.values["table"][7] != new_rows[2]).all()
