"""Row-wise arithmetic."""

from conformance.feed import SEQ
from conformance.harness import Case, variants


def slope_intercept(paddle, feed):
    x = feed.features("x", 5)
    return Case(paddle.layer.slope_intercept(input=x, slope=-1.5, intercept=0.25))


def scaling(paddle, feed):
    x, weight = feed.features("x", 5, SEQ), feed.features("weight", 1, SEQ)
    return Case(paddle.layer.scaling(input=x, weight=weight))


def power(paddle, feed):
    base, exponent = feed.features("x", 5, act="Sigmoid"), feed.features("exponent", 1)
    return Case(paddle.layer.power(input=base, weight=exponent))


def interpolation(paddle, feed):
    ends = [feed.features(n, 5) for n in "ab"]
    weight = feed.features("weight", 1, act="Sigmoid")
    return Case(paddle.layer.interpolation(input=ends, weight=weight))


def sum_to_one_norm(paddle, feed):
    return Case(paddle.layer.sum_to_one_norm(input=feed.features("x", 5, act="Sigmoid")))


@variants(default={}, scaled={"scale": 2.5})
def cos_sim(paddle, feed, options):
    return Case(paddle.layer.cos_sim(a=feed.features("a", 5), b=feed.features("b", 5), **options))


def cos_sim_against_several(paddle, feed):
    a, b = feed.features("a", 4), feed.features("b", 3 * 4)
    return Case(paddle.layer.cos_sim(a=a, b=b, size=3, scale=2.0))


def linear_comb(paddle, feed):
    weights, vectors = feed.features("weights", 3), feed.features("vectors", 3 * 4)
    return Case(paddle.layer.linear_comb(weights=weights, vectors=vectors, size=4))


def convex_comb(paddle, feed):
    weights, vectors = feed.features("weights", 2, act="Softmax"), feed.features("vectors", 2 * 5)
    return Case(paddle.layer.convex_comb(weights=weights, vectors=vectors))


def conv_shift(paddle, feed):
    return Case(paddle.layer.conv_shift(a=feed.features("a", 7), b=feed.features("b", 3)))


def tensor(paddle, feed):
    return Case(paddle.layer.tensor(a=feed.features("a", 3), b=feed.features("b", 3), size=2))


def tensor_of_unequal_sizes(paddle, feed):
    a, b = feed.features("a", 2, SEQ), feed.features("b", 5, SEQ)
    act = paddle.activation.Tanh()
    return Case(paddle.layer.tensor(a=a, b=b, size=3, act=act, bias_attr=False), passes=None)


def trans(paddle, feed):
    """Transposes the whole batch, so training needs as many rows as columns."""
    return Case(paddle.layer.trans(input=feed.features("x", 4)), batch_sizes=(4, 4))


def trans_not_square(paddle, feed):
    return Case(paddle.layer.trans(input=feed.features("x", 3)), passes=None)
