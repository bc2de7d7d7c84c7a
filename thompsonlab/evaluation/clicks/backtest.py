"""The result of a backtest."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import pandas as pd

from thompsonlab.evaluation.clicks import backtest_report as pages
from thompsonlab.evaluation.clicks import prior_report as prior_pages
from thompsonlab.evaluation.clicks.gains import Gains
from thompsonlab.reports.netcdf import Variables
from thompsonlab.reports.page import Report
from thompsonlab.reports.result import Result, output_folder


class Backtest(Gains, Result):
    """Agents played on the end of a log.

    Attributes:
        recommended: The agent that lost least in the validation period.
        prior: A prior learned afresh from the whole log, for `allocate`.
        test, validation: The agents' results in each period.
        held_out: How the prior that was played predicted the test period's items.
        fit: The log, and the training of `prior`.
        deals: The slates of the validation and test periods.
        settings: What `backtest` needs to repeat the run.
        floor: A lower bound on any agent's regret in the test period, if the prior is true.
        recount: Some agents played on logged impressions, if items had enough of them.
    """

    _command = "backtest"

    def summary(self) -> dict[str, Any]:
        summary = self.test.summary()
        for name, figures in summary["agents"].items():
            figures["validation_regret"] = float(self.validation.agents[name].regret.mean())
            gains = {over: self.gain(name, over) for over in pages.BASELINES}
            figures["gain_over"] = {over: gain._asdict() for over, gain in gains.items() if gain}
        return summary | {
            "recommended": self.recommended,
            "sources": {name: gain._asdict() for name, gain in self.sources().items()},
            "floor": self.floor._asdict(),
            "recount": self.recount and self.recount.summary(),
            "text_helps": self.text_helps,
            "held_out": self.held_out.summary(),
        }

    def table(self) -> pd.DataFrame:
        return pages.ranking(self)

    def finding(self) -> list[str]:
        return pages.finding(self)

    def warnings(self) -> list[str]:
        relaxed = [period.notice for period in self.deals if period.notice]
        diagnostics = dict.fromkeys(self.validation.warnings() + self.test.warnings())
        return [
            pages.SIMULATED,
            *relaxed,
            *prior_pages.warnings(self.fit, self.held_out),
            *diagnostics,
        ]

    def report(self) -> Report:
        title = "What a learned prior would have saved"
        return Report(title, self.finding(), pages.sections(self), self.warnings())

    def _variables(self) -> Mapping[str, Variables]:
        return self.test._variables()

    def save(self, out: str | Path) -> Path:
        self.prior.save(output_folder(out) / "prior")
        return super().save(out)
