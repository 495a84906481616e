"""Locks on a set of parameters and on a folder. A forked child starts with none held."""

import fcntl
import os
import threading
import weakref

from sampan._errors import Error


class UpdateLock:
    """`with lock.held:` encloses each update of a set, and each look at more than one value."""

    def __init__(self) -> None:
        self.held = threading.RLock()
        _locks.add(self)

    def after_fork(self) -> None:
        """Forget the holder, which may be a thread that the child lacks."""
        self.held = threading.RLock()


class FolderLock:
    """Makes a folder, and keeps other runs out of it until `close` or the end of the process."""

    def __init__(self, path: str, argument: str) -> None:
        self._path, self._argument = path, argument
        self._descriptor: int | None = None
        _locks.add(self)
        self.renew()

    def renew(self) -> None:
        """Make and lock the folder again, if someone has removed it."""
        os.makedirs(self._path, exist_ok=True)
        if self._descriptor is not None and os.path.samestat(
            os.fstat(self._descriptor), os.stat(self._path)
        ):
            return
        self.close()
        self._descriptor = os.open(self._path, os.O_RDONLY | os.O_DIRECTORY)
        try:
            fcntl.flock(self._descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            self.close()
            raise Error(
                f"another run is saving into {self._path!r}; wait for it to end, or name another "
                f"{self._argument}"
            ) from None

    def close(self) -> None:
        """Let other runs in."""
        if self._descriptor is not None:
            fcntl.flock(self._descriptor, fcntl.LOCK_UN)  # a new child may still have a copy
        self.after_fork()

    def after_fork(self) -> None:
        """Drop the descriptor, or a reader's worker would hold the lock of a killed run."""
        descriptor, self._descriptor = self._descriptor, None
        if descriptor is not None:
            os.close(descriptor)


_locks: weakref.WeakSet[UpdateLock | FolderLock] = weakref.WeakSet()


def _after_fork() -> None:
    for lock in _locks:
        lock.after_fork()


os.register_at_fork(after_in_child=_after_fork)
