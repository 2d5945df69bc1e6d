"""From a file's bytes to UTF-8."""

import codecs

from bs4.dammit import UnicodeDammit

from ebshrink.core.errors import quoted
from ebshrink.core.notices import Notice
from ebshrink.tables.errors import TableError

# Python's other codecs, such as punycode, are not encodings of files.
_FAMILIES = ("ascii", "big5", "cp", "euc", "gb", "iso", "koi8", "mac", "shift", "utf-8", "utf-16", "utf-32")
_ANY_BYTES = "latin_1"


def decode(data: bytes, encoding: str | None = None) -> tuple[bytes, list[Notice]]:
    """The text as UTF-8, with a warning if its encoding had to be assumed."""
    expected = [_codec(encoding)] if encoding else ["utf-8", "windows-1252"]
    decoded = UnicodeDammit(data, user_encodings=[*expected, _ANY_BYTES])
    text = decoded.unicode_markup or ""
    if "\0" in text:
        raise TableError(
            "the file is binary, and is not Parquet, Arrow, xlsx or gzipped text. "
            "If it is UTF-16 without a byte-order mark, pass --encoding utf-16-le"
        )
    if decoded.original_encoding == _ANY_BYTES:
        raise TableError(
            f"the file is not text in {' or '.join(expected)}. Name its encoding with --encoding"
        )
    warnings = []
    if decoded.original_encoding == "windows-1252":
        message = "The file is not UTF-8 and was read as Windows-1252. If names look wrong, pass --encoding."
        warnings.append(Notice("assumed_encoding", message))
    return text.encode(), warnings


def _codec(encoding: str) -> str:
    try:
        name = codecs.lookup(encoding).name
    except (LookupError, ValueError):
        name = ""
    if not name.startswith(_FAMILIES):
        raise TableError(f"--encoding: {quoted(encoding)} is not a known encoding, such as utf-8 or cp1250")
    return name
