"""The FastAPI application."""

import secrets
from collections.abc import Awaitable, Callable
from functools import cache
from pathlib import Path
from typing import Any

from fastapi import FastAPI, Request, Response
from fastapi.middleware.cors import CORSMiddleware
from fastapi.responses import FileResponse, JSONResponse
from fastapi.staticfiles import StaticFiles
from fastapi_offline import FastAPIOffline
from prometheus_client import CONTENT_TYPE_LATEST, CollectorRegistry, Gauge, generate_latest
from starlette.exceptions import HTTPException
from starlette.routing import Route
from starlette.types import ASGIApp, Receive, Scope, Send

from ebshrink.api.lanes import Lanes
from ebshrink.api.observation import Observer
from ebshrink.api.problems import Problem
from ebshrink.api.refusals import Refusals, routing_problem
from ebshrink.api.relay import Relay
from ebshrink.api.routes import ROUTES
from ebshrink.api.settings import Settings

PAGE = Path(__file__).parents[1] / "report" / "static"


def create_app(settings: Settings | None = None) -> FastAPI:
    """The service, with these settings or else the environment's."""
    settings = settings or Settings()
    lanes = Lanes(settings)
    registry = _gauges(lanes)
    app: FastAPI = FastAPIOffline(
        title="ebshrink",
        redoc_url=None,
        lifespan=lambda _: lanes.running(),
        exception_handlers={HTTPException: routing_problem},
        # Swagger UI would otherwise show the schema's address to a validator on the web.
        swagger_ui_parameters={"validatorUrl": None, "tryItOutEnabled": True},
    )
    app.openapi = _document  # type: ignore[method-assign]
    # Ahead of FastAPI's own, which would hold up the event loop while the document is made.
    app.router.routes.insert(0, Route("/openapi.json", _schema))

    for path, route in ROUTES.items():
        app.add_api_route(path, _endpoint(lanes, path), methods=[route.method])

    @app.get("/healthz")
    async def health() -> Response:
        return JSONResponse({"status": "ok"})

    @app.get("/metrics")
    async def metrics() -> Response:
        return Response(generate_latest(registry), media_type=CONTENT_TYPE_LATEST)

    @app.get("/")
    async def page() -> Response:
        return FileResponse(PAGE / "index.html")

    app.mount("/static", StaticFiles(directory=PAGE, check_dir=False))

    app.add_middleware(Refusals)
    if settings.cors_origins:
        app.add_middleware(
            CORSMiddleware,
            allow_origins=settings.cors_origins,
            allow_methods=["GET", "POST"],
            allow_headers=["*"],
            expose_headers=["Ebshrink-Summary", "Retry-After", "X-Request-ID"],
        )
    app.add_middleware(Observer, settings=settings, registry=registry)
    if settings.root_path:
        app.add_middleware(_under_prefix, settings.root_path)
    return app


@cache
def _document() -> dict[str, Any]:
    from ebshrink.api.openapi import document  # It loads the core, which is otherwise left to the workers.

    return document()


def _schema(request: Request) -> Response:
    prefix = request.scope.get("root_path", "").rstrip("/")
    return JSONResponse(_document() | ({"servers": [{"url": prefix}]} if prefix else {}))


def _under_prefix(app: ASGIApp, prefix: str) -> ASGIApp:
    """ASGI wants the prefix in the path too. Some proxies strip it, and others leave it on."""

    async def prefixed(scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] == "http":
            scope["root_path"] = prefix
            if not f"{scope['path']}/".startswith(f"{prefix}/"):
                scope["path"] = prefix + scope["path"]
        await app(scope, receive, send)

    return prefixed


def _endpoint(lanes: Lanes, path: str) -> Callable[[Request], Awaitable[Response]]:
    # The body is validated in a worker: parsing a large one here would stall every other request.
    async def endpoint(request: Request) -> Response:
        _authenticate(request, lanes.settings)
        return Relay(lanes, path, request)

    return endpoint


def _authenticate(request: Request, settings: Settings) -> None:
    if settings.api_key is None:
        return
    scheme, _, key = request.headers.get("authorization", "").partition(" ")
    matches = secrets.compare_digest(
        key.strip().encode("latin-1"), settings.api_key.get_secret_value().encode()
    )
    if scheme.lower() != "bearer" or not matches:
        raise Problem(401, "unauthorized", "send the service's API key as `Authorization: Bearer KEY`")


def _gauges(lanes: Lanes) -> CollectorRegistry:
    registry = CollectorRegistry()
    jobs = Gauge("ebshrink_jobs", "Requests queued or running.", ["lane"], registry=registry)
    jobs.labels("small").set_function(lambda: lanes.jobs(is_large=False))
    jobs.labels("large").set_function(lambda: lanes.jobs(is_large=True))
    reserved = Gauge("ebshrink_reserved_bytes", "The part of the memory budget in use.", registry=registry)
    reserved.set_function(lambda: lanes.budget.used)
    return registry
