"""Fluid's AUC, which it takes from int64 counts in bins of the score."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from sampan._errors import DataError
from sampan.legacy.fluid._run.host_ops import Host, host_op
from sampan.legacy.fluid._run.value import Value


def count_in_bins(predictions: NDArray[Any], labels: NDArray[Any], thresholds: int) -> NDArray[Any]:
    """Return the counts of the positive rows and of the negative ones, by their last column."""
    scores, positive = predictions[:, -1], labels.ravel() != 0
    if len(scores) != len(positive):
        raise DataError(f"auc: there are {len(scores)} predictions and {len(positive)} labels")
    if (wrong := ~((scores >= 0) & (scores <= 1))).any():
        raise DataError(f"auc: a prediction is {scores[wrong][0]}, but must be from 0 to 1")
    bins = (scores * thresholds).astype(np.int64)
    return np.array([np.bincount(bins[x], minlength=thresholds + 1) for x in (positive, ~positive)])


def area(counts: NDArray[Any]) -> float:
    """Return the area under the ROC curve, by trapezoids; 0 without rows of both kinds."""
    positive, negative = counts.astype(float)
    pairs = positive.sum() * negative.sum()
    return float(positive @ (negative.cumsum() - negative / 2) / pairs) if pairs else 0.0


@host_op(gives="AUC StatPosOut StatNegOut")
def auc(
    host: Host,
    predict: Value,
    label: Value,
    stat_pos: Value,
    stat_neg: Value,
    *,
    curve: str = "ROC",
    num_thresholds: int = 4095,
    slide_steps: int = 1,
) -> tuple[Value, Value, Value]:
    """With `slide_steps`, the state is a ring of that many batches, their sum and a position."""
    if curve != "ROC":
        host.op.not_covered(f"it with the curve {curve!r}")
    state = np.array([stat_pos.array().ravel(), stat_neg.array().ravel()])
    bins = state[:, : (slide_steps + 1) * (num_thresholds + 1)]
    bins = bins.reshape(2, slide_steps + 1, num_thresholds + 1)
    counts = count_in_bins(predict.array(), label.array(), num_thresholds)
    bins[:, -1] += counts
    if slide_steps:
        place = state[0, -1] % slide_steps
        bins[:, -1] -= bins[:, place]
        bins[:, place] = counts
        state[:, -1] += 1
    positive, negative = (Value.of(side.reshape(stat_pos.shape)) for side in state)
    return Value.of(np.array([area(bins[:, -1])])), positive, negative
