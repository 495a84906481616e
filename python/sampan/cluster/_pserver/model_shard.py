"""A shard's part of a model: the engine's values and optimizer, behind checks of what arrives."""

import json
import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from sampan import _core
from sampan._runtime.network import REAL
from sampan.cluster._pserver.shard_plan import Plan, Sharding
from sampan.cluster._rpc.message import Message, MessageError

_STATE_TYPES = {"reals/": REAL, "doubles/": np.float64, "integers/": np.int64}


@dataclass
class Update:
    """What one trainer asks of a step."""

    gradients: dict[str, _core.Value]
    statistics: dict[str, tuple[float, NDArray[Any]]]  # as value = keep * value + add
    samples: int
    rate: float | None


class ModelShard:
    """The shares of one shard. One thread at a time may use it."""

    def __init__(self, plan: Plan, shard: int) -> None:
        self.plan, self.shard = plan, shard
        self.units = {
            name: units for name, one in plan.shardings.items() if (units := one.held_by(shard))
        }
        records = [plan.shardings[name].record | {"dims": self._dims(name)} for name in self.units]
        self._core = _core.Shard(plan.settings, json.dumps({"layers": [], "parameters": records}))
        self._masks = {
            name: np.ones(-(-math.prod(self._dims(name)) // 64) * 64, np.uint8)
            for name in self.units
            if plan.shardings[name].is_pruned
        }
        self._trained = [plan.shardings[x] for x in self.units if not plan.shardings[x].is_static]
        self._moving: set[str] = set()  # the static parameters that are moving statistics
        self._checked: Sequence[Update] = ()
        self._call = self._passes = 0  # the call of `train`, and the passes that it has ended

    def sharding(self, name: str, table: bool = False) -> Sharding:
        """Return the sharding of a parameter of which this shard must have a share."""
        if name not in self.units or (table and not self.plan.shardings[name].is_table):
            kind = "table" if table else "parameter"
            raise MessageError(f"this server holds no share of a {kind} {name!r}")
        return self.plan.shardings[name]

    def write(self, name: str, first: int, values: NDArray[Any]) -> None:
        """Overwrite a share from this unit on."""
        self._core.write(name, self._first_element(name, first, values.size), values)

    def write_mask(self, name: str, first: int, kept: NDArray[np.uint8]) -> None:
        """Before `finish`: say which elements pruning keeps, from this unit on."""
        begin = self._first_element(name, first, kept.size)
        if name not in self._masks:
            raise MessageError(f"parameter {name!r} takes no pruning mask now")
        self._masks[name][begin : begin + kept.size] = kept.ravel()

    def draw(self, request: Message) -> None:
        """Give a table's rows their initial values."""
        sharding = self.sharding(request.get("name", str), table=True)
        seed, uniform = request.count("seed", 2**64), request.get("uniform", bool)
        mean, std = request.get("mean", float), request.get("std", float)
        for begin, end in sharding.pieces(self.units[sharding.name]):
            rows = self.whole_units(sharding, begin, end)
            self._core.draw(sharding.name, begin, rows, sharding.width, seed, mean, std, uniform)

    def whole_units(self, sharding: Sharding, begin: int, end: int) -> Any:
        """Return the units of the whole parameter that are at these offsets of the share."""
        return sharding.layout.units_at(sharding.shards.index(self.shard), np.arange(begin, end))

    def finish(self, call: int) -> None:
        """End the initialisation, and begin this call of `train`."""
        for name, kept in self._masks.items():
            self._core.set_mask(name, np.packbits(kept, bitorder="little").view(np.int64))
        self._masks = {}
        self._call = call
        self._core.begin_training()

    def dense_values(self, static_too: bool) -> dict[str, NDArray[Any]]:
        """Return the shares that are no tables. A later step does not change the arrays."""
        return {
            name: self._core.value(name).view()
            for name in self.units
            if not (sharding := self.plan.shardings[name]).is_table
            and (static_too or not sharding.is_static or name in self._moving)
        }

    def rows(self, name: str, rows: NDArray[np.int64]) -> NDArray[Any]:
        """Return a copy of rows of a table's share."""
        width = self.sharding(name, table=True).width
        self._require_rows(name, rows)
        return np.take(self._core.value(name).view().reshape(-1, width), rows, axis=0)

    def read(self, name: str, begin: int, end: int, saved: bool) -> NDArray[Any]:
        """Return a copy of a range of a share's units: live, or else as they are saved."""
        width = self.sharding(name).width
        first = self._first_element(name, begin, (end - begin) * width)
        part: NDArray[Any] = (
            self._core.saved_part(name, first, end * width)
            if saved
            else self._core.value(name).read(first, end * width - first)
        )
        return part

    def read_update(self, request: Message) -> Update:
        """Check a trainer's gradients, and give them to the engine."""
        zero = request.get("zero", list)
        gradients, statistics, stray = {}, {}, set(request.arrays)
        for sharding in self._trained:
            if (name := sharding.name) not in zero:
                gradients[name] = self._read_gradient(sharding, request)
                stray -= {f"gradient/{name}", f"rows/{name}"}
        kept = Message(request.get("kept", dict))
        for name in kept.fields:
            keep, add = kept.get(name, float), request.array(f"statistic/{name}", REAL)
            fits = self.sharding(name).is_static and add.shape == (math.prod(self._dims(name)),)
            if not (fits and math.isfinite(keep) and np.isfinite(add).all()):
                raise MessageError(f"the step of the moving statistic {name!r} does not fit it")
            statistics[name] = keep, add
            stray.remove(f"statistic/{name}")
        if stray:
            raise MessageError(f"the array {min(stray)!r} belongs to no parameter in training here")
        rate = None if request.fields.get("rate") is None else request.get("rate", float)
        return Update(gradients, statistics, request.count("samples", 2**40), rate)

    def check(self, updates: Sequence[Update]) -> float:
        """Prepare one step with the updates' sum, or raise. Return its norm, under `clip_norm`."""
        terms: dict[str, list[_core.Value]] = {}
        for update in updates:
            for name, gradient in update.gradients.items():
                terms.setdefault(name, []).append(gradient)
        gradients = {name: _core.Value.sum(values) for name, values in terms.items()}
        norm = self._core.check(gradients, sum(one.samples for one in updates), updates[0].rate)
        self._checked = updates
        return norm

    def commit(self, norm: float) -> None:
        """Make the step that was checked. Trainers' statistics count by their samples."""
        self._core.commit(norm)
        updates, self._checked = self._checked, ()
        for name in {name for update in updates for name in update.statistics}:
            having = [update for update in updates if name in update.statistics]
            weights = [max(update.samples, 1) for update in having]
            keep, add = (
                np.average([update.statistics[name][i] for update in having], 0, weights)
                for i in (0, 1)
            )
            self._core.blend(name, float(keep), add.astype(REAL))
            self._moving.add(name)

    def batches(self) -> int:
        """Count the steps so far."""
        return self._core.batches()

    def begin_training(self, call: int) -> None:
        """Count passes from 0 again, when the first trainer comes to this call of `train`."""
        if call > self._call:
            self._core.begin_training()
            self._call, self._passes = call, 0

    def end_pass(self, call: int, number: int) -> None:
        """End a pass when the first trainer does. For the later ones, only catch up."""
        if call == self._call and number >= self._passes:
            self._core.end_pass()
            self._passes = number + 1
        else:
            self.catch_up()

    def catch_up(self) -> None:
        """Give skipped rows their pending decay."""
        self._core.catch_up()

    def save(self) -> Message:
        """Return all that `restore` needs. The arrays hold only until the next step."""
        arrays = {f"values/{name}": self._core.value(name).view() for name in self.units}
        for prefix, state in zip(_STATE_TYPES, self._core.state(), strict=True):
            arrays.update({prefix + name: array for name, array in state.items()})
        fields = {"plan": self.plan.fields, "shard": self.shard, "moving": sorted(self._moving)}
        return Message(fields | {"call": self._call, "passes": self._passes}, arrays)

    @staticmethod
    def restore(saved: Message) -> "ModelShard":
        """Return the model that was saved."""
        model = ModelShard(Plan.read(saved.get("plan", dict)), saved.count("shard"))
        for name in model.units:
            values = saved.array(f"values/{name}", REAL)
            if values.size != math.prod(model._dims(name)):
                raise MessageError(f"the values of parameter {name!r} do not have its size")
            model.write(name, 0, values)
        reals, doubles, integers = (
            {
                name.removeprefix(prefix): saved.array(name, dtype)
                for name in saved.arrays
                if name.startswith(prefix)
            }
            for prefix, dtype in _STATE_TYPES.items()
        )
        model._core.restore(reals, doubles, integers)
        model._masks = {}
        model._moving = {name for name in model.units if name in saved.get("moving", list)}
        model._call, model._passes = saved.count("call"), saved.count("passes")
        return model

    def _dims(self, name: str) -> list[int]:
        sharding = self.plan.shardings[name]
        return [self.units[name], sharding.width] if sharding.is_table else [1, self.units[name]]

    def _first_element(self, name: str, unit: int, elements: int) -> int:
        width = self.sharding(name).width
        if elements < 0 or elements % width or unit + elements // width > self.units[name]:
            raise MessageError(
                f"this server holds {self.units[name] * width} numbers of parameter {name!r}, in "
                f"rows of {width}, so {elements} from row {unit} on do not fit"
            )
        return unit * width

    def _require_rows(self, name: str, rows: NDArray[np.int64]) -> None:
        end = self.units[name]
        if rows.ndim != 1 or (
            rows.size and (rows[0] < 0 or rows[-1] >= end or (rows[1:] <= rows[:-1]).any())
        ):
            raise MessageError(f"the rows of table {name!r} must rise and lie from 0 to {end - 1}")

    def _read_gradient(self, sharding: Sharding, request: Message) -> _core.Value:
        name, units = sharding.name, self.units[sharding.name]
        given = request.arrays.get(f"gradient/{name}")
        shape: tuple[int, ...] = (units,)
        if sharding.is_table:
            rows = request.array(f"rows/{name}", np.int64) if given is not None else np.arange(0)
            self._require_rows(name, rows)
            shape = (len(rows), sharding.width)
        if given is None or given.shape != shape:
            found = "is missing" if given is None else f"has the shape {given.shape}"
            raise MessageError(
                f"parameter {name!r} has the shape {sharding.shape}, and this server needs a "
                f"gradient of shape {shape} for its share, but the gradient {found}"
            )
        if sharding.is_table:
            reals = request.array(f"gradient/{name}", REAL)
            return _core.Value.row_set(units, sharding.width, rows, reals)
        return request.value(f"gradient/{name}")
