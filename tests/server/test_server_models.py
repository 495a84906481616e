"""Bare models."""

import json

import numpy as np
import pytest

import conformance_networks
import sampan as paddle
from sampan import data_type, layer
from sampan._server.bare_model import BareModel
from sampan._server.limits import Limits
from small_models import recurrent_classifier


def model_of(outputs):
    return paddle.Model(outputs, paddle.parameters.create(outputs))


def test_a_saved_model_gives_its_predictions(serve, tmp_path):
    model = paddle.Model(*recurrent_classifier(), metadata={"encoder": "the user's own key"})
    model.save(tmp_path / "model.sampan")
    sequences = [[1, 2, 3], [], [49] * 30]
    found = serve(tmp_path / "model.sampan").predict([{"words": one} for one in sequences])
    assert found == model.predict([(one,) for one in sequences]).tolist()


def test_several_outputs_are_named(serve):
    x = layer.data("x", data_type.dense_vector_sequence(2))
    outputs = [layer.max_id(x, name="best"), layer.pooling(x, paddle.pooling.Sum(), name="sum")]
    found = serve(BareModel(model_of(outputs))).predict([{"x": [[1, 2], [4, 3]]}, {"x": []}])
    assert found == [{"best": [1, 0], "sum": [5, 5]}, {"best": [], "sum": [0, 0]}]


@pytest.fixture
def client(serve):
    ids = layer.data("ids", data_type.integer_value_sub_sequence(5))
    x = layer.data("x", data_type.dense_vector(2))
    pooled = layer.pooling(layer.embedding(ids, 2))
    return serve(BareModel(model_of(pooled + x * x)), steps=4)


def test_a_bad_input_is_named(client):
    good = {"ids": [[1, 2], [3, 4]], "x": [1, 2]}
    for bad, status, cause in [
        ([[1], [1, 2]], 400, "inputs[1] is [[1], [1, 2]], but must be an object"),
        ({"x": [1, 2]}, 400, "inputs[1] has ['x'], but"),
        (good | {"y": 1}, 400, "data layers ['ids', 'x']"),
        (good | {"ids": [[5]]}, 400, "sample 1"),
        (good | {"ids": [[1.5]]}, 400, "sample 1"),
        (good | {"ids": [[10**30]]}, 400, "sample 1"),
        (good | {"ids": 3}, 400, "sample 1"),
        (good | {"x": [1]}, 400, "sample 1"),
        (good | {"x": ["1", "2"]}, 400, "sample 1"),
        (good | {"x": {"a": 1, "b": 2}}, 400, "sample 1"),
        (good | {"x": [None, 2]}, 400, "sample 1"),
        (good | {"x": [1e30, 2]}, 400, "inputs[1] has numbers that are not finite"),
        (good | {"ids": [[1, 2], [1, 2, 3]]}, 413, "inputs[1] has a sequence of 5 steps"),
        (good | {"ids": [[]] * 5}, 413, "5 steps"),
    ]:
        response = client.ask("/predict", {"inputs": [good, bad]})
        assert (response.status, cause in response.json["error"]) == (status, True), response.text
    assert "no argument 'top'" in client.ask("/predict", {"inputs": [good], "top": 1}).text
    assert "needs an encoder" in client.ask("/v1/embeddings", {"input": "a"}).text


def test_too_large_a_result_is_refused_before_it_is_computed(serve):
    ids = layer.data("ids", data_type.integer_value_sequence(2))
    client = serve(BareModel(model_of(layer.embedding(ids, 1000))))
    response = client.ask("/predict", {"inputs": [{"ids": [0] * 5000}]})
    assert (response.status, client.metric("sampan_batch_inputs_count")) == (413, 0)


def test_a_network_that_looks_across_samples_sees_one_at_a_time():
    x = layer.data("x", data_type.dense_vector(2))
    outputs = BareModel(model_of(layer.trans(x))).outputs([{"x": [1, 2]}, {"x": [3, 4]}], None)
    assert outputs == [[[1], [2]], [[3], [4]]]


# The regions of that case name other samples' images.
@pytest.mark.parametrize("name", sorted(conformance_networks.CASES.keys() - {"v011/roi_pool"}))
@pytest.mark.filterwarnings("ignore:bias_attr")
def test_an_output_is_the_same_alone_and_in_a_batch(name):
    network = conformance_networks.build(name)
    predictor = BareModel(paddle.Model(network.outputs, network.parameters))
    columns = {name: network.feeding[name] for name in predictor.input["required"]}
    rows = [{name: row[column] for name, column in columns.items()} for row in network.rows]
    inputs = json.loads(json.dumps(rows, default=lambda array: array.tolist()))
    predictor.check(inputs, Limits())
    alone = [predictor.outputs([one], None) for one in inputs]
    np.testing.assert_equal([[output] for output in predictor.outputs(inputs, None)], alone)
