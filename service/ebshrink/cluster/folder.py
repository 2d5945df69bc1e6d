"""An output folder that is either finished or plainly not, and loses no file that a run did not write."""

import os
import re
import shutil
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path

import orjson

from ebshrink.core.request.errors import InputError
from ebshrink.tables.formats import FORMATS
from ebshrink.tables.inputs import InputFile

# Both list the parts that are ours. The second is no Parquet, so that every reader of the folder fails.
FINISHED = "_SUCCESS"
UNFINISHED = "UNFINISHED.parquet"

_PART = re.compile(r"part-\d+\.parquet")
_STAGING = re.compile(r"\.ebshrink-[0-9a-f]{12}\.parts")


def part_names(count: int) -> list[str]:
    return [f"part-{index:0{max(5, len(str(count)))}}.parquet" for index in range(count)]


def staged_part(staging: Path, name: str) -> Path:
    """Until it is published, a part has no name that a search for Parquet files would find."""
    return staging / Path(name).stem


@contextmanager
def staging_in(folder: Path, inputs: Sequence[InputFile]) -> Iterator[Path]:
    """A hidden folder for the workers to write in. Unless `publish` is called, nothing else changes."""
    is_new = not folder.is_dir()
    folder.mkdir(parents=True, exist_ok=True)
    ours = {folder.resolve() / name for name in _earlier_parts(folder)}
    for file in inputs:
        if file.path.resolve() in ours:
            raise InputError(f"the output would overwrite the input {file.name}: choose another folder")
    for path in folder.iterdir():
        if _STAGING.fullmatch(path.name):  # of a run that was killed
            shutil.rmtree(path)
    staging = folder.absolute() / f".ebshrink-{os.urandom(6).hex()}.parts"
    staging.mkdir()
    try:
        yield staging
    finally:
        # Renamed first, so that a worker that is still running can add nothing.
        with suppress(OSError):
            shutil.rmtree(staging.rename(staging.with_name(f".ebshrink-{os.urandom(6).hex()}.parts")))
            if is_new:
                folder.rmdir()


def publish(staging: Path, names: Sequence[str], rows: int) -> None:
    """Replaces the earlier parts. If this is cut short, the folder is unreadable until the next run."""
    folder = staging.parent
    earlier = _earlier_parts(folder)
    for name in names:
        staged_part(staging, name).stat()
    _write_listing(staging, UNFINISHED, {"ebshrink_parts": sorted({*earlier, *names})})
    (folder / FINISHED).unlink(missing_ok=True)
    for name in earlier:
        (folder / name).unlink(missing_ok=True)
    for name in names:
        staged_part(staging, name).rename(folder / name)
    _write_listing(staging, UNFINISHED, {"ebshrink_parts": names, "rows": rows})
    (folder / UNFINISHED).rename(folder / FINISHED)


def _write_listing(staging: Path, name: str, listing: dict[str, object]) -> None:
    (staging / "listing").write_bytes(orjson.dumps(listing, option=orjson.OPT_APPEND_NEWLINE))
    (staging / "listing").replace(staging.parent / name)


def _earlier_parts(folder: Path) -> set[str]:
    """What earlier runs wrote here. Anyone else's Parquet would be read as part of the result."""
    listings = {name: _listed_parts(folder / name) for name in (FINISHED, UNFINISHED)}
    parts = {part for listing in listings.values() for part in listing or ()}
    for name in sorted(path.name for path in folder.iterdir()):
        is_in_the_way = name in listings or name.lower().endswith(FORMATS["parquet"].extensions)
        if is_in_the_way and name not in parts and listings.get(name) is None:
            raise InputError(f"{folder / name} was not written by ebshrink: choose another output folder")
    return parts


def _listed_parts(path: Path) -> list[str] | None:
    try:
        return [name for name in orjson.loads(path.read_bytes())["ebshrink_parts"] if _PART.fullmatch(name)]
    except (FileNotFoundError, ValueError, LookupError, TypeError):
        return None
