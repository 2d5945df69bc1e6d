"""Running the service on uvicorn."""

import math
from typing import Any

import uvicorn
from pydantic import ValidationError

from ebshrink.api.app import create_app
from ebshrink.api.observation import log_libraries_as_json
from ebshrink.api.settings import MIB, Settings
from ebshrink.core.request.errors import InputError

# Longer than the minute for which load balancers commonly keep an idle connection.
KEEP_ALIVE_SECONDS = 75


def serve(**given: Any) -> None:
    """Serve until SIGTERM or Ctrl-C. Settings that are not given, or None, come from the environment."""
    try:
        settings = Settings(**{name: value for name, value in given.items() if value is not None})
    except ValidationError as errors:
        error = errors.errors()[0]
        name = str(error["loc"][0])
        raise InputError(
            error["msg"], name if given.get(name) is not None else f"EBSHRINK_{name.upper()}"
        ) from None
    log_libraries_as_json(settings.log_level)
    bytes(30 * MIB)  # As core.parallel.keep_freed_memory does, for the chunks that pass through.
    uvicorn.run(
        create_app(settings),
        host=settings.host,
        port=settings.port,
        # One HTTP process, whatever WEB_CONCURRENCY says: it owns the queue, the budget and the metrics.
        workers=1,
        # httptools loses the body of a request that offers an upgrade to HTTP/2, as Java's client does.
        http="h11",
        ws="none",
        lifespan="on",
        log_config=None,
        access_log=False,
        server_header=False,
        timeout_keep_alive=KEEP_ALIVE_SECONDS,
        timeout_graceful_shutdown=math.ceil(settings.deadline) + 1,
    )


if __name__ == "__main__":
    serve()
