"""A trainer's connections to all shards, with its waiting and retrying."""

import contextlib
import itertools
import math
import os
import secrets
import threading
import time
from collections.abc import Callable, Mapping

from sampan._errors import ArgumentValueError, Error
from sampan.cluster._pserver.shard_service import SERVICE
from sampan.cluster._rpc.connection import Options
from sampan.cluster._rpc.log import say
from sampan.cluster._rpc.message import Message
from sampan.cluster._rpc.security import Tls
from sampan.cluster._rpc.transport import Channel, UnreachableError, complete

_CALL_SECONDS = 600  # a dead peer is found much sooner, by its silence
_FIRST_NOTICE_SECONDS, _NOTICE_SECONDS = 3, 30


class BlankError(Error):
    """A server has lost the model that this trainer was initialising."""


class LostShardError(Error):
    """Servers have lost what the job had learnt, which no trainer can give back."""

    def __init__(self, shards: list[int]) -> None:
        super().__init__(
            f"server {shards[0]} has come back without its share of the model and of the "
            "optimizer's state. Start it with the job's --checkpoint-path, or begin a new job from "
            "parameters that were saved"
        )


def server_timeout() -> float:
    """Return the seconds for which a trainer tries to reach a server of a fixed list."""
    text = os.environ.get("SAMPAN_SERVER_TIMEOUT") or "300"
    with contextlib.suppress(ValueError):
        if float(text) >= 0:
            return float(text)
    raise ArgumentValueError(f"SAMPAN_SERVER_TIMEOUT is {text!r}, but must be a number of seconds")


class ServerGroup:
    """Sends requests to shards. Threads may share it.

    Args:
        count: The number of shards.
        resolve: Gives a shard's address. It is asked again whenever that cannot be reached.
        timeout: The seconds after which an unreachable shard is an error; None is never.
        options: For the sockets.
    """

    def __init__(
        self,
        count: int,
        resolve: Callable[[int], str],
        timeout: float | None = None,
        options: Options = (),
    ) -> None:
        self.count = count
        self.session = secrets.token_hex(12)
        self.digest = ""  # of the plan
        self.common: dict[str, object] = {}  # more fields that go with every request
        self._resolve, self._options, self._tls = resolve, options, Tls.find()
        self._timeout = math.inf if timeout is None else timeout
        self._channels: dict[int, Channel] = {}
        self._numbers = itertools.count()
        self._changing = threading.RLock()
        self._process = os.getpid()

    def to_all(self, **fields: object) -> dict[int, Message]:
        """Return one request for each shard."""
        return {shard: Message(dict(fields)) for shard in range(self.count)}

    def change(self, method: str, requests: Mapping[int, Message]) -> dict[int, Message]:
        """Like `ask`, for requests that must take effect once, however often they are sent."""
        with self._changing:  # a shard takes a session's numbers in rising order only
            return self._ask(method, requests, numbered=True)

    def ask(self, method: str, requests: Mapping[int, Message]) -> dict[int, Message]:
        """Send requests to their shards, all at once, and return the replies."""
        return self._ask(method, requests, numbered=False)

    def try_once(self, method: str, requests: Mapping[int, Message], seconds: float = 10) -> None:
        """Send requests whose loss does not matter, to the shards that were ever reached."""
        if os.getpid() != self._process:
            return
        with contextlib.suppress(Error):
            complete(
                channel.start(method, self._stamped(shard, requests[shard]), seconds)
                for shard, channel in list(self._channels.items())
            )

    def traffic(self) -> tuple[int, int]:
        """Return the bytes sent and received on the present connections."""
        channels = list(self._channels.values())
        return sum(one.bytes_sent for one in channels), sum(one.bytes_received for one in channels)

    def _ask(
        self, method: str, requests: Mapping[int, Message], numbered: bool
    ) -> dict[int, Message]:
        if os.getpid() != self._process:
            raise Error(
                "a forked process cannot use its parent's parameter servers; save the parameters, "
                "and load them in the child"
            )
        stamp = {"number": next(self._numbers)} if numbered else {}
        pending, replies, wait = dict(requests), {}, _Backoff(self._timeout)
        while pending:
            calls = {
                shard: self._channel(shard, wait.failing).start(
                    method, self._stamped(shard, request, **stamp), _CALL_SECONDS
                )
                for shard, request in pending.items()
            }
            complete(calls.values())
            blank, failure = [], None
            for shard, call in calls.items():
                try:
                    reply = call.result()
                except UnreachableError as error:
                    failure = error
                    continue
                if "waiting" in reply.fields:
                    wait.tell(reply.get("waiting", str))
                    pending[shard] = Message(pending[shard].fields)  # it has the arrays
                elif reply.fields.get("blank"):
                    blank.append(shard)
                else:
                    replies[shard] = reply
                    del pending[shard]
            if blank and pending[blank[0]].fields.get("draft"):
                raise BlankError("a parameter server was restarted while it was being initialised")
            if blank:
                raise LostShardError(blank)
            wait.after(failure)
        return replies

    def _stamped(self, shard: int, request: Message, **more: object) -> Message:
        fields = {"session": self.session, "plan": self.digest, "shard": shard, **more}
        return Message({**request.fields, **fields, **self.common}, request.arrays)

    def _channel(self, shard: int, doubted: bool) -> Channel:
        channel = self._channels.get(shard)
        if channel is None or doubted:
            address = self._resolve(shard)
            if channel is None or channel.address != address:
                channel = self._channels[shard] = Channel(
                    SERVICE, address, self._tls, self._options
                )
        return channel


class _Backoff:
    """Says what a request waits for, and ends the wait for a server that stays away."""

    def __init__(self, timeout: float) -> None:
        self._timeout = timeout
        self._next_notice = time.monotonic() + _FIRST_NOTICE_SECONDS
        self._failing_since: float | None = None

    @property
    def failing(self) -> bool:
        return self._failing_since is not None

    def tell(self, awaited: str) -> None:
        if time.monotonic() >= self._next_notice:
            say(f"Waiting for {awaited}")
            self._next_notice = time.monotonic() + _NOTICE_SECONDS

    def after(self, failure: UnreachableError | None) -> None:
        if failure is None:
            self._failing_since = None
            return
        self._failing_since = self._failing_since or time.monotonic()
        seconds = time.monotonic() - self._failing_since
        if seconds >= self._timeout:
            raise UnreachableError(
                f"gave up on a parameter server after {seconds:.0f} s (SAMPAN_SERVER_TIMEOUT): "
                f"{failure}"
            )
        self.tell(f"a parameter server: {failure}")
        time.sleep(min(0.05 + seconds / 4, 1))
