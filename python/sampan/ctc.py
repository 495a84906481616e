"""Decoding the output of a network that was trained with `layer.ctc` or `layer.warp_ctc`.

The decoders take a `Ragged` with a row of class probabilities for each frame; a list with an array
of such rows for each sample does too. The blank is the last class unless `blank` says otherwise.
"""

import itertools
import math
import numbers
import os
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, Protocol, runtime_checkable

import numpy as np
from numpy.typing import ArrayLike, NDArray

from sampan import _core
from sampan._base.checks import integer, real, show
from sampan._base.extras import require
from sampan._errors import ArgumentTypeError, ArgumentValueError, DataError
from sampan._feed.ragged import Ragged

__all__ = ["Hypothesis", "LanguageModel", "NGram", "beam_search", "greedy", "n_best"]

_WIDEST_BEAM = 1_000_000
_Probabilities = Ragged | Sequence[ArrayLike]
_ScoreFunction = Callable[[tuple[int, ...], int], float]


class Hypothesis(NamedTuple):
    """A label sequence, and its log-probability plus the language model's weighted share."""

    labels: list[int]
    score: float


@runtime_checkable
class LanguageModel(Protocol):
    """Scores label sequences as they grow. A state is any object; it must never be changed.

    Scores are natural logarithms of probabilities, so at most 0; -inf forbids a sequence.
    """

    def start(self) -> Any:
        """Return the state of the empty sequence."""

    def extend(self, state: Any, label: int) -> tuple[Any, float | None]:
        """Return the next state, and the score of the token that `label` completes, or None."""

    def finish(self, state: Any) -> tuple[float, int]:
        """Return the score of ending here, and the number of tokens that this completes."""


class NGram:
    """A KenLM n-gram model as a `LanguageModel`. It needs the extra `sampan[ngrams]`.

    Args:
        path: An ARPA or binary KenLM file.
        alphabet: The text of each label.
        separator: The text of the label that ends a word; None makes each label a token.
    """

    def __init__(
        self, path: str | os.PathLike[str], alphabet: Sequence[str], separator: str | None = " "
    ) -> None:
        self._alphabet = list(alphabet)
        self._separator = separator
        if separator is not None and separator not in self._alphabet:
            raise ArgumentValueError(
                f"ctc.NGram: the separator {separator!r} is not in the alphabet; for a model whose "
                "tokens are single labels, pass separator=None"
            )
        self._kenlm = require("kenlm", "ngrams", "ctc.NGram", "on Python 3.12 or earlier")
        self._model = self._kenlm.Model(os.fspath(path))

    def __repr__(self) -> str:
        return f"<NGram of order {self._model.order} over {len(self._alphabet)} labels>"

    def start(self) -> Any:
        """Return the state at the start of a sentence."""
        context = self._kenlm.State()
        self._model.BeginSentenceWrite(context)
        return context, ""

    def extend(self, state: Any, label: int) -> tuple[Any, float | None]:
        """Add a label to the unfinished word, or score that word if the label ends it."""
        if label >= len(self._alphabet):
            raise ArgumentValueError(
                f"ctc.NGram: the alphabet has {len(self._alphabet)} entries, but there is a label "
                f"{label}; unless the blank is the last class, it needs an entry too"
            )
        context, word = state
        text = self._alphabet[label]
        if self._separator is None:
            word = text
        elif text != self._separator:
            return (context, word + text), None
        if not word:
            return state, None
        context, score = self._score(context, word)
        return (context, ""), score

    def finish(self, state: Any) -> tuple[float, int]:
        """Score the unfinished word, if there is one, and the end of the sentence."""
        context, word = state
        context, score = self._score(context, word) if word else (context, 0.0)
        return score + self._score(context, "</s>")[1], int(bool(word))

    def _score(self, context: Any, word: str) -> tuple[Any, float]:
        following = self._kenlm.State()
        return following, self._model.BaseScore(context, word, following) * math.log(10)


def greedy(probabilities: _Probabilities, blank: int | None = None) -> list[list[int]]:
    """Return each sample's likeliest class of every frame, with repeats merged and blanks dropped.

    Only the order within a frame matters, so logits give the same result.
    """
    values, starts, blank = _frames("ctc.greedy", probabilities, blank)
    _refuse_frames("ctc.greedy", starts, np.isnan(values).any(axis=1), "holds NaN")
    best = values.argmax(axis=1)
    changes = np.ones(len(best) + 1, bool)
    changes[1:-1] = best[1:] != best[:-1]
    changes[starts] = True
    kept = changes[:-1] & (best != blank)
    return [best[begin:end][kept[begin:end]].tolist() for begin, end in itertools.pairwise(starts)]


def beam_search(
    probabilities: _Probabilities,
    beam_size: int = 32,
    blank: int | None = None,
    *,
    language_model: LanguageModel | _ScoreFunction | None = None,
    lm_weight: float = 1.0,
    token_bonus: float = 0.0,
) -> list[list[int]]:
    """Return each sample's best label sequence, with its probability summed over all alignments.

    The score is ln P(labels) + lm_weight * (the language model's score) + token_bonus * tokens.

    Args:
        probabilities: Not logits or logarithms.
        beam_size: How many prefixes are kept after each frame; at most a million.
        blank: The blank's class; by default the last.
        language_model: An `NGram` or another `LanguageModel`; or a function of (the labels so far,
            the next label) that returns that label's log-probability.
        lm_weight: At least 0.
        token_bonus: Offsets a language model's liking for short results. A token is a label, unless
            the language model groups labels into words.
    """
    search = _Search("ctc.beam_search", beam_size, language_model, lm_weight, token_bonus)
    return [found[0].labels if found else [] for found in search.run(probabilities, blank, 1)]


def n_best(
    probabilities: _Probabilities,
    count: int,
    beam_size: int = 32,
    blank: int | None = None,
    *,
    language_model: LanguageModel | _ScoreFunction | None = None,
    lm_weight: float = 1.0,
    token_bonus: float = 0.0,
) -> list[list[Hypothesis]]:
    """As `beam_search`, but return each sample's `count` best results, with their scores."""
    search = _Search("ctc.n_best", beam_size, language_model, lm_weight, token_bonus)
    return search.run(probabilities, blank, integer("ctc.n_best", "count", count, 1, beam_size))


class _FunctionModel:
    def __init__(self, function: _ScoreFunction) -> None:
        self._function = function

    def start(self) -> tuple[int, ...]:
        return ()

    def extend(self, state: tuple[int, ...], label: int) -> tuple[tuple[int, ...], float]:
        return (*state, label), self._function(state, label)

    def finish(self, state: tuple[int, ...]) -> tuple[float, int]:
        return 0.0, 0


class _Search:
    def __init__(
        self, who: str, beam_size: int, model: object, weight: float, bonus: float
    ) -> None:
        self._who = who
        self._beam_size = integer(who, "beam_size", beam_size, 1, _WIDEST_BEAM)
        self._weight = real(who, "lm_weight", weight)
        self._bonus = real(who, "token_bonus", bonus)
        if self._weight < 0:
            raise ArgumentValueError(f"{who}: lm_weight is {weight}, but must be at least 0")
        self._model: LanguageModel | None
        if model is None or isinstance(model, LanguageModel):
            self._model = model
        elif callable(model):
            self._model = _FunctionModel(model)
        else:
            raise ArgumentTypeError(
                f"{who}: language_model is {show(model)}, but must be a ctc.NGram, a "
                "ctc.LanguageModel or a function"
            )

    def run(self, probabilities: object, blank: int | None, count: int) -> list[list[Hypothesis]]:
        values, starts, blank = _frames(self._who, probabilities, blank)
        largest = values.max(axis=1)
        plausible = (values.min(axis=1) >= 0) & (largest > 0) & (largest <= 1.001)
        _refuse_frames(self._who, starts, ~plausible, "is not probabilities; apply a softmax")
        frames = _core.Value.uninitialised(values.size)
        frames.write(0, values)
        settings = (values.shape[1], blank, self._beam_size, count)
        if self._model is None:
            found = _core.search_prefixes(frames, starts, *settings, self._bonus)
        else:
            found = [
                _core.search_scored_prefixes(
                    frames, begin, end, *settings, max(self._bonus, 0), *self._scorers(self._model)
                )
                for begin, end in itertools.pairwise(starts)
            ]
        return [[Hypothesis(*result) for result in results] for results in found]

    def _scorers(
        self, model: LanguageModel
    ) -> tuple[Callable[[int, int], float], Callable[[int], float]]:
        # The engine numbers prefixes in the order in which it asks for them.
        states = [model.start()]

        def extend(prefix: int, label: int) -> float:
            state, score = model.extend(states[prefix], label)
            states.append(state)
            return 0.0 if score is None else self._weigh(score, 1)

        return extend, lambda prefix: self._weigh(*model.finish(states[prefix]))

    def _weigh(self, score: float, tokens: int) -> float:
        if not isinstance(score, float | numbers.Real) or not score < math.inf:
            raise ArgumentValueError(
                f"{self._who}: the language model returned {show(score)}, but must return a "
                "log-probability"
            )
        return (self._weight * float(score) if self._weight else 0.0) + self._bonus * tokens


def _frames(who: str, given: object, blank: int | None) -> tuple[NDArray[Any], list[int], int]:
    """Return the rows of all frames, the start of each sample, and the blank."""
    if isinstance(given, list | tuple) or (isinstance(given, np.ndarray) and given.ndim == 3):
        given = Ragged.from_lists([_sample(who, frames) for frames in given])
    if not isinstance(given, Ragged):
        raise ArgumentTypeError(
            f"{who} got {show(given)}, but needs a Ragged, or a list of [frames, classes] arrays"
        )
    values, starts = given.values, given.offsets[0].tolist()
    if len(values) == 0 and len(given.offsets) == 1:
        return np.zeros((0, 1)), starts, 0
    if len(given.offsets) != 1 or values.ndim != 2 or values.size == 0:
        raise DataError(
            f"{who} needs one level of sequences of [classes] rows, but got {len(given.offsets)} "
            f"levels over values of shape {values.shape}"
        )
    if values.dtype.kind not in "fiub":
        raise DataError(f"{who} needs numbers, but got values of type {values.dtype}")
    if values.dtype != np.float32:
        values = values.astype(np.float64, copy=False)
    last = values.shape[1] - 1
    return values, starts, last if blank is None else integer(who, "blank", blank, 0, last)


def _sample(who: str, frames: object) -> NDArray[Any]:
    try:
        array = np.asarray(frames)
    except ValueError as error:
        raise DataError(f"{who}: the frames {show(frames)} differ in length") from error
    if array.ndim != 2 and array.shape != (0,):
        raise DataError(f"{who}: a sample has the shape {array.shape}, not [frames, classes]")
    return array


def _refuse_frames(who: str, starts: list[int], bad: NDArray[np.bool_], problem: str) -> None:
    if bad.any():
        row = int(bad.argmax())
        sample = int(np.searchsorted(starts, row, side="right")) - 1
        raise DataError(f"{who}: frame {row - starts[sample]} of sample {sample} {problem}")
