"""A GPU, or several, compute what the CPU does.

SAMPAN_TEST_SEEDS=2000 tries more random networks.
"""

import os
from pathlib import Path

import numpy as np
import pytest
from small_workloads import WORKLOADS, small_workload

import sampan as paddle
from engine_case import (
    FILLED,
    SEQUENCES,
    Case,
    Stepper,
    assert_close,
    assert_same_outputs,
    assert_same_results,
    loss_of,
)
from file_layout import VERSION_2
from random_expressions import BATCHES, RandomExpression
from random_networks import RandomNetwork
from sampan import _core, layer
from sampan._runtime import flags
from transformer_networks import NETWORKS

SEEDS = range(int(os.environ.get("SAMPAN_TEST_SEEDS", "20")))
TOLERANCE = 3e-4


def on_each_device(work):
    """Return the result on the CPU, and those on one GPU and on as many as are chosen."""
    count = flags.get("trainer_count")
    results = []
    for use_gpu, trainer_count in ((False, 1), (True, 1), (True, count))[: 2 + (count > 1)]:
        paddle.init(use_gpu=use_gpu, trainer_count=trainer_count, seed=1)
        results.append(work())
    return results[0], results[1:]


@pytest.mark.usefixtures("all_gpus")
@pytest.mark.parametrize("seed", SEEDS)
def test_a_random_network(seed):
    case = Case(seed)
    network = RandomNetwork(case, seed)
    layers = network.costs + network.outputs + network.generated
    parameters = case.parameters(layers)

    def work():
        step = Stepper(case, network.costs, parameters, network.outputs).step()
        return step, case.infer(layers, parameters)

    (step, outputs), on_gpus = on_each_device(work)
    for gpu_step, gpu_outputs in on_gpus:
        assert_same_results(gpu_step, step, TOLERANCE)
        assert_same_outputs(gpu_outputs, outputs, TOLERANCE)


@pytest.mark.usefixtures("all_gpus")
@pytest.mark.parametrize("batch", BATCHES)
@pytest.mark.parametrize("seed", range(2 * len(SEEDS)))
def test_a_random_expression(seed, batch):
    case = Case(seed)
    output = RandomExpression(case, seed, BATCHES[batch]).output
    cost = loss_of(output)
    parameters = case.parameters(cost)
    expected, on_gpus = on_each_device(lambda: Stepper(case, [cost], parameters, [output]).step())
    for found in on_gpus:
        assert_same_results(found, expected, TOLERANCE)


def test_the_layer_and_the_function_of_the_manual_need_no_cpu(monkeypatch):
    monkeypatch.syspath_prepend(Path(__file__).parents[2] / "scripts" / "manual")
    import programs

    monkeypatch.setattr(paddle.Model, "export_onnx", print)  # the kit for a GPU has no ONNX
    page = programs.DOCS / "extending.md"
    expected, (found,) = on_each_device(lambda: programs.run(page))
    (name,) = found["parameters"]
    assert (found["parameters"][name] != 1).all()
    assert_close(found["parameters"][name], expected["parameters"][name], TOLERANCE, name)
    assert not found["trainer"].profile(lambda: [[([1, 2, 3, 4],)]]).on_host


def test_a_step_may_expand_a_value_that_no_later_step_reads():
    """Such a value once had room for one step only, so that its row 0 lay outside the block."""
    case = Case()
    source, words = case.values(3, FILLED), case.values(3, SEQUENCES)

    def step(source, word):
        query = layer.fc([word, layer.memory(name="h", size=3)], 3, paddle.activation.Linear())
        mixed = layer.fc([layer.expand(query, source), source], 3)
        return layer.fc(layer.pooling(mixed), 3, name="h")

    cost = loss_of(layer.recurrent_group(step, [layer.StaticInput(source), words]))
    parameters = case.parameters([cost])
    expected, (found,) = on_each_device(lambda: Stepper(case, [cost], parameters, (), "all").step())
    assert_same_results(found, expected, TOLERANCE)


@pytest.mark.parametrize("name", WORKLOADS)
def test_no_benchmark_workload_leaves_the_gpu(name):
    optimizer, cost, feeding, batches = small_workload(name)
    parameters = paddle.parameters.create(cost)
    trainer = paddle.trainer.SGD(cost, parameters, optimizer)
    profile = trainer.profile(lambda: iter(batches), 1, feeding)
    assert profile.layers
    assert profile.on_host == {}

    inference = paddle._core.Profile()
    inference.record(lambda: paddle.infer(cost, parameters, batches[0], feeding))
    assert inference.layers()
    assert inference.host_ops() == {}


@pytest.mark.usefixtures("all_gpus")
@pytest.mark.parametrize("name", ["tagger-crf", "seq2seq", "ctr-sparse", "resnet-20"])
def test_training_ends_with_the_same_values(name):
    _, cost, feeding, batches = small_workload(name)

    def train():
        parameters = paddle.parameters.create(cost)
        optimizer = paddle.optimizer.Momentum(momentum=0, learning_rate=1e-3)
        trainer = paddle.trainer.SGD(cost, parameters, optimizer)
        start = {name: parameters[name] for name in parameters}
        trainer.train(lambda: iter(batches), feeding=feeding, progress=False)
        return {name: parameters[name] - start[name] for name in parameters}

    expected, on_gpus = on_each_device(train)
    largest = max(np.abs(change).max() for change in expected.values())
    for changes in on_gpus:
        for parameter, change in expected.items():
            assert_close(changes[parameter] / largest, change / largest, 2e-3, parameter)


@pytest.mark.parametrize("name", ["lstm-short", "custom-cell", "tagger-crf", "seq2seq"])
def test_cells_whose_weights_several_blocks_share(name):
    optimizer, cost, feeding, batches = small_workload(name, hidden=180, batch=5)

    def gradients():
        parameters, found = paddle.parameters.create(cost), {}

        def on_event(event):
            if isinstance(event, paddle.event.EndForwardBackward):
                found.update({name: parameters.get_grad(name) for name in parameters})

        trainer = paddle.trainer.SGD(cost, parameters, optimizer)
        trainer.train(lambda: iter(batches[:1]), 1, on_event, feeding, progress=False)
        return found

    expected, (found,) = on_each_device(gradients)
    for parameter, gradient in expected.items():
        assert_close(found[parameter], gradient, TOLERANCE, parameter)


@pytest.mark.parametrize("method", ["Adam", "Momentum", "AdaDelta", "RMSProp"])
@pytest.mark.parametrize("accumulate", [1, 2])
def test_tables_clipping_and_averaging_give_the_same_values(method, accumulate):
    _, cost, feeding, batches = small_workload("tagger-crf", steps=3)
    average = paddle.optimizer.ModelAverage(average_window=0.5, max_average_window=2)
    options = {"momentum": 0.9} if method == "Momentum" else {}
    optimizer = getattr(paddle.optimizer, method)(
        learning_rate=0.01, clip_norm=5, model_average=average, **options
    )

    def train():
        parameters = paddle.parameters.create(cost)
        trainer = paddle.trainer.SGD(cost, parameters, optimizer, accumulate=accumulate)
        trainer.train(lambda: iter(batches), feeding=feeding, progress=False)
        return {name: parameters[name] for name in parameters}

    expected, (found,) = on_each_device(train)
    for parameter, values in expected.items():
        assert_close(found[parameter], values, TOLERANCE, parameter)


@pytest.mark.parametrize("precision", ["float32", "tf32", "bfloat16"])
@pytest.mark.parametrize("kind", ["fc", "img_conv"])
def test_precision_rounds_the_factors_as_far_as_it_says(kind, precision):
    linear = paddle.activation.Linear()
    x = layer.data("x", paddle.data_type.dense_vector(32 * 4 * 4))
    if kind == "fc":
        y = layer.fc(layer.fc(x, 64, linear), 64, linear)
    else:
        y = layer.img_conv(x, 3, 32, num_channels=32, padding=1, act=linear)
        y = layer.img_conv(y, 3, 32, padding=1, act=linear)
    cost = layer.sum_cost(y * y)
    parameters = paddle.parameters.create(cost)
    batch = [(row,) for row in np.random.default_rng(0).normal(size=(64, x.size))]

    def gradients():
        found = []

        def on_event(event):
            if isinstance(event, paddle.event.EndForwardBackward):
                found.extend(parameters.get_grad(name) for name in parameters)

        trainer = paddle.trainer.SGD(cost, parameters, paddle.optimizer.Momentum(learning_rate=0))
        trainer.train(lambda: iter([batch]), 1, on_event, progress=False)
        return np.concatenate(found)

    paddle.init(precision=precision)
    found = gradients()
    paddle.init(use_gpu=False)
    expected = gradients()
    error = np.linalg.norm(found - expected) / np.linalg.norm(expected)
    low, high = {"float32": (0, 1e-5), "tf32": (1e-5, 1e-3), "bfloat16": (1e-3, 2e-2)}[precision]
    assert low <= error < high


@pytest.mark.parametrize("kind", ["bert", "distilbert", "roberta", "xlm-roberta", "mpnet"])
def test_an_encoder_embeds_and_is_fine_tuned_with_no_op_on_the_cpu(tmp_path, kind):
    from tiny_encoders import TEXTS, Tiny

    folder, profile = Tiny(tmp_path, kind).folder, _core.Profile()

    def work():
        classifier = paddle.tasks.TextClassifier(encoder=folder, epochs=2, validation=0)
        found = []
        profile.record(lambda: found.append(paddle.pretrained.load(folder).embed(TEXTS)))
        profile.record(lambda: classifier.fit(TEXTS, [0, 1, 0, 1, 1]))
        return found[0], classifier.predict_proba(TEXTS)

    expected, (found,) = on_each_device(work)
    for one, other in zip(found, expected, strict=True):
        assert_close(one, other, 2e-3, kind)
    assert profile.layers()
    assert profile.host_ops() == {}


@pytest.mark.usefixtures("all_gpus")
@pytest.mark.parametrize("name", NETWORKS)
def test_a_transformer(name):
    case = Case()
    output = NETWORKS[name](case)
    cost = loss_of(output)
    parameters = case.parameters(cost)

    def work():
        return Stepper(case, [cost], parameters).step(), case.infer([output], parameters)

    (step, outputs), on_gpus = on_each_device(work)
    for gpu_step, gpu_outputs in on_gpus:
        assert_same_results(gpu_step, step, TOLERANCE)
        assert_same_outputs(gpu_outputs, outputs, TOLERANCE)
    trainer = paddle.trainer.SGD(cost, parameters, paddle.optimizer.Adam())
    assert not trainer.profile(lambda: [case.samples], 1).on_host


@pytest.mark.usefixtures("all_gpus")
@pytest.mark.parametrize("precision", ["bfloat16", "int8"])
def test_a_gpu_expands_short_weights(precision):
    model = paddle.Model.load(VERSION_2 / f"{precision}.sampan")
    texts = [([1, 2, 3],), ([],), ([5],), ([0, 4, 4, 2, 1],)]

    def work():
        expanded = model.with_precision("float32")
        return [one.predict(texts) for one in (model, expanded.with_precision(precision), expanded)]

    (short, _, whole), on_gpus = on_each_device(work)
    for results in on_gpus:
        for found in results:
            assert_close(found, whole, 1e-5, precision)
    paddle.init(use_gpu=False)
    np.testing.assert_array_equal(model.predict(texts), short)
    assert model.__getstate__() == (VERSION_2 / f"{precision}.sampan").read_bytes()
