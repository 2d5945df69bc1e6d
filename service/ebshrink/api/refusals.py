"""ASGI middleware that answers every Problem, wherever it was raised."""

import asyncio
from contextlib import suppress

from starlette.datastructures import Headers
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect, Request
from starlette.responses import JSONResponse, Response
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from ebshrink.api.observation import note
from ebshrink.api.problems import MEDIA_TYPE, Problem

DISCARD_SECONDS = 1


def _response(problem: Problem, scope: Scope) -> Response:
    note(scope, problem=problem.code, **({"crash": problem.crash} if problem.crash else {}))
    return JSONResponse(problem.to_dict(), problem.status, problem.headers(), MEDIA_TYPE)


async def routing_problem(request: Request, error: HTTPException) -> Response:
    """An unknown path or a wrong method."""
    docs = f"{request.base_url.path}docs"
    problem = Problem(error.status_code, "no_route", f"{error.detail}; {docs} lists the routes")
    response = _response(problem, request.scope)
    response.headers.update(error.headers or {})
    return response


class Refusals:
    def __init__(self, app: ASGIApp) -> None:
        self.app = app

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        asked = received = answering = False

        async def tracked_receive() -> Message:
            nonlocal asked, received
            asked = True
            message = await receive()
            received = not message.get("more_body")
            return message

        async def tracked_send(message: Message) -> None:
            nonlocal answering
            answering = True
            await send(message)

        try:
            await self.app(scope, tracked_receive, tracked_send)
        except ClientDisconnect:
            note(scope, problem="disconnected")
        except Problem as problem:
            response = _response(problem, scope)
            if answering:
                # The server now drops the connection, so a part is never taken for the whole.
                return
            headers = Headers(scope=scope)
            if headers.get("connection", "").lower() == "close" and (asked or "expect" not in headers):
                # Closing on a caller who is still sending would reset the connection and lose the answer.
                with suppress(TimeoutError):
                    async with asyncio.timeout(DISCARD_SECONDS):
                        while not received:
                            await tracked_receive()
            await response(scope, receive, send)
