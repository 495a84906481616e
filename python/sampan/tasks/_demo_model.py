"""The models that `sampan demo` saved before there were tasks."""

from collections.abc import Callable, Iterable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from sampan._errors import FormatError
from sampan._model import Model
from sampan.tasks import _first_tokenizer
from sampan.tasks._estimator import Record
from sampan.text import Vocabulary, tokenize

_TOKENIZERS: dict[int, Callable[[str], list[str]]] = {
    1: _first_tokenizer.words,
    2: lambda text: tokenize(text, punctuation=False),
}


def task_of(metadata: Record) -> Record | None:
    """Return the metadata of the `TextClassifier` that such a model amounts to."""
    if not all(isinstance(metadata.get(key), list) for key in ("words", "classes")):
        return None
    return {
        "type": "TextClassifier",
        "params": {"class_weight": None},
        "classes": metadata["classes"],
        "multi_label": False,
        "column": metadata.get("text_column") or "text",
    }


class DemoModel:
    """A network from the ids of words to the probabilities of classes."""

    def __init__(self, model: Model, title: str) -> None:
        self.model, self._title = model, title
        self._vocabulary = Vocabulary(model.metadata["words"])
        if (tokenizer := model.metadata.get("tokenizer", 1)) not in _TOKENIZERS:
            raise FormatError(f"{title} has the tokenizer {tokenizer!r}; upgrade Sampan")
        self._tokenizer = tokenizer

    def logits(self, texts: Iterable[str]) -> NDArray[Any]:
        """Return a row for each text."""
        words, size = _TOKENIZERS[self._tokenizer], len(self.model.metadata["classes"])
        scores = self.model.predict((self._vocabulary.encode(words(text)),) for text in texts)
        if getattr(scores, "shape", ())[1:] != (size,):
            raise FormatError(f"{self._title} does not give each text a score for each class")
        logs: NDArray[Any] = np.log(np.maximum(scores, 1e-30))
        return logs

    def state(self) -> Record:
        """The model's own metadata has it all."""
        return {}
