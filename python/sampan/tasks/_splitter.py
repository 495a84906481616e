"""Cuts a text into tokens as a tagger's training data was cut."""

import itertools
import re
from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

from sampan.text import tokenize

Token = tuple[str, int, int]

_MOST_PIECES = 12
_CLITIC = re.compile(r"n't|'\w{1,2}|\w{1,2}'")
_DIGITS = re.compile(r"\d+")


def _form(token: str) -> str:
    """Any number stands for all others."""
    return _DIGITS.sub("0", token.lower())


class Splitter(NamedTuple):
    """`text.tokenize`, corrected by the training data's tokens, such as `U.S.`, `3.5` and `'s`."""

    compounds: frozenset[str]  # tokens that `tokenize` would cut
    clitics: tuple[str, ...]  # tokens that it would leave joined to a word

    @classmethod
    def of(cls, token_lists: Sequence[Sequence[str]]) -> "Splitter":
        """Learn from the training data.

        What is more often two tokens than one is no compound, or `1989.` would be one like `1.`.
        """
        counts = Counter(itertools.chain.from_iterable(token_lists))
        cut = {token: tokenize(token) for token in counts if token.split() == [token]}
        forms = {token: _form("".join(pieces)) for token, pieces in cut.items()}
        lead: Counter[str] = Counter()
        for token, pieces in cut.items():
            if 1 < len(pieces) <= _MOST_PIECES:
                lead[forms[token]] += counts[token]
        for row in token_lists:
            for first, second in itertools.pairwise(forms.get(token, " ") for token in row):
                if first + second in lead:
                    lead[first + second] -= 1
        compounds = frozenset(form for form, count in lead.items() if count >= 0)
        return cls(compounds, tuple(sorted(filter(_CLITIC.fullmatch, set(forms.values())))))

    def split(self, text: str) -> list[Token]:
        """Return `(token, start, end)`. Of touching pieces, the longest known compound is taken."""
        pieces = tokenize(text, lower=False, offsets=True)
        tokens: list[Token] = []
        first = 0
        while first < len(pieces):
            joined, start, end = pieces[first]
            token, following = pieces[first], first + 1
            for index in range(first + 1, min(first + _MOST_PIECES, len(pieces))):
                if pieces[index][1] > end:
                    break
                joined, end = joined + pieces[index][0], pieces[index][2]
                if _form(joined) in self.compounds:
                    token, following = (joined, start, end), index + 1
            tokens += self._without_clitic(*token)
            first = following
        return tokens

    def _without_clitic(self, word: str, start: int, end: int) -> list[Token]:
        if "'" in word and len(word) == end - start:
            for clitic in self.clitics:
                is_prefix = clitic.endswith("'")
                has_it = word.lower().startswith if is_prefix else word.lower().endswith
                if len(word) > len(clitic) and has_it(clitic):
                    cut = len(clitic) if is_prefix else len(word) - len(clitic)
                    return [(word[:cut], start, start + cut), (word[cut:], start + cut, end)]
        return [(word, start, end)]
