"""Networks small enough that their results can be worked out by hand."""

from types import SimpleNamespace

import numpy as np

import sampan as paddle
from sampan import data_type, layer


def plain_descent(**settings):
    return paddle.optimizer.Momentum(momentum=0, learning_rate=0.1, **settings)


def line(optimizer=None, **weight_settings):
    """A sample (x, y) costs (wx - y) squared, and w starts at 0."""
    x = layer.data(name="x", type=data_type.dense_vector(1))
    y = layer.data(name="y", type=data_type.dense_vector(1))
    output = layer.fc(
        input=x,
        size=1,
        act=paddle.activation.Linear(),
        bias_attr=False,
        param_attr=paddle.attr.Param(**weight_settings),
    )
    cost = layer.square_error_cost(input=output, label=y)
    parameters = paddle.parameters.create(cost)
    (name,) = parameters.names()
    parameters[name] = np.zeros((1, 1))
    return SimpleNamespace(
        output=output,
        cost=cost,
        parameters=parameters,
        name=name,
        trainer=paddle.trainer.SGD(cost, parameters, optimizer or plain_descent()),
        w=lambda: float(parameters[name][0, 0]),
    )


def word_vectors(**table_settings):
    words = layer.data(name="words", type=data_type.integer_value_sequence(5))
    table = paddle.attr.Param(name="table", **table_settings)
    return words, layer.embedding(input=words, size=2, param_attr=table)


def bag(optimizer=None, pooled=True, **table_settings):
    """Two classes from the sum of word vectors; word i has the vector [i, -i]."""
    words, vectors = word_vectors(**table_settings)
    summed = layer.pooling(input=vectors, pooling_type=paddle.pooling.Sum()) if pooled else vectors
    scores = layer.fc(name="scores", input=summed, size=2, act=paddle.activation.Softmax())
    label = layer.data(name="label", type=data_type.integer_value(2))
    cost = layer.classification_cost(input=scores, label=label)
    parameters = paddle.parameters.create(cost)
    parameters["table"] = np.array([[i, -i] for i in range(5)])
    parameters["_scores.w0"] = np.array([[0.1, -0.1], [-0.2, 0.2]])
    return SimpleNamespace(
        words=words,
        vectors=vectors,
        summed=summed,
        scores=scores,
        cost=cost,
        parameters=parameters,
        trainer=paddle.trainer.SGD(cost, parameters, optimizer or plain_descent()),
    )


def recurrent_classifier(size=32):
    words = layer.data(name="words", type=data_type.integer_value_sequence(50))
    states = paddle.networks.simple_lstm(input=layer.embedding(input=words, size=size), size=size)
    scores = layer.fc(input=layer.last_seq(input=states), size=3, act=paddle.activation.Softmax())
    return scores, paddle.parameters.create(scores)


def train(model, *batches, **options):
    """Train one pass, and return the cost of each batch."""
    costs = []

    def on_event(event):
        if isinstance(event, paddle.event.EndIteration):
            costs.append(event.cost)

    model.trainer.train(lambda: batches, event_handler=on_event, **options)
    return costs


def values_of(parameters):
    return {name: parameters[name].tolist() for name in parameters}
