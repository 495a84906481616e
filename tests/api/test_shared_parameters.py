"""The settings of a parameter that several layers declare, and layers that are frozen."""

import numpy as np
import pytest

import sampan as paddle
from sampan import activation, data_type, layer
from sampan.attr import Hook, Param
from small_models import plain_descent, values_of


def twice(first, second):
    """The cost is 2 * w * x."""
    x = layer.data("x", data_type.dense_vector(1))
    uses = [
        layer.fc(x, 1, activation.Linear(), param_attr=Param("w", **given), bias_attr=False)
        for given in (first, second)
    ]
    return layer.sum_cost(layer.addto(uses))


def trained(cost, parameters, batch):
    paddle.trainer.SGD(cost, parameters, plain_descent()).train(lambda: [batch], 2)
    return parameters


@pytest.mark.parametrize("order", [1, -1])
@pytest.mark.parametrize(
    ("given", "expected"),
    [
        ({}, 0.6),
        ({"is_static": True}, 1),
        ({"learning_rate": 0}, 1),
        ({"learning_rate": 0.5}, 0.8),
        ({"momentum": 0.5}, 0.5),
        ({"l2_rate": 1}, 0.43),
        ({"l1_rate": 1}, 0.4),
        ({"gradient_clipping_threshold": 1}, 0.8),
        ({"update_hooks": Hook("pruning", 1)}, 0),
        ({"initializer": lambda name: np.array([[2]])}, 1.6),
    ],
)
def test_a_setting_holds_wherever_it_is_given(given, expected, order):
    cost = twice(*[{"initial_mean": 1, "initial_std": 0}, given][::order])
    parameters = trained(cost, paddle.parameters.create(cost), [([1],)])
    assert parameters["w"].item() == pytest.approx(expected)


@pytest.mark.parametrize(
    ("first", "second", "message"),
    [
        ({"l2_rate": 0}, {"l2_rate": 1}, r"l2_rate is 0\.0 in fc layer .* but 1\.0 in fc layer"),
        ({"learning_rate": 1}, {"learning_rate": 2}, "learning_rate is 1"),
        ({"initial_std": 1}, {"initial_std": 2}, "initial_std is 1"),
        ({"initial_std": 1}, {"initial_min": -1, "initial_max": 1}, "distribution"),
        ({"initializer": lambda _: np.eye(1)}, {"initializer": lambda _: -np.eye(1)}, "different"),
    ],
)
def test_two_values_of_a_setting_are_refused(first, second, message):
    with pytest.raises(paddle.ModelError, match=f"'w' is shared.*{message}"):
        paddle.parameters.create(twice(first, second))


def test_equal_settings_are_no_conflict():
    given = [{"l2_rate": 1, "initializer": lambda _: np.eye(1)} for _ in range(2)]
    assert paddle.parameters.create(twice(*given))["w"].item() == 1


def norm(x, use_global_stats, **given):
    return layer.batch_norm(
        x,
        activation.Linear(),
        param_attr=Param("scale", **given),
        bias_attr=Param("shift", **given),
        use_global_stats=use_global_stats,
        mean_var_names=["mean", "variance"],
    )


@pytest.mark.parametrize("frozen", [{"is_static": True}, {"learning_rate": 0}])
def test_a_frozen_batch_norm_uses_its_statistics_and_leaves_them(frozen):
    x = layer.data("x", data_type.dense_vector(4), height=2, width=2)
    image = layer.img_conv(
        x, 1, 1, num_channels=1, act=activation.Linear(), param_attr=Param("w"), bias_attr=False
    )
    cost = layer.sum_cost(norm(image, True, **frozen))
    parameters = paddle.parameters.create(cost)
    for name, value in {"w": 1, "scale": 3, "mean": 5, "variance": 4, "shift": 1}.items():
        parameters[name] = np.full((1, 1), value)
    before = values_of(parameters)
    after = values_of(trained(cost, parameters, [([1, 2, 3, 4],), ([0, 0, 0, 0],)]))
    # The gradient is the sum of x, times scale / sqrt(variance).
    assert after == before | {"w": [[pytest.approx(1 - 2 * 0.1 * 10 * 3 / 2, rel=1e-5)]]}


@pytest.mark.parametrize(("use_global_stats", "given"), [(None, {"is_static": True}), (True, {})])
def test_any_other_batch_norm_follows_the_batches(use_global_stats, given):
    x = layer.data("x", data_type.dense_vector(1))
    cost = layer.sum_cost(norm(x, use_global_stats, **given))
    parameters = trained(cost, paddle.parameters.create(cost), [([0],), ([2],)])
    assert parameters["mean"].item() == pytest.approx(0.19)


def test_a_statistic_that_is_frozen_elsewhere_is_refused():
    x = layer.data("x", data_type.dense_vector(1))
    for other in (
        norm(x, True, is_static=True),
        layer.fc(x, 1, param_attr=Param("mean", is_static=True)),
    ):
        with pytest.raises(paddle.ModelError, match=r"'mean' is frozen in .* moving statistic"):
            paddle.parameters.create([other, norm(x, None)])
