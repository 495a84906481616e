"""`Tagger`."""

import math
import numbers
import os
from collections.abc import Callable, Iterable, Mapping
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from sampan import activation, attr, data_type, evaluator, layer, op, parameters, pretrained
from sampan._base.checks import show, wrong_type
from sampan._base.files import Path
from sampan._errors import ArgumentValueError, DataError, warn_once
from sampan._feed.columns import items_of
from sampan._feed.ragged import Ragged
from sampan._formats.stored_json import need, typed
from sampan._graph.names import scope
from sampan._model import Model
from sampan._runtime import flags
from sampan.pretrained import Encoder
from sampan.tasks._epochs import Batches, Rows, fit_best, rise_and_fall
from sampan.tasks._estimator import Estimator, Kind, Record, Settings
from sampan.tasks._report import Report
from sampan.tasks._splitter import Splitter
from sampan.tasks._tags import Span, TagSet, mark_spans, marked_spans, stray_tags
from sampan.tasks._token_features import Random, WordPieces, WordsAndCharacters
from sampan.trainer import SGD

MOST_TAGS = 1000  # the CRF's time grows with their square
MOST_SPAN_TYPES = MOST_TAGS // 4  # the CRF has four states for each
PREDICTED_AT_ONCE = 1000  # sentences

_WHO = "Tagger"
_Features = WordsAndCharacters | WordPieces


class _Fit(NamedTuple):
    model: Model
    features: _Features
    tags: TagSet
    splitter: Splitter


class Tagger(Estimator):
    """Gives each token of a sentence a tag, as for named entities, phrases or parts of speech.

    A CRF reads the states of bidirectional LSTMs over words and their characters, or those of a
    pretrained encoder. If the tags are BIO or BIOES, it gives only valid sequences.

    Args:
        encoder: What `pretrained.load` takes, or an `Encoder`, which `fit` leaves unchanged.
        epochs: By default enough for 5,000 updates, within 5 to 60; with an encoder, 3 or more.
        batch_size: By default 32 sentences, or 16 with an encoder, and half that for under 2,000.
        validation: The fraction of the sentences that is held out, to stop early and to choose the
            best epoch's weights. With 0, all sentences are trained on for exactly `epochs`.
        seed: Decides the held-out sentences, the order of the others, the new weights and dropout.
    """

    __module__ = "sampan.tasks"

    def __init__(
        self,
        encoder: Path | Encoder | None = None,
        epochs: int | None = None,
        batch_size: int | None = None,
        validation: float = 0.1,
        seed: int = 1,
    ) -> None:
        self.encoder = encoder
        self.epochs, self.batch_size = epochs, batch_size
        self.validation, self.seed = validation, seed

    def fit(self, token_lists: Iterable[Any], tag_lists: Iterable[Any]) -> "Tagger":
        """Train on sentences with a tag, a string or an integer, for each token. Return self."""
        settings = self._settings()
        if not isinstance(self.encoder, Encoder | str | os.PathLike | None):
            raise wrong_type(_WHO, "encoder", self.encoder, "a name, a path or an Encoder")
        tokens, tags = _tagged(token_lists, tag_lists)
        tag_set = TagSet.of(tags)
        if not 2 <= len(tag_set.tags) <= MOST_TAGS:
            raise DataError(
                f"{_WHO}: the sentences have {len(tag_set.tags):,} different tags, "
                f"{show(tag_set.tags)}, but must have from 2 to {MOST_TAGS:,}"
            )
        if tag_set.scheme and len(types := tag_set.types) > MOST_SPAN_TYPES:
            raise DataError(
                f"{_WHO}: the sentences have {len(types):,} types of spans, {show(types)}, but "
                f"may have at most {MOST_SPAN_TYPES}"
            )
        if stray := stray_tags(tag_set.tags):
            warn_once(
                f"{_WHO}: {show(stray)} are not tags of BIO or BIOES, so all tags count as plain "
                "classes: spans are not joined or kept valid, and score is the accuracy. For "
                "spans, use only O and tags that start with B-, I-, E- or S-"
            )
        random = np.random.default_rng(settings.seed)
        is_held = _held_out(tags, settings.validation, random)
        features: _Features
        if self.encoder is None:
            trained = [row for row, held in zip(tokens, is_held, strict=True) if not held]
            features = WordsAndCharacters.of(trained)
        else:
            given = self.encoder
            features = WordPieces.of(
                given if isinstance(given, Encoder) else pretrained.load(given)
            )
        with scope(), flags.seeded(settings.seed):
            model = _train(features, tag_set, tokens, tags, is_held, settings, random)
        splitter = Splitter.of(tokens)
        self._fit = _Fit(model, features.for_prediction(), tag_set, splitter)
        return self

    @property
    def classes_(self) -> NDArray[Any]:
        """The tags, in sorted order."""
        return np.array(self._fitted().tags.tags)

    @property
    def input_columns_(self) -> dict[str, Kind]:
        """The one column of texts, as `spans` takes them."""
        self._fitted()
        return {"text": "text"}

    def predict(self, token_lists: Iterable[Any]) -> list[list[Any]]:
        """Return a list of tags for each list of tokens."""
        fit: _Fit = self._fitted()
        token_lists = _lists("token", token_lists)
        distinct, sentences = _numbered(token_lists)
        parts, columns = fit.features.prepare(distinct, sentences)
        batches = Batches(
            np.arange(len(parts)), PREDICTED_AT_ONCE, lambda r: columns(parts[r], None)
        )
        names = fit.tags.names()
        tags = (names[state] for one in batches for state in fit.model.predict(one).values.tolist())
        return [[next(tags) for _ in row] for row in token_lists]

    def spans(self, texts: Iterable[str]) -> list[list[Span]]:
        """Return each text's spans as `(start, end, label)`, so that `text[start:end]` is the span.

        A text is cut into tokens by `text.tokenize`, except where the training data was cut
        otherwise, as with `U.S.` and `'s`.
        """
        fit: _Fit = self._fitted()
        split = []
        for number, text in enumerate(items_of(_WHO, "texts", texts)):
            if not isinstance(text, str):
                raise DataError(f"{_WHO}: text {number} is {show(text)}, but must be a string")
            split.append(fit.splitter.split(text))
        predicted = self.predict([[token for token, _, _ in row] for row in split])
        return [
            [(row[first][1], row[end - 1][2], label) for first, end, label in fit.tags.spans(tags)]
            for row, tags in zip(split, predicted, strict=True)
        ]

    def report(self, token_lists: Iterable[Any], tag_lists: Iterable[Any]) -> Report:
        """Return precision, recall and F1 for each span type, as seqeval counts them.

        Tags that mark no spans, such as parts of speech, are counted token by token.
        """
        known = self._fitted().tags.tags
        tokens, expected = _tagged(token_lists, tag_lists)
        given = {tag for row in expected for tag in row}
        has_spans = mark_spans(known)
        for tag in given:
            if type(tag) is not type(known[0]) or (has_spans and not mark_spans([*known, tag])):
                raise DataError(
                    f"{_WHO}: the tag {show(tag)} is not like those of fit: {show(known)}"
                )
        predicted = self.predict(tokens)
        if has_spans:
            return Report.of_spans(map(marked_spans, expected), map(marked_spans, predicted))
        flat = ([tag for row in rows for tag in row] for rows in (expected, predicted))
        return Report.of_classes(*flat)

    def score(self, token_lists: Iterable[Any], tag_lists: Iterable[Any]) -> float:
        """Return the F1 of all spans together, or the accuracy if the tags mark no spans."""
        figures = self.report(token_lists, tag_lists).to_dict()
        has_spans = mark_spans(self._fitted().tags.tags)
        return float(figures["micro avg"]["f1-score"] if has_spans else figures["accuracy"])

    def _records(self, columns: Mapping[str, Any], top: int | None) -> list[Record]:
        if top is not None:
            raise ArgumentValueError(f"{_WHO}: top is for classes and items, but this gives spans")
        (column,) = columns.values()
        texts = list(items_of(_WHO, "texts", column))
        return [
            {"spans": [{"start": a, "end": b, "label": x, "text": text[a:b]} for a, b, x in spans]}
            for text, spans in zip(texts, self.spans(texts), strict=True)
        ]

    def _export(self) -> tuple[Model, Record]:
        fit: _Fit = self._fitted()
        return fit.model, {
            **fit.features.to_json(),
            **fit.tags._asdict(),
            "compounds": sorted(fit.splitter.compounds),
            "clitics": list(fit.splitter.clitics),
        }

    def _restore(self, model: Model, state: Record, title: str) -> _Fit:
        features = (WordPieces if "tokenizer" in state else WordsAndCharacters).from_json(state)
        compounds, clitics = (typed(state[key], list[str]) for key in ("compounds", "clitics"))
        tags = TagSet(typed(state["tags"], list[str | int | bool]), state["scheme"])
        need(len(tags.names()) == model._network.layers["scores"]["size"], "tags")
        return _Fit(model, features, tags, Splitter(frozenset(compounds), tuple(clitics)))

    def _saved_params(self) -> Record:
        name = os.fspath(self.encoder) if isinstance(self.encoder, str | os.PathLike) else None
        return super()._saved_params() | {"encoder": name}


def _train(
    features: _Features,
    tag_set: TagSet,
    token_lists: list[list[str]],
    tag_lists: list[list[Any]],
    is_held: NDArray[np.bool_],
    settings: Settings,
    random: np.random.Generator,
) -> Model:
    distinct, sentences = _numbered(token_lists)
    parts, columns = features.prepare(distinct, sentences)
    states = Ragged(Ragged.from_lists(tag_set.encode(tag_lists)).values, parts.offsets)
    part_is_held = np.repeat(is_held, sentences.lengths)[parts.offsets[0][:-1]]
    rows, held = np.flatnonzero(~part_is_held), np.flatnonzero(part_is_held)
    size = settings.batch_size or features.default_batch_size(len(rows))
    epochs = settings.epochs or features.default_epochs(math.ceil(len(rows) / size))
    rule, factor = features.rule(rise_and_fall(epochs * math.ceil(len(rows) / size)))

    x, costs = features.network()
    count = len(tag_set.names())
    weights, bias = (
        attr.Param(learning_rate=factor),
        attr.Param(initial_std=0, learning_rate=factor),
    )
    scores = layer.fc(x, count, activation.Linear(), "scores", weights, bias)
    label = layer.data("states", data_type.integer_value_sequence(count))
    transitions = attr.Param("transitions", initial_std=0, learning_rate=10 * factor)
    cost = layer.crf(scores, label, param_attr=transitions)
    best = layer.crf_decoding(scores, count, None, transitions, "best", **tag_set.constraints())
    if tag_set.scheme:
        evaluator.chunk(judged := best, label, "IOBES", len(tag_set.types), "spans")
    else:
        evaluator.classification_error(judged := op.one_hot(best, count), label, "error")
    values = parameters.create([cost, *costs])
    trainer = SGD([cost, *costs], values, rule, extra_layers=judged)

    def reader(order: Callable[[], Rows], noise: Random) -> Callable[[], Batches]:
        return lambda: Batches(
            order(), size, lambda r: columns(parts[r], noise) | {"states": states[r]}
        )

    def validate() -> dict[str, float]:
        found = trainer.test(reader(lambda: held, None)).metrics
        return (
            {"F1": found["spans.F1-score"]} if tag_set.scheme else {"accuracy": 1 - found["error"]}
        )

    shuffled = reader(lambda: random.permutation(rows), random)
    fit_best(trainer, shuffled, epochs, validate, int(parts.lengths[held].sum()))
    return Model(best, values)


def _lists(what: str, given: Iterable[Any]) -> list[list[Any]]:
    """Return the sentences' tokens, or their tags, as lists of Python's own strings or integers."""
    rows = []
    kinds: set[type] = set()
    for number, row in enumerate(items_of(_WHO, f"{what}_lists", given)):
        if not isinstance(row, list | tuple) and len(getattr(row, "shape", ())) != 1:
            cure = "; split it into tokens, or call spans" * (
                isinstance(row, str) and what == "token"
            )
            raise DataError(
                f"{_WHO}: sentence {number} has the {what}s {show(row)}, but needs a list{cure}"
            )
        items = [item.item() if isinstance(item, np.generic) else item for item in row]
        for item in items:
            if type(item) in kinds:
                continue
            if not kinds and isinstance(item, str if what == "token" else str | numbers.Integral):
                kinds.add(type(item))
                continue
            accepted = "strings" if what == "token" else "all strings or all integers"
            raise DataError(
                f"{_WHO}: sentence {number} has the {what} {show(item)}, but {what}s must be "
                + accepted
            )
        rows.append(items)
    return rows


def _tagged(
    token_lists: Iterable[Any], tag_lists: Iterable[Any]
) -> tuple[list[list[str]], list[list[Any]]]:
    """Return the tokens and the tags of the sentences that are not empty."""
    tokens, tags = _lists("token", token_lists), _lists("tag", tag_lists)
    if len(tokens) != len(tags):
        raise DataError(f"{_WHO}: there are {len(tokens):,} sentences, but {len(tags):,} tag lists")
    for number, (words, labels) in enumerate(zip(tokens, tags, strict=True)):
        if len(words) != len(labels):
            raise DataError(
                f"{_WHO}: sentence {number} has {len(words)} tokens, but {len(labels)} tags"
            )
    if not any(tokens):
        raise DataError(f"{_WHO}: there are no tokens in the {len(tokens):,} sentences")
    return list(filter(None, tokens)), list(filter(None, tags))


def _numbered(token_lists: list[list[str]]) -> tuple[list[str], Ragged]:
    """Return the distinct tokens, and the sentences that are not empty as numbers in that list."""
    numbers: dict[str, int] = {}
    ids = (numbers.setdefault(token, len(numbers)) for row in token_lists for token in row)
    starts = np.cumsum([0, *map(len, filter(None, token_lists))])
    sentences = Ragged(np.fromiter(ids, np.int64), [starts])
    return list(numbers), sentences


def _held_out(
    tag_lists: list[list[Any]], fraction: float, random: np.random.Generator
) -> NDArray[np.bool_]:
    """Choose the sentences to validate on. One with each tag always stays for training."""
    order = random.permutation(len(tag_lists)).tolist()
    kept = set({tag: row for row in order for tag in tag_lists[row]}.values())
    is_held = np.zeros(len(order), bool)
    is_held[[row for row in order if row not in kept][: round(fraction * len(order))]] = True
    return is_held
