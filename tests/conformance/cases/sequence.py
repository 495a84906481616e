"""Layers that pool, select from, repeat or rearrange sequences."""

from conformance.feed import OTHER_SEQ, SEQ
from conformance.harness import Case, variants


@variants(avg="Avg", max="Max", sqrt_n="SquareRootN", sum="Sum")
def pooling(paddle, feed, kind):
    pooling_type = getattr(paddle.pooling, kind)()
    return Case(paddle.layer.pooling(input=feed.features("x", 5, SEQ), pooling_type=pooling_type))


def pooling_default_with_bias(paddle, feed):
    return Case(paddle.layer.pooling(input=feed.features("x", 5, SEQ), bias_attr=True))


def pooling_max_index(paddle, feed):
    kind = paddle.pooling.Max(output_max_index=True)
    x = feed.features("x", 5, SEQ)
    return Case(paddle.layer.pooling(input=x, pooling_type=kind), passes=None)


def last_seq(paddle, feed):
    return Case(paddle.layer.last_seq(input=feed.features("x", 5, SEQ)))


def first_seq(paddle, feed):
    return Case(paddle.layer.first_seq(input=feed.features("x", 5, SEQ)))


@variants(first="first_seq", last="last_seq")
def strided(paddle, feed, name):
    """Picks one step from each window, which gives a shorter sequence."""
    picked = getattr(paddle.layer, name)(input=feed.features("x", 3, SEQ), stride=2)
    return Case([picked, paddle.layer.recurrent(input=picked)])


def expand(paddle, feed):
    x, steps = feed.features("x", 4), feed.dense("steps", 2, SEQ)
    return Case(paddle.layer.expand(input=x, expand_as=steps))


def expand_with_bias(paddle, feed):
    x, steps = feed.features("x", 4), feed.ids("steps", 3, SEQ)
    return Case(paddle.layer.expand(input=x, expand_as=steps, bias_attr=True))


def pool_then_expand(paddle, feed):
    x = feed.features("x", 3, SEQ)
    mean = paddle.layer.pooling(input=x, pooling_type=paddle.pooling.Avg())
    return Case(paddle.layer.concat(input=[x, paddle.layer.expand(input=mean, expand_as=x)]))


def seq_concat(paddle, feed):
    a, b = feed.features("a", 3, SEQ), feed.features("b", 3, OTHER_SEQ)
    return Case(paddle.layer.seq_concat(a=a, b=b))


def seq_concat_then_recurrent(paddle, feed):
    a, b = feed.features("a", 3, SEQ), feed.features("b", 3, OTHER_SEQ)
    joined = paddle.layer.seq_concat(a=a, b=b, bias_attr=True, act=paddle.activation.Tanh())
    return Case(paddle.layer.recurrent(input=joined))


def seq_reshape(paddle, feed):
    return Case(paddle.layer.seq_reshape(input=feed.features("x", 6, SEQ), reshape_size=2))


def seq_reshape_then_pool(paddle, feed):
    x = feed.features("x", 6, SEQ)
    narrow = paddle.layer.seq_reshape(input=x, reshape_size=3, bias_attr=True)
    return Case(paddle.layer.pooling(input=narrow, pooling_type=paddle.pooling.SquareRootN()))


def repeat(paddle, feed):
    return Case(paddle.layer.repeat(input=feed.features("x", 2, SEQ), num_repeats=3))
