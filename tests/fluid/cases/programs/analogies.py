"""The words nearest to b - a + c, by a product with the whole normalised table."""

import numpy as np
from paddle.fluid import layers


def case(t):
    everything = layers.data("all", [9, 1], dtype="int64", append_batch_size=False)
    a, b, c = (layers.embedding(t.ids(x, 9), [9, 4], param_attr="table") for x in "abc")
    table = layers.l2_normalize(layers.embedding(everything, [9, 4], param_attr="table"), axis=1)
    scores = layers.matmul(layers.elementwise_sub(b, a) + c, table, transpose_y=True)
    results = layers.topk(scores, 4)
    t.start()
    feed = {**t.feed(0, "abc"), "all": np.arange(9)[:, None]}
    for index, found in enumerate(t.exe.run(feed=feed, fetch_list=list(results))):
        t.note(f"fetch {index}", found)
