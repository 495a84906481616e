"""The mixed layer with its projections and operators."""

from conformance.feed import SEQ
from conformance.harness import Case, variants


def full_matrix(paddle, feed):
    projection = paddle.layer.full_matrix_projection(input=feed.features("x", 5))
    return Case(paddle.layer.mixed(size=3, input=projection))


def full_matrix_gives_the_size(paddle, feed):
    projection = paddle.layer.full_matrix_projection(input=feed.sparse_float("x", 9), size=4)
    return Case(paddle.layer.mixed(input=[projection]))


def trans_full_matrix(paddle, feed):
    projection = paddle.layer.trans_full_matrix_projection(input=feed.features("x", 5))
    return Case(paddle.layer.mixed(size=3, input=[projection]))


def table(paddle, feed):
    projection = paddle.layer.table_projection(input=feed.ids("x", 6, SEQ))
    return Case(paddle.layer.mixed(size=3, input=[projection]))


def identity(paddle, feed):
    inputs = [paddle.layer.identity_projection(input=feed.features(n, 5)) for n in "ab"]
    return Case(paddle.layer.mixed(input=inputs))


def identity_offset(paddle, feed):
    projection = paddle.layer.identity_projection(input=feed.features("x", 7), offset=2)
    return Case(paddle.layer.mixed(size=3, input=[projection]))


def scaling(paddle, feed):
    projection = paddle.layer.scaling_projection(input=feed.features("x", 5))
    return Case(paddle.layer.mixed(input=[projection]))


def dotmul(paddle, feed):
    projection = paddle.layer.dotmul_projection(input=feed.features("x", 5))
    return Case(paddle.layer.mixed(input=[projection]))


def dotmul_operator(paddle, feed):
    a, b = feed.features("a", 5), feed.features("b", 5)
    return Case(paddle.layer.mixed(input=[paddle.layer.dotmul_operator(a=a, b=b, scale=-1.5)]))


@variants(
    centred={"context_len": 3},
    even_length={"context_len": 4},
    future_only={"context_len": 2, "context_start": 1},
    past_only={"context_len": 2, "context_start": -3},
)
def context(paddle, feed, options):
    x = feed.features("x", 2, SEQ)
    projection = paddle.layer.context_projection(input=x, padding_attr=False, **options)
    return Case(paddle.layer.mixed(input=[projection]))


def context_default_padding(paddle, feed):
    """Leaving padding_attr out makes the padding trainable."""
    projection = paddle.layer.context_projection(input=feed.features("x", 2, SEQ), context_len=3)
    return Case(paddle.layer.mixed(input=[projection]))


def context_trainable_padding(paddle, feed):
    projection = paddle.layer.context_projection(
        input=feed.features("x", 2, SEQ),
        context_len=5,
        context_start=-3,
        padding_attr=paddle.attr.Param(name="padding"),
    )
    return Case(paddle.layer.mixed(input=[projection]))


def with_statement(paddle, feed):
    a, b, ids = feed.features("a", 4), feed.features("b", 4), feed.ids("ids", 5)
    with paddle.layer.mixed(size=4, bias_attr=True, act=paddle.activation.Tanh()) as total:
        total += paddle.layer.full_matrix_projection(input=a)
        total += paddle.layer.identity_projection(input=b)
        total += paddle.layer.dotmul_operator(a=a, b=b)
        total += paddle.layer.table_projection(input=ids)
    return Case(total)


def concat_of_projections(paddle, feed):
    a, b = feed.features("a", 4), feed.features("b", 3)
    parts = [
        paddle.layer.full_matrix_projection(input=a, size=2),
        paddle.layer.identity_projection(input=b),
        paddle.layer.dotmul_projection(input=a),
    ]
    return Case(paddle.layer.concat(input=parts, bias_attr=True, act=paddle.activation.Tanh()))


def tied_embedding(paddle, feed):
    shared = paddle.attr.Param(name="table")
    words = paddle.layer.embedding(input=feed.ids("x", 6, SEQ), size=3, param_attr=shared)
    scores = paddle.layer.trans_full_matrix_projection(input=words, param_attr=shared)
    return Case(paddle.layer.mixed(size=6, input=[scores]))
