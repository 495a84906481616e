"""Turning text into the ids that a network reads."""

import functools
import itertools
import numbers
import re
import unicodedata
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

from sampan._data_checks import whole_number
from sampan._errors import ArgumentTypeError, ArgumentValueError, DataError

__all__ = ["Vocabulary", "tokenize"]

_UNKNOWN = "<unk>"

# Scripts written without spaces: Thai and Lao, Myanmar, Khmer, kana, and Chinese characters.
_UNSPACED = (
    "\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff\u3005-\u3007\u3040-\u312f\u31f0-\u31ff\u3400-\u9fff"
    "\uf900-\ufaff\U00020000-\U0003ffff"
)
# Terminals' colour codes, control characters, and marks that only affect how text is drawn.
_INVISIBLE = re.compile(
    "\x1b\\[[0-9;]*m|[\0-\x08\x0e-\x1b\x7f\xad\u200e\u200f\u202a-\u202e\u2060\ufe0f\ufeff]"
)
_ASCII_TOKEN = re.compile(r"\w+(?:'\w+)*|\S")


@functools.cache
def _unicode_token() -> re.Pattern[str]:
    # `\w` leaves out combining marks, and with them most vowels of India's scripts.
    codes = itertools.chain(range(0x300, 0x1F000), range(0xE0100, 0xE01F0))
    marks = "".join(c for c in map(chr, codes) if unicodedata.category(c)[0] == "M")
    letter = rf"[^\W{_UNSPACED}]"
    word = rf"{letter}(?:{letter}|[{marks}]|['\u200c\u200d](?={letter}))*"
    flag = "[\U0001f1e6-\U0001f1ff]{2}"
    other = rf"[^\s\u200b-\u200d](?:[{marks}\U0001f3fb-\U0001f3ff]|\u200d[^\s\w])*"
    return re.compile(f"{word}|{flag}|{other}")


def tokenize(text: str, *, lower: bool = True, punctuation: bool = True) -> list[str]:
    """Split text into words, punctuation marks and symbols, after Unicode (NFKC) normalisation.

    Chinese, Japanese, Thai and other scripts without spaces give one token per character. An
    apostrophe inside a word stays there, and an emoji is one token.
    """
    if not isinstance(text, str):
        raise ArgumentTypeError(f"tokenize: expected a str, got {type(text).__name__}")
    text = unicodedata.normalize("NFKC", _INVISIBLE.sub("", text)).replace("\u2019", "'")
    if lower:
        text = text.lower()
    tokens = (_ASCII_TOKEN if text.isascii() else _unicode_token()).findall(text)
    if punctuation:
        return tokens
    return [token for token in tokens if len(token) > 1 or unicodedata.category(token)[0] != "P"]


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
            raise ArgumentTypeError(f"{who}: expected a dict, got {type(mapping).__name__}")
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
