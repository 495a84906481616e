"""A server's connections while they have no request: new ones, handshakes and idle ones.

One thread watches them all, so a client that has not shown its certificate never holds another.
"""

import contextlib
import queue
import select
import selectors
import socket
import ssl
import time
from collections.abc import Callable, Sequence

from sampan.cluster._rpc.connection import Connection, Steps

HANDSHAKE_SECONDS = 20.0
MOST_HANDSHAKES = 512  # beyond that the oldest is dropped
TICK_SECONDS = 2.0


class Acceptor:
    """Hands over each connection that has input, and calls `on_tick` regularly."""

    def __init__(
        self,
        listeners: Sequence[socket.socket],
        tls: ssl.SSLContext | None,
        on_input: Callable[[Connection], None],
        on_tick: Callable[[], None],
    ) -> None:
        self._listeners, self._tls = listeners, tls
        self._on_input, self._on_tick = on_input, on_tick
        self._handshakes: dict[Connection, tuple[Steps[None], float]] = {}  # with their deadlines
        self._returned: queue.SimpleQueue[Connection | None] = queue.SimpleQueue()
        self._selector = selectors.DefaultSelector()
        self._waker, self._woken = socket.socketpair()
        for one in (*listeners, self._waker, self._woken):
            one.setblocking(False)
        for one in (*listeners, self._woken):
            self._selector.register(one, selectors.EVENT_READ)

    def watch(self, connection: Connection | None) -> None:
        """Take back a connection, from any thread. None makes `run` return."""
        self._returned.put(connection)
        with contextlib.suppress(OSError):  # it has been woken already, or has ended
            self._waker.send(b"\0")

    def run(self) -> None:
        """Watch until told to stop, and then hang up on the connections that are here."""
        next_tick = time.monotonic() + TICK_SECONDS
        with self._selector, self._waker, self._woken:
            while self._take_returned():
                for key, _ in self._selector.select(next_tick - time.monotonic()):
                    self._respond(key)
                while len(self._handshakes) > MOST_HANDSHAKES:
                    self._drop(next(iter(self._handshakes)))
                if (now := time.monotonic()) >= next_tick:
                    for late in [one for one, (_, end) in self._handshakes.items() if end < now]:
                        self._drop(late)
                    self._on_tick()
                    next_tick = now + TICK_SECONDS
            for key in self._selector.get_map().values():
                if key.data is not None:
                    key.data.shut_down()

    def _take_returned(self) -> bool:
        while not self._returned.empty():
            if (connection := self._returned.get()) is None:
                return False
            self._selector.register(connection.socket, selectors.EVENT_READ, connection)
        return True

    def _respond(self, key: selectors.SelectorKey) -> None:
        if key.fileobj is self._woken:
            self._woken.recv(4096)
        elif key.data is None:
            assert isinstance(key.fileobj, socket.socket)
            self._accept(key.fileobj)
        else:
            self._selector.unregister(key.fileobj)
            self._advance(key.data)

    def _accept(self, listener: socket.socket) -> None:
        try:
            connection = Connection(listener.accept()[0])
        except OSError:  # the client has gone already, or this process has too many files open
            time.sleep(0.01)
            return
        if self._tls is not None:
            deadline = time.monotonic() + HANDSHAKE_SECONDS
            self._handshakes[connection] = connection.secure(self._tls, None), deadline
        self._advance(connection)

    def _advance(self, connection: Connection) -> None:
        if connection not in self._handshakes:
            self._on_input(connection)
            return
        try:
            next(self._handshakes[connection][0])
        except StopIteration:
            del self._handshakes[connection]
            self._on_input(connection)
        except OSError:
            del self._handshakes[connection]
            connection.shut_down()
        else:
            reads = connection.awaited == select.POLLIN
            event = selectors.EVENT_READ if reads else selectors.EVENT_WRITE
            self._selector.register(connection.socket, event, connection)

    def _drop(self, connection: Connection) -> None:
        del self._handshakes[connection]
        self._selector.unregister(connection.socket)
        connection.shut_down()
