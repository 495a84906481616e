"""Costs over whole sequences, and over very many classes."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

from sampan import activation
from sampan._base.reprs import as_call
from sampan._graph.builder import (
    Act,
    BiasAttr,
    Builder,
    LayerAttr,
    Layers,
    ParamAttr,
    ParamAttrs,
)
from sampan._graph.call import Call
from sampan._graph.layer import Holds, Layer
from sampan._graph.names import atomic

if TYPE_CHECKING:  # NumPy takes longer to import than all the layers
    import numpy.typing as npt


def _read_tag_scores(
    build: Builder, input: Layer, label: Layer | None, size: int | None, attr: ParamAttr
) -> int:
    scores = build.read("input", input)
    build.need_level("input", scores)
    if size is not None:
        build.need_size("input, with a score for each tag,", scores, build.whole("size", size))
    if label is not None:
        tags = build.read("label", label, Holds.IDS)
        build.need_equal_sizes([scores, tags], "the input needs a score for each tag")
    build.weight((scores.size + 2, scores.size), attr)
    return scores.size


@atomic
def crf(
    input: Layer,
    label: Layer,
    size: int | None = None,
    weight: Layer | None = None,
    param_attr: ParamAttr = None,
    name: str | None = None,
    coeff: float = 1.0,
    layer_attr: LayerAttr = None,
) -> Layer:
    """The negative log-likelihood of each label sequence under a linear-chain CRF.

    The input is a sequence of scores for K tags, usually Linear. The weight is (K + 2, K): scores
    for the first tag, scores for the last, and in row 2 + i those for the tag after tag i. Name it
    to share it with `crf_decoding`. The result and `weight` have one row for each sequence.
    """
    build = Builder("crf", name, "crf_layer")
    tags = _read_tag_scores(build, input, build.layer("label", label), size, param_attr)
    build.read_weight(weight)
    build.extra(layer_attr)
    return build.finish(1, {"size": tags, "coeff": build.real("coeff", coeff)}, level=0)


def _flags(
    build: Builder, argument: str, given: "npt.ArrayLike | None", *shape: int
) -> list[int] | None:
    import numpy as np

    if given is None:
        return None
    kind = f"a {shape[0]} by {shape[0]} matrix of" if len(shape) == 2 else f"a list of {shape[0]}"
    accepted = f"{kind} booleans"
    try:
        array = np.asarray(given)
    except ValueError:
        raise build.wrong_type(argument, given, accepted) from None
    if array.shape != shape:
        raise build.error(f"{argument} has the shape {array.shape}, but must be {accepted}")
    if array.dtype.kind not in "biuf" or not np.isin(array, (0, 1)).all():
        raise build.wrong_type(argument, given, accepted)
    return [int(flag) for flag in array.flat]


@atomic
def crf_decoding(
    input: Layer,
    size: int,
    label: Layer | None = None,
    param_attr: ParamAttr = None,
    name: str | None = None,
    layer_attr: LayerAttr = None,
    *,
    allowed: "npt.ArrayLike | None" = None,
    first: "npt.ArrayLike | None" = None,
    last: "npt.ArrayLike | None" = None,
) -> Layer:
    """The best tag sequence under a `crf` with the same parameter, as an id for each step.

    With `label` it also has a value: 1 at each wrong step, and 0 elsewhere. `allowed` is a boolean
    matrix (size, size); tag j may follow tag i only if allowed[i][j]. `first` and `last` have a
    boolean for each tag, which says whether a sequence may start or end with it.
    """
    build = Builder("crf_decoding", name, "crf_decoding_layer")
    tags = _read_tag_scores(build, input, label, size, param_attr)
    build.extra(layer_attr)
    attrs = {
        "size": tags,
        "allowed": _flags(build, "allowed", allowed, tags, tags),
        "first": _flags(build, "first", first, tags),
        "last": _flags(build, "last", last, tags),
    }
    return build.finish(1, attrs, holds=Holds.IDS if label is None else Holds.ANY)


def _classes(build: Builder, label: Layer, num_classes: int | None, fewest: int) -> int:
    if num_classes is None:
        return build.whole(f"num_classes, taken from {label._title()},", label.size, fewest)
    return build.whole("num_classes", num_classes, fewest)


@atomic
def hsigmoid(
    input: Layers,
    label: Layer,
    num_classes: int | None = None,
    name: str | None = None,
    bias_attr: BiasAttr = None,
    param_attr: ParamAttrs = None,
    layer_attr: LayerAttr = None,
) -> Layer:
    """Hierarchical sigmoid: the cost of the binary decisions on a tree's path to the label.

    A row takes time in proportion to the logarithm of K = `num_classes`, by default label.size,
    which must exceed 2. Weight i is (K - 1, size of input i), and the bias (1, K - 1).
    """
    build = Builder("hsigmoid", name, "hsigmoid")
    inputs = build.read_all("input", input)
    classes = _classes(build, build.read("label", label, Holds.IDS), num_classes, 3)
    build.weight_per_input([(classes - 1, x.size) for x in inputs], param_attr)
    build.bias((1, classes - 1), bias_attr, default=True)
    build.extra(layer_attr)
    return build.finish(1, {"num_classes": classes})


def _noise(build: Builder, given: "npt.ArrayLike", classes: int) -> list[float]:
    import numpy as np

    try:
        noise = np.asarray(given, dtype=np.float64)
    except (TypeError, ValueError):
        raise build.wrong_type("neg_distribution", given, "a list of probabilities") from None
    if noise.shape != (classes,):
        raise build.error(
            f"neg_distribution has the shape {noise.shape}, but needs a probability for each of "
            f"the {classes} classes"
        )
    if not (noise.min() >= 0 and abs(noise.sum() - 1) <= 1e-5):
        raise build.error(
            f"neg_distribution sums to {noise.sum():g} and its least entry is {noise.min():g}, but "
            "must sum to 1 with none below 0; divide counts by their total"
        )
    return [float(share) for share in noise]


@atomic
def nce(
    input: Layers,
    label: Layer,
    num_classes: int | None = None,
    param_attr: ParamAttrs = None,
    weight: Layer | None = None,
    num_neg_samples: int = 10,
    neg_distribution: "npt.ArrayLike | None" = None,
    name: str | None = None,
    bias_attr: BiasAttr = None,
    layer_attr: LayerAttr = None,
    *,
    act: Act = None,
) -> Layer:
    """Noise-contrastive estimation: the cost of telling the label from classes drawn at random.

    With o = act(x @ w[c] + bias[c]) and b = num_neg_samples * neg_distribution[c], a true class c
    costs -ln(o / (o + b)) and a drawn one -ln(b / (o + b)). By default `act` is Sigmoid, the noise
    is uniform, and K = `num_classes` is label.size. Weight i is (K, size of input i), and the bias
    (1, K). The label is an id, or sparse binary for several true classes.
    """
    build = Builder("nce", name, "nce_layer")
    inputs = build.read_all("input", input)
    classes = _classes(build, build.read("label", label, Holds.ANY), num_classes, 1)
    build.read_weight(weight)
    build.weight_per_input([(classes, x.size) for x in inputs], param_attr)
    build.bias((1, classes), bias_attr, default=True)
    build.extra(layer_attr)
    build.result.activation = activation.Sigmoid() if act is None else act
    noise = None if neg_distribution is None else _noise(build, neg_distribution, classes)
    attrs = {
        "num_classes": classes,
        "num_neg_samples": build.whole("num_neg_samples", num_neg_samples),
        "neg_distribution": noise,
        "act": build.activation_name("act", build.result.activation),
    }
    return build.finish(1, attrs)


@atomic
def lambda_cost(
    input: Layer,
    score: Layer,
    name: str | None = None,
    NDCG_num: int = 5,  # noqa: N803
    max_sort_size: int = -1,
    layer_attr: LayerAttr = None,
) -> Layer:
    """LambdaRank: train the scores `input` to order each sequence as the relevances `score` do.

    Both are sequences of size 1, at least `NDCG_num` long. Every step reports the NDCG of its
    sequence's top `NDCG_num`, which rises in training. Unless `max_sort_size` is -1, only pairs
    that include one of that many most relevant items are trained.
    """
    build = Builder("lambda_cost", name, "lambda_cost")
    for role, layer in (("input", input), ("score", score)):
        build.need_size(role, build.read(role, layer), 1)
    build.need_level("input", build.inputs[0])
    top = build.whole("NDCG_num", NDCG_num)
    limit = build.whole("max_sort_size", max_sort_size, -1)
    if -1 < limit < top:
        raise build.error(f"max_sort_size is {limit}, but must be -1 or at least NDCG_num, {top}")
    build.extra(layer_attr)
    return build.finish(1, {"NDCG_num": top, "max_sort_size": limit})


class BeamInput:
    """One stage of a search, for `cross_entropy_over_beam`.

    Args:
        candidate_scores: Scores of size 1: in the first stage a sequence for each sample, and later
            a sub-sequence for each candidate that the stage before selected.
        selected_candidates: The `kmax_seq_score` of those scores.
        gold: For each sample, an id: the position of the right candidate.
    """

    def __init__(self, candidate_scores: Layer, selected_candidates: Layer, gold: Layer) -> None:
        call = Call("BeamInput")
        self.candidate_scores = call.layer("candidate_scores", candidate_scores)
        self.selected_candidates = call.layer("selected_candidates", selected_candidates)
        self.gold = call.layer("gold", gold)
        call.need_size("candidate_scores", self.candidate_scores, 1)

    def __repr__(self) -> str:
        return as_call(self)


@atomic
def cross_entropy_over_beam(
    input: BeamInput | Sequence[BeamInput], name: str | None = None
) -> Layer:
    """-ln of the gold path's softmax among the paths of a search, with a row for each sample.

    A path scores the sum of its candidates. Paths end at the stage where the gold one leaves the
    beam, or else at the last.
    """
    build = Builder("cross_entropy_over_beam", name, "cross_entropy_over_beam")
    for index, stage in enumerate(build.items("input", input)):
        if not isinstance(stage, BeamInput):
            raise build.wrong_type("input", stage, "a BeamInput or a list of them")
        scores = build.read("candidate_scores", stage.candidate_scores)
        build.need_level("candidate_scores", scores, 2 if index else 1)
        build.read("selected_candidates", stage.selected_candidates)
        build.read("gold", stage.gold, Holds.IDS)
    return build.finish(1, level=0)
