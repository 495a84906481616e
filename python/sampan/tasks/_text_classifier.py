"""`TextClassifier`."""

import itertools
import os
from collections.abc import Iterable, Iterator, Mapping
from typing import Any, NamedTuple

from numpy.typing import NDArray

from sampan import pretrained
from sampan._base.checks import show, wrong_type
from sampan._base.files import Path
from sampan._errors import DataError
from sampan._feed.columns import items_of
from sampan._formats.stored_json import need, output_size, typed
from sampan._model import Model
from sampan.pretrained import Encoder
from sampan.tasks._classifier import Classifier
from sampan.tasks._demo_model import DemoModel
from sampan.tasks._estimator import Kind, Record
from sampan.tasks._fine_tuning import fine_tune
from sampan.tasks._labels import Targets
from sampan.tasks._text_ensemble import TextEnsemble

_WHO = "TextClassifier"


class _Fit(NamedTuple):
    network: Encoder | TextEnsemble | DemoModel
    classes: list[Any]
    multi_label: bool
    column: str


class TextClassifier(Classifier):
    """Classifies texts, from their n-grams or by fine-tuning a pretrained encoder.

    Args:
        encoder: What `pretrained.load` takes, or an `Encoder`, which `fit` leaves unchanged.
        class_weight: 'balanced', or a dict from class to the weight of its samples in the loss.
            With neither weights nor an encoder, rare classes are favoured a little; `{}` gives
            calibrated probabilities instead.
        epochs: By default a few, with more for a small set and fewer for a very large one.
        batch_size: By default from 16 to 256, by the number of texts.
        validation: The fraction of the texts that is held out: to calibrate the probabilities, or
            with an encoder to stop early. With 0, all texts are trained on for exactly `epochs`.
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
        """Train afresh, and return self.

        Labels are strings or integers. With a list of them for each text, the task is multi-label.
        """
        given = self.encoder
        if not isinstance(given, Encoder | str | os.PathLike | None):
            raise wrong_type(_WHO, "encoder", given, "a name, a path or an Encoder")
        settings = self._settings()
        targets = Targets(_WHO, labels, self.class_weight)
        name = getattr(texts, "name", None)  # of a data frame's column
        texts = list(_checked(texts))
        self._need_equal_counts(len(texts), len(targets))
        network: Encoder | TextEnsemble
        if given is None:
            network = TextEnsemble.fit(texts, targets, settings, self.class_weight)
        else:
            encoder = given if isinstance(given, Encoder) else pretrained.load(given)
            network = fine_tune(encoder, encoder.tokenize(texts), targets, *settings)
        column = name if name and isinstance(name, str) else "text"
        self._fit = _Fit(network, targets.classes, targets.multi_label, column)
        return self

    @property
    def input_columns_(self) -> dict[str, Kind]:
        """The one column of texts. It has the name of the column that was trained on, if any."""
        return {self._fitted().column: "text"}

    def _logits(self, inputs: Any, most_rows: int) -> Iterator[NDArray[Any]]:
        fit: _Fit = self._fitted()
        if isinstance(fit.network, Encoder):
            yield from (rows for _, rows in fit.network._run("predict", "logits", inputs, False))
            return
        texts = _checked(inputs)
        for first in texts:
            rest = itertools.islice(texts, most_rows - 1)
            yield fit.network.logits(itertools.chain([first], rest))

    def _records(self, columns: Mapping[str, Any], top: int | None) -> list[Record]:
        (texts,) = columns.values()
        return self._ranked(texts, top)

    def _export(self) -> tuple[Model, Record]:
        network, classes, multi_label, column = self._fitted()
        state = {"classes": list(classes), "multi_label": multi_label, "column": column}
        if isinstance(network, Encoder):
            return network._model(), state
        return network.model, state | network.state()

    def _restore(self, model: Model, state: Record, title: str) -> _Fit:
        network: Encoder | TextEnsemble | DemoModel
        if "ngrams" in state:
            network = TextEnsemble.restore(model, state)
        elif "words" in model.metadata:
            network = DemoModel(model, title)
        else:
            network = Encoder._from_model(model, title)
            need(network._config.head == "sequence", "head and its classes")
        classes = typed(state["classes"], list[str | int | bool])
        need(len(classes) == output_size(model._network.description), "classes")
        column = str(state.get("column", "text"))
        return _Fit(network, classes, bool(state["multi_label"]), column)

    def _saved_params(self) -> Record:
        name = os.fspath(self.encoder) if isinstance(self.encoder, str | os.PathLike) else None
        return super()._saved_params() | {"encoder": name}


def _checked(texts: Iterable[str]) -> Iterator[str]:
    for number, text in enumerate(items_of(_WHO, "texts", texts)):
        if not isinstance(text, str):
            raise DataError(
                f"{_WHO}: text {number} is {show(text)}, but must be a string; drop the rows that "
                'have no text, or fill them with ""'
            )
        yield text
