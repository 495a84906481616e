"""Turns any number of texts into token ids, a chunk at a time."""

import contextlib
from collections.abc import Iterable, Iterator
from typing import Any

from sampan._base.checks import show
from sampan._base.extras import MissingExtraError
from sampan._errors import DataError, warn_once
from sampan._feed.columns import items_of
from sampan.pretrained._source import library

Text = str | tuple[str, str]

# A chunk ends at either limit, which bounds the memory of its encodings.
_CHUNK_TEXTS = 2048
_CHUNK_CHARACTERS = 1 << 19
# The library tokenises a text whole, at up to 250 bytes a character, and aborts with no memory.
MOST_CHARACTERS = 1_000_000
# A text with this many characters for each token of the limit is almost sure to be cut.
_LONG_CHARACTERS = 8


def tokenizers_library() -> Any:
    """Import tokenizers, in a version that gives the tokens' offsets."""
    tokenizers = library("tokenizers")
    if not hasattr(tokenizers.Tokenizer, "encode_batch_fast"):
        raise MissingExtraError(
            f"sampan.pretrained cannot use tokenizers {tokenizers.__version__}; install a version "
            "that it can with: pip install 'sampan[pretrained]'"
        )
    return tokenizers


@contextlib.contextmanager
def without_panics() -> Iterator[None]:
    """Make a ValueError of a panic in the library's Rust, which is not even an Exception."""
    try:
        yield
    except BaseException as error:
        if type(error).__name__ != "PanicException":
            raise
        raise ValueError(str(error)) from None


@contextlib.contextmanager
def _blaming_the_tokenizer(who: str) -> Iterator[None]:
    try:
        with without_panics():
            yield
    except Exception as error:  # the library raises no narrower class
        raise DataError(f"{who}: the tokenizer failed ({error})") from error


class Tokenizer:
    """A tokenizer of the library, with the prompt that goes before each text."""

    def __init__(self, backend: Any, prompt: str, splits_special_tokens: bool) -> None:
        self._backend, self._prompt = backend, prompt
        backend.encode_special_tokens = splits_special_tokens

    def __reduce__(self) -> tuple[Any, ...]:
        return Tokenizer.from_json, (self.to_json(),)

    def to_json(self) -> dict[str, Any]:
        """Return what `from_json` takes."""
        return {
            "json": self._backend.to_str(),
            "prompt": self._prompt,
            "splits_special_tokens": self._backend.encode_special_tokens,
        }

    @classmethod
    def from_json(cls, saved: dict[str, Any]) -> "Tokenizer":
        """Return a saved tokenizer."""
        with without_panics():
            backend = tokenizers_library().Tokenizer.from_buffer(saved["json"].encode())
        if not backend.truncation:
            raise ValueError("its tokenizer has no limit")
        return cls(backend, str(saved["prompt"]), bool(saved["splits_special_tokens"]))

    def encode(
        self, who: str, texts: Iterable[Any], pairs: bool = False, offsets: bool = False
    ) -> Iterator[list[Any]]:
        """Yield lists of the library's encodings."""
        encode = self._backend.encode_batch if offsets else self._backend.encode_batch_fast
        if pairs:
            encode = self._encode_pairs
        done = 0
        for chunk in self._chunks(who, items_of(who, "texts", texts), pairs, offsets):
            try:
                with _blaming_the_tokenizer(who):
                    encodings = encode(chunk)
            except DataError:
                for number, text in enumerate(chunk, done):
                    _refuse_surrogate(f"{who}: text {number}", "".join(text))
                raise
            done += len(chunk)
            self._warn_if_tokens_are_lost(who, chunk[-1], encodings[-1])  # a long text ends a chunk
            yield encodings

    def encode_words(
        self, who: str, words: list[str]
    ) -> tuple[list[int], list[list[int]], list[int]]:
        """Return the ids before a text, those of each word within a text, and those after it."""
        for word in words:
            _refuse_surrogate(f"{who}: the token {word[:40]!a}", word)
        pieces = []
        with _blaming_the_tokenizer(who):
            frame = self._backend.encode(self._prompt.rstrip())
            for start in range(0, len(words), _CHUNK_TEXTS):
                spaced = [self._short(" " + word) for word in words[start : start + _CHUNK_TEXTS]]
                encodings = self._backend.encode_batch_fast(spaced, add_special_tokens=False)
                pieces += [encoding.ids for encoding in encodings]
        end = len(frame) - sum(frame.special_tokens_mask[-1:])  # some tokenizers add none
        return frame.ids[:end], pieces, frame.ids[end:]

    def _encode_pairs(self, chunk: list[Text]) -> list[Any]:
        limit = self._backend.truncation["max_length"]
        long = {
            number: self._long_pair(*text)
            for number, text in enumerate(chunk)
            if isinstance(text, tuple)
            and min(map(len, text)) > limit
            and len(text[0]) * len(text[1]) > (_LONG_CHARACTERS * limit) ** 2
        }
        others = [text for number, text in enumerate(chunk) if number not in long]
        short = iter(self._backend.encode_batch_fast(others))
        return [long[number] if number in long else next(short) for number in range(len(chunk))]

    def _long_pair(self, first: str, second: str) -> Any:
        """The library joins all pieces cut from one half with all from the other, at great cost.

        Cutting an encoding again drops those pieces. The longer half must stay the longer one,
        since it gets the odd token.
        """
        halves = self._backend.encode_batch_fast([first, second], add_special_tokens=False)
        lengths = [len(half) + sum(map(len, half.overflowing)) for half in halves]
        limit, side = (self._backend.truncation[key] for key in ("max_length", "direction"))
        if min(lengths) <= limit:
            return self._backend.encode(first, second)
        for half, length in zip(halves, lengths, strict=True):
            half.truncate(limit - 1 - (length < max(lengths)), direction=side)
        return self._backend.post_process(*halves)

    @property
    def _cuts_start(self) -> bool:
        return bool(self._backend.truncation["direction"] == "left")

    def _short(self, text: str, prompt: str = "") -> str:
        """Return the prompt and the text, less what lies far beyond the limit of tokens."""
        if len(text) <= MOST_CHARACTERS:
            return prompt + text
        return text[-MOST_CHARACTERS:] if self._cuts_start else prompt + text[:MOST_CHARACTERS]

    def _warn_if_tokens_are_lost(self, who: str, text: Text, encoding: Any) -> None:
        longest = len(text) if isinstance(text, str) else max(map(len, text))
        if longest >= MOST_CHARACTERS and len(encoding) < self._backend.truncation["max_length"]:
            warn_once(
                f"{who}: only {MOST_CHARACTERS:,} characters of a text are read, and one has fewer "
                "tokens in them than the model takes; remove its long runs of spaces or of data"
            )

    def _chunks(
        self, who: str, items: Iterator[Any], pairs: bool, offsets: bool
    ) -> Iterator[list[Text]]:
        chunk: list[Text] = []
        characters = 0
        for number, item in enumerate(items):
            if isinstance(item, str):
                if offsets and len(item) > MOST_CHARACTERS and self._cuts_start:
                    raise DataError(  # the offsets would count from the cut
                        f"{who}: text {number} has {len(item):,} characters, but a model that "
                        f"keeps the end of a text takes at most {MOST_CHARACTERS:,}"
                    )
                chunk.append(self._short(item, self._prompt))
                characters += len(item)
            else:
                first, second = _pair(who, number, item, pairs)
                chunk.append((self._short(first, self._prompt), self._short(second)))
                characters += len(first) + len(second)
            if len(chunk) == _CHUNK_TEXTS or characters >= _CHUNK_CHARACTERS:
                yield chunk
                chunk, characters = [], 0
        if chunk:
            yield chunk


def _pair(who: str, number: int, item: Any, allowed: bool) -> tuple[str, str]:
    is_list = isinstance(item, list | tuple) or getattr(item, "ndim", 0) == 1
    if allowed and is_list and len(item) == 2 and all(isinstance(half, str) for half in item):
        return item[0], item[1]
    accepted = "a string or a pair of strings" if allowed else "a string"
    raise DataError(f"{who}: text {number} is {show(item)}, but must be {accepted}")


def _refuse_surrogate(subject: str, text: str) -> None:
    try:
        text.encode()
    except UnicodeEncodeError as error:
        raise DataError(
            f"{subject} holds the lone surrogate {text[error.start]!a}, which is not a character; "
            "the text was probably decoded with the wrong encoding"
        ) from None
