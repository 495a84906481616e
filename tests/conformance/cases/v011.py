"""Layers and options that are in v0.11 but not in v0.10."""

from conformance.feed import NESTED, OTHER_SEQ, SEQ, Layout
from conformance.harness import Case, variants

LONG_SEQ = Layout((4, 7))
CLASSES = 3  # for detection; class 0 is the background


def _numbers(paddle, feed, name, size, draw):
    return feed.column(name, paddle.data_type.dense_vector(size), draw)


def _linear(paddle):
    return paddle.activation.Linear()


# Activations and arithmetic


@variants(reciprocal="Reciprocal", softsign="SoftSign", sqrt="Sqrt")
def activation(paddle, feed, name):
    x = feed.features("x", 5, act="Linear" if name == "SoftSign" else "Sigmoid")
    return Case(paddle.layer.addto(input=[x], act=getattr(paddle.activation, name)()))


def operators(paddle, feed):
    a, b, scalar = feed.features("a", 4), feed.features("b", 4), feed.features("scalar", 1)
    return Case([a + b, a - b, 1.5 - a, -a + 0.5, 2.0 * a, a * scalar, scalar + b])


def unary_operators(paddle, feed):
    x = feed.features("x", 4, act="Sigmoid")
    names = [
        "abs",
        "exp",
        "log",
        "reciprocal",
        "relu",
        "sigmoid",
        "softmax",
        "sqrt",
        "square",
        "tanh",
    ]
    return Case([getattr(paddle.op, name)(x) for name in names])


def clip(paddle, feed):
    return Case(paddle.layer.clip(input=feed.features("x", 7), min=-0.3, max=0.5))


@variants(with_bias=None, without_bias=False)
def scale_shift(paddle, feed, bias_attr):
    return Case(paddle.layer.scale_shift(input=feed.features("x", 5), bias_attr=bias_attr))


def dot_prod(paddle, feed):
    return Case(paddle.layer.dot_prod(input1=feed.features("a", 5), input2=feed.features("b", 5)))


def out_prod(paddle, feed):
    return Case(paddle.layer.out_prod(input1=feed.features("a", 3), input2=feed.features("b", 4)))


def l2_distance(paddle, feed):
    return Case(paddle.layer.l2_distance(x=feed.features("a", 5), y=feed.features("b", 5)))


def row_l2_norm(paddle, feed):
    return Case(paddle.layer.row_l2_norm(input=feed.features("x", 5)))


def resize(paddle, feed):
    return Case(paddle.layer.resize(input=feed.features("x", 6), size=2))


def repeat_each_element(paddle, feed):
    x, act = feed.features("x", 2), paddle.activation.Tanh()
    return Case(paddle.layer.repeat(input=x, num_repeats=3, as_row_vector=False, act=act))


def multiplex(paddle, feed):
    choices = [feed.features(n, 4) for n in "abc"]
    return Case(paddle.layer.multiplex(input=[feed.ids("choice", 3), *choices]))


def gated_unit(paddle, feed):
    x = feed.features("x", 4, SEQ)
    return Case(paddle.layer.gated_unit(input=x, size=3, act=paddle.activation.Tanh()))


@variants(dense="features", sparse="sparse_float")
def factorization_machine(paddle, feed, kind):
    x = getattr(feed, kind)("x", 6)
    return Case(paddle.layer.factorization_machine(input=x, factor_size=3))


def slice_projection(paddle, feed):
    """The slices are ranges of channels."""
    x = feed.feature_map("x", 6, 2, 2)
    part = paddle.layer.slice_projection(input=x, slices=[(0, 2), (3, 4)])
    return Case(paddle.layer.mixed(input=[part]))


# Costs and evaluators


@variants(default={}, narrow={"delta": 0.4})
def huber_regression(paddle, feed, options):
    x, label = feed.features("x", 3, act="Linear"), feed.dense("label", 3)
    cost = paddle.layer.huber_regression_cost(input=x, label=label, **options)
    return Case(cost, cost=cost)


def smooth_l1(paddle, feed):
    x, label = feed.features("x", 3, act="Linear"), feed.dense("label", 3)
    cost = paddle.layer.smooth_l1_cost(input=x, label=label)
    return Case(cost, cost=cost)


def cross_entropy_weighted(paddle, feed):
    x, label = feed.features("x", 4, act="Softmax"), feed.ids("label", 4)
    weight = feed.dense("weight", 1, low=0.2, high=2.0)
    cost = paddle.layer.cross_entropy_cost(input=x, label=label, weight=weight)
    return Case(cost, cost=cost)


def cross_entropy_over_beam(paddle, feed):
    scores = feed.features("x", 1, LONG_SEQ, act="Linear")
    best = paddle.layer.kmax_seq_score(input=scores, beam_size=2)
    beam = paddle.layer.BeamInput(
        candidate_scores=scores, selected_candidates=best, gold=feed.ids("gold", 4)
    )
    cost = paddle.layer.cross_entropy_over_beam(input=[beam])
    return Case(cost=cost)


def chunk_with_excluded_type(paddle, feed):
    scores, label = feed.features("x", 5, SEQ, act="Softmax"), feed.ids("label", 5, SEQ)
    predicted = paddle.layer.max_id(input=scores)
    paddle.evaluator.chunk(
        input=predicted,
        label=label,
        chunk_scheme="IOB",
        num_chunk_types=2,
        excluded_chunk_types=[0],
    )
    cost = paddle.layer.cross_entropy_cost(input=scores, label=label)
    return Case(cost=cost, extra_layers=predicted, batch_sizes=(20, 15))


def pruning_hook(paddle, feed):
    """The smallest weights are set to zero when training starts, and stay there."""
    pruned = paddle.attr.Param(update_hooks=paddle.attr.Hook("pruning", sparsity_ratio=0.5))
    return Case(paddle.layer.fc(input=feed.dense("x", 4), size=5, param_attr=pruned))


# Sequences


def row_conv(paddle, feed):
    return Case(paddle.layer.row_conv(input=feed.features("x", 4, SEQ), context_len=3))


@variants(avg="Avg", max="Max")
def strided_pooling(paddle, feed, kind):
    x, pooling_type = feed.features("x", 3, SEQ), getattr(paddle.pooling, kind)()
    return Case(paddle.layer.pooling(input=x, pooling_type=pooling_type, stride=2))


@variants(both=(True, True), only_ends=(False, True), only_starts=(True, False))
def seq_slice(paddle, feed, given):
    """Two slices of each sequence; the ends are inclusive."""
    x = feed.features("x", 3, LONG_SEQ)
    starts = _numbers(paddle, feed, "starts", 2, lambda s: s.rng.randint(0, 3, 2).tolist())
    ends = _numbers(paddle, feed, "ends", 2, lambda s: s.rng.randint(2, 4, 2).tolist())
    return Case(
        paddle.layer.seq_slice(
            input=x, starts=starts if given[0] else None, ends=ends if given[1] else None
        )
    )


def sub_seq(paddle, feed):
    one_step = Layout((1, 1))
    offsets, sizes = feed.ids("offsets", 3, one_step), feed.ids("sizes", 3, one_step, low=1)
    x = feed.features("x", 3, LONG_SEQ)
    return Case(paddle.layer.sub_seq(input=x, offsets=offsets, sizes=sizes))


def sub_nested_seq(paddle, feed):
    def two_or_fewer(sample):
        chosen = sample.rng.permutation(sample.length(NESTED)).tolist()
        return ([*chosen, -1])[:2]

    x = feed.features("x", 3, NESTED)
    indices = _numbers(paddle, feed, "indices", 2, two_or_fewer)
    return Case(paddle.layer.sub_nested_seq(input=x, selected_indices=indices))


@variants(nested=NESTED, sequence=SEQ)
def kmax_seq_score(paddle, feed, layout):
    scores = feed.features("x", 1, layout)
    return Case(paddle.layer.kmax_seq_score(input=scores, beam_size=3), passes=None)


def dot_product_attention(paddle, feed):
    context = paddle.networks.dot_product_attention(
        encoded_sequence=feed.features("keys", 3, SEQ),
        attended_sequence=feed.features("values", 4, SEQ),
        transformed_state=feed.features("query", 3),
    )
    return Case(context, ranges=[("*attention*", 1.0, 2.0)])


@variants(additive="additive attention", dot_product="dot-product attention")
def multi_head_attention(paddle, feed, kind):
    context = paddle.networks.multi_head_attention(
        query=feed.features("query", 3),
        key=feed.features("keys", 4, OTHER_SEQ),
        value=feed.features("values", 2, OTHER_SEQ),
        key_proj_size=2,
        value_proj_size=3,
        head_num=2,
        attention_type=kind,
    )
    return Case(context, ranges=[("*attention*", -1.5, 1.5)])


# Images


def dilated_conv(paddle, feed):
    x = feed.feature_map("x", 2, 6, 7)
    return Case(
        paddle.layer.img_conv(
            input=x, num_filters=2, filter_size=3, dilation=2, dilation_y=1, padding=1
        )
    )


def image_size_from_the_data(paddle, feed):
    """Without a declared height and width, a 2-D sample supplies them."""
    declared = paddle.data_type.dense_array(4 * 4)
    x = feed.column("x", declared, lambda sample: sample.rng.uniform(-1, 1, (4, 7)))
    conv = paddle.layer.img_conv(input=x, num_channels=1, num_filters=2, filter_size=3)
    return Case(paddle.layer.block_expand(input=conv, block_x=1, block_y=2, stride_x=1, stride_y=1))


def avg_pool_counting_padding(paddle, feed):
    x, kind = feed.feature_map("x", 2, 5, 7), paddle.pooling.Avg()
    return Case(
        paddle.layer.img_pool(
            input=x, pool_type=kind, pool_size=3, stride=2, padding=1, exclude_mode=False
        )
    )


def max_pool_with_mask(paddle, feed):
    x, kind = feed.feature_map("x", 2, 4, 6), paddle.pooling.MaxWithMask()
    return Case(paddle.layer.img_pool(input=x, pool_type=kind, pool_size=2, stride=2))


def batch_norm_epsilon(paddle, feed):
    return Case(paddle.layer.batch_norm(input=feed.feature_map("x", 2, 2, 3), epsilon=0.1))


@variants(
    per_channel={"channel_shared": False},
    per_element={},
    per_three={"partial_sum": 3},
    shared={"channel_shared": True},
)
def prelu(paddle, feed, options):
    return Case(paddle.layer.prelu(input=feed.feature_map("x", 2, 2, 3), **options))


def scale_sub_region(paddle, feed):
    """The indices count from 1 and are inclusive: channels, rows, then columns."""

    def region(sample):
        return [int(i) for n in (3, 3, 4) for i in sorted(sample.rng.randint(1, n + 1, 2))]

    x, indices = feed.feature_map("x", 3, 3, 4), _numbers(paddle, feed, "region", 6, region)
    return Case(paddle.layer.scale_sub_region(input=x, indices=indices, value=-2.0))


def crop(paddle, feed):
    x, reference = feed.feature_map("x", 3, 4, 5), feed.image("reference", 3, 2, 3)
    return Case(paddle.layer.crop(input=[x, reference], axis=2, offset=[1, 2]))


def roi_pool(paddle, feed):
    """Each region is (image index, left, top, right, bottom)."""

    def region(sample):
        corner = sample.rng.randint(0, 5, 2)
        opposite = corner + sample.rng.randint(3, 8, 2)
        return [int(sample.rng.randint(3)), *corner.tolist(), *opposite.tolist()]

    x, regions = feed.feature_map("x", 2, 6, 7), _numbers(paddle, feed, "regions", 5, region)
    return Case(
        paddle.layer.roi_pool(
            input=x, rois=regions, pooled_width=3, pooled_height=2, spatial_scale=0.5
        )
    )


# Volumes


def _volume(paddle, feed):
    voxels = feed.dense("x", 2 * 3 * 4 * 5, depth=3, height=4, width=5)
    return paddle.layer.img_conv3d(
        name="front",
        input=voxels,
        num_channels=2,
        num_filters=2,
        filter_size=1,
        act=_linear(paddle),
    )


@variants(
    default={"filter_size": 2},
    strided={"filter_size": [3, 2, 2], "stride": [2, 1, 2], "padding": [1, 0, 1]},
    transposed={"filter_size": 2, "trans": True},
)
def conv3d(paddle, feed, options):
    conv = paddle.layer.img_conv3d(input=_volume(paddle, feed), num_filters=2, **options)
    return Case(conv, batch_sizes=(3, 2))


def batch_norm_3d(paddle, feed):
    normalised = paddle.layer.batch_norm(input=_volume(paddle, feed), img3D=True)
    return Case(normalised, batch_sizes=(3, 2))


# Detection


def _detector(paddle, feed):
    image = feed.image("image", 3, 8, 12)
    features = paddle.layer.img_conv(
        input=image,
        num_channels=3,
        num_filters=2,
        filter_size=4,
        stride=4,
        act=paddle.activation.Tanh(),
    )
    priors = paddle.layer.priorbox(
        input=features,
        image=image,
        min_size=[4],
        max_size=[7],
        aspect_ratio=[2.0],
        variance=[0.1, 0.1, 0.2, 0.2],
    )

    def head(outputs_per_prior):
        return paddle.layer.img_conv(
            input=features, num_filters=4 * outputs_per_prior, filter_size=1, act=_linear(paddle)
        )

    return {
        "priorbox": priors,
        "input_loc": head(4),
        "input_conf": head(CLASSES),
        "num_classes": CLASSES,
    }


def _boxes(feed):
    """Each box is (class, left, top, right, bottom, is difficult)."""

    def box(rng):
        corner = rng.uniform(0.0, 0.5, 2)
        opposite = corner + rng.uniform(0.3, 0.5, 2)
        return [float(rng.randint(1, CLASSES)), *corner.tolist(), *opposite.tolist(), 0.0]

    return feed.steps("boxes", "dense_vector", 6, Layout((1, 3)), box)


def priorbox(paddle, feed):
    return Case(_detector(paddle, feed)["priorbox"], passes=None)


def multibox_loss(paddle, feed):
    """Every row reports the loss of the whole batch, whose gradient is applied once."""
    return Case(cost=paddle.layer.multibox_loss(label=_boxes(feed), **_detector(paddle, feed)))


def detection_output(paddle, feed):
    found = paddle.layer.detection_output(
        keep_top_k=6, confidence_threshold=0.3, **_detector(paddle, feed)
    )
    return Case(found, passes=None)


@variants(eleven_point="11point", integral="Integral")
def detection_map(paddle, feed, ap_type):
    detector, boxes = _detector(paddle, feed), _boxes(feed)
    found = paddle.layer.detection_output(keep_top_k=10, **detector)
    paddle.evaluator.detection_map(input=found, label=boxes, overlap_threshold=0.3, ap_type=ap_type)
    cost = paddle.layer.sum_cost(input=detector["input_loc"])
    return Case(cost=cost, extra_layers=[found, boxes], passes=0)
