"""From a file's bytes to UTF-8."""

import codecs
from contextlib import suppress

from ebshrink.core.request.errors import quoted
from ebshrink.core.request.notices import Notice, advised
from ebshrink.core.request.remedies import remedy
from ebshrink.tables.errors import TableError, curable


def decode(data: bytes, encoding: str | None = None) -> tuple[bytes, list[Notice]]:
    """The text as UTF-8, with a warning if its encoding had to be assumed."""
    # ftfy takes six seconds a gigabyte to find this out.
    with suppress(UnicodeDecodeError):
        if not encoding and (data.isascii() or data.decode()):
            return data.removeprefix(codecs.BOM_UTF8), []
    from ftfy import guess_bytes

    try:
        # The slow codecs of domain names reject this handler. What it lets through, `encode` refuses.
        text, found = (data.decode(encoding, "surrogatepass"), encoding) if encoding else guess_bytes(data)
        utf8 = text.removeprefix("\ufeff").encode()
    except (LookupError, ValueError):
        if encoding:
            fault = f"{quoted(encoding)} is not a known encoding, or not that of this file"
            raise TableError(fault, "encoding") from None
        fault = "the file's text is damaged, or in another encoding"
        raise curable(fault, remedy("name its encoding", encoding=None)) from None
    if encoding or found.startswith("utf"):
        return utf8, []
    name = found.removeprefix("sloppy-").title()
    message = f"The file is not UTF-8 and was read as {name}."
    return utf8, [advised("assumed_encoding", message)]
