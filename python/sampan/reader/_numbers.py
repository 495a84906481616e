"""Numbers as spreadsheets and people write them."""

import re
import unicodedata
from collections.abc import Iterable
from decimal import Decimal
from typing import Any

MISSING = frozenset(["", "-", "?", "na", "n/a", "#n/a", "nan", "null", "none", "\\n"])
_MAX_DIGITS = 100  # of a whole number, so that "1e99999" cannot fill the memory
_PLAIN = re.compile(r"-?\d{1,18}(\.\d+)?")
_SHORTENED = re.compile(r"-?\d[.,]\d{1,5}E\+(1[1-9]|[2-9]\d)")  # Excel, from 12 digits on

# By decimal mark. Groups are of three digits, or of two before the last, as in India.
_FORMS = {
    mark: re.compile(
        rf"[+-]?(?=[.,]?\d)(\d*|[1-9]\d{{0,2}}([{group} '\u2019])(\d{{2,3}}\2)*\d{{3}})"
        rf"([{mark}]\d*)?([eE][+-]?\d{{1,9}})?|[+-]?(?i:inf|infinity)",
        re.ASCII,
    )
    for mark, group in (".,", ",.")
}


def readings(text: str) -> dict[str, str]:
    """Return the number in Python's syntax, for each decimal mark with which the text is one."""
    # Only widths and spaces are folded: a raised digit is no digit of the number.
    text = re.sub(r"[\s\uff01-\uff5e]", lambda c: unicodedata.normalize("NFKC", c[0]), text.strip())
    text = re.sub(r"^\((.*)\)$|^(.*)-$", r"-\1\2", text.replace("\u2212", "-"))
    return {
        mark: (text.replace(match[2], "") if match[2] else text).replace(mark, ".")
        for mark, form in _FORMS.items()
        if (match := form.fullmatch(text))
    }


def decimal_mark(cells: Iterable[object]) -> str | None:
    """Return the decimal mark of the first cell that cannot be read without it."""
    found = (readings(cell) for cell in cells if isinstance(cell, str) and not cell.isdigit())
    return next((next(iter(marks)) for marks in found if len(marks) == 1), None)


def number(cell: Any, kind: type, mark: str | None, assume_point: bool) -> Any:
    """Return a cell as `kind`, or None if it is missing. A ValueError says what is wrong with it.

    `mark` is the decimal mark if that is known. Otherwise `assume_point` settles 1.234.
    """
    if isinstance(cell, str):
        if (plain := _PLAIN.fullmatch(cell)) and (not plain[1] or (kind, mark) == (float, ".")):
            return kind(cell)
        if cell.strip().lower() in MISSING:
            return None
        if kind is int and _SHORTENED.fullmatch(cell):
            raise ValueError("has lost its last digits in a spreadsheet; save the column as text")
        cell = Decimal(_plain(cell, mark, assume_point))
    if cell is None or cell != cell:  # NaN is a missing value
        return None
    if not isinstance(cell, int | float | Decimal):
        raise ValueError("is not a number")
    exact = Decimal(cell)
    if kind is int and not (
        exact.is_finite() and exact.adjusted() < _MAX_DIGITS and exact == int(exact)
    ):
        raise ValueError(f"is not a whole number of at most {_MAX_DIGITS} digits")
    return kind(exact)


def _plain(cell: str, mark: str | None, assume_point: bool) -> str:
    options = readings(cell)
    if not options:
        raise ValueError("is not a number")
    if mark is None and assume_point and (len(options) == 1 or "," not in cell):
        mark = "."
    if mark is None and len(set(options.values())) > 1:
        raise ValueError(f"could be {options['.']} or {options[',']}; pass decimal='.' or ','")
    if mark is not None and mark not in options:
        raise ValueError(f"lacks the decimal mark {mark!r}; pass decimal={next(iter(options))!r}")
    return options[mark or next(iter(options))]
