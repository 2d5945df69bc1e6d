"""Output files that appear whole or not at all, and never in place of an input."""

import os
import shutil
import stat
import sys
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from itertools import combinations
from pathlib import Path
from typing import IO, Any

import orjson

from ebshrink.core.errors import InputError
from ebshrink.tables.formats import FORMATS


def format_of(path: Path | None) -> str:
    if path is None or not path.suffix:
        return "csv"
    for name, format in FORMATS.items():
        if path.name.lower().endswith(format.extensions):
            return name
    raise InputError(f"the extension of {path.name} names no format. Pass --format: {', '.join(FORMATS)}")


def refuse_overlap(read: Mapping[str, Path | IO[bytes]], written: Mapping[str, Path | IO[bytes]]) -> None:
    """No file may be written twice, or both read and written, by whatever link or redirection."""
    identities = {role: _identity(file) for role, file in {**read, **written}.items()}
    for first, second in combinations(identities, 2):
        if second in written and identities[first] is not None and identities[first] == identities[second]:
            raise InputError(f"{second} would overwrite {first}: choose another file")


def _identity(file: Path | IO[bytes]) -> object:
    """None for a pipe or a device, which cannot be overwritten."""
    try:
        status = file.stat() if isinstance(file, Path) else os.fstat(file.fileno())
    except OSError:
        return os.path.realpath(file) if isinstance(file, Path) else None
    return (status.st_dev, status.st_ino) if stat.S_ISREG(status.st_mode) else None


@contextmanager
def whole_file(destination: Path | IO[bytes]) -> Iterator[IO[bytes]]:
    """A file that takes its name only if the block succeeds. Pipes and devices are written directly."""
    if not isinstance(destination, Path):
        yield destination
        destination.flush()
        return
    if destination.exists() and not destination.is_file():
        with destination.open("wb") as device:
            yield device
        return
    final = destination.resolve()
    partial = final.with_name(f".ebshrink-{os.urandom(6).hex()}.partial")
    try:
        with partial.open("xb") as file:
            if final.exists():
                shutil.copymode(final, partial)
            yield file
        partial.replace(final)
    except OSError as error:
        if error.filename == str(partial):
            error.filename = str(destination)
        raise
    finally:
        partial.unlink(missing_ok=True)


def path_or_stdout(path: Path | None) -> Path | IO[bytes]:
    return sys.stdout.buffer if path is None or str(path) == "-" else path


def write_summary(summary: Mapping[str, Any], sink: IO[bytes]) -> None:
    style = orjson.OPT_INDENT_2 | orjson.OPT_APPEND_NEWLINE | orjson.OPT_SERIALIZE_NUMPY
    sink.write(orjson.dumps(summary, option=style))
