"""Output files that appear whole or not at all, and never in place of an input."""

import errno
import io
import os
import shutil
import sys
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import IO

import orjson

from ebshrink.core.request.errors import InputError
from ebshrink.tables.formats import FORMATS
from ebshrink.tables.locations import Location, identity, identity_of, locate, move

# Standard input or standard output.
STANDARD = Path("-")


def format_of(path: Location) -> str:
    if not path.suffix:
        return "csv"
    for name, format in FORMATS.items():
        if path.name.lower().endswith(format.extensions):
            return name
    raise InputError(f"the extension of {path.name} names no format. Pass --format: {', '.join(FORMATS)}")


def refuse_overlap(read: Mapping[str, Location], written: Mapping[str, Location]) -> None:
    """No file may be written twice, or both read and written, by whatever link or redirection."""
    if list(written.values()).count(STANDARD) > 1:
        raise InputError("only one of the output, --summary and --report can go to standard output")
    roles = {_identity(path, sys.stdin): role for role, path in read.items()}
    for role, path in written.items():
        own = _identity(path, sys.stdout)
        if own is not None and own in roles:
            raise InputError(f"{role} would overwrite {roles[own]}: choose another file")
        roles[own] = role


def _identity(path: Location, standard: IO[str]) -> object:
    """None for a pipe or a device, which cannot be overwritten."""
    if not isinstance(path, Path) and path.archive:
        return _identity(locate(path.archive), standard)
    if path != STANDARD:
        return identity(path)
    try:
        return identity_of(os.fstat(standard.fileno()))
    except OSError:
        return None


@contextmanager
def whole_file(path: Location) -> Iterator[IO[bytes]]:
    """A file that takes its name only if the block succeeds. Pipes and devices are written directly."""
    if path == STANDARD:
        stream: IO[bytes] = sys.stdout.buffer
        # Under PYTHONUNBUFFERED it is raw, and then takes part of a write without an error on a full disk.
        if isinstance(stream, io.RawIOBase):
            stream = os.fdopen(stream.fileno(), "wb", closefd=False)
        yield stream
        finish([stream])
        return
    if path.is_dir():
        raise IsADirectoryError(errno.EISDIR, os.strerror(errno.EISDIR), str(path))
    if path.exists() and not path.is_file():
        with path.open("wb") as device:
            yield device
        return
    final = path.resolve()
    partial = final.with_name(f".ebshrink-{os.urandom(6).hex()}.partial")
    try:
        with partial.open("xb") as file:
            if isinstance(final, Path) and final.exists():
                shutil.copymode(final, final.with_name(partial.name))
            yield file
        move(partial, final)
    except OSError as error:
        if error.filename == str(partial):
            error.filename = str(path)
        raise
    finally:
        with suppress(OSError):  # on a read-only disk, not even "no such file" can be counted on
            partial.unlink()


def finish(sinks: Iterable[IO[bytes]]) -> None:
    """A full disk must fail before any file takes its name. So must an upload, which ends only on closing."""
    for sink in sinks:
        if sink is sys.stdout.buffer:
            sink.flush()
        else:
            sink.close()


def write_summary(summary: Mapping[str, object], sink: IO[bytes]) -> None:
    style = orjson.OPT_INDENT_2 | orjson.OPT_APPEND_NEWLINE | orjson.OPT_SERIALIZE_NUMPY
    sink.write(orjson.dumps(summary, option=style))
