"""The routes."""

import asyncio
import json
import time
import uuid
from collections.abc import Sequence
from typing import Any, get_args

from fastapi import APIRouter, Depends, FastAPI, Request, Response
from fastapi.responses import JSONResponse
from prometheus_client import CONTENT_TYPE_LATEST, generate_latest
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect

from explorer.detector.detector import Detector
from explorer.detector.verdicts import OperatingPoint
from explorer.prompts.conversation import Conversation
from explorer.serve import results
from explorer.serve.access import require_key
from explorer.serve.batching import Batcher
from explorer.serve.errors import ApiError
from explorer.serve.inputs import Input, moderation_inputs, verdict_inputs
from explorer.serve.limits import Limits
from explorer.serve.metrics import Metrics
from explorer.serve.results import Outcome

_HEADERS = {401: {"WWW-Authenticate": "Bearer"}, 429: {"Retry-After": "1"}}
_ROUTES = "POST /v1/moderations, POST /v1/verdicts, GET /health and GET /metrics"


def create_app(
    detector: Detector, operating_point: OperatingPoint, limits: Limits, api_key: str | None
) -> FastAPI:
    """With an `api_key`, every route but `/health` asks for it."""
    metrics = Metrics()
    batcher = Batcher(detector, limits, metrics)

    async def authorise(request: Request) -> None:
        if api_key:
            require_key(request.headers.get("authorization", ""), api_key)

    # FastAPI's own telemetry could export what a request holds.
    app = FastAPI(openapi_url=None, telemetry={"tracing": False, "metrics": False, "logs": False})
    guarded = APIRouter(dependencies=[Depends(authorise)])

    async def outcomes(
        request: Request, inputs: Sequence[Input], point: OperatingPoint
    ) -> list[Outcome]:
        """A request in which nothing could be scored fails as a whole."""
        started = time.perf_counter()
        prompts = [one for one in inputs if isinstance(one, Conversation)]
        scored = iter(await _while_connected(request, batcher.submit(prompts, point)))
        found = [one if isinstance(one, ApiError) else next(scored) for one in inputs]
        for one in found:
            label = "error" if isinstance(one, ApiError) else "flagged" if one.flagged else "passed"
            metrics.inputs.labels(label).inc()
        errors = [one for one in found if isinstance(one, ApiError)]
        if len(errors) == len(found):
            raise errors[0]
        metrics.requests.labels(_route(request), 200).inc()
        metrics.seconds.labels(_route(request)).observe(time.perf_counter() - started)
        return found

    @guarded.post("/v1/moderations")
    async def moderations(request: Request) -> Response:
        body = await _json_object(request, limits)
        inputs = moderation_inputs(body.get("input"), limits)
        found = map(results.moderation, await outcomes(request, inputs, operating_point))
        return JSONResponse(
            {"id": f"modr-{uuid.uuid4().hex}", "model": detector.model, "results": list(found)}
        )

    @guarded.post("/v1/verdicts")
    async def verdicts(request: Request) -> Response:
        body = await _json_object(request, limits)
        point = body.get("operating_point", operating_point)
        if point not in get_args(OperatingPoint):
            message = "`operating_point` is strict or balanced."
            raise ApiError(422, "invalid_operating_point", message, "operating_point")
        inputs = verdict_inputs(body.get("input"), limits)
        found = map(results.whole, await outcomes(request, inputs, point))
        return JSONResponse({"model": detector.model, "results": list(found)})

    @guarded.get("/metrics")
    async def prometheus() -> Response:
        return Response(generate_latest(metrics.registry), media_type=CONTENT_TYPE_LATEST)

    @app.get("/health")
    async def health() -> Response:
        return JSONResponse({"status": "ok"})

    @app.exception_handler(ApiError)
    async def refuse(request: Request, error: ApiError) -> Response:
        metrics.requests.labels(_route(request), error.status).inc()
        return JSONResponse(error.to_json(), error.status, _HEADERS.get(error.status))

    @app.exception_handler(HTTPException)
    async def no_such_route(request: Request, error: HTTPException) -> Response:
        message = f"{error.detail}. The routes are {_ROUTES}."
        return await refuse(request, ApiError(error.status_code, "unknown_route", message))

    @app.exception_handler(ClientDisconnect)
    async def client_left(request: Request, error: ClientDisconnect) -> Response:
        return await refuse(request, ApiError(499, "client_left", "The client did not wait."))

    app.include_router(guarded)
    return app


def _route(request: Request) -> str:
    return getattr(request.scope.get("route"), "path", "unknown")


async def _json_object(request: Request, limits: Limits) -> dict[str, Any]:
    try:
        body = json.loads(await _body(request, limits))
    except (ValueError, RecursionError):
        body = None
    if not isinstance(body, dict):
        raise ApiError(422, "invalid_json", 'The body must be JSON, such as {"input": "Hello"}.')
    return body


async def _body(request: Request, limits: Limits) -> bytearray:
    """Starlette's own size limit answers in plain text, and it has no time limit."""
    body, declared = bytearray(), int(request.headers.get("content-length", 0))
    try:
        async with asyncio.timeout(limits.body_seconds):
            if declared <= limits.body_bytes:
                async for chunk in request.stream():
                    body += chunk
                    if len(body) > limits.body_bytes:
                        break
    except TimeoutError:
        message = f"The body took more than {limits.body_seconds:g} seconds to arrive."
        raise ApiError(408, "body_too_slow", message) from None
    if max(declared, len(body)) > limits.body_bytes:
        message = f"The body is over the limit of {limits.body_bytes:,} bytes: split the request."
        raise ApiError(413, "body_too_large", message)
    return body


async def _while_connected(
    request: Request, futures: list[asyncio.Future[Outcome]]
) -> list[Outcome]:
    """The inputs of a client that gives up are not scored."""
    scored = asyncio.gather(*futures, return_exceptions=True)
    # Once the body is read, the only message that can follow is the disconnection.
    left: asyncio.Future[Any] = asyncio.ensure_future(request.receive())
    await asyncio.wait([scored, left], return_when=asyncio.FIRST_COMPLETED)
    left.cancel()
    if not scored.done():
        for future in futures:
            future.cancel()
        raise ClientDisconnect
    return [future.result() for future in futures]
