"""Numbers that are written with a currency, a percent sign or a unit."""

import re
from collections import Counter
from collections.abc import Sequence

from sampan._base.checks import show
from sampan.reader import _numbers

CODE = re.compile(r"0\d+|-?\d{16,}")  # digits that a number would not keep
LEAST_DIFFERENT = 10  # strings; fewer serve well as categories
MOST_UNITS = 5  # with more, they are words, as in addresses
JUDGED = 200  # of a column's different strings

_SIGNS = "$€£¥₹₩₽₺₪₫฿\uff04\uffe5"
_AMOUNT = re.compile(
    rf"([-+(\u2212]?) ?([A-Z]{{0,2}}[{_SIGNS}]|USD|EUR|GBP|CHF|JPY|CNY|RMB|INR|CAD|AUD|Rs\.?|) ?"
    r"([-+(\u2212]?[.,]?\d(?:[\d.,' \u2019]*\d)?(?:[eE][-+]?\d+)?\)?)"
    rf"( ?(?!(?:st|nd|rd|th)\b)(?:[%‰°℃\uff05{_SIGNS}]|[^\W\d_])[^\d ()]{{0,11}}[23]?|)([-)]?)"
)
# Beside these, a bare number may be on either scale.
_SCALES = frozenset(["%", "\uff05", "‰", "k", "m", "b", "bn", "thousand", "million", *"千万亿"])
_POINT_CURRENCIES = re.compile("^(us)?[$£¥₹\uffe5]$|^(usd|gbp|jpy|cny|rmb|inr)$")


def are_most(count: int, total: int) -> bool:
    """Tell whether so many different strings make the others of their column mistakes."""
    return count == total > 0 or (count >= LEAST_DIFFERENT and total - count <= max(3, total // 20))


def unit_of(texts: Sequence[str]) -> str | None:
    """Return the commonest unit of different strings, "" for none, or None if they are names."""
    found = [one for one in map(_split, texts[:JUDGED]) if one]
    if not are_most(len(found), len(texts[:JUDGED])) or any(CODE.fullmatch(n) for n, _ in found):
        return None
    units = Counter(unit for _, unit in found if unit)
    if len(found) < LEAST_DIFFERENT:
        is_name = any(re.search(r"\d[A-Za-z]", text) for text in texts)  # as in 4G
        return next(iter(units)) if len(units) == 1 and not is_name else None
    are_letters = all(re.fullmatch("[a-z]", unit) for unit in units)  # as in seats
    if len(units) > MOST_UNITS or (len(units) > 1 and are_letters and units.keys() - _SCALES):
        return None
    return units.most_common(1)[0][0] if units else ""


def mark_of(texts: Sequence[str], unit: str) -> str | None:
    """Return the decimal mark that some amount shows, or else that its currency goes with."""
    shown = _numbers.decimal_mark(one[0] for one in map(_split, texts) if one)
    return shown or ("." if _POINT_CURRENCIES.match(unit) else None)


def value(text: str, unit: str, mark: str | None) -> float:
    """Return the number. A ValueError says why the text is no amount of this unit."""
    if not (found := _split(text)):
        raise ValueError(f"{show(text)} is not a number")
    digits, own = found
    # Money seldom has three decimals, so there a point may well part the thousands.
    assume_point = not re.search(f"[{_SIGNS}]|^(eur|chf|kr)", unit)
    try:
        if len(_numbers.readings(digits)) == 1:
            mark = _numbers.decimal_mark([digits])
        number = float(_numbers.number(digits, float, mark, assume_point))
    except ValueError as error:
        raise ValueError(f"{show(text)} {error}") from None
    if number and own != unit and (own or unit.lstrip(_SIGNS) in _SCALES):
        raise ValueError(f"{show(text)} is not in {show(unit)}, as the other amounts are")
    return number


def _split(text: str) -> tuple[str, str] | None:
    """Return the number as it is written, and the unit in the singular and in lower case."""
    if len(text) > 100 or not (match := _AMOUNT.fullmatch(" ".join(text.split()))):
        return None
    sign, before, digits, after, end = match.groups()
    unit = re.sub(r"(?<=[a-z]{2})s$", "", (before + after.strip()).lower().rstrip("."))
    return (sign + digits + end, unit) if _numbers.readings(sign + digits + end) else None
