"""Write a pretrained encoder's vector for each text of a file, in the order of the file.

A .npy file has one matrix of float32. A .parquet file has the kept columns, and `embedding`.
"""

import argparse
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import IO

import numpy as np

from sampan import pretrained
from sampan._errors import ArgumentValueError
from sampan._feed import arrow
from sampan._model import PRECISIONS
from sampan.cli import _output, _result_files, _texts
from sampan.cli._result_files import Columns, Writer
from sampan.pretrained._progress import Progress

__all__: list[str] = []

_VECTORS = "embedding"
_TEXTS_AT_ONCE = 128  # so few that the encoder shows no bar of its own


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Declare the options of `sampan embed`."""
    parser.add_argument("name", metavar="NAME", help="a model on the hub, or its folder or file")
    _texts.add_arguments(parser, "text")
    parser.add_argument("--precision", choices=PRECISIONS, help="of the encoder's weights")
    parser.add_argument(
        "--output",
        required=True,
        type=Path,
        metavar="FILE",
        help="a .npy or .parquet file to write",
    )
    _output.add_force(parser)


def run(options: argparse.Namespace) -> None:
    """Embed the texts, a block at a time."""
    if options.keep and (options.output.suffix.lower() == ".npy" or _VECTORS in options.keep):
        raise ArgumentValueError(
            f"--keep needs a .parquet file, and a name other than {_VECTORS!r}"
        )
    writers: dict[str, Writer] = {".npy": _to_npy, ".parquet": _to_parquet}
    _result_files.write(options, writers, [options.name, options.file], _blocks(options))


def _blocks(options: argparse.Namespace) -> Iterator[Columns]:
    encoder, progress = pretrained.load(options.name, options.precision), Progress("embed", 0)
    try:
        for rows in _texts.read(options, "text"):
            parts = []
            for start in range(0, len(rows), _TEXTS_AT_ONCE):
                parts.append(
                    encoder.embed([row.text for row in rows[start : start + _TEXTS_AT_ONCE]])
                )
                progress.advance(len(parts[-1]))
            kept = {name: [row.kept[i] for row in rows] for i, name in enumerate(options.keep)}
            yield kept | {_VECTORS: np.vstack(parts).astype("<f4", copy=False)}
    finally:
        progress.close()


def _to_parquet(stream: IO[bytes], blocks: Iterable[Columns]) -> None:
    packed = (block | {_VECTORS: arrow.pack(block[_VECTORS], [])} for block in blocks)
    _result_files.to_parquet(stream, packed)


def _to_npy(stream: IO[bytes], blocks: Iterable[Columns]) -> None:
    """The header is padded to one length for any matrix, so it can be written again at the end."""

    def write_header(*shape: int) -> None:
        stream.seek(0)
        header = {"descr": "<f4", "fortran_order": False, "shape": shape}
        np.lib.format.write_array_header_1_0(stream, header)

    write_header(rows := 0, width := 0)
    for block in blocks:
        stream.write(block[_VECTORS].tobytes())
        rows, width = rows + len(block[_VECTORS]), block[_VECTORS].shape[1]
    write_header(rows, width)
