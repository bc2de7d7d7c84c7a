import gzip

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from thompsonlab.data import loading
from thompsonlab.data.layout import with_names
from thompsonlab.data.table import open_table
from thompsonlab.errors import InputError

CLEAN = 'name,price,views\n"Tea, ""green""",1200.5,3052\nCafé,-0.25,7\n'
EXPECTED = [['Tea, "green"', "Café"], [1200.5, -0.25], [3052, 7]]
SAVED_FORMS = {
    "clean": CLEAN,
    "windows": "\ufeff" + CLEAN.replace("\n", "\r\n"),
    "mixed line ends": CLEAN.replace("\n", "\r\n", 1),
    "title": "Sales,,\n\n" + CLEAN,
    "notes": "Exported by,Ann\nRows,2\n" + CLEAN + "\n  \n,,\n",
    "header case": CLEAN.replace("name,price,views", " NAME , Price,Views "),
    "total": CLEAN + "Total,1200.25,3059\n",
    "index": ',name,price,views\n0,"Tea, ""green""",1200.5,3052\n1, Cafe\u0301 ,-0.25,7\n',
    "tabs": 'name\tprice\tviews\nTea, "green"\t1.2005e3\t3052.0\nCafé\t−0.25\t7\n',
    "thousands": 'name,price,views\n"Tea, ""green""","1,200.5","3,052"\nCafé,-0.25,7\n',
    "german": 'sep=;\nname;price;views\n"Tea, ""green""";1.200,5;3.052\nCafé;-0,25;7\n',
}


def read(source):
    with open_table(source) as table:
        kinds = {"name": "text", "price": "number", "views": "count"}
        return [table.values(column, kind).tolist() for column, kind in kinds.items()]


def saved(folder, text, name="table.csv"):
    (folder / name).write_bytes(text if isinstance(text, bytes) else text.encode())
    return folder / name


def column(folder, cells, kind, name="x"):
    with open_table(saved(folder, "\n".join([f"{name};y", *(f"{c};1" for c in cells)]))) as table:
        return table.values(name, kind).tolist()


@pytest.mark.parametrize("form", SAVED_FORMS)
def test_saved_forms_give_the_clean_result(tmp_path, form):
    assert read(saved(tmp_path, SAVED_FORMS[form])) == EXPECTED


def test_containers_give_the_same_result(tmp_path):
    frame = pd.read_csv(saved(tmp_path, CLEAN))
    frame.to_parquet(tmp_path / "table.parquet")
    assert read(frame) == read(tmp_path / "table.parquet") == EXPECTED
    assert read(saved(tmp_path, gzip.compress(CLEAN.encode()), "no-suffix")) == EXPECTED


def test_json_lines_and_a_folder_of_parts_give_the_same_result(tmp_path):
    frame = pd.read_csv(saved(tmp_path, CLEAN))
    for lines in (True, False):
        assert read(saved(tmp_path, frame.to_json(orient="records", lines=lines))) == EXPECTED
    with pytest.raises(InputError, match=r"folder with no \.parquet"):
        read(tmp_path)
    frame[:1].to_parquet(tmp_path / "part-9.parquet")
    frame.iloc[1:, ::-1].to_parquet(tmp_path / "part-10.parquet")
    saved(tmp_path, "", "_SUCCESS")
    assert read(tmp_path) == EXPECTED


def test_a_partitioned_folder_has_its_partitions_as_a_column(tmp_path):
    pd.DataFrame({"n": [1, 2], "day": ["a", "b"]}).to_parquet(tmp_path, partition_cols=["day"])
    with open_table(tmp_path) as table:
        assert table.values("day", "category").tolist() == ["a", "b"]


def test_json_has_no_dates_guessed_and_no_ids_rounded(tmp_path):
    text = f'{{"id": {10**22 + 1}, "day": "01-02-2024"}}\n{{"id": 1, "day": "03-04-2024", "n": 1}}'
    with open_table(saved(tmp_path, text)) as table:
        assert table.columns == ("id", "day", "n")
        assert table.values("id", "category").tolist() == [str(10**22 + 1), "1"]
        with pytest.raises(InputError, match="ambiguous"):
            table.values("day", "time")


def test_a_polars_frame():
    polars = pytest.importorskip("polars")
    frame = polars.read_csv(CLEAN.encode()).with_columns(
        id=polars.Series([2**60 + 1, None]), record=polars.Series([{"a": 1, "b": 2}] * 2)
    )
    assert read(frame) == EXPECTED
    with open_table(frame) as table:
        assert table.values("id", "text").tolist() == [str(2**60 + 1), ""]


@pytest.mark.parametrize(
    "text",
    [
        "5.1,3.5,setosa\n4.9,3.0,setosa\n6.3,2.9,virginica\n",
        "p,x,s\ne,x,s\np,b,y\n",
        "39, State, 77516, <=50K\n50, Self, 83311, <=50K\n38, Private, 215646, >50K\n",
        "MCM,0.58,CYT\nAAT,0.43,MIT\nADT,0.10,MIT\n",
        "  2  1 38.5 ? \n  1  1 39.2 88 \n 2 1 38 40 \n",
        "1,,\n2,3,1\n4,5,0\n",
    ],
)
def test_a_file_without_a_header_keeps_its_first_row(tmp_path, text, capsys):
    path, first = saved(tmp_path, text), text.replace(",", " ").split()[0]
    with open_table(path) as table:
        assert (table.rows, table.values("column1", "text")[0]) == (3, first)
    assert "has no header" in capsys.readouterr().err
    with open_table(with_names(path, list("abcd")[: len(table.columns)])) as table:
        assert (table.rows, table.values("a", "text")[0]) == (3, first)
    with pytest.raises(InputError, match="2 names for the"):
        with_names(path, "a,b")


@pytest.mark.parametrize("header", ["name,2023,2024", "0,1,2", "name,price,views"])
def test_a_header_is_no_row_and_names_replace_it(tmp_path, header, capsys):
    path = saved(tmp_path, f"{header}\na,1,2\nb,3,4\n")
    with open_table(path) as table:
        assert table.columns == tuple(header.split(","))
    with open_table(with_names(path, "x,y,z")) as table:
        assert table.values("x", "text").tolist() == ["a", "b"]
    assert "taken for a header" in capsys.readouterr().err


def test_a_single_column_is_not_split(tmp_path):
    with open_table(saved(tmp_path, 'name\nTea | News\nCake\n"a, b"\nc; d\n')) as table:
        assert table.values("name", "text").tolist() == ["Tea | News", "Cake", "a, b", "c; d"]
    with open_table(saved(tmp_path, "subject line\nOffer 1\nOffer 2\n")) as table:
        assert table.columns == ("subject line",)


def test_names_are_never_patterns_or_sql(tmp_path):
    saved(tmp_path, "a,b\n9,9\n", "it's1.csv")
    name = "x'); DROP TABLE cells; --"
    with open_table(saved(tmp_path, f"{name},b\n1,2\n", "it's[1].csv")) as table:
        assert table.values(name, "number").tolist() == [1]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "is empty"),
        ("name,price,views\n", "no rows below the header"),
        (CLEAN.replace("price", "cost"), "no column 'price'.*'cost'"),
        (CLEAN.replace("views", "price"), "2 columns called 'price'"),
        (CLEAN + "a,,1\n", "'price', row 3 .* missing"),
        (CLEAN + "a,inf,1\n", "'price', row 3 .*'inf' is not a finite"),
        (CLEAN + "a,NaN,1\n", "'price', row 3 .*'NaN' is not a finite"),
        (CLEAN + "a,1,-1\n", "'views', row 3 .*'-1' is not a whole"),
        (CLEAN + "a,1,1.5\n", "'views', row 3 .*'1.5' is not a whole"),
        (CLEAN + "a,b,1,1\n", "Line 4 .* more cells"),
        (CLEAN + '"open,1,1\nb,2,2\n', "Line 4 .* stray quotation mark"),
        pytest.param(CLEAN + "a" * 3_000_000 + ",1,1\n", "limit of 2 MB", id="long"),
        (CLEAN.encode("cp1252"), "not UTF-8"),
        (b"PK\x03\x04", "workbook"),
        (b"PAR1 broken", "cannot be read"),
        pytest.param(gzip.compress(CLEAN.encode())[:-12], "cannot be read", id="cut gzip"),
    ],
)
def test_a_fault_gets_one_line(tmp_path, text, message):
    with pytest.raises(InputError, match=message) as caught:
        read(saved(tmp_path, text))
    assert "\n" not in str(caught.value)


def test_a_large_gzip_file_cut_short_is_refused(tmp_path):
    rows = "".join(f"item {i},{i},{i}\n" for i in range(50_000))
    whole = gzip.compress((CLEAN + rows).encode())
    for cut in range(1000, 1012):
        with pytest.raises(InputError, match="cannot be read"):
            read(saved(tmp_path, whole[:-cut]))


def test_a_missing_file_and_the_limits(tmp_path, monkeypatch):
    with pytest.raises(InputError, match="no file at"):
        read(tmp_path / "absent.csv")
    with pytest.raises(InputError, match="limit of 2,000 columns"):
        read(pd.DataFrame(np.zeros((1, 2001))))
    monkeypatch.setattr(loading, "MAX_FILE_BYTES", 10)
    with pytest.raises(InputError, match="over the limit"):
        read(saved(tmp_path, CLEAN))


@pytest.mark.parametrize(
    "cell",
    [
        "2024-01-31",
        "2024/01/31",
        "2024-01-31T01:00:00+01:00",
        "31/01/2024",
        "1/31/24",
        "1/31/2024 12:00:00 AM",
        "31.01.2024 00:00",
        "31 Jan 2024",
        "January 31, 2024",
        "20240131",
        "1706659200",
        "1706659200000",
    ],
)
def test_spellings_of_one_day(tmp_path, cell):
    assert column(tmp_path, [cell], "time") == [19753]


def test_a_spreadsheets_serial_days_are_dates_only_under_that_name(tmp_path):
    assert column(tmp_path, ["45322"], "time", name="Date") == [19753]
    assert column(tmp_path, ["45322"], "time", name="update") == [45322]


def test_numpys_exponents_are_binary(tmp_path):
    assert column(tmp_path, [f"{value:.18e}" for value in (0, 1)], "binary") == [0, 1]
    with pytest.raises(InputError, match="not binary"):
        column(tmp_path, ["1e1"], "binary")


def test_weeks_run_on_across_the_new_year(tmp_path):
    last, first = column(tmp_path, ["201352", "201401"], "time", name="test_week")
    assert 7 <= first - last <= 9


@pytest.mark.parametrize(("cell", "kind"), [("01/02/2024", "time"), ("1.234", "number")])
def test_ambiguous_cells_are_not_guessed(tmp_path, cell, kind):
    with pytest.raises(InputError, match=f"row 1 .*'{cell}' is ambiguous"):
        column(tmp_path, [cell], kind)


@settings(max_examples=15, deadline=None, derandomize=True)
@given(
    st.lists(
        st.tuples(
            st.text("ab ,;\t\"'\né=", min_size=1).map(lambda text: f"<{text}>"),
            st.floats(allow_nan=False, allow_infinity=False),
            st.integers(0, 10**15),
        ),
        min_size=1,
    )
)
def test_what_pandas_writes_comes_back_exactly(tmp_path_factory, rows):
    frame = pd.DataFrame(rows, columns=["name", "price", "views"])
    path = saved(tmp_path_factory.mktemp("saved"), frame.to_csv(index=False))
    assert read(path) == read(frame) == [frame[name].tolist() for name in frame]
