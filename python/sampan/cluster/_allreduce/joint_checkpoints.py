"""The `checkpoint_dir` of an all-reduce run. Only rank 0 touches it, so it need not be shared.

All ranks have the same values and optimizer state, so a checkpoint is an ordinary one with a list
`ranks` added: each rank's counts of the pass and its generators.
"""

import json
import random
import signal

import numpy as np

from sampan import _core
from sampan._errors import ModelError
from sampan._formats import model_file
from sampan._step.checkpoints import (
    Checkpointer,
    Folder,
    Place,
    generator_states,
    set_generator_states,
)
from sampan.cluster._allreduce.barrier import Meetings, Seat, Topic


class JointCheckpoints:
    """Saves and resumes all ranks at once."""

    def __init__(
        self, meetings: Meetings, trainer: int, core: _core.Trainer, path: str, saver: Checkpointer
    ) -> None:
        self._meetings, self._world, self._trainer = meetings, meetings.world, trainer
        self._core, self._path, self._checkpointer = core, path, saver
        self._folder: Folder | None = None
        self._place: Place | None = None
        self._latest = "nothing"

    def newest(self) -> tuple[_core.ModelFile, str] | None:
        """Give every rank the newest sound checkpoint that rank 0 finds."""
        path, contents = None, np.empty(0, np.uint8)
        self._meetings.meet(Seat(Topic.RESUME, self._trainer))
        if self._world.rank == 0:
            try:
                self._folder = Folder(self._path, self._checkpointer)
                if found := self._folder.newest():
                    path, contents = found[1], np.fromfile(found[1], np.uint8)
            except Exception as error:
                self._meetings.fail(error)
                raise
        self._meetings.meet(Seat(Topic.RESUME, self._trainer))
        with self._meetings.together():
            path, size = self._world.gather_json([path, contents.size])[0]
            if self._world.rank != 0:
                contents = np.empty(size, np.uint8)
            self._world.broadcast(contents)
        return None if path is None else (_core.ModelFile.from_bytes(contents.tobytes()), path)

    def restore(self, file: _core.ModelFile, path: str) -> Place | None:
        """Take over what `newest` found, and return this rank's place."""
        place = self._checkpointer.restore(file, path)
        return place and self._own_place(place, file, path)

    def close(self) -> None:
        """Leave the folder to other runs."""
        if self._folder is not None:
            self._folder.close()

    def follow(self, place: Place) -> None:
        """Keep the place, for when other ranks want to save."""
        self._place = place

    def save(self, place: Place) -> str:
        """Add a checkpoint, together with the other ranks."""
        self._place = place
        self.attend(self._meetings.meet(Seat(Topic.SAVE, self._trainer)))
        return self._latest

    def stop(self, place: Place) -> str:
        """Save, and make the ranks stop that got no signal."""
        if not self._meetings.all_know:
            self._place = place
            self._meetings.meet(Seat(Topic.STOP, self._trainer))
            self._write()
            self._meetings.all_know = True
        return self._latest

    def attend(self, seats: list[Seat]) -> None:
        """Do this rank's part if any at a meeting came to save or to stop."""
        topics = {seat.topic for seat in seats}
        if Topic.SAVE in topics or Topic.STOP in topics:
            self._write()
        if Topic.STOP in topics:
            self._meetings.all_know = True
            raise SystemExit(128 + signal.SIGTERM)

    def _write(self) -> None:
        place = self._place
        own = place and {
            "counts": place.total.counts(),
            "generators": place.generators or generator_states(),
        }
        with self._meetings.together():
            ranks = self._world.gather_json(own)
        if self._folder is not None and place is not None:
            self._latest = self._folder.save(place, {"ranks": ranks})
        else:
            self._latest = "by rank 0"

    def _own_place(self, first: Place, file: _core.ModelFile, path: str) -> Place:
        """Return this rank's place, given that of rank 0."""
        with model_file.interpreting(f"the file {path!r}"):
            ranks = json.loads(file.training).get("ranks", [])
            totals = [self._core.empty_tally() for _ in ranks]
            for total, saved in zip(totals, ranks, strict=True):
                total.restore(saved["counts"])
                trial = random.Random(0), np.random.RandomState(0)
                set_generator_states(saved["generators"], *trial)
        rank, size = self._world.rank, self._world.size
        if len(ranks) == size:
            return Place(first.pass_id, totals[rank], ranks[rank]["generators"])
        if size == 1 and not ranks:
            return first
        if any(total.batches() for total in [first.total, *totals]):
            raise ModelError(
                f"the checkpoint {path!r} was saved within a pass by {len(ranks) or 1} ranks, but "
                f"this job has {size}; the number can change only at a checkpoint between passes"
            )
        return Place(first.pass_id, first.total, generator_states())
