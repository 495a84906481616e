"""What `/predict` gives for a pretrained encoder, which its head decides."""

from typing import Any

import numpy as np

from sampan._server.messages import INTEGER, NUMBER, TEXT, array, record
from sampan._server.predict import Predictor
from sampan._server.rerank import is_reranker
from sampan.pretrained import Encoder
from sampan.tasks._labels import probabilities


def predictor_of(encoder: Encoder) -> Predictor:
    """Return what gives vectors, classes or spans."""
    return {None: _Embedder, "sequence": _Scorer, "token": _Tagger}[encoder._config.head](encoder)


class _EncoderPredictor(Predictor):
    input = TEXT

    def __init__(self, encoder: Encoder) -> None:
        self._encoder = encoder


class _Embedder(_EncoderPredictor):
    kind = "text embeddings"
    output = record(embedding=array(NUMBER))

    def outputs(self, inputs: list[Any], top: int | None) -> list[Any]:
        return [{"embedding": row} for row in self._encoder.embed(inputs).tolist()]


class _Scorer(_EncoderPredictor):
    output = record(label=TEXT, score=NUMBER)
    output["properties"]["top"] = array(record(label=TEXT, score=NUMBER))
    ranks = True

    def __init__(self, encoder: Encoder) -> None:
        super().__init__(encoder)
        self.kind = "reranker" if is_reranker(encoder) else "text classifier"
        self.input = {"anyOf": [TEXT, array(TEXT, minItems=2, maxItems=2)]}

    def outputs(self, inputs: list[Any], top: int | None) -> list[Any]:
        labels, problem = self._encoder.labels, self._encoder._config.problem_type
        scores = self._encoder.score(inputs)
        if problem != "regression":
            independent = len(labels) == 1 or problem == "multi_label_classification"
            scores = probabilities(scores, independent)
        outputs = []
        for row, order in zip(
            scores, np.argsort(-scores, kind="stable")[:, : top or 1], strict=True
        ):
            best: list[Any] = [{"label": labels[i], "score": float(row[i])} for i in order]
            outputs.append(best[0] if top is None else {**best[0], "top": best})
        return outputs


class _Tagger(_EncoderPredictor):
    kind = "tagger"
    output = record(
        spans=array(record(start=INTEGER, end=INTEGER, label=TEXT, score=NUMBER, text=TEXT))
    )

    def outputs(self, inputs: list[Any], top: int | None) -> list[Any]:
        return [
            {"spans": [one._asdict() | {"text": text[one.start : one.end]} for one in spans]}
            for text, spans in zip(inputs, self._encoder.tag(inputs), strict=True)
        ]
