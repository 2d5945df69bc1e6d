"""The public functions, computed by a service."""

import os
import random
from collections.abc import Iterable, Iterator, Mapping, Sequence
from time import monotonic, sleep
from typing import Any, Self

import httpx
import numpy as np

from ebshrink import results
from ebshrink.core.arrays import quietly
from ebshrink.core.errors import EbshrinkError, InputError
from ebshrink.core.families.registry import DEFAULT_FAMILY
from ebshrink.core.inputs import Table, finite_numbers, read_rows
from ebshrink.core.prior import PriorLike
from ebshrink.wire import ARROW, read_result, request_pieces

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


class Client:
    """The same calls, results and exceptions as the functions of `ebshrink`. Threads may share one.

    `api_key` defaults to EBSHRINK_API_KEY. `timeout` is the longest silence to wait through, in seconds.
    While the service says that it is busy, a call is sent again for up to `retry_for` seconds.
    Other keywords, such as `verify` or `transport`, go to `httpx.Client`.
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
        self._http.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def estimate(
        self,
        z: Any,
        s: Any,
        *,
        prior: PriorLike = DEFAULT_FAMILY,
        outputs: Iterable[str] | None = None,
        level: float = 0.95,
        threshold: float | None = None,
        quantiles: Sequence[float] | None = None,
        df: Any = None,
        parameter_intervals: bool = False,
    ) -> results.Estimate:
        """See `ebshrink.estimate`."""
        rows = read_rows(z, s, df)
        options = _options(prior, outputs, level, threshold, quantiles, parameter_intervals)
        fields, posterior = self._call("estimate", _columns(rows) | options)
        s = quietly(rows.widened)(fields["prior"].mode).s
        return results.Estimate(**fields, posterior=posterior, z=rows.z, s=s)

    def estimate_grouped(
        self,
        z: Any,
        s: Any,
        group: Any,
        *,
        prior: PriorLike = DEFAULT_FAMILY,
        groups: Sequence[results.GroupFit | Mapping[str, Any]] | None = None,
        outputs: Iterable[str] | None = None,
        level: float = 0.95,
        threshold: float | None = None,
        quantiles: Sequence[float] | None = None,
        df: Any = None,
        parameter_intervals: bool = False,
    ) -> results.GroupedEstimate:
        """See `ebshrink.estimate_grouped`."""
        request = _columns(read_rows(z, s, df)) | {"group": group, "groups": groups}
        options = _options(prior, outputs, level, threshold, quantiles, parameter_intervals)
        fields, posterior = self._call("estimate/grouped", request | options)
        return results.GroupedEstimate(**fields, posterior=posterior)

    def compare(
        self, z: Any, s: Any, *, priors: Sequence[PriorLike] | None = None, df: Any = None
    ) -> results.Comparison:
        """See `ebshrink.compare`."""
        fields, _ = self._call("compare", _columns(read_rows(z, s, df)) | {"priors": priors})
        return results.Comparison(**fields)

    def draws(
        self, z: Any, s: Any, *, count: int, seed: int = 0, prior: PriorLike = DEFAULT_FAMILY, df: Any = None
    ) -> results.Draws:
        """See `ebshrink.draws`."""
        request = _columns(read_rows(z, s, df)) | {"count": count, "seed": seed, "prior": prior}
        fields, columns = self._call("draws", request)
        return results.Draws(**fields | columns)

    def penalty(self, prior: PriorLike, s: float, u: Any) -> results.Penalty:
        """See `ebshrink.penalty`."""
        _, columns = self._call("penalty", {"prior": prior, "s": s, "u": finite_numbers(u, "u")})
        return results.Penalty(**columns)

    def density(self, prior: PriorLike, x: Any, *, approximate: bool = False) -> results.Density:
        """See `ebshrink.density`."""
        request = {"prior": prior, "x": finite_numbers(x, "x"), "approximate": bool(approximate)}
        fields, columns = self._call("priors/density", request)
        return results.Density(**fields | columns)

    def sample(self, prior: PriorLike, count: int, *, seed: int = 0) -> results.Samples:
        """See `ebshrink.sample`."""
        _, columns = self._call("priors/sample", {"prior": prior, "count": count, "seed": seed})
        return results.Samples(**columns)

    def priors(self) -> results.Catalogue:
        """See `ebshrink.priors`."""
        fields, _ = self._call("priors", None)
        return results.Catalogue(**fields)

    def _call(self, route: str, request: dict[str, Any] | None) -> tuple[dict[str, Any], dict[str, Any]]:
        pieces = [] if request is None else request_pieces(request)
        method = "POST" if pieces else "GET"
        headers = {"Content-Type": ARROW, "Content-Length": str(sum(map(len, pieces)))}
        give_up = monotonic() + self._retry_for
        while True:
            try:
                with self._http.stream(
                    method, f"v1/{route}", content=_chunks(pieces), headers=headers
                ) as response:
                    if response.is_success and response.headers.get("Content-Type") == ARROW:
                        return read_result(_whole_body(response))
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


def _columns(rows: Table) -> dict[str, Any]:
    """A column that was given as one number is sent as one."""
    others = {"s": rows.s, "df": rows.df}
    return {"z": rows.z} | {
        name: column[0] if len(column) and not column.strides[0] else column
        for name, column in others.items()
        if column is not None
    }


def _options(*values: Any) -> dict[str, Any]:
    names = ("prior", "outputs", "level", "threshold", "quantiles", "parameter_intervals")
    return dict(zip(names, values, strict=True))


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
    return InputError(detail.removeprefix(str(InputError("", *place))), *place)
