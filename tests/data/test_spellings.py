"""Cells as exports and DataFrames really hold them."""

import numpy as np
import pandas as pd
import pytest

from thompsonlab.data.events import read_events
from thompsonlab.data.table import open_table
from thompsonlab.errors import InputError


def read(cells, kind):
    with open_table(pd.DataFrame({"x": cells})) as table:
        return table.kind_of("x") if kind is None else table.values("x", kind).tolist()


def test_an_object_column_keeps_its_late_fractions():
    cells = pd.Series([0] * 5000 + [0.4, 19.99, 2.5] + [0] * 7, dtype=object)
    assert read(cells, "number") == cells.tolist()


def test_ranges_are_categories_and_percentages_are_numbers():
    assert read(["18_24", "25_34"], None) == "category"
    assert read(["5%", "10 %"], None) == "number"
    assert read(["5%", "12.5 %", "0.5"], "number") == [0.05, 0.125, 0.5]


@pytest.mark.parametrize(
    ("cell", "meant"),
    [
        ("31 Jan 24", "2024-01-31"),
        ("January 31, 24", "2024-01-31"),
        ("31 Jan 2024", "2024-01-31"),
        ("20240131140000", "2024-01-31 14:00"),
        ("20240131T140000Z", "2024-01-31 14:00"),
        ("2024-01-31 14:00:00 +0100", "2024-01-31 13:00"),
        ("2024-01-31 14:00:00 UTC", "2024-01-31 14:00"),
        ("2024-01-31 02:00:00 PM", "2024-01-31 14:00"),
    ],
)
def test_times(cell, meant):
    assert read([cell], "time") == [
        pytest.approx(pd.Timestamp(meant).timestamp() / 86_400, abs=1e-6)
    ]


def test_an_ambiguous_zone_is_named():
    with pytest.raises(InputError, match=r"BST.*ambiguous zone"):
        read(["2024-07-01 14:00:00 BST"], "time")


@pytest.mark.parametrize("last", ["Exported on 2024-07-01", "Report generated: 1 July"])
def test_a_footer_is_left_out_but_not_a_new_item(last, tmp_path):
    path = tmp_path / "today.csv"
    path.write_text(f"headline,clicks,impressions\nold,1,10\nolder,2,10\nnew,,\n{last}\n")
    with open_table(path) as table:
        assert table.values("headline", "text").tolist() == ["old", "older", "new"]


def test_a_frames_own_kinds_of_column_are_read(capsys):
    log = pd.DataFrame({"arm": [1, "GREEN", "green"], "reward": [0, 1, 0], "propensity": 0.5})
    log["eligible"] = [[1, "GREEN"], np.array(["GREEN", "green"]), ("green", 1)]
    log["band"], log[7] = pd.cut([1, 2, 3], 2), pd.arrays.SparseArray([0, 0, 1])
    log["month"] = pd.period_range("2024-01", periods=3, freq="M")
    events = read_events(log, context=["band"])
    assert events.arms == ("1", "GREEN", "green")
    assert events.available.tolist() == [[1, 1, 0], [0, 1, 1], [1, 0, 1]]
    assert "differ only in case" in capsys.readouterr().err
