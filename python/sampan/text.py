"""Turning text into the ids that a network reads."""

import numbers
import re
import unicodedata
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any, Literal, overload

import numpy as np
import regex
from numpy.typing import NDArray

from sampan._base import files, unicode
from sampan._base.checks import whole_number, wrong_type
from sampan._errors import ArgumentTypeError, ArgumentValueError, DataError
from sampan._formats import word_vectors
from sampan._runtime import flags

__all__ = ["Vocabulary", "load_vectors", "tokenize"]

_UNKNOWN = "<unk>"

# Terminals' colour codes, and marks that only affect how text is drawn. A joiner counts between
# letters and in emoji, and after a mark, where it changes the letter in India's scripts.
_INVISIBLE = regex.compile(
    r"\x1b\[[0-9;]*m|[\p{Bidi_Control}\xad\u2060\ufe0f\ufeff]"
    r"|(?<!\p{M})[\u200c\u200d](?![\p{L}\p{M}\p{ExtPict}])"
)
# Other shapes of the same character: wide, narrow, bold, joined and so on. The rest of NFKC spells
# signs out, which would make 10 cubed into 103.
_SHAPES = regex.compile(
    r"[[\p{dt=Wide}\p{dt=Narrow}\p{dt=Font}\p{dt=Small}\p{dt=Vertical}\p{dt=Initial}\p{dt=Medial}"
    r"\p{dt=Final}\p{dt=Isolated}[\p{dt=Compat}&&[\p{LC}\p{P}\p{Radical}]]]--\p{ExtPict}]+",
    regex.VERSION1,
)
_SHAPE = regex.compile(_SHAPES.pattern.removesuffix("+"), regex.VERSION1)
# \X alone would count back through a run of flags for each of them.
_CHARACTER = regex.compile(r"\p{RI}{2}|\X")
_APOSTROPHE = regex.compile(r"\u2019|(?<=\p{L})\xb4(?=\p{L})")
# \X is a character as a reader sees it. Scripts that are written without spaces have no words here.
_UNSPACED = r"\p{Line_Break=SA}\p{scx=Han}\p{scx=Hiragana}\p{scx=Katakana}\p{scx=Bopomofo}"
_LETTER = rf"(?=[[\p{{L}}\p{{Nd}}\p{{Nl}}_]--[{_UNSPACED}\p{{ExtPict}}]](?!\u20e3))\X\p{{M}}*"
_TOKEN = regex.compile(
    rf"{_LETTER}(?:'?{_LETTER})*+|\p{{RI}}{{2}}|(?![\s\p{{Cc}}\p{{M}}\u200b-\u200d])\X\p{{M}}*",
    regex.VERSION1,
)
_ASCII_TOKEN = re.compile(r"\w+(?:'\w+)*|[!-~]")  # the same, several times faster


def _normalized(text: str) -> str:
    text = _SHAPES.sub(lambda run: _plain(run[0]), _INVISIBLE.sub("", text))
    return _APOSTROPHE.sub("'", _composed(text))


def _plain(text: str) -> str:
    return unicode.normalize("NFKC", text)


def _composed(text: str) -> str:
    return unicode.normalize("NFC", text)


def _lowered(text: str) -> str:
    """It keeps the length. Python gives the Turkish capital's dot to an i that has one already."""
    return text.replace("\u0130", "i").lower()


@overload
def tokenize(
    text: str, *, lower: bool = ..., punctuation: bool = ..., offsets: Literal[False] = ...
) -> list[str]: ...
@overload
def tokenize(
    text: str, *, lower: bool = ..., punctuation: bool = ..., offsets: Literal[True]
) -> list[tuple[str, int, int]]: ...
def tokenize(
    text: str, *, lower: bool = True, punctuation: bool = True, offsets: bool = False
) -> list[str] | list[tuple[str, int, int]]:
    """Split text into words, punctuation marks and symbols.

    Accents are composed, and full-width letters, ligatures and the like become plain ones. Chinese,
    Japanese, Thai and other scripts without spaces give one token per character. An apostrophe
    inside a word stays there, and an emoji is one token.

    With `offsets`, each item is `(token, start, end)`, where `text[start:end]` is what the token
    was made from.
    """
    if not isinstance(text, str):
        raise ArgumentTypeError(f"tokenize: expected a str, got {type(text).__name__}")
    if offsets:
        return [one for one in _placed_tokens(text, lower) if punctuation or _is_word(one[0])]
    if not text.isascii() or "\x1b" in text:
        text = _normalized(text)
    if lower:
        text = _composed(_lowered(text))
    tokens: list[str] = (_ASCII_TOKEN if text.isascii() else _TOKEN).findall(text)
    return tokens if punctuation else list(filter(_is_word, tokens))


def _is_word(token: str) -> bool:
    return len(token) > 1 or unicodedata.category(token)[0] != "P"


def _placed_tokens(text: str, lower: bool) -> list[tuple[str, int, int]]:
    """Take the steps of `tokenize`, and follow where each character came from."""
    places = [(i, i + 1) for i in range(len(text))]

    def replace(pattern: "regex.Pattern[str]", change: Callable[[str], str]) -> None:
        nonlocal text, places
        pieces, moved, done = [], [], 0
        for match in pattern.finditer(text):
            if (new := change(match[0])) != match[0]:
                start, end = match.span()
                pieces += [text[done:start], new]
                moved += places[done:start] + [(places[start][0], places[end - 1][1])] * len(new)
                done = end
        text, places = "".join(pieces) + text[done:], moved + places[done:]

    if not text.isascii() or "\x1b" in text:
        replace(_INVISIBLE, lambda _: "")
        replace(_SHAPE, _plain)
        replace(_CHARACTER, _composed)
        text = _APOSTROPHE.sub("'", text)
    if lower:
        text = _lowered(text)
        if not unicodedata.is_normalized("NFC", text):
            replace(_CHARACTER, _composed)
    matches = (_ASCII_TOKEN if text.isascii() else _TOKEN).finditer(text)
    return [(one[0], places[one.start()][0], places[one.end() - 1][1]) for one in matches]


def load_vectors(
    path: files.Path,
    vocabulary: "Iterable[str] | Mapping[str, int]",
    *,
    encoding: str | None = None,
) -> NDArray[np.float32]:
    """Return a row for each token of a vocabulary, from a GloVe, word2vec or fastText text file.

    Give the result to an embedding as `Param(initializer=lambda name: vectors)`. A token that the
    file has only in another letter case gets the first such vector. One that it lacks gets random
    numbers, with the mean and the spread of those found. Compression and `encoding` are as for
    `reader.table`.
    """
    name = files.path_name("load_vectors", path)
    files.check_encoding("load_vectors", encoding)
    if isinstance(vocabulary, Mapping):
        vocabulary = Vocabulary.from_dict(vocabulary)
    tokens = Vocabulary(_not_text("load_vectors", vocabulary))
    folded = {token.lower() for token in tokens}
    exact: dict[str, NDArray[np.float32]] = {}
    other_case: dict[str, NDArray[np.float32]] = {}
    for number, token, numbers_text in word_vectors.entries(name, encoding):
        key = token.lower()
        is_wanted = token in tokens and token not in exact
        if is_wanted or (key in folded and key not in other_case):
            vector = word_vectors.parse(numbers_text, f"{name}, line {number}")
            other_case.setdefault(key, vector)
            if is_wanted:
                exact[token] = vector
    if not other_case:
        raise DataError(f"load_vectors: {name} has none of the vocabulary's {len(tokens):,} tokens")
    rows = [exact.get(token, other_case.get(token.lower())) for token in tokens]
    is_found = np.array([row is not None for row in rows])
    found = np.stack([row for row in rows if row is not None])
    vectors = np.empty((len(rows), found.shape[1]), np.float32)
    vectors[is_found] = found
    shape = len(rows) - len(found), found.shape[1]
    mean, deviation = found.mean(dtype=float), found.std(dtype=float)  # squares may overflow
    drawn = np.random.default_rng(flags.seed()).normal(mean, deviation, shape)
    vectors[~is_found] = drawn.clip(np.finfo(np.float32).min, np.finfo(np.float32).max)
    return vectors


class Vocabulary:
    """Tokens numbered from 0 in the order given. Any other token gets the id of `<unk>`.

    `len`, `in` and iteration work as on a list of the tokens, and `vocabulary[token]` is an id.
    """

    def __init__(self, tokens: Iterable[str]) -> None:
        self._tokens = list(_not_text("Vocabulary", tokens))
        self._ids: dict[str, int] = {}
        for index, token in enumerate(self._tokens):
            _check_token("Vocabulary", token)
            if self._ids.setdefault(token, index) != index:
                raise ArgumentValueError(f"Vocabulary: the token {token!r} is given twice")

    @classmethod
    def build(
        cls,
        token_lists: Iterable[Iterable[str]],
        min_count: int = 1,
        max_size: int | None = None,
        *,
        specials: Iterable[str] = (_UNKNOWN,),
    ) -> "Vocabulary":
        """Number `specials`, then the tokens seen at least `min_count` times, commonest first.

        Ties go in alphabetical order. `max_size` bounds the length, `specials` included.
        """
        who = "Vocabulary.build"
        reserved = list(_not_text(who, specials))
        min_count = whole_number(who, "min_count", min_count, 0)
        if max_size is not None:
            max_size = whole_number(who, "max_size", max_size, len(reserved))
        counts: Counter[str] = Counter()
        for tokens in token_lists:
            counts.update(iter(_not_text(who, tokens)))
        for token in counts:
            _check_token(who, token)
        kept = [token for token, n in counts.items() if n >= min_count and token not in reserved]
        kept.sort(key=lambda token: (-counts[token], token))
        return cls((reserved + kept)[:max_size])

    def encode(self, tokens: Iterable[str]) -> list[int]:
        """Return the tokens' ids. Without `<unk>`, an unknown token raises `DataError`."""
        ids = self._ids
        return [ids[t] if t in ids else self[t] for t in _not_text("Vocabulary.encode", tokens)]

    def decode(self, ids: Iterable[int]) -> list[str]:
        """Return the ids' tokens."""
        tokens: list[str] = []
        for index in ids:
            if not (isinstance(index, numbers.Integral) and 0 <= index < len(self)):
                raise DataError(
                    f"Vocabulary.decode: expected ids from 0 to {len(self) - 1}, got {index!r}"
                )
            tokens.append(self._tokens[int(index)])
        return tokens

    def to_dict(self) -> dict[str, int]:
        """Return a new dict from token to id, which JSON can store."""
        return dict(self._ids)

    @classmethod
    def from_dict(cls, mapping: Mapping[str, int]) -> "Vocabulary":
        """Return the vocabulary of a dict from token to id, whose ids run from 0 without a gap."""
        who = "Vocabulary.from_dict"
        if not isinstance(mapping, Mapping):
            raise wrong_type(who, "mapping", mapping, "a dict")
        tokens: dict[int, str] = {}
        for token, given in mapping.items():
            index = whole_number(who, f"the id of {token!r}", given, 0)
            if index >= len(mapping) or index in tokens:
                raise ArgumentValueError(
                    f"{who}: {token!r} is {index}; expected 0 to {len(mapping) - 1}, once each"
                )
            tokens[index] = token
        return cls(tokens[index] for index in range(len(tokens)))

    def __getitem__(self, token: str) -> int:
        _check_token("Vocabulary", token)
        index = self._ids.get(token, self._ids.get(_UNKNOWN))
        if index is None:
            raise DataError(f"Vocabulary: {token!r} is unknown, and there is no {_UNKNOWN!r} token")
        return index

    def __len__(self) -> int:
        return len(self._tokens)

    def __iter__(self) -> Iterator[str]:
        return iter(self._tokens)

    def __contains__(self, token: object) -> bool:
        return token in self._ids

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Vocabulary) and self._tokens == other._tokens

    def __hash__(self) -> int:
        return hash(tuple(self._tokens))

    def __repr__(self) -> str:
        return f"<Vocabulary of {len(self):,} tokens>"


def _not_text(who: str, tokens: Iterable[str]) -> Iterable[str]:
    if isinstance(tokens, str | bytes) or not isinstance(tokens, Iterable):
        raise ArgumentTypeError(
            f"{who}: expected a list of tokens, got {type(tokens).__name__}; split text with "
            "text.tokenize, or into characters with list"
        )
    return tokens


def _check_token(who: str, token: Any) -> None:
    if not isinstance(token, str):
        raise ArgumentTypeError(f"{who}: a token must be a str, got {token!r}")
