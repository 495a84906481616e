"""Costs with a value for each row.

Training follows the gradient of the sum of all rows. `weight` is a layer of size 1 that multiplies
a row's value and gradient, whereas `coeff` multiplies only the gradient. A cost of probabilities
takes its logarithms from the input of the Softmax or the Sigmoid, so it has no upper limit.
"""

from collections.abc import Callable, Sequence
from typing import Any

from sampan import evaluator as evaluators
from sampan._graph.builder import Builder, LayerAttr
from sampan._graph.call import choose_name
from sampan._graph.layer import Holds, Layer
from sampan._graph.names import atomic

_LIKE_THE_LABEL = "the input needs one column for each of the label's"


def finish_cost(build: Builder, coeff: float, layer_attr: LayerAttr, **attrs: float) -> Layer:
    """Complete a cost layer that has a value for each row of its first input."""
    build.extra(layer_attr)
    return build.finish(1, {"coeff": build.real("coeff", coeff), **attrs})


def _read_regression(build: Builder, input: Layer, label: Layer) -> None:
    x, y = build.read("input", input), build.layer("label", label)
    if y._row.holds is Holds.IDS:
        raise build.error(
            f"label must hold values, but {y._title()} holds ids; declare it as a dense_vector, or "
            "use classification_cost"
        )
    build.need_equal_sizes([x, build.read("label", y)], _LIKE_THE_LABEL)


@atomic
def square_error_cost(
    input: Layer,
    label: Layer,
    weight: Layer | None = None,
    name: str | None = None,
    coeff: float = 1.0,
    layer_attr: LayerAttr = None,
) -> Layer:
    """The sum of (input - label) ** 2 over each row. Also called `regression_cost`.

    `weight`, a layer of size 1, multiplies the cost. `coeff` multiplies only its gradient.
    """
    build = Builder("square_error_cost", name, "square_error_cost")
    _read_regression(build, input, label)
    build.read_weight(weight)
    return finish_cost(build, coeff, layer_attr)


@atomic
def mse_cost(
    input: Layer,
    label: Layer,
    weight: Layer | None = None,
    name: str | None = None,
    layer_attr: LayerAttr = None,
) -> Layer:
    """An older name for `square_error_cost`; it too sums over a row, and takes no mean."""
    name = choose_name("mse_cost layer", name, "mse_cost")
    return square_error_cost(input, label, weight, name, layer_attr=layer_attr)


@atomic
def huber_regression_cost(
    input: Layer,
    label: Layer,
    name: str | None = None,
    delta: float = 1.0,
    coeff: float = 1.0,
    layer_attr: LayerAttr = None,
) -> Layer:
    """A row's sum of a * a / 2 up to a = delta, and of delta * (a - delta / 2) beyond.

    Here a = abs(input - label), element by element.
    """
    build = Builder("huber_regression_cost", name, "huber_regression_cost")
    _read_regression(build, input, label)
    return finish_cost(build, coeff, layer_attr, delta=build.real("delta", delta, 0))


@atomic
def smooth_l1_cost(
    input: Layer,
    label: Layer,
    name: str | None = None,
    coeff: float = 1.0,
    layer_attr: LayerAttr = None,
) -> Layer:
    """`huber_regression_cost` with delta 1."""
    build = Builder("smooth_l1_cost", name, "smooth_l1_cost")
    _read_regression(build, input, label)
    return finish_cost(build, coeff, layer_attr)


_Metric = Callable[..., object]


@atomic
def classification_cost(
    input: Layer,
    label: Layer,
    weight: Layer | None = None,
    name: str | None = None,
    evaluator: _Metric | Sequence[_Metric] | None = evaluators.classification_error,
    layer_attr: LayerAttr = None,
    coeff: float = 1.0,
    *,
    top_k: int | None = None,
) -> Layer:
    """-ln input[label] for each row, with the metric 'classification_error_evaluator'.

    Args:
        input: A layer with the Softmax activation and a column for each class.
        label: A data layer of ids, with as many rows as the input.
        weight: A layer of size 1 that multiplies each row's cost and error.
        name: The layer's name.
        evaluator: Functions of `sampan.evaluator` to register instead, or None.
        layer_attr: Takes neither dropout nor error clipping.
        coeff: Multiplies the gradient, but not the reported cost.
        top_k: A row counts as right if its label is among this many best classes.
    """
    build = Builder("classification_cost", name, "cost")
    x, y = build.read("input", input), build.read("label", label, Holds.IDS)
    if x.activation is None or x.activation.name != "softmax":
        raise build.error(
            f"input must end in a Softmax, but {x._title()} has {x.activation or 'no activation'}; "
            "give it act=activation.Softmax(), or use cross_entropy_cost for other probabilities"
        )
    if y.layer_type != "data":
        raise build.error(
            f"label must be a data layer, but is {y._title()}; use cross_entropy_cost"
        )
    build.read_weight(weight)
    metrics = evaluator if isinstance(evaluator, list | tuple) else [evaluator] if evaluator else []
    if top_k is not None and evaluators.classification_error not in metrics:
        raise build.error("top_k is for classification_error, which is not among its evaluators")
    for metric in metrics:
        if not callable(metric):
            raise build.wrong_type("evaluator", metric, "a function of sampan.evaluator")
        options: dict[str, Any] = {} if weight is None else {"weight": weight}
        if top_k is not None and metric is evaluators.classification_error:
            options["top_k"] = top_k
        key = getattr(metric, "__name__", None)
        if key in evaluators.__all__:
            key = f"{key}_evaluator"
        metric(input=x, label=y, name=key, **options)
    return finish_cost(build, coeff, layer_attr)


@atomic
def cross_entropy_cost(
    input: Layer,
    label: Layer,
    name: str | None = None,
    coeff: float = 1.0,
    weight: Layer | None = None,
    layer_attr: LayerAttr = None,
) -> Layer:
    """-ln input[label] for each row of probabilities; `label` holds ids."""
    build = Builder("cross_entropy_cost", name, "cross_entropy")
    build.read("input", input)
    build.read("label", label, Holds.IDS)
    build.read_weight(weight)
    return finish_cost(build, coeff, layer_attr)


@atomic
def cross_entropy_with_selfnorm_cost(
    input: Layer,
    label: Layer,
    name: str | None = None,
    coeff: float = 1.0,
    softmax_selfnorm_alpha: float = 0.1,
    layer_attr: LayerAttr = None,
) -> Layer:
    """-ln(input[label] / Z) + alpha * ln(Z) ** 2, where Z sums a row of positive scores."""
    build = Builder("cross_entropy_with_selfnorm_cost", name, "cross_entropy_with_selfnorm")
    build.read("input", input)
    build.read("label", label, Holds.IDS)
    alpha = build.real("softmax_selfnorm_alpha", softmax_selfnorm_alpha)
    return finish_cost(build, coeff, layer_attr, softmax_selfnorm_alpha=alpha)


@atomic
def multi_binary_label_cross_entropy_cost(
    input: Layer,
    label: Layer,
    name: str | None = None,
    coeff: float = 1.0,
    layer_attr: LayerAttr = None,
) -> Layer:
    """A row's sum of -y ln p - (1 - y) ln(1 - p).

    The input p holds probabilities, usually from a Sigmoid. The label y is sparse binary, an id, or
    a vector of targets from 0 to 1.
    """
    build = Builder(
        "multi_binary_label_cross_entropy_cost", name, "multi_binary_label_cross_entropy"
    )
    x, y = build.read("input", input), build.read("label", label, Holds.ANY)
    if y._row.holds is Holds.VALUES:
        build.need_equal_sizes([x, y], _LIKE_THE_LABEL)
    return finish_cost(build, coeff, layer_attr)


@atomic
def huber_classification_cost(
    input: Layer,
    label: Layer,
    name: str | None = None,
    coeff: float = 1.0,
    layer_attr: LayerAttr = None,
) -> Layer:
    """max(1 - a, 0) ** 2, or -4a below -1, where a = (2y - 1) x for a score x and a 0 or 1 y."""
    build = Builder("huber_classification_cost", name, "huber_classification_cost")
    build.need_size("input", build.read("input", input), 1)
    build.read("label", label, Holds.IDS)
    return finish_cost(build, coeff, layer_attr)


@atomic
def huber_cost(
    input: Layer,
    label: Layer,
    name: str | None = None,
    coeff: float = 1.0,
    layer_attr: LayerAttr = None,
) -> Layer:
    """An older name for `huber_classification_cost`."""
    name = choose_name("huber_cost layer", name, "huber_cost")
    return huber_classification_cost(input, label, name, coeff, layer_attr)


@atomic
def sum_cost(input: Layer, name: str | None = None, layer_attr: LayerAttr = None) -> Layer:
    """The sum of each row, which turns any layer into a cost."""
    build = Builder("sum_cost", name, "sum_cost")
    build.read("input", input)
    build.extra(layer_attr)
    return build.finish(1)


@atomic
def rank_cost(
    left: Layer,
    right: Layer,
    label: Layer,
    weight: Layer | None = None,
    name: str | None = None,
    coeff: float = 1.0,
    layer_attr: LayerAttr = None,
) -> Layer:
    """The pairwise ranking cost ln(1 + exp(d)) - label * d, where d = left - right.

    Both scores have size 1. The label, a value or an id, is the probability that left ranks
    higher.
    """
    build = Builder("rank_cost", name, "rank_cost")
    build.need_size("left", build.read("left", left), 1)
    build.need_size("right", build.read("right", right), 1)
    y = build.read("label", label, Holds.ANY)
    if y._row.holds is Holds.VALUES:
        build.need_size("label", y, 1)
    build.read_weight(weight)
    return finish_cost(build, coeff, layer_attr)


@atomic
def in_batch_softmax_cost(
    queries: Layer,
    items: Layer,
    log_q: Layer | None = None,
    weight: Layer | None = None,
    name: str | None = None,
    coeff: float = 1.0,
    layer_attr: LayerAttr = None,
) -> Layer:
    """The cross-entropy of picking each query's own item among the items of the whole batch.

    A score is the dot product of a query and an item, and each other row is a negative. `log_q`,
    a layer of size 1, is the logarithm of how often each row's item occurs. It is subtracted from
    the item's scores, so that frequent items are not ranked too low for being frequent negatives.
    """
    build = Builder("in_batch_softmax_cost", name, "in_batch_softmax_cost")
    build.need_equal_sizes([build.read("queries", queries), build.read("items", items)])
    if log_q is not None:
        build.need_size("log_q", build.read("log_q", log_q), 1)
    build.read_weight(weight)
    return finish_cost(build, coeff, layer_attr)
