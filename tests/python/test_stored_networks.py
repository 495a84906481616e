"""What Sampan 0.1 stored of layers and metrics that have since been corrected."""

import json
import shutil

import numpy as np
import pytest
from file_layout import VERSION_1

import sampan as paddle
from sampan import activation, data_type, layer

FOLDER = VERSION_1 / "layers"
DOCUMENTS = [([[[1.0]], [[10.0], [2.0]], [[100.0]]],), ([[[3.0]], [[4.0]]],)]
VOLUME = [(np.arange(27) / 27,)]
SCORED = [[([0.1 * i - 0.3, 0.2 * j], (i + j) % 2) for j in range(3)] for i in range(4)]


@pytest.mark.parametrize(
    ("name", "batch"),
    [
        ("concat_of_projections", [([1.0, 2.0],)]),
        ("reversed_nested_group", DOCUMENTS),
        ("padded_volume", VOLUME),
    ],
)
def test_a_stored_model_predicts_what_it_did(name, batch):
    found = paddle.Model.load(FOLDER / f"{name}.sampan").predict(batch)
    expected = json.loads((FOLDER / "predictions.json").read_text())[name]
    np.testing.assert_allclose(np.ravel(getattr(found, "values", found)), expected, rtol=1e-5)


def test_a_stored_concat_no_longer_mixes_samples():
    found = paddle.Model.load(FOLDER / "concat_of_projections.sampan").predict(
        [([1, 2],), ([3, 4],)]
    )
    assert found[:, 2:].tolist() == [[1, 2], [3, 4]]


def scored_trainer():
    x = layer.data("x", data_type.dense_vector(2))
    label = layer.data("label", data_type.integer_value(2))
    scores = layer.fc(x, 2, act=activation.Softmax(), name="scores")
    paddle.evaluator.auc(scores, label, name="auc")
    paddle.evaluator.precision_recall(scores, label, name="classes")
    cost = layer.classification_cost(scores, label, name="cost")
    optimizer = paddle.optimizer.Momentum(learning_rate=0.1)
    return paddle.trainer.SGD(cost, paddle.parameters.create(cost), optimizer)


def test_the_metrics_of_a_stored_pass_go_on(tmp_path):
    """The checkpoint was saved after the second batch, of a run that began with these values."""

    def last_metrics(folder):
        with paddle.scope():
            trainer, events = scored_trainer(), []
            trainer.train(lambda: SCORED, 1, events.append, checkpoint_dir=folder)
        return events[-1].metrics, sum(isinstance(x, paddle.event.EndIteration) for x in events)

    shutil.copy(FOLDER / "metrics.sampan", tmp_path / "checkpoint-00000-00000002.sampan")
    (resumed, batches), (whole, _) = last_metrics(tmp_path), last_metrics(None)
    assert batches == 2
    assert resumed == pytest.approx(whole)
