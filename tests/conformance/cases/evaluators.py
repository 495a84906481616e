"""Evaluators, seen through the metrics of batches, passes and tests."""

from conformance.feed import FLAT, SEQ, Layout
from conformance.harness import Case, variants

BATCHES = (12, 9, 10)


def _classifier(paddle, feed, classes, layout=FLAT):
    scores = feed.features("x", classes, layout, act="Softmax")
    label = feed.ids("label", classes, layout)
    return scores, label, paddle.layer.cross_entropy_cost(input=scores, label=label)


def _weight(feed):
    return feed.dense("weight", 1, low=0.2, high=2.0)


@variants(default={}, named={"name": "error"}, top_2={"top_k": 2})
def classification_error(paddle, feed, options):
    scores, label, cost = _classifier(paddle, feed, 4)
    paddle.evaluator.classification_error(input=scores, label=label, **options)
    return Case(cost=cost, batch_sizes=BATCHES)


def classification_error_weighted(paddle, feed):
    scores, label, cost = _classifier(paddle, feed, 3)
    weight = _weight(feed)
    paddle.evaluator.classification_error(input=scores, label=label, weight=weight)
    return Case(cost=cost, extra_layers=weight, batch_sizes=BATCHES)


def classification_error_threshold(paddle, feed):
    scores, label = feed.features("x", 5, act="Sigmoid"), feed.sparse_binary("label", 5)
    paddle.evaluator.classification_error(input=scores, label=label, threshold=0.6)
    cost = paddle.layer.multi_binary_label_cross_entropy_cost(input=scores, label=label)
    return Case(cost=cost, batch_sizes=BATCHES)


def outside_the_network_is_ignored(paddle, feed):
    scores, label, cost = _classifier(paddle, feed, 3)
    unused = paddle.layer.fc(input=scores, size=3, act=paddle.activation.Softmax())
    paddle.evaluator.classification_error(name="ignored", input=unused, label=label)
    paddle.evaluator.classification_error(name="kept", input=scores, label=label)
    return Case(cost=cost, passes=2)


def auc(paddle, feed):
    scores, label, cost = _classifier(paddle, feed, 2)
    paddle.evaluator.auc(input=scores, label=label)
    return Case(cost=cost, batch_sizes=BATCHES)


def auc_weighted(paddle, feed):
    scores, label, cost = _classifier(paddle, feed, 2)
    weight = _weight(feed)
    paddle.evaluator.auc(input=scores, label=label, weight=weight)
    return Case(cost=cost, extra_layers=weight, batch_sizes=BATCHES)


def precision_recall(paddle, feed):
    scores, label, cost = _classifier(paddle, feed, 3)
    paddle.evaluator.precision_recall(input=scores, label=label)
    of_one_class = ["*.precision", "*.recal*", "*.F1-score"]
    return Case(cost=cost, batch_sizes=BATCHES, omit=of_one_class)


def precision_recall_of_one_class(paddle, feed):
    scores, label, cost = _classifier(paddle, feed, 2)
    paddle.evaluator.precision_recall(input=scores, label=label, positive_label=1)
    return Case(cost=cost, batch_sizes=BATCHES, omit=["*.recal*"])


def pnpair(paddle, feed):
    score, label, query = feed.features("x", 1), feed.ids("label", 3), feed.ids("query", 2)
    paddle.evaluator.pnpair(input=score, label=label, query_id=query)
    cost = paddle.layer.sum_cost(input=score)
    return Case(cost=cost, extra_layers=[label, query], batch_sizes=BATCHES)


def total(paddle, feed):
    """Despite its name, evaluator.sum reports the mean over rows."""
    scores, _, cost = _classifier(paddle, feed, 3, SEQ)
    summed = paddle.layer.fc(input=scores, size=1)
    paddle.evaluator.sum(input=summed)
    return Case(cost=cost, extra_layers=summed)


@variants(plain=("plain", 1), iob=("IOB", 2), ioe=("IOE", 2), iobes=("IOBES", 4))
def chunk(paddle, feed, scheme):
    name, tags_per_type = scheme
    tags = 2 * tags_per_type + 1
    scores, label, cost = _classifier(paddle, feed, tags, SEQ)
    predicted = paddle.layer.max_id(input=scores)
    paddle.evaluator.chunk(input=predicted, label=label, chunk_scheme=name, num_chunk_types=2)
    return Case(cost=cost, extra_layers=predicted, batch_sizes=(20, 15))


def ctc_error(paddle, feed):
    scores = feed.features("x", 4, Layout((6, 9)), act="Softmax")
    label = feed.ids("label", 3, Layout((1, 3)))
    paddle.evaluator.ctc_error(input=scores, label=label)
    return Case(cost=paddle.layer.ctc(input=scores, label=label, size=4))


def printers_add_no_metrics(paddle, feed):
    scores, _, cost = _classifier(paddle, feed, 3, SEQ)
    paddle.evaluator.value_printer(input=scores)
    paddle.evaluator.gradient_printer(input=scores)
    paddle.evaluator.maxid_printer(input=scores, num_results=2)
    paddle.layer.printer(input=scores)
    return Case(cost=cost)
