"""Moving the axes of each sample."""

import paddle.fluid as fluid
from paddle.fluid import layers


def case(t):
    cube = layers.reshape(t.rows("x", 12), [0, 2, 3, 2])
    left, right = layers.split(cube, [1, 2], dim=2)
    moved = [
        layers.transpose(cube, [0, 2, 1, 3]),
        layers.squeeze(left, [2]),
        layers.unsqueeze(right, [1]),
    ]
    moved += [
        layers.slice(cube, [2], [1], [9]),
        layers.stack([left, left * 2], axis=1),
        layers.fc(cube, 3, num_flatten_dims=2),
    ]
    t.fit(*moved, optimizer=fluid.optimizer.SGD(0.005))
