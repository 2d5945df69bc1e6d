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
_EXPORT = "save it from there as CSV or Parquet"
# By the first bytes of each format.
_NOT_READ = {
    rb"\xd0\xcf\x11\xe0": "an old .xls or a password-protected workbook: save it as plain xlsx or CSV",
    rb"\x28\xb5\x2f\xfd": "compressed with zstd: pipe it in through zstdcat",
    rb"BZh\d1AY": "compressed with bzip2: pipe it in through bzcat",
    rb"\xfd7zXZ": "compressed with xz: pipe it in through xzcat",
    re.escape(_GZIP): "gzipped twice: pipe it in through zcat",
    rb"7z\xbc\xaf|Rar!\x1a|.{257}ustar": "a 7z, rar or tar archive: unpack it first",
    rb"##fileformat=VCF|BCF\x02": "VCF or BCF, which is not read: make a table of it with bcftools query",
    rb"<stata_dta>|[\x69-\x73][\x01\x02]\x01": "a Stata .dta file, which is not read: use export delimited",
    rb"\$FL[23]": f"an SPSS .sav file, which is not read: {_EXPORT}",
    rb"\0{12}\xc2\xea\x81\x60|HEADER RECORD\*{7}": f"a SAS data set, which is not read: {_EXPORT}",
    rb"(RD[XA]\d\n)?X\n\0\0\0": f"R's .rds or .RData, which is not read: {_EXPORT}",
    rb"MATLAB \d\.\d MAT": f"a MATLAB file, which is not read: {_EXPORT}",
    rb"\x80[\x02-\x05]|\x93NUMPY": f"a Python pickle or NumPy array, which is not read: {_EXPORT}",
    rb"\x89HDF": "HDF5, such as .h5ad, which is not read: save the table as CSV or Parquet",
    rb"SQLite format|.{8}DUCK.\0": "an SQLite or DuckDB database: export the table as CSV or Parquet",
    rb"FEA1\0|ORC[\0-\x1f]{2}|Obj\x01": "Feather 1, ORC or Avro, which is not read: save it as Parquet",
    rb"%PDF-": "a PDF document, which is not read: save the table as CSV or xlsx",
    rb"(?i)(\xef\xbb\xbf)?\s*<(!doctype|html|table|\?xml)": "HTML or XML: save the table as CSV or xlsx",
}


def read_table(data: bytes, options: TableOptions, limits: Limits = NO_LIMITS) -> Source:
    """Delimited text, JSON Lines, Parquet, Arrow or xlsx, gzipped or not."""
    if data.startswith(_GZIP):
        data = gunzip(data, limits)
    limits.check_bytes(len(data))
    if not data or data.isspace():
        raise TableError("the file is empty")
    refuse_other_formats(data)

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
    from ebshrink.tables.delimited import read_text

    return read_text(data, options, limits)


def refuse_other_formats(head: bytes) -> None:
    for signature, kind in _NOT_READ.items():
        if re.match(signature, head[:300], re.DOTALL):
            raise TableError(f"the file is {kind}")


def gunzip(data: bytes, limits: Limits) -> bytes:
    plain = io.BytesIO()
    try:
        with gzip.GzipFile(fileobj=io.BytesIO(data)) as file:
            while block := file.read(2**19):
                limits.check_bytes(plain.tell() + len(block))
                plain.write(block)
    except (EOFError, OSError, zlib.error) as error:
        raise unreadable("gzip file", error) from None
    return plain.getvalue()
