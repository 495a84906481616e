"""Trains a few networks apart, and weighs their outputs on held-out rows.

A linear model is hard to beat on little data, and a deep one gains on much. Trained as one network,
the deep part overfits before the linear part has learnt. Trained apart, each stops at its own best
epoch, and the held-out rows decide how much each counts.
"""

import math
import statistics
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from sampan import data_type, layer, optimizer, parameters
from sampan._graph.names import scope
from sampan._model import Model
from sampan._runtime import flags
from sampan.attr import Param
from sampan.layer import Layer
from sampan.parameters import Parameters
from sampan.pretrained._progress import Progress
from sampan.tasks._estimator import Settings
from sampan.tasks._losses import Loss
from sampan.tasks._samples import Columns, Samples
from sampan.trainer import SGD

ENOUGH_HELD_OUT = 500  # rows; a smaller set is drawn again, up to MOST_SPLITS times
MOST_SPLITS = 5
MOST_REFITTED = 200_000  # rows; with more, those held out would add little
MOST_WEIGHED = 1 << 18  # outputs
LEAST_WEIGHT = 0.02  # a few unlucky rows must not silence a member, or turn it round
WEIGHING_STEPS = 100
WEIGHING_L2 = 2.0  # holds the weights near equal shares where the rows are too few to tell


class Schedule(NamedTuple):
    """How a member trains unless the user says otherwise.

    With `patience` and held-out rows, it stops early instead, within `most_epochs`.
    """

    batch_size: int
    epochs: int
    most_epochs: int | None = None
    patience: int | None = None
    refits: bool = True  # on all rows, once the held-out ones have served


class Member:
    """One network of an ensemble. The names of its parameters and data layers are its own."""

    name: str  # of its progress bar

    def outputs(self, size: int) -> Layer:
        """Build the network."""
        raise NotImplementedError

    def optimizer(self, updates: int) -> optimizer.Optimizer:
        """Return the rule for at most so many updates."""
        raise NotImplementedError

    def schedule(self, rows: int) -> Schedule:
        """Return the defaults for so many rows."""
        raise NotImplementedError

    def feed(self, batch: Columns) -> Columns:
        """Return the columns of its data layers."""
        raise NotImplementedError

    def prepare(self, samples: Samples) -> None:
        """Look at the rows that it is about to be trained on."""

    def finished(self, trained: Parameters) -> tuple["Member", dict[str, NDArray[Any]]]:
        """Return the member that predicts once training is over, and its values."""
        return self, {name: trained[name] for name in trained}


class Ensemble(NamedTuple):
    """The outputs are `bias` and the sum of those of the members, each times its weight."""

    members: Sequence[Member]
    weights: list[float]
    bias: list[float]

    def outputs(self) -> Layer:
        """Build the network."""
        total: Any = np.array(self.bias)
        for member, weight in zip(self.members, self.weights, strict=True):
            total = member.outputs(len(self.bias)) * weight + total
        return total  # type: ignore[no-any-return]

    def feed(self, batch: Columns) -> Columns:
        """Return the columns of all data layers."""
        return {name: x for member in self.members for name, x in member.feed(batch).items()}


def fit(
    members: Sequence[Member],
    samples: Samples,
    loss: Loss,
    settings: Settings,
    most_splits: int = MOST_SPLITS,
    shift: Callable[[NDArray[Any]], NDArray[Any]] | None = None,
) -> tuple[Ensemble, Model]:
    """Choose epochs and weights on held-out rows, and then train on all rows where that pays.

    `shift` gets the ensemble's outputs for the held-out rows, and returns what to add to its bias.
    """
    random = np.random.default_rng(settings.seed)
    splits = [samples.split(settings.validation, random)]
    if held := len(splits[0][1]):
        more = min(math.ceil(ENOUGH_HELD_OUT / held), most_splits) - 1
        splits += [samples.split(settings.validation, random) for _ in range(more)]
    with scope(), flags.seeded(settings.seed):
        runs = [_Run(member, loss, settings, len(samples), random) for member in members]
        results = [run.fit(samples, splits if held else []) for run in runs]
        weights, bias = [1 / len(members)] * len(members), loss.baseline
        if held:
            found = [outputs for _, outputs in results]
            labels = [loss.column(b["labels"]) for _, rows in splits for b in _weighed(rows, loss)]
            weights, bias = _weigh(found, np.vstack(labels), loss)
            if shift is not None:
                bias = bias + shift(np.tensordot(weights, found, 1) + bias)
    finished = [one.finished(trained) for one, (trained, _) in zip(members, results, strict=True)]
    ensemble = Ensemble([member for member, _ in finished], weights, bias.tolist())
    with scope():
        outputs = ensemble.outputs()
        values = parameters.create(outputs)
        for _, trained in finished:
            for name in trained:
                values[name] = trained[name]
        return ensemble, Model(outputs, values)


class _Run:
    """The training of one member."""

    def __init__(
        self, member: Member, loss: Loss, settings: Settings, rows: int, random: np.random.Generator
    ) -> None:
        self._member, self._loss, self._random = member, loss, random
        self._schedule = member.schedule(rows)
        self._size = settings.batch_size or self._schedule.batch_size
        self._epochs = settings.epochs
        self._progress: Progress

    def fit(
        self, samples: Samples, splits: list[tuple[Samples, Samples]]
    ) -> tuple[Parameters, NDArray[Any]]:
        """Return the final values, and the outputs for the held-out rows of all splits."""
        schedule, outputs, best_epochs = self._schedule, [], []
        stops = bool(splits) and schedule.patience is not None
        epochs = self._epochs or (stops and schedule.most_epochs) or schedule.epochs
        refits = not splits or (schedule.refits and len(samples) <= MOST_REFITTED)
        total = epochs * (sum(len(rows) for rows, _ in splits) + refits * len(samples))
        self._progress = Progress(self._member.name, 0 if stops else total, "row")
        try:
            for rows, held in splits:
                model, best = self._train(rows, held if stops else None, epochs)
                best_epochs.append(best)
                outputs += [model.predict(self._member.feed(b)) for b in _weighed(held, self._loss)]
            if refits:
                epochs = round(statistics.median(best_epochs or [epochs]))
                model, _ = self._train(samples, None, epochs)
        finally:
            self._progress.close()
        return model.parameters, np.vstack(outputs or [self._loss.baseline])

    def _train(self, rows: Samples, held: Samples | None, epochs: int) -> tuple[Model, int]:
        """Train from new weights. Return the best epoch's model, and how many epochs that had."""
        member, loss = self._member, self._loss
        member.prepare(rows)

        def batches(samples: Samples, size: int, training: bool) -> Iterator[Columns]:
            for batch in samples.batches(size, self._random if training else None):
                yield member.feed(batch) | {"targets": loss.column(batch["labels"])}
                self._progress.advance(len(batch["labels"]) * training)

        with scope():
            outputs = member.outputs(len(loss.baseline))
            cost = loss.cost(outputs + loss.baseline)
            values = parameters.create(cost)
            rule = member.optimizer(epochs * math.ceil(len(rows) / self._size))
            history = SGD(cost, values, rule).fit(
                lambda: batches(rows, self._size, True),
                (lambda: batches(held, 512, False)) if held else None,
                epochs,
                patience=self._schedule.patience,
                min_delta=loss.resolution if held else 0,
                progress=False,
            )
            best = epochs if history.best_epoch is None else history.best_epoch + 1
            return Model(outputs, values), best


def _weighed(held: Samples, loss: Loss) -> Iterator[Columns]:
    """Yield the held-out rows that the weights are chosen on: all, or a fixed sample of many."""
    left = MOST_WEIGHED // len(loss.baseline)
    for batch in held.batches(256, np.random.default_rng(0)):
        yield batch
        if (left := left - len(batch["labels"])) <= 0:
            return


def _weigh(
    outputs: list[NDArray[Any]], targets: NDArray[Any], loss: Loss
) -> tuple[list[float], NDArray[Any]]:
    """Return the members' weights and the bias with the least cost. They also calibrate the sum."""
    share, size = 1 / len(outputs), len(loss.baseline)
    columns = {f"member{number}": rows for number, rows in enumerate(outputs)}
    terms: list[Any] = [layer.data(name, data_type.dense_vector(size)) for name in columns]
    total: Any = sum(terms[1:], terms[0]) * share + loss.baseline
    for number, term in enumerate([*terms, *loss.shifts]):
        change = Param(f"change{number}", initial_std=0, l2_rate=WEIGHING_L2)
        total = total + layer.parameter(1, change) * term
    cost = loss.cost(total)
    values = parameters.create(cost)
    rule = optimizer.Adam(learning_rate_schedule=lambda step: 0.1 * (1 - step / WEIGHING_STEPS))
    trainer = SGD(cost, values, rule)
    for _ in range(WEIGHING_STEPS):
        trainer.step(columns | {"targets": targets})
    changes = np.array([values[f"change{n}"].item() for n in range(len(terms) + len(loss.shifts))])
    weights = np.maximum(share + changes[: len(terms)], LEAST_WEIGHT)
    return weights.tolist(), loss.baseline + changes[len(terms) :] @ loss.shifts
