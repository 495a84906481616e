"""One step of a search: of three sources, one has a finished prefix and one has only such."""

import numpy as np
import paddle.fluid as fluid
from paddle.fluid import layers


def case(t):
    lengths = [[2, 2, 2], [1] * 6]
    arrays = {
        "last_ids": np.array([[4], [2], [1], [3], [1], [1]], "int64"),
        "last_scores": np.array([[-1], [-1.5], [-0.5], [-0.7], [-2], [-3]], "float32"),
        "ids": np.array([[5, 2], [3, 4], [2, 3], [4, 1], [2, 3], [4, 5]], "int64"),
        "scores": np.array(
            [[-2.5, -3], [-1.6, -1.9], [-0.6, -0.8], [-0.9, -2], [-2.1, -2.2], [-3.1, -4]],
            "float32",
        ),
    }
    inputs = [
        layers.data(name, [a.shape[1]], dtype=str(a.dtype), lod_level=2)
        for name, a in arrays.items()
    ]
    feed = {name: fluid.create_lod_tensor(a, lengths, t.place) for name, a in arrays.items()}
    results = t.exe.run(
        feed=feed, fetch_list=list(layers.beam_search(*inputs, 2, end_id=1)), return_numpy=False
    )
    t.note("ids", results[0])
    t.note("scores", results[1])
