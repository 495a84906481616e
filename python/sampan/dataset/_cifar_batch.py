"""CIFAR's pickled batches."""

import numpy as np
from numpy.typing import NDArray

from sampan._base import pickles
from sampan._errors import FormatError

_PIXELS = 3 * 32 * 32


def parse(data: bytes, source: str) -> tuple[NDArray[np.uint8], list[int]]:
    """Return a batch's images, a row each, and their labels."""
    loaded = pickles.loads_plain(data, source, "it is not a CIFAR batch")
    try:
        batch = {k.decode() if isinstance(k, bytes) else k: v for k, v in loaded.items()}
        images = batch["data"]
        labels = [int(label) for label in batch["labels" if "labels" in batch else "fine_labels"]]
        if images.dtype != np.uint8 or images.shape != (len(labels), _PIXELS):
            raise ValueError(
                f"expected {len(labels)} rows of {_PIXELS} bytes, got shape {images.shape}"
            )
    except (AttributeError, LookupError, TypeError, ValueError) as error:
        raise FormatError(f"{source}: not a CIFAR batch ({error!r})") from None
    return images, labels
