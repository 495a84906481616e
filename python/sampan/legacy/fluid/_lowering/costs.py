"""Rules for costs and metrics."""

import math
from collections.abc import Callable

from sampan.legacy.fluid._lowering.arithmetic import lined_up
from sampan.legacy.fluid._lowering.axes import across_rows, as_matrix, from_matrix, reduce_all
from sampan.legacy.fluid._lowering.builder import Builder, Symbol, per_sample, rule
from sampan.legacy.fluid._lowering.sequences import lengths, plain_sequence
from sampan.legacy.fluid._types import FLOAT32, INT32, INT64, Shape

_CHUNK_SCHEMES = ("plain", "IOB", "IOE", "IOBES")  # in the engine's order


def _labels(b: Builder, label: Symbol, rows: Symbol) -> Symbol:
    """Return one id for each of the rows."""
    return b.align(b.with_dims(b.ids(label), (1,)), rows)


def _targets(b: Builder, x: Symbol, label: Symbol) -> tuple[Symbol, Symbol]:
    if x.shape[1:] != label.shape[1:] and not b.is_draft:
        b.current.refuse(f"its input has the shape {x.shape}, and its label {label.shape}")
    return lined_up(b, x, b.op("stop_gradient", label))


def _hard_cost(
    b: Builder, x: Symbol, label: Symbol, ignored: int, cost: Callable[[Symbol, Symbol], Symbol]
) -> Symbol:
    scores = as_matrix(b, x)
    if label.width != math.prod(x.shape[label.has_rows : -1]) and not b.is_draft:
        b.current.refuse(f"it needs one label for each vector of {x.shape}, but has {label.shape}")
    ids = _labels(b, label, scores)
    valid = b.apply("replace_id", [ids], (1,), ids, id=ignored, by=0).but(holds_ids=True)
    costs = b.op("where", b.op("equal", ids, ignored), 0, cost(scores, valid))
    last = () if len(label.shape) == len(x.shape) - 1 else (1,)  # as the label has it
    return from_matrix(b, costs.but(dtype=x.dtype), x, last)


def _soft_cost(b: Builder, log_p: Symbol, label: Symbol) -> Symbol:
    log_p, label = _targets(b, log_p, label)
    terms = b.op("where", label, log_p * label, 0)
    return b.op("sum", terms, axis=[-1], keepdims=True).but(dtype=log_p.dtype) * -1


@rule("cross_entropy", "cross_entropy2", gives="Y")
def cross_entropy(
    b: Builder, x: Symbol, label: Symbol, *, soft_label: bool = False, ignore_index: int = -100
) -> Symbol:
    def cost(p: Symbol, ids: Symbol) -> Symbol:
        return b.layer("cross_entropy_cost", {"input": p, "label": ids}, (1,))

    if not soft_label:
        return _hard_cost(b, x, label, ignore_index, cost)
    # A class with no weight adds nothing, though its probability may be 0.
    p, weights = _targets(b, x, label)
    log_p = b.op("log", b.op("where", weights, p, 1))
    return _soft_cost(b, b.with_offsets_of(log_p, p).but(dtype=x.dtype), label)


@rule(gives="Loss Softmax")
def softmax_with_cross_entropy(
    b: Builder,
    logits: Symbol,
    label: Symbol,
    *,
    soft_label: bool = False,
    ignore_index: int = -100,
    axis: int = -1,
) -> tuple[Symbol, Symbol]:
    if axis not in (-1, len(logits.shape) - 1):
        b.current.not_covered("it along another axis than the last")
    softmax = b.op("softmax", logits, axis=[-1])
    if soft_label:
        return _soft_cost(b, b.op("log_softmax", logits, axis=[-1]), label), softmax

    def cost(scores: Symbol, ids: Symbol) -> Symbol:
        return b.apply("cross_entropy", [scores, ids], (1,), scores)

    return _hard_cost(b, logits, label, ignore_index, cost), softmax


def _softplus(b: Builder, x: Symbol) -> Symbol:
    # Unlike relu, the maximum has the right slope at 0, where logits often start.
    return b.op("maximum", x, 0) + b.op("softrelu", b.op("abs", x) * -1)


@rule()
def sigmoid_cross_entropy_with_logits(
    b: Builder, x: Symbol, label: Symbol, *, ignore_index: int = -100, normalize: bool = False
) -> Symbol:
    x, label = _targets(b, x, label)
    counted = 1 - b.op("equal", label, ignore_index)
    costs = (_softplus(b, x) - x * label) * counted
    return costs / b.op("maximum", reduce_all(b, counted, "sum"), 1) if normalize else costs


@rule(gives="Loss")
def log_loss(b: Builder, predicted: Symbol, labels: Symbol, *, epsilon: float = 1e-4) -> Symbol:
    p, labels = _targets(b, predicted, labels)
    of_yes, of_no = b.op("log", p + epsilon), b.op("log", (1 - p) + epsilon)
    return (of_yes * labels + of_no * (1 - labels)) * -1


@rule(gives="Y")
def bpr_loss(b: Builder, x: Symbol, label: Symbol) -> Symbol:
    scores = as_matrix(b, x)
    right = b.apply("take_along_rows", [scores, _labels(b, label, scores)], (1,), scores)
    total = b.op("sum", _softplus(b, scores - right), axis=[1], keepdims=True)
    # The label's own column adds ln 2, and no gradient.
    return from_matrix(b, (total + -math.log(2)) * (1 / (scores.width - 1)), x, (1,))


@rule()
def label_smooth(
    b: Builder, x: Symbol, prior_dist: Symbol | None = None, *, epsilon: float = 0.1
) -> Symbol:
    if prior_dist is None:
        return x.affine(1 - epsilon, epsilon / x.shape[-1])
    return x * (1 - epsilon) + b.with_dims(b.whole(prior_dist), x.shape[-1:]) * epsilon


@rule()
def cos_sim(b: Builder, x: Symbol, y: Symbol) -> Symbol:
    if math.prod(y.shape[1:]) != math.prod(x.shape[1:]):
        b.current.refuse(f"its inputs have the shapes {x.shape} and {y.shape}")
    x = b.with_dims(b.rows(x), (math.prod(x.shape[1:]),))
    x, y = lined_up(b, x, b.with_dims(y, (y.shape[0], x.width)[y.has_rows :]))

    def dot(left: Symbol, right: Symbol) -> Symbol:
        return b.op("sum", left * right, axis=[1], keepdims=True)

    def length(z: Symbol) -> Symbol:  # 1 for a row of zeros, whose cosine is then 0
        squares = dot(z, z)
        return b.op("sqrt", b.op("where", squares, squares, 1))

    return dot(x, y) / (length(x) * length(y))


def _chain(b: Builder, emission: Symbol, transition: Symbol) -> Symbol:
    scores = plain_sequence(b, emission)
    if transition.shape != (scores.width + 2, scores.width):
        b.current.refuse(
            f"the scores have the shape {scores.shape}, but the transitions {transition.shape}"
        )
    return scores


@rule(gives="LogLikelihood")
def linear_chain_crf(b: Builder, emission: Symbol, transition: Symbol, label: Symbol) -> Symbol:
    scores = _chain(b, emission, transition)
    inputs = {"input": scores, "label": _labels(b, label, scores)}
    return per_sample(b.layer("crf", inputs, (1,), [transition], size=scores.width))


@rule(gives="ViterbiPath")
def crf_decoding(
    b: Builder, emission: Symbol, transition: Symbol, label: Symbol | None = None
) -> Symbol:
    scores = _chain(b, emission, transition)
    path = b.layer("crf_decoding", {"input": scores}, (1,), [transition], size=scores.width)
    path = path.but(dtype=INT64, holds_ids=True)
    return b.op("equal", path, _labels(b, label, scores)) if label else path


@rule(gives="Loss")
def warpctc(
    b: Builder, logits: Symbol, label: Symbol, *, blank: int = 0, norm_by_times: bool = False
) -> Symbol:
    labels = b.with_dims(b.ids(plain_sequence(b, label)), (1,))
    inputs = {"input": plain_sequence(b, logits), "label": b.sequence(labels)}
    return per_sample(b.layer("warp_ctc", inputs, (1,), blank=blank, norm_by_times=norm_by_times))


def _row_count(b: Builder, x: Symbol) -> Symbol:
    return reduce_all(b, b.apply("fill_rows", [x], (1,), x, width=1, value=1), "sum")


@rule(gives="Accuracy Correct Total")
def accuracy(
    b: Builder, indices: Symbol, label: Symbol, out: Symbol | None = None
) -> tuple[Symbol, Symbol, Symbol]:
    indices = as_matrix(b, indices)
    hits = b.op("max", b.op("equal", indices, _labels(b, label, indices)), axis=[1], keepdims=True)
    correct, total = reduce_all(b, hits, "sum"), _row_count(b, hits)
    share = correct / b.op("maximum", total, 1)
    return share.but(dtype=FLOAT32), correct.but(dtype=INT32), total.but(dtype=INT32)


@rule(gives="Out SequenceNum")
def edit_distance(
    b: Builder, hyps: Symbol, refs: Symbol, *, normalized: bool = False
) -> tuple[Symbol, Symbol]:
    found, truth = b.ids(plain_sequence(b, hyps)), b.ids(plain_sequence(b, refs))
    distances = per_sample(b.apply("edit_distance", [found, truth], (1,), found)).but(dtype=FLOAT32)
    if normalized:
        distances /= b.op("maximum", lengths(b, truth), 1)
    return distances, _row_count(b, distances).but(dtype=INT64)


@rule(gives="Precision Recall F1-Score NumInferChunks NumLabelChunks NumCorrectChunks")
def chunk_eval(
    b: Builder,
    inference: Symbol,
    label: Symbol,
    *,
    chunk_scheme: str = "IOB",
    num_chunk_types: int = 0,
    excluded_chunk_types: Shape = (),
) -> tuple[Symbol, ...]:
    if chunk_scheme not in _CHUNK_SCHEMES:
        b.current.refuse(f"chunk_scheme is {chunk_scheme!r}, but must be one of {_CHUNK_SCHEMES}")
    truth = b.ids(plain_sequence(b, label))
    counts = b.apply(
        "chunk_counts",
        [_labels(b, inference, truth), truth],
        (3,),
        truth,
        scheme=_CHUNK_SCHEMES.index(chunk_scheme),
        types=num_chunk_types,
        excluded=excluded_chunk_types,
    )
    totals = b.with_dims(across_rows(b, per_sample(counts), "sum"), (3,)).but(dtype=INT64)
    guessed, true, right = (b.op("take", totals, axis=0, indices=[i]) for i in range(3))
    pairs = (right, guessed), (right, true), (right * 2, guessed + true)
    ratios = [(part / b.op("maximum", whole, 1)).but(dtype=FLOAT32) for part, whole in pairs]
    return *ratios, guessed, true, right
