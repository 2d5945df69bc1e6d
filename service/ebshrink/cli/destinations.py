"""Output files that appear whole or not at all, and never in place of an input."""

import io
import os
import shutil
import stat
import sys
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import IO

import orjson

from ebshrink.core.request.errors import InputError
from ebshrink.tables.formats import FORMATS

# Standard input or standard output.
STANDARD = Path("-")


def format_of(path: Path) -> str:
    if not path.suffix:
        return "csv"
    for name, format in FORMATS.items():
        if path.name.lower().endswith(format.extensions):
            return name
    raise InputError(f"the extension of {path.name} names no format. Pass --format: {', '.join(FORMATS)}")


def refuse_overlap(read: Mapping[str, Path], written: Mapping[str, Path]) -> None:
    """No file may be written twice, or both read and written, by whatever link or redirection."""
    if list(written.values()).count(STANDARD) > 1:
        raise InputError("only one of the output, --summary and --report can go to standard output")
    roles = {_identity(path, sys.stdin): role for role, path in read.items()}
    for role, path in written.items():
        identity = _identity(path, sys.stdout)
        if identity is not None and identity in roles:
            raise InputError(f"{role} would overwrite {roles[identity]}: choose another file")
        roles[identity] = role


def _identity(path: Path, standard: IO[str]) -> object:
    """None for a pipe or a device, which cannot be overwritten."""
    try:
        status = os.fstat(standard.fileno()) if path == STANDARD else path.stat()
    except OSError:
        return None if path == STANDARD else os.path.realpath(path)
    return (status.st_dev, status.st_ino) if stat.S_ISREG(status.st_mode) else None


@contextmanager
def whole_file(path: Path) -> Iterator[IO[bytes]]:
    """A file that takes its name only if the block succeeds. Pipes and devices are written directly."""
    if path == STANDARD:
        stream: IO[bytes] = sys.stdout.buffer
        # Under PYTHONUNBUFFERED it is raw, and then takes part of a write without an error on a full disk.
        if isinstance(stream, io.RawIOBase):
            stream = os.fdopen(stream.fileno(), "wb", closefd=False)
        yield stream
        stream.flush()
        return
    if path.exists() and not path.is_file():
        with path.open("wb") as device:
            yield device
        return
    final = path.resolve()
    partial = final.with_name(f".ebshrink-{os.urandom(6).hex()}.partial")
    try:
        with partial.open("xb") as file:
            if final.exists():
                shutil.copymode(final, partial)
            yield file
        partial.replace(final)
    except OSError as error:
        if error.filename == str(partial):
            error.filename = str(path)
        raise
    finally:
        with suppress(OSError):  # on a read-only disk, not even "no such file" can be counted on
            partial.unlink()


def write_summary(summary: Mapping[str, object], sink: IO[bytes]) -> None:
    style = orjson.OPT_INDENT_2 | orjson.OPT_APPEND_NEWLINE | orjson.OPT_SERIALIZE_NUMPY
    sink.write(orjson.dumps(summary, option=style))
