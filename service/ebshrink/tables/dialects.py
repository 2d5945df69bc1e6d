"""Rewriting R's quoting and aligned columns as plain delimited text, line for line."""

import re

import pyarrow as pa
import pyarrow.compute as pc

from ebshrink.tables.arrays import one_value


def as_plain(text: bytes, separator: str, quoted: bool) -> bytes:
    # R's write.table puts a backslash before a quotation mark in text, where CSV doubles it.
    if quoted and separator in " \t" and b'\\"' in text:
        doubled = re.sub(rb'\\"(?![\t\r\n])', b'""', text)
        if quotes_close(doubled, separator) and not _only_quoted_cells(text, separator):
            text = doubled
    return _single_spaced(text) if separator == " " else text


def quotes_close(text: bytes, separator: str) -> bool:
    """Whether every cell that opens a quotation closes it, at its very end."""
    return _cells_match(text, separator, f'[^"{separator}\\r\\n][^{separator}\\r\\n]*')


def _only_quoted_cells(text: bytes, separator: str) -> bool:
    return _cells_match(text, separator, f'[^"{separator}\\r\\n]+')


def _cells_match(text: bytes, separator: str, bare_cell: str) -> bool:
    cell = f'("([^"]|"")*"|{bare_cell})?'
    pattern = f"^{cell}([{separator}\\r\\n]{cell})*$"
    return bool(pc.match_substring_regex(one_value(text, pa.large_binary()), pattern)[0].as_py())


def _single_spaced(text: bytes) -> bytes:
    pieces = text.split(b'"')
    outside = b'"'.join(pieces[::2]).replace(b"\t", b" ")
    while b"  " in outside:
        outside = outside.replace(b"  ", b" ")
    for padded in (b" \r", b" \n", b"\r ", b"\n "):
        outside = outside.replace(padded, padded.strip(b" "))
    pieces[::2] = outside.strip(b" ").split(b'"')
    return b'"'.join(pieces)
