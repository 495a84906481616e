"""Which user has had which items."""

import base64
import functools
import numbers
import re
import zlib
from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np

from sampan._base.checks import LARGEST_WHOLE, show
from sampan._errors import DataError
from sampan._feed.columns import items_of
from sampan._feed.ragged import Ragged
from sampan.tasks._epochs import Rows
from sampan.tasks._estimator import Record

_WHOLE = re.compile(r"\s*([-+]?[0-9]{1,100})(?:\.0*)?\s*")


def read_ids(who: str, what: str, column: Iterable[Any]) -> list[Any]:
    """Return a column of users or items as Python's strings and integers."""
    is_array = isinstance(column, np.ndarray) and column.ndim == 1
    ids = list(items_of(who, f"{what}s", column.tolist() if is_array else column))  # type: ignore[attr-defined]
    if not set(map(type, ids)) <= {str, int}:
        for number, one in enumerate(ids):
            # pandas makes floats of a column of integers that has, or had, a gap.
            is_whole = isinstance(one, float) and one.is_integer() and abs(one) <= LARGEST_WHOLE
            if isinstance(one, bool) or not (is_whole or isinstance(one, str | numbers.Integral)):
                raise DataError(
                    f"{who}: {what} {number} is {show(one)}, but must be a string or an integer"
                )
            ids[number] = str(one) if isinstance(one, str) else int(one)
    return ids


def read_pairs(who: str, users: Iterable[Any], items: Iterable[Any]) -> tuple[list[Any], list[Any]]:
    """Return two columns of one length, which is not 0."""
    users, items = read_ids(who, "user", users), read_ids(who, "item", items)
    if len(users) != len(items) or not users:
        raise DataError(
            f"{who}: there are {len(users):,} users and {len(items):,} items, but each of at least "
            "one interaction needs both"
        )
    return users, items


class Ids:
    """Numbered users or items. A file or a form may give the id 7 as "7", "007" or "7.0"."""

    def __init__(self, ids: list[Any]) -> None:
        self.ids = ids
        self._numbers = {str(one): number for number, one in enumerate(ids)}

    def __len__(self) -> int:
        return len(self.ids)

    def key(self, one: Any) -> str:
        """Return the string that all spellings of an id share."""
        text = str(one)
        if text in self._numbers or not (whole := _WHOLE.fullmatch(text)):
            return text
        value = int(whole[1])
        return str(value) if type(self.ids[0]) is int else self._by_value.get(value) or text

    @functools.cached_property
    def _by_value(self) -> dict[int, str | None]:
        """The strings of digits, with None for a value that several of them have."""
        found: dict[int, str | None] = {}
        for one in self._numbers:
            if whole := _WHOLE.fullmatch(one):
                found[int(whole[1])] = None if int(whole[1]) in found else one
        return found

    def numbers(self, ids: list[Any]) -> Rows:
        """Return each one's number, or -1 if it is unknown."""
        found = (self._numbers.get(self.key(one), -1) for one in ids)
        return np.fromiter(found, np.int64, len(ids))


class Interactions(NamedTuple):
    """The users and the items in sorted order, and each user's items as rising numbers."""

    users: Ids
    items: Ids
    histories: Ragged

    @classmethod
    def of(cls, who: str, users: list[Any], items: list[Any]) -> "Interactions":
        """Number the pairs. One that is repeated counts once."""
        for what, column in ("users", users), ("items", items):
            if len(set(map(type, column))) > 1:
                raise DataError(f"{who}: the {what} must be all strings or all integers, not both")
            if "" in column:  # or all the gaps of a file would be one user, or one item
                raise DataError(f"{who}: row {column.index('')} of the {what} is empty")
        user_ids, item_ids = Ids(sorted(set(users))), Ids(sorted(set(items)))
        pairs = np.unique(user_ids.numbers(users) * len(item_ids) + item_ids.numbers(items))
        owners, own_items = np.divmod(pairs, len(item_ids))
        return cls(user_ids, item_ids, grouped(owners, own_items, len(user_ids)))

    def to_json(self) -> Record:
        """Return what `from_json` takes. The histories are deflated differences, in Base64."""
        steps = np.diff(self.histories.values, prepend=0).astype("<i4")
        return {
            "users": self.users.ids,
            "items": self.items.ids,
            "lengths": self.histories.lengths.tolist(),
            "histories": base64.b64encode(zlib.compress(steps.tobytes())).decode(),
        }

    @classmethod
    def from_json(cls, saved: Record) -> "Interactions":
        """Return what was saved. Raises ValueError if its parts disagree."""
        users, items = Ids(list(saved["users"])), Ids(list(saved["items"]))
        starts = np.cumsum([0, *saved["lengths"]])
        try:
            packed = base64.b64decode(saved["histories"])
            steps = zlib.decompressobj().decompress(packed, 4 * int(starts[-1]) + 1)
        except zlib.error as error:
            raise ValueError(str(error)) from None
        values = np.cumsum(np.frombuffer(steps, "<i4"), dtype=np.int64)
        if len(starts) != len(users) + 1 or values.min() < 0 or values.max() >= len(items):
            raise ValueError("the histories do not fit the users and the items")
        return cls(users, items, Ragged(values, [starts]))


def grouped(owners: Rows, items: Rows, users: int) -> Ragged:
    """Return each user's items, from pairs in the order of the users."""
    return Ragged(items, [np.searchsorted(owners, np.arange(users + 1))])
