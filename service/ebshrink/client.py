"""The public functions, computed by a service."""

import inspect
import os
import random
from collections.abc import Callable, Iterator
from time import monotonic, sleep
from typing import Any, Concatenate, ParamSpec, Self, TypeVar

import httpx
import numpy as np

from ebshrink import catalogue
from ebshrink.core.request.calls import checked, types_of
from ebshrink.core.request.declaration import declared
from ebshrink.core.request.errors import EbshrinkError, InputError
from ebshrink.core.request.remedies import Remedy
from ebshrink.estimation import counts, effects, experiments, joint, sampling
from ebshrink.wire import ARROW, read_result, request_pieces

P = ParamSpec("P")
T = TypeVar("T")

# httpx copies what is left of a chunk after each partial write, so long chunks are slow.
CHUNK_BYTES = 2**18
# Apart from the generator that the caller may have seeded.
_JITTER = random.SystemRandom()


class ServiceError(EbshrinkError):
    """The service gave no result, through no fault of the input. `status` is None if it gave no answer."""

    def __init__(self, message: str, status: int | None = None, code: str | None = None) -> None:
        super().__init__(message)
        self.status = status
        self.code = code


def _remote(function: Callable[P, T], route: str) -> Callable[Concatenate["Client", P], T]:
    """A method with the parameters and the result of this public function."""
    request_type, result_type = types_of(function)

    def method(self: "Client", /, *args: P.args, **kwargs: P.kwargs) -> T:
        request = checked(request_type(*args, **kwargs))
        answer = self._call(route, request, result_type)
        if "request" in result_type.__dataclass_fields__:
            answer["request"] = request
        result: T = result_type.from_dict(answer)
        return result

    own = inspect.signature(function)
    parameters = [inspect.signature(method).parameters["self"], *own.parameters.values()]
    vars(method)["__signature__"] = own.replace(parameters=parameters)
    method.__name__, method.__doc__ = function.__name__, function.__doc__
    return method


class Client:
    """The functions of `ebshrink`, computed by a service.

    Each function is a method here, with the same parameters, result and exceptions. If the service gives
    no result, through no fault of the input, a method raises `ebshrink.client.ServiceError`. Threads may
    share one client.

    Parameters
    ----------
    url : str, default 'http://127.0.0.1:8000'
        Where ``ebshrink serve`` listens.
    api_key : str, optional
        By default, the environment's EBSHRINK_API_KEY.
    timeout : float or None, default 330
        The longest silence to wait through, in seconds.
    retry_for : float, default 120
        While the service says that it is busy, a call is sent again for up to this many seconds.
    **http_options
        Passed to `httpx.Client`, such as `verify` or `transport`.

    Examples
    --------
    With a service running at `url`:

    >>> import ebshrink
    >>> with ebshrink.Client(url) as client:
    ...     result = client.estimate([5, 5], [1, 2], prior={"family": "normal", "sigma": 2})
    >>> result.posterior["mean"]
    array([4. , 2.5])
    """

    def __init__(
        self,
        url: str = "http://127.0.0.1:8000",
        *,
        api_key: str | None = None,
        timeout: float | None = 330,
        retry_for: float = 120,
        **http_options: Any,
    ) -> None:
        self._http = httpx.Client(base_url=url, timeout=timeout, **http_options)
        self._http.headers.update({"Accept": ARROW, "Accept-Encoding": "identity"})
        if key := api_key or os.environ.get("EBSHRINK_API_KEY"):
            # httpx would quote the key in its own error.
            if not (key.isascii() and key.strip().isprintable()):
                raise InputError("must be one line of printable ASCII", "api_key")
            self._http.headers["Authorization"] = f"Bearer {key.strip()}"
        self._retry_for = retry_for

    def close(self) -> None:
        """Close the connections, as the end of a ``with`` block does.

        Examples
        --------
        >>> import ebshrink
        >>> client = ebshrink.Client()
        >>> client.close()
        """
        self._http.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    estimate = _remote(effects.estimate, "estimate")
    estimate_grouped = _remote(effects.estimate_grouped, "estimate/grouped")
    estimate_joint = _remote(joint.estimate_joint, "estimate/joint")
    estimate_counts = _remote(counts.estimate_counts, "estimate/counts")
    estimate_arms = _remote(experiments.estimate_arms, "estimate/arms")
    plan = _remote(experiments.plan, "plan")
    compare = _remote(effects.compare, "compare")
    draws = _remote(sampling.draws, "draws")
    total = _remote(effects.total, "total")
    draws_counts = _remote(sampling.draws_counts, "draws/counts")
    draws_joint = _remote(sampling.draws_joint, "draws/joint")
    penalty = _remote(catalogue.penalty, "penalty")
    density = _remote(catalogue.density, "priors/density")
    sample = _remote(catalogue.sample, "priors/sample")
    priors = _remote(catalogue.priors, "priors")

    def _call(self, route: str, request: object, result_type: type) -> dict[str, Any]:
        pieces = request_pieces(request) if declared(type(request)) else []
        method = "POST" if pieces else "GET"
        headers = {"Content-Type": ARROW, "Content-Length": str(sum(map(len, pieces)))}
        give_up = monotonic() + self._retry_for
        while True:
            try:
                with self._http.stream(
                    method, f"v1/{route}", content=_chunks(pieces), headers=headers
                ) as response:
                    if response.is_success and response.headers.get("Content-Type") == ARROW:
                        return read_result(_whole_body(response), result_type)
                    response.read()
            except httpx.HTTPError as error:
                raise ServiceError(f"no answer from the service: {error!r}") from error
            wait = response.headers.get("Retry-After", "")
            if (
                response.status_code not in (429, 503)
                or not wait.isdecimal()
                or monotonic() + int(wait) > give_up
            ):
                raise _error(response)
            # Callers who were turned away together should not come back together.
            sleep(int(wait) + _JITTER.uniform(0, 0.5))


def _chunks(pieces: list[Any]) -> Iterator[bytes]:
    for piece in pieces:
        for start in range(0, len(piece), CHUNK_BYTES):
            yield bytes(memoryview(piece)[start : start + CHUNK_BYTES])


def _whole_body(response: httpx.Response) -> memoryview:
    """The body in writable memory, which the result's columns share."""
    if "Content-Length" not in response.headers or "Content-Encoding" in response.headers:
        return memoryview(bytearray(response.read()))
    body, filled = np.empty(int(response.headers["Content-Length"]), np.uint8).data, 0
    for chunk in response.iter_bytes():
        body[filled : filled + len(chunk)] = chunk
        filled += len(chunk)
    return body[:filled]


def _error(response: httpx.Response) -> EbshrinkError:
    status = response.status_code
    try:
        problem = response.json()
        detail, code = problem["detail"], problem["code"]
    except (ValueError, KeyError, TypeError):
        return ServiceError(
            f"HTTP {status} {response.reason_phrase}, and not from an ebshrink service", status
        )
    if status not in (413, 422):
        return ServiceError(detail, status, code)
    place = problem.get("field"), problem.get("row")
    reason = problem.get("cause", detail).removeprefix(InputError("", *place).cause)
    return InputError(reason, *place, [Remedy(**each) for each in problem.get("remedies", ())])
