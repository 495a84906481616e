"""How a model's parameters are sharded. Trainers and servers hold the same plan."""

import functools
import hashlib
import json
import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from sampan._runtime.network import REAL, Record
from sampan.cluster._rpc.message import Message, MessageError

Ids = NDArray[np.int64]

# What a server needs to know of a parameter.
_RECORD_KEYS = """
    name dims is_static learning_rate momentum decay_rate decay_rate_l1
    gradient_clipping_threshold sparse_update sparsity_ratio""".split()  # noqa: SIM905
_LEAST_BLOCK = 4096  # elements; a smaller parameter is not worth cutting
_PIECE_ELEMENTS = 1 << 21
_MAX_SHARDS = 1 << 16
_MAX_SIZE = 1 << 44


@dataclass(frozen=True)
class BlockCyclic:
    """A block-cyclic distribution: the units go to the owners in turn, a block at a time."""

    units: int
    block: int
    owners: int

    def held_below(self, owner: int, unit: int) -> int:
        """Count an owner's units that come before this one."""
        turns, rest = divmod(unit, self.block * self.owners)
        return turns * self.block + min(max(rest - owner * self.block, 0), self.block)

    def held(self, owner: int) -> int:
        """Count an owner's units."""
        return self.held_below(owner, self.units)

    def units_at(self, owner: int, offsets: Any) -> Any:
        """Return the units at these offsets of an owner's share."""
        turns, within = divmod(offsets, self.block)
        return (turns * self.owners + owner) * self.block + within

    def locate(self, units: Ids) -> tuple[Ids, Ids]:
        """Return each unit's owner, and its offset in that owner's share."""
        blocks, within = np.divmod(units, self.block)
        turns, owners = np.divmod(blocks, self.owners)
        return owners, turns * self.block + within

    def part(self, owner: int, begin: int, end: int) -> tuple[range, slice | Ids]:
        """Return an owner's offsets for units `begin` to `end`, and their index in that range."""
        offsets = range(self.held_below(owner, begin), self.held_below(owner, end))
        if not offsets:
            return offsets, slice(0)
        first, last = (self.units_at(owner, offset) - begin for offset in (offsets[0], offsets[-1]))
        if last - first < len(offsets):
            return offsets, slice(first, last + 1)
        if self.block == 1:
            return offsets, slice(first, last + 1, self.owners)
        return offsets, self.units_at(owner, np.arange(offsets.start, offsets.stop)) - begin


class Sharding:
    """One parameter over its shards. The units are a table's rows, or else single elements."""

    def __init__(self, record: Record, block: int, shards: Sequence[int]) -> None:
        self.record, self.shards = record, list(shards)
        self.name: str = record["name"]
        self.shape: tuple[int, ...] = tuple(record["dims"])
        self.is_table = bool(record.get("sparse_update"))
        self.is_static = bool(record.get("is_static"))
        self.is_pruned = record.get("sparsity_ratio") is not None and not self.is_static
        self.size = math.prod(self.shape)
        self.width = math.prod(self.shape[1:]) if self.is_table else 1
        self.layout = BlockCyclic(self.size // self.width, block, len(self.shards))

    def parts(self, begin: int, end: int) -> Iterator[tuple[int, range, slice | Ids]]:
        """Yield each shard that holds any of these units, with `BlockCyclic.part`."""
        for owner, shard in enumerate(self.shards):
            offsets, index = self.layout.part(owner, begin, end)
            if offsets:
                yield shard, offsets, index

    @functools.cached_property
    def whole(self) -> dict[int, slice | Ids]:
        """For each shard that has a share, its index in all the units."""
        return {shard: index for shard, _, index in self.parts(0, self.layout.units)}

    def deal(self, units: Ids) -> dict[int, tuple[Ids, slice | Ids]]:
        """For each shard that has a share: its offsets of these units, and their index here."""
        if len(self.shards) == 1:
            return {self.shards[0]: (units, slice(None))}
        owners, offsets = self.layout.locate(units)
        return {
            shard: (offsets[own := np.flatnonzero(owners == owner)], own)
            for owner, shard in enumerate(self.shards)
            if shard in self.whole
        }

    def held_by(self, shard: int) -> int:
        """Count a shard's units."""
        return self.layout.held(self.shards.index(shard)) if shard in self.shards else 0

    def pieces(self, units: int) -> Iterator[tuple[int, int]]:
        """Cut so many units into ranges that are small enough to copy and to send."""
        step = max(1, _PIECE_ELEMENTS // self.width)
        return ((begin, min(begin + step, units)) for begin in range(0, units, step))


class Plan:
    """The optimizer's settings, and the sharding of every parameter."""

    def __init__(
        self, settings: dict[str, Any], shardings: Sequence[Sharding], shards: int
    ) -> None:
        self.settings, self.shards = settings, shards
        self.shardings = {sharding.name: sharding for sharding in shardings}
        self.fields = {
            "real_bytes": REAL.itemsize,
            "shards": shards,
            "settings": settings,
            "parameters": [
                {"record": one.record, "block": one.layout.block, "shards": one.shards}
                for one in shardings
            ],
        }
        self.digest = hashlib.sha256(json.dumps(self.fields, sort_keys=True).encode()).hexdigest()

    @staticmethod
    def make(
        records: Sequence[Record],
        settings: dict[str, Any],
        dense: Sequence[int],
        sparse: Sequence[int],
        block_size: int = 0,
        sparse_block_size: int = 0,
    ) -> "Plan":
        """Partition tables over the `sparse` shards, if any, and the rest over the `dense`.

        Block sizes count elements; 0 is automatic.
        """
        shardings, dealt = [], 0
        for full in sorted(records, key=lambda record: record["name"]):
            record = {key: full[key] for key in _RECORD_KEYS if full.get(key) is not None}
            size = math.prod(record["dims"])
            if size == 0:
                continue
            if record.get("sparse_update"):
                rows = max(1, min(sparse_block_size, size) // (size // record["dims"][0]))
                shardings.append(Sharding(record, rows, sparse or dense))
                continue
            block = min(block_size or max(-(-size // len(dense)), _LEAST_BLOCK), size)
            first = dealt % len(dense)  # or the first shard would get all small parameters
            shardings.append(Sharding(record, block, [*dense[first:], *dense[:first]]))
            dealt += -(-size // block)
        return Plan(settings, shardings, len({*dense, *sparse}))

    @staticmethod
    def read(fields: dict[str, Any]) -> "Plan":
        """Take over another process's `fields`. Raises MessageError."""
        given = Message(fields)
        if given.get("real_bytes", int) != REAL.itemsize:
            raise MessageError(
                f"the trainer computes with reals of {fields['real_bytes']} bytes, but this server "
                f"with reals of {REAL.itemsize}"
            )
        shards, settings = given.count("shards", _MAX_SHARDS), given.get("settings", dict)
        for name, value in settings.items():
            items = value if isinstance(value, list) else [value]
            if not (isinstance(value, str) or all(map(_is_number, items))):
                raise MessageError(f"the optimizer's setting {name!r} is neither text nor numbers")
        shardings = [_read_sharding(entry, shards) for entry in given.get("parameters", list)]
        plan = Plan(settings, shardings, shards)
        if len(plan.shardings) < len(shardings):
            raise MessageError("the plan names a parameter twice")
        return plan


def _is_number(item: object) -> bool:
    return isinstance(item, int | float) and abs(item) < 1e308


def _read_sharding(entry: object, shard_count: int) -> Sharding:
    given = Message(entry if isinstance(entry, dict) else {})
    record = Message(given.get("record", dict))
    name, dims, shards = (
        record.get("name", str),
        record.get("dims", list),
        given.get("shards", list),
    )
    if not (
        0 < len(dims) <= 32
        and all(type(extent) is int and extent > 0 for extent in dims)
        and 0 < given.get("block", int) <= math.prod(dims) <= _MAX_SIZE
        and all(type(shard) is int and 0 <= shard < shard_count for shard in shards)
        and len(set(shards)) == len(shards) > 0
    ):
        raise MessageError(f"the plan gives parameter {name!r} an impossible shape or sharding")
    return Sharding(record.fields, given.get("block", int), shards)
