"""The jobs that a shard serves, and how trainers with numbers come together to form one."""

import collections
from dataclasses import dataclass, field
from typing import Any

from sampan._errors import ArgumentValueError
from sampan.cluster._pserver.model_shard import ModelShard, Update
from sampan.cluster._pserver.rounds import Rounds
from sampan.cluster._pserver.server_log import ServerLog
from sampan.cluster._pserver.server_settings import ServerSettings
from sampan.cluster._rpc.message import Message, MessageError

OTHER_MODEL = (
    "this trainer's parameters, optimizer, block sizes or servers differ from those of the job "
    "that the server holds; all trainers must run one program with the same flags"
)
_MOST_SESSIONS = 100_000


class ServerJob:
    """A model and its trainers. Without `members`, any trainers may come and go."""

    def __init__(self, settings: ServerSettings, members: dict[str, int] | None = None) -> None:
        self._settings = settings
        self.members = members  # each session's trainer_id
        self.digest = ""  # of the plan that trainer 0 joined with
        self.together = False  # whether its trainers meet in rounds
        self.gone: dict[int, str] = {}  # the trainers that will enter no more rounds, and why
        self.model: ModelShard | None = None
        self.rounds: Rounds | None = None
        self.draft: tuple[str, ModelShard] | None = None  # a session is initialising it
        # For each session, the number of its last request that changed anything.
        self.applied: collections.OrderedDict[str, int] = collections.OrderedDict()
        self._arrivals = 0
        self._synchronised: dict[str, int] = {}  # for each session, at how many arrivals

    def begin(self, model: ModelShard) -> None:
        """Begin to serve an initialised model."""
        self.model, self.draft = model, None
        self._log = ServerLog(self._settings, model.shard)
        if self.members is not None:
            self.rounds = Rounds(model, self._settings.trainers, self._log)

    def note_applied(self, session: str, number: int) -> None:
        """Remember a request, so that a repeat of it does nothing."""
        self.applied[session] = number
        self.applied.move_to_end(session)
        if len(self.applied) > _MOST_SESSIONS:
            self.applied.popitem(last=False)

    def note_synchronised(self, session: str) -> None:
        """Count a trainer's lag from now."""
        if self.members is not None:
            self._synchronised[session] = self._arrivals

    def push(self, model: ModelShard, session: str, update: Update, norm: float) -> None:
        """Apply a gradient on its arrival, unless it lags too far."""
        ratio = model.plan.settings.get("async_lagged_grad_discard_ratio", 0)
        limit = self._settings.lag_limit(ratio if isinstance(ratio, int | float) else 0)
        lags = self._arrivals + 1 - self._synchronised.get(session, self._arrivals) >= limit
        if not lags:
            model.check([update])
            model.commit(norm)
        self._arrivals += 1
        self.note_synchronised(session)
        self._log.note_step(dropped=lags)


@dataclass
class _Joiner:
    session: str
    digest: str
    together: bool


@dataclass
class Rendezvous:
    """Admits trainers. A new trainer 0 starts a new job, which then replaces the one before."""

    settings: ServerSettings
    jobs: dict[str, ServerJob] = field(default_factory=dict)  # by session
    latest: ServerJob | None = None
    _waiting: dict[int, _Joiner] = field(default_factory=dict)

    def apply(self, request: Message) -> None:
        """Put a trainer in the queue, and admit whoever can now be admitted."""
        session, trainers = request.get("session", str), request.get("trainers", int)
        if trainers != self.settings.trainers:
            raise ArgumentValueError(
                f"its num_gradient_servers is {self.settings.trainers}, but this trainer's is "
                f"{trainers}; both must be the number of trainer processes"
            )
        trainer = request.count("trainer", trainers)
        joiner = _Joiner(session, request.get("plan", str), request.get("together", bool))
        if session in self.jobs:
            return
        self._waiting[trainer] = joiner
        first = self._waiting.get(0)
        if first is not None and (not first.together or len(self._waiting) == trainers):
            self.latest = ServerJob(self.settings, {})
            self.latest.digest, self.latest.together = first.digest, first.together
        elif first is not None or self.latest is None or self.latest.together:
            return
        self._admit(self.latest)

    def is_waiting(self, session: str) -> bool:
        """Tell whether a session is still in the queue."""
        return any(one.session == session for one in self._waiting.values())

    def withdraw(self, session: str) -> dict[str, Any]:
        """End a wait, since its trainer may be dead. Return the fields of the reply."""
        if job := self.jobs.get(session):
            return {"balance": self.settings.balance, "digest": job.digest}
        if not self.is_waiting(session):
            raise ArgumentValueError("another trainer has come with this trainer's trainer_id")
        first = self._waiting.get(0)
        absent = [one for one in range(self.settings.trainers) if one not in self._waiting]
        self._waiting = {key: one for key, one in self._waiting.items() if one.session != session}
        return {"waiting": f"{name_trainers(absent if first else [0])} to start"}

    def job_of(self, session: str) -> ServerJob:
        """Return a session's job."""
        if session not in self.jobs:
            raise MessageError(
                "it does not know this trainer: the server was restarted, or another job has "
                "taken it over, or two trainers have one trainer_id"
            )
        return self.jobs[session]

    def keep_only(self, job: ServerJob) -> None:
        """Forget the jobs before this one."""
        if job is self.latest:
            self.jobs = {session: one for session, one in self.jobs.items() if one is job}

    def _admit(self, job: ServerJob) -> None:
        assert job.members is not None
        for trainer in sorted(self._waiting.keys() - set(job.members.values())):
            joiner = self._waiting.pop(trainer)
            job.members[joiner.session] = trainer
            self.jobs[joiner.session] = job
            if joiner.digest != job.digest:
                job.gone[trainer] = "was refused, because its model or its flags differ"


def name_trainers(trainers: list[int]) -> str:
    """Return words for some trainers."""
    more = f" and {len(trainers) - 10} more" if len(trainers) > 10 else ""
    return f"trainer{'s' * (len(trainers) > 1)} {', '.join(map(str, trainers[:10]))}{more}"
