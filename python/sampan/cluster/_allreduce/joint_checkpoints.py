"""The `checkpoint_dir` of an all-reduce run. Only rank 0 touches it, so it need not be shared.

All ranks have the same values and optimizer state, so a checkpoint is an ordinary one with a list
`ranks` added: each rank's counts of the pass and its generators.
"""

import json
import random
import signal
from dataclasses import replace

import numpy as np

from sampan import _core
from sampan._errors import ModelError
from sampan._formats import model_file
from sampan._step.checkpoints import (
    Checkpointer,
    Folder,
    ResumePosition,
    generator_states,
    set_generator_states,
)
from sampan.cluster._allreduce.barrier import Barrier, Phase, Status


class JointCheckpoints:
    """Saves and resumes all ranks at once."""

    def __init__(
        self, barrier: Barrier, trainer: int, core: _core.Trainer, path: str, saver: Checkpointer
    ) -> None:
        self._barrier, self._comm, self._trainer = barrier, barrier.comm, trainer
        self._core, self._path, self._checkpointer = core, path, saver
        self._folder: Folder | None = None
        self._position: ResumePosition | None = None
        self._latest = "nothing"

    def newest(self) -> tuple[_core.ModelFile, str] | None:
        """Give every rank the newest sound checkpoint that rank 0 finds."""
        path, contents = None, np.empty(0, np.uint8)
        self._barrier.wait(Status(Phase.RESUME, self._trainer))
        if self._comm.rank == 0:
            try:
                self._folder = Folder(self._path, self._checkpointer)
                if found := self._folder.newest():
                    path, contents = found[1], np.fromfile(found[1], np.uint8)
            except Exception as error:
                self._barrier.fail(error)
                raise
        self._barrier.wait(Status(Phase.RESUME, self._trainer))
        with self._barrier.collective():
            path, size = self._comm.gather_json([path, contents.size])[0]
            if self._comm.rank != 0:
                contents = np.empty(size, np.uint8)
            self._comm.broadcast(contents)
        return None if path is None else (_core.ModelFile.from_bytes(contents.tobytes()), path)

    def restore(self, file: _core.ModelFile, path: str) -> ResumePosition | None:
        """Take over what `newest` found, and return this rank's position."""
        position = self._checkpointer.restore(file, path)
        return position and self._own_position(position, file, path)

    def close(self) -> None:
        """Leave the folder to other runs."""
        if self._folder is not None:
            self._folder.close()

    def follow(self, position: ResumePosition) -> None:
        """Keep the position, for when other ranks want to save."""
        self._position = position

    def save(self, position: ResumePosition) -> str:
        """Add a checkpoint, together with the other ranks."""
        self._position = position
        self.respond(self._barrier.wait(Status(Phase.SAVE, self._trainer)))
        return self._latest

    def stop(self, position: ResumePosition) -> str:
        """Save, and make the ranks stop that got no signal."""
        if not self._barrier.all_stopped:
            self._position = position
            self._barrier.wait(Status(Phase.STOP, self._trainer))
            self._write()
            self._barrier.all_stopped = True
        return self._latest

    def respond(self, statuses: list[Status]) -> None:
        """Do this rank's part if any at a barrier came to save or to stop."""
        phases = {status.phase for status in statuses}
        if Phase.SAVE in phases or Phase.STOP in phases:
            self._write()
        if Phase.STOP in phases:
            self._barrier.all_stopped = True
            raise SystemExit(128 + signal.SIGTERM)

    def _write(self) -> None:
        position = self._position
        own = position and {
            "counts": position.total.counts(),
            "generators": position.generators or generator_states(),
        }
        with self._barrier.collective():
            ranks = self._comm.gather_json(own)
        if self._folder is not None and position is not None:
            self._latest = self._folder.save(position, {"ranks": ranks})
        else:
            self._latest = "by rank 0"

    def _own_position(
        self, first: ResumePosition, file: _core.ModelFile, path: str
    ) -> ResumePosition:
        """Return this rank's position, given that of rank 0."""
        with model_file.interpreting(f"the file {path!r}"):
            ranks = json.loads(file.training).get("ranks", [])
            totals = [self._core.empty_accumulator() for _ in ranks]
            for total, saved in zip(totals, ranks, strict=True):
                total.restore(saved["counts"])
                trial = random.Random(0), np.random.RandomState(0)
                set_generator_states(saved["generators"], *trial)
        rank, size = self._comm.rank, self._comm.size
        if len(ranks) == size:
            return replace(first, total=totals[rank], generators=ranks[rank]["generators"])
        if size == 1 and not ranks:
            return first
        if any(total.batches() for total in [first.total, *totals]):
            raise ModelError(
                f"the checkpoint {path!r} was saved within a pass by {len(ranks) or 1} ranks, but "
                f"this job has {size}; the number can change only at a checkpoint between passes"
            )
        return replace(first, generators=generator_states())
