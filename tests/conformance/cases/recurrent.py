"""The fused recurrent layers: plain RNN, LSTM and GRU."""

from conformance.feed import SEQ, Layout
from conformance.harness import Case, variants

DIRECTIONS = {"forward": False, "reverse": True}


@variants(**DIRECTIONS)
def rnn(paddle, feed, reverse):
    return Case(paddle.layer.recurrent(input=feed.features("x", 5, SEQ), reverse=reverse))


def rnn_relu_without_bias(paddle, feed):
    x = feed.features("x", 4, SEQ)
    return Case(paddle.layer.recurrent(input=x, act=paddle.activation.Relu(), bias_attr=False))


@variants(**DIRECTIONS)
def lstm(paddle, feed, reverse):
    return Case(paddle.layer.lstmemory(input=feed.features("x", 4 * 3, SEQ), reverse=reverse))


@variants(act="act", gate_act="gate_act", state_act="state_act")
def lstm_changed(paddle, feed, argument):
    """Changes one activation at a time, to pin down where each is applied."""
    act = paddle.activation.Tanh() if argument == "gate_act" else paddle.activation.Sigmoid()
    return Case(paddle.layer.lstmemory(input=feed.features("x", 4 * 3, SEQ), **{argument: act}))


def lstm_relu_sigmoid(paddle, feed):
    return Case(
        paddle.layer.lstmemory(
            input=feed.features("x", 4 * 3, SEQ),
            act=paddle.activation.Relu(),
            state_act=paddle.activation.Sigmoid(),
        )
    )


def lstm_eight_wide(paddle, feed):
    return Case(paddle.layer.lstmemory(input=feed.features("x", 4 * 8, SEQ)))


def lstm_long_sequences(paddle, feed):
    x = feed.features("x", 4 * 2, Layout((1, 40)))
    return Case(paddle.layer.last_seq(input=paddle.layer.lstmemory(input=x)))


def lstm_single_steps(paddle, feed):
    return Case(paddle.layer.lstmemory(input=feed.features("x", 4 * 3, Layout((1, 1)))))


@variants(**DIRECTIONS)
def gru(paddle, feed, reverse):
    return Case(paddle.layer.grumemory(input=feed.features("x", 3 * 5, SEQ), reverse=reverse))


def gru_relu(paddle, feed):
    x = feed.features("x", 3 * 3, SEQ)
    return Case(paddle.layer.grumemory(input=x, act=paddle.activation.Relu()))


def gru_tanh_gates(paddle, feed):
    x = feed.features("x", 3 * 3, SEQ)
    return Case(paddle.layer.grumemory(input=x, gate_act=paddle.activation.Tanh()))


def gru_eight_wide(paddle, feed):
    return Case(paddle.layer.grumemory(input=feed.features("x", 3 * 8, SEQ)))
