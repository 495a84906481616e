"""Precision, recall and F1 for each class or span type, and which are taken for which."""

import copy
import functools
import html
from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from sampan._graph.display import Table, printable, table

MOST_CONFUSED = 40  # classes in the matrix that a notebook shows

_FIGURES = ("precision", "recall", "f1-score", "support")
_Row = tuple[float, float, float, int]


class Report(Mapping[str, Any]):
    """A table with the figures and the layout of scikit-learn's `classification_report`.

    It is also that function's dict, as in `report["macro avg"]["f1-score"]`. A ratio of 0 to 0
    counts as 0. A notebook shows the confusion matrix too.

    Attributes:
        labels: The classes or span types that were expected or predicted, in sorted order.
        confusion: The count of each pair of an expected and a predicted label. Where spans or sets
            of labels are compared, None stands for no counterpart.
    """

    __module__ = "sampan.tasks"

    def __init__(self, confusion: Counter[tuple[Any, Any]], samples: _Row | None = None) -> None:
        self.confusion = confusion
        self.labels: list[Any] = sorted({label for pair in confusion for label in pair} - {None})
        self._expected: Counter[Any] = Counter()
        predicted: Counter[Any] = Counter()
        for (truth, guess), count in confusion.items():
            self._expected[truth] += count
            predicted[guess] += count
        counts = np.array(
            [(confusion[one, one], predicted[one], self._expected[one]) for one in self.labels]
        ).reshape(-1, 3)
        figures, support = _ratios(counts), counts[:, 2]
        self._classes = [
            (str(label), (*row, count))
            for label, row, count in zip(
                self.labels, figures.tolist(), support.tolist(), strict=True
            )
        ]
        total = int(support.sum())
        averages = {
            "micro avg": _ratios(counts.sum(axis=0, keepdims=True))[0],
            "macro avg": figures.sum(axis=0) / max(len(figures), 1),
            "weighted avg": (figures * support[:, None]).sum(axis=0) / max(total, 1),
        }
        self._averages = {name: (*row.tolist(), total) for name, row in averages.items()}
        if samples is not None:
            self._averages["samples avg"] = samples
        self._has_accuracy = False

    @classmethod
    def of_classes(cls, expected: Iterable[Any], predicted: Iterable[Any]) -> "Report":
        """Compare one label for each sample."""
        report = cls(Counter(zip(expected, predicted, strict=True)))
        report._has_accuracy = True
        return report

    @classmethod
    def of_label_sets(
        cls, expected: Iterable[Collection[Any]], predicted: Iterable[Collection[Any]]
    ) -> "Report":
        """Compare a set of labels for each sample."""
        confusion: Counter[tuple[Any, Any]] = Counter()
        sizes = []
        for truth, guess in zip(map(set, expected), map(set, predicted), strict=True):
            confusion.update(
                (one if one in truth else None, one if one in guess else None)
                for one in truth | guess
            )
            sizes.append((len(truth & guess), len(guess), len(truth)))
        counts = np.array(sizes).reshape(-1, 3)
        precision, recall, f1 = (_ratios(counts).sum(axis=0) / max(len(counts), 1)).tolist()
        return cls(confusion, (precision, recall, f1, int(counts[:, 2].sum())))

    @classmethod
    def of_spans(
        cls,
        expected: Iterable[Iterable[Sequence[Any]]],
        predicted: Iterable[Iterable[Sequence[Any]]],
    ) -> "Report":
        """Compare each sample's `(start, end, label)`, as seqeval does: all three must agree."""
        confusion: Counter[tuple[Any, Any]] = Counter()
        for both in zip(expected, predicted, strict=True):
            truth, guess = ({(span[0], span[1]): span[2] for span in spans} for spans in both)
            confusion.update((truth.get(place), guess.get(place)) for place in truth | guess)
        return cls(confusion)

    def to_dict(self) -> dict[str, Any]:
        """Return what `classification_report(..., output_dict=True)` does."""
        return {
            name: row[2] if row[0] is None else dict(zip(_FIGURES, row, strict=True))
            for name, row in [*self._classes, *self._summary()]
        }

    def format(self, digits: int = 2) -> str:
        """Return the table as text, with so many digits."""
        blocks: list[list[tuple[str, ...]]] = [[("", *_FIGURES)], *self._cells(digits)]
        width = max(len(row[0]) for block in blocks for row in block)
        return "\n".join(
            "".join(
                f"{name:>{width}} " + "".join(f" {cell:>9}" for cell in cells) + "\n"
                for name, *cells in block
            )
            for block in blocks
        )

    def __getitem__(self, name: Any) -> Any:
        return copy.copy(self._rows[str(name)])

    def __iter__(self) -> Iterator[str]:
        return iter(self._rows)

    def __len__(self) -> int:
        return len(self._rows)

    def __repr__(self) -> str:
        return self.format()

    def _repr_html_(self) -> str:
        classes, summary = self._cells(3)
        figures = table([("", *_FIGURES), *classes, *summary], range(1, 5), "")
        return figures._repr_html_() + self._matrix()

    @functools.cached_property
    def _rows(self) -> dict[str, Any]:
        """Kept, or going through the rows would take time in the square of their number."""
        return self.to_dict()

    def _summary(self) -> list[tuple[str, Any]]:
        rows: list[tuple[str, Any]] = list(self._averages.items())
        if self._has_accuracy:  # with one label for each sample, all micro averages equal it
            rows[0] = "accuracy", (None, None, *rows[0][1][2:])
        return rows

    def _cells(self, digits: int) -> list[list[tuple[str, ...]]]:
        def cells(name: str, row: Any) -> tuple[str, ...]:
            ratios = ("" if value is None else f"{value:.{digits}f}" for value in row[:3])
            return printable(name), *ratios, str(row[3])

        return [[cells(*row) for row in rows] for rows in (self._classes, self._summary())]

    def _matrix(self) -> str:
        """Shade each count by its share of the row."""
        commonest = set(sorted(self.labels, key=lambda one: -self._expected[one])[:MOST_CONFUSED])
        shown = [label for label in self.labels if label in commonest]
        caption = "Rows are expected, and columns predicted."
        if len(shown) < len(self.labels):
            caption += f" These are the commonest {len(shown)} of {len(self.labels):,} classes."
        shown += [None] * (not self._has_accuracy)
        names = ["<i>none</i>" if one is None else html.escape(printable(one)) for one in shown]
        lines = ["<th></th>" + "".join(f"<th>{name}</th>" for name in names)]
        for truth, name in zip(shown, names, strict=True):
            counts = (self.confusion[truth, guess] for guess in shown)
            shade = 0.6 / max(self._expected[truth], 1)
            cells = (
                f'<td style="background:rgba(66,133,244,{shade * count:.2f})">{count:,}</td>'
                for count in counts
            )
            lines.append(f"<th>{name}</th>{''.join(cells)}")
        return f"<table><tr>{'</tr><tr>'.join(lines)}</tr></table><p>{caption}</p>"


class Errors(dict[str, float]):
    """A regressor's 'rmse', 'mae' and 'r2', as scikit-learn defines them."""

    @classmethod
    def of(cls, expected: NDArray[Any], predicted: NDArray[Any]) -> "Errors":
        """Compare a number for each sample."""
        squared, variance = float(np.mean((expected - predicted) ** 2)), float(expected.var())
        r2 = 1 - squared / variance if variance else float(not squared)
        return cls(rmse=squared**0.5, mae=float(np.abs(expected - predicted).mean()), r2=r2)

    def __repr__(self) -> str:
        return str(self._table()).rstrip()

    def _repr_html_(self) -> str:
        return self._table()._repr_html_()

    def _table(self) -> Table:
        return table([list(self), [f"{value:.5g}" for value in self.values()]], range(3), "")


def _ratios(counts: NDArray[Any]) -> NDArray[Any]:
    """Return precision, recall and F1, from rows of right, predicted and expected counts."""
    right, predicted, expected = counts.T
    totals = np.stack([predicted, expected, (predicted + expected) / 2], axis=1)
    ratios: NDArray[Any] = right[:, None] / np.where(totals, totals, 1)
    return ratios
