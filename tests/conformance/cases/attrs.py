"""Parameter attributes, layer attributes and initialisation."""

from conformance.feed import SEQ
from conformance.harness import Case, variants


def _two_layers(paddle, feed, **first_layer_options):
    hidden = paddle.layer.fc(input=feed.features("x", 4), size=3, **first_layer_options)
    return paddle.layer.fc(input=hidden, size=3)


@variants(
    clipping={"gradient_clipping_threshold": 0.03},
    l1={"l1_rate": 0.4},
    l1_and_l2={"l1_rate": 0.2, "l2_rate": 0.5},
    l2={"l2_rate": 0.5},
    learning_rate={"learning_rate": 3.0},
    learning_rate_and_l2={"learning_rate": 3.0, "l2_rate": 0.5},
    momentum={"momentum": 0.8},
    named={"name": "weights"},
    static={"is_static": True},
    zero_learning_rate={"learning_rate": 0.0},
)
def weight(paddle, feed, attributes):
    return Case(_two_layers(paddle, feed, param_attr=paddle.attr.Param(**attributes)), passes=2)


@variants(named={"name": "shift", "learning_rate": 2.0}, static={"is_static": True})
def bias(paddle, feed, attributes):
    return Case(_two_layers(paddle, feed, bias_attr=paddle.attr.Param(**attributes)))


def overrides_the_optimizer(paddle, feed):
    own = paddle.attr.Param(l2_rate=0.9, momentum=0.3, learning_rate=0.5)
    optimizer = paddle.optimizer.Momentum(
        momentum=0.8, learning_rate=0.05, regularization=paddle.optimizer.L2Regularization(0.1)
    )
    return Case(_two_layers(paddle, feed, param_attr=own), optimizer=optimizer, passes=2)


def learning_rate_under_adam(paddle, feed):
    output = _two_layers(paddle, feed, param_attr=paddle.attr.Param(learning_rate=0.2))
    return Case(output, optimizer=paddle.optimizer.Adam(learning_rate=0.02), passes=2)


def one_attribute_for_each_input(paddle, feed):
    inputs = [feed.features("a", 3), feed.features("b", 2)]
    attributes = [paddle.attr.Param(name="first"), paddle.attr.Param(learning_rate=0.1)]
    return Case(paddle.layer.fc(input=inputs, size=3, param_attr=attributes))


def shared_between_layers(paddle, feed):
    def layer(x):
        weights, shift = paddle.attr.Param(name="weights"), paddle.attr.Param(name="shift")
        return paddle.layer.fc(input=x, size=3, param_attr=weights, bias_attr=shift)

    return Case(layer(layer(feed.features("x", 3))))


def shared_embedding(paddle, feed):
    table = paddle.attr.Param(name="table")
    words = [
        paddle.layer.embedding(input=feed.ids(n, 5, SEQ), size=2, param_attr=table) for n in "ab"
    ]
    return Case(paddle.layer.concat(input=words))


def error_clipping(paddle, feed):
    """Clips the gradient of the layer's output, before its activation's derivative."""
    extra = paddle.attr.Extra(error_clipping_threshold=0.05)
    return Case(_two_layers(paddle, feed, layer_attr=extra))


def drop_rate_at_inference(paddle, feed):
    return Case(_two_layers(paddle, feed, layer_attr=paddle.attr.Extra(drop_rate=0.4)), passes=0)


@variants(
    default={},
    constant={"initial_mean": 0.7, "initial_std": 0.0},
    mean_only={"initial_mean": 0.01},
    normal={"initial_mean": -0.2, "initial_std": 0.3},
    uniform={"initial_min": -0.1, "initial_max": 0.5},
)
def initial_fc(paddle, feed, attributes):
    x = feed.dense("x", 100)
    output = paddle.layer.fc(input=x, size=400, param_attr=paddle.attr.Param(**attributes))
    return Case(output, initial=True)


def initial_embedding_and_recurrent(paddle, feed):
    words = paddle.layer.embedding(input=feed.ids("x", 300, SEQ), size=100)
    lstm = paddle.networks.simple_lstm(input=words, size=64)
    return Case(paddle.networks.simple_gru2(input=lstm, size=81), initial=True)


def initial_conv_and_batch_norm(paddle, feed):
    x = feed.image("x", 32, 4, 4)
    conv = paddle.layer.img_conv(input=x, num_channels=32, num_filters=64, filter_size=3)
    return Case(paddle.layer.batch_norm(input=conv), initial=True)
