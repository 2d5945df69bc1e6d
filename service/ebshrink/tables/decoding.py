"""From a file's bytes to UTF-8."""

from ftfy import guess_bytes

from ebshrink.core.request.errors import quoted
from ebshrink.core.request.notices import Notice
from ebshrink.tables.errors import TableError


def decode(data: bytes, encoding: str | None = None) -> tuple[bytes, list[Notice]]:
    """The text as UTF-8, with a warning if its encoding had to be assumed."""
    try:
        # The slow codecs of domain names reject this handler. What it lets through, `encode` refuses.
        text, found = (data.decode(encoding, "surrogatepass"), encoding) if encoding else guess_bytes(data)
        utf8 = text.removeprefix("\ufeff").encode()
    except (LookupError, ValueError):
        fault = f"--encoding: {quoted(encoding)} is not a known encoding, or not that of this file"
        raise TableError(fault if encoding else "the file's text is damaged, or needs --encoding") from None
    if encoding or found.startswith("utf"):
        return utf8, []
    name = found.removeprefix("sloppy-").title()
    message = f"The file is not UTF-8 and was read as {name}. If names look wrong, pass --encoding."
    return utf8, [Notice("assumed_encoding", message)]
