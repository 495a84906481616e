"""Sparse tables that the servers save and load themselves.

Each shard writes its rows as a classic value file, `<table>.<K>-of-<N>.block-<rows>`. Any number of
shards can load those, or an ordinary value file `<table>`, if they see the files that they need.
"""

import os
import re
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from sampan import _core
from sampan._base.files import replacing
from sampan._errors import ArgumentValueError, FormatError
from sampan._formats import archive
from sampan._runtime.network import REAL
from sampan.cluster._pserver.held_model import HeldModel
from sampan.cluster._pserver.shard_plan import Spread, Stripes

_SUFFIX = r"\.\d+-of-([1-9]\d{0,5})\.block-([1-9]\d{0,13})"


def confined(folder: str, allowed: Sequence[str]) -> str:
    """Return the real path of a trainer's folder, which must be inside an allowed one."""
    if "\0" not in folder:
        real = os.path.realpath(folder)
        if any(os.path.commonpath([real, root]) == root for root in map(os.path.realpath, allowed)):
            return real
    raise ArgumentValueError(
        f"it saves and loads only inside {' and '.join(allowed)}, and {folder!r} is outside; start "
        "it with --save_dir or --init_model_path to allow another folder"
    )


def save(model: HeldModel, folder: str) -> None:
    """Write this shard's rows of every table, as `save_parameter_to_tar` would give them."""
    model.catch_up()
    os.makedirs(folder, exist_ok=True)
    for spread in _tables(model):
        name = _file_name(spread.name, spread.stripes, spread.shards.index(model.shard))

        def read(begin: int, count: int, spread: Spread = spread) -> NDArray[Any]:
            first, skipped = divmod(begin, spread.width)
            rows = model.read(spread.name, first, -(-(begin + count) // spread.width), saved=True)
            return rows[skipped : skipped + count]

        with replacing(os.path.join(folder, name)) as stream:
            archive.write_values(stream, model.units[spread.name] * spread.width, read)


def load(model: HeldModel, folder: str) -> None:
    """Read this shard's rows of every table. If a file is missing or damaged, nothing changes."""
    sources = {
        spread: _Source(folder, spread.name, spread.stripes.units, spread.width)
        for spread in _tables(model)
    }
    for writing in (False, True):
        for spread, source in sources.items():
            for begin, end in spread.pieces(model.units[spread.name]):
                hands, places = source.stripes.locate(model.whole_units(spread, begin, end))
                files = {hand: source.rows_of(hand) for hand in np.unique(hands).tolist()}
                if writing:
                    rows = np.empty((end - begin, spread.width), REAL)
                    for hand, held in files.items():
                        rows[hands == hand] = held[places[hands == hand]]
                    model.write(spread.name, begin, rows)


def joined(folder: str, table: str, rows: int, width: int) -> _core.Value | None:
    """Return a table that shards saved in parts, or None if the folder has no part of it."""
    if not _layouts(folder, table):
        return None
    source, value = _Source(folder, table, rows, width), _core.Value.uninitialised(rows * width)
    whole = value.view().reshape(rows, width)
    for hand in range(source.stripes.hands):
        if count := source.stripes.held(hand):
            whole[source.stripes.units_at(hand, np.arange(count))] = source.rows_of(hand)
    return value


def _tables(model: HeldModel) -> list[Spread]:
    tables = [spread for name in model.units if (spread := model.spread(name)).is_table]
    for spread in tables:
        if "/" in spread.name or "\0" in spread.name:
            raise ArgumentValueError(f"the name of table {spread.name!r} cannot be a file's")
    return tables


def _file_name(table: str, stripes: Stripes, hand: int) -> str:
    return f"{table}.{hand}-of-{stripes.hands}.block-{stripes.block}"


def _layouts(folder: str, table: str) -> set[tuple[int, int]]:
    """Return the block and the number of shards of each save that left parts of a table."""
    matches = (re.fullmatch(re.escape(table) + _SUFFIX, name) for name in os.listdir(folder))
    return {(int(match[2]), int(match[1])) for match in matches if match}


class _Source:
    """The files of one table."""

    def __init__(self, folder: str, table: str, rows: int, width: int) -> None:
        self._folder, self._table, self._width = folder, table, width
        layouts = _layouts(folder, table)
        self._plain = table in os.listdir(folder)
        if len(layouts) + self._plain != 1:
            found = "files of several saves" if layouts else "no file"
            raise FormatError(f"the folder {folder!r} holds {found} for table {table!r}")
        self.stripes = Stripes(rows, *(layouts.pop() if layouts else (1, 1)))

    def rows_of(self, hand: int) -> NDArray[Any]:
        """Map the rows that one shard saved."""
        name = self._table if self._plain else _file_name(self._table, self.stripes, hand)
        shape = (self.stripes.held(hand), self._width)
        return archive.map_value_file(os.path.join(self._folder, name), self._table, shape)
