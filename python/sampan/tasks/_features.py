"""How the columns of a table become a network's inputs."""

import contextlib
import dataclasses
import math
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from sampan._base import hashing
from sampan._base.checks import show
from sampan._errors import ArgumentValueError, DataError, warn_once
from sampan._feed import arrow
from sampan._feed.ragged import Ragged
from sampan.reader import _columns
from sampan.tasks import _amounts, _cells, _dates, _ngrams
from sampan.tasks._samples import Columns, joined

QUANTILES = 32
MOST_WEIGHTS = 1 << 24  # in the hashed table
MOST_FREQUENT = 10_000  # values with a vector of their own
LEAST_FREQUENT_COUNT = 5
TEXT_NORM = 4.0  # a text says as much as several categories

_BLOCK_CELLS = 1 << 20


@dataclasses.dataclass
class Column:
    """One input. The fields from `mean` to `style` are for numbers and dates."""

    name: str
    kind: str  # "number", "date", "category", "list" or "text"
    mean: float = 0.0
    deviation: float = 1.0
    quantiles: list[float] = dataclasses.field(default_factory=lambda: [0.0])  # all different
    ranks: list[float] = dataclasses.field(default_factory=lambda: [0.0])  # of those, from -1 to 1
    edges: list[float] = dataclasses.field(default_factory=list)  # between its bins
    unit: str | None = None  # of numbers that came as strings; it may be empty
    style: str | None = None  # their decimal mark, or the order of a date's parts
    keeps_zeros: bool = True  # whether the category "007" differs from "7"

    @property
    def is_numeric(self) -> bool:
        """Whether it has a place among the dense inputs."""
        return self.kind in ("number", "date")

    def values(self, cells: Any) -> NDArray[np.float64]:
        """Return the numbers, with NaN for a gap."""
        if self.kind == "date":
            return _cells.seconds(cells, self.style)
        if self.unit is None and not (self.style and arrow.is_text(cells)):
            return _cells.numbers(cells)
        return _cells.amounts(cells, self.unit or "", self.style)

    def recognize(self, who: str, strings: Any, decimal: str | None, order: str | None) -> None:
        """Become numbers or dates, if the strings are those. As categories they teach little."""
        texts = _cells.different(strings)
        head = texts[: _amounts.JUDGED]
        if self.kind == "category" and _amounts.are_most(sum(map(_dates.is_date, head)), len(head)):
            self.kind, self.style = "date", order or _dates.order_of(texts)
        elif (unit := _amounts.unit_of(texts)) is not None:
            filled = filter(None, strings.unique().to_pylist())
            if self.kind == "category" and all(map(str.isdecimal, filled)):
                warn_once(
                    f"{who}: the column {self.name!r} holds digits as strings, so they are taken "
                    "for codes. Give quantities as numbers, or name the column in categorical="
                )
                return
            self.kind, self.unit = "number", unit
            self.style = decimal or _amounts.mark_of(texts, unit)

    def measure(self, cells: Any) -> None:
        """Take the scale and the bins from a sample."""
        values = self.values(cells)
        if not len(values := np.sort(values[np.isfinite(values)])):
            return
        largest = np.abs(values).max() or 1.0  # squares must not overflow
        self.mean = float(np.mean(values / largest) * largest)
        self.deviation = float(np.std(values / largest) * largest) or 1.0
        quantiles = _quantiles(values, QUANTILES)
        places = np.searchsorted(values, quantiles) + np.searchsorted(values, quantiles, "right")
        self.quantiles, self.ranks = quantiles.tolist(), (places / len(values) - 1).tolist()
        bins = int(np.clip(math.sqrt(len(values)) / 4, 2, QUANTILES))
        self.edges = _quantiles(values, bins)[:-1].tolist() if len(quantiles) > 2 else []

    def judge_zeros(self, cells: Any) -> None:
        """Ignore leading zeros, which spreadsheets drop, unless they tell categories apart."""
        items = _cells.lists(cells).flatten() if self.kind == "list" else cells
        self.keeps_zeros = _cells.differ_in_zeros(items)

    def dense(self, values: NDArray[np.float64]) -> list[NDArray[Any]]:
        """Return the standard score, the rank, which no outlier distorts, and a flag for a gap."""
        low, high, is_gap = self.quantiles[0], self.quantiles[-1], np.isnan(values)
        bounded = np.clip(values, low - (high - low), high + (high - low))
        scores = np.clip((bounded - self.mean) / self.deviation, -20, 20)
        ranks = np.interp(values, self.quantiles, self.ranks)
        return [np.where(is_gap, 0, scores), np.where(is_gap, 0, ranks), is_gap]


@dataclasses.dataclass
class Features:
    """Gives "numbers", and "hashed": pairs of a row in a table of `buckets` rows and a value.

    `frequent` are the buckets that were common in training, in rising order.
    """

    who: str
    columns: list[Column]
    buckets: int = 1 << 22
    frequent: list[int] = dataclasses.field(default_factory=list)

    @classmethod
    def of_sample(
        cls,
        who: str,
        sample: Any,
        kinds: dict[str, str],
        total: int,
        outputs: int,
        decimal: str | None = None,
        date_order: str | None = None,
    ) -> "Features":
        """Fit to some of a table's `total` rows. `kinds` has those that the user has stated."""
        _cells.check_width(who, sample.num_columns)
        columns = [Column(one.name, _kind(who, one, kinds.get(one.name))) for one in sample.schema]
        for column in (one for one in columns if one.name not in kinds):
            if arrow.is_text(sample[column.name]):
                column.recognize(who, sample[column.name], decimal, date_order)
        for column in filter(lambda one: one.is_numeric, columns):
            try:
                column.measure(sample[column.name])
            except ValueError as error:
                raise DataError(
                    f"{who}: in the column {column.name!r}, {error}; correct it, or name the "
                    "column in categorical="
                ) from None
        for column in (one for one in columns if one.kind in ("category", "list")):
            with contextlib.suppress(ValueError):  # encoding them names the column and the cell
                column.judge_zeros(sample[column.name])
        features = cls(who, columns)
        ids = [block["hashed"].values[:, 0].astype(np.int32) for block in features.blocks(sample)]
        counts = np.bincount(np.concatenate(ids), minlength=features.buckets)
        # Values seen once tell how many more the other rows hold. Few must share a bucket.
        expected = np.count_nonzero(counts) + np.sum(counts == 1) * (total / len(sample) - 1)
        most = max(min(features.buckets, MOST_WEIGHTS // outputs), 1 << 12)
        features.buckets = 1 << int(math.log2(min(max(32 * expected, 1 << 17), most)))
        counts = counts.reshape(-1, features.buckets).sum(axis=0)
        common = np.flatnonzero(counts >= LEAST_FREQUENT_COUNT)
        common = common[np.argsort(-counts[common], kind="stable")[:MOST_FREQUENT]]
        features.frequent = np.sort(common).tolist()
        return features

    @property
    def width(self) -> int:
        """That of "numbers"."""
        return max(3 * sum(column.is_numeric for column in self.columns), 1)

    def reading(self, decimal: str | None, date_order: str | None) -> "Features":
        """Return features that read amounts and dates in these styles, where they are given."""
        styles = {"number": decimal, "date": date_order}
        columns = [
            dataclasses.replace(one, style=style) if (style := styles.get(one.kind)) else one
            for one in self.columns
        ]
        return dataclasses.replace(self, columns=columns)

    def file_types(self) -> dict[str, type]:
        """Return the `types` with which `reader.table` must read the columns."""
        plain = (one for one in self.columns if one.kind == "number" and one.unit is None)
        return {one.name: float for one in plain}

    def select(self, table: Any) -> Any:
        """Return the inputs among a table's columns, as an Arrow table."""
        given, names = _cells.columns_of(self.who, table), [one.name for one in self.columns]
        if not given and isinstance(table, list):
            given = {name: [] for name in names}
        has_no_names = _are_positions(list(given))
        if has_no_names != _are_positions(names) and len(given) == len(names):
            given = dict(zip(names, given.values(), strict=True))
        elif has_no_names and len(given) != len(names):
            raise DataError(
                f"{self.who}: the table has {len(given)} columns, but it was trained on "
                f"{len(names)}: {_columns.shown(*names)}"
            )
        found = find(self.who, names, list(given))
        chosen = {a: given[b] for a, b in zip(names, found, strict=True)}
        for name in (one.name for one in self.columns if one.style == ","):
            chosen[name] = _without_doubt(chosen[name])
        return _cells.table_of(self.who, chosen)

    def blocks(self, table: Any, most_rows: int = _BLOCK_CELLS) -> Iterator[Columns]:
        """Encode an Arrow table of the inputs, in at least one block of rows."""
        size = min(_BLOCK_CELLS // len(self.columns), most_rows)
        size = max(min(size, len(table) * (8 << 20) // max(table.nbytes, 1)), 1)
        for start in range(0, max(len(table), 1), size):
            yield self._encode(table.slice(start, size))

    def _encode(self, table: Any) -> Columns:
        dense, single, several = [], [], []
        for salt, column in enumerate(self.columns, 1):
            cells = table.column(salt - 1)
            try:
                if column.is_numeric:
                    dense += column.dense(values := column.values(cells))
                    if column.edges:
                        bins = np.searchsorted(column.edges, values) + np.isnan(values)
                        single.append(self._ids(bins, salt))
                elif column.kind == "category":
                    single.append(self._ids(_cells.categories(cells, column.keeps_zeros), salt))
                else:
                    hashes, norm = _items(column, cells)
                    values = np.repeat(norm / np.sqrt(hashes.lengths.clip(1)), hashes.lengths)
                    several.append((hashes.lengths, self._ids(hashes.values, salt), values))
            except ValueError as error:
                raise DataError(f"{self.who}: in the column {column.name!r}, {error}") from None
        ids = np.array(single, np.float32).T.reshape(-1)
        parts = [(np.full(len(table), len(single)), ids, np.ones(len(ids))), *several]
        offsets = np.append(0, np.cumsum(sum(lengths for lengths, _, _ in parts)))
        entries, filled = np.empty((offsets[-1], 2), np.float32), offsets[:-1].copy()
        for lengths, ids, values in parts:
            places = np.repeat(filled - np.cumsum(lengths) + lengths, lengths) + np.arange(len(ids))
            entries[places, 0], entries[places, 1] = ids, values
            filled += lengths
        numbers = np.array(dense or [np.zeros(len(table))], np.float32).T
        return {"numbers": np.ascontiguousarray(numbers), "hashed": Ragged(entries, [offsets])}

    def _ids(self, hashes: NDArray[Any], salt: int) -> NDArray[Any]:
        return hashing.mixed(hashes, salt) & np.uint64(self.buckets - 1)


def find(who: str, names: Sequence[Any], given: Sequence[str]) -> list[str]:
    """Return the column that each name means, whatever its letter case."""
    found = _columns.matches(map(str, names), given)
    for name, positions in zip(names, found, strict=True):
        if len(positions) != 1:
            problem = "several columns that could be" if positions else "no column"
            raise DataError(
                f"{who}: the table has {problem} {name!r}; it has {_columns.shown(*given)}"
            )
    return [given[position] for (position,) in found]


def stated_kinds(who: str, given: Sequence[str], text: Any, categorical: Any) -> dict[str, str]:
    """Return the kind of each column that `text=` or `categorical=` names."""
    kinds: dict[str, str] = {}
    for option, kind, names in ("text", "text", text), ("categorical", "category", categorical):
        names = [] if names is None else [names] if np.ndim(names) == 0 else list(names)
        for name in find(f"{who}'s {option}=", names, given):
            if kinds.setdefault(name, kind) != kind:
                raise ArgumentValueError(f"{who}: {name!r} is in both text= and categorical=")
    return kinds


def _without_doubt(cells: Any) -> Any:
    """Beside strings, the float 1.234 would become a string too, and be read as 1234."""
    if not isinstance(cells, list) and str(getattr(cells, "dtype", "")) != "object":
        return cells
    return [f"{cell:.17e}" if isinstance(cell, float) else cell for cell in cells]


def _are_positions(names: list[str]) -> bool:
    return names == list(map(str, range(len(names))))


def _kind(who: str, field: Any, stated: str | None) -> str:
    types, kind = _cells.library().types, field.type
    if stated == "text":
        return stated
    if _cells.is_list(field):
        if stated or not (types.is_floating(kind.value_type) or kind.value_type.num_fields):
            return "list"
    elif stated or types.is_dictionary(kind):
        return "category"
    elif types.is_timestamp(kind) or types.is_date(kind):
        return "date"
    elif "string" in str(kind) and not kind.num_fields:
        return "number" if b"mixed" in (field.metadata or {}) else "category"
    elif types.is_null(kind):
        return "category"
    elif types.is_decimal(kind) or (types.is_primitive(kind) and not types.is_temporal(kind)):
        return "number"
    raise DataError(
        f"{who}: the column {field.name!r} has the type {show(str(kind))}, but must hold numbers, "
        "dates, strings, or lists of strings or integers"
    )


def _items(column: Column, cells: Any) -> tuple[Ragged, float]:
    """Return the hashes of each list or text, and the norm of its row of features."""
    if column.kind == "list":
        return _cells.listed_categories(cells, column.keeps_zeros), 1.0
    blocks = _ngrams.blocks(_cells.texts(cells).to_pylist())
    found = joined({"ngrams": _ngrams.encode(block, False)[1]} for block in blocks)["ngrams"]
    return Ragged(found.values[:, 0], found.offsets), TEXT_NORM


def _quantiles(ordered: NDArray[Any], count: int) -> NDArray[Any]:
    return np.unique(ordered[np.linspace(0, len(ordered) - 1, count + 1).round().astype(int)])
