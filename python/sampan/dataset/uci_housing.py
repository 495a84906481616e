"""Boston house prices. A sample is 13 scaled features and the price, as float64 arrays.

The feature `B` is derived from the racial make-up of each town: leave it out of real models.
"""

import math
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray

from sampan._base import files
from sampan._base.checks import Reader
from sampan._errors import FormatError
from sampan.dataset import common
from sampan.dataset._samples import SHARD_SAMPLES
from sampan.reader.creator import text_file

if TYPE_CHECKING:
    from sampan.parameters import Parameters

__all__ = ["convert", "feature_names", "fetch", "model", "test", "train"]

URL = "https://archive.ics.uci.edu/ml/machine-learning-databases/housing/housing.data"
MD5 = "d4accdce7a25600298819f8e28e8d593"
URL_MODEL = "https://github.com/PaddlePaddle/book/raw/develop/01.fit_a_line/fit_a_line.tar"
MD5_MODEL = "52fc3da8ef3937822fcdd87ee05c0c9b"

feature_names = [
    "CRIM", "ZN", "INDUS", "CHAS", "NOX", "RM", "AGE", "DIS", "RAD", "TAX", "PTRATIO", "B", "LSTAT",
]  # fmt: skip

_FEATURES = 13
_TRAINING_SHARE = 0.8


def _rows(path: str) -> NDArray[np.float64]:
    rows: list[list[float]] = []
    row: list[float] = []  # some copies wrap each row over two lines
    for number, line in enumerate(text_file(path)(), 1):
        # Commas separate the numbers, unless something else does and they are decimal marks.
        cells = line.replace(";", " ").split()
        if len(cells) == _FEATURES + 1:
            cells = [cell.rstrip(",").replace(",", ".") for cell in cells]
        else:
            cells = line.replace(";", " ").replace(",", " ").split()
        cells = [cell.strip('"') for cell in cells]
        if not rows and [cell.upper() for cell in cells[:_FEATURES]] == feature_names:
            continue
        try:
            row += map(float, cells)
        except ValueError:
            row.append(math.nan)
        if len(row) > _FEATURES + 1 or not all(map(math.isfinite, row)):
            raise FormatError(
                f"{path}, line {number}: expected rows of 14 numbers, got {line[:80]!r}"
            )
        if len(row) == _FEATURES + 1:
            rows.append(row)
            row = []
    if row or not rows:
        raise FormatError(f"{path}: ends after {len(rows)} rows of 14 numbers and {len(row)} more")
    return np.array(rows)


def _reader(training: bool) -> Reader:
    rows = _rows(common.download(URL, "uci_housing", MD5))
    features = rows[:, :_FEATURES]
    spread = np.ptp(features, axis=0)
    features[:] = (features - features.mean(axis=0)) / np.where(spread > 0, spread, 1)
    boundary = int(len(rows) * _TRAINING_SHARE)
    part = rows[:boundary] if training else rows[boundary:]
    return lambda: ((row[:_FEATURES], row[_FEATURES:]) for row in part.copy())


def train() -> Reader:
    """Return a reader of the first 404 rows."""
    return _reader(training=True)


def test() -> Reader:
    """Return a reader of the last 102 rows."""
    return _reader(training=False)


def model() -> "Parameters":
    """Return the published parameters of a linear model."""
    from sampan.parameters import Parameters

    with open(common.download(URL_MODEL, "fit_a_line.tar", MD5_MODEL), "rb") as stream:
        return Parameters.from_tar(stream)


def fetch() -> None:
    """Download the table."""
    common.download(URL, "uci_housing", MD5)


def convert(path: files.Path) -> None:
    """Write the shards `uci_housing_train-*` and `uci_houseing_test-*` (so spelt) in a folder."""
    common.convert(path, train(), SHARD_SAMPLES, "uci_housing_train")
    common.convert(path, test(), SHARD_SAMPLES, "uci_houseing_test")
