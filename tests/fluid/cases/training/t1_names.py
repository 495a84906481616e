"""Names of variables and parameters, and the shapes that are known while building."""

import paddle.fluid as fluid
from paddle.fluid import layers


def case(t):
    x, word = t.reals("x", [2, 6, 6]), t.ids("word", 7, lod=1)
    conv = layers.conv2d(x, 3, 3, act="relu")
    norm = layers.batch_norm(conv)
    pool = layers.pool2d(norm, 2, pool_stride=2)
    first, second = layers.fc(pool, 4), layers.fc(pool, 4, name="head", act="tanh")
    third = layers.fc(pool, 4, param_attr="mine", bias_attr=fluid.ParamAttr(name="my_bias"))
    rows = layers.embedding(word, [7, 12])
    gru, (lstm, _) = layers.dynamic_gru(rows, 4), layers.dynamic_lstm(rows, 12)
    with fluid.unique_name.guard():
        inner = layers.pool2d(pool, 2)
    last = layers.fc(first + second + third, 2, bias_attr=False)
    t.note(
        "shapes", [list(v.shape) for v in (x, word, conv, norm, pool, first, rows, gru, lstm, last)]
    )
    t.note(
        "names",
        [
            v.name
            for v in (
                conv,
                norm,
                pool,
                first,
                second,
                third,
                rows,
                gru,
                inner,
                last,
                layers.mean(last),
            )
        ],
    )
    t.note("generated", [fluid.unique_name.generate(key) for key in ("fc", "thing", "thing")])
    t.note("trainable", {p.name: p.trainable for p in t.parameters()})
    t.start()
