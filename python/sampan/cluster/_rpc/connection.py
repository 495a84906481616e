"""Messages over one TCP connection, with or without TLS.

Nothing here blocks. An operation is a generator that yields whenever its socket is not ready, so
that one thread can drive many.
"""

import contextlib
import os
import select
import socket
import ssl
import time
from collections.abc import Generator, Iterable, Sequence
from typing import Any, TypeVar

import numpy as np

from sampan.cluster._rpc.message import Message, encode, reader

_T = TypeVar("_T")

Steps = Generator[None, None, _T]
Options = Sequence[tuple[int, int]]  # each a socket's option, such as SO_RCVBUF, and its value

# A peer that neither sends nor takes a byte for so long counts as gone.
SILENCE_SECONDS = 40.0

_READ_AHEAD_BYTES = 1 << 17  # a short message takes one system call
_NOT_READY = (BlockingIOError, ssl.SSLWantReadError, ssl.SSLWantWriteError)


class Connection:
    """One thread at a time may use it, and any may `shut_down`. Failures are OSError."""

    def __init__(self, plain: socket.socket) -> None:
        self.socket = plain
        self.awaited = select.POLLIN  # what the operation that last yielded is waiting for
        self.bytes_sent = self.bytes_received = 0
        self._read_ahead = np.empty(_READ_AHEAD_BYTES, np.uint8).data
        self._unread = memoryview(b"")  # a part of that
        plain.setblocking(False)
        plain.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        plain.setsockopt(socket.SOL_SOCKET, socket.SO_KEEPALIVE, 1)

    def __del__(self) -> None:
        self.socket.close()

    def dial(self, address: Any) -> None:
        """Begin to connect to an address that `getaddrinfo` gave."""
        with contextlib.suppress(BlockingIOError):
            self.socket.connect(address)

    def finish_dialling(self) -> Steps[None]:
        """Wait until the peer has accepted."""
        self.awaited = select.POLLOUT
        yield
        if code := self.socket.getsockopt(socket.SOL_SOCKET, socket.SO_ERROR):
            raise OSError(code, os.strerror(code))

    def secure(self, context: ssl.SSLContext, server_name: str | None) -> Steps[None]:
        """Make the TLS handshake: as a client, or without a name as the server."""
        try:
            self.socket = secured = context.wrap_socket(
                self.socket,
                server_side=server_name is None,
                # A whole name may end with a dot, which certificates leave out.
                server_hostname=server_name and server_name.removesuffix("."),
                do_handshake_on_connect=False,
            )
        except ValueError:
            raise OSError(f"no certificate can have the name {server_name!r}") from None
        while True:
            try:
                return secured.do_handshake()
            except _NOT_READY as error:
                self.awaited = _awaited(error, select.POLLIN)
                yield

    def send(self, message: Message) -> Steps[None]:
        """Send a message. Its arrays must not change meanwhile."""
        for chunk in encode(message):
            rest = memoryview(chunk)
            while rest:
                try:
                    count = self.socket.send(rest)
                except _NOT_READY as error:
                    self.awaited = _awaited(error, select.POLLOUT)
                    yield
                else:
                    self.bytes_sent += count
                    rest = rest[count:]

    def receive(self, limit: int) -> Steps[Message]:
        """Receive a message of at most `limit` bytes. Raises MessageError, too."""
        message = Message()
        yield from self.fill(reader(message, limit, into_engine=True))
        return message

    def fill(self, buffers: Iterable[memoryview]) -> Steps[None]:
        """Receive exactly the bytes for each buffer in turn."""
        for buffer in buffers:
            rest = buffer
            while rest:
                if count := min(len(self._unread), len(rest)):
                    rest[:count] = self._unread[:count]
                    rest, self._unread = rest[count:], self._unread[count:]
                    continue
                is_long = len(rest) >= len(self._read_ahead)
                try:
                    count = self.socket.recv_into(rest if is_long else self._read_ahead)
                except _NOT_READY as error:
                    self.awaited = _awaited(error, select.POLLIN)
                    yield
                    continue
                if count == 0:
                    raise ConnectionResetError("the connection was closed")
                self.bytes_received += count
                if is_long:
                    rest = rest[count:]
                else:
                    self._unread = self._read_ahead[:count]

    def run(self, steps: Steps[_T], seconds: float) -> _T:
        """Block until an operation ends. Raises TimeoutError after `seconds`, or a silence."""
        deadline = time.monotonic() + seconds
        while True:
            try:
                next(steps)
            except StopIteration as end:
                result: _T = end.value
                return result
            left = deadline - time.monotonic()
            if left <= 0 or not self._is_ready(self.awaited, min(left, SILENCE_SECONDS)):
                raise TimeoutError

    def has_input(self, seconds: float) -> bool:
        """Wait at most so long for bytes, or for the connection's end."""
        decrypted = isinstance(self.socket, ssl.SSLSocket) and self.socket.pending()
        return bool(self._unread or decrypted or self._is_ready(select.POLLIN, seconds))

    def shut_down(self) -> None:
        """Make all operations fail, on both sides."""
        with contextlib.suppress(OSError):
            # That of SSLSocket would first switch off TLS, under a thread that may be sending.
            socket.socket.shutdown(self.socket, socket.SHUT_RDWR)

    def _is_ready(self, event: int, seconds: float) -> bool:
        poll = select.poll()
        poll.register(self.socket, event)
        return bool(poll.poll(1e3 * seconds))


def _awaited(error: OSError, event: int) -> int:
    if isinstance(error, ssl.SSLError):  # TLS may have to write in order to read
        return select.POLLIN if isinstance(error, ssl.SSLWantReadError) else select.POLLOUT
    return event


def set_options(plain: socket.socket, options: Options) -> None:
    """Set options. The sizes of buffers count only before a connection is made."""
    for option, value in options:
        plain.setsockopt(socket.SOL_SOCKET, option, value)
