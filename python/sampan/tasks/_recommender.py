"""`Recommender`."""

import json
import math
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from sampan import attr, data_type, layer, op, optimizer, parameters, pooling
from sampan._base.checks import Checks, integer, show
from sampan._errors import DataError, warn_once
from sampan._feed.ragged import Ragged
from sampan._formats import model_file
from sampan._formats.stored_json import need, output_size
from sampan._graph.names import scope
from sampan._model import Model
from sampan._runtime import flags
from sampan.layer import Layer
from sampan.tasks._epochs import Batches, Rows, fit_best, rise_and_fall
from sampan.tasks._estimator import Estimator, Kind, Record, Settings
from sampan.tasks._interactions import Interactions, grouped, read_ids, read_pairs
from sampan.tasks._report import Report
from sampan.trainer import SGD

SIZE = 64
SAMPLED_HISTORY = 16  # items. A small sample regularises, as dropout does
LEARNING_RATE = 0.01
WEIGHT_DECAY = 0.3
LEAST_LAST_UPDATES = 200  # with nothing held out
VALIDATED = 4000  # held-out interactions
SCORES_AT_ONCE = 1 << 23
MOST_SAVED_BYTES = 100_000_000  # in a model file's header
SHRINKAGE = 10  # users; the similarity of an item with so many counts half

_WHO = "Recommender"


class _Fit(NamedTuple):
    model: Model  # from a history to a score for every item
    data: Interactions
    popularity: NDArray[Any]  # each item's number of users

    @classmethod
    def of(cls, model: Model, data: Interactions) -> "_Fit":
        return cls(model, data, np.bincount(data.histories.values, minlength=len(data.items)))


class Recommender(Estimator):
    """Recommends items from who has had which: bought, watched or clicked.

    A user is the mean of their items' vectors. A softmax over the items of a batch trains it to
    pick out another item of that user.

    Args:
        epochs: By default 20, with more for a small set and fewer for a very large one.
        batch_size: By default from 32 to 1,024 interactions, as there are more of them.
        validation: The fraction of the interactions that is held out, to stop early and to choose
            the best epoch's weights. Those are then trained on all interactions for a few epochs
            more. With 0, all are trained on for exactly `epochs`.
        seed: Decides the held-out interactions, the order of the others and the initial weights.
    """

    __module__ = "sampan.tasks"

    def __init__(
        self,
        epochs: int | None = None,
        batch_size: int | None = None,
        validation: float = 0.1,
        seed: int = 1,
    ) -> None:
        self.epochs, self.batch_size = epochs, batch_size
        self.validation, self.seed = validation, seed

    def fit(self, users: Iterable[Any], items: Iterable[Any]) -> "Recommender":
        """Train on the user and the item, strings or integers, of each interaction. Return self."""
        settings = self._settings()
        if settings.batch_size is not None:  # the other rows of a batch are the negatives
            integer(_WHO, "batch_size", settings.batch_size, 2)
        data = Interactions.of(_WHO, *read_pairs(_WHO, users, items))
        if len(data.items) < 2:
            raise DataError(
                f"{_WHO}: the only item is {show(data.items.ids[0])}, so there is no choice"
            )
        # The header holds the metadata as a string.
        if (size := len(json.dumps(model_file.to_json(_WHO, data.to_json())))) > MOST_SAVED_BYTES:
            warn_once(
                f"{_WHO}: the ids and the users' items take about {size:,} bytes, but a model file "
                f"holds {MOST_SAVED_BYTES:,}, so save will fail; use integers or shorter ids"
            )
        with scope(), flags.seeded(settings.seed):
            self._fit = _Fit.of(_train(data, settings), data)
        return self

    @property
    def input_columns_(self) -> dict[str, Kind]:
        """The one column of users."""
        self._fitted()
        return {"user": "category"}

    def recommend(
        self, users: Iterable[Any], k: int = 10, exclude_seen: bool = True
    ) -> list[list[Any]]:
        """Return the best `k` items for each user, best first, or as many as there are.

        A user who was not in `fit` gets the items that have the most users.
        """
        fit: _Fit = self._fitted()
        k = integer(_WHO, "k", k, 1)
        exclude_seen = Checks(_WHO).flag("exclude_seen", exclude_seen)
        numbers = fit.data.users.numbers(read_ids(_WHO, "user", users))
        known = fit.data.histories[numbers[numbers >= 0]]
        own = (
            self._best(row, k)
            for row in _scores(fit.model, known, len(fit.popularity), exclude_seen)
        )
        popular = self._best(fit.popularity, k) if len(known) < len(numbers) else []
        return [next(own) if number >= 0 else list(popular) for number in numbers.tolist()]

    def similar(self, items: Iterable[Any], k: int = 10) -> list[list[Any]]:
        """Return the `k` other items that are most like each item, by who has had them."""
        fit: _Fit = self._fitted()
        k = integer(_WHO, "k", k, 1)
        ids = read_ids(_WHO, "item", items)
        numbers = fit.data.items.numbers(ids)
        if (numbers < 0).any():
            raise DataError(f"{_WHO}: the item {show(ids[numbers.argmin()])} was not in fit")
        vectors = fit.model._value("history") + fit.model._value("items")[:, :SIZE]
        vectors = vectors / np.linalg.norm(vectors, axis=1, keepdims=True)
        trust = fit.popularity / (fit.popularity + SHRINKAGE)  # a rare item's vector is noisy
        found = []
        for number in numbers:
            scores = vectors @ vectors[number] * trust
            scores[number] = -np.inf
            found.append(self._best(scores, k))
        return found

    def report(self, users: Iterable[Any], items: Iterable[Any], k: int = 20) -> Report:
        """Compare each user's `k` recommendations with their items here, as sets of labels.

        It has a row for each item. The row 'samples avg' has the means over the users.
        """
        data: Interactions = self._fitted().data
        wanted = defaultdict(set)
        for user, item in zip(*read_pairs(_WHO, users, items), strict=True):
            wanted[data.users.key(user)].add(data.items.key(item))
        found = self.recommend(list(wanted), k)
        return Report.of_label_sets(wanted.values(), (list(map(str, own)) for own in found))

    def score(self, users: Iterable[Any], items: Iterable[Any], k: int = 20) -> float:
        """Return the recall at `k`: the share of these items that is recommended, user by user."""
        return float(self.report(users, items, k)["samples avg"]["recall"])

    def _best(self, scores: NDArray[Any], k: int) -> list[Any]:
        """Return the items with the highest scores. Of equals, the earlier comes first."""
        least = np.partition(scores, -min(k, len(scores)))[-min(k, len(scores))]
        chosen = np.flatnonzero((scores >= least) & (scores > -np.inf))
        ids = self._fitted().data.items.ids
        return [ids[n] for n in chosen[np.argsort(-scores[chosen], kind="stable")][:k].tolist()]

    def _records(self, columns: Mapping[str, Any], top: int | None) -> list[Record]:
        (users,) = columns.values()
        return [{"items": items} for items in self.recommend(users, top or 10)]

    def _export(self) -> tuple[Model, Record]:
        fit: _Fit = self._fitted()
        return fit.model, fit.data.to_json()

    def _restore(self, model: Model, state: Record, title: str) -> _Fit:
        data = Interactions.from_json(state)
        need(len(data.items) == output_size(model._network.description), "items")
        return _Fit.of(model, data)


def _train(data: Interactions, settings: Settings) -> Model:
    random = np.random.default_rng(settings.seed)
    count, items = len(data.items), data.histories.values
    owners = np.repeat(np.arange(len(data.users)), data.histories.lengths)
    popularity = np.log(np.bincount(items, minlength=count))
    cost, scores = _network(popularity)
    values = parameters.create([cost, scores])
    is_held = _held_out(data.histories, owners, settings.validation, random)
    kept = grouped(owners[~is_held], items[~is_held], len(data.users))
    samples = _Samples(kept, popularity, random)
    if not len(samples.rows):
        return Model(scores, values)

    held = np.sort(random.permutation(np.flatnonzero(is_held))[:VALIDATED])
    users, owner_of_held = np.unique(owners[held], return_inverse=True)
    wanted = grouped(owner_of_held, items[held], len(users))

    def validate() -> dict[str, float]:
        found = _scores(Model(scores, values), kept[users], count, exclude_seen=True)
        ranks = (_ranks(row, own) for row, own in zip(found, wanted, strict=True))
        return {"NDCG": float(np.mean([np.mean(1 / np.log2(1 + own)) for own in ranks]))}

    size = settings.batch_size or int(np.clip(len(samples.rows) // 100, 32, 1024))

    def fit(samples: _Samples, epochs: int, held_out: int) -> int:
        schedule = rise_and_fall(epochs * math.ceil(len(samples.rows) / size))
        rule = optimizer.AdamW(
            weight_decay=WEIGHT_DECAY, learning_rate_schedule=lambda n: LEARNING_RATE * schedule(n)
        )
        trainer = SGD(cost, values, rule)
        return fit_best(trainer, lambda: samples.batches(size), epochs, validate, held_out)

    batches = math.ceil(len(samples.rows) / size)
    epochs = settings.epochs or max(min(20, 40_000 // batches), min(400 // batches, 100), 1)
    best = fit(samples, epochs, len(held))
    if len(held):  # those interactions may be all that is known of a rare item
        more = max(math.ceil(best / 4), min(LEAST_LAST_UPDATES // batches, epochs))
        fit(_Samples(data.histories, popularity, random), more, 0)
    return Model(scores, values)


def _network(popularity: NDArray[Any]) -> tuple[Layer, Layer]:
    """Return the cost, and every item's score.

    A score is added to the logarithm of the item's popularity, which is all that an item has if
    little is known of it.
    """
    count = len(popularity)
    history = layer.data("history", data_type.integer_value_sequence(count))
    inputs = attr.Param("history", initial_std=0.1, sparse_update=True)
    user = layer.pooling(layer.embedding(history, SIZE, param_attr=inputs), pooling.Avg())
    query = op.concat([user, user[:, :1] * 0 + 1], axis=1)  # an item's last number is its bias
    outputs = attr.Param("items", initial_std=0.01, sparse_update=True)
    item = layer.embedding(
        layer.data("item", data_type.integer_value(count)), SIZE + 1, None, outputs
    )
    log_q, weight = (layer.data(name, data_type.dense_vector(1)) for name in ("log_q", "weight"))
    cost = layer.in_batch_softmax_cost(query, item, log_q, weight)
    scores = query @ layer.parameter((count, SIZE + 1), attr.Param("items")).transpose()
    prior = attr.Param("popularity", is_static=True, initializer=lambda _: popularity)
    return cost, scores + layer.parameter((count,), prior)


class _Samples:
    """The interactions to train on. Each one's query is a sample of the user's other items."""

    def __init__(
        self, histories: Ragged, popularity: NDArray[Any], random: np.random.Generator
    ) -> None:
        self._items, self._random = histories.values, random
        self._starts = np.repeat(histories.offsets[0][:-1], histories.lengths)
        self._lengths = np.repeat(histories.lengths, histories.lengths)
        self.rows = np.flatnonzero(self._lengths > 1)  # a user's only item has no query
        counts = np.bincount(self._items[self.rows], minlength=len(popularity))
        self._log_q = np.log(np.maximum(counts, 1)) - popularity

    def batches(self, size: int) -> Batches:
        return Batches(self._random.permutation(self.rows), size, self._columns)

    def _columns(self, rows: Rows) -> dict[str, Any]:
        start, length = self._starts[rows, None], self._lengths[rows, None]
        steps = self._random.integers(1, length, (len(rows), SAMPLED_HISTORY))
        places: NDArray[Any] = start + (rows[:, None] - start + steps) % length
        offsets = np.arange(len(rows) + 1) * SAMPLED_HISTORY
        return {
            "history": Ragged(self._items[places.ravel()], [offsets]),
            "item": self._items[rows],
            "log_q": self._log_q[self._items[rows], None],
            "weight": length**-0.5,  # or the few heaviest users would decide everything
        }


def _held_out(
    histories: Ragged, owners: Rows, fraction: float, random: np.random.Generator
) -> NDArray[np.bool_]:
    """Choose the interactions to validate on. Two of each user always stay for training."""
    order = np.lexsort((random.random(len(owners)), owners))
    spare = order[np.arange(len(owners)) - histories.offsets[0][owners] >= 2]
    is_held = np.zeros(len(owners), bool)
    is_held[random.permutation(spare)[: round(fraction * len(owners))]] = True
    return is_held


def _ranks(scores: NDArray[Any], items: Rows) -> NDArray[Any]:
    """Return the items' places, from 1. They take turns, as one user may have thousands."""
    return np.array([np.count_nonzero(scores >= score) for score in scores[items]])


def _scores(
    model: Model, histories: Ragged, count: int, exclude_seen: bool
) -> Iterator[NDArray[Any]]:
    """Yield each user's scores of all `count` items."""
    step = max(SCORES_AT_ONCE // count, 1)
    for start in range(0, len(histories), step):
        part = histories[start : start + step]
        scores = model.predict({"history": part})
        if exclude_seen:
            scores[np.repeat(np.arange(len(part)), part.lengths), part.values] = -np.inf
        yield from scores
