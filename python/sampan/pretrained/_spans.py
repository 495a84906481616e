"""Joins the labels of tokens into spans of a text."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray


class Span(NamedTuple):
    """The characters `text[start:end]`, with their label and their tokens' mean probability."""

    start: int
    end: int
    label: str
    score: float


def spans_of(encoding: Any, logits: NDArray[np.float32], labels: Sequence[str]) -> list[Span]:
    """Join neighbouring tokens of one type, unless the later has a B- label. Leave out type O."""
    best = logits.argmax(axis=1).tolist()
    scores = 1 / np.exp(logits - logits.max(axis=1, keepdims=True)).sum(axis=1)
    groups: list[list[int]] = []
    previous = None
    for token, is_special in enumerate(encoding.special_tokens_mask):
        if is_special:
            continue
        label = labels[best[token]]
        kind = label[2:] if label.startswith(("B-", "I-")) else label
        if kind != previous or label.startswith("B-"):
            groups.append([])
        groups[-1].append(token)
        previous = kind
    offsets, spans = encoding.offsets, []
    for group in groups:
        if (label := labels[best[group[0]]].split("-", 1)[-1]) != "O":
            score = float(scores[group].mean())
            spans.append(Span(offsets[group[0]][0], offsets[group[-1]][1], label, score))
    return spans
