"""The result of planning an experiment, and its report."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from thompsonlab.evaluation.experiments.design import Design, Outcomes
from thompsonlab.evaluation.experiments.stopping import NO_WINNER
from thompsonlab.reports.page import Report, ReportFigure, ReportTable, Section, number
from thompsonlab.reports.plots import GUIDE, canvas, styles
from thompsonlab.reports.result import Result

ENOUGH_POWER = 0.8


@dataclass(frozen=True, repr=False, eq=False)
class ExperimentPlan(Result):
    """How an experiment would go under each way of splitting its traffic.

    Attributes:
        design: The experiment.
        endings: For each method, how every simulated experiment ended.
        null: The same if no variant differed from the control.
        settings: What `plan` needs to repeat the run.
        planned_end: The day to plan as the end of an even split, and how such experiments ended.
    """

    design: Design
    endings: Mapping[str, Outcomes]
    null: Mapping[str, Outcomes]
    settings: Mapping[str, Any]
    planned_end: tuple[int, Outcomes] | None = None

    _command = "plan"

    def summary(self) -> dict[str, Any]:
        shape = {"runs": self.settings["runs"], "days": self.design.days}
        methods = {method: self._figures(method) for method in self.endings}
        return shape | {"methods": methods, "planned_end": self._planned_end()}

    def table(self) -> pd.DataFrame:
        return pd.DataFrame(
            {
                "split": method,
                "median days": _days(measures["days_median"], self.design.days),
                "days for 80% power": _days(measures["days_for_80_power"], self.design.days),
                "mean visitors": round(measures["visitors"]),
                "power": f"{measures['power']:.0%}",
                "false winners": f"{measures['false_winners']:.1%}",
                "if none differs": f"{measures['false_winners_if_equal']:.1%}",
                f"{self._unit} lost": measures["reward_lost"],
            }
            for method, measures in self.summary()["methods"].items()
        )

    def finding(self) -> list[str]:
        figures, days = self.summary()["methods"], self.design.days
        if (planned := self.settings["planned_visitors"]) is not None:
            days = -(-planned // self.design.visitors)
        days_needed = {name: own["days_for_80_power"] or np.inf for name, own in figures.items()}
        quickest = min(figures, key=lambda method: (days_needed[method], -figures[method]["power"]))
        cheapest = min(figures, key=lambda method: figures[method]["reward_lost"])
        measures = figures[quickest]
        if (needed := measures["days_for_80_power"]) is None:
            first = (
                f"This design is too weak: at best, with a split by {quickest}, "
                f"{measures['power']:.0%} of such experiments reach the right verdict in {days:,} "
                "days. Add traffic, drop variants, or give a margin."
            )
        else:
            first = (
                f"Plan for {needed:,} days, or {needed * self.design.visitors:,} visitors, with a "
                f"split by {quickest}: by then 80% of such experiments have the right verdict, and "
                f"half end within {measures['days_median']:,} days."
            )
        lost = f"{number(figures[cheapest]['reward_lost'])} in {self._unit}"
        false = max(each["false_winners_if_equal"] for each in figures.values())
        advice = []
        if planned is not None:
            advice = [f"Give analyze --planned-visitors {planned} from the first day."]
        elif end := self._planned_end():
            first = f"With no planned end, {first[0].lower()}{first[1:]}"
            advice = [
                f"If you can fix the end in advance, plan for {end['days']:,} days of an even "
                f"split, and give analyze --planned-visitors {end['visitors']}: {end['power']:.0%} "
                "of such experiments reach the right verdict."
            ]
        return [
            *advice,
            first,
            f"A split by {cheapest} loses least while it runs, {lost}, and has the right verdict "
            f"within {days:,} days in {figures[cheapest]['power']:.0%} of experiments.",
            f"Where no variant differed, {false:.1%} of the simulations named a winner.",
        ]

    def report(self) -> Report:
        caption = (
            "Power is the share that reach the right verdict in time. Reward is lost against "
            "always showing the best arm, until the experiment ends."
        )
        design = self.design
        method = (
            f"{self.settings['runs']:,} experiments were simulated for each split, with the rule "
            f"of analyze applied every day. The control converts {design.rate:.2%} of its "
            f"visitors, of whom all arms share {design.visitors:,} a day. The variants' lifts are "
            f"{', '.join(f'{lift:+.1%}' for lift in design.lifts[1:])}, and the margin is "
            f"{self.settings['margin']:.1%}. Conversions come {design.delay:g} days late on "
            "average. An adaptive split is set from one Newton step, where analyze takes them "
            "all."
        )
        sections = [
            Section("Time to a verdict", [], [self._power()], [ReportTable(self.table(), caption)]),
            Section("Method and assumptions", [method]),
        ]
        return Report("The experiment, planned", self.finding(), sections)

    @property
    def _unit(self) -> str:
        return "conversions" if self.design.order_value is None else "revenue"

    def _planned_end(self) -> dict[str, Any] | None:
        if self.planned_end is None:
            return None
        days, outcomes = self.planned_end
        return {
            "days": days,
            "visitors": days * self.design.visitors,
            "mean_visitors": float(outcomes.days.mean() * self.design.visitors),
            "power": float(self._power_by_day(outcomes)[-1]),
        }

    def _correct(self, outcomes: Outcomes, lifts: np.ndarray) -> np.ndarray:
        """Whether each verdict is true. A winner must beat the control, or else be it."""
        means, margin = 1 + lifts, self.settings["margin"]
        true = (means * (1 + margin) >= means.max()) & (means > 1)
        true[0] = (lifts[1:] < 0).all()
        right = np.where(outcomes.winner == NO_WINNER, lifts.max() < margin, true[outcomes.winner])
        return outcomes.stopped & right

    def _false_winners(self, outcomes: Outcomes, lifts: np.ndarray) -> float:
        return float(((outcomes.winner != NO_WINNER) & ~self._correct(outcomes, lifts)).mean())

    def _power_by_day(self, outcomes: Outcomes) -> np.ndarray:
        right = self._correct(outcomes, self.design.lifts)
        return np.bincount(outcomes.days, right, self.design.days + 1).cumsum() / len(right)

    def _figures(self, method: str) -> dict[str, Any]:
        outcomes, lifts = self.endings[method], self.design.lifts
        power, stopped = self._power_by_day(outcomes), outcomes.stopped.mean()
        median = int(np.quantile(outcomes.days, 0.5, method="lower"))
        return {
            "days_median": median if stopped > 0.5 else None,
            "days_for_80_power": int(np.argmax(power >= ENOUGH_POWER)) or None,
            "visitors": float(outcomes.days.mean() * self.design.visitors),
            "power": float(power[-1]),
            "false_winners": self._false_winners(outcomes, lifts),
            "false_winners_if_equal": self._false_winners(self.null[method], 0 * lifts),
            "reward_lost": float(outcomes.lost.mean()),
            "coverage": float(outcomes.covered.mean()),
        }

    def _power(self) -> ReportFigure:
        with canvas("days", "experiments with the right verdict (%)") as plot:
            for method, style in styles(self.endings).items():
                power = self._power_by_day(self.endings[method])
                error = np.sqrt(power * (1 - power).clip(0) / self.settings["runs"])
                plot.curve(method, np.arange(len(power)), 100 * power, 100 * error, **style)
            plot.axes.axhline(100 * ENOUGH_POWER, **GUIDE)
            plot.axes.set(xlim=(0, self.design.days), ylim=(0, 102))
            return plot.finish("power", "Power as the days pass, with one standard error.")


def _days(days: int | None, most: int) -> str:
    return f"over {most:,}" if days is None else f"{days:,}"
