"""What is particular to xlsx."""

import io
import tempfile
import zipfile
from datetime import date, datetime

import openpyxl
import pytest

from ebshrink import InputError
from ebshrink.tables.limits import Limits, TableTooLargeError
from ebshrink.tables.options import TableOptions
from ebshrink.tables.reading import read_table
from ebshrink.tables.shrink import shrink_table
from ebshrink.tables.writing import write_table
from tests.tables.files import read, used, workbook, written

TABLE = [["id", "beta", "se"], ["a", 1.5, 1], ["b", -2, 0.5]]


def column_in_a_sheet(cells, name="value"):
    text = f"{name}\tbeta\tse\n" + "".join(f"{cell}\t1\t1\n" for cell in cells)
    sheet = openpyxl.load_workbook(io.BytesIO(written(text, "xlsx")[0])).active
    return [cell.value for cell in sheet["A"][1:]]


@pytest.mark.parametrize(
    ("cells", "values"),
    [
        (["0.5", "2e-310", "NA"], [0.5, 2e-310, None]),
        (["12", "0", "-3"], [12, 0, -3]),
        (["0.250", "1.00", "1", "1.20E-05"], [0.25, 1, 1, 1.2e-5]),
        (["0,25", "1,5"], [0.25, 1.5]),
        (["0.5", "<0.001", "1e-400", "SUPP", "Inf"], [0.5, "<0.001", "1e-400", "SUPP", "Inf"]),
        *(
            (codes, codes)
            for codes in (["12", "007"], ["1.1", "1.10"], ["1e5"], ["1", "X"], ["1,234"], ["9" * 16])
        ),
    ],
)
def test_numbers_are_numbers_and_codes_are_text(cells, values):
    assert column_in_a_sheet(cells) == values


def test_markup_in_text_stays_text():
    cells = ["<r><t>a</t></r>", "{=SUM(A1)}", "a&b", " padded "]
    assert column_in_a_sheet(cells, "id") == cells


def test_a_workbooks_cells_come_back():
    rows = [["day", "time", "flag", "mixed", "beta", "se"]]
    rows += [[date(2020, 1, 2), datetime(2020, 1, 2, 3, 4), False, mixed, 0, 1] for mixed in (5, "<5")]
    back = openpyxl.load_workbook(io.BytesIO(written(workbook(a=rows), "xlsx")[0])).active
    assert [list(row[:6]) for row in back.values][1:] == [
        [datetime(2020, 1, 2), *row[1:]] for row in rows[1:]
    ]


def test_no_temporary_file_is_needed(monkeypatch, tmp_path):
    data = workbook(a=TABLE)
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path / "absent"))
    assert read(written(data, "xlsx")[0]).table.num_rows == 2


def test_a_full_disk_is_an_error_of_the_disk():
    class Full(io.BytesIO):
        def write(self, data):
            raise OSError(28, "No space left on device")

    with pytest.raises(OSError, match="No space left"):
        write_table(shrink_table(workbook(a=TABLE), TableOptions()), "xlsx", Full())


def test_sheets_of_notes_are_passed_over():
    assert (
        used(workbook(about=[["Setting", "Value"], ["Samples", 120]], empty=[], results=TABLE))["sheet"]
        == "results"
    )


def with_cell(place, value=None):
    book, file = openpyxl.load_workbook(io.BytesIO(workbook(a=TABLE))), io.BytesIO()
    book.active[place].value, book.active[place].number_format = value, "0.0"
    book.save(file)
    return file.getvalue()


def test_a_far_cell_is_refused_unless_it_is_only_formatted():
    limits = Limits(bytes=2**20, rows=1000, cells=10_000)
    assert read_table(with_cell("XFD1048576"), TableOptions(), limits).table.shape == (2, 3)
    with pytest.raises(TableTooLargeError, match="cells"):
        read_table(with_cell("XFD1000", 1), TableOptions(), limits)
    with pytest.raises(InputError, match="too far apart"):
        read(with_cell("XFD1048576", 1))


def test_a_string_counts_in_every_cell_that_shares_it():
    body, _ = written("id,beta,se\n" + f"{'x' * 30_000},1,1\n" * 100, "xlsx")
    assert sum(each.file_size for each in zipfile.ZipFile(io.BytesIO(body)).infolist()) < 2**20
    with pytest.raises(TableTooLargeError, match="bytes"):
        read_table(body, TableOptions(), Limits(bytes=2**20))
