"""The failures of remote file systems, as one line that names the URL and holds none of its secrets."""

import errno
import io
import os
import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from typing import Any
from urllib.parse import unquote

import pyarrow as pa

from ebshrink.core.request.errors import InputError

_READ_BYTES = 2**28


@contextmanager
def reported(name: str, secrets: Sequence[str], unusable: tuple[type[Exception], ...] = ()) -> Iterator[None]:
    """Each backend has its own exceptions. All become `OSError`, but `unusable` ones fault the URL itself."""
    try:
        yield
    except MemoryError:
        raise
    except unusable as error:
        raise InputError(f"{name}: {_reason(error, secrets)}") from None
    except FileNotFoundError:
        raise FileNotFoundError(errno.ENOENT, os.strerror(errno.ENOENT), name) from None
    except Exception as error:
        raise OSError(None, _reason(error, secrets), name) from None


def _reason(error: Exception, secrets: Sequence[str]) -> str:
    if isinstance(error, NotImplementedError):
        return "this kind of URL cannot be used in that way"
    text = str(error) or type(error).__name__
    for secret in secrets:
        text = text.replace(secret, "…").replace(unquote(secret), "…")
    text = " ".join(re.sub(r"[\w+.-]+://\S*", "…", text).split())
    # S3 gives no reason when it refuses a look at an object.
    return f"access denied: check the credentials ({text})" if "ACCESS_DENIED" in text else text


class GuardedFile(io.RawIOBase):
    """One of Arrow's files, for Python's buffers to wrap. Every call is made inside `guard`."""

    def __init__(self, file: pa.NativeFile, guard: Callable[[], AbstractContextManager[None]]) -> None:
        self.file, self.guard = file, guard

    def readable(self) -> bool:
        return bool(self.file.readable())

    def writable(self) -> bool:
        return bool(self.file.writable())

    def seekable(self) -> bool:
        return bool(self.file.seekable())

    def tell(self) -> int:
        with self.guard():
            return int(self.file.tell())

    def seek(self, offset: int, whence: int = os.SEEK_SET) -> int:
        with self.guard():
            return int(self.file.seek(offset, whence))

    def readinto(self, buffer: Any) -> int:
        with self.guard():
            return int(self.file.readinto(buffer))

    def readall(self) -> bytes:
        """Python's own would make a request for every 8 kB."""
        with self.guard():
            return b"".join(iter(lambda: self.file.read_buffer(_READ_BYTES), b""))

    def write(self, data: Any) -> int:
        with self.guard():
            return int(self.file.write(bytes(data)))  # a copy, as Arrow may upload it after this returns

    def close(self) -> None:
        super().close()
        with self.guard():
            self.file.close()
