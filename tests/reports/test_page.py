import numpy as np
import pandas as pd

from thompsonlab.reports.page import Report, ReportTable, Section, interval


def test_a_page_shows_no_empty_column_and_no_empty_table():
    frame = pd.DataFrame(
        {
            "agent": ["a", "b"],
            "zeros": [0.0, 0.0],
            "partly": [np.nan, 1.5],
            "nans": np.nan,
            "nones": None,
            "blanks": ["", " "],
            "dashes": interval(None),
            "counts": pd.array([None, None], "Int64"),
            "dates": pd.NaT,
        }
    )
    tables = [ReportTable(frame), ReportTable(frame[["nans"]], "Of nothing.")]
    assert list(tables[0].frame) == ["agent", "zeros", "partly"]
    page = Report("", [], [Section("", tables=tables)]).html()
    assert (page.count("</th>"), page.count("<table>"), "Of nothing." in page) == (3, 1, False)
