"""By default dropout keeps values as they are in training, and scales them in a test."""

import numpy as np
import paddle.fluid as fluid
from paddle.fluid import layers


def case(t):
    x = layers.data("x", [4000])
    outputs = [
        layers.dropout(x, 0.25),
        layers.dropout(x, 0.25, dropout_implementation="upscale_in_train"),
    ]
    outputs += [layers.dropout(x, 0.25, is_test=True), layers.dropout(x, 0.0)]
    main, feed = fluid.default_main_program(), {"x": np.ones([5, 4000], "float32")}
    for label, program in [
        ("train", main),
        ("copy", main.clone()),
        ("test", main.clone(for_test=True)),
    ]:
        for index, y in enumerate(t.exe.run(program, feed=feed, fetch_list=outputs)):
            t.note(f"{label} {index}, values", np.unique(y))
            t.note(f"{label} {index}, twentieths dropped", round((y == 0).mean() * 20))
    first, second = (t.exe.run(main, feed=feed, fetch_list=outputs[:1])[0] for _ in range(2))
    t.note("each run has a new mask", bool((first != second).any()))
