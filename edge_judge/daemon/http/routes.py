"""The paths, and each reply's status and shape."""

import asyncio
import datetime
import os
import re
from collections.abc import Awaitable, Callable
from typing import Any
from urllib.parse import quote

import msgspec
from starlette.applications import Starlette
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route

from edge_judge.bundle import Bundle
from edge_judge.daemon import metrics
from edge_judge.daemon.engine import Engine
from edge_judge.daemon.http.admission import admit, frame_of
from edge_judge.errors import RequestError
from edge_judge.protocol import Answers

Handler = Callable[[Request], Awaitable[Response]]

_STATUS = {
    **{"malformed": 400, "too_large": 400, "unauthorized": 401, "forbidden": 403},
    **{"media_type": 415, "bad_request": 422, "unsupported": 422, "overloaded": 429},
    **{"internal": 500, "storage": 507},
}
# The SDK would retry a 503, and its caller would wait seconds for a reply promised in 300 ms.
_NO_MODEL_ANSWERED = 424


def application(engine: Engine, key: str | None) -> Starlette:
    def guarded(handler: Handler) -> Handler:
        async def handle(request: Request) -> Response:
            try:
                admit(request, key)
                return await handler(request)
            except Exception as error:
                return _refused(engine.refusal(error))

        return handle

    def operation(op: str) -> Handler:
        async def handle(request: Request) -> Response:
            arrived, client = asyncio.get_running_loop().time(), repr(request.client).encode()
            reply = await engine.answer(op, await frame_of(request), client, arrived)
            trace_id = getattr(reply, "trace_id", None)
            if isinstance(reply, Answers) and reply.source == "fallback":
                error = {"code": reply.reason, "message": f"no model answered: {reply.reason}"}
                return _json(
                    msgspec.to_builtins(reply) | {"error": error}, _NO_MODEL_ANSWERED, trace_id
                )
            return _json(reply, 200, trace_id)

        return handle

    async def models(_: Request) -> Response:
        return _json({"models": [_described(bundle) for bundle in engine.models.settings.bundles]})

    async def exposition(_: Request) -> Response:
        return Response(metrics.exposition(engine.status()), media_type=metrics.CONTENT_TYPE)

    async def health(_: Request) -> Response:
        ready = engine.models.ready
        return _json({"ready": ready}, 503 if engine.models.expected and not ready else 200)

    async def no_such_path(_: Request, error: Any) -> Response:
        body = {"error": {"code": "not_found", "message": error.detail}}
        return _json(body, error.status_code)

    routes = [
        Route(f"/v1/{op}", guarded(operation(op)), methods=["POST"])
        for op in ("judge", "systemone", "feedback")
    ]
    routes += [Route("/v1/models", guarded(models)), Route("/metrics", guarded(exposition))]
    return Starlette(
        routes=[*routes, Route("/healthz", health)],
        exception_handlers={HTTPException: no_such_path},
    )


def _json(body: object, status: int = 200, trace_id: str | None = None) -> Response:
    headers = {"x-typesafe-request-id": quote(trace_id or os.urandom(8).hex())}
    if status == 401:
        headers["www-authenticate"] = "Bearer"
    return Response(msgspec.json.encode(body), status, headers, "application/json")


def _refused(error: RequestError) -> Response:
    body: dict[str, Any] = {"error": {"code": error.code, "message": str(error)}}
    if (status := _STATUS[error.code]) == 422:
        path = re.search(r"`\$\.([^`]+)`$", str(error))
        place = re.findall(r"\w+", path[1]) if path else []
        body["detail"] = [{"loc": ["body", *place], "msg": str(error), "type": error.code}]
    return _json(body, status)


def _described(bundle: Bundle) -> dict[str, str]:
    manifest = bundle.manifest
    return {
        "name": manifest.name,
        "description": f"A {manifest.head.kind} model in {manifest.precision} precision.",
        "release_date": str(datetime.date.fromtimestamp(bundle.written_at)),
    }
