"""A parameter server's checkpoints: files named by UUID, and a record of the one that counts."""

import contextlib
import json
import os
import re
import threading
import time
import uuid
import zlib
from collections.abc import Callable
from typing import IO, Any, Protocol, cast

from sampan._base import files
from sampan._errors import FormatError
from sampan.cluster._elastic import keys
from sampan.cluster._etcd.lease import Lease

_UUID = r"[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}"
_BLOCK_BYTES = 1 << 20


class Record(Protocol):
    """Where a server notes its checkpoint."""

    name: str

    def read(self) -> bytes | None:
        """Return the note, if there is one."""

    def replace(self, old: bytes | None, new: bytes) -> None:
        """Change the note, durably and all at once."""


class EtcdRecord:
    """`/checkpoints/<index>`, which only the holder of that index can change."""

    def __init__(self, lease: Lease, index: int) -> None:
        self._lease = lease
        self._held, self._key = keys.server(index), keys.checkpoint(index)
        self.name = f"{self._key} in etcd"

    def read(self) -> bytes | None:
        """Return the note, if there is one."""
        return self._lease.wait_for("etcd", lambda: [self._lease.etcd.get(self._key)])[0]

    def replace(self, old: bytes | None, new: bytes) -> None:
        """Change the note, or raise LeaseLostError."""
        self._lease.advance(self._held, self._key, old, {self._key: new})


class FileRecord:
    """A file beside the checkpoints, for a server without etcd."""

    def __init__(self, folder: str, index: int) -> None:
        self.name = os.path.join(folder, f"server-{index}.json")

    def read(self) -> bytes | None:
        """Return the note, if there is one."""
        with contextlib.suppress(FileNotFoundError), open(self.name, "rb") as file:
            return file.read(_BLOCK_BYTES)
        return None

    def replace(self, old: bytes | None, new: bytes) -> None:
        """Change the note."""
        with files.replacing(self.name) as stream:
            stream.write(new)


class ServerCheckpoints:
    """Those of one index. They have a folder of their own, so that jobs can share `root`."""

    def __init__(self, root: str, index: int, record: Record) -> None:
        self._root, self._record = os.path.abspath(root), record
        self._folder = os.path.join(self._root, f"server-{index}-{os.urandom(6).hex()}")
        self._noted: bytes | None = None
        self._saving = threading.Lock()

    def restore(self, load: Callable[[IO[bytes]], None]) -> str | None:
        """Verify the recorded checkpoint and pass it to `load`. Return its path, or None."""
        self._noted = self._record.read()
        if self._noted is None:
            return None
        try:
            path, expected = _parse(self._noted)
            # Shared storage may have another name on this machine.
            self._folder = os.path.join(self._root, os.path.basename(os.path.dirname(path)))
            if os.path.exists(here := os.path.join(self._folder, os.path.basename(path))):
                path = here
            with open(path, "rb") as file:
                crc = 0
                while block := file.read(_BLOCK_BYTES):
                    crc = zlib.crc32(block, crc)
                if crc != expected:
                    raise FormatError(f"{path} is damaged: its CRC-32 is {crc}, not {expected}")
                file.seek(0)
                load(file)
        except (FormatError, OSError) as error:
            raise FormatError(
                f"this server's checkpoint cannot be used ({error}). Put back the file which "
                f"{self._record.name} names, or begin a new job from parameters that were saved"
            ) from None
        return path

    def save(self, dump: Callable[[IO[bytes]], None]) -> str:
        """Write a checkpoint, record it, and only then delete the older. Return its path."""
        with self._saving:
            os.makedirs(self._folder, exist_ok=True)
            # Listed before the record is written: once that succeeds, none can be a successor's.
            older = [name for name in os.listdir(self._folder) if re.fullmatch(_UUID, name)]
            path = os.path.join(self._folder, name := str(uuid.uuid4()))
            crc = _write(path, dump)
            note = {"uuid": name, "path": path, "crc32": crc, "timestamp": time.time_ns()}
            self._record.replace(self._noted, noted := json.dumps(note).encode())
            self._noted = noted
            for name in older:
                with contextlib.suppress(FileNotFoundError):
                    os.remove(os.path.join(self._folder, name))
            return path


class _Summing:
    def __init__(self, file: IO[bytes]) -> None:
        self._file = file
        self.crc = 0

    def write(self, data: Any) -> int:
        self.crc = zlib.crc32(data, self.crc)
        return self._file.write(data)


def _write(path: str, dump: Callable[[IO[bytes]], None]) -> int:
    try:
        with open(path, "xb") as file:
            dump(cast(IO[bytes], stream := _Summing(file)))
            file.flush()
            os.fsync(file.fileno())
        files.sync_folder(folder := os.path.dirname(path))
        files.sync_folder(os.path.dirname(folder))
    except BaseException:
        with contextlib.suppress(OSError):
            os.remove(path)
        raise
    return stream.crc


def _parse(note: bytes) -> tuple[str, int]:
    with contextlib.suppress(ValueError, RecursionError):
        match json.loads(note):
            case {"path": str(path), "crc32": int(crc)} if re.fullmatch(
                rf"[^\0]*/server-\d+-[0-9a-f]+/{_UUID}", path
            ):
                return path, crc
    raise FormatError("its record is not one that Sampan wrote")
