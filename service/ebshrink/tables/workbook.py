"""Reading xlsx."""

from collections.abc import Sequence
from dataclasses import dataclass

from python_calamine import CalamineError, CalamineSheet, CalamineWorkbook, SheetTypeEnum, load_workbook

from ebshrink.core.request.errors import quoted
from ebshrink.core.request.remedies import remedy
from ebshrink.tables.cells import as_table, cell_text, collector_paused
from ebshrink.tables.errors import MOST_REMEDIES, TableError, curable, listed, unreadable
from ebshrink.tables.header import LINES_SEARCHED, Header, find_header
from ebshrink.tables.limits import Limits
from ebshrink.tables.notes import MOST_NOTES, count_notes
from ebshrink.tables.options import TableOptions
from ebshrink.tables.source import Source
from ebshrink.tables.vocabulary import plain_name
from ebshrink.tables.workbook_parts import refuse_bare_formulas, repack, unpack


@dataclass(frozen=True)
class _Table:
    sheet: CalamineSheet
    header: Header


@collector_paused()
def read_workbook(data: bytes, options: TableOptions, limits: Limits) -> Source:
    try:
        parts = unpack(data, limits)
        table = _choose_table(load_workbook(repack(parts)), options)
        refuse_bare_formulas(parts, table.sheet.name)
    except TableError:
        raise
    except Exception as error:  # zip, zlib, XML and the parser each have errors of their own
        if isinstance(error, CalamineError) and "Cell limit" in str(error):
            raise TableError("a sheet's cells lie too far apart: delete those outside its table") from None
        raise unreadable("xlsx workbook", error) from None
    del parts
    return _read_table(table, limits)


def _rows(sheet: CalamineSheet, count: int | None = None) -> Sequence[Sequence[object]]:
    return sheet.to_python(skip_empty_area=False, nrows=count, preserve_errors=True, empty_as_none=True)


def _header(sheet: CalamineSheet, options: TableOptions) -> Header | None:
    head = _rows(sheet, LINES_SEARCHED + max(options.header_line or 0, 0))
    rows = [[cell_text(cell) for cell in row] for row in head]
    filled = [index for index, row in enumerate(rows) if any(row)]
    return find_header(filled, lambda index, _: rows[index], ["\t"], options)


def _choose_table(book: CalamineWorkbook, options: TableOptions) -> _Table:
    """A table is not passed over for having unknown names, only for lacking those that were asked for."""
    titles = [each.name for each in book.sheets_metadata if each.typ == SheetTypeEnum.WorkSheet]
    wanted = [
        title for title in titles if options.sheet is None or title.casefold() == options.sheet.casefold()
    ]
    if titles and not wanted:
        raise TableError(
            f"there is no sheet {quoted(options.sheet)}. The sheets are {listed(titles)}", "sheet"
        )
    sheets = (book.get_sheet_by_name(title, load_merged_cells=False) for title in wanted)
    tables = [_Table(sheet, header) for sheet in sheets if (header := _header(sheet, options))]
    asked = set(map(plain_name, options.column_names()))
    tables = [each for each in tables if asked <= set(map(plain_name, each.header.cells))] or tables
    # A sheet of notes or of settings has one column of numbers at most.
    tables = [each for each in tables if each.header.known or len(each.header.numeric) > 1] or tables
    if not tables:
        raise TableError("no header was found: a sheet needs a row of column names above rows of numbers")
    if len(tables) > 1:
        titles = [each.sheet.name for each in tables]
        raise curable(
            f"several sheets hold a table. The sheets are {listed(titles)}",
            *(remedy(f"read {quoted(each)}", sheet=each) for each in titles[:MOST_REMEDIES]),
        )
    return tables[0]


def _read_table(table: _Table, limits: Limits) -> Source:
    header, title = table.header, table.sheet.name
    rows = _rows(table.sheet)[header.index + 1 :]
    last = [[cell_text(cell) for cell in row] for row in rows[-MOST_NOTES:]]
    rows = rows[: len(rows) - count_notes(last, header.width)]
    filled = [index for index, row in enumerate(rows) if any(row) or 0 in row]
    columns = list(zip(*(rows[index] for index in filled), strict=True)) or [()] * header.width
    kept = [
        place for place, name in enumerate(header.cells) if name or columns[place].count(None) < len(filled)
    ]
    limits.check_shape(len(filled), len(kept))
    cells, mixed = as_table([header.cells[place] for place in kept], [columns[place] for place in kept])
    return Source(
        cells, lambda row: f"sheet {quoted(title)}, row {header.index + filled[row] + 2}", mixed, sheet=title
    )
