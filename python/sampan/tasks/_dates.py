"""Dates as people and spreadsheets write them."""

import contextlib
import datetime
import re
from collections.abc import Iterable

from sampan._base.checks import show

ORDERS = ("dmy", "mdy", "ymd")

_DOUBTFUL_YEARS = range(40, 70)  # of two digits; the lower ones are from 2000 on
_MONTHS = [
    "january", "february", "march", "april", "may", "june",
    "july", "august", "september", "october", "november", "december",
]  # fmt: skip
_DATE = re.compile(
    r"(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*[.,]? )?"
    r"(\d{1,4}|[^\W\d]{3,10})(?:st|nd|rd|th)?(?:[-/. 年]|\. )"
    r"(\d\d?|[^\W\d]{3,10})(?:st|nd|rd|th)?(?:[-/. 月]|[.,] )(\d{1,4})日?"
    r"(?:,? ?t?(?<=\D)(?P<hour>\d\d?):(?P<minute>\d\d)(?::(?P<second>\d\d(?:[.,]\d+)?))?"
    r"(?: ?(?P<half>[ap])m)?(?: ?(?:z|utc|gmt))?(?: ?(?P<zone>[-+]\d\d):?(?P<past>\d\d)?)?)?"
)
_VERSION = re.compile(r"(\d\.\d+|\d+\.\d)\.\d\d")


def is_date(text: str) -> bool:
    """Tell whether a text is a date, if perhaps with a month's name in another language."""
    match = _match(text)
    return bool(match and (_readings(match) or (match[2].isalpha() and len(match[3]) == 4)))


def order_of(texts: Iterable[str]) -> str | None:
    """Return the order that the dates show, or None if they leave it open."""
    orders: set[str | None] = set(ORDERS)
    for found in map(_readings, filter(None, map(_match, texts))):
        orders = orders & found.keys() or orders
        if len(orders) == 1:
            return orders.pop()
    return None


def seconds(text: str, order: str | None) -> float:
    """Return the time since 1970. A ValueError says why the text has none, or several."""
    with contextlib.suppress(ValueError):
        time = datetime.datetime.fromisoformat(text.strip())
        return time.replace(tzinfo=time.tzinfo or datetime.timezone.utc).timestamp()
    if not ((match := _match(text)) and (found := _readings(match))):
        raise ValueError(f"{show(text)} is not a date such as 2024-12-31 23:59 or 31 Dec 2024")
    if order and None not in found:
        if order not in found:
            raise ValueError(f"{show(text)} does not have the order {order!r} of the other dates")
        found = {order: found[order]}
    if len(set(found.values())) > 1:
        raise ValueError(
            f"{show(text)} could be in the order {' or '.join(map(repr, found))}; pass date_order="
        )
    year = match[1] if "ymd" in found or len(match[1]) == 4 else match[3]
    if year.isdigit() and int(year) in _DOUBTFUL_YEARS:
        raise ValueError(f"{show(text)} could be in 19{year} or 20{year}")
    return next(iter(found.values()))


def _match(text: str) -> re.Match[str] | None:
    text = " ".join(text[:100].lower().split())
    return None if _VERSION.fullmatch(text) else _DATE.fullmatch(text)


def _readings(match: re.Match[str]) -> dict[str | None, float]:
    """Return the time for each order that gives one, or for None if the spelling shows it."""
    a, b, c = fields = match.group(1, 2, 3)
    orders: dict[str | None, str] = {order: order for order in ORDERS}
    if not (a + b).isdecimal() or len(a) == 4:
        orders = {None: "mdy" if not a.isdecimal() else "ymd" if len(a) == 4 else "dmy"}
    elif f"{a}.{b}.{c}" in match[0] and len(c) == 4:
        orders = {None: "dmy"}
    found = {}
    for key, order in orders.items():
        with contextlib.suppress(ValueError):
            found[key] = _time(match, *(fields[order.index(part)] for part in "ymd"))
    return found


def _time(clock: re.Match[str], year: str, month: str, day: str) -> float:
    names = [number for number, name in enumerate(_MONTHS, 1) if name.startswith(month)]
    hour, zone = int(clock["hour"] or 0), clock["zone"] or "+0"
    if len(year) not in (2, 4) or len(day) > 2 or (clock["half"] and hour > 12):
        raise ValueError
    time = datetime.datetime(
        int(year) + (len(year) == 2) * (2000 if int(year) < _DOUBTFUL_YEARS.stop else 1900),
        names[0] if names else int(month),
        int(day),
        hour % 12 + 12 * (clock["half"] == "p") if clock["half"] else hour,
        int(clock["minute"] or 0),
        tzinfo=datetime.timezone.utc,
    )
    ahead = 3600 * int(zone) + 60 * int(zone[0] + (clock["past"] or "0"))
    return time.timestamp() + float((clock["second"] or "0").replace(",", ".")) - ahead
