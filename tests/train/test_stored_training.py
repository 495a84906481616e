"""What Sampan 0.1 stored under settings whose meaning has changed since.

Each checkpoint was saved after two of the three batches, and the model and the parameters with it.
"""

from types import SimpleNamespace

import numpy as np
import pytest
import safetensors.numpy

import sampan as paddle
from file_layout import VERSION_1
from sampan import data_type, layer, optimizer
from sampan.attr import Param
from sampan.parameters import Parameters
from small_models import values_of

FOLDER = VERSION_1 / "training"
BATCHES = [[([1, 2], 1), ([3], 0)], [([2], 1), ([0], 0)], [([1, 4], 0), ([2], 1)]]
L2 = {"learning_rate": 0.1, "regularization": optimizer.L2Regularization(0.5)}
HALVED = {"learning_rate_schedule": "manual", "learning_rate_args": "100:0.5"}
# The optimizer, and the settings of the table and of the two uses of the weight w.
RUNS = {
    "adam_l2": (optimizer.Adam(**L2), {}, {}, {}),
    "adagrad_schedule": (optimizer.AdaGrad(learning_rate=0.1, **HALVED), {}, {}, {}),
    "averaged": (optimizer.Adam(model_average=optimizer.ModelAverage(0.5)), {}, {}, {}),
    "shared_static": (optimizer.Momentum(0.9, learning_rate=0.1), {}, {}, {"is_static": True}),
    "zero_settings": (
        optimizer.Momentum(gradient_clipping_threshold=0.01, **L2),
        {"sparse_update": True, "l2_rate": 0},
        {"l2_rate": 0, "momentum": 0, "gradient_clipping_threshold": 0},
        {},
    ),
}


def build(name):
    rule, table, *uses = RUNS[name]
    words = layer.data("words", data_type.integer_value_sequence(5))
    hidden = layer.pooling(layer.embedding(words, 2, param_attr=Param("table", **table)))
    for given in uses:
        hidden = layer.fc(hidden, 2, param_attr=Param("w", **given), bias_attr=False)
    fixed = {"param_attr": Param("scale", is_static=True), "bias_attr": False}
    normed = layer.batch_norm(hidden, paddle.activation.Tanh(), "norm", **fixed)
    scores = layer.addto([normed, hidden], paddle.activation.Softmax())
    cost = layer.classification_cost(scores, layer.data("label", data_type.integer_value(2)))
    parameters = paddle.parameters.create(cost)
    trainer = paddle.trainer.SGD(cost, parameters, rule)
    return SimpleNamespace(scores=scores, parameters=parameters, trainer=trainer)


@pytest.mark.parametrize("name", RUNS)
def test_the_files_open_whole(name):
    stored = safetensors.numpy.load_file(FOLDER / f"{name}.parameters")
    for kind in ("checkpoint", "model", "parameters"):
        loaded = Parameters.load(FOLDER / f"{name}.{kind}")
        assert values_of(loaded) == {key: value.tolist() for key, value in stored.items()}
    batch = [([1, 2],), ([4],)]
    np.testing.assert_array_equal(
        paddle.Model.load(FOLDER / f"{name}.model").predict(batch),
        paddle.infer(build(name).scores, loaded, batch),
    )


@pytest.mark.parametrize("name", RUNS)
def test_a_checkpoint_resumes_by_today_s_rules(name):
    run, gradients = build(name), []

    def on_event(event):
        if isinstance(event, paddle.event.EndForwardBackward):
            gradients.append(run.parameters.get_grad("w"))

    run.trainer.load_checkpoint(FOLDER / f"{name}.checkpoint")
    run.trainer.train(lambda: BATCHES, 1, on_event)
    stored = safetensors.numpy.load_file(FOLDER / f"{name}.checkpoint")
    (g,), w = gradients, stored["w"].ravel()
    f, s = (stored.get(f"__state__/reals/parameters/w/{key}") for key in ("first", "second"))

    def adam(g):
        correction = np.sqrt(1 - 0.999**3) / (1 - 0.9**3)
        return correction * (0.9 * f + 0.1 * g) / (np.sqrt(0.999 * s + 0.001 * g * g) + 1e-8)

    step = {
        "adam_l2": lambda: 0.1 * adam(g + 0.5 * w),
        "adagrad_schedule": lambda: 0.05 * g / np.sqrt(s + g * g + 1e-6),
        "averaged": lambda: 0.001 * adam(g),
        "shared_static": lambda: 0,
        "zero_settings": lambda: 0.1 * g,
    }[name]()
    np.testing.assert_allclose(run.parameters["w"].ravel(), w - step, atol=1e-6)
    if name == "averaged":
        average = paddle.Model(run.scores, run.parameters)._value("w").ravel()
        sums = stored["__state__/doubles/parameters/w/sums"]
        np.testing.assert_allclose(average, (sums + w - step) / 3, atol=1e-6)


def test_an_archive_whose_parameter_has_the_suffix_of_settings():
    assert values_of(Parameters.load(FOLDER / "suffix.tar")) == {"a.protobuf": [[1, 2]]}
