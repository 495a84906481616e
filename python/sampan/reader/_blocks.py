"""CSV and TSV split by Arrow, a block at a time, wherever that gives the cells of `_delimited`."""

import codecs
import functools
import io
import math
import re
from collections.abc import Iterator
from typing import Any

import numpy as np

from sampan._base.extras import require
from sampan._feed import arrow
from sampan.reader import _columns, _delimited, _rows

BLOCK_BYTES = 1 << 20

# Each column costs some calls for each block, so a wide table needs larger blocks.
_COLUMNS_PER_BLOCK, _MOST_JOINED_BLOCKS = 256, 32
_MOST_PENDING_BYTES = 1 << 20  # of a row that goes on in the next block
_SPACES = "".join(filter(str.isspace, map(chr, range(0x3001))))  # what `str.strip` removes
_QUOTE, _NEWLINE = b'"\n'
_GUARD = "\0"  # put inside quotes, to keep the spaces there while bare cells lose theirs


class UnusualError(Exception):
    """From here on, only the reader of single rows can tell what the file holds."""


def columns(
    stream: io.BufferedReader,
    outline: _rows.Outline,
    wanted: list[str | int],
    layout: _rows.Layout,
    types: list[str],
) -> Iterator[list[Any]]:
    """Yield the wanted columns of some rows at a time.

    They have their `types`, which are Arrow's, until a number is not plain. Then they are strings.
    """
    positions = _columns.require(wanted, outline.names, "")
    needed = max(max(positions) + 1, _delimited.reach(outline.names))
    is_alone = outline.delimiter == _delimited.ONE_COLUMN
    delimiter = "\x01" if is_alone else outline.delimiter
    if (
        not (needed if layout.header else len(outline.names)) <= outline.width <= len(outline.names)
        or not delimiter.isascii()
        or delimiter == " "
        or (is_alone and layout.blank_rows)
        or codecs.lookup(layout.encoding or "utf-8").name != "utf-8"
        or max(layout.skip_lines or [0]) >= outline.first_line
    ):
        raise UnusualError
    by_position = dict(zip(positions, types, strict=True))
    is_typed, last = types == [by_position[position] for position in positions], ""
    size = BLOCK_BYTES * min(math.ceil(len(wanted) / _COLUMNS_PER_BLOCK), _MOST_JOINED_BLOCKS)
    for block in _blocks(stream, size, outline.first_line, layout.quoted is not False):
        try:
            text = block.decode()
        except UnicodeDecodeError:
            raise UnusualError from None
        if _GUARD in text or "\ufeff" in text:
            raise UnusualError
        is_quoted = layout.quoted is not False and _QUOTE in block
        if is_quoted:
            block = _guarded(block, ord(delimiter), layout.quoted is None)
        split = functools.partial(_split, block, delimiter, outline.width, is_quoted)
        arrays = None
        if is_typed and not ("int64" in types and _may_have_hexadecimal(block)):
            is_typed = (arrays := split(by_position)) is not None
        if (arrays := arrays or split(dict.fromkeys(positions, "string"))) is None:
            raise UnusualError
        found = [arrays[position] for position in positions]
        if not (layout.lenient and outline.width > 1) and _has_bare_line(text, delimiter, found):
            raise UnusualError
        yield found
        filled = text.rstrip(f'{_SPACES}{delimiter}"')
        last = filled[filled.rfind("\n") + 1 :] or last
    if _rows.TOTAL.match(last.lstrip(f'{_SPACES}{delimiter}"')):
        raise UnusualError


def _may_have_hexadecimal(block: bytes) -> bool:
    """Arrow would take 0x10 for an integer."""
    return any(x in block and b"0" + x in block for x in (b"x", b"X"))


def _blocks(stream: io.BufferedReader, size: int, first_line: int, quoted: bool) -> Iterator[bytes]:
    """Yield whole rows from a line on, with line feeds as their only line ends."""
    pending, skipped = b"", first_line - 1
    if stream.peek(3).startswith(codecs.BOM_UTF8):
        stream.read(3)
    elif stream.peek(2).startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        raise UnusualError
    while data := stream.read(size) + stream.readline(_MOST_PENDING_BYTES):
        if not data.endswith(b"\n"):
            if stream.peek(1):
                raise UnusualError
            data += b"\n"
        if b"\r" in data:
            data = data.replace(b"\r\n", b"\n").replace(b"\r", b"\n")
        if skipped:
            *above, data = data.split(b"\n", skipped)
            skipped -= len(above)
        data = pending + data
        end, is_open = len(data), quoted and _QUOTE in data and data.count(b'"') % 2
        while is_open:
            start = data.rfind(b"\n", 0, data.rfind(b'"', 0, end)) + 1
            end, is_open = start, is_open ^ data.count(b'"', start, end) % 2
        if len(pending := data[end:]) > _MOST_PENDING_BYTES:
            raise UnusualError
        if data[:end].strip(b"\n"):
            yield data[:end]
    if pending:
        raise UnusualError


def _guarded(block: bytes, delimiter: int, may_be_stray: bool) -> bytes:
    """Check that quotes only enclose whole cells, and guard those ends that may be spaces."""
    data = np.frombuffer(block, np.uint8)
    quotes = np.flatnonzero(data == _QUOTE)
    opens, closes = quotes[::2], quotes[1::2]
    opens, closes = opens[data[opens - 1] != _QUOTE], closes[data[closes + 1] != _QUOTE]
    # Before the first byte lies the last, a line feed.
    beside = np.concatenate([data[opens - 1], data[closes + 1]])
    if np.any((beside != delimiter) & (beside != _NEWLINE)):
        raise UnusualError
    if may_be_stray:
        ends = np.flatnonzero(data == _NEWLINE)
        is_long = np.searchsorted(ends, opens) != np.searchsorted(ends, closes)
        if delimiter in b"\t|":
            marks = np.flatnonzero(data == delimiter)
            is_split = np.searchsorted(marks, opens) != np.searchsorted(marks, closes)
            if np.any(is_long & is_split):
                raise UnusualError
        # A quotation mark with only spaces beside it may be a cell of its own.
        after = data[opens + 1]
        is_long &= (
            (after <= ord(" ")) | (after == delimiter) | np.isin(after, list(b"\xc2\xe1\xe2\xe3"))
        )
        for start, end in zip(opens[is_long].tolist(), closes[is_long].tolist(), strict=True):
            pieces = block[start + 1 : end].decode().replace(chr(delimiter), "\n").split("\n")
            if not (pieces[0].strip() or pieces[-1].strip()):
                raise UnusualError
    signed = data.view(np.int8)  # so that what is not ASCII is below the space too
    places = np.append(opens[signed[opens + 1] <= 32] + 1, closes[signed[closes - 1] <= 32])
    return np.insert(data, places, ord(_GUARD)).tobytes() if len(places) else block


def _split(
    block: bytes, delimiter: str, width: int, is_quoted: bool, types: dict[int, str]
) -> dict[int, Any] | None:
    """Return arrays by position, or None if a row has another width or a number is not plain."""
    pa, csv, compute = (
        require(f"pyarrow{part}", "tables", "table with batch_size")
        for part in ("", ".csv", ".compute")
    )
    names, quote = list(map(str, range(width))), is_quoted and '"'
    kinds = {str(position): pa.type_for_alias(name) for position, name in types.items()}
    try:
        table = csv.read_csv(
            pa.BufferReader(block),
            csv.ReadOptions(use_threads=False, block_size=len(block) + 1, column_names=names),
            csv.ParseOptions(delimiter=delimiter, quote_char=quote, newlines_in_values=is_quoted),
            csv.ConvertOptions(
                check_utf8=False, column_types=kinds, include_columns=list(kinds), null_values=[""]
            ),
        )
    except pa.ArrowInvalid:
        return None
    found = {}
    for (position, kind), chunks in zip(types.items(), table.columns, strict=True):
        column = chunks.chunk(0) if chunks.num_chunks == 1 else chunks.combine_chunks()
        if kind == "float64" and compute.is_finite(column).false_count:
            return None
        # Spaces, guards, and what is not ASCII.
        if kind == "string" and np.any(np.frombuffer(column.buffers()[2] or b"", np.int8) <= 32):
            column = compute.utf8_trim(column, _SPACES)
            column = compute.ascii_trim(column, _GUARD) if is_quoted else column
        found[position] = column
    return found


def _has_bare_line(text: str, delimiter: str, found: list[Any]) -> bool:
    """Tell whether some line has only delimiters and spaces, and so may be no row."""
    if all(
        np.any(np.diff(arrow.bytes_of(one)[1]) == 0) if arrow.is_text(one) else one.null_count
        for one in found
    ):
        return bool(re.search(rf"\n(?:[^\S\n]|{re.escape(delimiter)})+\n", f"\n{text}"))
    return False
