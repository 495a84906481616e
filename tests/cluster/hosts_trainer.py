"""The program that `make test-hosts` copies to each host. It saves what it ends with there."""

import socket
import sys
import time

import numpy as np

import sampan as paddle
from sampan import data_type, layer

WORDS, CLASSES = 5000, 7
BATCHES = (4, 2, 4, 3)  # of each trainer in a pass


def batches_of(rank):
    draw = np.random.default_rng(rank)
    return [
        [(draw.integers(WORDS, size=6).tolist(), int(draw.integers(CLASSES))) for _ in range(5)]
        for _ in range(BATCHES[rank])
    ]


def train(reader, is_local, passes=2):
    """Train a sparse table under dense layers of several megabytes, and return all values."""
    words = layer.data("words", data_type.integer_value_sequence(WORDS))
    table = paddle.attr.Param(sparse_update=True, initial_std=0.5)
    top = layer.pooling(layer.embedding(words, 16, param_attr=table), paddle.pooling.Sum())
    for size in (1100, 1000, 64):
        top = layer.fc(top, size)
    guess = layer.fc(top, CLASSES, paddle.activation.Softmax())
    cost = layer.classification_cost(guess, layer.data("label", data_type.integer_value(CLASSES)))
    parameters = paddle.parameters.create(cost)
    rule = paddle.optimizer.Momentum(0.5, learning_rate=0.003, clip_norm=20)
    paddle.trainer.SGD(cost, parameters, rule, is_local=is_local).train(reader, passes)
    return {name: parameters[name] for name in parameters}


def endless(batches):
    yield from batches
    sys.stdout.write(f"{socket.gethostname()} is training\n")
    while True:
        time.sleep(0.5)
        yield batches[0]


if __name__ == "__main__":
    rank = paddle.cluster.rank()
    paddle.init(seed=1 + rank)  # only that of trainer 0 may count
    own = batches_of(rank)
    np.savez(f"rank-{rank}.npz", **train(lambda: endless(own) if sys.argv[1:] else own, False))
