"""`POST /rerank`, in the protocol of Hugging Face's text-embeddings-inference."""

from typing import Any

import numpy as np
from starlette.exceptions import HTTPException

from sampan._base.checks import show
from sampan._server.endpoint import Endpoint, Run
from sampan._server.limits import Limits
from sampan._server.messages import (
    INTEGER,
    NUMBER,
    TEXT,
    Argument,
    array,
    check_inputs,
    check_size,
    record,
)
from sampan.pretrained import Encoder


def is_reranker(encoder: Encoder) -> bool:
    """Tell whether the model gives one score for a pair of texts."""
    return encoder._config.head == "sequence" and len(encoder.labels) == 1


def _flag(description: str, default: bool) -> Argument:
    return Argument({"type": "boolean"}, "true or false", description, default=default)


class Rerank(Endpoint):
    """Order texts by how well they answer a query."""

    path = "/rerank"
    overloaded = 429  # as in text-embeddings-inference, where 503 means that the model is broken
    response = array(
        record(index=INTEGER, score=NUMBER, text=TEXT) | {"required": ["index", "score"]}
    )

    def __init__(self, encoder: Encoder, limits: Limits) -> None:
        self._encoder, self._limits = encoder, limits
        truncation = encoder._tokenizer._backend.truncation
        self._most_tokens, self._side = truncation["max_length"], truncation["direction"]
        self.arguments = {
            "query": Argument(TEXT, "a text", "What the texts should answer.", required=True),
            "texts": Argument(
                array(TEXT, minItems=1), "a list of at least one text", "What to order.", True
            ),
            "raw_scores": _flag("Give the logits, and not their sigmoids.", False),
            "return_text": _flag("Give each text with its score.", False),
            "truncate": _flag("Cut a pair that is too long, rather than refuse it.", True),
            "truncation_direction": Argument(
                {**TEXT, "enum": ["Left", "Right", "left", "right"]},
                "'Left' or 'Right'",
                "The end at which to cut. A pair that must be cut at the other end than the "
                "model's own is refused.",
                default=self._side,
            ),
        }

    async def answer(self, given: dict[str, Any], run: Run) -> Any:
        """Return the index and the score of each text, the best first."""
        query, texts = given["query"], given["texts"]
        size = self._check(query, texts)
        scored = await run(self._score, [(query, text) for text in texts], size)
        logits, were_cut = zip(*scored, strict=True)
        if any(were_cut):
            self._check_cut(given, were_cut.index(True))
        scores = logits if given["raw_scores"] else np.exp(-np.logaddexp(0, np.negative(logits)))
        return [
            {"index": number, "score": float(scores[number])}
            | ({"text": texts[number]} if given["return_text"] else {})
            for number in sorted(range(len(texts)), key=lambda number: -logits[number])
        ]

    def _check(self, query: str, texts: list[Any]) -> int:
        """Return the characters of all pairs, which may be far more than the body has."""
        check_size("query", query, self._limits)
        check_inputs("texts", texts, self._limits)
        for number, text in enumerate(texts):
            if not isinstance(text, str):
                raise HTTPException(400, f"texts[{number}] is {show(text)}, but must be a string")
        size = len(query) * len(texts) + sum(map(len, texts))
        if size > self._limits.body_bytes:
            raise HTTPException(
                413,
                f"with the query counted once for each text, there are {size:,} characters, but "
                f"the limit is {self._limits.body_bytes:,} (--max-body-mb)",
            )
        return size

    def _check_cut(self, given: dict[str, Any], number: int) -> None:
        problem = f"the query and texts[{number}] have more than {self._most_tokens} tokens"
        if not given["truncate"]:
            raise HTTPException(413, f"{problem}, and truncate is false")
        if (side := given["truncation_direction"]).lower() != self._side:
            raise HTTPException(
                400,
                f"{problem}, and truncation_direction is {side!r}, but this model cuts only on "
                f"the {self._side}",
            )

    def _score(self, pairs: list[Any]) -> list[tuple[float, bool]]:
        return [
            (float(row[0]), bool(encoding.overflowing))
            for encodings, rows in self._encoder._run("texts", "logits", pairs, pairs=True)
            for encoding, row in zip(encodings, rows, strict=True)
        ]
