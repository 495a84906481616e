"""Clicks from dense numbers and slots that share a table, by a reader on two places."""

import os

import numpy as np
import paddle.fluid as fluid
from paddle.fluid import layers


def case(t):
    os.environ["CPU_NUM"] = "2"
    slots = [layers.data(f"slot{i}", [1], dtype="int64", lod_level=1) for i in range(2)]
    declared = [layers.data("dense", [3]), *slots, layers.data("label", [1], dtype="int64")]
    reader = layers.create_py_reader_by_data(4, declared, use_double_buffer=False)
    dense, *slots, label = layers.read_file(reader)
    rows = [layers.embedding(x, [13, 2], is_sparse=True, param_attr="table") for x in slots]
    x = layers.concat([*(layers.sequence_pool(y, "average") for y in rows), dense], axis=1)
    p = layers.fc(layers.fc(x, 4, act="relu"), 2, act="softmax")
    cost = layers.reduce_sum(layers.cross_entropy(p, label))
    fluid.optimizer.SGD(0.1).minimize(cost)
    random = np.random.RandomState(1)

    def sample():
        ids = [random.randint(0, 13, random.randint(1, 4)).tolist() for _ in slots]
        return [random.uniform(size=3).tolist(), *ids, [random.randint(2)]]

    batches = [[sample() for _ in range(3)] for _ in range(4)]
    reader.decorate_paddle_reader(lambda: iter(batches))
    t.start()
    build = fluid.BuildStrategy()
    build.reduce_strategy = fluid.BuildStrategy.ReduceStrategy.AllReduce
    runner = fluid.ParallelExecutor(False, cost.name, build_strategy=build)
    reader.start()
    for step in range(2):
        t.note(f"step {step}", np.sort(runner.run([cost.name])[0]))  # any place may be first
    reader.reset()
    t.note_parameters()
