import sys

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal

from adatap.formats.tables.reader import read_table


def test_types_nulls_and_a_stored_index(tmp_path):
    pytest.importorskip("pyarrow")
    columns = {"x": [1.234, None, 1e-30], "site": ["a", None, "NA"], "y": [True, None, False]}
    pd.DataFrame(columns, index=[7, 2, 3]).to_parquet(tmp_path / "a.parquet")
    table = read_table(tmp_path / "a.parquet", ["Y"])
    assert list(table.columns) == ["x", "site", "y"]
    assert_array_equal(table["x"], [1.234, np.nan, 1e-30])
    assert table["site"].tolist() == ["a", "", "NA"]
    assert table["y"].tolist() == ["True", "", "False"]


def test_a_damaged_file_is_refused(tmp_path):
    pytest.importorskip("pyarrow")
    (tmp_path / "a.parquet").write_text("x,y\n1,2\n")
    with pytest.raises(ValueError, match="not a readable Parquet file"):
        read_table(tmp_path / "a.parquet", ["y"])


def test_a_missing_extra_is_named(monkeypatch):
    monkeypatch.setitem(sys.modules, "pyarrow.parquet", None)
    with pytest.raises(ValueError, match=r"adatap\[parquet\]"):
        read_table("a.parquet", ["y"])
