"""Checks on a cluster before it is given work. Dask itself waits in silence for a task that cannot load."""

import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from pkgutil import resolve_name

from distributed import Client

from ebshrink import __version__
from ebshrink.core.request.errors import EbshrinkError
from ebshrink.tables.locations import Location

# Through the standard library, which any process can load. Reaching it imports our libraries too.
_VERSION = "ebshrink.cluster.readiness:__version__"


def check_cluster(client: Client, paths: Mapping[Location, str]) -> None:
    """Every process must have this version of ebshrink, and every worker must see the paths."""
    try:
        versions = {"the scheduler": client.run_on_scheduler(resolve_name, _VERSION)}
    except ImportError as error:
        versions = {"the scheduler": error}
    on_workers = client.run(resolve_name, _VERSION, on_error="return")
    versions |= {f"the worker {address}": found for address, found in on_workers.items()}
    for process, found in versions.items():
        # A worker that has just gone is no fault: Dask does without it.
        if found != __version__ and not isinstance(found, OSError):
            has = f"has ebshrink {found}" if isinstance(found, str) else f"cannot load ebshrink ({found})"
            raise EbshrinkError(f"{process} {has}. Install 'ebshrink[cluster]=={__version__}' there")
    for address, path in client.run(_first_unusable, list(paths), on_error="ignore").items():
        if path is not None:
            raise EbshrinkError(
                f"the worker {address} cannot use {paths[path]}. "
                "Workers need the same files at the same paths, with permission to read and write"
            )


def _first_unusable(paths: Sequence[Location]) -> Location | None:
    return next((path for path in paths if not _is_usable(path)), None)


def _is_usable(path: Location) -> bool:
    if not isinstance(path, Path):
        return path.is_reachable()
    return os.access(path, os.R_OK) and (not path.is_dir() or os.access(path, os.W_OK))
