"""The result of analysing an experiment, and its report."""

import math
from typing import Any

import numpy as np
import pandas as pd

from thompsonlab.evaluation.experiments.readout import MAX_TRAFFIC_FACTOR, Readout
from thompsonlab.evaluation.experiments.traffic import sample_ratio_mismatch
from thompsonlab.reports.netcdf import Variables
from thompsonlab.reports.page import Report, ReportFigure, ReportTable, Section, listed, number
from thompsonlab.reports.plots import GUIDE, canvas, shortened, styles
from thompsonlab.reports.result import Result

MOST_PLOTTED = 10


class Analysis(Readout, Result):
    """Each arm's lift over the control, whether to stop, and tomorrow's split.

    Attributes:
        experiment: The table, added up by period and arm.
        rule: The control's index, the margin and the error rate.
        tolerances: The change that each guardrail may suffer.
        prior_sd: The sd of the arms' log effects in past experiments, if a prior was given.
        planned: The planned split, if one was given.
        settings: What `analyze` needs to repeat the run.
    """

    _command = "analyze"

    def summary(self) -> dict[str, Any]:
        def interval(row: Any) -> dict[str, float]:
            value, low, high = map(float, row[["lift", "low", "high"]])
            return {"value": value, "low": low, "high": high}

        arms = self.arms.drop(columns=["low", "high"]).to_dict("index")
        for arm, row in arms.items():
            row["lift"] = interval(self.arms.loc[arm])
            row["guardrails"] = {
                name: interval(found.loc[arm]) | {"status": found["status"][arm]}
                for name, found in self.guardrails.items()
            }
        verdict = {"control": self.control, "winner": self.winner, "stop": self.stop}
        left = {"visitors_left": self.visitors_left, "days_left": self.days_left}
        about = {"metric": self.experiment.metric.name, "mean_delay": self.mean_delay}
        return verdict | left | about | {"arms": arms, "warnings": self.warnings()}

    def table(self) -> pd.DataFrame:
        """A row for each arm, the likeliest best first."""
        arms = self.arms.sort_values("probability_best", ascending=False, kind="stable")
        lifts, intervals = arms["lift"].map(_percent), arms.apply(_range, axis=1)
        lifts[self.control], intervals[self.control] = "control", ""
        chances = arms["probability_best"].map("{:.1%}".format)
        shown = {
            "arm": [shortened(arm) for arm in arms.index],
            "visitors": arms["visitors"],
            "mean": arms["mean"],
            "lift": lifts,
            f"{1 - self.rule.alpha:.0%} interval": intervals,
            "chance best": chances.replace({"100.0%": ">99.9%", "0.0%": "<0.1%"}),
            "next share": arms["share"].map("{:.1%}".format),
        }
        return pd.DataFrame(shown).reset_index(drop=True)

    def finding(self) -> list[str]:
        """Who is winning, by how much, and whether to stop."""
        arms, control = self.arms, _quoted(self.control)
        metric = f"“{self.experiment.metric.name}”"
        others = arms.drop(index=self.control)
        harmed = sorted(arms.index[~self._guardrail_masks[0]])
        vetoes = []
        if harmed:
            vetoes.append(f"{listed([*map(_quoted, harmed)])} harmed a guardrail, and cannot win.")
        if self.winner == self.control:
            verdict = f"Stop, and keep {control}: no variant that may win comes up to its {metric}."
            return [verdict, *vetoes]
        if self.stop and self.winner is None:
            lift = f"lifts {metric} by as much as {self.rule.margin:.1%}"
            return [f"Stop: no variant {lift} over {control}.", *vetoes]
        leader = self.winner or others.drop(index=harmed)["probability_best"].idxmax()
        row = arms.loc[leader]
        if math.isnan(row["lift"]):
            return [
                f"Keep going: there is no {metric} yet in a period that {control} shared with a "
                "variant."
            ]
        change = _percent(row["lift"])
        lift = f"changes {metric} per visitor by {change} against {control} ({_range(row)})"
        notes = vetoes
        if "shrunk_lift" in row:
            notes = [f"Past experiments suggest expecting {_percent(row['shrunk_lift'])}.", *vetoes]
        if self.winner is not None:
            return [f"Stop: {_quoted(leader)} wins. It {lift}.", *notes]
        unproven = [
            f"“{name}”" for name, t in self.guardrails.items() if t["status"][leader] == "open"
        ]
        if row["low"] <= 0:
            why = "That may still be chance."
        elif unproven:
            why = f"That is real, but it is not yet shown to spare {listed(unproven)}."
        else:
            why = "That is real, but another variant may be better still."
        leading = f"The leading variant, {_quoted(leader)}, {lift}. {why}"
        return [f"Keep going: there is no winner yet. {leading}", *notes, _time_left(self)]

    def warnings(self) -> list[str]:
        """A sample ratio mismatch, and missing variances or times."""
        experiment = self.experiment
        messages = sample_ratio_mismatch(experiment, self.planned)
        metrics = experiment.metric, *experiment.guardrails
        if guessed := [f"“{metric.name}”" for metric in metrics if metric.squares is None]:
            messages.append(
                f"The table does not tell how much {listed(guessed)} varies between visitors, so "
                "that is learned from how its rows differ, and intervals are wider. Add a column "
                f"of the sum of each visitor's square, such as “{guessed[0][1:-1]}_squares”."
            )
        if len(experiment.times) == 1 and experiment.columns["time"] is None:
            messages.append(
                "The table has no column of times, so all of it is one period. If the split "
                "changed while the experiment ran, the lifts may be wrong; name the column with "
                "--time."
            )
        return messages

    def report(self) -> Report:
        return Report("The experiment so far", self.finding(), _sections(self), self.warnings())

    def _variables(self) -> dict[str, Variables]:
        periods, lifts = self.history()
        variables: dict[str, Any] = {
            name: (("time", "arm"), lifts[:, part])
            for part, name in enumerate(("lift", "low", "high"))
        }
        variables["time"] = ("time",), self.experiment.times[periods]
        variables["arm"] = ("arm",), np.array(self.experiment.arms, object)
        return {"lifts": variables}


def _sections(result: Analysis) -> list[Section]:
    """Lift over time, the tables and the method."""
    caption = (
        "A mean is for one visitor, had the arm been shown to all the traffic. The chance of being "
        "best guides the split, and is no rule for stopping."
    )
    if result.stop:
        caption += " The next shares apply only if you let the experiment go on."
    guardrails = [
        {
            "guardrail": name,
            "limit": _percent(result.tolerances[name]),
            "arm": arm,
            "change": _percent(row["lift"]),
            "interval": _range(row),
            "status": row["status"],
        }
        for name, found in result.guardrails.items()
        for arm, row in found.drop(index=result.control).iterrows()
    ]
    tables = [ReportTable(result.table(), caption)]
    if guardrails:
        tables.append(ReportTable(pd.DataFrame(guardrails)))
    return [
        Section("Lift over time", figures=[_lift(result), _traffic(result)]),
        Section("Arms", tables=tables),
        _method(result),
    ]


def _time_left(result: Analysis) -> str:
    if result.visitors_left is None:
        margin = (
            "a larger --margin" if result.rule.margin else "--margin, a lift too small to matter,"
        )
        remedy = f"give {margin} to end sooner"
        return f"Even {MAX_TRAFFIC_FACTOR} times the traffic may not settle it; {remedy}."
    days = "" if result.days_left is None else f", or {math.ceil(result.days_left):,} day(s)"
    rounded = float(f"{result.visitors_left:.2g}")
    return f"If the estimates hold, it needs about {rounded:,.0f} more visitors{days}."


def _lift(result: Analysis) -> ReportFigure:
    (periods, lifts), arms = result.history(), list(result.experiment.arms)
    variants = result.arms.drop(index=result.control)
    shown, times = (
        variants.nlargest(MOST_PLOTTED, "probability_best").index,
        _times(result)[periods],
    )
    lifts = 100 * np.minimum(lifts, 1e3)
    last = lifts[-1][:, [arms.index(arm) for arm in shown]]
    limit = np.clip(1.5 * np.nanmax(np.abs(np.append(last[last < 1e5], 1))), 1, 300)
    with canvas(_time_label(result), f"lift over {shortened(result.control, 20)} (%)") as plot:
        for arm, style in styles(arms).items():
            if arm in shown:
                value, low, high = lifts[:, :, arms.index(arm)].T
                plot.curve(arm, times, value, marker=".", **style)
                plot.band(times, low, high, style["color"])
        plot.axes.axhline(0, **GUIDE)
        plot.axes.set_ylim(-min(limit, 100), limit)
        plot.axes.locator_params("x", integer=True)
        caption = "The estimates and intervals as they stood. A band clear of 0 is a real change."
        return plot.finish("lift", caption)


def _traffic(result: Analysis) -> ReportFigure:
    visitors = result.experiment.visitors
    shares = 100 * visitors / np.maximum(visitors.sum(1, keepdims=True), 1)
    with canvas(_time_label(result), "share of the visitors (%)") as plot:
        marker = "." if len(shares) < 50 else ""
        for place, (arm, style) in enumerate(styles(result.experiment.arms).items()):
            if place <= MOST_PLOTTED:
                plot.curve(arm, _times(result), shares[:, place], marker=marker, **style)
        plot.axes.set_ylim(0, 1.1 * shares.max())
        plot.axes.locator_params("x", integer=True)
        return plot.finish("traffic", "How the traffic was split in each period.")


def _times(result: Analysis) -> np.ndarray:
    times = result.experiment.times
    return times - np.floor(times[0]) + 1 if result.experiment.dated else times


def _time_label(result: Analysis) -> str:
    experiment = result.experiment
    if not experiment.dated:
        return shortened(experiment.columns["time"] or "row")
    return f"day, from {pd.Timestamp(experiment.times[0], unit='D'):%Y-%m-%d}"


def _method(result: Analysis) -> Section:
    experiment, settings = result.experiment, result.settings
    used = [f"“{name}” as {role}" for role, name in experiment.columns.items() if name]
    paragraphs = [
        f"The table was read with {listed(used)}, and makes {len(experiment.times):,} period(s). "
        "Arms are compared within periods, so a cycle, a trend or a changing split does not bias "
        "a lift. Each visitor must count once, be assigned at random, and have their outcome "
        "under the date of the visit. A lift is taken to be the same share in every period.",
        f"The intervals are confidence sequences. With probability {1 - result.rule.alpha:.0%}, "
        "they all hold at every look, so you may stop whenever you like. They rest on a normal "
        "approximation, which is cautious while conversions are few. A variant wins once it "
        f"clearly beats the control, no other can beat it by more than {result.rule.margin:.1%}, "
        "and it is shown to keep every guardrail.",
        f"The next split is by {settings['method']}, with at least {settings['floor']:.1%} for "
        "each arm.",
    ]
    if result.mean_delay is not None:
        paragraphs.append(
            f"Conversions come {number(result.mean_delay)} {'days ' * experiment.dated}late on "
            "average, by an exponential fit, and the means include those still to come."
        )
    if result.prior_sd is not None:
        paragraphs.append(
            "The shrunk lifts, the chances and the split take variants' log effects to have an "
            f"sd of {result.prior_sd:.3f}, as in past experiments. The intervals and the verdict "
            "do not."
        )
    return Section("Method and assumptions", paragraphs)


def _quoted(arm: str) -> str:
    return f"“{shortened(arm, 60)}”"


def _percent(share: float) -> str:
    return "–" if math.isnan(share) else "any gain" if math.isinf(share) else f"{share:+.1%}"


def _range(row: pd.Series) -> str:
    return f"{_percent(row['low'])} to {_percent(row['high'])}"
