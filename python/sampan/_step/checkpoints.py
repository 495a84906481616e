"""A training run's position, its checkpoint files, and a folder of them."""

import contextlib
import json
import os
import random
import re
import warnings
from dataclasses import dataclass, field
from typing import Any, Protocol

import numpy as np

from sampan import _core
from sampan._base.files import check_writable
from sampan._base.locks import FolderLock, UpdateLock
from sampan._errors import FormatError, ModelError, user_frame
from sampan._formats import model_file
from sampan._runtime.network import Record
from sampan._step.network_difference import first_difference

_KEPT = 3
# Sampan 0.1 wrote no revision, and recorded some layers' arguments in other ways.
_REVISION = 2
_NAME = re.compile(r"checkpoint-([0-9]+)-([0-9]+)\.sampan")
_UNFINISHED = re.compile(r"\.sampan-[-0-9]+\.partial")


@dataclass
class EpochRecord:
    """The figures of one epoch of `fit`, and the best epoch up to it."""

    epoch: int
    training: dict[str, float]
    validation: dict[str, float]
    best_epoch: int | None

    def to_json(self) -> Record:
        """JSON has no NaN, so the figures are strings."""
        training, validation = (
            {name: repr(x) for name, x in one.items()} for one in (self.training, self.validation)
        )
        return vars(self) | {"training": training, "validation": validation}

    @classmethod
    def from_json(cls, saved: Record) -> "EpochRecord":
        """Undo `to_json`."""
        training, validation = (
            {name: float(x) for name, x in saved[key].items()} for key in ("training", "validation")
        )
        best = None if saved["best_epoch"] is None else int(saved["best_epoch"])
        return cls(int(saved["epoch"]), training, validation, best)


@dataclass
class ResumePosition:
    """How far training has come. `total` counts the batches of the current pass."""

    pass_id: int
    total: _core.MetricAccumulator
    # At the start of the pass. None while the pass before it is still ending.
    generators: Record | None = None
    history: list[EpochRecord] = field(default_factory=list)

    def __str__(self) -> str:
        return f"pass {self.pass_id}, batch {self.total.batches()}"


def generator_states() -> Record:
    """Return the states of `random` and `numpy.random`."""
    return {"python": random.getstate(), "numpy": np.random.get_state(legacy=False)}


def set_generator_states(states: Record, python: Any = random, numpy: Any = np.random) -> None:
    """Give the generators states that may have been through JSON."""
    version, words, next_normal = states["python"]
    python.setstate((version, tuple(words), next_normal))
    kind = states["numpy"]["bit_generator"]
    if kind == "MT19937" and not 0 <= states["numpy"]["state"]["pos"] <= 624:
        raise ValueError("NumPy's generator is past its end")  # NumPy does not check
    # A program that has swapped NumPy's algorithm since must seed it itself.
    if kind == numpy.get_state(legacy=False)["bit_generator"]:
        numpy.set_state(states["numpy"])


class Checkpointer:
    """Saves and restores one trainer."""

    def __init__(
        self,
        core: _core.Trainer,
        description: Record,
        values: _core.ParameterSet,
        rule: str,
        lock: UpdateLock,
        grow: bool = False,
    ) -> None:
        self._lock, self._grow = lock, grow
        self._core, self._description, self._values, self._rule = core, description, values, rule

    def save(
        self, path: bytes, position: ResumePosition | None, extra: Record | None = None
    ) -> None:
        """Write a checkpoint. There is no position before the first `train`."""
        description = json.dumps(self._description, separators=(",", ":"))
        file = _core.ModelFile(_core.FileKind.checkpoint, description, self._values, "null")
        training: Record = {"optimizer": self._rule, "revision": _REVISION, **(extra or {})}
        if position is not None:
            generators = position.generators or generator_states()
            training.update({"pass": position.pass_id, "generators": generators})
            if position.history:
                training["history"] = [record.to_json() for record in position.history]
        file.training = model_file.to_json("SGD", training)
        with self._lock.held:
            total = self._core.empty_accumulator() if position is None else position.total
            self._core.save(file, total, path)

    def restore(self, file: _core.ModelFile, path: str) -> ResumePosition | None:
        """Take over a checkpoint, or raise and change nothing."""
        with model_file.interpreting(f"the file {path!r}"):
            training = json.loads(file.training)
            rule, pass_id = training["optimizer"], training.get("pass")
            history = list(map(EpochRecord.from_json, training.get("history", ())))
            network = json.loads(file.description)
            saved = {one["name"]: one for one in network["parameters"]}
            difference = None
            old, new = _shapes(network), _shapes(self._description)
            # Otherwise the engine names the parameter.
            if old == new or (self._grow and old.keys() == new.keys()):
                grown = [(old[name][0], new[name][0]) for name in new if old[name] != new[name]]
                is_first_release = "revision" not in training
                difference = first_difference(network, self._description, is_first_release, grown)
            if pass_id is not None:
                if type(pass_id) is not int or not 0 <= pass_id < 2**62:
                    raise ValueError(f"its pass is {pass_id!r}")
                trial = random.Random(0), np.random.RandomState(0)
                set_generator_states(training["generators"], *trial)
        if difference is not None:
            raise ModelError(
                f"the checkpoint {path!r} comes from another network: {difference}. Name another "
                "checkpoint_dir; to take only its values, use Parameters.load"
            )
        if rule != self._rule:
            raise ModelError(
                f"the checkpoint {path!r} was trained with the optimizer {rule!r}, but this "
                f"trainer has {self._rule!r}; to take only its values, use Parameters.load"
            )
        for record in self._description["parameters"]:
            # The state of a sparse table is in the order in which its rows were first touched.
            was = bool(saved.get(record["name"], record).get("sparse_update"))
            if was != bool(record.get("sparse_update")):
                raise ModelError(
                    f"parameter {record['name']!r} has sparse_update={was} in the checkpoint "
                    f"{path!r}, but not in this network; to take only the values, use "
                    "Parameters.load"
                )
        try:
            with self._lock.held:
                total = self._core.restore(file, self._grow)
        except (ModelError, FormatError) as error:
            raise type(error)(
                f"cannot resume from {path!r}: {error}. To take only its values, use "
                "Parameters.load"
            ) from None
        if pass_id is None:
            return None
        return ResumePosition(pass_id, total, training["generators"], history)


def _shapes(description: Record) -> dict[str, list[int]]:
    return {record["name"]: record["dims"] for record in description["parameters"]}


class Checkpoints(Protocol):
    """What a run needs of its `checkpoint_dir`. `Folder` describes the methods."""

    def newest(self) -> tuple[_core.ModelFile, str] | None: ...
    def restore(self, file: _core.ModelFile, path: str) -> ResumePosition | None: ...
    def close(self) -> None: ...
    def follow(self, position: ResumePosition) -> None: ...
    def stop(self, position: ResumePosition) -> str: ...
    def save(self, position: ResumePosition) -> str: ...


class Folder:
    """The latest few checkpoints of one run. Files with other names are left alone."""

    def __init__(self, path: str, checkpointer: Checkpointer) -> None:
        self._path = os.path.abspath(path)  # a handler may change the working directory
        self._checkpointer = checkpointer
        self._lock = FolderLock(self._path, "checkpoint_dir")
        try:
            check_writable(self._path)  # fail now, not after a pass
            for name in filter(_UNFINISHED.fullmatch, os.listdir(self._path)):
                _remove(os.path.join(self._path, name))
        except BaseException:
            self.close()
            raise

    def newest(self) -> tuple[_core.ModelFile, str] | None:
        """Return the newest sound checkpoint, if there are any, with its path."""
        problems = []
        for _, path in self._newest_first():
            try:
                file = model_file.read(path, _core.FileKind.checkpoint)
            except FormatError as error:
                problems.append(str(error))
                continue
            for problem in problems:
                warnings.warn(
                    f"SGD: passing over a checkpoint: {problem}", stacklevel=user_frame()[1]
                )
            return file, path
        if problems:
            raise FormatError(
                f"no checkpoint in {self._path!r} is sound: {'; '.join(problems)}. To start "
                "afresh, name another checkpoint_dir"
            )
        return None

    def restore(self, file: _core.ModelFile, path: str) -> ResumePosition | None:
        """Take over what `newest` found, and return its position."""
        return self._checkpointer.restore(file, path)

    def close(self) -> None:
        """Leave the folder to other runs."""
        self._lock.close()

    def follow(self, position: ResumePosition) -> None:
        """Hear of the position that training goes on from. A lone trainer has no use for it."""

    def stop(self, position: ResumePosition) -> str:
        """Save the last checkpoint of a run that a signal ends."""
        return self.save(position)

    def save(self, position: ResumePosition, extra: Record | None = None) -> str:
        """Add a checkpoint, then remove the oldest. Return its path."""
        key = (position.pass_id, position.total.batches())
        path = os.path.join(self._path, "checkpoint-{:05}-{:08}.sampan".format(*key))
        self._lock.renew()  # someone's tidying up must not end the run
        self._checkpointer.save(os.fsencode(path), position, extra)
        # Later ones were found damaged, and must not push out those that are sound.
        for old in [name for other, name in self._newest_first() if other <= key][_KEPT:]:
            _remove(old)
        return path

    def _newest_first(self) -> list[tuple[tuple[int, int], str]]:
        matches = filter(None, map(_NAME.fullmatch, os.listdir(self._path)))
        found = [((int(m[1]), int(m[2])), os.path.join(self._path, m[0])) for m in matches]
        return sorted(found, reverse=True)


def _remove(path: str) -> None:
    with contextlib.suppress(FileNotFoundError):
        os.unlink(path)
