"""`TextClassifier`."""

import os
from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple

from numpy.typing import NDArray

from sampan import pretrained
from sampan._base.checks import wrong_type
from sampan._base.files import Path
from sampan._errors import ArgumentValueError
from sampan._model import Model
from sampan.pretrained import Encoder
from sampan.tasks._classifier import Classifier
from sampan.tasks._estimator import Kind, Record
from sampan.tasks._fine_tuning import fine_tune
from sampan.tasks._labels import Targets

_WHO = "TextClassifier"


class _Fit(NamedTuple):
    encoder: Encoder
    classes: list[Any]
    multi_label: bool


class TextClassifier(Classifier):
    """Classifies texts by fine-tuning a pretrained encoder.

    Args:
        encoder: What `pretrained.load` takes, or an `Encoder`, which `fit` leaves unchanged.
        class_weight: 'balanced', or a dict from class to the weight of its samples in the loss.
        epochs: By default 3, with more for a small set and fewer for a very large one.
        batch_size: By default 32, or 16 for fewer than 2,000 texts.
        validation: The fraction of the texts that is held out, to stop early and to choose the best
            epoch's weights. With 0, all texts are trained on for exactly `epochs`.
        seed: Decides the held-out texts, the order of the others, the new weights and dropout.
    """

    __module__ = "sampan.tasks"
    _samples = "texts"

    def __init__(
        self,
        encoder: Path | Encoder | None = None,
        class_weight: str | Mapping[Any, float] | None = None,
        epochs: int | None = None,
        batch_size: int | None = None,
        validation: float = 0.1,
        seed: int = 1,
    ) -> None:
        self.encoder, self.class_weight = encoder, class_weight
        self.epochs, self.batch_size = epochs, batch_size
        self.validation, self.seed = validation, seed

    def fit(self, texts: Iterable[str], labels: Iterable[Any]) -> "TextClassifier":
        """Train from the pretrained weights, and return self.

        Labels are strings or integers. With a list of them for each text, the task is multi-label.
        """
        if self.encoder is None:
            raise ArgumentValueError(
                f"{_WHO} needs an encoder, such as encoder='sentence-transformers/all-MiniLM-L6-v2'"
            )
        if not isinstance(self.encoder, Encoder | str | os.PathLike):
            raise wrong_type(_WHO, "encoder", self.encoder, "a name, a path or an Encoder")
        settings = self._settings()
        targets = Targets(_WHO, labels, self.class_weight)
        given = self.encoder
        encoder = given if isinstance(given, Encoder) else pretrained.load(given)
        ids = encoder.tokenize(texts)
        self._need_equal_counts(len(ids), len(targets))
        tuned = fine_tune(encoder, ids, targets, *settings)
        self._fit = _Fit(tuned, targets.classes, targets.multi_label)
        return self

    @property
    def input_columns_(self) -> dict[str, Kind]:
        """The one column of texts."""
        self._fitted()
        return {"text": "text"}

    def _logits(self, inputs: Any) -> NDArray[Any]:
        fit: _Fit = self._fitted()
        return fit.encoder._rows("predict", "logits", inputs, pairs=False)

    def _records(self, columns: Mapping[str, Any], top: int | None) -> list[Record]:
        (texts,) = columns.values()
        return self._ranked(texts, top)

    def _export(self) -> tuple[Model, Record]:
        fit: _Fit = self._fitted()
        return fit.encoder._model(), {"classes": list(fit.classes), "multi_label": fit.multi_label}

    def _restore(self, model: Model, state: Record, title: str) -> _Fit:
        encoder = Encoder._from_model(model, title)
        return _Fit(encoder, list(state["classes"]), bool(state["multi_label"]))

    def _saved_params(self) -> Record:
        name = os.fspath(self.encoder) if isinstance(self.encoder, str | os.PathLike) else None
        return super()._saved_params() | {"encoder": name}
