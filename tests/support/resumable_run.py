"""A training run with every kind of state that a checkpoint must hold.

As a program: resumable_run.py FOLDER PASSES. It prints a line after each batch.
"""

import random
import sys
from types import SimpleNamespace

import numpy as np

import sampan as paddle
from sampan import data_type, evaluator, layer

BATCHES = 6


def adam():
    return paddle.optimizer.Adam(
        learning_rate=0.02,
        lazy=True,
        learning_rate_schedule="poly",
        learning_rate_decay_a=0.01,
        learning_rate_decay_b=0.5,
    )


def averaged_adagrad():
    return paddle.optimizer.AdaGrad(
        learning_rate=0.02,
        regularization=paddle.optimizer.L2Regularization(0.01),
        model_average=paddle.optimizer.ModelAverage(average_window=0.5, max_average_window=4),
    )


def build(optimizer=adam, seed=1):
    paddle.init(seed=seed)
    random.seed(seed)
    np.random.seed(seed)
    with paddle.scope():
        words = layer.data("words", data_type.integer_value_sequence(40))
        label = layer.data("label", data_type.integer_value(2))
        query = layer.data("query", data_type.integer_value(3))
        vectors = layer.embedding(words, 4, param_attr=paddle.attr.Param(sparse_update=True))
        summary = layer.dropout(layer.last_seq(paddle.networks.simple_gru(vectors, 4)), 0.3)
        pruned = paddle.attr.Param(update_hooks=paddle.attr.Hook("pruning", 0.25))
        hidden = layer.batch_norm(layer.fc(summary, 4, param_attr=pruned))
        scores = layer.fc(hidden, 2, act=paddle.activation.Softmax())
        cost = layer.classification_cost(scores, label)
        extra = [
            evaluator.auc(scores, label),
            evaluator.precision_recall(scores, label),
            evaluator.pnpair(scores, label, query),
        ]
    parameters = paddle.parameters.create(cost)
    trainer = paddle.trainer.SGD(cost, parameters, optimizer(), extra_layers=extra)
    return SimpleNamespace(trainer=trainer, parameters=parameters, scores=scores)


def samples():
    for i in range(4 * BATCHES):
        yield [i, *np.random.randint(40, size=i % 4)], i % 2, i % 3


reader = paddle.reader.buffered(paddle.batch(paddle.reader.shuffle(samples, 10), 4), 2)

if __name__ == "__main__":
    build().trainer.train(
        reader,
        int(sys.argv[2]),
        lambda event: isinstance(event, paddle.event.EndIteration) and print(flush=True),
        checkpoint_dir=sys.argv[1],
        checkpoint_every=2,
    )
