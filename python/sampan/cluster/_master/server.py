"""The master: it hands out tasks, and answers only once a change is stored."""

import contextlib
import json
import logging
import math
import threading
import time
from collections.abc import Callable, Iterator

import numpy as np

from sampan._errors import ArgumentValueError
from sampan.cluster._etcd.client import Etcd
from sampan.cluster._etcd.lease import Lease
from sampan.cluster._etcd.published_address import published_address
from sampan.cluster._master import store as _master_store
from sampan.cluster._master.store import MasterStore
from sampan.cluster._master.task_plan import TaskPlan
from sampan.cluster._master.task_queue import Event, Limits, TaskQueue
from sampan.cluster._rpc.message import Message, MessageError
from sampan.cluster._rpc.retry import logger
from sampan.cluster._rpc.security import Listening
from sampan.cluster._rpc.transport import Handler, Server, UnreachableError

SERVICE = "master"
MAX_TEXT = 500  # characters of a trainer's name, or of the reason for a failure

_TICK_SECONDS = 0.1
_BUSY_SECONDS = 5
_LEVELS = {"returned": logging.WARNING, "discarded": logging.ERROR, "pass_end": logging.INFO}


class Master:
    """Refuses every request, as one to try again, until `open` is called."""

    def __init__(self, limits: Limits, chunks_per_task: int) -> None:
        self._chunks_per_task = chunks_per_task
        self._queue = TaskQueue(limits)
        self._plan: TaskPlan | None = None
        self._store: MasterStore | None = None
        self._lock = threading.Lock()
        self._serving = False
        self._failure: BaseException | None = None
        self._now = 0.0

    def handlers(self) -> dict[str, Handler]:
        """Return the service's methods. Each bears being repeated."""
        methods = (self._status, self._set_dataset, self._next, self._renew, self._elect_saver)
        return {method.__name__.lstrip("_"): method for method in methods}

    def open(self, store: MasterStore | None) -> None:
        """Begin to serve, from what is stored."""
        if store is not None:
            self._plan, progress, open_tasks = store.load()
            self._queue = TaskQueue(self._queue.limits, progress, open_tasks, self._now)
            if self._plan is not None:
                logger.info(
                    "Resuming pass %d, with %d of its %d tasks over",
                    progress.pass_id,
                    progress.cursor - len(open_tasks),
                    progress.tasks,
                )
        self._store, self._serving = store, True

    def watch(self, check: Callable[[], None]) -> None:
        """Take back overdue tasks until `check` raises, or a change cannot be stored."""
        while self._failure is None:
            check()
            start = time.monotonic()
            time.sleep(_TICK_SECONDS)
            # Time in which the master could hear nobody does not count against the trainers.
            self._now += min(time.monotonic() - start, 3 * _TICK_SECONDS)
            with contextlib.suppress(UnreachableError), self._changing() as queue:
                queue.forget_saver(self._now)
                while queue.expire_one(self._now):
                    self._commit()
        raise self._failure

    def _status(self, _: Message) -> Message:
        with self._changing() as queue:
            fields = {"pass": queue.progress.pass_id}
            return Message(fields | {"dataset": self._plan.fingerprint if self._plan else ""})

    def _set_dataset(self, request: Message) -> Message:
        try:
            shards = json.loads(request.array("shards", np.uint8).tobytes())
        except (ValueError, RecursionError):
            raise MessageError("the array 'shards' must hold a list of shards as JSON") from None
        plan = TaskPlan(shards, self._chunks_per_task)
        with self._changing() as queue:
            if self._plan is None:
                self._plan, queue.progress.tasks = plan, plan.tasks
                with self._storing():
                    if self._store is not None:
                        self._store.save_plan(plan, queue.progress)
                logger.info("The data set has %d shards, in %d tasks", len(shards), plan.tasks)
        return self._status(request)

    def _next(self, request: Message) -> Message:
        """Take a trainer's report on its last task, if any, and give it another, if it asks."""
        trainer, fields = _short_text(request, "trainer"), request.fields
        held = (request.count("task"), request.count("ticket")) if "task" in fields else None
        failure = _short_text(request, "failure") if "failure" in fields else None
        wanted = request.count("pass") if "pass" in fields else None
        with self._changing() as queue:
            if self._plan is None:
                raise ArgumentValueError(
                    "the master knows no data set; call set_dataset, or restart the trainers if it "
                    "was restarted without etcd"
                )
            if fields.get("dataset") not in (None, self._plan.fingerprint):
                raise UnreachableError("the master at this address now has another job's data set")
            if held and failure is None:
                queue.finish(*held)
            elif held and failure is not None:
                queue.fail(*held, failure)
            entry = None if wanted is None else queue.take(trainer, wanted, self._now)
            reply = Message({"pass": queue.progress.pass_id})
            if entry is not None:
                reply.fields.update(
                    task=entry.task,
                    ticket=entry.ticket,
                    spans=self._plan.spans(entry.task),
                    lease=queue.limits.lease_seconds,
                )
                if queue.stops_trainer(entry):
                    reply.fields["fatal"] = entry.reason
            return reply

    def _renew(self, request: Message) -> Message:
        held = request.count("task"), request.count("ticket")
        with self._changing() as queue:
            queue.renew(*held, self._now)
        return Message()

    def _elect_saver(self, request: Message) -> Message:
        trainer, seconds = _short_text(request, "trainer"), request.get("seconds", float)
        if not 0 <= seconds < math.inf:
            raise MessageError(f"the field 'seconds' is {seconds}, but must be 0 or more")
        with self._changing() as queue:
            return Message({"approved": queue.elect_saver(trainer, seconds, self._now)})

    @contextlib.contextmanager
    def _changing(self) -> Iterator[TaskQueue]:
        if not self._lock.acquire(timeout=_BUSY_SECONDS):
            raise UnreachableError("the master is waiting for etcd")
        try:
            if not self._serving:
                raise UnreachableError("this master does not hold the lock")
            yield self._queue
            self._commit()
        finally:
            self._lock.release()

    def _commit(self) -> None:
        events, self._queue.events = self._queue.events, []
        for event in events:
            event["time"] = round(time.time(), 3)
        with self._storing():
            if events and self._store is not None:
                self._store.save(self._queue, events)
        for event in events:
            logger.log(_LEVELS.get(event["event"], logging.DEBUG), "%s", self._describe(event))

    @contextlib.contextmanager
    def _storing(self) -> Iterator[None]:
        try:
            yield
        except BaseException as error:  # memory is now ahead of etcd, and nobody may see that
            self._serving, self._failure = False, error
            raise UnreachableError(f"the master is stopping: {error}") from None

    def _describe(self, event: Event) -> str:
        if event["event"] == "pass_end":
            return f"Pass {event['pass']} has ended"
        line = f"Pass {event['pass']}: {json.dumps(event)}"
        if "reason" in event and self._plan is not None:
            fate = "set aside for this pass" if event["event"] == "discarded" else "taken back"
            path, first, _ = self._plan.spans(event["task"])[0]
            line = (
                f"Pass {event['pass']}: task {event['task']} (from chunk {first} of {path!r}) is "
                f"{fate} after failure {event['failures']}, by trainer {event['trainer']!r}: "
                f"{event['reason']!r}"
            )
        return line


def _short_text(request: Message, name: str) -> str:
    text = request.get(name, str)
    if len(text) > MAX_TEXT:
        raise MessageError(f"the field {name!r} is longer than {MAX_TEXT} characters")
    return text


def serve(master: Master, listening: Listening, port: int, etcd: Etcd | None, ttl: float) -> None:
    """Run a master until it is interrupted. Raises Error when it loses its lock."""
    with contextlib.ExitStack() as stack:
        server = Server(SERVICE, master.handlers(), listening, port, threads=32).start()
        stack.callback(server.stop)
        if etcd is None:
            master.open(None)
            logger.info("Master listening on %s, without etcd or recovery", server.address)
            master.watch(lambda: None)
            return
        etcd.connect()
        lease = stack.enter_context(Lease(etcd, ttl))
        address = published_address(listening, server.port, etcd).encode()
        lease.wait_for(
            f"{_master_store.LOCK} in etcd, which another master holds until it stops or its "
            "lease lapses",
            lambda: lease.claim(_master_store.LOCK, address) or None,
        )
        master.open(MasterStore(lease))
        lease.publish(_master_store.LOCK, _master_store.ADDRESS, address)
        logger.info("Master listening on %s", address.decode())
        master.watch(lease.check)
