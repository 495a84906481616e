"""What Sampan 0.1 stored of layers and metrics that have since been corrected."""

import json
import shutil

import numpy as np
import pytest

import sampan as paddle
from file_layout import VERSION_1, sealed, take_apart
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


def corrected_trainer():
    """Return a trainer whose layers Sampan 0.1 recorded in other ways."""
    document = layer.data("document", data_type.dense_vector_sub_sequence(1))
    label = layer.data("label", data_type.integer_value_sequence(2))
    rows = layer.recurrent_group(layer.pooling, layer.SubsequenceInput(document), reverse=True)
    joined = layer.concat([layer.identity_projection(rows), layer.full_matrix_projection(rows, 8)])
    states = layer.grumemory(joined, layer_attr=paddle.attr.Extra(drop_rate=0.5))
    last = layer.last_seq(states)
    ranking = layer.rank_cost(
        *(layer.fc(last, 1, act=activation.Sigmoid()) for _ in "abc"), coeff=2
    )
    paddle.evaluator.ctc_error(states, label)
    costs = [ranking, layer.warp_ctc(states, label, blank=0)]
    return paddle.trainer.SGD(costs, paddle.parameters.create(costs), paddle.optimizer.Adam())


def as_the_first_release_wrote(path):
    header, values = take_apart(path.read_bytes())
    metadata = header["__metadata__"]
    description, training = json.loads(metadata["description"]), json.loads(metadata["training"])
    layers = {record["type"]: record for record in description["layers"]}
    layers["recurrent_group"]["attrs"]["read_forward"] = True
    layers["concat"]["terms"][0]["attrs"]["end_to_end"] = True
    layers["rank_cost"]["attrs"]["coeff"] = 1.0
    del layers["grumemory"]["drop_rate"], description["evaluators"][0]["attrs"]["blank"]
    del training["revision"]
    metadata.update(description=json.dumps(description), training=json.dumps(training))
    path.write_bytes(sealed(header, values))


def test_arguments_that_were_recorded_in_other_ways_make_no_other_network(tmp_path):
    batches, path = [[(document, [1]) for (document,) in DOCUMENTS]] * 2, tmp_path / "checkpoint"

    def on_event(event):
        if isinstance(event, paddle.event.EndIteration) and event.batch_id == 0:
            first.save_checkpoint(path)
        whole.append(event)

    whole, resumed = [], []
    with paddle.scope():
        first = corrected_trainer()
    first.train(lambda: batches, 1, on_event)
    as_the_first_release_wrote(path)
    with paddle.scope():
        second = corrected_trainer()
    second.load_checkpoint(path)
    second.train(lambda: batches, 1, resumed.append)
    assert (resumed[-2].batch_id, resumed[-2].cost) == (1, whole[-2].cost)
    assert resumed[-1].metrics == whole[-1].metrics
