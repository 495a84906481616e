"""A trainer's view of the model on its servers: moving values and gradients there and back."""

import contextlib
import functools
from collections.abc import Collection, Iterable, Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from sampan import _core
from sampan._runtime.network import REAL
from sampan.cluster._pserver.server_group import BlankError, LostShareError, ServerGroup
from sampan.cluster._pserver.shard_plan import Ids, Plan, Spread
from sampan.cluster._rpc.message import Message, MessageError

Requests = dict[int, Message]
Statistics = dict[str, tuple[float, NDArray[Any]]]  # each as value = keep * value + add


class RemoteModel:
    """Keeps a trainer's dense values in step with the servers. Its tables stay with them."""

    def __init__(self, values: _core.ParameterSet, plan: Plan, group: ServerGroup) -> None:
        self.plan, self.attached = plan, False
        self.tables = [name for name, spread in plan.spreads.items() if spread.is_table]
        self.batches = 0  # the servers' steps so far, as last heard
        self.folder_to_load: str | None = None  # gives the tables their initial values
        self._values, self._group = values, group
        self._versions: dict[str, int] = {}
        self._edited: set[str] = set()
        group.digest = plan.digest
        dense = [spread for spread in plan.spreads.values() if not spread.is_table]
        for shard in range(plan.shards):
            group.pull_bytes[shard] = sum(one.held_by(shard) for one in dense) * REAL.itemsize

    def blank_shards(self) -> list[int]:
        """Return the shards that are not initialised. Raises if the others have been trained."""
        blank, trained = self._status()
        # Asked again, since training may have begun between the replies of two shards.
        if blank and trained and (blank := self._status()[0]):
            raise LostShareError(blank)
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
        self._edited.update(
            name
            for name, version in self._versions.items()
            if _core.parameter_version(self._values, name) != version
        )
        return sorted(self._edited)

    def note_own_writes(self, names: Iterable[str]) -> None:
        """Say that these parameters' present values are not the program's doing."""
        self._versions.update((name, _core.parameter_version(self._values, name)) for name in names)

    def upload(self, names: Iterable[str]) -> None:
        """Overwrite the servers' values with this trainer's."""
        for name in names:
            spread = self.plan.spreads[name]
            self._write(spread, "values", self._values.value(name).view(), spread.shards)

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
        for name in sent.intersection(self.plan.spreads).difference(self.edited()):
            spread = self.plan.spreads[name]
            value = _core.Value.uninitialised(spread.size)
            target = value.view()
            for shard, index in spread.whole.items():
                if name in replies[shard].arrays:
                    target[index] = _values_of(replies[shard], name, spread.held_by(shard))
                else:  # a restarted server may not know yet that a statistic moves
                    target[index] = self._values.value(name).view()[index]
            self._values.set(name, value)
            self.note_own_writes([name])

    def read(self, name: str, begin: int, count: int, saved: bool) -> NDArray[Any]:
        """Fetch elements of a parameter: live, or else as they are saved."""
        spread = self.plan.spreads[name]
        first, end = begin // spread.width, -(-(begin + count) // spread.width)
        parts = list(spread.parts(first, end))
        requests = {
            shard: Message({"name": name, "begin": held.start, "end": held.stop, "saved": saved})
            for shard, held, _ in parts
        }
        replies = self._group.ask("read", requests, count * REAL.itemsize // spread.stripes.hands)
        units = np.empty((end - first, spread.width), REAL)
        for shard, held, index in parts:
            values = _values_of(replies[shard], "values", len(held) * spread.width)
            units[index] = values.reshape(-1, spread.width)
        return units.ravel()[begin % spread.width :][:count]

    def split(self, gradients: Mapping[str, _core.Value], statistics: Statistics) -> Requests:
        """Return each shard's part of an update."""
        zero = [name for name in self.plan.spreads if name not in gradients]
        requests = {shard: Message({"zero": zero, "kept": {}}) for shard in range(self.plan.shards)}
        for name, gradient in gradients.items():
            spread = self.plan.spreads.get(name)
            if spread is None or spread.is_static:
                continue
            if not spread.is_table:
                flat = gradient.items() if gradient.is_row_set else gradient.view()
                for shard, index in spread.whole.items():
                    requests[shard].arrays[f"gradient/{name}"] = flat[index]
                continue
            rows, reals = _rows_of(gradient, spread)
            hands, places = spread.stripes.locate(rows)
            for hand, shard in enumerate(spread.shards):
                if shard in spread.whole:
                    own = hands == hand if len(spread.shards) > 1 else slice(None)
                    arrays = {f"rows/{name}": places[own], f"gradient/{name}": reals[own]}
                    requests[shard].arrays |= arrays
        for name, (keep, add) in statistics.items():
            spread = self.plan.spreads[name]
            for shard, index in spread.whole.items():
                requests[shard].fields["kept"][name] = keep
                requests[shard].arrays[f"statistic/{name}"] = add.reshape(-1, spread.width)[
                    index
                ].ravel()
        return requests

    def _status(self) -> tuple[list[int], bool]:
        replies = self._group.ask("status", self._group.to_all())
        blank = sorted(shard for shard, one in replies.items() if not one.get("initialised", bool))
        return blank, any(one.fields.get("trained") for one in replies.values())

    def _initialise(self, shards: Collection[int], call: int) -> None:
        group = self._group
        # An earlier trainer of these parameters may have left their tables on the same servers.
        reads_tables = any(_core.is_remote(self._values, name) for name in self.plan.spreads)
        request = Message({"model": self.plan.fields, "reads_tables": reads_tables})
        replies = group.change("create", dict.fromkeys(shards, request))
        shards = [shard for shard, reply in replies.items() if not reply.get("initialised", bool)]
        for spread in self.plan.spreads.values():
            if holders := [shard for shard in shards if shard in spread.whole]:
                self._supply(spread, holders)
        if self.folder_to_load is not None:
            request = Message({"folder": self.folder_to_load, "draft": True})
            group.change("load", dict.fromkeys(shards, request))
        group.ask("finish", dict.fromkeys(shards, Message({"call": call, "draft": True})))

    def _supply(self, spread: Spread, shards: Collection[int]) -> None:
        untouched, seed, mean, std, uniform = _core.initial_values(self._values, spread.name)
        if spread.is_table and untouched and not spread.is_pruned:
            origin = {"seed": seed, "mean": mean, "std": std, "uniform": uniform}
            request = Message({"name": spread.name, "draft": True, **origin})
            self._group.change("draw", dict.fromkeys(shards, request))
            return
        value = self._values.value(spread.name)
        self._write(spread, "values", value.view(), shards, draft=True)
        if spread.is_pruned:  # which elements stay depends on all of them
            words = _core.pruning_mask(value, spread.record["sparsity_ratio"])
            kept = np.unpackbits(words.view(np.uint8), count=spread.size, bitorder="little")
            self._write(spread, "kept", kept, shards, draft=True)

    def _write(
        self, spread: Spread, key: str, flat: Any, shards: Collection[int], draft: bool = False
    ) -> None:
        units = flat.reshape(-1, spread.width)
        for begin, end in spread.pieces(len(units)):
            requests = {
                shard: Message(
                    {"name": spread.name, "first": places.start, "draft": draft},
                    {key: units[begin:end][index]},
                )
                for shard, places, index in spread.parts(begin, end)
                if shard in shards
            }
            self._group.change("write", requests)

    def _release(self, tables: Collection[str]) -> None:
        for name in tables:
            fetch = functools.partial(_fetch_rows, self._group, self.plan.spreads[name])
            _core.make_remote(self._values, name, fetch)
        self.note_own_writes(tables)


def _fetch_rows(group: ServerGroup, spread: Spread, rows: Ids) -> _core.Value:
    hands, places = spread.stripes.locate(rows)
    owned = {spread.shards[hand]: hands == hand for hand in np.unique(hands).tolist()}
    requests = {
        shard: Message({"name": spread.name}, {"rows": places[own]}) for shard, own in owned.items()
    }
    value = _core.Value.uninitialised(len(rows) * spread.width)
    target = value.view().reshape(-1, spread.width)
    for shard, reply in group.ask("rows", requests, target.nbytes // len(requests)).items():
        size = requests[shard].arrays["rows"].size * spread.width
        target[owned[shard]] = _values_of(reply, "values", size).reshape(-1, spread.width)
    return value


def _values_of(reply: Message, name: str, size: int) -> NDArray[Any]:
    values = reply.array(name, REAL)
    if values.size != size:
        raise MessageError(f"a server sent {values.size} numbers as {name!r}, and not {size}")
    return values.ravel()


def _rows_of(gradient: _core.Value, spread: Spread) -> tuple[Ids, NDArray[Any]]:
    if gradient.is_row_set and gradient.width == spread.width:
        rows = gradient.ids()
        return rows, gradient.view()[: rows.size * spread.width].reshape(-1, spread.width)
    return np.arange(spread.stripes.units), gradient.items().reshape(-1, spread.width)
