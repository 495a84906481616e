"""Sequences of sequences."""

from conformance.feed import NESTED, SEQ
from conformance.harness import Case, variants

POOLINGS = {"avg": "Avg", "max": "Max", "sqrt_n": "SquareRootN", "sum": "Sum"}
ENDS = {"first": "first_seq", "last": "last_seq"}


def _inner(paddle):
    """Reduce each inner sequence, leaving a plain sequence."""
    return paddle.layer.AggregateLevel.EACH_SEQUENCE


def _rnn_step(paddle, x, name, boot=None):
    state = paddle.layer.memory(name=name, size=3, boot_layer=boot)
    return paddle.layer.fc(name=name, input=[x, state], size=3)


@variants(**POOLINGS)
def pool_inner(paddle, feed, kind):
    x, pooling_type = feed.features("x", 3, NESTED), getattr(paddle.pooling, kind)()
    return Case(paddle.layer.pooling(input=x, pooling_type=pooling_type, agg_level=_inner(paddle)))


@variants(avg="Avg", max="Max")
def pool_whole(paddle, feed, kind):
    x, pooling_type = feed.features("x", 3, NESTED), getattr(paddle.pooling, kind)()
    return Case(paddle.layer.pooling(input=x, pooling_type=pooling_type))


@variants(**ENDS)
def select_inner(paddle, feed, name):
    select = getattr(paddle.layer, name)
    return Case(select(input=feed.features("x", 3, NESTED), agg_level=_inner(paddle)))


@variants(**ENDS)
def select_whole(paddle, feed, name):
    return Case(getattr(paddle.layer, name)(input=feed.features("x", 3, NESTED)))


def pool_twice(paddle, feed):
    x = feed.features("x", 3, NESTED)
    inner = paddle.layer.pooling(input=x, agg_level=_inner(paddle))
    return Case(paddle.layer.pooling(input=inner, pooling_type=paddle.pooling.Avg()))


def expand_from_flat(paddle, feed):
    x, steps = feed.features("x", 3), feed.dense("steps", 2, NESTED)
    return Case(paddle.layer.expand(input=x, expand_as=steps))


def expand_from_sequence(paddle, feed):
    x = feed.features("x", 3, NESTED)
    last = paddle.layer.last_seq(input=x, agg_level=_inner(paddle))
    level = paddle.layer.ExpandLevel.FROM_SEQUENCE
    return Case(paddle.layer.expand(input=last, expand_as=x, expand_level=level))


def group_of_poolings(paddle, feed):
    """A step that returns one row per inner sequence gives a plain sequence."""

    def step(sentence):
        hidden = paddle.layer.fc(input=sentence, size=4)
        return paddle.layer.pooling(input=hidden, pooling_type=paddle.pooling.Avg())

    x = paddle.layer.SubsequenceInput(feed.features("x", 3, NESTED))
    return Case(paddle.layer.recurrent_group(step=step, input=x))


def group_of_lstms(paddle, feed):
    def step(sentence):
        return paddle.networks.simple_lstm(input=sentence, size=2)

    x = paddle.layer.SubsequenceInput(feed.words("x", 7, 3, NESTED))
    return Case(paddle.layer.recurrent_group(step=step, input=x))


@variants(forward=False, reverse=True)
def group_with_outer_memory(paddle, feed, reverse):
    def step(sentence):
        return _rnn_step(paddle, paddle.layer.last_seq(input=sentence), "state")

    x = paddle.layer.SubsequenceInput(feed.features("x", 3, NESTED))
    return Case(paddle.layer.recurrent_group(step=step, input=x, reverse=reverse))


def group_in_group(paddle, feed):
    """The inner recurrence starts from where the previous inner sequence ended."""

    def outer_step(sentence):
        carried = paddle.layer.memory(name="carried", size=3)
        states = paddle.layer.recurrent_group(
            name="inner",
            step=lambda word: _rnn_step(paddle, word, "state", boot=carried),
            input=sentence,
        )
        paddle.layer.last_seq(name="carried", input=states)
        return states

    x = paddle.layer.SubsequenceInput(feed.features("x", 2, NESTED))
    return Case(paddle.layer.recurrent_group(name="outer", step=outer_step, input=x))


def group_with_static_sequence(paddle, feed):
    def step(sentence, question):
        pooled = [paddle.layer.pooling(input=part) for part in (sentence, question)]
        return paddle.layer.fc(input=pooled, size=3)

    inputs = [
        paddle.layer.SubsequenceInput(feed.features("x", 3, NESTED)),
        paddle.layer.StaticInput(input=feed.features("question", 2, SEQ), is_seq=True),
    ]
    return Case(paddle.layer.recurrent_group(step=step, input=inputs))


def group_of_text_convolutions(paddle, feed):
    def step(sentence):
        return paddle.networks.sequence_conv_pool(input=sentence, context_len=3, hidden_size=3)

    x = paddle.layer.SubsequenceInput(feed.words("x", 9, 2, NESTED))
    sentences = paddle.layer.recurrent_group(step=step, input=[x])
    return Case(paddle.layer.pooling(input=sentences, pooling_type=paddle.pooling.Avg()))
