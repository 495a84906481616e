"""Who may use the server."""

import contextlib
import hmac
import ipaddress
import urllib.parse
from typing import NamedTuple

from starlette.datastructures import Headers
from starlette.exceptions import HTTPException

from sampan._base.checks import show

# Probes carry no key, and the page has to load before it can ask for one.
_OPEN_PATHS = ("/", "/health")


class Access(NamedTuple):
    """With a key, whoever has it. Without, any client but a web page from another site.

    Attributes:
        key: The bearer token, or an empty string.
        names: The host names that a request without a key may use; None allows all.
    """

    key: str = ""
    names: tuple[str, ...] | None = ("localhost",)

    def check(self, method: str, path: str, headers: Headers) -> None:
        """Raise HTTPException unless the request is allowed."""
        if not self.key:
            self._check_host(headers.get("host", ""))
            if method not in ("GET", "HEAD"):
                _check_origin(headers)
        elif path not in _OPEN_PATHS:
            self._check_key(headers.get("authorization", ""))

    def _check_key(self, authorization: str) -> None:
        scheme, _, token = authorization.partition(" ")
        if scheme.lower() != "bearer":
            problem = "this server needs its key, in the header 'Authorization: Bearer KEY'"
        elif not hmac.compare_digest(token.strip().encode("latin-1"), self.key.encode()):
            problem = "the key is wrong"
        else:
            return
        raise HTTPException(401, problem, {"WWW-Authenticate": "Bearer"})

    def _check_host(self, host: str) -> None:
        """A site that points its own name at this machine would count as the server's own."""
        if self.names is None or not host:
            return
        with contextlib.suppress(ValueError):
            name = urllib.parse.urlsplit(f"//{host}").hostname or ""
            if name in self.names or ipaddress.ip_address(name):
                return
        raise HTTPException(
            403,
            f"the Host header is {show(host)}, but this server answers only as localhost or by its "
            "address; behind a proxy, start it with SAMPAN_API_KEY or --insecure",
        )


def _check_origin(headers: Headers) -> None:
    """A page may post to any address without asking, though it cannot read the answer."""
    origin = headers.get("origin")
    if (site := headers.get("sec-fetch-site")) is not None:
        allowed = site in ("same-origin", "none")
    else:  # browsers send that header only to loopback and over HTTPS
        allowed = origin is None or origin.partition("://")[2] == headers.get("host")
    if not allowed:
        raise HTTPException(
            403, f"a page of another site, {show(origin)}, may not use a server that has no key"
        )
