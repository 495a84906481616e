"""Unicode's normal forms, in a time that is about linear in the length of any text."""

import itertools
import unicodedata
from typing import Literal

LONG_RUN = 64  # marks in a row


def normalize(form: Literal["NFC", "NFKC"], text: str) -> str:
    """Return what `unicodedata.normalize` does, which sorts a run of marks in quadratic time."""
    if len(text) >= LONG_RUN and not text.isascii() and not unicodedata.is_normalized(form, text):
        import regex  # it is slow to import

        # NFKC makes marks of the two half-width signs of kana.
        runs = rf"[\p{{M}}\uff9e\uff9f]{{{LONG_RUN},}}"
        text = regex.sub(runs, lambda run: _in_order(run[0], form == "NFKC"), text)
    return unicodedata.normalize(form, text)


def _in_order(marks: str, compatible: bool) -> str:
    decomposed = "".join(unicodedata.normalize("NFKD" if compatible else "NFD", x) for x in marks)
    runs = itertools.groupby(decomposed, lambda mark: unicodedata.combining(mark) > 0)
    return "".join("".join(sorted(run, key=unicodedata.combining)) for _, run in runs)
