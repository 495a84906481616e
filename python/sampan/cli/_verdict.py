"""A model's figures on held-out rows, beside those of the simplest baseline."""

import contextlib
import time
from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from sampan._graph.display import printable
from sampan.tasks._report import Errors, Report


@contextlib.contextmanager
def training(rows: int, held_out: int, unit: str = "rows") -> Iterator[None]:
    """Say what is about to be trained on, and then how long it took."""
    print(f"{rows:,} {unit} to learn from, {held_out:,} held out", flush=True)
    start = time.perf_counter()
    yield
    print(f"Trained in {time.perf_counter() - start:.1f} s")


def on_classes(expected: list[Any], predicted: list[Any], commonest: Any) -> None:
    """Print the report. Labels are classes, or sorted lists of them."""
    compare = Report.of_label_sets if isinstance(commonest, list) else Report.of_classes
    guesses = predicted, [commonest] * len(expected)
    report, baseline = (compare(expected, one) for one in guesses)
    right = np.array([[a == b for a, b in zip(expected, one, strict=True)] for one in guesses], int)
    always = f'always "{shown(commonest)}"'
    print(f"\n{report.format(3)}")
    print(f"Held-out accuracy: {right[0].mean():.1%} ({always}: {right[1].mean():.1%})")
    scores = (one["macro avg"]["f1-score"] for one in (report, baseline))
    print(f"Held-out macro F1: {next(scores):.3f} ({always}: {next(scores):.3f})")
    _judge("In accuracy", right[0] - right[1])


def on_quantities(expected: NDArray[Any], predicted: NDArray[Any], mean: float) -> None:
    """Print the errors."""
    errors, baseline = (Errors.of(expected, one) for one in (predicted, np.array(mean)))
    print(f"\n{errors}\n")
    print(f"Held-out RMSE: {errors['rmse']:.5g} (always {mean:.5g}: {baseline['rmse']:.5g})")
    _judge("In squared error", (expected - mean) ** 2 - (expected - predicted) ** 2)


def shown(label: Any) -> str:
    """Return a class, or a list of them, for a terminal."""
    return printable("|".join(map(str, label)) if isinstance(label, list) else label)


def _judge(measure: str, gains: NDArray[Any]) -> None:
    if gains.mean() <= 0:
        print(f"{measure}, the model is no better than that baseline.")
    elif len(gains) < 2 or gains.mean() < 2 * gains.std(ddof=1) / len(gains) ** 0.5:
        print(
            f"{measure}, the model may be no better than that baseline: on {len(gains):,} rows, "
            "its lead could be chance."
        )
