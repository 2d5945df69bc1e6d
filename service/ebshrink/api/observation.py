"""A request id, one log line and the metrics for every request. None of them holds a key or users' data."""

import logging
import re
import secrets
import sys
import time
from functools import partial
from typing import Any

import structlog
from prometheus_client import CollectorRegistry, Counter, Histogram
from starlette.datastructures import Headers
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from ebshrink.api.settings import Settings

REQUEST_ID = re.compile(r"[A-Za-z0-9._-]{1,64}")
# nginx's status for a caller who left before the answer.
CALLER_LEFT = 499
SECONDS = (0.002, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 30, 100, 300)
PROCESSORS: list[structlog.typing.Processor] = [
    structlog.processors.add_log_level,
    structlog.processors.TimeStamper(fmt="iso"),
]


def note(scope: Scope, **facts: object) -> None:
    """Add to the request's log line. `rows` and `problem` are counted in the metrics too."""
    scope["ebshrink.facts"].update(facts)


def log_libraries_as_json(level: str) -> None:
    handler = logging.StreamHandler()
    renderers: list[structlog.typing.Processor] = [
        structlog.stdlib.ProcessorFormatter.remove_processors_meta,
        structlog.processors.format_exc_info,
        structlog.processors.JSONRenderer(),
    ]
    formatter = structlog.stdlib.ProcessorFormatter(processors=renderers, foreign_pre_chain=PROCESSORS)
    handler.setFormatter(formatter)
    logging.basicConfig(handlers=[handler], level=level.upper())


class Observer:
    """ASGI middleware. Workers report to this one process, so its counts are the whole service's."""

    def __init__(self, app: ASGIApp, settings: Settings, registry: CollectorRegistry) -> None:
        self.app = app
        self.log = structlog.wrap_logger(
            structlog.WriteLogger(sys.stderr),
            processors=[*PROCESSORS, structlog.processors.JSONRenderer()],
            wrapper_class=structlog.make_filtering_bound_logger(settings.log_level),
        ).bind()
        counter = partial(Counter, namespace="ebshrink", registry=registry)
        self.requests = counter("requests", "Requests finished.", ["route", "status"])
        self.seconds = Histogram(
            "ebshrink_request_seconds", "Time to answer.", ["route"], buckets=SECONDS, registry=registry
        )
        self.rows = counter("rows", "Input rows answered.", ["route"])
        self.refusals = counter("refusals", "Requests that got no result.", ["reason"])

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return await self.app(scope, receive, send)
        given = Headers(scope=scope).get("x-request-id", "")
        request_id = given if REQUEST_ID.fullmatch(given) else secrets.token_hex(8)
        facts: dict[str, Any] = {"request_id": request_id, "method": scope["method"], "status": CALLER_LEFT}
        scope["ebshrink.facts"] = facts

        async def send_with_id(message: Message) -> None:
            if message["type"] == "http.response.start":
                facts["status"] = message["status"]
                message["headers"] = [
                    *message.get("headers", ()),
                    (b"x-request-id", request_id.encode()),
                    (b"x-content-type-options", b"nosniff"),
                ]
            await send(message)

        start = time.perf_counter()
        try:
            return await self.app(scope, receive, send_with_id)
        except Exception:
            facts["status"] = 500
            raise
        finally:
            # The route as declared: the path and query as sent are the caller's text.
            self._record(getattr(scope.get("route"), "path", "other"), time.perf_counter() - start, facts)

    def _record(self, route: str, seconds: float, facts: dict[str, Any]) -> None:
        self.requests.labels(route, facts["status"]).inc()
        self.seconds.labels(route).observe(seconds)
        if "problem" in facts:
            self.refusals.labels(facts["problem"]).inc()
        elif "rows" in facts:
            self.rows.labels(route).inc(facts["rows"])
        level = logging.ERROR if facts["status"] == 500 else logging.INFO
        if facts["status"] > 500:
            level = logging.WARNING
        self.log.log(level, "request", route=route, seconds=round(seconds, 4), **facts)
