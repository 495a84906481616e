"""Synchronous training without servers: every rank applies the sum of all ranks' gradients."""

import functools
import hashlib
import itertools
import json
import math
import os

import numpy as np

from sampan import _core
from sampan._errors import ArgumentValueError, Error, ModelError
from sampan._runtime import flags, ranks
from sampan._runtime.network import show, value_of
from sampan._step.checkpoints import Checkpointer, Checkpoints
from sampan._step.strategy import Strategy, TrainingState, merged_metrics, rate_at
from sampan.cluster._allreduce.barrier import Barrier, Phase, Status
from sampan.cluster._allreduce.communicator import Communicator, ranks_text
from sampan.cluster._allreduce.gradient_sums import GradientSums
from sampan.cluster._allreduce.joint_checkpoints import JointCheckpoints

_trainers = itertools.count()


def connect(state: TrainingState) -> Strategy:
    """Return this rank's strategy. The first call starts MPI, and so waits for all ranks."""
    for setting, given in {
        "is_async": state.settings.get("is_async"),
        "async_count": flags.get("async_count"),
        "num_batches_per_get_parameter": state.settings.get("num_batches_per_get_parameter", 1) > 1,
    }.items():
        if given:
            raise ArgumentValueError(
                f"{setting} is set, but in all-reduce all ranks make every update together. Leave "
                "it out, or train through servers, as `sampan launch --servers` does"
            )
    barrier = _join()
    comm, placed = barrier.comm, (ranks.rank(), ranks.size())
    if placed != (comm.rank, comm.size):
        found = f"rank {comm.rank} of {comm.size}"
        if flags.is_set("trainer_id") or flags.is_set("num_gradient_servers"):
            raise ArgumentValueError(
                f"trainer_id and num_gradient_servers make this trainer {placed[0]} of "
                f"{placed[1]}, but MPI started it as {found}. Leave them out for all-reduce, or "
                "set pservers to train through servers"
            )
        raise Error(
            f"the launcher started this process as rank {placed[0]} of {placed[1]}, but mpi4py "
            f"sees {found}: it has loaded another MPI ({comm.mpi.get_vendor()[0]}) than that of "
            "the launcher. MPI4PY_LIBMPI chooses the library"
        )
    return AllReduceStrategy(state, barrier)


@functools.cache
def _join() -> Barrier:
    if ranks.size() > 1:  # said beforehand, since nothing can be said during that wait
        show(([f"Rank {ranks.rank()} of {ranks.size()} starts MPI, which waits for all"], []))
    comm = Communicator()
    _share_cores(comm)
    return Barrier(comm)


def _share_cores(comm: Communicator) -> None:
    """Divide the cores among the ranks that may run on them, unless the user chose the threads."""
    cores = os.sched_getaffinity(0) if hasattr(os, "sched_getaffinity") else {0}
    host = comm.mpi.Get_processor_name()
    # The instructions for int8 change no result, and training does not use them.
    isa = _core.backend_name().removesuffix("vnni").removesuffix("dot")
    places = comm.gather_json([host, sorted(cores), isa])
    local_ranks = sum(name == host and not cores.isdisjoint(others) for name, others, _ in places)
    if not flags.get("threads") and not os.environ.get("SAMPAN_NUM_THREADS"):
        _core.set_thread_count(max(1, _core.thread_count() // local_ranks))
    if len(kernels := sorted({name for _, _, name in places})) > 1:
        raise Error(
            f"the ranks compute with different instruction sets ({', '.join(kernels)}), so their "
            "copies of the model would drift apart; set SAMPAN_ISA to one that all have"
        )


class AllReduceStrategy(Strategy):
    """Every rank holds the whole model and runs the optimizer, on the same sums."""

    has_peers = True

    def __init__(self, state: TrainingState, barrier: Barrier) -> None:
        super().__init__(state)
        self._barrier, self._comm, self._number = barrier, barrier.comm, next(_trainers)
        self.rank = self._comm.rank
        self._records = state.network.description["parameters"]
        self._sums = GradientSums(self._comm, self._records)
        self.on_gradient = self._sums.add
        self._checkpoints: JointCheckpoints | None = None
        self._common_versions: dict[str, int] = {}  # of the values as all ranks last had them
        self._caught_up = False

    def begin_training(self, resumes: bool) -> None:
        """Give every rank the values of rank 0."""
        self._wait(Status(Phase.BEGIN))
        versions = self._versions()
        changed = [name for name in versions if versions[name] != self._common_versions.get(name)]
        own = [self._digest(), [resumes, self.core.commits()], changed]
        with self._barrier.collective():
            digests, histories, changes = zip(*self._comm.gather_json(own), strict=True)
        if odd := [rank for rank, digest in enumerate(digests) if digest != digests[0]]:
            raise ModelError(
                f"the parameters or the optimizer of {ranks_text(odd)} differ from those of rank "
                "0, but all ranks must build the same trainer"
            )
        if odd := [rank for rank, history in enumerate(histories) if history != histories[0]]:
            raise ModelError(
                f"the optimizer of {ranks_text(odd)} is not at the step of that of rank 0; call "
                "load_checkpoint on every rank or on none"
            )
        with self._barrier.collective():
            for name in sorted(set().union(*changes)):
                self._broadcast(name)
        self._common_versions = {}
        super().begin_training(resumes)

    def before_forward(self, batch: _core.Batch, training: bool) -> None:
        """Start a step's sums afresh."""
        if training:
            self._sums.begin_step()

    def update(self, step: _core.TrainingStep, total: _core.MetricAccumulator) -> None:
        """Sum the gradients, and commit on all ranks or on none."""
        self.core.check_statistics(step)
        self._sync_step(Phase.STEP, step, total)

    def end_pass(self, pass_id: int) -> None:
        """Make the updates of ranks that have more batches, until none has."""
        for extra in itertools.count():
            self._sums.begin_step()
            step = self.core.idle_step(pass_id, extra)
            if not self._sync_step(Phase.IDLE, step, self.core.empty_accumulator()):
                break
        super().end_pass(pass_id)

    def end_training(self, error: BaseException | None) -> None:
        """End the run on all ranks in the same way."""
        try:
            if error is not None:
                self._barrier.fail(error)
            elif not self._barrier.all_stopped:
                self._wait(Status(Phase.END))
                self._common_versions = self._versions()
        finally:
            self._checkpoints = None

    def before_save(self) -> None:
        """Apply pending decay. The other ranks follow at the next step, to stay the same."""
        super().before_save()
        self._caught_up = True

    def merge_test(self, total: _core.MetricAccumulator) -> _core.MetricAccumulator:
        """Return the tests of all ranks as one."""
        self._wait(Status(Phase.TEST))
        return self._merged(total)

    def checkpoints(self, path: str, checkpointer: Checkpointer) -> Checkpoints:
        """Open the folder, which is that of rank 0."""
        self._checkpoints = JointCheckpoints(
            self._barrier, self._number, self.core, path, checkpointer
        )
        return self._checkpoints

    def _wait(self, status: Status) -> list[Status]:
        statuses = self._barrier.wait(status._replace(trainer=self._number))
        if self._checkpoints is not None:
            self._checkpoints.respond(statuses)
        return statuses

    def _sync_step(
        self, phase: Phase, step: _core.TrainingStep, total: _core.MetricAccumulator
    ) -> bool:
        """Come to one barrier of a pass. Return whether any rank was still at work."""
        sums = self._sums
        gradients, statistics = step.gradients(), step.statistics()
        replans = sums.needs_plan(gradients, statistics)
        row_ids = np.empty(0, np.int64) if replans else sums.row_ids(gradients)
        schedule = self.state.rate_function if phase == Phase.STEP else None
        rate = rate_at(schedule, self.core.batches())
        own = Status(
            phase,
            samples=step.accumulator().samples(),
            row_ids=len(row_ids),
            replans=replans,
            caught_up=self._caught_up,
            rate=math.nan if rate is None else rate,
        )
        statuses = self._wait(own)
        working = [status for status in statuses if status.phase == Phase.STEP]
        if not working:
            if any(status.phase == Phase.TEST for status in statuses):
                self._merged(self.core.empty_accumulator())
            return any(status.phase != Phase.IDLE for status in statuses)

        samples = int(sum(status.samples for status in working))
        with self._barrier.collective():
            lengths = [int(status.row_ids) for status in statuses]
            if any(status.replans for status in statuses):
                sums.replan(gradients, statistics)
                row_ids = sums.row_ids(gradients)
                lengths = self._comm.gather_json(len(row_ids))
            step.set_gradients(sums.finish(gradients, row_ids, lengths), samples)
        self._check_together(step, working[0].rate, any(status.caught_up for status in statuses))
        self.core.commit(step, total)
        if sums.statistics:
            with self._barrier.collective():
                self._average(sums.statistics, own.samples / samples)
        return True

    def _check_together(self, step: _core.TrainingStep, rate: float, catches_up: bool) -> None:
        try:
            if catches_up:
                self.core.catch_up()
                self._caught_up = False
            if not math.isnan(rate):
                self.core.set_rate(rate)
            self.core.check(step)
        except Exception as error:
            self._barrier.fail(error)
            raise
        self._wait(Status(Phase.COMMIT))

    def _average(self, names: list[str], weight: float) -> None:
        """Replace moving statistics by their weighted mean over the ranks."""
        parts = [self.values.value(name).view() for name in names]
        mean = _core.Value.uninitialised(sum(map(len, parts)))
        np.multiply(np.concatenate(parts), weight, out=mean.view())
        self._comm.sum(mean.view())
        begin = 0
        for name, part in zip(names, parts, strict=True):
            self.values.set(name, value_of(mean.view()[begin : begin + len(part)]))
            begin += len(part)

    def _broadcast(self, name: str) -> None:
        if self.rank == 0:
            self._comm.broadcast(self.values.value(name).view())
            return
        dims = next(record["dims"] for record in self._records if record["name"] == name)
        received = _core.Value.uninitialised(math.prod(dims))
        self._comm.broadcast(received.view())
        self.values.set(name, received)

    def _merged(self, own: _core.MetricAccumulator) -> _core.MetricAccumulator:
        with self._barrier.collective():
            gathered = self._comm.gather_json(own.counts())
        return merged_metrics(self.core, gathered)

    def _versions(self) -> dict[str, int]:
        return {one["name"]: self.values.version(one["name"]) for one in self._records}

    def _digest(self) -> str:
        # How a parameter starts does not matter, since rank 0 decides that.
        records = [
            {key: value for key, value in record.items() if not key.startswith("initial_")}
            for record in self._records
        ]
        text = json.dumps([records, self.state.settings], sort_keys=True)
        return hashlib.sha256(text.encode()).hexdigest()
