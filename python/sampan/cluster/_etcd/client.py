"""A job's keys in etcd. Every request has a time-out, and goes to whichever member answers."""

import base64
import contextlib
import http
import json
import os
import re
import urllib.parse
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from sampan._base.extras import require
from sampan._errors import ArgumentTypeError, ArgumentValueError, Error
from sampan.cluster._rpc.retry import wait_for
from sampan.cluster._rpc.security import client_context
from sampan.cluster._rpc.transport import UnreachableError

DEFAULT_ENDPOINT = "http://127.0.0.1:2379"

_FAIL_OVER_SECONDS = 5.0

# A member that is busy or stopping (499 is gRPC's Canceled), or a balancer that has no member.
_PASSING_STATUSES = {408, 429, 499, *range(500, 600)} - {501}
# etcd gives these the same statuses as lasting refusals, so only their words tell them apart.
_PASSING_CAUSES = ("too many requests", "not leader")
_TOKEN_CAUSES = (
    "user name is empty",
    "invalid auth token",
    "revision in header is old",  # etcd 3.4's words for the next
    "revision of auth store is old",
)
_CURES = {
    "database space exceeded": (
        "etcd is full. Delete the keys of finished jobs, or raise its --quota-backend-bytes; run "
        "`etcdctl compact REVISION`, `etcdctl defrag --cluster` and `etcdctl alarm disarm`; and "
        "then start this process again"
    ),
    "CommonName": (
        "etcd's gateway cannot log in by certificate. Use one without a common name, and set "
        "SAMPAN_ETCD_USER and SAMPAN_ETCD_PASSWORD"
    ),
    "user name is empty": "Set SAMPAN_ETCD_USER and SAMPAN_ETCD_PASSWORD",
    "authentication failed": "Check SAMPAN_ETCD_USER and SAMPAN_ETCD_PASSWORD",
    "permission denied": "The user needs a role that may read and write the job's keys",
}

Condition = dict[str, Any]


class LeaseLostError(Error):
    """This process may have been replaced, and must not act for the job any more."""


class _TokenError(Error):
    """etcd wants a token, or a newer one."""


class Etcd:
    """The keys of one job. A request that no member answers raises UnreachableError.

    `endpoints` is a list or a comma-separated string of `[http[s]://]host[:port][/job]`. The path
    goes before every key, so that jobs can share an etcd.
    """

    def __init__(self, endpoints: str | Sequence[str], timeout: float = 5.0) -> None:
        urls = parse_endpoints(endpoints)
        self.timeout = timeout
        self._prefix = urls[0].path.rstrip("/")
        self._gateway = require("etcd3gw", "cluster", "fault-tolerant training")
        self._session = _session(any(url.scheme == "https" for url in urls))
        self.members = [(url.hostname, url.port or 2379, url.scheme) for url in urls]
        self._user = _both("SAMPAN_ETCD_USER", "SAMPAN_ETCD_PASSWORD")
        self._token: str | None = None
        self._preferred = 0
        self._all_failed = False

    def connect(self) -> None:
        """Raise UnreachableError unless etcd answers within the time-out."""
        wait_for("etcd", lambda: [self.get("/ps_desired")], self.timeout)

    def close(self) -> None:
        """Close the connections."""
        self._session.close()

    def get(self, key: str) -> bytes | None:
        """Return a key's value, or None if there is no such key."""
        found = self.request("/kv/range", {"key": self._key(key)}).get("kvs")
        return _value(found[0]) if found else None

    def items(self, folder: str, page: int = 1000) -> Iterator[tuple[str, bytes]]:
        """Yield the names and values under `folder`, which ends in a slash, in order of name."""
        start, end = folder, self._key(folder[:-1] + "0")  # the character after the slash
        while True:
            span = {"key": self._key(start), "range_end": end, "limit": page}
            reply = self.request("/kv/range", span)
            for entry in reply.get("kvs", []):
                key = base64.b64decode(entry["key"]).decode(errors="replace")[len(self._prefix) :]
                start = key + "\0"
                yield key[len(folder) :], _value(entry)
            if not reply.get("more"):
                return

    def create(self, key: str, value: bytes, lease: int = 0) -> tuple[bytes, int]:
        """Set a key unless it exists. Return the value and the lease that it then has."""
        transaction = {
            "compare": [self.holds(key, None)],
            "success": [{"request_put": self._put(key, value) | {"lease": lease}}],
            "failure": [{"request_range": {"key": self._key(key)}}],
        }
        reply = self.request("/kv/txn", transaction)
        if reply.get("succeeded"):
            return value, lease
        entry = reply["responses"][0]["response_range"]["kvs"][0]
        return _value(entry), int(entry.get("lease", 0))

    def change(
        self, values: Mapping[str, bytes | None], conditions: Sequence[Condition], lease: int = 0
    ) -> bool:
        """Set keys (None deletes one) all at once, if the conditions hold. Say if they did."""
        operations = [
            {"request_delete_range": {"key": self._key(key)}}
            if value is None
            else {"request_put": self._put(key, value) | {"lease": lease}}
            for key, value in values.items()
        ]
        reply = self.request("/kv/txn", {"compare": list(conditions), "success": operations})
        return bool(reply.get("succeeded"))

    def compact(self, kept: int) -> None:
        """Drop the old values of every key in etcd, but for those of the latest revisions."""
        reply = self.request("/kv/range", {"key": self._key("/")})
        if (revision := int(reply["header"]["revision"]) - kept) > 0:
            self.request("/kv/compaction", {"revision": revision})

    def holds(self, key: str, value: bytes | None) -> Condition:
        """Return the condition that a key has this value, or, for None, does not exist."""
        test = {"target": "CREATE", "create_revision": 0}
        if value is not None:
            test = {"target": "VALUE", "value": _text(value)}
        return {"key": self._key(key), "result": "EQUAL", **test}

    def leased(self, key: str, lease: int) -> Condition:
        """Return the condition that a key is on this lease."""
        return {"key": self._key(key), "result": "EQUAL", "target": "LEASE", "lease": lease}

    def request(self, path: str, body: dict[str, Any], timeout: float | None = None) -> Any:
        """Post to each member in turn until one answers.

        One that does not answer may still act, even later, so every request must bear repeating.
        """
        first, problems = self._preferred, []
        if timeout is None:  # a generous time-out must not delay the move to a healthy member
            hurry = len(self.members) > 1 and not self._all_failed
            timeout = min(self.timeout, _FAIL_OVER_SECONDS) if hurry else self.timeout
        for turn in range(len(self.members)):
            member = (first + turn) % len(self.members)
            try:
                reply = self._post_as_user(member, path, body, timeout)
            except UnreachableError as error:
                problems.append(str(error))
            else:
                self._preferred, self._all_failed = member, False
                return reply
        self._all_failed = True
        raise UnreachableError("; ".join(problems))

    def _post_as_user(self, member: int, path: str, body: dict[str, Any], timeout: float) -> Any:
        """Log in whenever etcd asks for it: tokens lapse, and a restarted member forgets them."""
        try:
            return self._post(member, path, body, timeout, self._token)
        except _TokenError:
            if self._user is None:
                raise
        login = {"name": self._user[0], "password": self._user[1]}
        self._token = self._post(member, "/auth/authenticate", login, timeout, None)["token"]
        try:
            return self._post(member, path, body, timeout, self._token)
        except _TokenError as error:  # as when a balancer has chosen a member that lags
            raise UnreachableError(str(error)) from None

    def _post(
        self, member: int, path: str, body: dict[str, Any], timeout: float, token: str | None
    ) -> Any:
        client = self._gateway.Etcd3Client(
            *self.members[member], timeout=timeout, api_path="/v3/", session=self._session
        )
        who, kinds = f"etcd at {client.base_url}", self._gateway.exceptions
        statuses: list[int] = []  # etcd3gw's errors do not have it
        try:
            reply = client.post(
                client.get_url(path),
                json=body,
                headers={"Authorization": token} if token else {},
                hooks={"response": lambda response, **_: statuses.append(response.status_code)},
                allow_redirects=False,
            )
        except kinds.Etcd3Exception as error:
            if statuses and statuses[0] != http.HTTPStatus.OK:
                raise _refusal(who, statuses[0], _cause(error.detail_text or "")) from None
            if isinstance(error, kinds.ConnectionTimeoutError):
                raise UnreachableError(f"{who} did not answer within {timeout:g} s") from None
            raise UnreachableError(f"{who}: {_cause(error.detail_text or '')}") from None
        except (OSError, ValueError) as error:  # etcd3gw lets a reply that is cut short through
            raise UnreachableError(f"{who}: {_cause(str(error))}") from None
        if not isinstance(reply, dict) or not reply.keys() & {"header", "result"}:
            raise UnreachableError(f"{who} answered {str(reply)[:200]}")
        return reply

    def _key(self, key: str) -> str:
        return _text((self._prefix + key).encode())

    def _put(self, key: str, value: bytes) -> dict[str, Any]:
        return {"key": self._key(key), "value": _text(value)}


def _text(data: bytes) -> str:
    return base64.b64encode(data).decode()


def _value(entry: dict[str, Any]) -> bytes:
    return base64.b64decode(entry.get("value", ""))  # the gateway leaves out what is empty


def _cause(text: str) -> str:
    """Return the cause of a failure in a few words."""
    with contextlib.suppress(ValueError, KeyError, TypeError):
        status = json.loads(text)
        # The failure of a stream, such as that which renews a lease, lies one level down.
        return str((status if "message" in status else status["error"])["message"])
    innermost = re.search(r"\[(?:Errno -?\d+|SSL[^\]]*)\] ([^'\"(]+)", text)
    return innermost[1].strip() if innermost else " ".join(text.split())[:200]


def _refusal(who: str, status: int, cause: str) -> Error:
    if "lease not found" in cause:
        return LeaseLostError("this process's lease in etcd has lapsed")
    cure = next((f". {cure}" for words, cure in _CURES.items() if words in cause), "")
    text = f"{who} refused a request (status {status}: {cause}){cure}"
    if any(words in cause for words in _TOKEN_CAUSES):
        return _TokenError(text)
    if cure:
        return Error(text)
    if status in _PASSING_STATUSES or any(words in cause for words in _PASSING_CAUSES):
        return UnreachableError(f"{who}: {cause} (status {status})")
    hint = "" if "etcdserver" in cause else "; is it the client port of etcd 3.4 or later?"
    return Error(text + hint)


def parse_endpoints(endpoints: str | Sequence[str]) -> list[urllib.parse.SplitResult]:
    """Check and split the endpoints that `Etcd` takes."""
    parts = endpoints.split(",") if isinstance(endpoints, str) else endpoints
    if not isinstance(parts, list | tuple) or not all(isinstance(part, str) for part in parts):
        raise ArgumentTypeError(
            f"etcd's endpoints are {endpoints!r}, but must be text such as {DEFAULT_ENDPOINT!r}"
        )
    urls = [_url(part.strip()) for part in parts if part.strip()]
    if not urls:
        raise ArgumentValueError(f"no endpoint of etcd is named; give one like {DEFAULT_ENDPOINT}")
    if len(jobs := {url.path.rstrip("/") for url in urls}) > 1:
        raise ArgumentValueError(
            f"etcd's endpoints end in different paths, {sorted(jobs)}; the path names the job, so "
            "give each the same"
        )
    return urls


def _url(text: str) -> urllib.parse.SplitResult:
    if "@" in text:  # which is not repeated, since it may hold a password
        raise ArgumentValueError(
            "an endpoint of etcd has a user name, and endpoints show in logs and lists of "
            "processes; set SAMPAN_ETCD_USER and SAMPAN_ETCD_PASSWORD instead"
        )
    with contextlib.suppress(ValueError):
        url = urllib.parse.urlsplit(text if "://" in text else f"http://{text}")
        plain = re.fullmatch(r"[\w.:-]+", url.hostname or "") and not (url.query or url.fragment)
        if url.scheme in ("http", "https") and plain and url.port != 0:
            return url
    raise ArgumentValueError(
        f"{text!r} is not an endpoint of etcd; write http://host:port or https://host:port, with "
        "commas between several"
    )


def _session(secure: bool) -> Any:
    requests = require("requests", "cluster", "fault-tolerant training")
    session = requests.Session()
    session.trust_env = False  # a web proxy is not the way to the job's own etcd
    own = [name for name in ("CA", "CERT", "KEY") if os.environ.get(f"SAMPAN_ETCD_{name}")]
    if not secure:
        if own:
            raise ArgumentValueError(
                f"SAMPAN_ETCD_{own[0]} is set, but etcd's endpoints do not begin with https://"
            )
        return session
    family = "SAMPAN_ETCD" if own else "SAMPAN_TLS"
    ca = os.environ.get(f"{family}_CA") or None
    session.verify, session.cert = ca or True, _both(f"{family}_CERT", f"{family}_KEY")
    for path in filter(None, (ca, *(session.cert or ()))):
        open(path, "rb").close()  # or a missing file would look like an etcd that is down
    pool = requests.adapters.DEFAULT_POOLSIZE
    session.get_adapter("https://").init_poolmanager(pool, pool, ssl_context=client_context(ca))
    return session


def _both(first: str, second: str) -> tuple[str, str] | None:
    """Return two variables that only work together, or None if neither is set."""
    values = os.environ.get(first, ""), os.environ.get(second, "")
    if any(values) and not all(values):
        raise ArgumentValueError(f"set both {first} and {second}, or neither")
    return values if all(values) else None
