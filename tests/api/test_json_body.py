"""Lifting the columns out of a JSON body changes nothing but the time."""

import json

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from ebshrink.api import json_body
from ebshrink.api.jobs import Call, Job
from ebshrink.api.problems import Problem
from ebshrink.api.settings import Settings
from ebshrink.core.request.errors import InputError
from ebshrink.core.request.options import EstimateRequest

SETTINGS = Settings()
NUMBERS = ["0", "-3", "0.1", "-2.5E-3", "1e300", "4.9e-324", "123456789012345678901234567890", "null", "NaN"]
OTHERS = [
    "true",
    "false",
    '"1"',
    '"]"',
    "[1]",
    "[]",
    "{}",
    "Infinity",
    "1e999",
    "",
    "01",
    ".5",
    "-NaN",
    "nul",
]


def read(text, limits=SETTINGS):
    body = text.encode()
    return json_body.json_fields(body, EstimateRequest, Call(Job(""), body, limits, lambda cost: None))


def assert_read_as_the_standard_library_does(text):
    try:
        expected = json.loads(text)
    except ValueError:
        with pytest.raises(InputError, match="not valid JSON"):
            read(text)
        return
    fields = read(text)
    assert list(fields) == list(expected)
    for name, value in fields.items():
        if isinstance(value, np.ndarray):
            assert {type(each) for each in expected[name]} <= {int, float, type(None)}
            np.testing.assert_array_equal(value, np.array(expected[name], float), strict=True)
        else:
            assert json.dumps(value) == json.dumps(expected[name])


@settings(derandomize=True, deadline=None, max_examples=300)
@given(
    st.lists(st.sampled_from(NUMBERS * 8 + OTHERS), max_size=12),
    st.sampled_from([",", " ,\n "]),
    st.integers(1, 60),
    st.sampled_from([json_body.simdjson, None]),
)
def test_any_list_in_any_blocks(items, comma, block, simdjson):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(json_body, "simdjson", simdjson)
        patch.setattr(json_body, "BLOCK_BYTES", block)
        assert_read_as_the_standard_library_does(f'{{"s": [1, 2], "z" : [{comma.join(items)}], "df": [3]}}')


@pytest.mark.parametrize(
    "text",
    [
        '{"covariates": {"s": [7, 8]}, "z": [1, 2], "s": [3, 4]}',
        '{"covariates": {"z": [7, 8]}}',
        '{"z": [1, 2], "z": [3]}',
        '{"z": [1, 2], "z": 5}',
        '{"a\\"z": [1, 2], "s": 1}',
        '{"prior": "\\"z\\": [1, 2]", "z": [3]}',
        '{"z": [1, 2',
        '{"z": [1, 2]]}',
    ],
)
def test_only_the_requests_own_fields_are_lifted(text):
    assert_read_as_the_standard_library_does(text)


def test_long_columns_with_gaps_become_arrays():
    z = np.random.default_rng(0).standard_cauchy(20_000)
    z[::7_000] = np.nan
    for text in (
        json.dumps({"z": z.tolist()}),
        "\ufeff" + json.dumps({"z": z.tolist()}).replace("NaN", "null"),
    ):
        assert isinstance(read(text)["z"], np.ndarray)
        np.testing.assert_array_equal(read(text)["z"], z)


def test_an_error_is_placed_in_the_text_that_was_sent():
    with pytest.raises(InputError, match="line 3 column 11"):
        read('{"z": [1,\n2,\n3], "s": 1x}')


def test_a_column_may_be_as_long_as_the_limit():
    assert len(read('{"z": [1, 2, 3]}', Settings(max_rows=3))["z"]) == 3
    with pytest.raises(Problem, match="past the limit of 3 rows"):
        read('{"z": [1, 2, 3, 4]}', Settings(max_rows=3))
