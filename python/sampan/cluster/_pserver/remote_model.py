"""A trainer's view of the model on its servers: moving values and gradients there and back."""

import contextlib
import functools
from collections.abc import Collection, Iterable, Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from sampan import _core
from sampan._runtime.network import REAL
from sampan.cluster._pserver.server_group import BlankError, LostShardError, ServerGroup
from sampan.cluster._pserver.shard_plan import Ids, Plan, Sharding
from sampan.cluster._rpc.message import Message, MessageError

Requests = dict[int, Message]
Statistics = dict[str, tuple[float, NDArray[Any]]]  # each as value = keep * value + add


class RemoteModel:
    """Keeps a trainer's dense values in step with the servers. Its tables stay with them."""

    def __init__(self, values: _core.ParameterSet, plan: Plan, group: ServerGroup) -> None:
        self.plan, self.attached = plan, False
        self.tables = [name for name, sharding in plan.shardings.items() if sharding.is_table]
        self.batches = 0  # the servers' steps so far, as last heard
        self.folder_to_load: str | None = None  # gives the tables their initial values
        self._values, self._group = values, group
        self._versions: dict[str, int] = {}
        self._edited: set[str] = set()
        group.digest = plan.digest

    def blank_shards(self) -> list[int]:
        """Return the shards that are not initialised. Raises if the others have been trained."""
        blank, trained = self._status()
        # Asked again, since training may have begun between the replies of two shards.
        if blank and trained and (blank := self._status()[0]):
            raise LostShardError(blank)
        return blank

    def initialise(self, shards: Collection[int], call: int) -> None:
        """Give the model to those of these shards that have none. Each takes all of it or none."""
        while True:
            with contextlib.suppress(BlankError):  # a server was restarted meanwhile
                return self._initialise(shards, call)

    def attach(self) -> None:
        """Take over the values of the servers, which are all initialised."""
        self._versions, self._edited = {}, set()
        self.pull("all")
        self._release(self.tables)
        self.attached = True

    def edited(self) -> list[str]:
        """Return the parameters that the program has set, and that the servers do not have yet."""
        for name, version in self._versions.items():
            if _core.parameter_version(self._values, name) != version:
                self._edited.add(name)
        return sorted(self._edited)

    def note_own_writes(self, names: Iterable[str]) -> None:
        """Say that these parameters' present values are not the program's doing."""
        for name in names:
            self._versions[name] = _core.parameter_version(self._values, name)

    def upload(self, names: Iterable[str]) -> None:
        """Overwrite the servers' values with this trainer's."""
        for name in names:
            sharding = self.plan.shardings[name]
            self._write(sharding, "values", self._values.value(name).view(), sharding.shards)

    def forget_edits(self, names: Collection[str]) -> None:
        """Let the servers' values count again."""
        self._edited.difference_update(names)
        self.note_own_writes(names)
        self._release([name for name in self.tables if name in names])

    def pull(self, which: str = "moving") -> None:
        """Fetch the dense values that training moves, or else "all"."""
        self.take(self._group.ask("fetch", self._group.to_all(pull=which)))

    def take(self, replies: Mapping[int, Message]) -> None:
        """Take over the dense values that replies hold."""
        self.batches = replies[0].count("batches")
        sent = {name for reply in replies.values() for name in reply.arrays}
        for name in sent.intersection(self.plan.shardings).difference(self.edited()):
            self._values.set(name, self._assembled(self.plan.shardings[name], replies))
            self._versions[name] = _core.parameter_version(self._values, name)

    def read(self, name: str, begin: int, count: int, saved: bool) -> NDArray[Any]:
        """Fetch elements of a parameter: live, or else as they are saved."""
        sharding = self.plan.shardings[name]
        first, end = begin // sharding.width, -(-(begin + count) // sharding.width)
        parts = list(sharding.parts(first, end))
        requests = {
            shard: Message({"name": name, "begin": held.start, "end": held.stop, "saved": saved})
            for shard, held, _ in parts
        }
        replies = self._group.ask("read", requests)
        units = np.empty((end - first, sharding.width), REAL)
        for shard, held, index in parts:
            values = _values_of(replies[shard], "values", len(held) * sharding.width)
            units[index] = values.reshape(-1, sharding.width)
        return units.ravel()[begin % sharding.width :][:count]

    def split(self, gradients: Mapping[str, _core.Value], statistics: Statistics) -> Requests:
        """Return each shard's part of an update."""
        zero = [name for name in self.plan.shardings if name not in gradients]
        requests = {shard: Message({"zero": zero, "kept": {}}) for shard in range(self.plan.shards)}
        for name, gradient in gradients.items():
            sharding = self.plan.shardings.get(name)
            if sharding is None or sharding.is_static:
                continue
            if not sharding.is_table:
                flat = gradient.items() if gradient.is_row_set else gradient.view()
                for shard, index in sharding.whole.items():
                    requests[shard].arrays[f"gradient/{name}"] = flat[index]
                continue
            rows, reals = _rows_of(gradient, sharding)
            for shard, (offsets, own) in sharding.deal(rows).items():
                requests[shard].arrays |= {f"rows/{name}": offsets, f"gradient/{name}": reals[own]}
        for name, (keep, add) in statistics.items():
            sharding = self.plan.shardings[name]
            for shard, index in sharding.whole.items():
                requests[shard].fields["kept"][name] = keep
                requests[shard].arrays[f"statistic/{name}"] = add.reshape(-1, sharding.width)[
                    index
                ].ravel()
        return requests

    def _assembled(self, sharding: Sharding, replies: Mapping[int, Message]) -> _core.Value:
        name = sharding.name
        if len(sharding.whole) == 1 and name in (reply := replies[min(sharding.whole)]).arrays:
            return _value_of(reply, name, sharding.size)
        value = _core.Value.uninitialised(sharding.size)
        target = value.view()
        for shard, index in sharding.whole.items():
            if name in replies[shard].arrays:
                target[index] = _values_of(replies[shard], name, sharding.held_by(shard))
            else:  # a restarted server may not know yet that a statistic moves
                target[index] = self._values.value(name).view()[index]
        return value

    def _status(self) -> tuple[list[int], bool]:
        replies = self._group.ask("status", self._group.to_all())
        blank = sorted(shard for shard, one in replies.items() if not one.get("initialised", bool))
        return blank, any(one.fields.get("trained") for one in replies.values())

    def _initialise(self, shards: Collection[int], call: int) -> None:
        group = self._group
        # An earlier trainer of these parameters may have left their tables on the same servers.
        reads_tables = any(_core.is_remote(self._values, name) for name in self.plan.shardings)
        request = Message({"model": self.plan.fields, "reads_tables": reads_tables})
        replies = group.change("create", dict.fromkeys(shards, request))
        shards = [shard for shard, reply in replies.items() if not reply.get("initialised", bool)]
        for sharding in self.plan.shardings.values():
            if holders := [shard for shard in shards if shard in sharding.whole]:
                self._supply(sharding, holders)
        if self.folder_to_load is not None:
            request = Message({"folder": self.folder_to_load, "draft": True})
            group.change("load", dict.fromkeys(shards, request))
        group.ask("finish", dict.fromkeys(shards, Message({"call": call, "draft": True})))

    def _supply(self, sharding: Sharding, shards: Collection[int]) -> None:
        untouched, seed, mean, std, uniform = _core.initial_values(self._values, sharding.name)
        if sharding.is_table and untouched and not sharding.is_pruned:
            origin = {"seed": seed, "mean": mean, "std": std, "uniform": uniform}
            request = Message({"name": sharding.name, "draft": True, **origin})
            self._group.change("draw", dict.fromkeys(shards, request))
            return
        value = self._values.value(sharding.name)
        self._write(sharding, "values", value.view(), shards, draft=True)
        if sharding.is_pruned:  # which elements stay depends on all of them
            words = _core.pruning_mask(value, sharding.record["sparsity_ratio"])
            kept = np.unpackbits(words.view(np.uint8), count=sharding.size, bitorder="little")
            self._write(sharding, "kept", kept, shards, draft=True)

    def _write(
        self, sharding: Sharding, key: str, flat: Any, shards: Collection[int], draft: bool = False
    ) -> None:
        units = flat.reshape(-1, sharding.width)
        for begin, end in sharding.pieces(len(units)):
            requests = {
                shard: Message(
                    {"name": sharding.name, "first": offsets.start, "draft": draft},
                    {key: units[begin:end][index]},
                )
                for shard, offsets, index in sharding.parts(begin, end)
                if shard in shards
            }
            self._group.change("write", requests)

    def _release(self, tables: Collection[str]) -> None:
        for name in tables:
            fetch = functools.partial(_fetch_rows, self._group, self.plan.shardings[name])
            _core.make_remote(self._values, name, fetch)
        self.note_own_writes(tables)


def _fetch_rows(group: ServerGroup, sharding: Sharding, rows: Ids) -> _core.Value:
    dealt = {shard: part for shard, part in sharding.deal(rows).items() if part[0].size}
    name, width = sharding.name, sharding.width
    replies = group.ask(
        "rows", {shard: Message({"name": name}, {"rows": dealt[shard][0]}) for shard in dealt}
    )
    if len(replies) == 1:
        return _value_of(replies.popitem()[1], "values", len(rows) * width)
    value = _core.Value.uninitialised(len(rows) * width)
    target = value.view().reshape(-1, width)
    for shard, (offsets, own) in dealt.items():
        target[own] = _values_of(replies[shard], "values", offsets.size * width).reshape(-1, width)
    return value


def _value_of(reply: Message, name: str, size: int) -> _core.Value:
    value = reply.value(name)
    if value.width != size:
        raise MessageError(f"a server sent {value.width} numbers as {name!r}, and not {size}")
    return value


def _values_of(reply: Message, name: str, size: int) -> Any:
    return _value_of(reply, name, size).view()


def _rows_of(gradient: _core.Value, sharding: Sharding) -> tuple[Ids, NDArray[Any]]:
    if gradient.is_row_set and gradient.width == sharding.width:
        rows = gradient.ids()
        return rows, gradient.view()[: rows.size * sharding.width].reshape(-1, sharding.width)
    return np.arange(sharding.layout.units), gradient.items().reshape(-1, sharding.width)
