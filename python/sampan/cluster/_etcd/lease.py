"""A lease that renews itself, the keys claimed under it, and writes that need such a key."""

import contextlib
import threading
import time
from collections.abc import Callable, Mapping
from typing import TypeVar

from sampan._errors import Error
from sampan.cluster._etcd.client import Etcd, LeaseLostError
from sampan.cluster._rpc.retry import logger, wait_for
from sampan.cluster._rpc.transport import UnreachableError

# etcd keeps every old value until a client says otherwise, and would be full after some millions.
_KEPT_REVISIONS = 1000

_T = TypeVar("_T")


class Lease:
    """Renewed by a thread until it is closed or lost. Its keys vanish with it.

    It is lost when etcd says so, or has not been heard for two lease times: one would end every
    process of a job whenever etcd is slow to choose a leader. Guarded writes do not rest on this.
    """

    def __init__(self, etcd: Etcd, seconds: float) -> None:
        self.etcd = etcd
        request = {"TTL": max(1, round(seconds))}
        reply = wait_for("etcd", lambda: etcd.request("/lease/grant", request))
        self.id = int(reply["ID"])
        self.seconds = int(reply["TTL"])  # etcd has a minimum
        self._loss: str | None = None
        self._closed = threading.Event()
        self._writes = 0
        threading.Thread(target=self._renew, name="sampan-lease", daemon=True).start()

    def __enter__(self) -> "Lease":
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        """Give up the keys at once, if etcd can be told."""
        self._closed.set()
        if self._loss is None:
            self._loss = "this process has given up its lease"
            with contextlib.suppress(Error):
                self.etcd.request("/lease/revoke", {"ID": self.id})

    def lose(self, cause: str) -> None:
        """Make `check` fail from now on, on every thread."""
        self._loss = self._loss or cause

    def check(self) -> None:
        """Raise LeaseLostError if the lease is gone."""
        if self._loss is not None:
            raise LeaseLostError(self._loss)

    def wait_for(self, what: str, attempt: Callable[[], _T | None]) -> _T:
        """Wait as `retry.wait_for` does, but only while the lease lasts."""

        def checked() -> _T | None:
            self.check()
            return attempt()

        return wait_for(what, checked)

    def claim(self, key: str, value: bytes) -> bool:
        """Take a key if it is free. Say if it is this lease's, waiting for etcd to be sure."""
        return self.wait_for("etcd", lambda: self.etcd.create(key, value, self.id))[1] == self.id

    def publish(self, held: str, key: str, value: bytes) -> None:
        """Set another key on this lease, provided that `held` is still on it."""
        guard = [self.etcd.leased(held, self.id)]
        if not self.wait_for("etcd", lambda: self.etcd.change({key: value}, guard, self.id)):
            raise LeaseLostError(f"this process no longer holds {held} in etcd")

    def advance(
        self, held: str, key: str, old: bytes | None, values: Mapping[str, bytes | None]
    ) -> None:
        """Write `values`, exactly once, provided that `held` is still on this lease.

        They must change `key` from `old` to a value that it never had. That tells whether a try
        without an answer went through, and keeps one that arrives late from undoing later writes.
        """
        etcd = self.etcd
        guard = [etcd.leased(held, self.id), etcd.holds(key, old)]
        if not self.wait_for(
            "etcd", lambda: etcd.change(values, guard) or etcd.get(key) == values[key]
        ):
            raise LeaseLostError(
                f"this process no longer holds {held} in etcd, or another has changed {key}"
            )
        self._writes += 1
        if self._writes % _KEPT_REVISIONS == 0:
            try:
                etcd.compact(_KEPT_REVISIONS)
            except Error as error:  # another has done it, or the next try will
                logger.debug("etcd was not compacted: %s", error)

    def _renew(self) -> None:
        heard, pause = time.monotonic(), self.seconds / 4
        timeout = min(self.etcd.timeout, max(1.0, self.seconds / 4))
        while not self._closed.wait(pause):
            try:
                reply = self.etcd.request("/lease/keepalive", {"ID": self.id}, timeout)
            except UnreachableError as error:
                if (silence := time.monotonic() - heard) > 2 * self.seconds:
                    self._loss = f"the lease could not be renewed for {silence:.0f} s: {error}"
                    return
                pause = 0.1
            except Error as error:
                self._loss = str(error)
                return
            else:
                if int(reply["result"].get("TTL", 0)) <= 0:
                    self._loss = "this process's lease in etcd has lapsed"
                    return
                heard, pause = time.monotonic(), self.seconds / 4
