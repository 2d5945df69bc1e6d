"""The same three rows, as people save them."""

import gzip
import io
import pickle
import re
import zipfile
from math import nan

import polars as pl
import pyarrow as pa
import pytest

from ebshrink import InputError
from ebshrink.tables.layout import HEAD_BYTES
from tests.tables.files import arrow, assert_measures, first_column, measured, parquet, read, workbook

CLEAN = "id,beta,se\na,0.5,0.2\nb,NA,NA\nc,-3.25,0.4\n"
Z, S = [0.5, nan, -3.25], [0.2, nan, 0.4]
COLUMNS = {"id": ["a", "b", "c"], "beta": [0.5, None, -3.25], "se": [0.2, None, 0.4]}
ROWS = [list(COLUMNS), *zip(*COLUMNS.values(), strict=True)]
WRITE_TABLE = '"beta" "se"\n"a" 0.5 0.2\n"b" NA NA\n"c" -3.25 0.4\n'


def polars_ipc():
    sink = io.BytesIO()
    pl.DataFrame(COLUMNS).write_ipc(sink, compression="zstd")
    return sink.getvalue()


FORMS = {
    "clean": CLEAN,
    "write.csv": '"","beta","se"\n"a",0.5,0.2\n"b",NA,NA\n"c",-3.25,0.4\n',
    "write.csv2": '"";"beta";"se"\n"a";0,5;0,2\n"b";NA;NA\n"c";-3,25;0,4\n',
    "write.table": WRITE_TABLE,
    "write.table with tabs": WRITE_TABLE.replace(" ", "\t"),
    "write.table with commas": WRITE_TABLE.replace(" ", ","),
    "write.table unquoted": WRITE_TABLE.replace(" ", "\t").replace('"', ""),
    "aligned": "##made by a tool\n ID   BETA    SE\n  a    0.5   0.2 \n  b      .     .\n  c  -3.25   0.4\n",
    "aligned and quoted": WRITE_TABLE.replace(" ", "    "),
    "aligned with tabs": "id\t\tbeta\tse\na\t0.5\t\t0.2\nb\tNA\tNA\nc\t-3.25\t0.4\n",
    "numpy header": "# " + CLEAN.replace(",", " "),
    "pipes": CLEAN.replace(",", "|"),
    "spaces after commas": CLEAN.replace(",", ", "),
    "quoted decimal commas": 'id,beta,se\na,"0,5","0,2"\nb,,\nc,"-3,25","0,4"\n',
    "tabs and decimal commas": CLEAN.replace(",", "\t").replace(".", ","),
    "trailing separator": CLEAN.replace("\n", ",\n"),
    "trailing separator below the header": CLEAN.replace("\n", ",\n").replace("se,", "se"),
    "gzip": gzip.compress(CLEAN.encode()),
    "bgzip": gzip.compress(CLEAN[:20].encode()) + gzip.compress(CLEAN[20:].encode()) + gzip.compress(b""),
    "byte-order mark": CLEAN.encode("utf-8-sig"),
    "Excel Unicode text": CLEAN.replace(",", "\t").replace("\n", "\r\n").encode("utf-16"),
    "UTF-16 big-endian": ("\ufeff" + CLEAN).encode("utf-16-be"),
    "CRLF": CLEAN.replace("\n", "\r\n"),
    "CR": CLEAN.replace("\n", "\r"),
    "mixed line ends": "id,beta,se\r\na,0.5,0.2\nb,NA,NA\rc,-3.25,0.4\r\n",
    "no final newline": CLEAN.rstrip(),
    "comments": '# run 7, beta, se\n#\n# a "quote\n' + CLEAN + "# the end\n",
    "an old header in a comment": "#id,se,beta\n" + CLEAN,
    "a thousand comments": "##contig=<ID=1,length=5>\n" * 1000 + CLEAN,
    "title": "Results of study 12, with beta and se\n\n" + CLEAN,
    "title as wide as the table": "beta and se\n" + CLEAN.replace(",", " "),
    "padded title": "Results,,\nSamples,120,\n,,\n" + CLEAN,
    "separator hint": "sep=;\n" + CLEAN.replace(",", ";"),
    "empty rows": "\n" + CLEAN.replace("\n", "\n\n,,\n  \n,\n"),
    "names in any case": CLEAN.replace("beta,se", " Beta , SE "),
    "exponents": "id,beta,se\na,5e-01,+2E-1\nb,NA,NA\nc,-0.0000325e+05,.4\n",
    "typeset minus": CLEAN.replace("-", "−"),
    **{f"missing as {mark!r}": CLEAN.replace("NA", mark) for mark in ["NaN", "-nan", "#NA", "#N/A", ".", ""]},
    **{
        f"withheld as {mark}": CLEAN.replace("NA", mark)
        for mark in ["-", "—", "..", "(D)", "[c]", "n.d.", "†", "(omitted)"]
    },
    **{
        f"withheld as {mark}": CLEAN.replace("NA", mark)
        for mark in ["PrivacySuppressed", "Unreliable", "Too Few to Report", "n<10"]
    },
    "a count of rows": CLEAN + "(3 rows)\n",
    "stars": CLEAN.replace("25,", "25***,"),
    "percent signs": "id;beta;se\na;0,5 %;0,2\xa0%\nb;;\nc;-3,25 %;0,4 %\n",
    "a note": CLEAN + "Source: census, 2020\n",
    "padded notes": CLEAN + ',,\nAnmerkungen,,\n"* p < 0.05, two-sided",,\n,,\n',
    "a Markdown fence": f"```csv\n{CLEAN}```\n",
    "a note in Chinese": CLEAN + "注：来源于调查\n",
    "a note with commas": CLEAN + "Note: age, sex, and site\n",
    "a note below aligned columns": CLEAN.replace(",", "  ") + "Signif. codes:  0 *** 0.001\n",
    "JSON Lines": '{"id":"a","beta":0.5,"se":0.2}\n{"id":"b","se":NaN}\n\n{"se":0.4,"id":"c","beta":"-3.25"}',
    "xlsx above notes": workbook(results=[*ROWS, [], ["Confidential"], [None, "See also table 2"]]),
    "parquet": parquet(COLUMNS),
    "arrow file": arrow(COLUMNS, compression="lz4"),
    "arrow stream": arrow(COLUMNS, pa.ipc.new_stream),
    "arrow from Polars": polars_ipc(),
    "xlsx": workbook(results=ROWS),
    "xlsx offset under a title": workbook(results=[["Results"], [], *([None, *row] for row in ROWS), []]),
    "xlsx after notes": workbook(notes=[["Made in"], [2024]], results=ROWS),
    "xlsx of text": workbook(results=[line.split(",") for line in CLEAN.split()]),
}


@pytest.mark.parametrize("form", FORMS)
def test_every_form_gives_the_same_rows(form):
    assert_measures(FORMS[form], Z, S)
    assert first_column(FORMS[form]) == ["a", "b", "c"]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
def test_ids_survive_each_encoding(encoding):
    data = "id,beta,se\nZürich – €,1,2\n".encode(encoding)
    assert first_column(data) == ["Zürich – €"]
    assert [each.code for each in read(data).warnings] == ["assumed_encoding"] * (encoding == "cp1252")


@pytest.mark.parametrize("codec", ["punycode", "idna", "zlib", "nonsense"])
def test_a_codec_must_be_an_encoding_of_files(codec):
    with pytest.raises(InputError, match="not a known encoding"):
        read(CLEAN + "-", encoding=codec)


@pytest.mark.parametrize("row", ["a;1,5 %;2,0\u202f%", "a;1,5**;2 *"])
def test_typeset_numbers_make_a_table_too(row):
    text = "Région;effet;écart\n" + f"{row}\n" * 120 + "Champ : France.\n"
    assert read(text).table.shape == (120, 3)


def test_the_names_that_r_gives_an_interval_are_no_numbers():
    assert read("term,lift,2.5 %,97.5 %\na,2,1,3\n").names[2] == "2.5 %"


def test_an_infinity_sign_is_an_infinite_estimate():
    assert_measures(CLEAN.replace("NA,NA", "-∞,NA"), Z, S)


def test_another_encoding_can_be_named():
    assert first_column("id,beta,se\nŁódź,1,2\n".encode("cp1250"), encoding="cp1250") == ["Łódź"]


@pytest.mark.parametrize(
    ("text", "ids"),
    [
        ("id,beta,se\n007,1,2\n1e5,1,2\nNA,1,2\n#1,1,2\n x ,1,2\n", ["007", "1e5", "NA", "#1", " x "]),
        ('id,beta,se\n"a,""b""\r\nc",1,2\n5" disk,1,2\n', ['a,"b"\r\nc', '5" disk']),
        ('id\tbeta\tse\n"big" one\t1\t2\n"open\t1\t2\nb\t1\t2\n', ['"big" one', '"open', "b"]),
        ('id\tbeta\tse\n"\t1\t2\n"\t1\t2\nb\t1\t2\n', ['"', '"', "b"]),
        ('id\tbeta\tse\n"a\t1\t2\nb\t1\t2\nc"\t1\t2\n', ['"a', "b", 'c"']),
        ('id,beta,se\n"one, two, three\nfour",1,2\n', ["one, two, three\nfour"]),
        ('"beta"  "se"\n"a  b"   1 2\n', ["a  b"]),
        ('"beta" "se"\n"5\\" a\\b" 1 2\n', ['5" a\\b']),
        ('"gene\nname",beta,se\na,1,2\n', ["a"]),
        ("name\teffect size\tbeta\tse\nJo Ng\t1\t1\t2\n", ["Jo Ng"]),
    ],
)
def test_text_stays_as_it_was(text, ids):
    assert first_column(text) == ids


def test_a_row_of_two_missing_numbers_keeps_its_place():
    assert_measures("beta,se\n0.5,0.2\n,\n\n-3.25,0.4\n", Z, S)


@pytest.mark.parametrize("gap", ["x,,", "x,pending,pending", "effect,,"])
@pytest.mark.parametrize("position", [0, 1, 12, 19])
@pytest.mark.parametrize("header", ["test,lift,noise", ",lift,noise"])
def test_a_row_without_numbers_is_never_the_header(header, position, gap):
    rows = ["a,1.5,2"] * 30
    rows.insert(position, gap)
    assert read("\n".join([header, *rows])).table.num_rows == 31


@pytest.mark.parametrize("header", ["test,2019,2020", "test,2019"])
def test_rows_do_not_vanish_when_the_header_is_numbers(header):
    rows = [header.replace("test", "a")] * 9
    with pytest.raises(InputError, match=r"line 1 looks like data.*header_line=11"):
        read("\n".join([header, *rows, re.sub(r"\d+", "soon", header), *rows]))


@pytest.mark.parametrize("id", ["d", "Hospital of the Good Shepherd", "chr1:5"])
def test_a_last_row_without_numbers_is_no_note(id):
    assert first_column(f"{CLEAN}{id},,\n") == ["a", "b", "c", id]


def test_more_marks_can_be_named():
    assert_measures(CLEAN.replace("NA,NA", "-999.0,On hold"), Z, S, missing="-999, on hold")
    assert_measures(parquet({"beta": [0.5, -999, -3.25], "se": S}), Z, S, missing="-999")


def test_a_row_may_be_called_total():
    assert_measures(CLEAN + "Total,1,2\n", [*Z, 1], [*S, 2])


def test_a_label_that_other_rows_have_marks_no_total():
    assert_measures("kind,beta,se\nmean,4,1\nmean,6,1\nmean,5,1\n", [4, 6, 5], 1)


def test_row_numbers_may_be_written_as_r_does():
    assert first_column("beta se\n99999 1 2\n1e+05 1 2\n100001 1 2\n") == ["99999", "1e+05", "100001"]


def test_a_missing_mark_is_no_decimal_point():
    assert_measures("beta;se\n1,234;0,5\n.;.\n", [1.234, nan], [0.5, nan])


def test_a_formula_counts_as_its_saved_value():
    bare, saved = zipfile.ZipFile(io.BytesIO(workbook(a=[ROWS[0], ["=A9", 1, "=B2/2"]]))), io.BytesIO()
    with zipfile.ZipFile(saved, "w") as archive:
        for name in bare.namelist():
            xml = re.sub(rb"(B2/2</f>)<v ?/?>(</v>)?", rb"\1<v>0.5</v>", bare.read(name))
            archive.writestr(name, xml.replace(b'r="A2"', b'r="A2" t="str"'))
    assert_measures(saved.getvalue(), [1], [0.5])


def test_one_column_with_decimal_commas():
    assert_measures("Z\n1,5\n1,25\n-2,5\n", [1.5, 1.25, -2.5], 1)


def test_options_settle_what_is_ambiguous():
    assert_measures("beta\tse\n1,234\t2,500\n", [1.234], [2.5], decimal="comma")
    assert_measures("a,1,2\n" + CLEAN, Z, S, header_line=2, separator="comma")
    assert_measures(workbook(old=ROWS[:2], new=ROWS), Z, S, sheet="new")


def test_a_fault_far_below_the_head_is_named():
    rows = HEAD_BYTES // 2
    with pytest.raises(InputError, match=f"line {rows + 2}, column 'se'"):
        measured("id,beta,se\n" + "é,0.5,0.2\n" * rows + "b,1,x\n")


FAULTS = {
    "line 5 has 2 fields, but the table has 3": CLEAN + "d,1\n",
    "line 2 has 4 fields": "id,beta,se\na,1,2,3\nb,1,2\n",
    "line 2 has 2 fields": "id,beta,se\na,1\n",
    "line 3 has 2 fields": "id  beta  se\na   1   2\nb       2\n",
    "line 7, column 'se': 'oops' is neither": '# note\nid,beta,se\n"a\nb",1,2\n\n,,\nc,1,oops\n',
    "line 5, column 'beta': 'beta' is neither": CLEAN + CLEAN,
    "line 2, column 'beta': 'mg' is neither": "id,beta,se\n,mg,mg\na,1,2\n",
    "only one of 'beta' and 'se' has percent signs": "id,beta,se\na,5%,1\n",
    "line 2: a quotation mark": 'id,beta,se\n"a,1,2\nb,1,2\n"c,1,2\n',
    "line 3: a quotation mark": 'beta,se,id\n1,2,a\n1,2,"b\n1,2,c\n',
    "line 2, column 'beta': the comma in '1,234' could mark decimals or thousands": "beta\tse\n1,234\t2\n",
    "line 2, column 'beta': '0,5' has a comma, but other cells": "beta;se\n0,5;1\n1.25;1\n",
    "line 3, column 'beta': '1.234' has another decimal mark": "beta;se\n0,5;1\n1.234;1\n",
    "line 3: a quotation mark opens a cell that takes in": 'beta,se,arm\n1,2,a\n3,4,"\n5,6,"\n7,8,b\n',
    "line 2, column 'beta': the point in '1.234' could mark": "id;beta;se\na;1.234;0,5\nb;2.500;1,5\n",
    "line 1 has 2 fields but the rows have 3": "beta se\n1.1 0.5 0.03\n2.2 0.6 0.04\n",
    "use --data-binary": CLEAN.replace("\n", ""),
    "sheet 'a', cell C5: a formula was saved without its value": workbook(a=[*ROWS, ["d", 1, "=B5/2"]]),
    "has 3 fields but the rows have 4": "id,beta,se\na,0,5,2\nb,1,5,2\n",
    "has 3 fields but the rows have 4, and it is not clear": "id\tbeta\tse\na\t0.5\t0.2\t0.01\n",
    "has 2 fields but the rows have 3": '"beta"\t"se"\n"a"\t1\t\n',
    "line 1 looks like data": "a,1,2\n" + CLEAN,
    "no header was found": "1,2\n3,4\n",
    "the file is empty": "\n",
    "gzip file is cut short": gzip.compress(CLEAN.encode())[:-6],
    "Parquet file is cut short": parquet(COLUMNS)[:-20],
    "Arrow file is cut short": arrow(COLUMNS, pa.ipc.new_stream)[:-20],
    "xlsx workbook is cut short": workbook(results=ROWS)[:-40],
    "the file is binary": b"\x89PNG\r\n\x1a\n" + bytes(range(256)),
    "encoding=utf-16-le": CLEAN.encode("utf-16-le"),
    "text is damaged": CLEAN.encode("utf-16")[:-1],
    "line 5 has 1 field": CLEAN + "d",
    "line 2 is not a whole JSON object": '{"beta":1,"se":1}\n{"beta":1,',
    "JSON is read only as JSON Lines": '[{"beta":1,"se":1}]',
    "holds whole columns": '{"beta":[1,2],"se":[1,1]}',
    "R's .rds": gzip.compress(b"X\n\0\0\0\3"),
    "a Python pickle": pickle.dumps(COLUMNS),
    "HTML or XML": "<table><tr><td>1</td></tr></table>",
    "an old .xls": b"\xd0\xcf\x11\xe0\xa1\xb1\x1a\xe1",
    "The sheets are 'old', 'new'.*sheet=old.*sheet=new": workbook(old=ROWS, new=ROWS),
    "sheet 'a', row 6, column 'beta': '#DIV/0!'": workbook(a=[*ROWS, [], ["d", "#DIV/0!", 1]]),
    "no estimates were recognised": parquet({"beta": [True], "se": [1.0]}),
}


@pytest.mark.parametrize("message", FAULTS)
def test_a_fault_is_named(message):
    with pytest.raises(InputError, match=message):
        measured(FAULTS[message])
