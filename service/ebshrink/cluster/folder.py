"""An output folder that is either finished or plainly not, and loses no file that a run did not write."""

import os
import re
import shutil
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from pathlib import Path

import orjson

from ebshrink.core.request.errors import InputError
from ebshrink.tables.formats import FORMATS
from ebshrink.tables.inputs import InputFile
from ebshrink.tables.locations import Location, identity, move
from ebshrink.tables.metadata import FINISHED, summary_json

# Like `FINISHED`, it lists the parts that are ours. It is no Parquet, so every reader of the folder fails.
UNFINISHED = "UNFINISHED.parquet"

_PART = re.compile(r"part-\d+\.parquet")
_STAGING = re.compile(r"\.ebshrink-[0-9a-f]{12}\.parts")
_STEPS_AT_ONCE = 8


def part_names(count: int) -> list[str]:
    return [f"part-{index:0{max(5, len(str(count)))}}.parquet" for index in range(count)]


def staged_part(staging: Location, name: str) -> Location:
    """Until it is published, a part has no name that a search for Parquet files would find."""
    return staging / Path(name).stem


@contextmanager
def staging_in(folder: Location, inputs: Sequence[InputFile]) -> Iterator[Location]:
    """A hidden folder for the workers to write in. Unless `publish` is called, nothing else changes."""
    is_new = not folder.is_dir()
    folder.mkdir(parents=True, exist_ok=True)
    ours = {identity(folder / name) for name in _earlier_parts(folder)}
    for file in inputs:
        if identity(file.path) in ours:
            raise InputError(f"the output would overwrite the input {file.name}: choose another folder")
    for path in folder.iterdir():
        if _STAGING.fullmatch(path.name):  # of a run that was killed
            _remove(path)
    staging = folder.absolute() / _staging_name()
    staging.mkdir()
    try:
        yield staging
    finally:
        with suppress(OSError):
            _remove(staging)
            if is_new:
                folder.rmdir()


def _staging_name() -> str:
    return f".ebshrink-{os.urandom(6).hex()}.parts"


def _remove(staging: Location) -> None:
    if isinstance(staging, Path):
        # Renamed first, so that a worker that is still running can add nothing.
        shutil.rmtree(staging.rename(staging.with_name(_staging_name())))
    else:
        staging.rmtree()


def publish(staging: Location, names: Sequence[str], rows: int, summary: Mapping[str, object]) -> None:
    """Replaces the earlier parts. If this is cut short, the folder is unreadable until the next run."""
    folder = staging.parent
    earlier = _earlier_parts(folder)
    _for_each(names, lambda name: staged_part(staging, name).stat())
    _write_listing(staging, UNFINISHED, {"ebshrink_parts": sorted({*earlier, *names})})
    (folder / FINISHED).unlink(missing_ok=True)
    _for_each(earlier, lambda name: (folder / name).unlink(missing_ok=True))
    _for_each(names, lambda name: move(staged_part(staging, name), folder / name))
    _write_listing(staging, UNFINISHED, {"ebshrink_parts": names, "rows": rows, "summary": summary})
    move(folder / UNFINISHED, folder / FINISHED)


def _for_each(names: Iterable[str], step: Callable[[str], object]) -> None:
    """Several at a time, as on an object store each is a request, and a move is a copy."""
    with ThreadPoolExecutor(_STEPS_AT_ONCE) as pool:
        list(pool.map(step, names))


def _write_listing(staging: Location, name: str, listing: dict[str, object]) -> None:
    (staging / "listing").write_bytes(summary_json(listing) + b"\n")
    move(staging / "listing", staging.parent / name)


def _earlier_parts(folder: Location) -> set[str]:
    """What earlier runs wrote here. Anyone else's Parquet would be read as part of the result."""
    listings = {name: _listed_parts(folder / name) for name in (FINISHED, UNFINISHED)}
    parts = {part for listing in listings.values() for part in listing or ()}
    for name in sorted(path.name for path in folder.iterdir()):
        is_in_the_way = name in listings or name.lower().endswith(FORMATS["parquet"].extensions)
        if is_in_the_way and name not in parts and listings.get(name) is None:
            raise InputError(f"{folder / name} was not written by ebshrink: choose another output folder")
    return parts


def _listed_parts(path: Location) -> list[str] | None:
    try:
        return [name for name in orjson.loads(path.read_bytes())["ebshrink_parts"] if _PART.fullmatch(name)]
    except (FileNotFoundError, ValueError, LookupError, TypeError):
        return None
