import csv
import io

from hypothesis import given, settings
from hypothesis import strategies as st

from exporters.cells import csv_bytes
from sidecar.model.text import unescape_formula


def cells(*row):
    data = csv_bytes(["column"] * len(row), [row])
    assert data.startswith(b"\xef\xbb\xbf")
    return list(csv.reader(io.StringIO(data.decode("utf-8-sig"), newline="")))[1]


@settings(derandomize=True, max_examples=300)
@given(st.text("=+-@'\t\r\n ,\"a1＝", max_size=6))
def test_no_text_starts_a_formula_and_all_comes_back(text):
    cell, _ = cells(text, "")
    assert not cell.lstrip().startswith(tuple("=+-@＝"))
    assert not cell.startswith(("\t", "\r"))
    assert unescape_formula(cell) == text


def test_other_values():
    assert cells(None, -3, True, ("é",), {"a": 1}, "'tis") == ["", "-3", "true", '["é"]', '{"a":1}', "'tis"]
