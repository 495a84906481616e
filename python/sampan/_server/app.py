"""The routes, and the way of a request through them."""

import asyncio
import json
import time
from collections.abc import Awaitable, Callable
from typing import Any

from starlette.applications import Starlette
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect, Request
from starlette.responses import Response
from starlette.routing import Route
from starlette.types import ASGIApp

from sampan._base.checks import show
from sampan._errors import Error
from sampan._server import middleware, openapi, page
from sampan._server.access import Access
from sampan._server.admission import Admission
from sampan._server.batching import Batcher, Function
from sampan._server.embeddings import Embeddings
from sampan._server.endpoint import Endpoint
from sampan._server.limits import Limits
from sampan._server.messages import error_response, json_response, read_arguments
from sampan._server.metrics import Metrics
from sampan._server.predict import Predict, Predictor
from sampan._server.rerank import Rerank, is_reranker
from sampan.pretrained import Encoder

_CLIENT_CLOSED = 499  # nginx's status, which only the metrics see
_NEEDS = {Embeddings.path: "an encoder", Rerank.path: "a cross-encoder that gives one score"}


class Service:
    """One model behind its routes. `app` is the ASGI application."""

    def __init__(
        self,
        name: str,
        predictor: Predictor,
        encoder: Encoder | None,
        access: Access,
        limits: Limits,
    ) -> None:
        self._name, self._kind = name, predictor.kind
        self.endpoints: list[Endpoint] = [Predict(predictor, limits)]
        if encoder is not None:
            self.endpoints.append(Embeddings(encoder, name, limits))
            if is_reranker(encoder):
                self.endpoints.append(Rerank(encoder, limits))
        metrics = Metrics()
        self._admission = Admission(limits)
        self._batcher = Batcher(metrics.batch_inputs.observe)
        metrics.queued.set_function(lambda: self._admission.requests)

        document = openapi.document(name, self._kind, self.endpoints, bool(access.key))
        model = {"id": name, "object": "model", "created": int(time.time()), "owned_by": "sampan"}
        routes = [
            *map(self._post, self.endpoints),
            _get("/", page.response),
            _get("/health", lambda: json_response({"status": "ok"})),
            _get("/metrics", metrics.response),
            _get("/openapi.json", lambda: json_response(document)),
            _get("/v1/models", lambda: json_response({"object": "list", "data": [model]})),
        ]
        handlers: dict[Any, Any] = {HTTPException: _refusal, Exception: _failure}
        starlette = Starlette(routes=routes, exception_handlers=handlers)
        starlette.router.default = self._not_found
        app = middleware.guarded(starlette, access)
        self.app: ASGIApp = middleware.lingering(
            middleware.measured(app, metrics, {route.path for route in routes})
        )

    def _post(self, endpoint: Endpoint) -> Route:
        async def handle(request: Request) -> Response:
            try:
                async with self._admission.body(request, endpoint.overloaded) as body:
                    return await _while_connected(request, self._answer(endpoint, body))
            except ClientDisconnect:
                return Response(status_code=_CLIENT_CLOSED)

        return Route(endpoint.path, handle, methods=["POST"])

    async def _answer(self, endpoint: Endpoint, body: bytearray) -> Response:
        def run(function: Function, inputs: list[Any], size: int = 0) -> Awaitable[list[Any]]:
            return self._batcher.run(function, inputs, max(size, len(body)))

        try:
            content = await endpoint.answer(read_arguments(body, endpoint.arguments), run)
        except MemoryError:
            raise HTTPException(413, "the server has too little memory for these inputs") from None
        except Error as error:
            raise HTTPException(400, str(error)) from None
        try:
            return json_response(content)
        except ValueError:
            raise _not_finite(content) from None

    async def _not_found(self, scope: Any, _receive: Any, _send: Any) -> None:
        path, routes = scope["path"], ", ".join(f"POST {one.path}" for one in self.endpoints)
        problem = f"{path} needs {_NEEDS[path]}" if path in _NEEDS else f"there is no {show(path)}"
        raise HTTPException(404, f"{problem}; {self._name} ({self._kind}) has {routes}")


def _get(path: str, respond: Callable[[], Response]) -> Route:
    async def handle(_request: Request) -> Response:
        return respond()

    return Route(path, handle)


async def _while_connected(request: Request, work: Awaitable[Response]) -> Response:
    """Give up the work if its client does, so that time-outs and retries do not pile it up."""
    task, leaving = asyncio.ensure_future(work), asyncio.ensure_future(request.receive())
    try:
        await asyncio.wait([task, leaving], return_when=asyncio.FIRST_COMPLETED)
        if not task.done():
            raise ClientDisconnect
        return task.result()
    finally:
        task.cancel()
        leaving.cancel()


def _not_finite(content: Any) -> HTTPException:
    """JSON has no NaN and no infinity."""
    which = "an input"
    for number, output in enumerate(
        content.get("outputs", []) if isinstance(content, dict) else []
    ):
        try:
            json.dumps(output, allow_nan=False)
        except ValueError:
            which = f"inputs[{number}]"
            break
    return HTTPException(400, f"the output for {which} has numbers that are not finite")


async def _refusal(request: Request, error: HTTPException) -> Response:
    path = request.scope["path"]
    if error.status_code == 405 and error.headers:
        detail = f"{path} takes {error.headers['Allow']}, but not {request.method}"
        error = HTTPException(405, detail, error.headers)
    return error_response(path, error)


async def _failure(request: Request, _error: Exception) -> Response:
    """Starlette raises the error again afterwards, so uvicorn logs it and closes the connection."""
    error = HTTPException(500, "the server failed; its log has the cause", {"Connection": "close"})
    return error_response(request.scope["path"], error)
