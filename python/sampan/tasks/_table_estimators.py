"""`TableClassifier` and `TableRegressor`."""

import contextlib
import dataclasses
import os
import tempfile
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple, TypeVar

import numpy as np
from numpy.typing import NDArray

from sampan import reader
from sampan._base.checks import show, wrong_type
from sampan._errors import ArgumentValueError, DataError
from sampan._feed.columns import items_of
from sampan._graph.names import scope
from sampan._model import Model
from sampan._runtime import flags
from sampan.tasks import _cells, _ensemble, _features
from sampan.tasks._classifier import Classifier
from sampan.tasks._ensemble import Ensemble
from sampan.tasks._estimator import Estimator, Kind, Record
from sampan.tasks._features import Column, Features
from sampan.tasks._report import Errors
from sampan.tasks._samples import Columns, InMemory, OnDisk, Samples, joined
from sampan.tasks._table_file import TableFile
from sampan.tasks._table_labels import Classes, Quantities
from sampan.tasks._table_networks import ONLINE_RATE, Deep, Linear, adagrad
from sampan.trainer import SGD

SAMPLE_BYTES = 32 << 20  # of the rows that scales are taken from. A larger file trains from disk

_Self = TypeVar("_Self", bound="_TableEstimator")
_Blocks = Callable[[], Iterator[tuple[dict[str, Any], Any]]]  # gives columns, and their labels
_KINDS: dict[str, Kind] = {"date": "category"}


class _Fit(NamedTuple):
    features: Features
    labels: Any  # `Classes` or `Quantities`
    ensemble: Ensemble
    model: Model

    @property
    def classes(self) -> list[Any]:
        return self.labels.classes  # type: ignore[no-any-return]

    @property
    def multi_label(self) -> bool:
        return bool(self.labels.multi_label)


class _TableEstimator(Estimator):
    """An ensemble of a linear and a deep network over the same features."""

    text: Sequence[str] | None
    categorical: Sequence[str] | None
    _labels: type[Classes] | type[Quantities]
    _session: Any = None  # of `partial_fit`: its trainer, the values, the output and a generator

    def fit(self: _Self, table: Any, y: Any) -> _Self:
        """Train afresh, and return self.

        Args:
            table: A pandas, Polars or Arrow table, a matrix, a dict of columns or a list of rows.
                Or the path of a file, or a function that yields tables, of any size.
            y: A value for each row, or the name of the column that has them.
        """
        self._train(self._blocks(table, y), self._labels(self._who), _is_streamed(table))
        return self

    def partial_fit(self: _Self, table: Any, y: Any) -> _Self:
        """Go on training with new rows, for one epoch unless `epochs` is set, and return self.

        The first call is `fit`, so its rows fix the columns and their scales.
        """
        if self._fit is None:
            return self.fit(table, y)
        fit, settings = self._fit, self._settings()
        loss = fit.labels.loss(getattr(self, "class_weight", None))
        if self._session is None:
            with scope(), flags.seeded(settings.seed):
                values, outputs = fit.model.parameters, fit.ensemble.outputs()
                trainer = SGD(loss.cost(outputs), values, adagrad(fit.features, ONLINE_RATE))
            self._session = trainer, values, outputs, np.random.default_rng(settings.seed)
        trainer, values, outputs, random = self._session
        blocks = _encoded(self._blocks(table, y, self.input_columns_), fit.features, fit.labels)
        with _stored(blocks, _is_streamed(table), settings.seed) as samples:
            for _ in range(settings.epochs or 1):
                for batch in samples.batches(settings.batch_size or 32, random):
                    targets = loss.column(batch["labels"])
                    trainer.step(fit.ensemble.feed(batch) | {"targets": targets})
        self._fit = fit._replace(model=Model(outputs, values))
        return self

    @property
    def input_columns_(self) -> dict[str, Kind]:
        """The columns of an input row, each a 'text', a 'number', a 'category' or a 'list'."""
        return {one.name: _KINDS.get(one.kind, one.kind) for one in self._fitted().features.columns}

    def __getstate__(self) -> Record:
        return {name: value for name, value in vars(self).items() if name != "_session"}

    def _train(self, blocks: _Blocks, labels: Any, is_streamed: bool) -> None:
        settings = self._settings()
        sample, total = self._survey(blocks, labels, np.random.default_rng(settings.seed))
        loss = labels.loss(getattr(self, "class_weight", None))
        kinds = _features.stated_kinds(self._who, sample.column_names, self.text, self.categorical)
        features = Features.of_sample(self._who, sample, kinds, total, len(loss.baseline))
        is_large = is_streamed and len(sample) < total
        with _stored(_encoded(blocks, features, labels), is_large, settings.seed) as samples:
            if len(samples) != total:
                raise DataError(
                    f"{self._who}: the table had {total:,} rows, and then {len(samples):,}; it "
                    "must give the same rows each time that it is read"
                )
            members = [Linear(features), Deep(features)]
            ensemble, model = _ensemble.fit(members, samples, loss, settings)
        self._fit, self._session = _Fit(features, labels, ensemble, model), None

    def _survey(self, blocks: _Blocks, labels: Any, random: np.random.Generator) -> tuple[Any, int]:
        """Count the labels. Return a uniform sample of the rows, and the number of all."""
        parts, share, total = [], 1.0, 0
        for columns, y in blocks():
            table = _cells.table_of(self._who, columns)
            with _naming_rows(total):
                count = labels.add(y)
            _need_label_for_each(self._who, len(table) if columns else count, count)
            total += count
            parts.append(table if share == 1 else table.filter(random.random(len(table)) < share))
            while sum(one.nbytes for one in parts) > SAMPLE_BYTES and sum(map(len, parts)) > 1000:
                parts, share = [p.filter(random.random(len(p)) < 0.5) for p in parts], share / 2
        if not total:
            raise DataError(f"{self._who}: the table has no rows")
        return _cells.concatenated(self._who, parts), total

    def _blocks(self, table: Any, y: Any, known: Mapping[str, Kind] | None = None) -> _Blocks:
        if _is_streamed(table) and not isinstance(y, str):
            raise wrong_type(self._who, "y", y, "the name of a column, to go with a file")
        if isinstance(table, str | os.PathLike):
            stated = [
                np.atleast_1d(one) for one in (self.text, self.categorical) if one is not None
            ]
            verbatim, inputs = [str(name) for names in stated for name in names], None
            if known is not None:
                inputs, verbatim = list(known), [name for name in known if known[name] != "number"]
            table = TableFile(table, y, inputs, verbatim)
        if not callable(table):
            table = _cells.columns_of(self._who, table)
        if isinstance(y, Iterator):
            y = list(y)

        def blocks() -> Iterator[tuple[dict[str, Any], Any]]:
            for part in table() if callable(table) else [table]:
                columns = _cells.columns_of(self._who, part)
                if isinstance(y, str):
                    labels = columns.pop(*_features.find(self._who, [y], list(columns)))
                    yield columns, _cells.with_gaps(labels)
                else:
                    yield columns, y

        return blocks

    def _labels_of(self, table: Any, y: Any) -> Any:
        """Return `y`, or the column that it names."""
        if not isinstance(y, str):
            return y
        blocks = self._blocks(table, y, {})()
        return [label for _, labels in blocks for label in items_of(self._who, "y", labels)]

    def _outputs(self, table: Any) -> NDArray[Any]:
        fit: _Fit = self._fitted()
        if isinstance(table, str | os.PathLike):
            types = {name: float for name, kind in self.input_columns_.items() if kind == "number"}
            names = list(self.input_columns_)
            table = reader.table(table, names, types, missing=None, batch_size=8192)
        outputs = [
            fit.model.predict(fit.ensemble.feed(block))
            for part in (table() if callable(table) else [table])
            for block in fit.features.blocks(fit.features.select(part))
        ]
        return np.vstack([np.zeros((0, len(fit.ensemble.bias)), np.float32), *outputs])

    def _export(self) -> tuple[Model, Record]:
        features, labels, ensemble, model = self._fitted()
        state = {"features": dataclasses.asdict(features), "labels": dataclasses.asdict(labels)}
        return model, state | {"weights": ensemble.weights, "bias": ensemble.bias}

    def _restore(self, model: Model, state: Record, title: str) -> _Fit:
        columns = [Column(**column) for column in state["features"]["columns"]]
        features = Features(**state["features"] | {"columns": columns})
        ensemble = Ensemble([Linear(features), Deep(features)], state["weights"], state["bias"])
        return _Fit(features, self._labels(**state["labels"]), ensemble, model)

    def _saved_params(self) -> Record:
        params = super()._saved_params()
        for name in "text", "categorical":  # which may be a data frame's index
            if np.ndim(params[name]):
                params[name] = list(params[name])
        return params


class TableClassifier(_TableEstimator, Classifier):
    """Classifies the rows of a table. With a list of labels for each row, it is multi-label.

    Numbers and dates are scaled, and may have gaps. Strings, and lists of them, are hashed, so
    values that training never saw are accepted.

    Args:
        text: The columns of free text, which are split into words.
        categorical: The columns whose numbers are codes, not quantities.
        class_weight: 'balanced', or a dict from class to the weight of its rows in the loss.
        epochs: The most epochs. By default from 3 to 200, by the number of rows.
        batch_size: By default from 32 to 512, by the number of rows.
        validation: The fraction of the rows that is held out to stop early and to weigh the two
            networks. With 0, all rows are trained on for exactly `epochs`.
        seed: Decides the held-out rows, the order of the others and the initial weights.
    """

    __module__ = "sampan.tasks"
    _labels, _samples = Classes, "rows"

    def __init__(
        self,
        text: Sequence[str] | None = None,
        categorical: Sequence[str] | None = None,
        class_weight: str | Mapping[Any, float] | None = None,
        epochs: int | None = None,
        batch_size: int | None = None,
        validation: float = 0.1,
        seed: int = 1,
    ) -> None:
        self.text, self.categorical, self.class_weight = text, categorical, class_weight
        self.epochs, self.batch_size = epochs, batch_size
        self.validation, self.seed = validation, seed

    def partial_fit(self, table: Any, y: Any, classes: Any = None) -> "TableClassifier":
        """Go on training with new rows, for one epoch unless `epochs` is set, and return self.

        The first call is `fit`, so its rows fix the columns and their scales. If they lack some
        classes, `classes` must list all.
        """
        if classes is None:
            return super().partial_fit(table, y)
        labels = Classes(self._who)
        labels.add(classes)
        if self._fit is None:
            labels.counts, labels.total = [0] * len(labels.classes), 0
            self._train(self._blocks(table, y), labels, _is_streamed(table))
            return self
        if labels.classes != self._fit.classes:
            raise DataError(
                f"{self._who}: classes is {show(labels.classes)}, but it was trained on "
                + show(self._fit.classes)
            )
        return super().partial_fit(table, y)

    def _compared(self, inputs: Any, labels: Iterable[Any]) -> tuple[list[Any], list[Any]]:
        return super()._compared(inputs, self._labels_of(inputs, labels))

    def _logits(self, inputs: Any) -> NDArray[Any]:
        return self._outputs(inputs)

    def _records(self, columns: Mapping[str, Any], top: int | None) -> list[Record]:
        return self._ranked(columns, top)


class TableRegressor(_TableEstimator):
    """Predicts a number for each row of a table, with the least squared error.

    It takes the tables and the arguments of `TableClassifier`, except for `class_weight`.
    """

    __module__ = "sampan.tasks"
    _labels, _estimator_type = Quantities, "regressor"

    def __init__(
        self,
        text: Sequence[str] | None = None,
        categorical: Sequence[str] | None = None,
        epochs: int | None = None,
        batch_size: int | None = None,
        validation: float = 0.1,
        seed: int = 1,
    ) -> None:
        self.text, self.categorical = text, categorical
        self.epochs, self.batch_size = epochs, batch_size
        self.validation, self.seed = validation, seed

    def predict(self, table: Any) -> NDArray[np.float64]:
        """Return a number for each row."""
        labels: Quantities = self._fitted().labels
        return self._outputs(table)[:, 0].astype(np.float64) * labels.scale + labels.mean

    def score(self, table: Any, y: Any) -> float:
        """Return R², which is 1 for exact predictions and 0 for always giving the mean of `y`."""
        return self.report(table, y)["r2"]

    def report(self, table: Any, y: Any) -> Errors:
        """Return the 'rmse', the 'mae' and the 'r2', as a dict that prints as a table."""
        expected = self._fitted().labels.column(self._labels_of(table, y))
        predicted = self.predict(table)
        _need_label_for_each(self._who, len(predicted), len(expected))
        if not len(expected):
            raise DataError(f"{self._who}: there are no rows to score")
        return Errors.of(expected, predicted)

    def _records(self, columns: Mapping[str, Any], top: int | None) -> list[Record]:
        if top is not None:
            raise ArgumentValueError(f"{self._who}: top is for classes, but this gives a number")
        return [{"value": value} for value in self.predict(columns).tolist()]


def _is_streamed(table: Any) -> bool:
    return isinstance(table, str | os.PathLike) or callable(table)


def _need_label_for_each(who: str, rows: int, labels: int) -> None:
    if rows != labels:
        raise DataError(f"{who}: there are {rows} rows, but {labels} labels")


@contextlib.contextmanager
def _naming_rows(first: int) -> Iterator[None]:
    try:
        yield
    except DataError as error:
        raise DataError(f"{error} (counted from row {first:,})" if first else str(error)) from None


def _encoded(blocks: _Blocks, features: Features, labels: Any) -> Iterator[Columns]:
    for columns, y in blocks():
        table, column, start = features.select(columns), labels.column(y), 0
        _need_label_for_each(features.who, len(table), len(column))
        for block in features.blocks(table):
            yield block | {"labels": column[start : (start := start + len(block["numbers"]))]}


@contextlib.contextmanager
def _stored(blocks: Iterable[Columns], on_disk: bool, seed: int) -> Iterator[Samples]:
    """Give the rows to train on. They are all read first, so a bad one changes nothing."""
    if not on_disk:
        yield InMemory(joined(list(blocks) or [{"labels": np.zeros(0)}]))
        return
    with tempfile.TemporaryFile() as file:
        yield OnDisk.write(file, blocks, seed)
