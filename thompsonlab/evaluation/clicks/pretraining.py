"""The result of learning a prior."""

import dataclasses
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pandas as pd

from thompsonlab.evaluation.clicks import prior_report as pages
from thompsonlab.evaluation.clicks.held_out import HeldOut
from thompsonlab.models.items.item_prior import ItemPrior, backtest_choices
from thompsonlab.models.items.prior_fitting import Fit
from thompsonlab.reports.page import Report
from thompsonlab.reports.result import Result, output_folder
from thompsonlab.runtime.progress import notice


@dataclass(frozen=True, repr=False)
class Pretraining(Result):
    """A prior learned from a whole log, and the held-out check of one learned without its end.

    Attributes:
        prior: The prior, for `allocate`.
        fit: Its log and its training.
        held_out: How a prior from the first 80% predicted the rest.
        settings: What `pretrain` needs to repeat the run.
    """

    _command = "pretrain"

    prior: ItemPrior
    fit: Fit
    held_out: HeldOut
    settings: Mapping[str, Any]

    def summary(self) -> dict[str, Any]:
        return {
            "items": len(self.fit.log),
            "rate": self.prior.rate,
            "generated": self.prior.generated,
            "text_helps": self.held_out.text_helps,
            "held_out": self.held_out.summary(),
        }

    def table(self) -> pd.DataFrame:
        return pages.scores(self.held_out)

    def finding(self) -> list[str]:
        return pages.finding(self.held_out)

    def warnings(self) -> list[str]:
        return pages.warnings(self.fit, self.held_out)

    def report(self) -> Report:
        sections = [*pages.sections(self.fit, self.held_out), pages.method(self.fit)]
        return Report("A prior from your log", self.finding(), sections, self.warnings())

    def save(self, out: str | Path) -> Path:
        folder = output_folder(out) / "prior"
        if chosen := backtest_choices(folder):
            notice("Keeping the agent and the settings that a backtest chose in this folder.")
        dataclasses.replace(self.prior, **chosen).save(folder)
        return super().save(out)
