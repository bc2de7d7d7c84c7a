"""The result of analysing an experiment, and its report."""

from typing import Any

import numpy as np
import pandas as pd

from thompsonlab.evaluation.experiments.figures import lift_figure, traffic_figure
from thompsonlab.evaluation.experiments.finding import finding
from thompsonlab.evaluation.experiments.readout import Readout
from thompsonlab.evaluation.experiments.verdict import BOTH_WAYS
from thompsonlab.evaluation.experiments.wording import between, change, limit, quoted
from thompsonlab.reports.netcdf import Variables
from thompsonlab.reports.page import Report, ReportTable, Section, listed, number
from thompsonlab.reports.plots import shortened
from thompsonlab.reports.result import Result


class Analysis(Readout, Result):
    """Each arm's lift over the control, whether to stop, and tomorrow's split.

    Attributes:
        experiment: The table, added up by period, segment and arm.
        rule: The control's index, the margin, the error rate, the direction and any planned end.
        tolerances: The change that each guardrail may suffer, or None for 5% either way.
        prior_sd: The sd of the arms' log effects in past experiments, if a prior was given.
        planned: The planned split, if one was given.
        settings: What `analyze` needs to repeat the run.
    """

    _command = "analyze"

    @property
    def reading(self) -> str:
        """What a row was taken for, what became of each column, and which way is better."""
        better = "More" if self.rule.sign > 0 else "Less"
        metric = quoted(self.experiment.measure or self.experiment.metric.name)
        return f"{self.experiment.reading.sentence} {better} of {metric} is better."

    def summary(self) -> dict[str, Any]:
        def interval(row: Any, *names: str) -> dict[str, float]:
            values = (float(row[name]) for name in names or ("lift", "low", "high"))
            return dict(zip(("value", "low", "high"), values, strict=True))

        arms: dict[Any, dict[Any, Any]] = self.arms.to_dict("index")
        for arm, row in arms.items():
            row["lift"] = interval(row)
            if self.absolute:
                row["difference"] = interval(row, "difference", "difference_low", "difference_high")
            for name in ("low", "high", "difference_low", "difference_high"):
                row.pop(name, None)
            row["guardrails"] = {
                name: interval(found.loc[arm]) | {"status": found["status"][arm]}
                for name, found in self.guardrails.items()
            }
        read = self.experiment.reading
        return {
            **{"control": self.control, "winner": self.winner, "stop": self.stop},
            **{"withheld": self.withheld, "visitors_left": self.visitors_left},
            **{"days_left": self.days_left, "metric": self.experiment.metric.name},
            **{"reading": self.reading, "unit": read.unit, "columns": dict(read.columns)},
            **{"mean_delay": self.mean_delay, "arms": arms, "warnings": self.warnings()},
        }

    def table(self) -> pd.DataFrame:
        """A row for each arm, the likeliest best first."""
        arms, absolute = self.arms, self.absolute
        effects = [
            (change(value, absolute), between(low, high, absolute))
            for value, low, high in self._effects.T
        ]
        effects[self.rule.control] = "control", ""
        chances = arms["probability_best"].map("{:.1%}".format)
        shown = {
            "arm": [shortened(arm) for arm in arms.index],
            "visitors": arms["visitors"],
            "raw mean": (raw := arms["total"] / arms["visitors"]),
            "mean": arms["mean"],
            "difference" if absolute else "lift": [value for value, _ in effects],
            f"{1 - self.rule.alpha:.0%} interval": [ends for _, ends in effects],
            "chance best": chances.replace({"100.0%": ">99.9%", "0.0%": "<0.1%"}),
            "next share": arms["share"].map("{:.1%}".format),
        }
        if np.allclose(raw, arms["mean"], rtol=0.01, atol=0, equal_nan=True):
            del shown["raw mean"]
        if self.withheld:
            del shown["chance best"]
        order = np.argsort(-arms["probability_best"].to_numpy(), kind="stable")
        return pd.DataFrame(shown).iloc[order].reset_index(drop=True)

    def finding(self) -> list[str]:
        """Who is winning, by how much, and whether to stop; or why there is no verdict."""
        return finding(self)

    def warnings(self) -> list[str]:
        """Why the verdict is withheld, if it is, and then what else the checks found."""
        return [*self.withheld, *self._notes()]

    def report(self) -> Report:
        return Report("The experiment so far", self.finding(), _sections(self), self._notes())

    def __repr__(self) -> str:
        table = self.table().to_string(index=False, float_format=number, na_rep="–")
        return "\n\n".join([table, " ".join(self.finding()), *self._notes(), self.reading])

    def _notes(self) -> list[str]:
        experiment = self.experiment
        notes = list(self._findings.notes)
        metrics = experiment.metric, *experiment.guardrails
        if guessed := [metric.name for metric in metrics if metric.squares is None]:
            notes.append(
                f"The table does not tell the spread of {listed([*map(quoted, guessed)])} between "
                "visitors, so that is learned from how its rows differ, and intervals are wider. "
                f"Add a column of the sum of each visitor's square, such as “{guessed[0]}_squares”."
            )
        if (
            experiment.columns["time"] is None
            and np.ptp(experiment.times) == 0
            and experiment.weights is None
        ):
            notes.append(
                "The table has no column of times, so all of it is one period. If the split "
                "changed while the experiment ran, the lifts may be wrong; name the column with "
                "--time."
            )
        if experiment.running and len(self._split.changes):
            notes.append(
                "The split changed. If visitors add to the running totals after their first "
                "period, the arm that gained traffic looks lower than it is."
            )
        if self._end < experiment.times[-1]:
            end = experiment.when(self._end)
            notes.append(f"The planned end came at {end}, so later rows are not compared.")
        return notes

    def _variables(self) -> dict[str, Variables]:
        times, effects = self.history()
        names = "difference" if self.absolute else "lift", "low", "high"
        variables: dict[str, Any] = {
            name: (("time", "arm"), effects[:, part]) for part, name in enumerate(names)
        }
        variables["time"] = ("time",), times
        variables["arm"] = ("arm",), np.array(self.experiment.arms, object)
        return {"lifts": variables}


def _sections(result: Analysis) -> list[Section]:
    """The reading, lift over time, the tables and the method."""
    caption = "A mean is for one visitor, had the arm been shown to all the traffic."
    if "raw mean" in result.table():
        caption += " The raw mean is its total over its own visitors."
    if result.withheld:
        caption += " A check failed, so these figures may mislead, and do not steer the split."
    else:
        caption += " The chance of being best guides the split, and is no rule for stopping."
    if result.stop:
        caption += " The next shares apply only if you let the experiment go on."
    guardrails = [
        {
            "guardrail": name,
            "limit": limit(result.tolerances[name], BOTH_WAYS),
            "arm": arm,
            "change": change(row["lift"]),
            "interval": between(row["low"], row["high"]),
            "status": row["status"],
        }
        for name, found in result.guardrails.items()
        for arm, row in found.drop(index=result.control).iterrows()
    ]
    tables = [ReportTable(result.table(), caption)]
    if guardrails:
        tables.append(ReportTable(pd.DataFrame(guardrails)))
    return [
        Section("How the table was read", [result.reading]),
        Section("Over time", figures=[lift_figure(result), traffic_figure(result.experiment)]),
        Section("Arms", tables=tables),
        Section("Method and assumptions", method(result)),
    ]


def method(result: Analysis) -> list[str]:
    """The method's paragraphs, as it was applied to this table."""
    experiment, settings, rule = result.experiment, result.settings, result.rule
    within = "periods" + " and segments" * (len(set(experiment.segments)) > 1)
    within += ", pooled while the split stayed the same" * experiment.running
    weighed = experiment.weights is not None and not experiment.columns["trials"]
    looks = "The intervals are confidence sequences, which you may look at whenever you like."
    if rule.planned_visitors is not None:
        looks = (
            "The intervals are group-sequential, with O'Brien-Fleming spending up to the planned "
            f"end of {rule.planned_visitors:,} visitors. That must be fixed at the start, and "
            f"you may look once a {'day' if experiment.dated else 'period'}."
        )
    paragraphs = [
        f"Arms are compared within {within}, so that a cycle, a trend or a changing split does not "
        f"bias them. {'Visits are weighed by their inverse propensities. ' * weighed}Visitors must "
        "be assigned at random. An effect is taken to be the same "
        f"{'amount' if result.absolute else 'share'} throughout, which is tested, as is the split.",
        f"{looks} With probability {1 - rule.alpha:.0%}, they all hold at every look. They rest on "
        "a normal approximation. A variant wins once it clearly beats the control, no other can "
        f"beat it by more than {rule.margin:.1%}, it is shown to keep every guardrail, and no "
        "check fails.",
    ]
    if not result.withheld:
        paragraphs.append(
            f"The next split is by {settings['method']}, with at least {settings['floor']:.1%} for "
            "each arm."
        )
    if result.mean_delay is not None:
        paragraphs.append(
            f"Conversions come {number(result.mean_delay)} {'days ' * experiment.dated}late on "
            "average. Each arm has its own exponential fit, and its mean and lift include the "
            "conversions that are still to come."
        )
    if result.prior_sd is not None:
        paragraphs.append(
            "The shrunk lifts, the chances and the split take variants' log effects to have an "
            f"sd of {result.prior_sd:.3f}, as in past experiments. The intervals and the verdict "
            "do not."
        )
    return paragraphs
