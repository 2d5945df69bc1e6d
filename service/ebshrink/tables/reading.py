"""The one reader: a file's bytes in, a table out. The bytes themselves say which format they are."""

import gzip
import io
import re
import zlib

from ebshrink.tables.errors import TableError, unreadable
from ebshrink.tables.limits import NO_LIMITS, Limits
from ebshrink.tables.options import TableOptions
from ebshrink.tables.source import Source

_GZIP = b"\x1f\x8b"
_NOT_READ = {
    rb"\xd0\xcf\x11\xe0": "an old .xls or a password-protected workbook: save it as plain xlsx or CSV",
    rb"\x28\xb5\x2f\xfd": "compressed with zstd: pipe it in through zstdcat",
    rb"BZh\d1AY": "compressed with bzip2: pipe it in through bzcat",
    rb"\xfd7zXZ": "compressed with xz: pipe it in through xzcat",
    re.escape(_GZIP): "gzipped twice: pipe it in through zcat",
    rb'\s*(\[\s*)?\{\s*"': "JSON: save the table as CSV",
}


def read_table(data: bytes, options: TableOptions, limits: Limits = NO_LIMITS) -> Source:
    """Delimited text, Parquet, Arrow or xlsx, gzipped or not."""
    if data.startswith(_GZIP):
        data = gunzip(data, limits)
    limits.check_bytes(len(data))
    if not data or data.isspace():
        raise TableError("the file is empty")
    for signature, kind in _NOT_READ.items():
        if re.match(signature, data[:100]):
            raise TableError(f"the file is {kind}")

    # Each format's libraries load only when it is met.
    if data.startswith(b"PAR1\x15"):
        from ebshrink.tables.columnar import read_parquet

        return read_parquet(data, limits)
    if data.startswith((b"ARROW1\0", b"\xff\xff\xff\xff")):
        from ebshrink.tables.columnar import read_arrow

        return read_arrow(data, limits)
    if data.startswith(b"PK\x03\x04"):
        from ebshrink.tables.workbook import read_workbook

        return read_workbook(data, options, limits)
    from ebshrink.tables.delimited import read_delimited

    return read_delimited(data, options, limits)


def gunzip(data: bytes, limits: Limits) -> bytes:
    plain = io.BytesIO()
    try:
        with gzip.GzipFile(fileobj=io.BytesIO(data)) as file:
            while block := file.read(2**22):
                limits.check_bytes(plain.tell() + len(block))
                plain.write(block)
    except (EOFError, OSError, zlib.error) as error:
        raise unreadable("gzip file", error) from None
    return plain.getvalue()
