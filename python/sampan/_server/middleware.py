"""What happens around every request."""

import asyncio
import contextlib
import time
from collections.abc import Collection

from starlette.datastructures import Headers
from starlette.exceptions import HTTPException
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from sampan._server.access import Access
from sampan._server.messages import error_response
from sampan._server.metrics import Metrics

_LINGER_SECONDS = 5.0


def guarded(app: ASGIApp, access: Access) -> ASGIApp:
    """Refuse whom `access` refuses."""

    async def call(scope: Scope, receive: Receive, send: Send) -> None:
        try:
            access.check(scope["method"], scope["path"], Headers(scope=scope))
        except HTTPException as error:
            await error_response(scope["path"], error)(scope, receive, send)
        else:
            await app(scope, receive, send)

    return call


def measured(app: ASGIApp, metrics: Metrics, paths: Collection[str]) -> ASGIApp:
    """Count and time the responses. Unknown paths share one label, so that labels stay few."""

    async def call(scope: Scope, receive: Receive, send: Send) -> None:
        route, start = scope["path"] if scope["path"] in paths else "other", time.perf_counter()

        async def counted(message: Message) -> None:
            if message["type"] == "http.response.start":
                metrics.requests.labels(route, message["status"]).inc()
                metrics.seconds.labels(route).observe(time.perf_counter() - start)
            await send(message)

        await app(scope, receive, counted)

    return call


def lingering(app: ASGIApp) -> ASGIApp:
    """After an early refusal, read the rest of the body before the connection may close.

    Most clients read only when they have sent all, and would see a reset in place of the refusal.
    """

    async def call(scope: Scope, receive: Receive, send: Send) -> None:
        unread = True

        async def noted() -> Message:
            nonlocal unread
            message = await receive()
            unread = message.get("more_body", False)
            return message

        async def drain() -> None:
            while unread:
                await noted()

        async def delayed(message: Message) -> None:
            if unread and message["type"] == "http.response.body" and not message.get("more_body"):
                await send({**message, "more_body": True})
                with contextlib.suppress(asyncio.TimeoutError):
                    await asyncio.wait_for(drain(), _LINGER_SECONDS)
                message = {"type": "http.response.body"}
            await send(message)

        await app(scope, noted, delayed)

    return call
