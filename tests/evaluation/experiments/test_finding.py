"""Every sentence is true of its numbers."""

import pandas as pd
import pytest

import thompsonlab as tl


def analysed(orders, visitors=50_000, arms="ABC", refunds=None, **options):
    table = pd.DataFrame({"variant": list(arms)[: len(orders)], "visitors": visitors})
    return tl.analyze(table.assign(orders=orders, refunds=refunds), **options)


def said(*arguments, **options):
    return " ".join(analysed(*arguments, **options).finding())


def test_a_loser_does_not_lead():
    text = said([1500, 1440])
    assert "no winner yet. “B” changes “orders” per visitor by -4.0% against “A”" in text
    assert "lead" not in text
    assert said([1500, 1200]).startswith("Stop, and keep “A”: “B” does worse. It changes")


def test_a_tie_is_level():
    assert "They are level so far." in said([1500, 1500])


def test_a_veto_is_given_as_the_reason():
    text = said([1500, 1900], refunds=[250, 690], guardrails=["refunds"])
    assert text.startswith("Stop, and keep “A”: the variant breaks a guardrail. “B” cannot win")
    assert "beyond the limit of ±5%" in text
    text = said([1500, 1900, 1100], refunds=[250, 690, 250], guardrails=["refunds"])
    assert "every variant breaks a guardrail or does worse" in text


@pytest.mark.parametrize(
    ("refunds", "status"),
    [(20_000, "safe"), (24_000, "harmed"), (16_000, "harmed"), (21_000, "open")],
)
def test_a_bare_guardrail_guards_both_ways(refunds, status):
    result = analysed([1500, 1900], refunds=[20_000, refunds], guardrails="refunds")
    assert result.guardrails["refunds"]["status"]["B"] == status


@pytest.mark.parametrize(("visitors", "told"), [(0, "has no visitors"), (1, "has 1 visitor")])
def test_an_empty_arm_is_not_judged(visitors, told):
    result = analysed([1500, 0], [50_000, visitors])
    assert f"no winner yet. “B” {told}, too few to judge." in " ".join(result.finding())
    assert "-100" not in " ".join(result.finding())
    assert "nan" not in result.report().html().partition("<main>")[2].partition("<img")[0]


def test_the_control_is_told_by_name_or_said_first():
    assert analysed([1500, 1800], arms=["old", "new"]).control == "old"
    assert said([1500, 1800], arms=["red", "blue"]).startswith(
        "No name tells the control, so “blue”"
    )


def test_less_may_be_better():
    table = pd.DataFrame({"variant": ["A", "B"], "visitors": 50_000, "bounces": [1800, 1500]})
    assert "--direction lower" in tl.analyze(table).withheld[0]
    result = tl.analyze(table, direction="lower")
    assert (result.winner, result.arms["probability_best"].idxmax()) == ("B", "B")
    assert "by -16.7% against “A”" in result.finding()[0]
    assert tl.analyze(table.assign(bounces=1500), direction="lower", margin=0.2).stop


@pytest.mark.parametrize("name", ["returns", "support_tickets", "optOuts"])
def test_more_of_a_harm_does_not_win(name):
    table = pd.DataFrame({"variant": ["A", "B"], "visitors": 50_000, name: [1500, 1800]})
    assert "--direction lower" in tl.analyze(table).withheld[0]


def test_the_traffic_left_includes_that_for_a_guardrail():
    def after(times):
        sizes = {"visitors": round(50_000 * times), "refunds": round(500 * times)}
        orders = [round(1500 * times), round(1900 * times)]
        return analysed(orders, **sizes, guardrails={"refunds": 0.1})

    needed = 1 + after(1).visitors_left / 100_000
    assert (after(0.8 * needed).stop, after(1.1 * needed).winner) == (False, "B")
