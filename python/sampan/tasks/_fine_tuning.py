"""Trains every weight of an encoder, and a new head, to classify texts."""

import math
from collections.abc import Iterator
from typing import Any

import numpy as np

from sampan import activation, data_type, layer, optimizer, parameters
from sampan._feed.ragged import Ragged
from sampan._graph.names import scope
from sampan._model import Model
from sampan._runtime import flags
from sampan.pretrained import Encoder
from sampan.tasks._labels import Targets
from sampan.tasks._samples import Rows
from sampan.trainer import SGD

LEARNING_RATE = 5e-5
WARM_UP = 0.1  # of the updates
WEIGHT_DECAY = 0.01
CLIP_NORM = 1.0
PATIENCE = 3  # epochs


def default_batch_size(samples: int) -> int:
    """A small set needs more updates from each epoch."""
    return 16 if samples < 2000 else 32


def default_epochs(batches: int) -> int:
    """Three; more to reach 200 updates, and fewer where they would pass 30,000."""
    return max(min(3, 30_000 // batches), min(math.ceil(200 / batches), 20), 1)


def learning_rate(update: int, updates: int) -> float:
    """Rise linearly during the warm-up, and then fall linearly towards zero."""
    rising = math.ceil(WARM_UP * updates)
    return LEARNING_RATE * min((update + 1) / rising, (updates - update) / (updates - rising + 1))


class _Epoch:
    """The batches of some rows. Its length gives the progress bar its total."""

    def __init__(self, ids: Ragged, targets: Targets, rows: Rows, size: int) -> None:
        self._ids, self._targets, self._rows, self._size = ids, targets, rows, size

    def __len__(self) -> int:
        return math.ceil(len(self._rows) / self._size)

    def __iter__(self) -> Iterator[dict[str, Any]]:
        for start in range(0, len(self._rows), self._size):
            rows = self._rows[start : start + self._size]
            yield {"ids": self._ids[rows], "targets": self._targets.column(rows)}


def _quality(model: Model, ids: Ragged, targets: Targets, held: Rows) -> tuple[float, float]:
    return targets.quality(held, lambda rows: model.predict({"ids": ids[rows]}))


def fine_tune(
    encoder: Encoder,
    ids: Ragged,
    targets: Targets,
    epochs: int | None,
    batch_size: int | None,
    validation: float,
    seed: int,
) -> Encoder:
    """Return the classifier with the last weights that held-out rows do not show to be worse."""
    random = np.random.default_rng(seed)
    rows, held = targets.split(validation, random)
    size = batch_size or default_batch_size(len(rows))
    batches = math.ceil(len(rows) / size)
    epochs = epochs or default_epochs(batches)
    updates = epochs * batches

    with scope(), flags.seeded(seed):
        tokens = layer.data("ids", data_type.integer_value_sequence(encoder.vocabulary_size))
        pooled = encoder.layer(tokens, pooled=True, sparse_update=True)
        weight, bias = encoder._head_attrs()
        logits = layer.fc(pooled, len(targets.classes), activation.Linear(), "logits", weight, bias)
        cost = targets.cost(logits)
        values = parameters.create(cost)
        rule = optimizer.AdamW(
            weight_decay=WEIGHT_DECAY,
            clip_norm=CLIP_NORM,
            learning_rate_schedule=lambda update: learning_rate(update, updates),
        )
        trainer = SGD(cost, values, rule)

        labels = list(map(str, targets.classes))
        best, best_quality, least_cost, idle = None, (-math.inf, -math.inf), math.inf, 0
        for _ in range(epochs):
            trainer.train(lambda: _Epoch(ids, targets, random.permutation(rows), size))
            if not len(held):
                continue
            quality = _quality(Model(logits, values), ids, targets, held)
            # On a few rows the accuracy moves in jumps, so a falling cost counts as progress too.
            idle = 0 if quality > best_quality or -quality[1] < least_cost else idle + 1
            least_cost = min(least_cost, -quality[1])
            best_quality = max(best_quality, quality)
            # Later weights are usually better, so an earlier lead must be more than chance.
            variance = max(best_quality[0] * (1 - best_quality[0]), 0) / len(held)
            if quality[0] >= best_quality[0] - 2 * math.sqrt(variance):
                best = encoder._fine_tuned(values, labels)
            if idle == PATIENCE:
                break
        return best or encoder._fine_tuned(values, labels)
