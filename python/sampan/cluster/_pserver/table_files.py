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
from sampan.cluster._pserver.model_shard import ModelShard
from sampan.cluster._pserver.shard_plan import BlockCyclic, Sharding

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


def save(model: ModelShard, folder: str) -> None:
    """Write this shard's rows of every table, as `save_parameter_to_tar` would give them."""
    model.catch_up()
    os.makedirs(folder, exist_ok=True)
    for sharding in _tables(model):
        name = _file_name(sharding.name, sharding.layout, sharding.shards.index(model.shard))

        def read(begin: int, count: int, sharding: Sharding = sharding) -> NDArray[Any]:
            first, skipped = divmod(begin, sharding.width)
            rows = model.read(
                sharding.name, first, -(-(begin + count) // sharding.width), saved=True
            )
            return rows[skipped : skipped + count]

        with replacing(os.path.join(folder, name)) as stream:
            archive.write_values(stream, model.units[sharding.name] * sharding.width, read)


def load(model: ModelShard, folder: str) -> None:
    """Read this shard's rows of every table. If a file is missing or damaged, nothing changes."""
    sources = {
        sharding: _Source(folder, sharding.name, sharding.layout.units, sharding.width)
        for sharding in _tables(model)
    }
    for writing in (False, True):
        for sharding, source in sources.items():
            for begin, end in sharding.pieces(model.units[sharding.name]):
                owners, offsets = source.layout.locate(model.whole_units(sharding, begin, end))
                files = {owner: source.rows_of(owner) for owner in np.unique(owners).tolist()}
                if writing:
                    rows = np.empty((end - begin, sharding.width), REAL)
                    for owner, held in files.items():
                        rows[owners == owner] = held[offsets[owners == owner]]
                    model.write(sharding.name, begin, rows)


def joined(folder: str, table: str, rows: int, width: int) -> _core.Value | None:
    """Return a table that shards saved in parts, or None if the folder has no part of it."""
    if not _layouts(folder, table):
        return None
    source, value = _Source(folder, table, rows, width), _core.Value.uninitialised(rows * width)
    whole = value.view().reshape(rows, width)
    for owner in range(source.layout.owners):
        if count := source.layout.held(owner):
            whole[source.layout.units_at(owner, np.arange(count))] = source.rows_of(owner)
    return value


def _tables(model: ModelShard) -> list[Sharding]:
    tables = [sharding for name in model.units if (sharding := model.sharding(name)).is_table]
    for sharding in tables:
        if "/" in sharding.name or "\0" in sharding.name:
            raise ArgumentValueError(f"the name of table {sharding.name!r} cannot be a file's")
    return tables


def _file_name(table: str, layout: BlockCyclic, owner: int) -> str:
    return f"{table}.{owner}-of-{layout.owners}.block-{layout.block}"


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
        self.layout = BlockCyclic(rows, *(layouts.pop() if layouts else (1, 1)))

    def rows_of(self, owner: int) -> NDArray[Any]:
        """Map the rows that one shard saved."""
        name = self._table if self._plain else _file_name(self._table, self.layout, owner)
        shape = (self.layout.held(owner), self._width)
        return archive.map_value_file(os.path.join(self._folder, name), self._table, shape)
