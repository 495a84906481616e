"""A sample as bytes: the length of a JSON outline, the outline, then its arrays' contents.

JSON's own values stand for themselves. Every other is an object with one key, which names its kind.
"""

import json
import pickle
from typing import Any

import numpy as np

from sampan._base import pickles
from sampan._errors import DataError, Error, FormatError

_PLAIN = frozenset([type(None), bool, int, float, str])
_COLLECTIONS = {"tuple": tuple, "set": set, "frozenset": frozenset}
_DAMAGE = (
    LookupError,
    OverflowError,
    RecursionError,
    SyntaxError,  # NumPy evaluates parts of a type's name
    TypeError,
    ValueError,
    pickle.UnpicklingError,
)


def encode(sample: Any) -> bytes:
    """Return the record of a sample. Only values of unusual classes are pickled."""
    data = bytearray()

    def stored(content: bytes) -> list[int]:
        data.extend(content)
        return [len(data) - len(content), len(data)]

    def outline(value: Any) -> Any:
        kind = type(value)
        if kind in _PLAIN:
            return value
        if kind is list:
            return value if _PLAIN.issuperset(map(type, value)) else [outline(v) for v in value]
        if kind in _COLLECTIONS.values():
            return {kind.__name__: outline(list(value))}
        if kind is dict:
            return {"dict": [[outline(key), outline(item)] for key, item in value.items()]}
        if kind is bytes:
            return {"bytes": stored(value)}
        is_numpy = kind is np.ndarray or isinstance(value, np.generic)
        if is_numpy and value.dtype.kind in "biufcmMSU" and value.dtype.itemsize:
            name = "array" if kind is np.ndarray else "scalar"
            return {name: [value.dtype.str, value.shape, *stored(value.tobytes())]}
        return {"pickle": stored(pickle.dumps(value))}

    try:
        text = json.dumps(outline(sample), separators=(",", ":")).encode()
    except (pickle.PicklingError, TypeError, AttributeError, ValueError, RecursionError) as error:
        raise DataError(f"a sample cannot be stored in a shard: {error}") from error
    return len(text).to_bytes(8, "little") + text + data


def decode(
    record: bytes, path: str, allow_pickle: bool = False, cure: str = pickles.IF_TRUSTED
) -> Any:
    """Return the sample that `encode` was given. `path` and `cure` are for messages."""
    end = 8 + int.from_bytes(record[:8], "little")
    data = memoryview(record)[end:]

    def value(outline: dict[str, Any]) -> Any:
        ((kind, content),) = outline.items()
        if kind in _COLLECTIONS:
            return _COLLECTIONS[kind](content)
        if kind == "dict":
            return dict(content)
        stored = data[content[-2] : content[-1]]
        if kind == "bytes":
            return bytes(stored)
        if kind == "pickle":
            if allow_pickle:
                return pickle.loads(stored)
            return pickles.loads_plain(stored, path, cure)
        array = np.frombuffer(stored, content[0]).reshape(content[1]).copy()
        return array if kind == "array" else array[()]

    try:
        return json.loads(record[8:end], object_hook=value)
    except Error:
        raise
    except _DAMAGE as error:
        raise FormatError(f"{path}: a record is not a sample ({error})") from error
