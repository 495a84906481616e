"""recurrent_group: a step function unrolled over sequences."""

from conformance.feed import OTHER_SEQ, SEQ
from conformance.harness import Case, variants

SIZE = 3


def _rnn_step(paddle, inputs, **memory_options):
    previous = paddle.layer.memory(name="state", size=SIZE, **memory_options)
    return paddle.layer.fc(name="state", input=[*list(inputs), previous], size=SIZE)


def _rnn(paddle, inputs, reverse=False, **memory_options):
    def step(*step_inputs):
        return _rnn_step(paddle, step_inputs, **memory_options)

    return paddle.layer.recurrent_group(step=step, input=inputs, reverse=reverse)


@variants(forward=False, reverse=True)
def rnn(paddle, feed, reverse):
    return Case(_rnn(paddle, feed.features("x", 4, SEQ), reverse))


def no_memory(paddle, feed):
    def step(x):
        return paddle.layer.fc(input=x, size=SIZE)

    return Case(paddle.layer.recurrent_group(step=step, input=feed.features("x", 4, SEQ)))


@variants(forward=False, reverse=True)
def boot_layer(paddle, feed, reverse):
    x, boot = feed.features("x", 4, SEQ), feed.features("boot", SIZE)
    return Case(_rnn(paddle, x, reverse, boot_layer=boot))


def boot_bias(paddle, feed):
    return Case(
        _rnn(
            paddle,
            feed.features("x", 4, SEQ),
            boot_bias=paddle.attr.Param(name="boot"),
            boot_bias_active_type=paddle.activation.Tanh(),
        )
    )


def two_sequences(paddle, feed):
    return Case(_rnn(paddle, [feed.features("a", 4, SEQ), feed.features("b", 2, SEQ)]))


def integer_input(paddle, feed):
    def step(word):
        return _rnn_step(paddle, [paddle.layer.embedding(input=word, size=2)])

    return Case(paddle.layer.recurrent_group(step=step, input=feed.ids("x", 6, SEQ)))


def static_input(paddle, feed):
    x, context = feed.features("x", 4, SEQ), feed.features("context", 2)
    return Case(_rnn(paddle, [x, paddle.layer.StaticInput(input=context)]))


def static_sequence(paddle, feed):
    def step(source, x):
        summary = paddle.layer.pooling(input=source, pooling_type=paddle.pooling.Avg())
        return _rnn_step(paddle, [x, summary])

    source = paddle.layer.StaticInput(input=feed.features("source", 2, OTHER_SEQ), is_seq=True)
    return Case(paddle.layer.recurrent_group(step=step, input=[source, feed.features("x", 4, SEQ)]))


def several_outputs(paddle, feed):
    def step(x):
        state = _rnn_step(paddle, [x])
        return state, paddle.layer.fc(input=state, size=2, act=paddle.activation.Sigmoid())

    return Case(paddle.layer.recurrent_group(step=step, input=feed.features("x", 4, SEQ)))


def two_memories(paddle, feed):
    """Each state reads the other's previous value; only one is an output."""

    def step(x):
        previous_a = paddle.layer.memory(name="a", size=3)
        previous_b = paddle.layer.memory(name="b", size=2)
        paddle.layer.fc(name="a", input=[x, previous_b], size=3)
        return paddle.layer.fc(name="b", input=[x, previous_a], size=2)

    return Case(paddle.layer.recurrent_group(step=step, input=feed.features("x", 4, SEQ)))


def memory_set_input(paddle, feed):
    def step(x):
        previous = paddle.layer.memory(name=None, size=SIZE)
        state = paddle.layer.fc(input=[x, previous], size=SIZE)
        previous.set_input(state)
        return state

    return Case(paddle.layer.recurrent_group(step=step, input=feed.features("x", 4, SEQ)))


@variants(fused="gru_step", naive="gru_step_naive")
def gru_step(paddle, feed, name):
    def step(x):
        previous = paddle.layer.memory(name="gru", size=SIZE)
        return getattr(paddle.layer, name)(name="gru", input=x, output_mem=previous, size=SIZE)

    return Case(paddle.layer.recurrent_group(step=step, input=feed.features("x", 3 * SIZE, SEQ)))


def lstm_step_and_get_output(paddle, feed):
    def step(x):
        previous = paddle.layer.memory(name="lstm", size=SIZE)
        previous_cell = paddle.layer.memory(name="cell", size=SIZE)
        gates = paddle.layer.fc(input=[x, previous], size=4 * SIZE, act=paddle.activation.Linear())
        lstm = paddle.layer.lstm_step(name="lstm", input=gates, state=previous_cell, size=SIZE)
        return lstm, paddle.layer.get_output(name="cell", input=lstm, arg_name="state")

    hidden, cell = paddle.layer.recurrent_group(step=step, input=feed.features("x", 2, SEQ))
    cost = paddle.layer.square_error_cost(input=hidden, label=feed.dense("target", SIZE, SEQ))
    return Case([hidden, cell], cost=cost)


def attention(paddle, feed):
    def step(source, keys, x):
        previous = paddle.layer.memory(name="state", size=SIZE)
        context = paddle.networks.simple_attention(
            encoded_sequence=source, encoded_proj=keys, decoder_state=previous
        )
        return paddle.layer.fc(name="state", input=[x, context, previous], size=SIZE)

    source = feed.features("source", 4, OTHER_SEQ)
    keys = paddle.layer.fc(input=source, size=SIZE)
    static = [paddle.layer.StaticInput(input=layer, is_seq=True) for layer in (source, keys)]
    group = paddle.layer.recurrent_group(step=step, input=[*static, feed.features("x", 2, SEQ)])
    return Case(group, ranges=[("*attention*", -2.0, 2.0)])


def cost_inside_step(paddle, feed):
    def step(x, label):
        state = _rnn_step(paddle, [x])
        scores = paddle.layer.fc(input=state, size=4, act=paddle.activation.Softmax())
        return paddle.layer.cross_entropy_cost(input=scores, label=label)

    inputs = [feed.features("x", 2, SEQ), feed.ids("label", 4, SEQ)]
    costs = paddle.layer.recurrent_group(step=step, input=inputs)
    return Case(costs, cost=paddle.layer.sum_cost(input=costs))


def stacked_groups(paddle, feed):
    def step(x):
        previous = paddle.layer.memory(name="upper", size=2)
        return paddle.layer.fc(name="upper", input=[x, previous], size=2)

    lower = _rnn(paddle, feed.features("x", 4, SEQ))
    upper = paddle.layer.recurrent_group(step=step, input=lower, reverse=True)
    return Case(paddle.layer.first_seq(input=upper))
