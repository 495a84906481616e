"""Convolution, pooling, normalisation and reshaping of images."""

from conformance.feed import SEQ
from conformance.harness import Case, variants

SMALL_BATCHES = (3, 4)


def _case(output, **options):
    return Case(output, batch_sizes=SMALL_BATCHES, **options)


@variants(
    default={"filter_size": 3},
    depthwise={"filter_size": 3, "padding": 1, "stride": 2, "groups": 4},
    grouped={"filter_size": 2, "groups": 2},
    padded={"filter_size": 3, "padding": 1},
    pointwise_strided={"filter_size": 1, "stride": 2},
    rectangular={
        "filter_size": 3,
        "filter_size_y": 2,
        "stride": 2,
        "stride_y": 1,
        "padding": 0,
        "padding_y": 1,
    },
    sizes_as_pairs={"filter_size": (2, 3), "stride": (1, 2), "padding": (1, 0)},
    unshared_biases={"filter_size": 3, "stride": 2, "shared_biases": False},
    without_bias={"filter_size": 3, "bias_attr": False},
)
def conv(paddle, feed, options):
    x = feed.feature_map("x", 4, 5, 6)
    return _case(paddle.layer.img_conv(input=x, num_filters=4, **options))


def conv_assumes_a_square_image(paddle, feed):
    x = feed.dense("x", 2 * 5 * 5)
    return _case(paddle.layer.img_conv(input=x, num_channels=2, num_filters=3, filter_size=3))


@variants(
    default={"filter_size": 2},
    grouped={"filter_size": 2, "stride": 2, "groups": 2},
    strided={"filter_size": 3, "stride": 2, "padding": 1},
)
def transposed_conv(paddle, feed, options):
    x = feed.feature_map("x", 4, 3, 4)
    act = paddle.activation.Tanh()
    return _case(paddle.layer.img_conv(input=x, num_filters=2, trans=True, act=act, **options))


POOL_WINDOWS = {
    "overhanging": {"pool_size": 2, "stride": 2},
    "padded": {"pool_size": 3, "stride": 2, "padding": 1},
    "rectangular": {
        "pool_size": 3,
        "pool_size_y": 2,
        "stride": 2,
        "stride_y": 1,
        "padding": 1,
        "padding_y": 0,
    },
}


@variants(default_stride={"pool_size": 3}, **POOL_WINDOWS)
def max_pool(paddle, feed, options):
    return _case(paddle.layer.img_pool(input=feed.feature_map("x", 2, 5, 7), **options))


@variants(**POOL_WINDOWS)
def avg_pool(paddle, feed, options):
    x = feed.feature_map("x", 2, 5, 7)
    return _case(paddle.layer.img_pool(input=x, pool_type=paddle.pooling.Avg(), **options))


@variants(avg="Avg", max="Max")
def spp(paddle, feed, kind):
    x, pool_type = feed.feature_map("x", 2, 4, 8), getattr(paddle.pooling, kind)()
    return _case(paddle.layer.spp(input=x, pyramid_height=3, pool_type=pool_type))


@variants(
    default={},
    fast_average={"moving_average_fraction": 0.4},
    batch_stats_at_inference={"use_global_stats": False},
    global_stats_at_inference={"use_global_stats": True},
)
def batch_norm(paddle, feed, options):
    """.w0 is the scale, .wbias the shift, .w1 and .w2 the moving mean and variance."""
    return _case(paddle.layer.batch_norm(input=feed.feature_map("x", 3, 3, 4), **options))


def batch_norm_of_vectors(paddle, feed):
    x = feed.features("x", 5)
    return Case(paddle.layer.batch_norm(input=x, act=paddle.activation.Linear()))


def batch_norm_of_sequences(paddle, feed):
    x = feed.features("x", 5, SEQ)
    return Case(paddle.layer.batch_norm(input=x, act=paddle.activation.Tanh()))


@variants(
    default={"size": 3},
    even_size={"size": 4, "scale": 2.0},
    strong={"size": 5, "scale": 3.0, "power": 0.6},
)
def cmrnorm(paddle, feed, options):
    return _case(paddle.layer.img_cmrnorm(input=feed.feature_map("x", 6, 2, 3), **options))


@variants(
    inference={"passes": None},
    step_from_equal_scales={"ranges": [("scale", 0.7, 0.7)], "batch_sizes": (4,)},
)
def cross_channel_norm(paddle, feed, options):
    x, scale = feed.feature_map("x", 4, 3, 3), paddle.attr.Param(name="scale")
    return Case(paddle.layer.cross_channel_norm(input=x, param_attr=scale), **options)


def maxout(paddle, feed):
    return _case(paddle.layer.maxout(input=feed.feature_map("x", 6, 3, 4), groups=3))


@variants(larger=(7, 5), smaller=(3, 2))
def bilinear_interp(paddle, feed, size):
    x = feed.feature_map("x", 2, 3, 4)
    return _case(paddle.layer.bilinear_interp(input=x, out_size_x=size[0], out_size_y=size[1]))


def pad(paddle, feed):
    x = feed.feature_map("x", 2, 2, 3)
    return _case(paddle.layer.pad(input=x, pad_c=[1, 0], pad_h=[0, 2], pad_w=[2, 1]))


def rotate(paddle, feed):
    return _case(paddle.layer.rotate(input=feed.features("x", 2 * 3 * 4), height=3, width=4))


@variants(
    columns={"block_x": 1, "block_y": 4, "stride_x": 1, "stride_y": 1},
    padded={
        "block_x": 3,
        "block_y": 2,
        "stride_x": 2,
        "stride_y": 3,
        "padding_x": 1,
        "padding_y": 1,
    },
)
def block_expand(paddle, feed, options):
    return _case(paddle.layer.block_expand(input=feed.feature_map("x", 2, 4, 5), **options))


def concat_keeps_the_geometry(paddle, feed):
    x = feed.feature_map("x", 2, 4, 5)
    branch = paddle.layer.img_conv(input=x, num_filters=3, filter_size=3, padding=1)
    joined = paddle.layer.concat(input=[x, branch])
    act = paddle.activation.Tanh()
    return _case(
        paddle.layer.img_conv(input=joined, num_channels=5, num_filters=2, filter_size=2, act=act)
    )
