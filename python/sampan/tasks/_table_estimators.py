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
from sampan._formats.stored_json import need, output_size, typed
from sampan._graph.names import scope
from sampan._model import Model
from sampan._runtime import flags
from sampan.tasks import _cells, _dates, _ensemble, _features
from sampan.tasks._classifier import Classifier
from sampan.tasks._ensemble import Ensemble
from sampan.tasks._estimator import Estimator, Kind, Record
from sampan.tasks._features import Features
from sampan.tasks._labels import rows_at_once
from sampan.tasks._report import Errors
from sampan.tasks._samples import Columns, InMemory, OnDisk, Samples, joined
from sampan.tasks._table_file import TableFile, reader_options_explained
from sampan.tasks._table_labels import Classes, Quantities
from sampan.tasks._table_networks import ONLINE_RATE, CompactLinear, Deep, Linear, adagrad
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
    decimal: str | None
    date_order: str | None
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
        features = fit.features.reading(self.decimal, self.date_order)
        blocks = _encoded(self._blocks(table, y, fit), features, fit.labels)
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
        for name, accepted in ("decimal", (".", ",")), ("date_order", _dates.ORDERS):
            if (given := getattr(self, name)) not in (None, *accepted):
                raise ArgumentValueError(
                    f"{self._who}: {name} is {show(given)}, but must be one of {accepted}"
                )
        if isinstance(labels, Quantities):
            labels.decimal = self.decimal
        sample, total = self._survey(blocks, labels, np.random.default_rng(settings.seed))
        loss = labels.loss(getattr(self, "class_weight", None))
        kinds = _features.stated_kinds(self._who, sample.column_names, self.text, self.categorical)
        features = Features.of_sample(
            self._who, sample, kinds, total, len(loss.baseline), self.decimal, self.date_order
        )
        is_large = is_streamed and len(sample) < total
        used = np.zeros(features.buckets, bool)
        encoded = _marking(used, _encoded(blocks, features, labels))
        with _stored(encoded, is_large, settings.seed) as samples:
            if len(samples) != total:
                raise DataError(
                    f"{self._who}: the table had {total:,} rows, and then {len(samples):,}; it "
                    "must give the same rows each time that it is read"
                )
            members = [CompactLinear(features, used), Deep(features)]
            ensemble, model = _ensemble.fit(members, samples, loss, settings)
        self._fit, self._session = _Fit(features, labels, ensemble, model), None

    def _survey(self, blocks: _Blocks, labels: Any, random: np.random.Generator) -> tuple[Any, int]:
        """Count the labels. Return a uniform sample of the rows, and the number of all."""
        parts: list[Any] = []
        share, total, size = 1.0, 0, 0
        for columns, y in blocks():
            if columns:
                _cells.check_width(self._who, len(columns))
            table = _cells.table_of(self._who, columns)
            with _naming_rows(total):
                count = labels.add(y)
            _need_label_for_each(self._who, len(table) if columns else count, count)
            total += count
            parts.append(table if share == 1 else table.filter(random.random(len(table)) < share))
            size += parts[-1].nbytes
            while size > SAMPLE_BYTES and sum(map(len, parts)) > 1000:
                parts, share = [p.filter(random.random(len(p)) < 0.5) for p in parts], share / 2
                size = sum(one.nbytes for one in parts)
        if not total:
            raise DataError(f"{self._who}: the table has no rows")
        return _cells.concatenated(self._who, parts), total

    def _blocks(self, table: Any, y: Any, fit: _Fit | None = None) -> _Blocks:
        if _is_streamed(table) and not isinstance(y, str):
            raise wrong_type(self._who, "y", y, "the name of a column, to go with a file")
        source = table
        if isinstance(table, str | os.PathLike):
            table = self._file(table, y, fit)
        if not callable(table):
            table = _cells.columns_of(self._who, table)
        if isinstance(y, Iterator):
            y = list(y)

        def blocks() -> Iterator[tuple[dict[str, Any], Any]]:
            with reader_options_explained(source):
                for part in table() if callable(table) else [table]:
                    columns = _cells.columns_of(self._who, part)
                    if isinstance(y, str):
                        labels = columns.pop(*_features.find(self._who, [y], list(columns)))
                        yield columns, _cells.with_gaps(labels)
                    else:
                        yield columns, y

        return blocks

    def _file(self, path: Any, label: str, fit: _Fit | None) -> TableFile:
        """After training, the model decides the kinds, which a few rows may not show."""
        if fit is None:
            stated = (one for one in (self.text, self.categorical) if one is not None)
            verbatim = [str(name) for names in stated for name in np.atleast_1d(names)]
            with reader_options_explained(path):
                return TableFile(path, label, None, verbatim, decimal=self.decimal)
        inputs, classes = list(self.input_columns_), getattr(fit.labels, "classes", None)
        is_guessed = classes is None or not (fit.multi_label or isinstance(classes[0], str))
        verbatim = inputs + [label] * (not is_guessed)
        with reader_options_explained(path):
            file = TableFile(path, label, inputs, verbatim, decimal=self.decimal)
        file.kinds |= dict.fromkeys(
            _features.find(self._who, list(fit.features.file_types()), file.names), "number"
        )
        if classes and fit.multi_label and isinstance(classes[0], str):
            file.kinds[file.names[-1]] = "list"
        return file

    def _labelled(self, table: Any, y: Any) -> tuple[Any, Any]:
        """Return the table, and `y` or the column that it names."""
        if not isinstance(y, str):
            return table, y
        if isinstance(table, str | os.PathLike):
            table = self._file(table, y, self._fitted())
        blocks = self._blocks(table, y)()
        return table, [label for _, labels in blocks for label in items_of(self._who, "y", labels)]

    def _rows_of(self, path: Any, **options: Any) -> Any:
        """Return a reader of a file's inputs, with a row for each of its rows."""
        names, types = list(self.input_columns_), self._fitted().features.file_types()
        options |= {"missing": None, "decimal": self.decimal, "blank_rows": True}
        return reader.table(path, names, types, batch_size=8192, **options)

    def _outputs(self, table: Any, most_rows: int) -> Iterator[NDArray[Any]]:
        fit: _Fit = self._fitted()
        features = fit.features.reading(self.decimal, self.date_order)
        with reader_options_explained(table):
            if isinstance(table, str | os.PathLike):
                table = self._rows_of(table)
            for part in table() if callable(table) else [table]:
                for block in features.blocks(features.select(part), most_rows):
                    yield fit.model.predict(fit.ensemble.feed(block))

    def _export(self) -> tuple[Model, Record]:
        features, labels, ensemble, model = self._fitted()
        state = {"features": dataclasses.asdict(features), "labels": dataclasses.asdict(labels)}
        return model, state | {"weights": ensemble.weights, "bias": ensemble.bias}

    def _restore(self, model: Model, state: Record, title: str) -> _Fit:
        features, labels = typed(state["features"], Features), typed(state["labels"], self._labels)
        weights, bias = (typed(state[key], list[float]) for key in ("weights", "bias"))
        typed([self.decimal, self.date_order], list[str | None])
        classes = typed(getattr(labels, "classes", []), list[str | int | bool])
        outputs = len(classes) if isinstance(labels, Classes) else 1
        need(outputs == len(bias) == output_size(model._network.description), "labels")
        need(
            features.buckets == model._network.layers["hashed"]["size"]
            and 0 < len(features.columns) == len({one.name for one in features.columns})
            and all(len(one.quantiles) == len(one.ranks) > 0 for one in features.columns),
            "features",
        )
        ensemble = Ensemble([Linear(features), Deep(features)], weights, bias)
        return _Fit(features, labels, ensemble, model)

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
        decimal: "." or ",", for data that leaves open what `1,234` means.
        date_order: "dmy", "mdy" or "ymd", for data that leaves open what `01/02/2024` means.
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
        decimal: str | None = None,
        date_order: str | None = None,
    ) -> None:
        self.text, self.categorical, self.class_weight = text, categorical, class_weight
        self.epochs, self.batch_size = epochs, batch_size
        self.validation, self.seed = validation, seed
        self.decimal, self.date_order = decimal, date_order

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
        return super()._compared(*self._labelled(inputs, labels))

    def _logits(self, inputs: Any, most_rows: int) -> Iterator[NDArray[Any]]:
        return self._outputs(inputs, most_rows)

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
        decimal: str | None = None,
        date_order: str | None = None,
    ) -> None:
        self.text, self.categorical = text, categorical
        self.epochs, self.batch_size = epochs, batch_size
        self.validation, self.seed = validation, seed
        self.decimal, self.date_order = decimal, date_order

    def predict(self, table: Any) -> NDArray[np.float64]:
        """Return a number for each row."""
        labels: Quantities = self._fitted().labels
        outputs = np.vstack([np.zeros((0, 1)), *self._outputs(table, rows_at_once(1))])
        return np.asarray(outputs[:, 0] * labels.scale + labels.mean, np.float64)

    def score(self, table: Any, y: Any) -> float:
        """Return R², which is 1 for exact predictions and 0 for always giving the mean of `y`."""
        return self.report(table, y)["r2"]

    def report(self, table: Any, y: Any) -> Errors:
        """Return the 'rmse', the 'mae' and the 'r2', as a dict that prints as a table."""
        table, y = self._labelled(table, y)
        expected = self._fitted().labels.column(y)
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


def _marking(used: NDArray[np.bool_], blocks: Iterable[Columns]) -> Iterator[Columns]:
    """Yield the blocks, and mark their buckets in `used`."""
    for block in blocks:
        used[block["hashed"].values[:, 0].astype(np.int32)] = True
        yield block


@contextlib.contextmanager
def _stored(blocks: Iterable[Columns], on_disk: bool, seed: int) -> Iterator[Samples]:
    """Give the rows to train on. They are all read first, so a bad one changes nothing."""
    if not on_disk:
        yield InMemory(joined(list(blocks) or [{"labels": np.zeros(0)}]))
        return
    with tempfile.TemporaryFile() as file:
        yield OnDisk.write(file, blocks, seed)
