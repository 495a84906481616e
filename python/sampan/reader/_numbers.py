"""Numbers as spreadsheets and people write them."""

import re
import unicodedata
from decimal import Decimal, InvalidOperation
from typing import Any

_MISSING_WORDS = frozenset(["", "-", "?", "na", "n/a", "#n/a", "nan", "null", "none", "\\n"])
_MAX_DIGITS = 100  # of a whole number, so that "1e999999999" cannot fill the memory
_SHORTENED = re.compile(r"-?\d[.,]\d{1,5}E\+(1[1-9]|[2-9]\d)")  # Excel, from 12 digits on

# By decimal mark. Groups are of three digits, or of two before the last, as in India.
_FORMS = {
    mark: re.compile(
        rf"[+-]?(?=[.,]?\d)(\d*|[1-9]\d{{0,2}}([{group} '\u2019])(\d{{2,3}}\2)*\d{{3}})"
        rf"([{mark}]\d*)?([eE][+-]?\d+)?",
        re.ASCII,
    )
    for mark, group in (".,", ",.")
}


class CellError(Exception):
    """What is wrong with a cell. The table adds where it is."""


class MissingCellError(CellError):
    """A cell that holds no number."""


def is_missing(text: str) -> bool:
    """Say whether the text is one of the usual ways to write "no value"."""
    return text.strip().lower() in _MISSING_WORDS


def readings(text: str) -> dict[str, str]:
    """Return the number in Python's syntax, for each decimal mark with which the text is one."""
    text = unicodedata.normalize("NFKC", text).replace("\u2212", "-").strip()
    if text.startswith("(") and text.endswith(")"):
        text = "-" + text[1:-1]
    elif text.endswith("-"):
        text = "-" + text[:-1]
    return {
        mark: (text.replace(match[2], "") if match[2] else text).replace(mark, ".")
        for mark, form in _FORMS.items()
        if (match := form.fullmatch(text))
    }


def decimal_mark(cell: object) -> str | None:
    """Return the decimal mark that the cell cannot be read without, if there is one."""
    options = readings(cell) if isinstance(cell, str) and not cell.isdigit() else {}
    return next(iter(options)) if len(options) == 1 else None


class NumberColumn:
    """Converts one column's cells, which must agree on the decimal mark.

    `mark` is the one that the column is known to use. Until it is known, 1.234 and 1,234 are read
    with `likely`, the other columns' mark. Failing that, `assume_point` settles only 1.234.
    """

    def __init__(self, kind: type, mark: str | None, likely: str | None, assume_point: bool):
        self._kind = kind
        self._mark = mark
        self._likely = likely
        self._assume_point = assume_point

    def __call__(self, cell: Any) -> int | float:
        """Return the cell's number, or raise CellError."""
        if not isinstance(cell, str):
            return self._from_value(cell)
        if (self._mark == "." or cell.isdigit()) and "_" not in cell:
            try:
                number: int | float = self._kind(cell)
            except ValueError:
                pass
            else:
                if number == number:  # NaN is a missing value
                    return number
        if is_missing(cell):
            raise MissingCellError
        if self._kind is float and cell.strip().lower().lstrip("+-") in ("inf", "infinity"):
            return float("-inf" if "-" in cell else "inf")
        if self._kind is int and _SHORTENED.fullmatch(cell):
            raise CellError(
                "looks like a long number whose last digits a spreadsheet dropped; save the column "
                "as text, or read it as float"
            )
        try:
            return self._from_value(Decimal(self._plain(cell)))
        except InvalidOperation:
            raise CellError("has too large an exponent") from None

    def _plain(self, cell: str) -> str:
        options = readings(cell)
        if not options:
            raise CellError("is not a number")
        if len(options) == 1:
            ((mark, text),) = options.items()
            if self._mark not in (None, mark):
                raise CellError(
                    f"is not a number with this column's decimal mark, {self._mark!r}; if the "
                    f"column's is {mark!r}, pass decimal={mark!r}"
                )
            self._mark = mark
            return text
        if options["."] == options[","]:
            return options["."]
        assumed = "." if self._assume_point and "," not in cell else None
        if chosen := self._mark or self._likely or assumed:
            self._mark = chosen  # so that a later cell cannot prove it wrong unnoticed
            return options[chosen]
        raise CellError(
            f"could be {options['.']} or {options[',']}; pass decimal='.' or decimal=',' to say "
            "which is the decimal mark"
        )

    def _from_value(self, value: Any) -> int | float:
        if value is None or value != value:  # NaN is a missing value
            raise MissingCellError
        if not isinstance(value, int | float | Decimal):
            raise CellError("is not a number")
        exact = Decimal(value)
        if self._kind is float:
            return float(exact)
        if not exact.is_finite() or exact != exact.to_integral_value():
            raise CellError("is not a whole number")
        if exact.adjusted() >= _MAX_DIGITS:
            raise CellError(f"has over {_MAX_DIGITS} digits")
        return int(exact)
