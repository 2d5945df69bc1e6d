"""The XML inside an xlsx workbook, checked before the parser spends memory on it."""

import io
import re
import zipfile
from functools import reduce
from xml.etree import ElementTree

from ebshrink.core.request.errors import quoted
from ebshrink.tables.errors import TableError
from ebshrink.tables.header import LINES_SEARCHED
from ebshrink.tables.limits import NO_LIMITS, Limits
from ebshrink.tables.notes import MOST_NOTES

_OTHER_ARCHIVES = {
    "content.xml": "an OpenDocument file: save it as xlsx or CSV",
    "xl/workbook.bin": "an xlsb workbook: save it as xlsx or CSV",
    "word/document.xml": "a Word document: copy its table into a workbook",
}
# Of the cells that hold something. A cell that is only formatted closes at once, and costs nothing.
_COLUMNS = re.compile(rb"""r=["']([A-Za-z]+)[^>/]*>""")
_ROWS = re.compile(rb"""r=["'][A-Za-z]+(\d+)[^>/]*>""")
_SHARED = re.compile(rb' t="s"[^>]*><v>(\d+)<')
_NO_VALUE = re.compile(rb"</f>(?:<v ?/>|<v></v>)?</c>")


def unpack(data: bytes, limits: Limits) -> dict[str, bytes]:
    with zipfile.ZipFile(io.BytesIO(data)) as archive:
        limits.check_bytes(sum(member.file_size for member in archive.infolist()))
        names = archive.namelist()
        for name, kind in _OTHER_ARCHIVES.items():
            if name in names:
                raise TableError(f"the file is {kind}")
        if "[Content_Types].xml" not in names:
            raise TableError("the file is a zip archive but not an xlsx workbook: unpack it first")
        parts = {name: archive.read(name) for name in names if name.lower().endswith((".xml", ".rels"))}
    if limits != NO_LIMITS:
        strings = b"".join(xml for name, xml in parts.items() if "sharedstrings" in name.lower())
        lengths = [len(each) for each in re.split(rb"</(?:\w+:)?si>", strings)]
        sheets = [xml for xml in parts.values() if b"sheetData" in xml]
        limits.check_bytes(sum(_shared_bytes(xml, lengths) for xml in sheets))
        for xml in sheets:
            _check_extent(xml, limits)
    return parts


def repack(parts: dict[str, bytes]) -> io.BytesIO:
    """Uncompressed, so that the parser sees just what was checked, and nothing is inflated twice."""
    file = io.BytesIO()
    with zipfile.ZipFile(file, "w") as archive:
        for name, xml in parts.items():
            archive.writestr(name, xml)
    file.seek(0)
    return file


def _shared_bytes(xml: bytes, lengths: list[int]) -> int:
    """A shared string is stored once, and copied into every cell that has it."""
    known = [lengths[min(int(index), len(lengths) - 1)] for index in _SHARED.findall(xml)]
    return sum(known) + max(lengths) * (xml.count(b'"s"') + xml.count(b"'s'") - len(known))


def _check_extent(xml: bytes, limits: Limits) -> None:
    """The parser fills the whole rectangle that a sheet's cells span."""
    letters = (each.upper() for each in set(_COLUMNS.findall(xml)))
    width = max(
        (reduce(lambda number, letter: 26 * number + letter - 64, each[:4], 0) for each in letters), default=0
    )
    rows = _ROWS.findall(xml)
    height = max(map(int, set(rows)), default=0)
    if len(rows) < xml.count(b"</c>"):  # cells need not say where they are
        parts = xml.split(b"<row")
        height, width = height + len(parts), width + max(part.count(b"<c") for part in parts[1:])
    limits.check_shape(max(height - LINES_SEARCHED - MOST_NOTES, 0), width)


def refuse_bare_formulas(parts: dict[str, bytes], title: str) -> None:
    """A program may save formulas without their values, and such cells are read as empty."""
    if not any(b"</f>" in xml for xml in parts.values()):
        return
    for before in _NO_VALUE.split(_sheet_xml(parts, title))[:-1]:
        cell = before.rpartition(b"<c ")[2].partition(b">")[0]
        if b't="str"' not in cell:  # the value is empty text
            name = re.search(rb'\br="([A-Z]{1,3}\d{1,7})"', cell)
            place = f", cell {name[1].decode()}" if name else ""
            raise TableError(
                f"sheet {quoted(title)}{place}: a formula was saved without its value. "
                "Open the workbook in a spreadsheet program and save it again"
            )


def _sheet_xml(parts: dict[str, bytes], title: str) -> bytes:
    sheets = ElementTree.fromstring(parts["xl/workbook.xml"]).iterfind(".//{*}sheet")
    sheet = next(each for each in sheets if each.get("name") == title)
    key = next(value for name, value in sheet.items() if name.endswith("}id"))
    links = ElementTree.fromstring(parts["xl/_rels/workbook.xml.rels"])
    target = next(each.attrib["Target"] for each in links if each.get("Id") == key)
    return parts[target.lstrip("/") if target.startswith(("/", "xl/")) else f"xl/{target}"]
