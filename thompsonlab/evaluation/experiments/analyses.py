"""The results of a table that stacks several experiments or metrics."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import pandas as pd

from thompsonlab.evaluation.experiments.analysis import Analysis, method
from thompsonlab.evaluation.experiments.wording import between, change
from thompsonlab.reports.page import Report, ReportTable, Section
from thompsonlab.reports.plots import shortened
from thompsonlab.reports.result import Result


@dataclass(frozen=True, repr=False, eq=False)
class Analyses(Result, Mapping[str, Analysis]):
    """An `Analysis` for each stacked experiment or metric, by its name, as in a dict.

    Attributes:
        results: Those that could be read. Several columns make a name such as "checkout / orders".
        refused: For each of the others, why not.
        settings: What `analyze` needs to repeat the run.
        control, winner, stop: None, None and False, since each result has its own.
    """

    results: Mapping[str, Analysis]
    refused: Mapping[str, str]
    settings: Mapping[str, Any]
    control: None = None
    winner: None = None
    stop: bool = False

    _command = "analyze"

    def __getitem__(self, name: str) -> Analysis:
        return self.results[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self.results)

    def __len__(self) -> int:
        return len(self.results)

    @property
    def withheld(self) -> Sequence[str]:
        """Why the table as a whole has no verdict."""
        count = len(self.results) + len(self.refused)
        return [f"The table stacks {count:,} experiments or metrics, and each has its own result."]

    def summary(self) -> dict[str, Any]:
        verdict = {"control": self.control, "winner": self.winner, "stop": self.stop}
        results = {name: result.summary() for name, result in self.items()}
        about = {"withheld": self.withheld, "arms": {}, "warnings": self.warnings()}
        return verdict | about | {"results": results, "refused": dict(self.refused)}

    def table(self) -> pd.DataFrame:
        """A row for each result, with its best-placed variant."""
        return pd.DataFrame(
            {
                "result": shortened(name),
                "visitors": int(result.arms["visitors"].sum()),
                "verdict": _verdict(result)
                + f": {shortened(result.winner or '')}" * bool(result.winner),
                "control": shortened(result.control),
                "variant": shortened(result.experiment.arms[result._leader]),
                "change": change(result._effects[0, result._leader], result.absolute),
                "interval": between(
                    result._effects[1, result._leader],
                    result._effects[2, result._leader],
                    result.absolute,
                ),
            }
            for name, result in self.items()
        )

    def finding(self) -> list[str]:
        counts = Counter(map(_verdict, self.values())) + Counter(refused=len(self.refused))
        told = ", ".join(f"{verdict}: {count:,}" for verdict, count in counts.most_common())
        alpha = next(iter(self.values())).rule.alpha
        return [
            *self.withheld,
            f"{told.capitalize()}.",
            f"The error rate of {alpha:.1%} is for each alone.",
        ]

    def warnings(self) -> list[str]:
        return [f"“{shortened(name)}” was refused: {why}" for name, why in self.refused.items()]

    def report(self) -> Report:
        sections = [Section("Overview", tables=[ReportTable(self.table())])]
        for name, result in self.items():
            paragraphs = [" ".join(result.finding()), *result._notes(), result.reading]
            sections.append(Section(name, paragraphs, tables=[ReportTable(result.table())]))
        paragraphs = list(dict.fromkeys(p for result in self.values() for p in method(result)))
        sections.append(Section("Method and assumptions", paragraphs))
        return Report("The experiments so far", self.finding(), sections, self.warnings())


def _verdict(result: Analysis) -> str:
    if result.withheld:
        return "withheld"
    return "winner" if result.winner else "stop" if result.stop else "keep going"
