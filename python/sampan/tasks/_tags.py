"""What a tagger's tags mean: the spans that they mark, and the states of its CRF."""

import itertools
import re
from collections.abc import Collection, Iterable, Sequence
from typing import Any, NamedTuple

Span = tuple[int, int, Any]  # the first token, the one after the last, and the label

OUTSIDE = "O"
NO_TYPE = "_"  # seqeval's label for the spans of bare tags, such as B and I

_SPAN_TAG = re.compile(r"O|[BIES](-.+)?", re.DOTALL)
_SPAN_START = re.compile(r"B[-_].", re.IGNORECASE)
_PLACES = "BIES"  # in the order of the chunk evaluator's scheme IOBES
# What each scheme writes for the first, an inner, the last and the only token of a span.
_LETTERS = {"BIO": "BIIB", "BIOES": _PLACES}


def mark_spans(tags: Collection[Any]) -> bool:
    """Tell whether these are tags such as B-PER and O, and not classes of single tokens."""
    return all(isinstance(tag, str) and _SPAN_TAG.fullmatch(tag) for tag in tags) and (
        any(len(tag) > 1 for tag in tags) or ("B" in tags and ("I" in tags or "E" in tags))
    )


def stray_tags(tags: Collection[Any]) -> list[str]:
    """Return the tags that keep others, such as B-PER, from marking spans."""
    if not any(isinstance(tag, str) and _SPAN_START.match(tag) for tag in tags):
        return []
    return [tag for tag in tags if not _SPAN_TAG.fullmatch(tag)]


def marked_spans(tags: Sequence[Any]) -> list[Span]:
    """Return the spans as conlleval and seqeval read them: a stray I or E starts a span too."""
    spans: list[Span] = []
    open_type = None
    for index, tag in enumerate(tags):
        kind = None if tag == OUTSIDE else tag[2:] or NO_TYPE
        if kind is not None and kind == open_type and tag[0] in "IE":
            spans[-1] = spans[-1][0], index + 1, kind
        elif kind is not None:
            spans.append((index, index + 1, kind))
        open_type = kind if tag[0] in "BI" else None
    return spans


class TagSet(NamedTuple):
    """The tags, and the CRF's states for them.

    Under a scheme the states are those of BIOES, even for BIO, since knowing where a span ends
    makes a better tagger. Otherwise each tag is a state.
    """

    tags: list[Any]
    scheme: str | None  # 'BIO' or 'BIOES'

    @classmethod
    def of(cls, tag_lists: Sequence[Sequence[Any]]) -> "TagSet":
        """Find the scheme of the training data. IO, IOB1 and IOE count as other tags."""
        tags = sorted({tag for row in tag_lists for tag in row})
        if not mark_spans(tags):
            return cls(tags, None)
        starts = [row[span[0]][0] in "BS" for row in tag_lists for span in marked_spans(row)]
        if 2 * sum(starts) <= len(starts):
            return cls(tags, None)
        scheme = "BIOES" if any(tag[0] in "ES" for tag in tags) else "BIO"
        draft = cls(tags, scheme)
        names = draft.names()
        # A stray I becomes a B, which the data may lack.
        used = {state for row in draft.encode(tag_lists) for state in row}
        return cls(sorted({names[state] for state in used}), scheme)

    @property
    def types(self) -> list[str]:
        """The labels of the spans, under a scheme."""
        return sorted({tag[2:] or NO_TYPE for tag in self.tags if tag != OUTSIDE})

    def names(self) -> list[Any]:
        """Return the tag of each state."""
        if self.scheme is None:
            return self.tags
        endings = ["" if kind == NO_TYPE else f"-{kind}" for kind in self.types]
        return [letter + end for end in endings for letter in _LETTERS[self.scheme]] + [OUTSIDE]

    def encode(self, tag_lists: Iterable[Sequence[Any]]) -> list[list[int]]:
        """Return each token's state."""
        if self.scheme is None:
            states = {tag: state for state, tag in enumerate(self.tags)}
            return [[states[tag] for tag in row] for row in tag_lists]
        firsts = {kind: len(_PLACES) * number for number, kind in enumerate(self.types)}
        encoded = []
        for row in tag_lists:
            encoded.append([len(_PLACES) * len(firsts)] * len(row))
            for start, end, kind in marked_spans(row):
                begin, inside, last, single = range(firsts[kind], firsts[kind] + len(_PLACES))
                several = [begin, *[inside] * (end - start - 2), last]
                encoded[-1][start:end] = several if end - start > 1 else [single]
        return encoded

    def constraints(self) -> dict[str, Any]:
        """Return the arguments of `crf_decoding` that permit only valid sequences of known tags."""
        if self.scheme is None:
            return {}
        states = [*itertools.product(self.types, _PLACES), (None, OUTSIDE)]
        known = [name in self.tags for name in self.names()]
        # Without O, a sentence of any length needs some span of one token.
        singles = (usable for usable, (_, place) in zip(known, states, strict=True) if place == "S")
        known[-1] = known[-1] or not any(singles)
        first = [
            usable and place in "BSO" for usable, (_, place) in zip(known, states, strict=True)
        ]
        last = [place in "ESO" for _, place in states]
        allowed = [
            [
                first[j] if last[i] else known[j] and kind == before and place in "IE"
                for j, (kind, place) in enumerate(states)
            ]
            for i, (before, _) in enumerate(states)
        ]
        return {"allowed": allowed, "first": first, "last": last}

    def spans(self, tags: Sequence[Any]) -> list[Span]:
        """Return a sentence's spans.

        Of plain classes each token is a span, or each run of one class if O is among them.
        """
        if mark_spans(self.tags):
            return marked_spans(tags)
        spans: list[Span] = []
        for index, tag in enumerate(tags):
            if index and tag == tags[index - 1] != OUTSIDE and OUTSIDE in self.tags:
                spans[-1] = spans[-1][0], index + 1, tag
            elif tag != OUTSIDE:
                spans.append((index, index + 1, tag))
        return spans
