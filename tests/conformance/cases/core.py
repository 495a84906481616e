"""Data types, fully connected layers and the layers that combine others."""

from conformance.feed import FLAT, NESTED, SEQ
from conformance.harness import Case, variants

LEVELS = {"flat": FLAT, "sequence": SEQ, "nested": NESTED}


@variants(**LEVELS)
def dense(paddle, feed, layout):
    return Case(paddle.layer.fc(input=feed.dense("x", 5, layout), size=3))


@variants(**LEVELS)
def integer(paddle, feed, layout):
    return Case(paddle.layer.embedding(input=feed.ids("x", 7, layout), size=3))


@variants(**LEVELS)
def sparse_binary(paddle, feed, layout):
    return Case(paddle.layer.fc(input=feed.sparse_binary("x", 11, layout), size=3))


@variants(**LEVELS)
def sparse_float(paddle, feed, layout):
    return Case(paddle.layer.fc(input=feed.sparse_float("x", 11, layout), size=3))


def dense_from_python_lists(paddle, feed):
    x = feed.steps("x", "dense_vector", 4, SEQ, lambda rng: rng.uniform(-1, 1, 4).tolist())
    return Case(paddle.layer.fc(input=x, size=3))


def unused_data_layer(paddle, feed):
    feed.ids("ignored", 4, SEQ)
    return Case(paddle.layer.fc(input=feed.dense("x", 5), size=3))


def fc_without_bias(paddle, feed):
    return Case(paddle.layer.fc(input=feed.features("x", 5), size=3, bias_attr=False))


def fc_several_inputs(paddle, feed):
    inputs = [feed.features("a", 5), feed.sparse_binary("b", 9), feed.dense("c", 2)]
    return Case(paddle.layer.fc(input=inputs, size=4))


def fc_batch_of_one(paddle, feed):
    return Case(paddle.layer.fc(input=feed.features("x", 5), size=3), batch_sizes=(1, 1))


def automatic_names(paddle, feed):
    """Each kind of layer has a counter; a named layer skips it, an unused one does not."""
    x = feed.dense("x", 3)
    first = paddle.layer.fc(input=x, size=3)
    paddle.layer.fc(input=x, size=2)
    named = paddle.layer.fc(name="named", input=first, size=3)
    words = [paddle.layer.embedding(input=feed.ids(n, 4), size=3) for n in ("u", "v")]
    return Case(paddle.layer.fc(input=[named, *words], size=2))


def fan_out(paddle, feed):
    """The gradients of several readers of one layer add up."""
    x = feed.features("x", 4)
    left = paddle.layer.fc(input=x, size=4)
    right = paddle.layer.addto(input=[x, left, x])
    return Case([paddle.layer.concat(input=[x, right]), left])


def addto(paddle, feed):
    return Case(paddle.layer.addto(input=[feed.features(n, 5) for n in "abc"]))


def addto_bias_and_activation(paddle, feed):
    inputs = [feed.features(n, 5, SEQ) for n in "ab"]
    return Case(paddle.layer.addto(input=inputs, bias_attr=True, act=paddle.activation.Relu()))


def concat(paddle, feed):
    inputs = [feed.features("a", 2), feed.dense("b", 3), feed.features("c", 4)]
    return Case(paddle.layer.concat(input=inputs))


def concat_activation(paddle, feed):
    inputs = [feed.features("a", 2, SEQ), feed.features("b", 3, SEQ)]
    return Case(paddle.layer.concat(input=inputs, act=paddle.activation.Softmax()))


def max_id(paddle, feed):
    scores = feed.features("x", 7, SEQ, act="Softmax")
    return Case(paddle.layer.max_id(input=scores), fields=["id"], passes=None)


def eos(paddle, feed):
    is_end = paddle.layer.eos(input=feed.ids("x", 3, SEQ), eos_id=1)
    return Case(is_end, fields=["id"], passes=None)


def sampling_id_of_certain_outcome(paddle, feed):
    def one_hot(rng):
        return [float(i == 0) for i in rng.permutation(6)]

    certain = feed.steps("x", "dense_vector", 6, FLAT, one_hot)
    return Case(paddle.layer.sampling_id(input=certain), fields=["id"], passes=None)


def dropout_at_inference(paddle, feed):
    """Outside training, dropout multiplies by 1 - rate."""
    return Case(paddle.layer.dropout(input=feed.features("x", 5), dropout_rate=0.3), passes=0)


def selective_fc_all_columns(paddle, feed):
    everything = feed.steps("select", "sparse_binary_vector", 4, FLAT, lambda _: [0, 1, 2, 3])
    x = feed.features("x", 5)
    return Case(paddle.layer.selective_fc(input=x, select=everything, size=4))
