"""CRF, CTC and the large-vocabulary costs."""

from conformance.feed import SEQ, Layout
from conformance.harness import Case, variants

FRAMES = Layout((6, 9))
TRANSCRIPT = Layout((1, 3))


def _tagging(feed, tags=4):
    return {
        "input": feed.features("x", tags, SEQ, act="Linear"),
        "label": feed.ids("label", tags, SEQ),
        "size": tags,
    }


def crf(paddle, feed):
    """The parameter's rows are the start weights, the end weights, then the transitions."""
    cost = paddle.layer.crf(**_tagging(feed))
    return Case(cost, cost=cost)


def crf_weighted(paddle, feed):
    weight = feed.dense("weight", 1, low=0.2, high=2.0)
    cost = paddle.layer.crf(weight=weight, **_tagging(feed))
    return Case(cost, cost=cost)


def crf_decoding(paddle, feed):
    path = paddle.layer.crf_decoding(input=feed.features("x", 5, SEQ), size=5)
    return Case(path, fields=["id"], passes=None, ranges=[("*", -1.0, 1.0)])


def crf_decoding_with_label(paddle, feed):
    """With a label, the value is 1 wherever the best path is wrong."""
    return Case(paddle.layer.crf_decoding(**_tagging(feed, 3)), fields=["id", "value"], passes=None)


@variants(plain=False, norm_by_times=True)
def ctc(paddle, feed, norm_by_times):
    """Takes probabilities, and the last class is the blank."""
    x, label = feed.features("x", 4, FRAMES, act="Softmax"), feed.ids("label", 3, TRANSCRIPT)
    cost = paddle.layer.ctc(input=x, label=label, size=4, norm_by_times=norm_by_times)
    return Case(cost, cost=cost)


@variants(
    blank_first={},
    blank_last={"blank": 3},
    norm_by_times={"blank": 3, "norm_by_times": True},
)
def warp_ctc(paddle, feed, options):
    """Takes scores, and applies the softmax itself."""
    first_label = 0 if "blank" in options else 1
    x = feed.features("x", 4, FRAMES, act="Linear")
    label = feed.ids("label", 3, TRANSCRIPT, low=first_label)
    cost = paddle.layer.warp_ctc(input=x, label=label, size=4, **options)
    return Case(cost, cost=cost)


@variants(full_tree=8, uneven_tree=6)
def hsigmoid(paddle, feed, classes):
    x, label = feed.features("x", 4), feed.ids("label", classes)
    cost = paddle.layer.hsigmoid(input=x, label=label, num_classes=classes)
    return Case(cost, cost=cost, omit=[] if classes == 8 else ["infer/*", "*/cost"])


def hsigmoid_two_inputs_without_bias(paddle, feed):
    inputs, label = [feed.features("a", 4), feed.features("b", 2)], feed.ids("label", 4)
    cost = paddle.layer.hsigmoid(input=inputs, label=label, num_classes=4, bias_attr=False)
    return Case(cost, cost=cost)


def nce_with_certain_noise(paddle, feed):
    """All of the noise distribution is on one class, which makes the sampling deterministic."""
    cost = paddle.layer.nce(
        input=feed.features("x", 4),
        label=feed.ids("label", 5),
        num_classes=5,
        num_neg_samples=3,
        neg_distribution=[0.0, 0.0, 1.0, 0.0, 0.0],
    )
    return Case(cost, cost=cost)
