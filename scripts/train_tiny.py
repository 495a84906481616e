"""Show that an installed Sampan trains: fit a line, and check the fit."""

import platform
from importlib import resources

import numpy as np

import sampan as paddle

for name in ("py.typed", "_core.pyi"):
    assert (resources.files("sampan") / name).is_file(), f"the package lacks {name}"

x = paddle.layer.data(name="x", type=paddle.data_type.dense_vector(1))
y = paddle.layer.data(name="y", type=paddle.data_type.dense_vector(1))
line = paddle.layer.fc(input=x, size=1, act=paddle.activation.Linear())
cost = paddle.layer.square_error_cost(input=line, label=y)
parameters = paddle.parameters.create(cost)
optimizer = paddle.optimizer.Momentum(momentum=0.0, learning_rate=0.02)
trainer = paddle.trainer.SGD(cost=cost, parameters=parameters, update_equation=optimizer)

samples = [(value, 2 * value + 1) for value in np.linspace([-1], [1], 16)]
trainer.train(paddle.batch(lambda: samples, 8), num_passes=100)
fitted = paddle.infer(output_layer=line, parameters=parameters, input=[([3.0],)])
np.testing.assert_allclose(fitted, [[7.0]], atol=1e-3)
print(f"Trained on Python {platform.python_version()} with NumPy {np.__version__}")
