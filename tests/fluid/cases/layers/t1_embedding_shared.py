"""One table for several inputs, dense and sparse."""

import paddle.fluid as fluid
from paddle.fluid import layers


def case(t):
    tables = [
        layers.embedding(
            t.ids(f"{name}{k}", 6), [6, 3], is_sparse=name == "sparse", param_attr=name
        )
        for name in ("dense", "sparse")
        for k in range(2)
    ]
    t.fit(
        layers.fc(layers.concat(tables, axis=1), 3, act="sigmoid"),
        optimizer=fluid.optimizer.SGD(0.5),
    )
