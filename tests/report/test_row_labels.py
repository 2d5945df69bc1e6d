import pytest

from ebshrink.tables.options import TableOptions
from ebshrink.tables.shrink import shrink_table

METRICS = ["sales", "sales", "visits", "visits"]
DATES = ["2024-01-01", "2024-01-02", "2024-01-03", "2024-01-04"]


@pytest.mark.parametrize(
    ("columns", "options", "expected"),
    [
        ({"name": METRICS, "test": "abab"}, {"group_by": "name"}, "abab"),
        ({"name": METRICS}, {"group_by": "name"}, None),
        ({"day": DATES, "trial": "abcd"}, {}, "abcd"),
        ({"day": DATES}, {}, DATES),
        ({"": "abcd", "symbol": ["TP53", "NA", "", "MYC"]}, {}, ["TP53", "b", "c", "MYC"]),
        ({"metric": METRICS, "trial": "abab"}, {}, ["sales · a", "sales · b", "visits · a", "visits · b"]),
        ({"visitors": "5678", "site": "aaaa"}, {}, None),
        ({"visitors": "5678", "school_id": "1234"}, {}, "1234"),
        ({"id": "abcd", "note": ["x", "x", "NA", "y"]}, {"label": "note"}, "xxcy"),
    ],
)
def test_labels_tell_rows_apart(columns, options, expected):
    columns = columns | {"beta": "1590", "se": "1111"}
    text = "\n".join(",".join(row) for row in [columns, *zip(*columns.values(), strict=True)])
    labels = shrink_table(text.encode(), TableOptions(**options)).names()
    assert labels == (expected and list(expected))
