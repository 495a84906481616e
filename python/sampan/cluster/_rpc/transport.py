"""Requests and replies over TCP. A connection carries one call at a time, and is kept for the next.

Arrays go from their own memory to the socket, and from the socket to the engine's, with no copy and
no other thread between. That is why this is not gRPC, with which a training step cost several
times as much.
"""

import collections
import contextlib
import functools
import ipaddress
import logging
import math
import os
import select
import socket
import ssl
import threading
import time
import weakref
from collections.abc import Callable, Iterable, Mapping

from sampan import _errors
from sampan._errors import Error
from sampan.cluster._rpc import connection as _connection
from sampan.cluster._rpc.acceptor import Acceptor
from sampan.cluster._rpc.connection import Connection, Options, Steps, set_options
from sampan.cluster._rpc.daemon_pool import DaemonPool
from sampan.cluster._rpc.message import Message, MessageError
from sampan.cluster._rpc.security import Listening, Tls, join_address

Handler = Callable[[Message], Message]

# No request or reply holds one of a server's threads for longer while it travels.
LONGEST_CALL_SECONDS = 3600
# How long a thread stays with its connection, in case another request follows.
_LINGER_SECONDS = 0.05
# Beyond so many requests for each thread, running or queued, a server tells callers to try again.
_REQUESTS_PER_THREAD = 4
_LONGEST_REPLY = 1 << 40

# The errors that reach the caller as what they were.
_ERRORS: dict[str, type[Error]] = {
    kind.__name__: kind
    for kind in (
        MessageError,
        _errors.ModelError,
        _errors.DataError,
        _errors.NumericError,
        _errors.FormatError,
        _errors.ArgumentValueError,
        _errors.OutOfMemoryError,
    )
}

_logger = logging.getLogger("sampan")


class UnreachableError(Error, ConnectionError):
    """No reply came. The request may have been carried out, or not."""


def error_name(error: BaseException) -> str:
    """Return the name under which an error's class travels."""
    return next((name for name, kind in _ERRORS.items() if isinstance(error, kind)), "Error")


def error_class(name: str) -> type[Error]:
    """Return the class that `error_name` stands for."""
    return _ERRORS.get(name, Error)


class Server:
    """Holds its port once it is made, and answers after `start`. Port 0 takes a free one.

    Each handler runs on a thread of its own, and only once its whole request has arrived. What it
    raises is raised by the caller's `Channel.call`, UnreachableError included.
    """

    def __init__(
        self,
        service: str,
        handlers: Mapping[str, Handler],
        listening: Listening,
        port: int,
        threads: int = 256,
        options: Options = (),
    ) -> None:
        self._handlers = {f"{service}/{name}": handler for name, handler in handlers.items()}
        self._listening = listening
        self._threads = DaemonPool(threads, f"sampan-{service}")
        self._most_served = _REQUESTS_PER_THREAD * threads
        self._lock = threading.RLock()  # it guards the next four
        self._changed = threading.Condition(self._lock)
        self._served: set[Connection] = set()  # those that are with the threads
        self._waiting: set[Connection] = set()  # those that wait for a thread or a handler
        self._stopping = False
        self._accepting: tuple[Acceptor, threading.Thread] | None = None
        self._listeners: list[socket.socket] = []
        with contextlib.ExitStack() as stack:
            for host in listening.hosts:
                self._listeners.append(stack.enter_context(self._bind(host, port)))
                set_options(self._listeners[-1], options)
                port = self._listeners[-1].getsockname()[1]
            self.port = port
            self.address = join_address(listening.advertised_host(), port)
            self._close_listeners = weakref.finalize(self, stack.pop_all().close)
        self._close_listeners.atexit = False  # a server inside a trainer outlasts the program

    def start(self) -> "Server":
        """Begin to answer."""
        tls = self._listening.tls.server if self._listening.tls else None
        acceptor = Acceptor(self._listeners, tls, self._dispatch, self._send_heartbeats)
        thread = threading.Thread(target=acceptor.run, name="sampan-acceptor", daemon=True)
        self._accepting = acceptor, thread
        thread.start()
        return self

    def stop(self, grace: float = 0) -> None:
        """Stop listening, and cut off the calls that take more than `grace` seconds to end."""
        with self._lock:
            self._stopping = True
        if self._accepting is not None:
            self._accepting[0].watch(None)
            self._accepting[1].join()
        for listener in self._listeners:
            with contextlib.suppress(OSError):  # a reader's forked workers have the socket too
                listener.shutdown(socket.SHUT_RDWR)
        self._close_listeners()
        with self._lock:
            self._changed.wait_for(lambda: not self._served, grace)
            for connection in self._served:
                connection.shut_down()
        self._threads.shutdown()

    def _bind(self, host: str, port: int) -> socket.socket:
        address = ipaddress.ip_address(host)
        both = address.is_unspecified and socket.has_dualstack_ipv6()
        try:
            return socket.create_server(
                ("::" if both else host, port),
                family=socket.AF_INET6 if both or address.version == 6 else socket.AF_INET,
                backlog=socket.SOMAXCONN,
                dualstack_ipv6=both,
            )
        except OSError:
            raise Error(
                f"cannot listen on {join_address(host, port)}: the port is in use, or the address "
                "is not this machine's"
            ) from None

    def _dispatch(self, connection: Connection) -> None:
        with self._lock:
            if len(self._served) < self._most_served:
                self._served.add(connection)
                self._waiting.add(connection)
                self._threads.submit(functools.partial(self._serve, connection))
                return
        _notify(connection, {"!unreachable": f"it is busy with {self._most_served} requests"})
        connection.shut_down()

    def _serve(self, connection: Connection) -> None:
        """Answer requests while they follow each other closely."""
        with self._lock:
            self._waiting.remove(connection)
        is_open = True
        try:
            while not self._stopping and connection.has_input(_LINGER_SECONDS):
                self._answer(connection)
                if self._threads.has_backlog():
                    break
        except Exception as error:
            is_open = False
            if not isinstance(error, OSError):  # which means that the caller went away
                _logger.exception("a reply failed")
        with self._lock:
            self._served.remove(connection)
            if is_open and self._accepting is not None and not self._stopping:
                self._accepting[0].watch(connection)
            else:
                connection.shut_down()
                self._changed.notify_all()

    def _answer(self, connection: Connection) -> None:
        try:
            receiving = connection.receive(self._listening.max_message_bytes)
            request = connection.run(receiving, LONGEST_CALL_SECONDS)
        except (MessageError, MemoryError) as error:
            connection.run(_refuse(connection, error), LONGEST_CALL_SECONDS)
            return
        with self._lock:
            self._waiting.add(connection)
        try:
            reply = self._handle(request)
        finally:
            with self._lock:
                self._waiting.remove(connection)
        del request
        connection.run(connection.send(reply), LONGEST_CALL_SECONDS)

    def _handle(self, request: Message) -> Message:
        try:
            handler = self._handlers.get(request.get("!method", str))
            del request.fields["!method"]
            return handler(request) if handler else Message({"!unknown": True})
        except UnreachableError as error:
            return Message({"!unreachable": str(error)})
        except Exception as error:
            if not isinstance(error, Error | OSError):
                _logger.exception("a request failed")
            return _error_reply(error)

    def _send_heartbeats(self) -> None:
        """Let callers tell a slow handler from a server that is frozen or cut off."""
        with self._lock:
            for connection in self._waiting:
                _notify(connection, {"!heartbeat": True})


def _notify(connection: Connection, fields: dict[str, object]) -> None:
    """Send a short message without waiting, or else hang up."""
    try:
        connection.run(connection.send(Message(fields)), 0)
    except OSError:
        connection.shut_down()


def _error_reply(error: Exception) -> Message:
    return Message({"!error": error_name(error), "!text": str(error) or repr(error)})


def _refuse(connection: Connection, error: Exception) -> Steps[None]:
    """Answer a request that cannot be read, and discard the rest until the caller hangs up."""
    yield from connection.send(_error_reply(error))
    discarded = memoryview(bytearray(1 << 16))
    while True:
        yield from connection.fill([discarded])
        yield


class Channel:
    """Calls one server. It connects when first used, and may be shared by threads."""

    def __init__(
        self, service: str, address: str, tls: Tls | None = None, options: Options = ()
    ) -> None:
        self.address = address
        self.bytes_sent = self.bytes_received = 0
        self._service, self._tls, self._options = service, tls, options
        self._tls_name = os.environ.get("SAMPAN_TLS_NAME")  # for servers whose addresses vary
        self._failed_dials: collections.Counter[object] = collections.Counter()  # by address
        self._closed = False
        self.forget_connections()
        _channels.add(self)

    def forget_connections(self) -> None:
        """Begin with none. A forked child must neither use its parent's nor hang up on them."""
        # It guards the counts, `_closed` and the next two. A finalizer may call while it is held.
        self._lock = threading.RLock()
        self._connections: weakref.WeakSet[Connection] = weakref.WeakSet()
        self._idle: list[Connection] = []

    def call(self, method: str, request: Message, timeout: float) -> Message:
        """Return the reply. Raises what the handler raised, or UnreachableError."""
        return self.start(method, request, timeout).result()

    def start(self, method: str, request: Message, timeout: float) -> "Call":
        """Begin a call. It goes on only during `complete` or its own `result`."""
        named = Message(request.fields | {"!method": f"{self._service}/{method}"}, request.arrays)
        exchange = functools.partial(self._exchange, named)
        return Call(self.address, exchange, min(timeout, LONGEST_CALL_SECONDS))

    def close(self) -> None:
        """Hang up. Calls under way raise UnreachableError."""
        with self._lock:
            self._closed, self._idle = True, []
            for connection in self._connections:
                connection.shut_down()

    def _exchange(self, request: Message, call: "Call") -> Steps[Message]:
        connection = self._take_idle()
        is_new = connection is None
        try:
            call.connection = connection = connection or (yield from self._dial(call))
            sent, received = connection.bytes_sent, connection.bytes_received
            yield from connection.send(request)
            connection.awaited = select.POLLIN
            yield  # the reply cannot be there yet
            while "!heartbeat" in (reply := (yield from connection.receive(_LONGEST_REPLY))).fields:
                is_new = False
        except MessageError:
            raise UnreachableError(self._is_a_stranger()) from None
        except OSError as error:
            raise self._failure(error, is_new) from None
        with self._lock:
            self.bytes_sent += connection.bytes_sent - sent
            self.bytes_received += connection.bytes_received - received
            if "!error" not in reply.fields:  # or the server may have stopped reading requests
                self._idle.append(connection)
        return self._checked(reply)

    def _take_idle(self) -> Connection | None:
        with self._lock:
            while self._idle:
                if not (connection := self._idle.pop()).has_input(0):  # or the server has hung up
                    return connection
        return None

    def _dial(self, call: "Call") -> Steps[Connection]:
        host, _, port = self.address.rpartition(":")
        host = host.strip("[]")
        if not (host and port.isascii() and port.isdigit() and len(port) < 6 and int(port) < 65536):
            raise OSError("the address is not of the form host:port")
        try:
            found = socket.getaddrinfo(host, port, type=socket.SOCK_STREAM)
        except ValueError:
            raise OSError("the host's name is malformed") from None
        failures = []
        # An address that drops packets uses up a call's time, so the next call begins with another.
        order = sorted(
            found, key=lambda one: (self._failed_dials[one[4]], one[0] != socket.AF_INET)
        )
        for family, *_, address in order:
            try:
                connection = yield from self._connect(call, family, address)
                break
            except OSError as error:
                failures.append(error)
        else:
            raise failures[0]
        if self._tls is not None:
            yield from connection.secure(self._tls.client, self._tls_name or host)
        return connection

    def _connect(self, call: "Call", family: int, address: object) -> Steps[Connection]:
        try:
            call.connection = connection = Connection(socket.socket(family))
            set_options(connection.socket, self._options)
            with self._lock:
                if self._closed:
                    raise OSError("the connection is closed")
                self._connections.add(connection)
                connection.dial(address)
            yield from connection.finish_dialling()
        except (OSError, GeneratorExit):
            with self._lock:
                self._failed_dials[address] += 1
            raise
        return connection

    def _checked(self, reply: Message) -> Message:
        if "!error" in reply.fields:
            kind = error_class(reply.get("!error", str))
            raise kind(f"the server at {self.address}: {reply.get('!text', str)}")
        if "!unreachable" in reply.fields:
            cause = reply.get("!unreachable", str)
            raise UnreachableError(f"{self.address} cannot be reached ({cause})")
        if "!unknown" in reply.fields:
            raise Error(self._is_a_stranger())
        return reply

    def _is_a_stranger(self) -> str:
        return f"what listens at {self.address} is not a {self._service} of this Sampan"

    def _failure(self, error: OSError, is_new: bool) -> UnreachableError:
        hint = ""
        if is_new and isinstance(error, ssl.SSLError | ConnectionResetError | BrokenPipeError):
            hint = (
                ". Does it use TLS, with a certificate of the same authority for this address?"
                if self._tls
                else ". If it requires TLS, set SAMPAN_TLS_CERT, SAMPAN_TLS_KEY and SAMPAN_TLS_CA"
            )
        cause = error.strerror or error
        return UnreachableError(f"{self.address} cannot be reached ({cause}){hint}")


_channels: weakref.WeakSet[Channel] = weakref.WeakSet()


def _after_fork() -> None:
    for channel in _channels:
        channel.forget_connections()


os.register_at_fork(after_in_child=_after_fork)


class Call:
    """A request under way."""

    def __init__(
        self, address: str, exchange: Callable[["Call"], Steps[Message]], timeout: float
    ) -> None:
        self.connection: Connection | None = None  # the one that it waits for, until it has ended
        self.deadline = 0.0  # by which that must be ready
        self._address, self._timeout, self._end = address, timeout, time.monotonic() + timeout
        # Through a proxy, so that a call that is dropped hangs up at once.
        self._steps = exchange(weakref.proxy(self))
        self._outcome: Message | Error = Message()
        self.advance()

    def result(self) -> Message:
        """Wait for the reply, and return it as `Channel.call` does."""
        if self.connection is not None:
            complete([self])
        if isinstance(self._outcome, Error):
            raise self._outcome
        return self._outcome

    def advance(self) -> None:
        """Go on until the connection is no longer ready."""
        try:
            next(self._steps)
        except StopIteration as end:
            self._outcome, self.connection = end.value, None
        except Error as error:
            self._fail(error)
        else:
            self.deadline = min(time.monotonic() + _connection.SILENCE_SECONDS, self._end)

    def expire(self) -> None:
        """Give up, since the deadline has passed."""
        seconds = self._timeout if self.deadline == self._end else _connection.SILENCE_SECONDS
        self._steps.close()
        self._fail(UnreachableError(f"{self._address} did not answer within {seconds:g} s"))

    def _fail(self, error: Error) -> None:
        self._outcome, self.connection = error.with_traceback(None), None


def complete(calls: Iterable[Call]) -> None:
    """Drive calls until all have ended. They share the link, so that no server waits its turn."""
    pending = list(calls)
    while True:
        poll, by_file, deadline = select.poll(), {}, math.inf
        for call in pending:
            if (connection := call.connection) is not None:
                poll.register(file := connection.socket.fileno(), connection.awaited)
                by_file[file], deadline = call, min(deadline, call.deadline)
        if not by_file:
            return
        now, pending = time.monotonic(), list(by_file.values())
        for file, _ in poll.poll(1e3 * max(deadline - now, 0)):
            by_file[file].advance()
        for call in pending:
            if call.deadline <= now and call.connection is not None:
                call.expire()
