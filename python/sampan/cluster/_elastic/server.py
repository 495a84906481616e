"""A parameter server of a fault-tolerant job: its index, its lease, and when it checkpoints."""

import contextlib
import os
import threading
import time
from dataclasses import dataclass

from sampan._base.files import check_writable
from sampan._errors import ArgumentValueError, Error
from sampan.cluster._elastic import keys
from sampan.cluster._elastic.server_checkpoints import EtcdRecord, FileRecord, ServerCheckpoints
from sampan.cluster._etcd.client import Etcd, LeaseLostError
from sampan.cluster._etcd.lease import Lease
from sampan.cluster._etcd.published_address import published_address
from sampan.cluster._pserver.shard_service import ShardService
from sampan.cluster._rpc.retry import logger
from sampan.cluster._rpc.security import Listening
from sampan.cluster._rpc.transport import Server

_TICK_SECONDS = 0.1


@dataclass(frozen=True)
class Membership:
    """How a server finds its place through etcd."""

    etcd: Etcd
    ttl: float
    desired: int | None  # the number of servers, unless the job has one already


class ElasticServer:
    """Runs a service at the index that it is given, or at one that it claims.

    With no `folder` it writes no checkpoints.
    """

    def __init__(self, place: int | Membership, folder: str | None, interval: float) -> None:
        self._place, self._folder, self._interval = place, folder, interval
        self._lease: Lease | None = None
        self._checkpoints: ServerCheckpoints | None = None
        self._stopping = threading.Event()
        if folder is not None:
            _require_writable(folder)

    def serve(self, service: ShardService, server: Server, listening: Listening) -> None:
        """Start `server`, and serve until interrupted. Raises LeaseLostError if it is replaced."""
        with contextlib.ExitStack() as stack:
            address = server.address
            if isinstance(self._place, Membership):
                self._place.etcd.connect()
                self._lease = stack.enter_context(Lease(self._place.etcd, self._place.ttl))
                address = published_address(listening, server.port, self._place.etcd)
                index = _claim_index(self._lease, self._place.desired, address)
            else:
                index = self._place
            service.index = index
            self._restore(service, index)
            saver = threading.Thread(target=self._save_regularly, args=[service], daemon=True)
            server.start()
            try:
                saver.start()
                logger.info("Server %d serving on %s", index, address)
                while True:
                    if self._lease is not None:
                        self._lease.check()
                    time.sleep(_TICK_SECONDS)
            finally:
                self._stopping.set()
                server.stop()
                saver.join()
                self._save(service)  # if this fails, the exit status must tell of the loss

    def save(self, service: ShardService) -> None:
        """Write a checkpoint while serving. A failure is logged: the model is still in memory."""
        try:
            self._save(service)
        except (Error, OSError, MemoryError) as error:
            logger.error("No checkpoint was saved, and any older one still counts: %s", error)

    def _save(self, service: ShardService) -> None:
        if self._checkpoints is None or not service.initialised:
            return
        try:
            if self._lease is not None:
                self._lease.check()
            logger.info("Saved %s", self._checkpoints.save(service.snapshot))
        except LeaseLostError as error:
            if self._lease is not None:
                self._lease.lose(str(error))
            raise

    def _restore(self, service: ShardService, index: int) -> None:
        if self._folder is None:
            return
        record = EtcdRecord(self._lease, index) if self._lease else FileRecord(self._folder, index)
        self._checkpoints = ServerCheckpoints(self._folder, index, record)
        if path := self._checkpoints.restore(service.restore):
            logger.info("Restored %s", path)

    def _save_regularly(self, service: ShardService) -> None:
        while not self._stopping.wait(self._interval):
            self.save(service)


def _claim_index(lease: Lease, wanted: int | None, address: str) -> int:
    proposal = b"%d" % (wanted or 1)
    stored = lease.wait_for("etcd", lambda: lease.etcd.create(keys.DESIRED, proposal))[0]
    count = keys.server_count(stored)
    if wanted not in (None, count):
        raise ArgumentValueError(
            f"--num-pservers is {wanted}, but the job in etcd has {count}, which cannot change; "
            "give a new job its own path in etcd, as in http://host:2379/job2"
        )

    def claim() -> int | None:
        for index in range(count):
            if lease.claim(keys.server(index), address.encode()):
                return index
        return None

    return lease.wait_for(f"one of the job's {count} servers to leave its place", claim)


def _require_writable(folder: str) -> None:
    try:
        os.makedirs(folder, exist_ok=True)
        check_writable(folder)
    except OSError as error:
        raise ArgumentValueError(
            f"checkpoints cannot be written in {folder} ({error.strerror}); name a folder that "
            "every server can reach with --checkpoint-path"
        ) from None
