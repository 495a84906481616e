"""Every activation, and arithmetic written with operators."""

from conformance.feed import NESTED, SEQ
from conformance.harness import Case, variants


@variants(
    abs="Abs",
    exp="Exp",
    identity="Identity",
    linear="Linear",
    relu="Relu",
    sigmoid="Sigmoid",
    soft_relu="SoftRelu",
    softmax="Softmax",
    square="Square",
    stanh="STanh",
    tanh="Tanh",
)
def fc(paddle, feed, name):
    act = getattr(paddle.activation, name)()
    return Case(paddle.layer.fc(input=feed.dense("x", 4), size=7, act=act))


@variants(brelu="BRelu", sigmoid="Sigmoid", soft_relu="SoftRelu", softmax="Softmax", tanh="Tanh")
def large_input(paddle, feed, name):
    x = feed.dense("x", 9, low=-35.0, high=35.0)
    act = getattr(paddle.activation, name)()
    return Case(paddle.layer.addto(input=[x], act=act), passes=None)


def brelu_gradient(paddle, feed):
    """The gradient is zero below 0 and above 24."""
    large = paddle.layer.slope_intercept(input=feed.features("x", 7), slope=40.0)
    bounded = paddle.layer.addto(input=[large], act=paddle.activation.BRelu())
    return Case(paddle.layer.slope_intercept(input=bounded, slope=0.03))


def log(paddle, feed):
    positive = feed.features("x", 5, act="Sigmoid")
    return Case(paddle.layer.addto(input=[positive], act=paddle.activation.Log()))


@variants(sequence=SEQ, nested=NESTED)
def sequence_softmax(paddle, feed, layout):
    """Normalises a column over each innermost sequence."""
    act = paddle.activation.SequenceSoftmax()
    x = feed.dense("x", 4, layout, low=-3.0, high=3.0)
    return Case(paddle.layer.fc(input=x, size=1, act=act, bias_attr=False))
