"""The ready-made sub-networks of paddle.networks."""

from conformance.feed import SEQ
from conformance.harness import Case, variants


@variants(
    bidirectional_gru="bidirectional_gru",
    bidirectional_lstm="bidirectional_lstm",
    simple_gru="simple_gru",
    simple_gru2="simple_gru2",
    simple_lstm="simple_lstm",
)
def default(paddle, feed, name):
    return Case(getattr(paddle.networks, name)(input=feed.features("x", 2, SEQ), size=3))


@variants(simple_gru="simple_gru", simple_gru2="simple_gru2", simple_lstm="simple_lstm")
def reverse(paddle, feed, name):
    x = feed.features("x", 2, SEQ)
    return Case(getattr(paddle.networks, name)(name="rnn", input=x, size=3, reverse=True))


@variants(gru="bidirectional_gru", lstm="bidirectional_lstm")
def bidirectional_sequence(paddle, feed, name):
    x = feed.features("x", 3, SEQ)
    return Case(getattr(paddle.networks, name)(input=x, size=2, return_seq=True))


def lstmemory_group(paddle, feed):
    return Case(paddle.networks.lstmemory_group(input=feed.features("x", 4 * 3, SEQ), size=3))


def gru_group(paddle, feed):
    return Case(paddle.networks.gru_group(input=feed.features("x", 3 * 3, SEQ), size=3))


@variants(gru=("gru_unit", 3), lstm=("lstmemory_unit", 4))
def unit(paddle, feed, option):
    name, gates = option

    def step(x):
        return getattr(paddle.networks, name)(input=x, size=2)

    return Case(paddle.layer.recurrent_group(step=step, input=feed.features("x", 2 * gates, SEQ)))


def sequence_conv_pool(paddle, feed):
    x = feed.features("x", 2, SEQ)
    return Case(paddle.networks.sequence_conv_pool(input=x, context_len=3, hidden_size=4))


def text_conv_pool(paddle, feed):
    return Case(
        paddle.networks.text_conv_pool(
            input=feed.features("x", 2, SEQ),
            context_len=2,
            context_start=0,
            hidden_size=4,
            fc_act=paddle.activation.Sigmoid(),
            pool_type=paddle.pooling.Avg(),
        )
    )


def simple_attention(paddle, feed):
    context = paddle.networks.simple_attention(
        encoded_sequence=feed.features("values", 4, SEQ),
        encoded_proj=feed.features("keys", 3, SEQ),
        decoder_state=feed.features("state", 3),
    )
    return Case(context, ranges=[("*attention*", -2.0, 2.0)])


def simple_img_conv_pool(paddle, feed):
    return Case(
        paddle.networks.simple_img_conv_pool(
            input=feed.image("x", 2, 6, 7),
            num_channel=2,
            filter_size=3,
            num_filters=3,
            pool_size=2,
            pool_stride=2,
        )
    )


def img_conv_bn_pool(paddle, feed):
    return Case(
        paddle.networks.img_conv_bn_pool(
            input=feed.image("x", 2, 5, 6),
            num_channel=2,
            filter_size=3,
            conv_padding=1,
            num_filters=2,
            pool_size=2,
            pool_stride=2,
        )
    )


@variants(plain=False, batch_norm=True)
def img_conv_group(paddle, feed, with_batch_norm):
    return Case(
        paddle.networks.img_conv_group(
            input=feed.image("x", 2, 4, 6),
            num_channels=2,
            conv_num_filter=[3, 2],
            conv_with_batchnorm=with_batch_norm,
            pool_size=2,
            pool_stride=2,
        )
    )


def small_vgg(paddle, feed):
    classes = paddle.networks.small_vgg(feed.image("x", 3, 32, 32), num_channels=3, num_classes=4)
    ranges = [("___conv_*.w0", -0.06, 0.06), ("___fc_*.w0", -0.1, 0.1)]
    return Case(classes, passes=None, batch_sizes=(2,), ranges=ranges)


def vgg_16_network(paddle, feed):
    x = feed.image("x", 3, 32, 32)
    classes = paddle.networks.vgg_16_network(x, num_channels=3, num_classes=4)
    return Case(classes, passes=None, batch_sizes=(2,), ranges=[("*", -0.06, 0.06)])
