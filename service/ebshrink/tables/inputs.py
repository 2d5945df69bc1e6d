"""The files that names, patterns and folders stand for."""

import glob
import os
import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from urllib.parse import unquote

from ebshrink.core.request.errors import InputError
from ebshrink.tables.errors import TableError
from ebshrink.tables.limits import TableTooLargeError
from ebshrink.tables.locations import Location, identity, is_url, locate

# What follows the dot of `dose_0.5` is no extension.
_EXTENSIONS = re.compile(r"(?<=.)(\.[a-z][a-z0-9]*)?(\.b?gz)?$", re.IGNORECASE)


@dataclass(frozen=True)
class InputFile:
    """`name` is as the user knows it. `keys` are the columns that folders such as chrom=1 stand for.

    Among files that are pooled, `label` is its short name.
    """

    name: str
    path: Location
    size: int
    keys: dict[str, str]
    label: str | None = None

    @contextmanager
    def blamed(self) -> Iterator[None]:
        try:
            yield
        except TableTooLargeError as error:
            raise TableTooLargeError(f"{self.name}: {error}", error.field) from None
        except InputError as error:
            if error.field and error.row is None:  # an option, which leads the message
                raise TableError(
                    f"in {self.name}, {error.reason}", error.field, None, error.remedies
                ) from None
            raise TableError(f"{self.name}: {error.cause}", remedies=error.remedies) from None
        except OSError as error:
            reason = os.strerror(error.errno) if error.errno else error.strerror or str(error)
            raise OSError(error.errno, reason, self.name) from None


def find_files(inputs: Sequence[str]) -> list[InputFile]:
    """In the order given. The matches of a pattern or folder are sorted, with part-2 before part-10."""
    files: dict[object, InputFile] = {}
    for given in inputs:
        if given == "-":
            raise InputError("-: with several inputs or on Dask, each must be a file or a URL")
        place = locate(given)
        given = str(place) if is_url(given) else given
        matches = sorted(_matches(given, place), key=lambda match: _natural_order(str(match)))
        if not matches:
            raise InputError(f"{given}: no file matches")
        for match in matches:
            name, path = given if match is place else str(match), match.absolute()
            status = path.stat()
            if not path.is_file():
                raise InputError(f"{name}: with several inputs or on Dask, an input cannot be a pipe")
            if other := files.get(own := identity(path)):
                raise InputError(f"{name} and {other.name} are the same file, whose rows would count twice")
            folders = (folder.partition("=") for folder in match.parent.parts)
            keys = {key: unquote(value) for key, equals, value in folders if key and equals}
            files[own] = InputFile(name, path, status.st_size, keys)
    shared = set.intersection(*(set(file.keys) for file in files.values()))
    return [
        replace(file, keys={key: file.keys[key] for key in file.keys if key in shared})
        for file in files.values()
    ]


def labelled(files: Sequence[InputFile]) -> list[InputFile]:
    """By their names without extensions. Where those repeat, by the parts of their paths that differ."""
    paths = [Path(os.path.normpath(Path(*file.path.parts))).parts for file in files]
    bare = [(*path[:-1], _EXTENSIONS.sub("", path[-1], count=1)) for path in paths]
    for choice in ([path[-1:] for path in bare], _differing(bare), _differing(paths)):
        if len(set(choice)) == len(files):
            # A name on a disk need not be Unicode.
            labels = (os.fsencode("/".join(parts)).decode(errors="backslashreplace") for parts in choice)
            return [replace(file, label=label) for file, label in zip(files, labels, strict=True)]
    raise InputError("two of the files have the same name: rename one")


def _differing(paths: list[tuple[str, ...]]) -> list[tuple[str, ...]]:
    """Without the parts that all of them start or end with."""
    for end, rest in ((0, slice(1, None)), (-1, slice(-1))):
        while min(map(len, paths)) > 1 and len({path[end] for path in paths}) == 1:
            paths = [path[rest] for path in paths]
    return paths


def is_pattern(place: Location) -> bool:
    """A name that exists is no pattern, whatever brackets it holds."""
    if isinstance(place, Path):
        return glob.escape(str(place)) != str(place) and not os.path.lexists(place)
    return place.has_wildcards and not place.exists()


def _matches(given: str, place: Location) -> Iterator[Location]:
    found: Iterable[Location]
    if is_name := not is_pattern(place):
        found = [place]
    elif isinstance(place, Path):
        found = map(Path, glob.iglob(given, recursive=True))  # noqa: PTH207
    else:
        found = place.matches()
    for match in found:
        if match.is_dir():
            if "**" not in given:
                yield from _folder(match)
        elif is_name or not match.name.startswith("_") or place.name.startswith("_"):
            yield match


def _folder(folder: Location) -> Iterator[Location]:
    """Names that start with . or _ are the notes that writers of such folders leave, such as _SUCCESS."""
    for path in folder.iterdir():
        if not path.name.startswith((".", "_")):
            yield from _folder(path) if path.is_dir() else [path]


def _natural_order(name: str) -> list[str | int]:
    return [int(part) if index % 2 else part for index, part in enumerate(re.split(r"([0-9]+)", name))]
