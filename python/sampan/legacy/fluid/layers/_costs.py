"""Costs, decoders and metrics. A cost has a row for each sample, which the program reduces."""

from collections.abc import Sequence
from typing import Any

from sampan.legacy.fluid import unique_name
from sampan.legacy.fluid._coverage import require_defaults
from sampan.legacy.fluid._helper import LayerHelper, as_param_attr, integers, persistable
from sampan.legacy.fluid._operator import Role
from sampan.legacy.fluid.framework import Variable
from sampan.legacy.fluid.initializer import Constant
from sampan.legacy.fluid.layers._dense import topk

__all__ = [
    "accuracy",
    "auc",
    "bpr_loss",
    "chunk_eval",
    "crf_decoding",
    "cross_entropy",
    "ctc_greedy_decoder",
    "edit_distance",
    "linear_chain_crf",
    "log_loss",
    "sigmoid_cross_entropy_with_logits",
    "softmax_with_cross_entropy",
    "square_error_cost",
    "warpctc",
]


def square_error_cost(input: Variable, label: Variable) -> Variable:
    """Return the squared difference of each element."""
    helper = LayerHelper("square_error_cost")
    return helper.op("square", {"X": helper.op("elementwise_sub", {"X": input, "Y": label})})


def cross_entropy(
    input: Variable, label: Variable, soft_label: bool = False, ignore_index: int = -100
) -> Variable:
    """Return the cross-entropy of probabilities, against ids or distributions."""
    inputs = {"X": input, "Label": label}
    if soft_label:
        return LayerHelper("cross_entropy").op("cross_entropy", inputs, soft_label=True)
    helper = LayerHelper("cross_entropy2")
    return helper.ops(helper.kind, inputs, "Y XShape MatchX", ignore_index=ignore_index)[0]


def softmax_with_cross_entropy(
    logits: Variable,
    label: Variable,
    soft_label: bool = False,
    ignore_index: int = -100,
    numeric_stable_mode: bool = True,
    return_softmax: bool = False,
    axis: int = -1,
) -> Variable | tuple[Variable, Variable]:
    """Return the cross-entropy of raw scores. An ignored row costs 0, and has no gradient."""
    helper = LayerHelper("softmax_with_cross_entropy")
    attrs = {"soft_label": bool(soft_label), "ignore_index": ignore_index, "axis": axis}
    softmax, loss = helper.ops(
        helper.kind, {"Logits": logits, "Label": label}, "Softmax Loss", **attrs
    )
    return (loss, softmax) if return_softmax else loss


def sigmoid_cross_entropy_with_logits(
    x: Variable,
    label: Variable,
    ignore_index: int = -100,
    name: str | None = None,
    normalize: bool = False,
) -> Variable:
    """Return the binary cross-entropy of each raw score."""
    helper = LayerHelper("sigmoid_cross_entropy_with_logits", name)
    return helper.op(
        helper.kind, {"X": x, "Label": label}, ignore_index=ignore_index, normalize=bool(normalize)
    )


def log_loss(
    input: Variable, label: Variable, epsilon: float = 1e-4, name: str | None = None
) -> Variable:
    """Return the binary cross-entropy of each probability, with epsilon inside both logarithms."""
    inputs = {"Predicted": input, "Labels": label}
    return LayerHelper("log_loss", name).op("log_loss", inputs, epsilon=float(epsilon))


def bpr_loss(input: Variable, label: Variable, name: str | None = None) -> Variable:
    """Return the mean over the other columns j of -log sigmoid(x[label] - x[j])."""
    return LayerHelper("bpr_loss", name).op("bpr_loss", {"X": input, "Label": label})


def linear_chain_crf(
    input: Variable, label: Variable, param_attr: Any = None, length: Variable | None = None
) -> Variable:
    """Return the negative log-likelihood of each sequence's tags."""
    helper = LayerHelper("linear_chain_crf")
    tags = helper.variable(input).shape[-1]
    transition = helper.parameter(param_attr, [tags + 2, tags])
    inputs = {"Emission": input, "Transition": transition, "Label": label, "Length": length}
    return helper.ops(helper.kind, inputs, "Alpha EmissionExps TransitionExps LogLikelihood")[-1]


def crf_decoding(
    input: Variable, param_attr: Any, label: Variable | None = None, length: Variable | None = None
) -> Variable:
    """Return the best tags or, with a label, 1 where they are right."""
    helper = LayerHelper("crf_decoding")
    transition = helper.block.var(as_param_attr(helper.kind, param_attr).name or "")
    return helper.op(
        helper.kind, {"Emission": input, "Transition": transition, "Label": label, "Length": length}
    )


def warpctc(
    input: Variable,
    label: Variable,
    blank: int = 0,
    norm_by_times: bool = False,
    use_cudnn: bool = False,
) -> Variable:
    """Return the CTC cost of raw scores. `norm_by_times` divides only the gradient."""
    attrs = {"blank": integers("warpctc", blank, 1)[0], "norm_by_times": bool(norm_by_times)}
    return LayerHelper("warpctc").ops(
        "warpctc", {"Logits": input, "Label": label}, "Loss WarpCTCGrad", **attrs
    )[0]


def ctc_greedy_decoder(input: Variable, blank: int, name: str | None = None) -> Variable:
    """Return each step's best class, without repeats and blanks; [[-1]] if nothing is left."""
    helper = LayerHelper("ctc_greedy_decoder", name)
    (blank,) = integers(helper.kind, blank, 1)
    return helper.op("ctc_align", {"Input": topk(input, 1)[1]}, blank=blank, merge_repeated=True)


def edit_distance(
    input: Variable,
    label: Variable,
    normalized: bool = True,
    ignored_tokens: Sequence[int] | None = None,
) -> tuple[Variable, Variable]:
    """Return each pair's edit distance, by default over the label's length, and their number."""
    helper = LayerHelper("edit_distance")
    if ignored_tokens:
        tokens = integers(helper.kind, ignored_tokens)
        input, label = (
            helper.op("sequence_erase", {"X": x}, tokens=tokens) for x in (input, label)
        )
    distances, count = helper.ops(
        helper.kind, {"Hyps": input, "Refs": label}, "Out SequenceNum", normalized=bool(normalized)
    )
    return distances, count


def accuracy(
    input: Variable,
    label: Variable,
    k: int = 1,
    correct: Variable | None = None,
    total: Variable | None = None,
) -> Variable:
    """Return the share of rows whose label is among the k best, and write the two counts."""
    helper = LayerHelper("accuracy")
    values, indices = topk(input, k)
    given = {"Accuracy": None, "Correct": correct, "Total": total}
    outputs = {slot: helper.result() if var is None else var for slot, var in given.items()}
    helper.block.append_op("accuracy", {"Out": values, "Indices": indices, "Label": label}, outputs)
    return outputs["Accuracy"]


def chunk_eval(
    input: Variable,
    label: Variable,
    chunk_scheme: str,
    num_chunk_types: int,
    excluded_chunk_types: Sequence[int] | None = None,
    seq_length: Variable | None = None,
) -> tuple[Variable, ...]:
    """Return precision, recall and F1, and the counts of guessed, true and right chunks."""
    results = LayerHelper("chunk_eval").ops(
        "chunk_eval",
        {"Inference": input, "Label": label, "SeqLength": seq_length},
        "Precision Recall F1-Score NumInferChunks NumLabelChunks NumCorrectChunks",
        chunk_scheme=chunk_scheme,
        num_chunk_types=integers("chunk_eval", num_chunk_types, 1)[0],
        excluded_chunk_types=integers("chunk_eval", excluded_chunk_types or []),
    )
    return tuple(results)


def auc(
    input: Variable,
    label: Variable,
    curve: str = "ROC",
    num_thresholds: int = 4095,
    topk: int = 1,
    slide_steps: int = 1,
) -> tuple[Variable, Variable, list[Variable]]:
    """Return the AUC of all runs, that of the last `slide_steps`, and the variables of counts."""
    require_defaults("auc", curve=curve != "ROC")
    helper, bins = LayerHelper("auc"), num_thresholds + 1
    of_all, of_recent = (helper.result(shape=[1], dtype="float64") for _ in range(2))
    counts = []
    for result, steps in ((of_recent, slide_steps), (of_all, 0)):
        shape = [(steps + 1) * bins + 1] if steps else [1, bins]
        positive, negative = (
            persistable(unique_name.generate("_generated_var"), shape, "int64", Constant())
            for _ in range(2)
        )
        with helper.block.program.in_role(Role.METRIC):
            helper.block.append_op(
                "auc",
                {"Predict": input, "Label": label, "StatPos": positive, "StatNeg": negative},
                {"AUC": result, "StatPosOut": positive, "StatNegOut": negative},
                {"curve": curve, "num_thresholds": num_thresholds, "slide_steps": steps},
            )
        counts += [positive, negative]
    return of_all, of_recent, counts
