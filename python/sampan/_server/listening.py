"""The socket, and uvicorn on it."""

import ipaddress
import signal
import socket
from collections.abc import Callable
from types import FrameType
from typing import Any, NamedTuple

import uvicorn
from starlette.types import ASGIApp

from sampan._errors import ArgumentValueError
from sampan._server.limits import SHUTDOWN_SECONDS

# Longer than clients and load balancers keep an idle connection, lest both ends act at once.
_KEEP_ALIVE_SECONDS = 75


class Address(NamedTuple):
    """Where to listen."""

    family: socket.AddressFamily
    parts: Any  # the host's address and the port come first

    @classmethod
    def resolve(cls, host: str, port: int) -> "Address":
        """Return a host's IPv4 address if it has one, or else its IPv6 address."""
        try:
            found = socket.getaddrinfo(host.strip("[]"), port, type=socket.SOCK_STREAM)
        except (OSError, UnicodeError) as error:
            raise ArgumentValueError(f"--host {host!r} has no address: {error}") from None
        family, *_, parts = min(found, key=lambda one: one[0] != socket.AF_INET)
        return cls(family, parts)

    @property
    def is_loopback(self) -> bool:
        """Whether only this machine can connect."""
        return ipaddress.ip_address(self.parts[0]).is_loopback

    def bind(self) -> socket.socket:
        """Return a socket that refuses connections until it is told to listen."""
        # Unless the protocol is named, asyncio leaves Nagle's delay of 40 ms on.
        listener = socket.socket(self.family, socket.SOCK_STREAM, socket.IPPROTO_TCP)
        listener.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        try:
            listener.bind(self.parts)
        except OSError as error:
            listener.close()
            raise ArgumentValueError(
                f"cannot listen on {_url(self.parts)}: {error.strerror}; give another --port or "
                "--host"
            ) from None
        return listener


def _url(parts: Any) -> str:
    host, port = parts[:2]
    return f"http://[{host}]:{port}" if ":" in host else f"http://{host}:{port}"


class _Server(uvicorn.Server):
    def handle_exit(self, sig: int, frame: FrameType | None) -> None:
        """Stop, and on a second Ctrl-C hang up on the clients, which drops their requests.

        uvicorn's own forced exit still waits for every connection, from Python 3.12 on.
        """
        if self.should_exit and sig == signal.SIGINT:
            for connection in list(self.server_state.connections):
                connection.loop.call_soon_threadsafe(connection.transport.abort)
        self.should_exit = True


def server_of(app: ASGIApp) -> uvicorn.Server:
    """Return a server that logs only what goes wrong."""
    config = uvicorn.Config(
        app,
        http="h11",  # it limits the size of the headers
        ws="none",
        lifespan="off",
        interface="asgi3",
        proxy_headers=False,
        server_header=False,
        access_log=False,
        log_level="warning",
        timeout_keep_alive=_KEEP_ALIVE_SECONDS,
        timeout_graceful_shutdown=SHUTDOWN_SECONDS,
    )
    return _Server(config)


def serve(app: ASGIApp, listener: socket.socket, on_ready: Callable[[str], None]) -> None:
    """Answer until SIGTERM or Ctrl-C, and then finish the requests in flight."""
    server, stopping = server_of(app), (signal.SIGINT, signal.SIGTERM)
    # A signal may come as soon as the address is known, before uvicorn has set its handlers.
    before = [signal.signal(number, server.handle_exit) for number in stopping]
    try:
        listener.listen()
        on_ready(_url(listener.getsockname()))
        server.run([listener])
    finally:
        for number, handler in zip(stopping, before, strict=True):
            signal.signal(number, handler)
