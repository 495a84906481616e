"""The networks of the files in tests/files/version_1/layers, whose layers have since changed."""

import numpy as np

import sampan as paddle
from sampan import activation, data_type, layer

DOCUMENTS = [([[[1.0]], [[10.0], [2.0]], [[100.0]]],), ([[[3.0]], [[4.0]]],)]
VOLUME = [(np.arange(27) / 27,)]
SCORED = [[([0.1 * i - 0.3, 0.2 * j], (i + j) % 2) for j in range(3)] for i in range(4)]


def concat_of_projections():
    x = layer.data("x", data_type.dense_vector(2))
    return layer.concat([layer.dotmul_projection(x), layer.identity_projection(x)], name="y")


def reversed_nested_group():
    def step(sentence):
        total = layer.pooling(sentence, pooling_type=paddle.pooling.Sum())
        return layer.addto([total, layer.memory("total", 1)], name="total")

    x = layer.data("x", data_type.dense_vector_sub_sequence(1))
    return layer.recurrent_group(step, x, reverse=True)


def padded_volume():
    x = layer.data("x", data_type.dense_vector(27), depth=3, height=3, width=3)
    return layer.img_conv3d(x, 3, 1, act=activation.Linear(), padding=[1, 0, 0])


def scored_trainer():
    x = layer.data("x", data_type.dense_vector(2))
    label = layer.data("label", data_type.integer_value(2))
    scores = layer.fc(x, 2, act=activation.Softmax(), name="scores")
    paddle.evaluator.auc(scores, label, name="auc")
    paddle.evaluator.precision_recall(scores, label, name="classes")
    cost = layer.classification_cost(scores, label, name="cost")
    optimizer = paddle.optimizer.Momentum(learning_rate=0.1)
    return paddle.trainer.SGD(cost, paddle.parameters.create(cost), optimizer)
