"""DataFeeder, LoDTensor and WeightedAverage."""

import numpy as np
import paddle.fluid as fluid
from paddle.fluid import layers


def case(t):
    layers.data("image", [1, 2, 2])
    layers.data("label", [1], dtype="int64")
    layers.data("words", [1], dtype="int64", lod_level=1)
    layers.data("nested", [2], lod_level=2)
    feeder = fluid.DataFeeder(["image", "label", "words", "nested"], t.place)
    batch = [
        ([1, 2, 3, 4], 7, [1, 2, 3], [[[1, 2]], [[3, 4], [5, 6]]]),
        ([5, 6, 7, 8], 9, [4], [[[7, 8]]]),
    ]
    for name, tensor in sorted(feeder.feed(batch).items()):
        t.note(name, tensor)
    t.note("from lists", fluid.create_lod_tensor([[1, 2], [3]], [[2, 1]], t.place))
    tensor = fluid.core.LoDTensor()
    tensor.set(np.arange(5, dtype="int32").reshape(5, 1), t.place)
    tensor.set_lod([[0, 2, 5]])
    t.note("lengths", [tensor.recursive_sequence_lengths(), list(tensor.shape())])
    tensor.set_recursive_sequence_lengths([[1, 2], [2, 2, 1]])
    t.note("by hand", tensor)
    random = fluid.create_random_int_lodtensor([[30, 40]], [1], t.place, low=2, high=4)
    t.note(
        "random", [random.lod(), np.unique(np.array(random)).tolist(), list(np.array(random).shape)]
    )
    average = fluid.average.WeightedAverage()
    average.add(value=np.array([0.5]), weight=2)
    average.add(value=np.array([1.0]), weight=6)
    t.note("average", average.eval())
