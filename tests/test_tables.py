import csv

import numpy as np
import pandas as pd
import pytest
from hypothesis import example, given
from hypothesis import strategies as st

from stepseg.errors import InputError
from stepseg.tables import as_text, from_text, read_rows, read_table, to_numbers

CELLS = st.text('ab1 ,;|"\n', min_size=1, max_size=6).map(str.strip).filter(bool)


@given(st.lists(st.lists(CELLS, min_size=3, max_size=3), max_size=5), st.sampled_from(",;\t|"))
@example([["1", "1", ";\n1;"]], ",")
def test_quoted_cells_come_back_under_any_separator(tmp_path_factory, body, separator):
    path, rows = tmp_path_factory.mktemp("rows") / "a.csv", [["x", "y", "z"], *body]
    with path.open("w", newline="") as file:
        csv.writer(file, delimiter=separator, quoting=csv.QUOTE_ALL).writerows(rows)
    assert read_rows(path) == rows


def test_titles_blank_rows_and_spare_separators_are_left_out(tmp_path):
    (path := tmp_path / "a.csv").write_text("\ufeffMy diary\n\nday;kg;\nMon;72,5;\n;;\nTue\n")
    assert read_table(path).to_dict("list") == {"day": ["Mon", "Tue"], "kg": ["72,5", ""]}
    with pytest.raises(InputError, match="no row names"):
        read_table(path, lambda row: "pounds" in row)


@pytest.mark.parametrize(
    ("cells", "numbers"),
    [
        (["9,812", "9,8", "10"], [9.812, 9.8, 10]),
        (["1.234", "850,5"], [1234, 850.5]),
        (["1,234.5", "2.5"], [1234.5, 2.5]),
        (["1\u00a0234,5", "−2"], [1234.5, -2]),
        (["1,5E-03", "", "NULL", "n/a"], [0.0015, np.nan, np.nan, np.nan]),
    ],
)
def test_numbers_as_people_write_them(cells, numbers):
    np.testing.assert_allclose(to_numbers(pd.Series(cells)), numbers)


@given(st.text("=+-@ a1", min_size=1))
def test_no_text_starts_a_formula(text):
    assert not as_text(text).lstrip().startswith(tuple("=+-@"))
    assert from_text(as_text(text)) == text
