"""Metrics in plain Python, which a program updates with what it fetches."""

from typing import Any

import numpy as np

from sampan.legacy.fluid._coverage import missing_names, require_defaults
from sampan.legacy.fluid._run.auc import area, count_in_bins

__all__ = ["Auc", "ChunkEvaluator"]


class ChunkEvaluator:
    """Sums the counts of `layers.chunk_eval`."""

    def __init__(self, name: str | None = None) -> None:
        self.reset()

    def reset(self) -> None:
        """Set the counts to zero."""
        self.num_infer_chunks: Any = 0
        self.num_label_chunks: Any = 0
        self.num_correct_chunks: Any = 0

    def update(self, num_infer_chunks: Any, num_label_chunks: Any, num_correct_chunks: Any) -> None:
        """Add a batch's counts, or those of several places."""
        self.num_infer_chunks += int(np.sum(np.asarray(num_infer_chunks)))
        self.num_label_chunks += int(np.sum(np.asarray(num_label_chunks)))
        self.num_correct_chunks += int(np.sum(np.asarray(num_correct_chunks)))

    def eval(self) -> tuple[float, float, float]:
        """Return precision, recall and F1."""
        guessed, true, right = self.num_infer_chunks, self.num_label_chunks, self.num_correct_chunks
        return right / max(guessed, 1), right / max(true, 1), 2 * right / max(guessed + true, 1)


class Auc:
    """The area under the ROC curve, over bins of the positive class's probability."""

    def __init__(
        self, name: str | None = None, curve: str = "ROC", num_thresholds: int = 4095
    ) -> None:
        require_defaults("Auc", curve=curve != "ROC")
        self._thresholds = num_thresholds
        self.reset()

    def reset(self) -> None:
        """Set the counts to zero."""
        self._counts = np.zeros((2, self._thresholds + 1), np.int64)

    def update(self, preds: Any, labels: Any) -> None:
        """Add a batch of probabilities, of the shape (rows, 2)."""
        self._counts += count_in_bins(np.asarray(preds), np.asarray(labels), self._thresholds)

    def eval(self) -> float:
        """Return the area."""
        return area(self._counts)


__getattr__ = missing_names(__name__)
