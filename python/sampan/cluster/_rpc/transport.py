"""Requests and replies over gRPC, as chunks of raw bytes."""

import functools
import logging
import os
import threading
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any

from sampan import _errors
from sampan._base import extras
from sampan._errors import Error
from sampan.cluster._rpc.daemon_pool import DaemonPool
from sampan.cluster._rpc.message import CHUNK_BYTES, Message, MessageError, decode, encode
from sampan.cluster._rpc.security import Listening, Tls, join_address

Handler = Callable[[Message], Message]
Options = Sequence[tuple[str, int | str]]

# A server refuses calls that could hold one of its threads for longer.
LONGEST_CALL_SECONDS = 3600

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
# Pings find a peer that vanished without closing its connection.
_SHARED_OPTIONS = [
    ("grpc.keepalive_time_ms", 10_000),
    ("grpc.keepalive_timeout_ms", 30_000),
    ("grpc.http2.max_pings_without_data", 0),
]
_SERVER_OPTIONS = [
    ("grpc.max_receive_message_length", 2 * CHUNK_BYTES),
    ("grpc.so_reuseport", 0),  # or two servers would silently share a port
    ("grpc.http2.min_ping_interval_without_data_ms", 2_000),
]
_CHANNEL_OPTIONS = [
    ("grpc.max_receive_message_length", -1),
    ("grpc.enable_http_proxy", 0),
    ("grpc.enable_retries", 0),
    ("grpc.use_local_subchannel_pool", 1),  # a new channel does not inherit an old one's back-off
    ("grpc.initial_reconnect_backoff_ms", 100),
    ("grpc.max_reconnect_backoff_ms", 1000),
]

_logger = logging.getLogger("sampan")


class UnreachableError(Error, ConnectionError):
    """No reply came. The request may have been carried out, or not."""


def error_name(error: BaseException) -> str:
    """Return the name under which an error's class travels."""
    return next((name for name, kind in _ERRORS.items() if isinstance(error, kind)), "Error")


def error_class(name: str) -> type[Error]:
    """Return the class that `error_name` stands for."""
    return _ERRORS.get(name, Error)


@functools.cache
def _grpc() -> Any:
    # A reader's forked workers never use gRPC, whose fork handlers would stall or log.
    os.environ.setdefault("GRPC_ENABLE_FORK_SUPPORT", "0")
    os.environ.setdefault("GRPC_VERBOSITY", "ERROR")
    return extras.require("grpc", "cluster", "training through servers")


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
        grpc = _grpc()
        self._limit = listening.max_message_bytes
        methods = {}
        for name, handler in handlers.items():
            answer = functools.partial(self._answer, handler)
            methods[name] = grpc.stream_stream_rpc_method_handler(answer)
            methods[f"{name}.short"] = grpc.unary_unary_rpc_method_handler(
                lambda chunk, context, answer=answer: b"".join(answer([chunk], context))
            )
        self._threads = DaemonPool(threads, f"sampan-{service}")
        self._server = grpc.server(
            self._threads,
            [grpc.method_handlers_generic_handler(f"sampan.{service}", methods)],
            options=[*_SHARED_OPTIONS, *_SERVER_OPTIONS, *options],
            maximum_concurrent_rpcs=4 * threads,
        )
        for host in listening.hosts:
            port = self._bind(join_address(host, port), listening.tls)
        self.port = port
        self.address = join_address(listening.advertised_host(), port)

    def start(self) -> "Server":
        """Begin to answer."""
        self._server.start()
        return self

    def stop(self, grace: float = 0) -> None:
        """Stop listening, and cut off the calls that take more than `grace` seconds to end."""
        self._server.stop(grace).wait(grace + 10)
        self._threads.shutdown()

    def _bind(self, address: str, tls: Tls | None) -> int:
        try:
            if tls is None:
                return int(self._server.add_insecure_port(address))
            credentials = _grpc().ssl_server_credentials(
                [(tls.key, tls.cert)], tls.ca, require_client_auth=True
            )
            return int(self._server.add_secure_port(address, credentials))
        except RuntimeError:
            raise Error(
                f"cannot listen on {address}: the port is in use, or the address is not this "
                "machine's"
            ) from None

    def _answer(self, handler: Handler, chunks: Iterable[bytes], context: Any) -> Iterator[bytes]:
        try:
            seconds = context.time_remaining()
            if seconds is None or seconds > 1.1 * LONGEST_CALL_SECONDS:
                raise MessageError(f"a call needs a time-out of at most {LONGEST_CALL_SECONDS} s")
            reply = handler(decode(chunks, self._limit))
        except _grpc().RpcError:  # the caller went away while sending
            return
        except UnreachableError as error:
            context.abort(_grpc().StatusCode.UNAVAILABLE, str(error))
        except Exception as error:
            if not isinstance(error, Error | OSError):
                _logger.exception("a request failed")
            reply = Message({"!error": error_name(error), "!text": str(error) or repr(error)})
        yield from encode(reply)[1]


class Channel:
    """Calls one server. It connects when first used, and may be shared by threads."""

    def __init__(
        self, service: str, address: str, tls: Tls | None = None, options: Options = ()
    ) -> None:
        grpc = _grpc()
        self.address = address
        self.bytes_sent = self.bytes_received = 0
        self._service, self._secure = service, tls is not None
        self._counting = threading.Lock()
        target = f"dns:///{address}"  # whatever the text is, it names a host and a port
        options = [*_SHARED_OPTIONS, *_CHANNEL_OPTIONS, *options]
        if tls is None:
            self._channel = grpc.insecure_channel(target, options)
        else:
            if name := os.environ.get("SAMPAN_TLS_NAME"):  # for servers whose addresses vary
                options.append(("grpc.ssl_target_name_override", name))
            credentials = grpc.ssl_channel_credentials(tls.ca, tls.key, tls.cert)
            self._channel = grpc.secure_channel(target, credentials, options)

    def call(self, method: str, request: Message, timeout: float) -> Message:
        """Return the reply. Raises what the handler raised, or UnreachableError."""
        return self.start(method, request, timeout)()

    def start(
        self, method: str, request: Message, timeout: float, long_reply: bool = False
    ) -> Callable[[], Message]:
        """Begin a call, and return a function that waits for its reply as `call` does.

        A stream costs about twice as much to set up as a single message, so only a long request
        goes in chunks, or one that expects a `long_reply`.
        """
        size, chunks = encode(request)
        path = f"/sampan.{self._service}/{method}"
        timeout = min(timeout, LONGEST_CALL_SECONDS)
        streams = long_reply or size > CHUNK_BYTES
        try:
            if streams:
                call = self._channel.stream_stream(path)(chunks, timeout=timeout)
            else:
                call = self._channel.unary_unary(f"{path}.short").future(next(chunks), timeout)
        except ValueError:
            raise UnreachableError(f"the connection to {self.address} is closed") from None
        with self._counting:
            self.bytes_sent += size
        return functools.partial(self._reply, call, streams, timeout)

    def close(self) -> None:
        """Hang up. Calls under way raise UnreachableError."""
        self._channel.close()

    def _reply(self, call: Any, streams: bool, timeout: float) -> Message:
        try:
            reply = decode(self._counted(call if streams else [call.result()]), 1 << 40)
        except _grpc().RpcError as error:
            raise self._failure(error.code().name, error.details(), timeout) from None
        except _grpc().FutureCancelledError:
            raise UnreachableError(f"the connection to {self.address} is closed") from None
        finally:
            call.cancel()
        if "!error" in reply.fields:
            kind = error_class(reply.get("!error", str))
            raise kind(f"the server at {self.address}: {reply.get('!text', str)}")
        return reply

    def _counted(self, chunks: Iterable[bytes]) -> Iterator[bytes]:
        for chunk in chunks:
            with self._counting:
                self.bytes_received += len(chunk)
            yield chunk

    def _failure(self, code: str, details: str, timeout: float) -> Error:
        if code == "UNIMPLEMENTED":
            return Error(f"what listens at {self.address} is not a {self._service} of this Sampan")
        if code == "DEADLINE_EXCEEDED":
            return UnreachableError(f"{self.address} did not answer within {timeout:g} s")
        hint = ""
        if "failed to connect" in details and "Connection refused" not in details:
            hint = (
                ". Does it use TLS, with a certificate of the same authority for this address?"
                if self._secure
                else ". If it requires TLS, set SAMPAN_TLS_CERT, SAMPAN_TLS_KEY and SAMPAN_TLS_CA"
            )
        return UnreachableError(f"{self.address} cannot be reached ({details}){hint}")
