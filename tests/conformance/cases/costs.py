"""Cost layers. Inferring one gives its cost for each row."""

from conformance.feed import FLAT, NESTED, SEQ, Layout
from conformance.harness import Case, variants


def _case(cost, **options):
    return Case(cost, cost=cost, **options)


def _weight(feed, layout=FLAT):
    return feed.dense("weight", 1, layout, low=0.2, high=2.0)


def _classifier(feed, layout=FLAT):
    return {
        "input": feed.features("x", 5, layout, act="Softmax"),
        "label": feed.ids("label", 5, layout),
    }


@variants(flat=FLAT, nested=NESTED, sequence=SEQ)
def classification(paddle, feed, layout):
    return _case(paddle.layer.classification_cost(**_classifier(feed, layout)))


def classification_weighted(paddle, feed):
    return _case(paddle.layer.classification_cost(weight=_weight(feed), **_classifier(feed)))


def cross_entropy(paddle, feed):
    return _case(paddle.layer.cross_entropy_cost(**_classifier(feed)))


def cross_entropy_coeff(paddle, feed):
    """coeff scales the gradient but not the reported cost."""
    return _case(paddle.layer.cross_entropy_cost(coeff=0.3, **_classifier(feed)))


def cross_entropy_of_sigmoid(paddle, feed):
    x, label = feed.features("x", 5, act="Sigmoid"), feed.ids("label", 5)
    return _case(paddle.layer.cross_entropy_cost(input=x, label=label))


def cross_entropy_with_selfnorm(paddle, feed):
    x, label = feed.features("x", 5, act="Exp"), feed.ids("label", 5)
    return _case(
        paddle.layer.cross_entropy_with_selfnorm_cost(
            input=x, label=label, softmax_selfnorm_alpha=0.3
        )
    )


def multi_binary_label(paddle, feed):
    x, label = feed.features("x", 6, act="Sigmoid"), feed.sparse_binary("label", 6)
    return _case(paddle.layer.multi_binary_label_cross_entropy_cost(input=x, label=label))


def multi_binary_label_from_ids(paddle, feed):
    x, label = feed.features("x", 6, act="Sigmoid"), feed.ids("label", 6)
    return _case(paddle.layer.multi_binary_label_cross_entropy_cost(input=x, label=label))


@variants(flat=FLAT, sequence=SEQ)
def square_error(paddle, feed, layout):
    """The sum of squares over a row: neither halved nor averaged."""
    x, label = feed.features("x", 3, layout), feed.dense("label", 3, layout)
    return _case(paddle.layer.square_error_cost(input=x, label=label))


def square_error_weighted(paddle, feed):
    x, label = feed.features("x", 3), feed.dense("label", 3)
    return _case(paddle.layer.square_error_cost(input=x, label=label, weight=_weight(feed)))


def regression(paddle, feed):
    x, label = feed.features("x", 1, act="Linear"), feed.dense("label", 1)
    return _case(paddle.layer.regression_cost(input=x, label=label))


def sum_cost(paddle, feed):
    return _case(paddle.layer.sum_cost(input=feed.features("x", 4, SEQ)))


def huber_classification(paddle, feed):
    x, label = feed.features("x", 1, act="Linear"), feed.ids("label", 2)
    cost = paddle.layer.huber_classification_cost(input=x, label=label)
    return _case(cost, ranges=[("*", -1.2, 1.2)], batch_sizes=(6, 6, 5))


@variants(plain=False, weighted=True)
def rank(paddle, feed, weighted):
    left, right = (feed.features(n, 1, act="Linear") for n in ("left", "right"))
    label = feed.steps("label", "dense_vector", 1, FLAT, lambda rng: [rng.randint(3) / 2.0])
    weight = _weight(feed) if weighted else None
    return _case(paddle.layer.rank_cost(left=left, right=right, label=label, weight=weight))


@variants(full_sort=-1, partial_sort=4)
def lambda_rank(paddle, feed, max_sort_size):
    """Reports NDCG, and trains with the LambdaRank gradient."""
    documents = Layout((4, 7))
    x = feed.features("x", 1, documents, act="Linear")
    relevance = feed.dense("relevance", 1, documents, low=0.0, high=3.0)
    return _case(
        paddle.layer.lambda_cost(
            name="cost", input=x, score=relevance, NDCG_num=3, max_sort_size=max_sort_size
        )
    )


def two_costs(paddle, feed):
    hidden = feed.features("x", 4)
    classes = paddle.layer.fc(input=hidden, size=3, act=paddle.activation.Softmax())
    costs = [
        paddle.layer.classification_cost(input=classes, label=feed.ids("label", 3)),
        paddle.layer.square_error_cost(input=hidden, label=feed.dense("target", 4)),
    ]
    return Case(cost=costs)
