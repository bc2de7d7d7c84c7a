"""Rows and columns that look like something else give what the plain table gives."""

import numpy as np
import pandas as pd
import pytest

import thompsonlab as tl
from benchmarks.exports import export

COUNTS = ["visitors", "orders"]


def daily(seed=0, share=0.5, lift=0.2):
    rng = np.random.default_rng(seed)
    new = rng.binomial(10_000, share, 14)
    visitors = np.ravel([10_000 - new, new], "F")
    table = pd.DataFrame({"day": np.arange(28) // 2, "variant": ["A", "B"] * 14})
    orders = rng.binomial(visitors, [0.05, 0.05 * (1 + lift)] * 14)
    return table.assign(visitors=visitors, orders=orders)


def sessions():
    rng = np.random.default_rng(0)
    user = np.repeat(np.arange(1000), rng.choice([1, 2, 30], 1000, p=[0.6, 0.3, 0.1]))
    table = pd.DataFrame({"user_id": user, "variant": np.where(user // 2 % 2, "B", "A")})
    return table.assign(converted=1 * (rng.random(1000) < 0.2)[user])


def figures(result):
    return result.arms[["visitors", "mean", "lift", "low", "high"]].to_numpy()


def assert_alike(table, plain, **options):
    found, wanted = figures(tl.analyze(table, **options)), figures(tl.analyze(plain))
    np.testing.assert_allclose(found, wanted, atol=1e-3)


def test_unix_times_are_found_under_any_name_and_ids_are_not():
    plain = export(np.random.default_rng(0), 0.0, "ramp")(14)
    table = plain.assign(date="2025-04-01", ticket=1_700_000_000 + plain.index % 900)
    table["assigned"] = table.pop("event_date").astype("datetime64[ms]").astype("int64")
    assert tl.analyze(table).summary()["columns"]["assigned"] == "time"
    assert_alike(table, plain)


def test_metrics_that_share_their_visitors_get_a_result_each():
    buys = daily(lift=0)
    stacked = pd.concat([buys.assign(kind="buy"), buys.assign(kind="bounce", orders=1500)])
    found = tl.analyze(stacked)
    np.testing.assert_allclose(figures(found["buy"]), figures(tl.analyze(buys)))
    assert "Less of “bounce”" in found["bounce"].withheld[0]
    users = sessions().drop_duplicates()
    assert len(tl.analyze(pd.concat([users.assign(kind=kind) for kind in "xy"]))) == 2
    even = pd.concat([buys.assign(visitors=5000, kind=kind) for kind in "xy"])
    assert tl.analyze(even).summary()["columns"]["kind"] == "segment"


@pytest.mark.parametrize(
    ("layers", "label"),
    [
        ([["device"]], "Everyone"),
        ([["country"], ["device", "country"]], None),
        ([["device"], ["country"], ["device", "country"]], "All"),
        ([["variant"]], "Total"),
    ],
)
def test_subtotals_are_left_out(layers, label):
    pairs = [(device, country) for device in ("phone", "desk") for country in ("fr", "uk")]
    plain = pd.concat(daily(i).assign(device=d, country=c) for i, (d, c) in enumerate(pairs))
    keys, parts = ["day", "variant", "device", "country"], [plain]
    for layer in layers:
        sums = plain.groupby([key for key in keys if key not in layer], as_index=False)[COUNTS]
        parts.append(sums.sum().assign(**dict.fromkeys(layer, label)))
    assert_alike(pd.concat(parts), plain)


def test_a_total_whose_parts_overlap_is_read_alone():
    whole = daily()
    parts = [whole.assign(device=d, visitors=whole["visitors"] - n) for n, d in enumerate("xy", 99)]
    assert_alike(pd.concat([*parts, whole.assign(device="(all)")]), whole)


@pytest.mark.parametrize("cumulative", [None, True])
@pytest.mark.parametrize("column", COUNTS)
def test_one_column_may_run_while_the_other_does_not(column, cumulative):
    plain = daily()
    table = plain.assign(**{column: plain.groupby("variant")[column].cumsum()})
    assert_alike(table, plain, cumulative=cumulative)


def test_running_orders_of_one_mailing():
    table = daily().assign(visitors=[50_120, 49_880] * 14)
    table["orders"] = table.groupby("variant")["orders"].cumsum()
    assert_alike(table, table.tail(2))


@pytest.mark.parametrize(("sd", "digits"), [(0.05, 3), (3.0, 3), (0.3, 0)])
def test_an_average_under_steady_traffic_is_no_total(sd, digits):
    table = daily(share=0.45).drop(columns="orders")
    table["dwell"] = np.random.default_rng(0).normal(50, sd, 28).round(digits)
    result = tl.analyze(table, alpha=1e-5, split="A=0.55,B=0.45")
    assert result.winner is None
    assert result.arms["mean"].to_numpy() == pytest.approx(50, rel=0.1) or result.withheld
    if sd == 3:
        assert "--mean or --total" in result.withheld[0]
        assert tl.analyze(table, total="dwell", split="A=0.55,B=0.45").winner == "B"


def test_guests_are_known_by_another_id_or_else_are_told():
    plain = sessions()
    table = plain.assign(user_id=plain["user_id"].where(plain["user_id"] % 2 == 0))
    assert_alike(table.assign(jar="c" + plain["user_id"].astype(str)), plain)
    table.loc[table["user_id"].isna(), "converted"] = 1 * (table["variant"] == "B")
    result = tl.analyze(table)
    assert f"blank in {table['user_id'].isna().sum():,} row(s), which" in " ".join(result.withheld)


def test_a_users_visits_are_averaged_or_added_as_said():
    table = sessions().drop(columns="converted")
    table["took"] = np.where(table["variant"] == "B", 360, 400) + table.index % 7
    by_user = table.groupby(["variant", "user_id"])["took"]
    for role, truth in (("mean", by_user.mean()), ("total", by_user.sum())):
        found = tl.analyze(table, **{role: "took"}).arms["mean"]
        np.testing.assert_allclose(found, truth.groupby("variant").mean())
    assert "--total or --mean" in tl.analyze(table).withheld[0]


@pytest.mark.parametrize("totals", [False, True])
def test_an_outcome_in_words_does_not_reverse_the_result(totals):
    table = pd.DataFrame({"variant": list("AABB"), "reached": ["cart", "home"] * 2})
    table = table.assign(visitors=[2000, 8000, 1200, 8800], orders=[800, 40, 600, 44])
    if not totals:
        table = table.loc[table.index.repeat(table.pop("visitors"))]
        table["orders"] = table.groupby(level=0).cumcount() < table["orders"]
    result = tl.analyze(table)
    assert "--segments" in result.withheld[0]
    assert result.arms["lift"]["B"] == pytest.approx(644 / 840 - 1)
    assert tl.analyze(table, segments=["none"]).winner == "A"
    within = tl.analyze(table, segments="reached")
    assert (within.winner, within.table()["raw mean"].tolist()) == ("B", [0.0644, 0.084])


def test_sheets_may_differ_in_their_columns(tmp_path):
    plain = daily()
    with pd.ExcelWriter(tmp_path / "test.xlsx") as book:
        plain[::2][["day", *COUNTS]].to_excel(book, sheet_name="A", index=False)
        other = plain[1::2][[*COUNTS[::-1], "day"]].assign(note="x")
        other.to_excel(book, sheet_name="B", index=False)
        plain[:2].to_excel(book, sheet_name="Summary", index=False)
    assert_alike(tmp_path / "test.xlsx", plain)


@pytest.mark.parametrize("twin", ["new\tpage", "new\npage", "new  page"])
def test_a_label_that_differs_in_its_spaces_is_told(twin):
    table = pd.DataFrame({"variant": ["old", "new page", twin], "visitors": 100, "orders": 5})
    assert "differ only" in tl.analyze(table).warnings()[0]
