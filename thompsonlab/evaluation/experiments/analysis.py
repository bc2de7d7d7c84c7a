"""The result of analysing an experiment."""

from typing import Any

import numpy as np
import pandas as pd

from thompsonlab.evaluation.experiments import analysis_report as pages
from thompsonlab.evaluation.experiments.readout import Readout
from thompsonlab.reports.netcdf import Variables
from thompsonlab.reports.page import Report
from thompsonlab.reports.result import Result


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
        return pages.table(self)

    def finding(self) -> list[str]:
        return pages.finding(self)

    def warnings(self) -> list[str]:
        return pages.warnings(self)

    def report(self) -> Report:
        return Report(
            "The experiment so far", self.finding(), pages.sections(self), self.warnings()
        )

    def _variables(self) -> dict[str, Variables]:
        periods, lifts = self.history()
        variables: dict[str, Any] = {
            name: (("time", "arm"), lifts[:, part])
            for part, name in enumerate(("lift", "low", "high"))
        }
        variables["time"] = ("time",), self.experiment.times[periods]
        variables["arm"] = ("arm",), np.array(self.experiment.arms, object)
        return {"lifts": variables}
