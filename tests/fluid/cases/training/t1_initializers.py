"""The mean, deviation and range of initial values, to the nearest step of a coarse scale."""

import numpy as np
import paddle.fluid as fluid
from paddle.fluid import layers


def case(t):
    x, image, init = layers.data("x", [200]), layers.data("image", [20, 8, 8]), fluid.initializer
    layers.fc(x, 100, param_attr="xavier", bias_attr="zero")
    layers.embedding(layers.data("word", [1], dtype="int64"), [500, 100], param_attr="table")
    layers.conv2d(image, 120, 3, param_attr="filter", bias_attr=False)
    layers.batch_norm(
        image,
        param_attr="scale",
        bias_attr="shift",
        moving_mean_name="mean",
        moving_variance_name="variance",
    )
    layers.conv2d(image, 120, 3, param_attr=fluid.ParamAttr("msra", init.MSRA()), bias_attr=False)
    for name, initializer in [("normal", init.Normal(0.5, 0.2)), ("still", init.Normal(0.0, 0.0))]:
        layers.fc(x, 100, param_attr=fluid.ParamAttr(name, initializer), bias_attr=False)
    t.exe.run(fluid.default_startup_program())
    for name, unit in {
        "xavier": 300**-0.5,
        "table": 600**-0.5,
        "filter": 180**-0.5,
        "msra": 180**-0.5,
        "normal": 0.2,
    }.items():
        values = t.value(name) / unit
        variance, bounded = values.var(), np.abs(values - values.mean()).max() < 1.85 * values.std()
        t.note(
            name,
            {
                "mean": round(values.mean() * 4) / 4 + 0.0,
                "variance": round(variance * 4) / 4,
                "uniform": bool(bounded),
            },
        )
    for name in ("zero", "scale", "shift", "mean", "variance", "still"):
        t.note(name, np.unique(t.value(name)))
