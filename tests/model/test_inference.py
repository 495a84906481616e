"""What `infer` and `Inference` return."""

import io

import numpy as np
import pytest
from numpy.testing import assert_allclose

import sampan as paddle
from sampan import _core, data_type, layer
from sampan.inference import Inference
from small_models import bag, line, train

BATCH = [([1, 2],), ([],), ([4],)]
SUMS = [[3, -3], [0, 0], [4, -4]]


def test_sequences_lie_end_to_end_and_spare_columns_are_ignored():
    model = bag()
    vectors = paddle.infer(model.vectors, model.parameters, [([1, 2], "label"), ([4], None)])
    assert vectors.tolist() == [[1, -1], [2, -2], [4, -4]]
    assert vectors.dtype == f"f{_core.real_bytes}"


def test_fields_come_in_the_order_asked_for():
    model = bag()
    inference = Inference(model.parameters, layer.max_id(model.scores))
    prob, ids = inference.infer(BATCH, field=["prob", "id"])
    assert (ids.dtype, ids.tolist()) == (np.int32, [0, 0, 0])
    assert_allclose(prob, 1 / (1 + np.exp([[-1.8], [0], [-2.4]])), rtol=1e-5)
    assert inference.infer(BATCH, field=["id"]).tolist() == [0, 0, 0]
    with pytest.raises(paddle.ModelError, match=r"no field 'value'; it has \['id', 'prob'\]"):
        inference.infer(BATCH)
    with pytest.raises(ValueError, match="one of value, id, prob"):
        inference.infer(BATCH, field="ids")


def test_several_outputs_are_joined_or_listed():
    model = bag()
    inference = Inference(model.parameters, [model.summed, model.vectors])
    assert inference.infer(BATCH).tolist() == [*SUMS, [1, -1], [2, -2], [4, -4]]
    assert inference.infer(BATCH, flatten_result=False)[0].tolist() == SUMS
    ((summed, _),) = inference.iter_infer(BATCH)
    assert (summed["value"].tolist(), summed["id"], summed["prob"]) == (SUMS, None, None)
    assert [len(arrays) for arrays in inference.iter_infer_field("value", input=BATCH)] == [1, 1]
    assert inference._run(BATCH)[1]["value"].offsets[0].tolist() == [0, 2, 2, 3]


@pytest.mark.parametrize("nothing", [[], {"words": []}])
def test_no_samples_give_an_empty_list(nothing):
    model = bag()
    assert paddle.infer(model.scores, model.parameters, nothing) == []


def test_the_older_argument_order_works():
    model = bag()
    assert Inference(model.summed, model.parameters).infer(BATCH).tolist() == SUMS


def test_values_are_those_at_construction():
    model = line()
    inference = Inference(model.parameters, model.output)
    train(model, [(1, 1)])
    assert inference.infer([(1,)]).item() == 0
    assert paddle.infer(model.output, model.parameters, [(1,)]).item() == pytest.approx(0.2)


def test_a_parameter_s_shape_must_agree_unless_it_is_flat():
    def project(width, size):
        x = layer.data(name="x", type=data_type.dense_vector(width))
        return layer.fc(
            name="f", input=x, size=size, act=paddle.activation.Linear(), bias_attr=False
        )

    parameters = paddle.parameters.create(project(2, 3))
    parameters["_f.w0"] = np.arange(6).reshape(2, 3)
    with pytest.raises(paddle.ModelError, match=r"\(2, 3\), but the network needs \(3, 2\).*\.T$"):
        Inference(parameters, project(3, 2))
    assert paddle.infer(project(6, 1), parameters, [([0, 0, 1, 0, 0, 0],)]).tolist() == [[2]]
    assert parameters.get_shape("_f.w0") == (2, 3)
    with pytest.raises(paddle.ModelError, match=r"\(2, 3\), but the network needs \(3, 3\)"):
        Inference(parameters, project(3, 3))


@pytest.mark.parametrize("stream", [io.BytesIO, io.StringIO])
def test_a_serialised_topology_needs_no_layers(stream):
    model, file = bag(), stream()
    paddle.topology.Topology(model.summed).serialize_for_inference(file)
    file.seek(0)
    assert Inference(model.parameters, fileobj=file).infer(BATCH).tolist() == SUMS


def test_bad_arguments():
    model = bag()
    with pytest.raises(ValueError, match="output_layer or fileobj"):
        Inference(model.parameters)
    with pytest.raises(TypeError, match="must be a Parameters"):
        Inference({}, model.scores)
    with pytest.raises(TypeError, match="file object"):
        Inference(model.parameters, fileobj="topology.json")
    with pytest.raises(paddle.FormatError):
        Inference(model.parameters, fileobj=io.BytesIO(b"\x80junk"))


def test_sampling_differs_between_calls_and_repeats_with_the_seed():
    drawn = layer.sampling_id(layer.data(name="p", type=data_type.dense_vector(2)))
    inference = Inference(paddle.parameters.Parameters(), drawn)

    def draws():
        paddle.init(seed=7)
        return [inference.infer([([0.5, 0.5],)] * 64, field="id").tolist() for _ in range(2)]

    first, second = draws()
    assert first != second
    assert draws() == [first, second]


DECISIONS = {
    "max_id": layer.max_id,
    "sampling_id": layer.sampling_id,
    "crf_decoding": lambda scores: layer.crf_decoding(scores, size=scores.size),
}


@pytest.mark.parametrize("decision", DECISIONS)
@pytest.mark.parametrize("sparse", [False, True])
def test_no_id_is_chosen_among_nans(decision, sparse):
    name = f"{decision}_{sparse}"
    kind = data_type.sparse_float_vector_sequence if sparse else data_type.dense_vector_sequence
    scores = layer.fc(layer.data(name, kind(2)), 3, act=paddle.activation.Softmax())
    ids = DECISIONS[decision](scores)
    parameters = paddle.parameters.create(ids)

    def batch(number):
        rows = [[1.0, 2.0], [3.0, number]]
        rows = [list(enumerate(row)) for row in rows] if sparse else rows
        return [(rows[:1],), (rows,)]

    paddle.infer(ids, parameters, batch(4.0), field="id")
    assert np.isnan(paddle.infer(scores, parameters, batch(np.nan))[-1]).all()
    with pytest.raises(paddle.NumericError, match=f"in sample 1.*data layer '{name}'"):
        paddle.infer(ids, parameters, batch(np.nan), field="id")
    for key in parameters:
        finite = parameters[key].copy()
        parameters[key] = finite * np.nan
        with pytest.raises(paddle.NumericError, match=key):
            paddle.infer(ids, parameters, batch(4.0), field="id")
        parameters[key] = finite
