"""A parameter's own regularizer replaces the optimizer's, which also acts on biases."""

import paddle.fluid as fluid
from paddle.fluid import layers


def case(t):
    own = fluid.ParamAttr(regularizer=fluid.regularizer.L2Decay(1.0), learning_rate=0.5)
    y = layers.fc(layers.fc(t.reals("x", [3]), 3, param_attr=own), 2)
    t.fit(
        y,
        optimizer=fluid.optimizer.SGD(
            0.1, regularization=fluid.regularizer.L2DecayRegularizer(regularization_coeff=0.2)
        ),
    )
