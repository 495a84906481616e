"""What a program sees of use_gpu: flags, errors, parameters, files and the profile."""

import os
import subprocess
import sys

import numpy as np
import pytest

import sampan as paddle
from sampan import _core, activation, data_type, layer
from sampan._runtime import flags

EMULATED = bool(os.environ.get("_SAMPAN_GPU_MODULE"))
BATCH = [([1, 2, 3], 0), ([4], 1), ([], 1), ([2, 2], 0), ([0, 4], 1)]


def classifier(table=None, **table_settings):
    with paddle.scope():
        words = layer.data("words", data_type.integer_value_sequence(1000))
        attr = paddle.attr.Param(name="table", **table_settings)
        vectors = layer.embedding(words, 64, name="vectors", param_attr=attr, layer_attr=table)
        hidden = layer.fc(layer.pooling(vectors), 4, layer_attr=paddle.attr.Extra(drop_rate=0.3))
        scores = layer.fc(hidden, 2, activation.Softmax(), name="scores")
        cost = layer.classification_cost(scores, layer.data("label", data_type.integer_value(2)))
    return scores, cost, paddle.parameters.create(cost)


def trainer_of(cost, parameters):
    average = paddle.optimizer.ModelAverage(average_window=0.5, max_average_window=3)
    optimizer = paddle.optimizer.AdaGrad(learning_rate=0.1, model_average=average)
    return paddle.trainer.SGD(cost, parameters, optimizer)


def train(trainer, passes=1, batch=BATCH, **options):
    trainer.train(lambda: iter([batch, batch[::-1]]), passes, progress=False, **options)


def assert_same_values(found, expected):
    for name in expected:
        np.testing.assert_allclose(found[name], expected[name], atol=2e-4, err_msg=name)


def gpu_bytes():
    return _core.memory_statistics()["gpu_bytes"]


def in_a_new_process(code, **variables):
    command = [sys.executable, "-c", f"import sampan as paddle\n{code}"]
    run = subprocess.run(
        command, env=os.environ | variables, capture_output=True, text=True, check=False
    )
    return run.stderr


def test_values_and_optimizer_state_live_on_the_gpu():
    _, cost, parameters = classifier()
    before = gpu_bytes()
    trainer = trainer_of(cost, parameters)
    train(trainer)
    # The table, AdaGrad's sums and the two windows' sums, of which one is in double precision.
    assert gpu_bytes() - before >= 5 * parameters["table"].nbytes


def test_values_are_read_and_set_between_steps():
    def work():
        _, cost, parameters = classifier()
        gradients = []

        def on_event(event):
            if isinstance(event, paddle.event.EndForwardBackward):
                gradients.append(parameters.get_grad("_scores.w0"))
            if isinstance(event, paddle.event.EndIteration):
                parameters["table"] = parameters["table"] / 2

        train(trainer_of(cost, parameters), event_handler=on_event)
        return parameters, gradients

    parameters, gradients = work()
    paddle.init(use_gpu=False)
    expected, expected_gradients = work()
    assert_same_values(parameters, expected)
    np.testing.assert_allclose(gradients, expected_gradients, atol=1e-5)


@pytest.mark.parametrize("sparse", [False, True])
@pytest.mark.parametrize("first_on_gpu", [False, True])
def test_a_checkpoint_moves_between_devices(tmp_path, first_on_gpu, sparse):
    for use_gpu, passes in ((first_on_gpu, 1), (not first_on_gpu, 3)):
        paddle.init(use_gpu=use_gpu)
        _, cost, moved = classifier(sparse_update=sparse)
        train(trainer_of(cost, moved), passes, checkpoint_dir=tmp_path)
    paddle.init(use_gpu=False)
    _, cost, unbroken = classifier(sparse_update=sparse)
    train(trainer_of(cost, unbroken), 3)
    assert_same_values(moved, unbroken)


def test_a_model_keeps_its_values_and_predicts_anywhere(tmp_path):
    scores, cost, parameters = classifier()
    trainer = trainer_of(cost, parameters)
    train(trainer)
    model = paddle.Model(scores, parameters)
    words = [sample[:1] for sample in BATCH]
    expected = model.predict(words)
    train(trainer)
    np.testing.assert_array_equal(model.predict(words), expected)
    model.save(tmp_path / "model")
    paddle.init(use_gpu=False)
    for same in (model, paddle.Model.load(tmp_path / "model")):
        np.testing.assert_allclose(same.predict(words), expected, atol=1e-5)


def test_a_trainer_stays_where_it_was_made():
    _, cost, parameters = classifier()
    trainer = trainer_of(cost, parameters)
    before = gpu_bytes()
    paddle.init(use_gpu=False)
    train(trainer)
    paddle.init(use_gpu=True)
    assert gpu_bytes() - before >= parameters["table"].nbytes


@pytest.mark.parametrize("parallel_nn", [False, True])
def test_parallel_nn_keeps_a_layer_and_its_table_on_the_cpu(parallel_nn):
    flags.assign({"parallel_nn": parallel_nn})
    _, cost, parameters = classifier(paddle.attr.Extra(device=-1))
    before = gpu_bytes()
    trainer = trainer_of(cost, parameters)
    train(trainer)
    assert (gpu_bytes() - before < parameters["table"].nbytes) == parallel_nn
    assert ("vectors" in trainer.profile(lambda: iter([BATCH])).on_host) == parallel_nn
    paddle.init(use_gpu=False)
    _, cost, expected = classifier()
    train(trainer_of(cost, expected))
    assert_same_values(parameters, expected)


def test_the_profile_shows_what_the_cpu_ran():
    x = layer.fc(layer.data("x", data_type.dense_vector(3)), 4)
    cost = layer.hsigmoid(x, layer.data("label", data_type.integer_value(5)), 5, name="tree")
    trainer = trainer_of(cost, paddle.parameters.create(cost))
    profile = trainer.profile(lambda: iter([[([1, 2, 3], 4)]]))
    assert list(profile.on_host) == ["tree"]
    assert "tree (on the CPU: " in str(profile)


def test_a_batch_that_is_not_finite_is_refused_and_changes_nothing():
    _, cost, parameters = classifier()
    table = parameters["table"]
    table[4] = np.inf
    parameters["table"] = table
    weights = parameters["_scores.w0"]
    with pytest.raises(paddle.NumericError, match="parameter 'table'"):
        train(trainer_of(cost, parameters))
    np.testing.assert_array_equal(parameters["_scores.w0"], weights)


@pytest.mark.parametrize(
    ("number", "problem"), [(0, "the gradient of parameter '_y.w0' is not"), (1e30, "statistic")]
)
def test_a_finite_cost_does_not_hide_a_bad_gradient_or_statistic(number, problem):
    x = layer.data("x", data_type.dense_vector(2))
    root = paddle.op.sqrt(layer.fc(x, 2, activation.Square(), name="y", bias_attr=False))
    cost = layer.sum_cost(root if number == 0 else layer.batch_norm(x))
    parameters = paddle.parameters.create(cost)
    before = {name: parameters[name] for name in parameters}
    with pytest.raises(paddle.NumericError, match=problem):
        train(trainer_of(cost, parameters), batch=[([number, 0],), ([-number, 0],)])
    for name, values in before.items():
        np.testing.assert_array_equal(parameters[name], values)


def test_one_parameters_large_gradient_is_not_held_against_another():
    def scaled(name, factor, rate):
        attr = paddle.attr.Param(learning_rate=rate)
        return factor * layer.fc(x, 1, activation.Linear(), name, attr, bias_attr=False)

    x = layer.data("x", data_type.dense_vector(1))
    cost = layer.sum_cost(scaled("steep", 1e25, 1e-20) + scaled("fast", 1e-10, 1e10))
    parameters = paddle.parameters.create(cost)
    before = parameters["_fast.w0"]
    trainer = paddle.trainer.SGD(cost, parameters, paddle.optimizer.Momentum(0, learning_rate=1))
    trainer.step([([1],)])
    np.testing.assert_allclose(parameters["_fast.w0"], before - 1, atol=1e-5)


def test_a_nan_that_only_an_evaluator_sees_is_refused():
    x = layer.data("x", data_type.dense_vector(2))
    scores = layer.data("scores", data_type.dense_vector(2))
    label = layer.data("label", data_type.integer_value(2))
    paddle.evaluator.classification_error(scores, label)
    cost = layer.sum_cost(layer.fc(x, 1))
    trainer = paddle.trainer.SGD(
        cost, paddle.parameters.create(cost), paddle.optimizer.Adam(), extra_layers=[scores, label]
    )
    with pytest.raises(paddle.Error, match=r"(?i)nan"):
        trainer.step([([1, 2], [np.nan, 1], 0)])


def test_a_precision_needs_a_gpu_and_a_known_name():
    with pytest.raises(ValueError, match="one of float32, tf32, bfloat16"):
        paddle.init(precision="float16")
    with pytest.raises(ValueError, match="needs use_gpu=True"):
        paddle.init(use_gpu=False, precision="tf32")
    assert flags.get("use_gpu")
    assert flags.get("precision") == "float32"


@pytest.mark.usefixtures("several")
def test_one_gpus_bad_sample_stops_the_others_at_their_batch_norm():
    ids = layer.data("ids", data_type.integer_value(10))
    scores = layer.fc(layer.embedding(ids, 4), 3, activation.Softmax())
    missed = layer.cross_entropy_cost(scores, layer.data("label", data_type.integer_value(9)))
    cost = layer.sum_cost(layer.batch_norm(layer.fc([missed, scores], 2)))
    trainer = trainer_of(cost, paddle.parameters.create(cost))
    with pytest.raises(paddle.DataError, match="sample 5: got the id 8"):
        train(trainer, batch=[(1, 0)] * 5 + [(1, 8)])


def test_a_negative_probability_is_refused_as_on_the_cpu():
    frames = layer.data("frames", data_type.dense_vector_sequence(3))
    cost = layer.ctc(frames, layer.data("labels", data_type.integer_value_sequence(2)), size=3)
    with pytest.raises(paddle.DataError, match=r"is -0\.5, but must be a probability"):
        paddle.infer(cost, paddle.parameters.create(cost), [([[-0.5, 1, 0.5]], [0])])


def test_gpus_that_are_not_there_are_refused():
    chosen = _core.gpu_names()
    with pytest.raises(ValueError, match="gpu_id is 999"):
        paddle.init(gpu_id=999)
    with pytest.raises(ValueError, match="asks for 999 GPUs"):
        paddle.init(trainer_count=999)
    assert _core.gpu_names() == chosen
    assert flags.get("gpu_id") == 0


def test_no_gpu_is_a_clear_error():
    code = "paddle.init(use_gpu=True)"
    error = in_a_new_process(code, SAMPAN_EMULATED_GPUS="0", CUDA_VISIBLE_DEVICES="")
    assert "init: use_gpu is true, but" in error
    assert error.endswith("pass use_gpu=False\n")


@pytest.mark.skipif(not EMULATED, reason="only the host build's memory can be made small")
def test_the_warnings_come_once_and_full_memory_gives_the_bytes():
    code = """
paddle.init(use_gpu=True)
paddle.init(use_gpu=True, trainer_count=2)
y = paddle.layer.fc(paddle.layer.data("x", paddle.data_type.dense_vector(1000)), 1000)
try:
    paddle.infer(y, paddle.parameters.create(y), [([0] * 1000,)])
except MemoryError as error:
    raise SystemExit(f"MemoryError: {error}")
"""
    error = in_a_new_process(code, SAMPAN_EMULATED_GPU_BYTES="1000000")
    assert error.count("has not yet run on a GPU") == 1
    assert error.count("has not yet run on several GPUs") == 1
    assert "MemoryError: " in error
    assert "4000000 more bytes" in error
