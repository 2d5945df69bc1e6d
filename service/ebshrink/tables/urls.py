"""A file or folder on one of Arrow's or fsspec's file systems, with the methods of `Path` that we use."""

import errno
import glob
import io
import os
import posixpath
import re
from collections.abc import Iterator
from contextlib import AbstractContextManager, suppress
from dataclasses import dataclass, field, replace
from fnmatch import fnmatchcase
from pathlib import PurePosixPath
from typing import Literal, NamedTuple, Self, overload
from urllib.parse import quote

import pyarrow.fs as pafs

from ebshrink.core.request.errors import InputError
from ebshrink.tables.url_errors import GuardedFile, reported

# These need no other package. Every other scheme is fsspec's.
_ARROW_SCHEMES = ("s3", "gs", "gcs", "abfs", "abfss", "hdfs", "viewfs")
_PARTS = re.compile(
    r"(?P<scheme>[^:]+)://((?P<user>[^/?]*)@)?(?P<host>[^/?]*)(?P<path>[^?]*)(?P<query>.*)", re.DOTALL
)
# A password with a bare /, ? or :: would be taken for the host and the path, and shown.
_UNCLEAR_PASSWORD = re.compile(r"://[^/?]*:[^/?]*[/?].*@|^[^/]*@", re.DOTALL)
# Each read is a request.
_BUFFER_BYTES = 2**20


class Status(NamedTuple):
    type: pafs.FileType
    st_size: int


@dataclass(frozen=True, repr=False)
class Url:
    """`path` and `query` are the file system's own. As text, it has no user, password or query."""

    filesystem: pafs.FileSystem = field(compare=False)
    origin: str
    path: str
    query: str = ""
    secrets: tuple[str, ...] = ()
    # What holds it, as the x.zip of zip://a.csv::x.zip.
    archive: str | None = None
    # From the listing that found it, which saves a request for each file.
    listed: Status | None = field(default=None, compare=False)

    def __repr__(self) -> str:
        return self.origin + self._public_path + ("" if self.archive is None else f"::{self._public_archive}")

    @property
    def _public_path(self) -> str:
        return re.sub(r"^\w+://([^/]*@)?", "", self.path)  # HTTP's paths are whole URLs

    @property
    def _public_archive(self) -> str:
        return re.sub(r"(?<=://)[^/?]*@|\?.*", "", self.archive or "")

    @property
    def parts(self) -> tuple[str, ...]:
        place = f"{self._public_archive}/{self.origin.partition('://')[2]}/{self._public_path}"
        return tuple(posixpath.normpath(place.lstrip("/")).split("/"))

    @property
    def name(self) -> str:
        return posixpath.basename(self._public_path)

    @property
    def suffix(self) -> str:
        return PurePosixPath(self.name).suffix

    @property
    def parent(self) -> Self:
        return replace(self, path=posixpath.dirname(self.path), listed=None)

    def __truediv__(self, name: str) -> Self:
        return replace(self, path=posixpath.join(self.path, name), listed=None)

    def with_name(self, name: str) -> Self:
        return self.parent / name

    def absolute(self) -> Self:
        return self

    resolve = absolute

    def _reported(self) -> AbstractContextManager[None]:
        return reported(str(self), self.secrets)

    def _status(self) -> Status:
        if self.listed:
            return self.listed
        with self._reported():
            found = self.filesystem.get_file_info(self.path + self.query)
        return Status(found.type, found.size or 0)

    def stat(self) -> Status:
        if (status := self._status()).type == pafs.FileType.NotFound:
            raise FileNotFoundError(errno.ENOENT, os.strerror(errno.ENOENT), str(self))
        return status

    def exists(self) -> bool:
        return bool(self._status().type != pafs.FileType.NotFound)

    def is_file(self) -> bool:
        return bool(self._status().type == pafs.FileType.File)

    def is_dir(self) -> bool:
        return bool(self._status().type == pafs.FileType.Directory)

    def is_reachable(self) -> bool:
        """From this process, whichever one listed it."""
        with suppress(OSError):
            return replace(self, listed=None).exists()
        return False

    def iterdir(self) -> list[Self]:
        with self._reported():
            found = self.filesystem.get_file_info(pafs.FileSelector(self.path))
        return [replace(self, path=it.path.rstrip("/"), listed=Status(it.type, it.size or 0)) for it in found]

    @property
    def has_wildcards(self) -> bool:
        return glob.escape(self.path) != self.path

    def matches(self) -> Iterator[Self]:
        """As `glob.iglob` with `recursive`, which Arrow lacks."""
        if self.has_wildcards:
            for folder in self.parent.matches():
                yield from folder._matching(self.name) if folder.is_dir() else ()
        elif self.exists():
            yield self

    def _matching(self, pattern: str) -> Iterator[Self]:
        if pattern == "**":
            yield self
        for each in self.iterdir():
            if fnmatchcase(each.name, pattern) and (pattern.startswith(".") or not each.name.startswith(".")):
                yield from each._matching(pattern) if pattern == "**" and each.is_dir() else [each]

    @overload
    def open(self, mode: Literal["rb"]) -> io.BufferedReader: ...
    @overload
    def open(self, mode: Literal["wb", "xb"]) -> io.BufferedWriter: ...
    def open(self, mode: str) -> io.BufferedReader | io.BufferedWriter:
        """Closing publishes what was written, even after a failure. So write under another name first."""
        with self._reported():
            if mode == "rb":
                file = self.filesystem.open_input_file(self.path + self.query)
                return io.BufferedReader(GuardedFile(file, self._reported), _BUFFER_BYTES)
            file = self.filesystem.open_output_stream(self.path + self.query, compression=None)
            return io.BufferedWriter(GuardedFile(file, self._reported), _BUFFER_BYTES)

    def read_bytes(self) -> bytes:
        with self.open("rb") as file:
            return file.read()

    def write_bytes(self, data: bytes) -> None:
        with self.open("wb") as file:
            file.write(data)

    def unlink(self, missing_ok: bool = False) -> None:
        with suppress(*[FileNotFoundError] * missing_ok), self._reported():
            self.filesystem.delete_file(self.path + self.query)

    def mkdir(self, parents: bool = False, exist_ok: bool = True) -> None:
        with self._reported():
            self.filesystem.create_dir(self.path, recursive=parents)

    def rmtree(self) -> None:
        with self._reported():
            self.filesystem.delete_dir(self.path)

    def rmdir(self) -> None:
        if not self.iterdir():
            self.rmtree()

    def move(self, target: Self) -> None:
        """On an object store, a copy within the server and then a deletion."""
        with target._reported():
            self.filesystem.move(self.path + self.query, target.path + target.query)


def parse_url(name: str) -> Url:
    """It may ask the store for a bucket's region, or log in."""
    links = re.split(r"::(?![\da-f:]*\])", name)  # but not inside an IPv6 address
    urls = [url for link in links if (url := _PARTS.fullmatch(link))]
    url, scheme = urls[0], urls[0]["scheme"].lower()
    if any(_UNCLEAR_PASSWORD.search(link) for link in links):
        raise InputError(f"{scheme}://…: in a URL's password, write / ? : @ as %2F %3F %3A %40")
    if "::" in name.partition("?")[2]:  # fsspec would take the rest for a file's name
        raise InputError(f"{scheme}://…: in a URL's query, write : as %3A")
    if name.partition("://")[0].lower() in _ARROW_SCHEMES and (whole := _PARTS.fullmatch(name)):
        links, url, urls = [name], whole, [whole]  # a key may hold ::, as in BCR::ABL1.csv
    secrets = tuple(filter(None, (it for each in urls for it in (_password(each), each["query"][1:]))))
    shown = f"{scheme}://{url['host']}{url['path']}"
    if scheme in _ARROW_SCHEMES and len(links) == 1:
        # A key is taken as it is typed, as by the stores' own tools. Arrow would decode it.
        uri = scheme + name[url.end("scheme") : url.start("path")] + quote(url["path"]) + url["query"]
        with reported(shown, secrets, unusable=(ValueError,)):
            filesystem, path = pafs.FileSystem.from_uri(uri)
        if not path:  # Arrow would search every bucket
            raise InputError(f"{shown} names no bucket or folder")
        query = ""
    else:
        import fsspec

        with reported(shown, secrets, unusable=(ValueError, ImportError)):
            backend, path = fsspec.url_to_fs(name)
        filesystem = pafs.PyFileSystem(pafs.FSSpecHandler(backend))
        path, mark, query = path.partition("?")
        query = mark + query
    archive = "::".join(links[links.index(url[0]) + 1 :]) or None
    found = Url(filesystem, f"{scheme}://", path, query, secrets, archive)
    # A bucket is the start of the path, and a server is not.
    if found._public_path.lstrip("/").startswith(url["host"]):
        return found
    return replace(found, origin=f"{scheme}://{url['host']}" + "/" * (not path.startswith("/")))


def _password(url: re.Match[str]) -> str:
    """Or a token that stands alone."""
    return (url["user"] or "").split(":", 1)[-1]
