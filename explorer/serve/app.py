"""The routes."""

import asyncio
import time
import uuid
from collections.abc import Sequence
from concurrent.futures import Future
from typing import Any

from fastapi import APIRouter, Depends, FastAPI, Request, Response
from fastapi.responses import JSONResponse
from prometheus_client import CONTENT_TYPE_LATEST, generate_latest
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect

from explorer.detector.detector import Detector
from explorer.detector.verdicts import OperatingPoint, Scope
from explorer.prompts.conversation import Conversation
from explorer.serve import results
from explorer.serve.access import has_key, require_access
from explorer.serve.errors import ApiError
from explorer.serve.inputs import Input, ModerationRequest, VerdictRequest
from explorer.serve.limits import Limits
from explorer.serve.metrics import Metrics
from explorer.serve.results import Outcome
from explorer.serve.scheduling import Scheduler

_HEADERS = {401: {"WWW-Authenticate": "Bearer"}, 429: {"Retry-After": "1"}}
_ROUTES = "POST /v1/moderations, POST /v1/verdicts, GET /v1/models, GET /health and GET /metrics"


def create_app(
    detector: Detector,
    description: str,
    operating_point: OperatingPoint,
    limits: Limits,
    api_key: str | None,
) -> FastAPI:
    """With an `api_key`, every route but `/health` asks for it."""
    metrics, started_at = Metrics(), int(time.time())
    scheduler = Scheduler(detector, limits, metrics)

    async def authorise(request: Request) -> None:
        require_access(request.headers, api_key)

    # FastAPI's own telemetry could export what a request holds.
    app = FastAPI(openapi_url=None, telemetry={"tracing": False, "metrics": False, "logs": False})
    guarded = APIRouter(dependencies=[Depends(authorise)])

    async def outcomes(
        request: Request, inputs: Sequence[Input], point: OperatingPoint, scope: Scope
    ) -> list[Outcome]:
        """A request in which nothing could be scored fails as a whole."""
        started = time.perf_counter()
        prompts = [one for one in inputs if isinstance(one, Conversation)]
        scored = iter(await _while_connected(request, scheduler.submit(prompts, point, scope)))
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
        asked = ModerationRequest.of(await _body(request, limits))
        found = await outcomes(request, asked.inputs(limits), operating_point, "all")
        listed = list(map(results.moderation, found))
        return JSONResponse(
            {"id": f"modr-{uuid.uuid4().hex}", "model": detector.model, "results": listed}
        )

    @guarded.post("/v1/verdicts")
    async def verdicts(request: Request) -> Response:
        asked = VerdictRequest.of(await _body(request, limits))
        point = asked.operating_point or operating_point
        found = await outcomes(request, asked.inputs(limits), point, asked.scope)
        return JSONResponse({"model": detector.model, "results": list(map(results.whole, found))})

    @guarded.get("/v1/models")
    async def models() -> Response:
        own = {"id": detector.model, "object": "model", "created": started_at, "owned_by": "local"}
        return JSONResponse({"object": "list", "data": [own]})

    @guarded.get("/metrics")
    async def prometheus() -> Response:
        return Response(generate_latest(metrics.registry), media_type=CONTENT_TYPE_LATEST)

    @app.get("/health")
    async def health(request: Request) -> Response:
        # A load balancer has no key, and the model's name may be a private folder's.
        if api_key and not has_key(request.headers, api_key):
            return JSONResponse({"status": "ok"})
        await authorise(request)
        named = {"status": "ok", "model": detector.model, "detector": description}
        threshold = detector.threshold_at(operating_point)
        return JSONResponse(named | {"operating_point": operating_point, "threshold": threshold})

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


async def _while_connected(request: Request, futures: list[Future[Outcome]]) -> list[Outcome]:
    """The inputs of a client that gives up are not scored."""
    scored = asyncio.gather(*map(asyncio.wrap_future, futures), return_exceptions=True)
    # Once the body is read, the only message that can follow is the disconnection.
    left: asyncio.Future[Any] = asyncio.ensure_future(request.receive())
    await asyncio.wait([scored, left], return_when=asyncio.FIRST_COMPLETED)
    left.cancel()
    if not scored.done():
        for future in futures:
            future.cancel()
        raise ClientDisconnect
    return [future.result() for future in futures]
