"""CIFAR's pickled batches, read without calling anything that a pickle names."""

import io
import pickle
from typing import Any

import numpy as np
from numpy.typing import NDArray

from sampan._errors import FormatError

_PIXELS = 3 * 32 * 32


class _Call:
    """Stands for one of NumPy's constructors, and only records what it is given."""

    arguments: tuple[Any, ...] = ()
    state: Any = None

    def __init__(self, *arguments: Any) -> None:
        self.arguments = arguments

    def __setstate__(self, state: Any) -> None:
        self.state = state


class _Unpickler(pickle.Unpickler):
    def find_class(self, module: str, name: str) -> Any:
        if (module, name) == ("_codecs", "encode"):  # how Python 3 writes bytes for Python 2
            return lambda text, _: str.encode(text, "latin-1")
        numpy_names = ("_reconstruct", "_frombuffer", "ndarray", "dtype")
        if module.partition(".")[0] == "numpy" and name in numpy_names:
            return _Call
        raise pickle.UnpicklingError(f"it asks for {module}.{name}, which could run code")


def parse(data: bytes, source: str) -> tuple[NDArray[np.uint8], list[int]]:
    """Return a batch's images, a row each, and their labels."""
    try:
        loaded = _Unpickler(io.BytesIO(data), encoding="bytes").load()
        batch = {k.decode() if isinstance(k, bytes) else k: v for k, v in loaded.items()}
        array = batch["data"]
        if array.state is None:
            content, dtype, shape, order = array.arguments[:4]
        else:
            _, shape, dtype, by_column, content = array.state
            order = "F" if by_column else "C"
        labels = [int(label) for label in batch["labels" if "labels" in batch else "fine_labels"]]
        if dtype.arguments[0] not in ("u1", b"u1") or shape != (len(labels), _PIXELS):
            raise ValueError(f"expected {len(labels)} rows of {_PIXELS} bytes, got shape {shape}")
        return np.frombuffer(content, np.uint8).reshape(shape, order=order), labels
    except Exception as error:  # a damaged pickle can raise nearly anything
        raise FormatError(f"{source}: not a CIFAR batch ({error!r})") from None
