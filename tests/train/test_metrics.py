"""Evaluators against their definitions, worked out with NumPy."""

import numpy as np
import pytest

import sampan as paddle
from sampan import ModelError, NumericError, data_type, evaluator, layer


def metrics(watch, scores, labels, label_type=None, batch_size=7):
    with paddle.scope():
        x = layer.data("x", data_type.dense_vector(np.shape(scores)[1]))
        label = layer.data("label", label_type or data_type.integer_value(9))
        cost = layer.sum_cost(layer.fc(layer.data("one", data_type.dense_vector(1)), 1))
        parameters = paddle.parameters.create(cost)
        trainer = paddle.trainer.SGD(cost, parameters, paddle.optimizer.Adam(), watch(x, label))
        samples = [(row, y, [1]) for row, y in zip(scores, labels, strict=True)]
        return trainer.test(
            paddle.batch(lambda: samples, batch_size), ["x", "label", "one"]
        ).metrics


def class_figures(predicted, labels, kind):
    hits = np.sum((predicted == kind) & (labels == kind))
    claimed, present = np.sum(predicted == kind), np.sum(labels == kind)
    return hits / max(claimed, 1), hits / max(present, 1), 2 * hits / max(claimed + present, 1)


@pytest.mark.parametrize("seed", range(12))
def test_macro_figures_are_the_means_of_each_class_that_occurs(seed):
    random = np.random.default_rng(seed)
    classes, rows = random.integers(2, 7), random.integers(1, 30)
    scores, labels = random.random((rows, classes)), random.integers(classes, size=rows)
    predicted = scores.argmax(axis=1)
    figures = [class_figures(predicted, labels, kind) for kind in {*predicted, *labels}]
    found = metrics(lambda x, y: evaluator.precision_recall(x, y, name="m"), scores, labels)
    macro = [found[f"m.macro-average-{key}"] for key in ("precision", "recall", "F1-score")]
    assert macro == pytest.approx(np.mean(figures, axis=0))
    assert found["m.micro-average-precision"] == pytest.approx(np.mean(predicted == labels))

    found = metrics(lambda x, y: evaluator.precision_recall(x, y, 1, name="m"), scores, labels)
    one = [found[f"m.{key}"] for key in ("precision", "recal", "F1-score")]
    assert one == pytest.approx(class_figures(predicted, labels, 1))


def test_a_model_that_is_always_wrong_scores_zero():
    found = metrics(evaluator.precision_recall, np.eye(10)[[1, 1, 1]], [0, 0, 0])
    assert set(found.values()) == {0}


def test_one_column_of_scores_stands_for_two_classes():
    scores, labels = np.array([[0.1], [0.4], [0.6], [0.9], [0.7]]), np.array([0, 1, 1, 1, 0])
    found = metrics(lambda x, y: evaluator.precision_recall(x, y, 1, name="m"), scores, labels)
    assert found["m.F1-score"] == pytest.approx(class_figures(scores[:, 0] > 0.5, labels, 1)[2])
    found = metrics(
        lambda x, y: evaluator.classification_error(x, y, "m", threshold=0.3), scores, labels
    )
    assert found["m"] == pytest.approx(1 / 5)


def auc(scores, labels):
    return metrics(lambda x, y: evaluator.auc(x, y, name="m"), np.c_[scores], labels)["m"]


@pytest.mark.parametrize("spread", [lambda x: x, lambda x: 1e-12 * x, lambda x: 1e6 * (x - 9)])
def test_auc_depends_only_on_the_order_of_the_scores(spread):
    random = np.random.default_rng(0)
    ranks, labels = random.integers(20, size=60), random.integers(2, size=60)
    pairs = np.sign(np.subtract.outer(ranks[labels == 1], ranks[labels == 0]))
    assert auc(spread(ranks), labels) == pytest.approx((pairs.mean() + 1) / 2)


def test_auc_of_one_class_is_nan():
    assert np.isnan(auc([0.1, 0.7], [1, 1]))


@pytest.mark.parametrize(
    "watch",
    [
        evaluator.auc,
        evaluator.precision_recall,
        evaluator.classification_error,
        lambda x, y: evaluator.classification_error(x, y, top_k=2),
        lambda x, y: evaluator.pnpair(x, y, y),
    ],
)
def test_no_metric_is_made_of_nans(watch):
    with pytest.raises(NumericError, match=r"(?i)nan"):
        metrics(watch, [[0.1, 0.2, 0.7], [0.3, 0.3, np.nan]], [0, 1])


def test_a_setting_that_the_label_rules_out_is_refused():
    with pytest.raises(ModelError, match="threshold is for"):
        metrics(
            lambda x, y: evaluator.classification_error(x, y, threshold=0.2), np.eye(3), [0] * 3
        )
    with pytest.raises(ModelError, match="top_k is for"):
        metrics(
            lambda x, y: evaluator.classification_error(x, y, top_k=2),
            np.eye(3),
            np.eye(3),
            data_type.dense_vector(3),
        )


@pytest.mark.parametrize(
    ("cost_of", "blank"),
    [(layer.warp_ctc, 0), (lambda x, y: layer.warp_ctc(x, y, blank=2), 2), (layer.ctc, 3)],
)
def test_ctc_error_takes_the_blank_of_the_cost(cost_of, blank):
    x = layer.data("x", data_type.dense_vector_sequence(4))
    label = layer.data("label", data_type.integer_value_sequence(3))
    evaluator.ctc_error(x, label, name="m")
    cost = cost_of(x, label)
    trainer = paddle.trainer.SGD(cost, paddle.parameters.create(cost), paddle.optimizer.Adam())
    frames = 0.1 + 0.6 * np.eye(4)[[blank, 1, 1, blank, 1, blank]]
    assert trainer.test(lambda: [[(frames, [1, 1])]]).metrics["m.error"] == 0
