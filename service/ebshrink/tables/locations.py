"""What a name on the command line stands for: a path on a disk, or a `Url` that acts like one."""

import os
import re
import stat
from pathlib import Path
from typing import TYPE_CHECKING, TypeAlias, Union, cast
from urllib.parse import unquote

if TYPE_CHECKING:
    from ebshrink.tables.urls import Url

Location: TypeAlias = Union[Path, "Url"]

# fsspec puts caches in front, as in simplecache::https://…
_URL = re.compile(r"(?:\w+::)*(?P<scheme>[A-Za-z][\w+.-]+)://")


def locate(name: str) -> Location:
    if not (url := _URL.match(name)):
        return Path(name)
    if url["scheme"].lower() in ("file", "local"):
        return Path(unquote(re.sub(r"^([^/]*@)?(localhost(?=/))?", "", name[url.end() :])))
    from ebshrink.tables.urls import parse_url  # here, so that a run on a disk loads no file system

    return parse_url(name)


def is_url(name: str) -> bool:
    return bool(_URL.match(name))


def ends_in_slash(name: str) -> bool:
    return (name.partition("?")[0] if is_url(name) else name).endswith(("/", os.sep))


def move(source: Location, target: Location) -> None:
    """Within one file system, in place of any file of that name."""
    if isinstance(source, Path):
        source.replace(cast(Path, target))
    else:
        source.move(cast("Url", target))


def identity(path: Location) -> object:
    """The same for every name of one file, whether or not it exists yet. None for a pipe or a device."""
    if not isinstance(path, Path):
        return path.parts  # without the scheme and the options, as several can lead to one object
    try:
        return identity_of(path.stat())
    except OSError:
        return os.path.realpath(path)


def identity_of(status: os.stat_result) -> object:
    return (status.st_dev, status.st_ino) if stat.S_ISREG(status.st_mode) else None
