"""Reading protobuf messages whose fields are known, within a limit on the work."""

import itertools
import struct
from collections.abc import Iterable, Iterator
from typing import Any

from sampan._formats import protobuf

MOST_FIELDS = 1_000_000


class Message:
    """The fields of one message by number. Damage raises ValueError."""

    def __init__(self, contents: bytes, count: Iterator[int] | None = None) -> None:
        self._count = count or itertools.count()  # shared by all the messages of a file
        self._fields: dict[int, list[tuple[int, Any]]] = {}
        for number, wire, payload in self._counted(protobuf.decode_fields(contents)):
            self._fields.setdefault(number, []).append((wire, payload))

    def _counted(self, items: Iterable[Any]) -> Iterator[Any]:
        for item in items:
            if next(self._count) >= MOST_FIELDS:
                raise ValueError(f"it has more than {MOST_FIELDS:,} fields")
            yield item

    def _payloads(self, number: int, *wires: int) -> Iterator[Any]:
        for wire, payload in self._fields.get(number, ()):
            if wire not in wires:
                raise ValueError(f"field {number} has the wrong wire type, {wire}")
            yield payload

    def integers(self, number: int) -> list[int]:
        """Return a repeated field of integers or booleans, packed or not."""
        found: list[int] = []
        for x in self._payloads(number, protobuf.VARINT, protobuf.BYTES):
            found += [x] if isinstance(x, int) else self._counted(protobuf.decode_varints(x))
        return list(map(protobuf.signed, found))

    def floats(self, number: int) -> list[float]:
        """Return a repeated field of float32, packed or not."""
        packed = b"".join(self._payloads(number, protobuf.FLOAT, protobuf.BYTES))
        if len(packed) % 4:
            raise ValueError(f"field {number} ends within a number")
        return [x for (x,) in self._counted(struct.iter_unpack("<f", packed))]

    def texts(self, number: int) -> list[str]:
        """Return a repeated field of strings."""
        return [payload.decode() for payload in self._payloads(number, protobuf.BYTES)]

    def messages(self, number: int) -> list["Message"]:
        """Return a repeated field of messages."""
        return [Message(x, self._count) for x in self._payloads(number, protobuf.BYTES)]

    def integer(self, number: int, default: int | None = None) -> int:
        """Return a single integer, which must be there unless it has a default."""
        return int(_last(number, self.integers(number), default))

    def text(self, number: int) -> str:
        """Return a single string."""
        return str(_last(number, self.texts(number)))

    def message(self, number: int) -> "Message":
        """Return a single message. If it comes in several parts, protobuf joins their fields."""
        _last(number, parts := list(self._payloads(number, protobuf.BYTES)))
        return Message(b"".join(parts), self._count)

    def __contains__(self, number: int) -> bool:
        return number in self._fields


def _last(number: int, values: list[Any], default: Any = None) -> Any:
    if not values and default is None:
        raise ValueError(f"a message lacks its field {number}")
    return values[-1] if values else default


def encoded(*fields: tuple[int, Any]) -> bytes:
    """Return a message of these numbered fields. A list repeats its field. Reals are float32."""
    return b"".join(
        protobuf.encode_field(number, item, protobuf.FLOAT)
        for number, value in fields
        for item in (value if isinstance(value, list | tuple) else [value])
    )
