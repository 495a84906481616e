"""The keys in etcd through which the servers and the trainers of a job find each other."""

from sampan._errors import FormatError

DESIRED = "/ps_desired"
INITIALISING = "/init_ps/lock"
INITIALISED = "/init_ps/done"

MAX_SERVERS = 10_000


def server(index: int) -> str:
    """Return the key of a server's address."""
    return f"/ps/{index}"


def checkpoint(index: int) -> str:
    """Return the key of the record of a server's checkpoint."""
    return f"/checkpoints/{index}"


def server_count(value: bytes) -> int:
    """Read the value of `DESIRED`, which users may have set themselves."""
    text = value.decode("utf-8-sig", "replace").strip()
    if not (text.isascii() and text.isdigit() and len(text) < 10 and 0 < int(text) <= MAX_SERVERS):
        raise FormatError(
            f"{DESIRED} in etcd is {text[:40]!r}, but must be the number of servers, from 1 to "
            f"{MAX_SERVERS}"
        )
    return int(text)
