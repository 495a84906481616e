"""Reads bodies, within the limits on one request and on all that are in the server."""

import asyncio
import contextlib
from collections.abc import AsyncIterator

from starlette.exceptions import HTTPException
from starlette.requests import Request

from sampan._server.limits import BODY_SECONDS, QUEUED_BODIES, Limits


class Admission:
    """Counts the requests and the bytes that the server holds."""

    def __init__(self, limits: Limits) -> None:
        self._limits, self._bytes = limits, 0
        self.requests = 0

    @contextlib.asynccontextmanager
    async def body(self, request: Request, overloaded: int) -> AsyncIterator[bytearray]:
        """Give a request's body, and keep its place in the queue until the block ends.

        If the queue is full, refuse the request with the status `overloaded`.
        """
        self._check_size(int(request.headers.get("content-length", 0)))
        if self.requests >= self._limits.queue:
            raise _full(overloaded, f"{self._limits.queue:,} requests (--max-queue)")
        body = bytearray()
        self.requests += 1
        try:
            try:
                await asyncio.wait_for(self._read(request, body, overloaded), BODY_SECONDS)
            except asyncio.TimeoutError:
                message = f"the body did not arrive within {BODY_SECONDS:g} seconds"
                raise HTTPException(408, message, {"Connection": "close"}) from None
            yield body
        finally:
            self.requests -= 1
            self._bytes -= len(body)

    async def _read(self, request: Request, body: bytearray, overloaded: int) -> None:
        async for chunk in request.stream():
            self._check_size(len(body) + len(chunk))
            if self._bytes + len(chunk) > QUEUED_BODIES * self._limits.body_bytes:
                raise _full(overloaded, f"{QUEUED_BODIES * self._limits.body_mb} MiB of requests")
            body += chunk
            self._bytes += len(chunk)

    def _check_size(self, size: int) -> None:
        if size > self._limits.body_bytes:
            raise HTTPException(
                413,
                f"the body has more than the limit of {self._limits.body_mb} MiB (--max-body-mb); "
                "send its inputs in several requests",
            )


def _full(status: int, limit: str) -> HTTPException:
    message = f"the queue is full, at its limit of {limit}; try again later"
    return HTTPException(status, message, {"Retry-After": "1"})
