"""Metrics and printers for training and testing.

Calling a function registers its evaluator, which then runs in every model that holds all of its
inputs. To bring in an input that the cost does not need, pass that layer, or the evaluator, in
`extra_layers`. Metrics appear in `event.metrics`; over several batches, counts are added up before
any ratio is taken. A `weight` is a layer of size 1 that says how much each row counts.
"""

import os
from collections.abc import Iterable, Sequence
from typing import Any

from sampan._errors import ModelTypeError
from sampan._graph.call import Call, choose_name
from sampan._graph.layer import Evaluator, Holds, Layer
from sampan._graph.names import atomic

__all__ = [
    "auc",
    "chunk",
    "classification_error",
    "classification_error_printer",
    "column_sum",
    "ctc_error",
    "detection_map",
    "gradient_printer",
    "maxframe_printer",
    "maxid_printer",
    "pnpair",
    "precision_recall",
    "seqtext_printer",
    "sum",
    "value_printer",
]

_Path = str | os.PathLike[str]


class _Registration(Call):
    def __init__(self, kind: str, name: str | None) -> None:
        name = choose_name(f"{kind} evaluator", name, f"{kind}_evaluator")
        super().__init__(f"{kind} evaluator '{name}'")
        self._kind = kind
        self._name = name if self.step is None else f"{name}@{self.step.full_name}"

    def count(self, argument: str, value: int | None) -> int:
        return 1 if value is None else self.whole(argument, value)

    def path(self, argument: str, value: object) -> str:
        return self.text(argument, os.fspath(value) if isinstance(value, os.PathLike) else value)

    def finish(self, **attrs: Any) -> Evaluator:
        evaluator = Evaluator(
            {
                "name": self._name,
                "type": self._kind,
                "where": self.where,
                "inputs": self.inputs,
                "roles": self.roles,
                "attrs": {key: value for key, value in attrs.items() if value is not None},
            }
        )
        self.watch(evaluator)
        return evaluator


@atomic
def classification_error(
    input: Layer,
    label: Layer,
    name: str | None = None,
    weight: Layer | None = None,
    top_k: int | None = None,
    threshold: float | None = None,
) -> Evaluator:
    """The share of rows whose label is not among the `top_k` (by default 1) highest scores.

    With a vector as label, each column is a decision at `threshold` (by default 0.5), and a row's
    error is the share (sparse label) or the number (dense label) of its wrong columns. One
    column of scores with an id as label stands for two classes, divided at `threshold`.
    """
    call = _Registration("classification_error", name)
    call.read("input", input)
    call.read("label", label, Holds.ANY)
    call.read_weight(weight)
    return call.finish(
        top_k=call.count("top_k", top_k),
        threshold=0.5 if threshold is None else call.real("threshold", threshold),
    )


@atomic
def auc(
    input: Layer, label: Layer, name: str | None = None, weight: Layer | None = None
) -> Evaluator:
    """The area under the ROC curve of the last column; label 0 is negative.

    Only the order of the scores counts. If all labels are of one class, it is NaN.
    """
    call = _Registration("auc", name)
    call.read("input", input)
    call.read("label", label, Holds.ANY)
    call.read_weight(weight)
    return call.finish()


@atomic
def pnpair(
    input: Layer,
    label: Layer,
    query_id: Layer | None = None,
    weight: Layer | None = None,
    name: str | None = None,
    *,
    info: Layer | None = None,
) -> Evaluator:
    """Pairs that the last column ranks as their labels do, per pair that it ranks the other way.

    Only rows with the same `query_id` are paired. `info` is another name for that argument.
    """
    call = _Registration("pnpair", name)
    if (query_id is None) == (info is None):
        raise call.error("give exactly one of query_id and info, its older name", ModelTypeError)
    call.read("input", input)
    call.read("label", label, Holds.IDS)
    call.read("query_id", info if query_id is None else query_id, Holds.IDS)
    call.read_weight(weight)
    return call.finish()


@atomic
def precision_recall(
    input: Layer,
    label: Layer,
    positive_label: int | None = None,
    weight: Layer | None = None,
    name: str | None = None,
) -> Evaluator:
    """Precision, recall and F1 of the class `positive_label`, or else their means over the classes.

    The figures are scikit-learn's with `zero_division=0`: a class that occurs neither as a label
    nor as a prediction is left out. One column of scores stands for two classes, divided at 0.5.

    The keys are the name followed by `.precision`, `.recal` and `.F1-score`, and without
    `positive_label` also by `.macro-average-precision` and the like.
    """
    call = _Registration("precision_recall", name)
    scores = call.read("input", input)
    call.read("label", label, Holds.ANY)
    call.read_weight(weight)
    if positive_label is None or positive_label == -1:
        return call.finish()
    # One column of scores stands for two classes.
    last = max(scores.size - 1, 1)
    return call.finish(positive_label=call.whole("positive_label", positive_label, 0, last))


@atomic
def ctc_error(
    input: Layer, label: Layer, name: str | None = None, *, blank: int | None = None
) -> Evaluator:
    """The edit distance from the best path to the label, over the longer of their lengths.

    `blank` is by default that of the model's CTC cost on these scores, or else the last column. The
    keys are the name followed by `.error`, its three parts `.substitution_error`, `.deletion_error`
    and `.insertion_error`, and `.sequence_error`.
    """
    call = _Registration("ctc_error", name)
    scores = call.read("input", input)
    call.need_level("input", scores)
    call.need_level("label", call.read("label", label, Holds.IDS))
    if blank is None:
        return call.finish()
    return call.finish(blank=call.whole("blank", blank, 0, scores.size - 1))


@atomic
def chunk(
    input: Layer,
    label: Layer,
    chunk_scheme: str,
    num_chunk_types: int,
    name: str | None = None,
    excluded_chunk_types: Sequence[int] | None = None,
) -> Evaluator:
    """How well a sequence of tag ids finds the label's chunks, such as phrases or names.

    `chunk_scheme` is 'plain', 'IOB' (tags B, I), 'IOE' (I, E) or 'IOBES' (B, I, E, S). With n tags,
    an id is type * n + tag, and `num_chunk_types` * n means outside any chunk. The keys are the
    name followed by `.precision`, `.recall` and `.F1-score`.
    """
    call = _Registration("chunk", name)
    call.read("input", input, Holds.IDS)
    call.need_level("label", call.read("label", label, Holds.IDS))
    types = call.whole("num_chunk_types", num_chunk_types)
    excluded = [] if excluded_chunk_types is None else excluded_chunk_types
    if not isinstance(excluded, Iterable):
        raise call.wrong_type("excluded_chunk_types", excluded, "a list of chunk types")
    return call.finish(
        chunk_scheme=call.choice("chunk_scheme", chunk_scheme, ["plain", "IOB", "IOE", "IOBES"]),
        num_chunk_types=types,
        excluded_chunk_types=[call.whole("an excluded chunk type", kind, 0) for kind in excluded],
    )


@atomic
def sum(input: Layer, name: str | None = None, weight: Layer | None = None) -> Evaluator:
    """The mean, over rows, of the sum of a row's values, or of its id if it has no values."""
    call = _Registration("sum", name)
    call.read("input", input, Holds.ANY)
    call.read_weight(weight)
    return call.finish()


@atomic
def column_sum(input: Layer, name: str | None = None, weight: Layer | None = None) -> Evaluator:
    """The mean of the last column."""
    call = _Registration("column_sum", name)
    call.read("input", input)
    call.read_weight(weight)
    return call.finish()


@atomic
def detection_map(
    input: Layer,
    label: Layer,
    overlap_threshold: float = 0.5,
    background_id: int = 0,
    evaluate_difficult: bool = False,
    ap_type: str = "11point",
    name: str | None = None,
) -> Evaluator:
    """The mean average precision of detected boxes, in percent.

    A label is a sequence of rows (class, left, top, right, bottom, difficult). A box is found if
    its intersection over union exceeds `overlap_threshold`. `ap_type` is '11point' or 'Integral'.
    The mean is over the classes that have a true box, except `background_id`.
    """
    call = _Registration("detection_map", name)
    call.read("input", input)
    call.need_size("label", call.read("label", label), 6)
    return call.finish(
        overlap_threshold=call.real("overlap_threshold", overlap_threshold, 0, 1),
        background_id=call.whole("background_id", background_id, -1),
        evaluate_difficult=bool(evaluate_difficult),
        ap_type=call.choice("ap_type", ap_type, ["11point", "Integral"]),
    )


@atomic
def value_printer(input: Layer | Sequence[Layer], name: str | None = None) -> Evaluator:
    """Log the values or ids of each input, and its sequence boundaries, for every batch."""
    call = _Registration("value_printer", name)
    call.read_all("input", input, Holds.ANY)
    return call.finish()


@atomic
def gradient_printer(input: Layer | Sequence[Layer], name: str | None = None) -> Evaluator:
    """Log the gradient of each input for every batch."""
    call = _Registration("gradient_printer", name)
    call.read_all("input", input, Holds.ANY)
    return call.finish()


@atomic
def maxid_printer(
    input: Layer | Sequence[Layer], num_results: int | None = None, name: str | None = None
) -> Evaluator:
    """Log the `num_results` (by default 1) largest values of each row, with their columns."""
    call = _Registration("maxid_printer", name)
    call.read_all("input", input)
    return call.finish(num_results=call.count("num_results", num_results))


@atomic
def maxframe_printer(
    input: Layer | Sequence[Layer], num_results: int | None = None, name: str | None = None
) -> Evaluator:
    """Log the `num_results` (by default 1) highest steps of each sequence of size 1."""
    call = _Registration("maxframe_printer", name)
    for layer in call.read_all("input", input):
        call.need_size("input", layer, 1)
        call.need_level("input", layer)
    return call.finish(num_results=call.count("num_results", num_results))


@atomic
def seqtext_printer(
    input: Layer,
    result_file: _Path,
    id_input: Layer | None = None,
    dict_file: _Path | None = None,
    delimited: bool | None = None,
    name: str | None = None,
) -> Evaluator:
    """Write sequences of ids to `result_file`, each after its `id_input` or its batch index.

    With `dict_file`, id n is written as line n of that file. Tokens are separated by spaces unless
    `delimited` is False.
    """
    call = _Registration("seqtext_printer", name)
    call.read("input", input, Holds.IDS)
    call.read_optional("id_input", id_input, Holds.IDS)
    return call.finish(
        result_file=call.path("result_file", result_file),
        dict_file=call.path("dict_file", dict_file) if dict_file else None,
        delimited=delimited is None or bool(delimited),
    )


@atomic
def classification_error_printer(
    input: Layer, label: Layer, threshold: float = 0.5, name: str | None = None
) -> Evaluator:
    """Log each row's error as `classification_error` counts it."""
    call = _Registration("classification_error_printer", name)
    call.read("input", input)
    call.read("label", label, Holds.ANY)
    return call.finish(threshold=call.real("threshold", threshold))
