"""What a row is: the same numbers give the same result, in whatever form they come."""

import json

import numpy as np
import openpyxl
import pandas as pd
import pytest
from typer.testing import CliRunner

import thompsonlab as tl
from benchmarks.exports import export
from thompsonlab.cli.main import app

PLAIN = pd.DataFrame({"variant": ["A", "B"], "visitors": 50_000, "conversions": [1500, 1800]})


def made(traits, lift=0.2, **options):
    return export(np.random.default_rng(0), lift, traits, **options)(14)


def lifts(table, **options):
    return tl.analyze(table, **options).arms[["visitors", "lift", "low", "high"]].to_numpy()


@pytest.fixture(scope="module")
def plain():
    return lifts(PLAIN)


FORMS = {
    "another name": PLAIN.rename(columns={"conversions": "signups"}),
    "a rate": PLAIN.drop(columns="conversions").assign(conversion_rate=["3%", "3.6%"]),
    "moments": PLAIN.drop(columns="conversions").assign(
        mean=[0.03, 0.036], variance=[0.03 * 0.97, 0.036 * 0.964]
    ),
    "empty columns": PLAIN.assign(revenue=None, propensity=None, date="", note="x"),
    "paired columns": pd.DataFrame(
        {"A visitors": [50_000], "A orders": 1500, "B visitors": 50_000, "B orders": 1800}
    ),
    "measures in rows": pd.DataFrame(
        {"what": ["Visitors", "Orders"], "A": [50_000, 1500], "B": [50_000, 1800]}
    ),
    "a table each": {arm: rows.drop(columns="variant") for arm, rows in PLAIN.groupby("variant")},
}


@pytest.mark.parametrize("form", FORMS)
def test_every_form_gives_one_result(form, plain):
    np.testing.assert_allclose(lifts(FORMS[form]), plain, atol=1e-4)


def test_a_column_of_values_for_each_variant():
    table = pd.DataFrame({"control": [1, 0, 0, 0] * 50, "new": [1, 0] * 50 + [None] * 100})
    assert lifts(table)[:, :2].tolist() == [[200, 0], [100, 1]]


def test_a_workbook_with_a_title_or_a_sheet_for_each_variant(tmp_path, plain):
    one, two = openpyxl.Workbook(), openpyxl.Workbook()
    for row in (["Our test"], [], list(PLAIN), *PLAIN.to_numpy().tolist()):
        one.active.append(row)
    for arm, *counts in PLAIN.to_numpy().tolist():
        sheet = two.create_sheet(arm)
        sheet.append(["visitors", "conversions"])
        sheet.append(counts)
    for book in (one, two):
        book.save(tmp_path / "test.xlsx")
        np.testing.assert_allclose(lifts(tmp_path / "test.xlsx"), plain)


def test_a_file_for_each_variant_on_the_command_line_and_again_from_its_settings(tmp_path):
    for arm, rows in PLAIN.groupby("variant"):
        rows.drop(columns="variant").to_csv(tmp_path / f"{arm}.csv", index=False)
    files = [str(tmp_path / f"{arm}.csv") for arm in "AB"]
    assert tl.analyze(tmp_path).winner == "B"
    ran = CliRunner().invoke(app, ["analyze", *files, "--out", str(tmp_path / "out")])
    assert ran.exit_code == 0, ran.exception
    assert tl.analyze(tmp_path / "out/settings.json").winner == "B"


def test_leftovers_among_parquet_parts_are_skipped(tmp_path, plain):
    (tmp_path / "_temporary/0").mkdir(parents=True)
    for folder in (tmp_path, tmp_path / "_temporary/0"):
        PLAIN.to_parquet(folder / "part-0.parquet")
    np.testing.assert_allclose(lifts(tmp_path), plain)


@pytest.mark.parametrize("traits", ["running lag", "running moments revenue"])
def test_running_totals_give_what_their_last_rows_give(traits):
    table = made(traits)
    last = lifts(table.tail(2))
    if "variance" in table:
        table.loc[5:9, "variance"] = None
    result = tl.analyze(table)
    assert result.summary()["unit"] == "running"
    assert "running totals" in result.report().html()
    np.testing.assert_allclose(result.arms[["visitors", "lift", "low", "high"]], last, atol=1e-6)


def test_growing_traffic_is_not_running_totals():
    rng, sizes = np.random.default_rng(0), 20_000 * 1.05 ** np.arange(40)
    visitors = rng.poisson(np.repeat(sizes, 2))
    table = pd.DataFrame(
        {"day": np.arange(80) // 2, "variant": ["A", "B"] * 40, "visitors": visitors}
    )
    result = tl.analyze(table.assign(orders=rng.binomial(visitors, 0.3)))
    assert result.arms["visitors"].sum() == visitors.sum()
    assert "growing traffic" in result.warnings()[-1]


def test_two_readings_with_two_verdicts_are_refused():
    table = pd.DataFrame({"day": [1, 1, 2, 2], "variant": list("ABAB")})
    table = table.assign(visitors=[20_000, 20_000, 40_000, 40_000], orders=[600, 660, 1200, 1330])
    with pytest.raises(tl.InputError, match="--cumulative or --no-cumulative"):
        tl.analyze(table)
    assert [tl.analyze(table, cumulative=each).winner for each in (True, False)] == [None, "B"]


@pytest.mark.parametrize("column", ["user_id", "shopper"])
def test_a_user_counts_once_under_any_name(column):
    sessions = made("sessions").rename(columns={"user_id": column})
    np.testing.assert_allclose(lifts(sessions), lifts(made("")))


def test_repeats_whose_first_visit_was_pruned_count():
    log = pd.DataFrame({"user": [1, 1, 2, 2, 3], "arm": list("aabbb"), "reward": [0, 1, 0, 1, 0]})
    result = tl.analyze(log.assign(repeat=[False, True, True, True, False]))
    assert result.arms[["visitors", "total"]].to_numpy().tolist() == [[1, 1], [2, 1]]


def test_stacked_experiments_and_metrics_get_a_result_each(tmp_path):
    other = PLAIN.assign(conversions=[2000, 1500])
    parts = {
        ("x", "orders"): PLAIN,
        ("y", "orders"): other,
        ("y", "bounces"): other,
        ("z", "orders"): PLAIN[:1],
    }
    table = pd.concat(parts, names=["experiment", "metric"]).reset_index([0, 1])
    result = tl.analyze(table, direction="bounces=lower", out=tmp_path)
    assert {name: own.winner for name, own in result.items()} == {
        "x / orders": "B",
        "y / orders": "A",
        "y / bounces": "B",
    }
    summary = json.loads((tmp_path / "summary.json").read_text())
    assert (summary["winner"], summary["stop"], len(summary["withheld"])) == (None, False, 1)
    assert list(summary["refused"]) == ["z / orders"]


def test_a_rate_is_told_from_a_total_by_its_numbers():
    table = made("uneven rates")
    counts = lifts(made("uneven daily"))
    np.testing.assert_allclose(
        lifts(table.rename(columns={"conversion_rate": "x"})), counts, atol=1e-3
    )


def test_every_column_is_used_checked_or_ignored():
    table = made("ramp").assign(colour=lambda t: np.arange(len(t)) % 3, note=lambda t: t.index)
    summary = tl.analyze(table).summary()
    assert summary["columns"] == {
        "event_date": "time",
        "variant": "arm",
        "reward": "reward",
        "colour": "checked",
        "note": "ignored",
    }
    assert "Ignored: “note”" in summary["reading"]


def test_a_blank_is_zero_only_when_said_or_certain():
    table = pd.DataFrame({"variant": ["A", "B"] * 20, "revenue": [5, None, None, 8] * 10})
    with pytest.raises(tl.InputError, match=r"row 2 .* --blank-as-zero"):
        tl.analyze(table)
    assert lifts(table, blank_as_zero=True)[1, 1] == pytest.approx(0.6)
    assert lifts(table.assign(orders=1 * table["revenue"].notna()))[1, 1] == pytest.approx(0.6)


def test_totals_with_no_column_of_visitors_are_refused():
    with pytest.raises(tl.InputError, match="--trials"):
        tl.analyze(made("uneven daily").rename(columns={"visitors": "seen"}), reward="signups")


def test_a_label_with_stray_markup_is_told():
    table = pd.concat(
        [PLAIN, pd.DataFrame({"variant": ["<b>B</b>"], "visitors": 1, "conversions": 0})]
    )
    assert "'<b>B</b>', 'B' differ only" in tl.analyze(table).warnings()[0]


def test_counts_of_those_who_converted_and_of_the_others(plain):
    table = pd.DataFrame({"variant": list("AABB"), "converted": [1, 0] * 2})
    np.testing.assert_allclose(lifts(table.assign(count=[1500, 48_500, 1800, 48_200])), plain)


def test_a_named_count_is_not_an_amount_behind_another(plain):
    np.testing.assert_allclose(
        lifts(PLAIN.assign(x=PLAIN["conversions"], conversions=9), reward="x"), plain
    )


@pytest.mark.parametrize(
    "times",
    [{"look": lambda t: t.index // 2}, {"day": lambda t: "Day " + (t.index // 2).astype(str)}, {}],
)
def test_running_totals_are_found_without_dates(times):
    table = made("running").drop(columns="date").assign(**times)
    assert tl.analyze(table).summary()["unit"] == "running"
