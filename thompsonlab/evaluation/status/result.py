"""The result of looking at a store."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import pandas as pd

from thompsonlab.evaluation.status.figures import figures, utc
from thompsonlab.reports.page import Report, ReportTable, Section, number
from thompsonlab.reports.result import Result
from thompsonlab.serving.store.activity import Activity
from thompsonlab.serving.store.lease import MAX_LAG

FEWEST_CLOSED, MOST_ROWS = 20, 100


@dataclass(frozen=True, repr=False, eq=False)
class Status(Result):
    """Each agent's traffic, beliefs, waiting rewards and warnings.

    Attributes:
        agents: By name, the tables behind the report.
        settings: What `status` needs to look again. A URL has no password.
    """

    agents: Mapping[str, Activity]
    settings: Mapping[str, Any]

    _command = "status"

    @property
    def stalled(self) -> list[str]:
        """The agents with an event that has waited over a minute to be learned."""
        return [name for name, activity in self.agents.items() if _is_stalled(activity)]

    def summary(self) -> dict[str, Any]:
        return {"agents": {name: _summary(activity) for name, activity in self.agents.items()}}

    def table(self) -> pd.DataFrame:
        tables = {name: _table(activity) for name, activity in self.agents.items()}
        return pd.concat(tables, names=["agent"]).reset_index(0, drop=len(tables) == 1)

    def finding(self) -> list[str]:
        return [text for name, agent in self.agents.items() for text in _finding(name, agent)]

    def warnings(self) -> list[str]:
        agents = self.agents.items()
        return [f"{name}: {text}" for name, activity in agents for text in _warnings(activity)]

    def report(self) -> Report:
        caption = (
            "The mean reward and its 90% interval are the agent's beliefs. With a context, they "
            "are averaged over a few recent users."
        )
        sections = [
            Section(
                f"The agent “{name}”",
                figures=figures(activity, f"{name} " * (len(self.agents) > 1)),
                tables=[ReportTable(_table(activity), caption)],
            )
            for name, activity in self.agents.items()
        ]
        method = (
            "Counts are of the decisions that have not been pruned, while beliefs rest on all. "
            "Times are those given to choose if every decision has one, or else the computer's. "
            "Beliefs are not a verdict: for lifts that hold however often you look, run analyze "
            "on the store."
        )
        sections.append(Section("Method", [method]))
        return Report("The live agents", self.finding(), sections, self.warnings())


def _is_stalled(activity: Activity) -> bool:
    return bool(activity.unlearned and activity.lag > MAX_LAG)


def _summary(activity: Activity) -> dict[str, Any]:
    return {
        "decisions": int(activity.arms["decisions"].sum()),
        "waiting": int(activity.arms["waiting"].sum()),
        "corrected": activity.corrected,
        "unlearned": activity.unlearned,
        "lag_seconds": activity.lag,
        "learning": activity.learning,
        "stalled": _is_stalled(activity),
        "set_aside": activity.set_aside,
        "arms": activity.arms.to_dict("index"),
        "warnings": _warnings(activity),
    }


def _table(activity: Activity) -> pd.DataFrame:
    arms = activity.arms.nlargest(MOST_ROWS, "decisions")
    names = [f"{arm}{' (retired)' * (not kept)}" for arm, kept in arms["offered"].items()]
    shown = arms.drop(columns="offered").rename(columns={"probability_best": "probability best"})
    if (shown["reward"] % 1 == 0).all() and shown["reward"].abs().max() < 2**53:
        shown = shown.astype({"reward": int})
    return shown.rename(columns={"reward": "total reward"}).set_axis(names).reset_index(names="arm")


def _finding(name: str, activity: Activity) -> list[str]:
    made, waiting = (int(activity.arms[column].sum()) for column in ("decisions", "waiting"))
    if not made:
        return [f"“{name}” has no decisions in the store."]
    first = activity.traffic["time"].min()
    since = f"{utc(first):%Y-%m-%d %H:%M} UTC" if activity.dates else f"time {first:,.10g}"
    sentences = [
        f"The store holds {made:,} decisions of “{name}” since {since}, not counting any that were "
        f"pruned, and {waiting:,} wait for a reward."
    ]
    if activity.corrected:
        sentences.append(
            f"Decisions whose reward was corrected or taken back: {activity.corrected:,}."
        )
    if (best := activity.arms["probability_best"]).notna().any():
        arm = best.idxmax()
        sentences.append(
            f"The agent gives “{arm}” the highest probability of being best, {best[arm]:.0%}, with "
            f"a mean reward of {number(float(activity.arms['mean'][arm]))}."
        )
    return sentences


def _warnings(activity: Activity) -> list[str]:
    found = [f"Since {utc(time):%Y-%m-%d %H:%M} UTC: {text}" for time, text in activity.warnings]
    if activity.set_aside:
        found.append(
            f"{activity.set_aside:,} event(s) could not be learned, and were set aside. The last: "
            f"{activity.reason}"
        )
    if _is_stalled(activity):
        cause = "no learner is running, so start one with the command learn"
        if activity.learning:
            cause = "its learner is slow or failing"
        found.append(
            f"{activity.unlearned:,} events have waited up to {activity.lag:,.0f} s to be "
            f"learned: {cause}."
        )
    made, waiting, paid = activity.arms[["decisions", "waiting", "reward"]].sum()
    if not activity.exposure and FEWEST_CLOSED <= paid == made - waiting < waiting:
        found.append(
            "Every reward so far is 1, and most decisions still wait; call expire to close them."
        )
    return found
