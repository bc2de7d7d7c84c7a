"""Learn a prior from past items and their clicks."""

import dataclasses
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pandas as pd

from thompsonlab.data.click_log import Columns
from thompsonlab.data.periods import open_log, split_by_time
from thompsonlab.data.table import Source, recorded_source
from thompsonlab.evaluation.clicks import prior_report as pages
from thompsonlab.evaluation.clicks.held_out import HeldOut, hold_out
from thompsonlab.evaluation.clicks.learning import learner_for
from thompsonlab.models.item_prior import ItemPrior, backtest_choices
from thompsonlab.models.prior_fitting import Fit
from thompsonlab.models.text_encoder import DEFAULT_ENCODER
from thompsonlab.reports.page import Report
from thompsonlab.reports.result import Result, output_folder
from thompsonlab.runtime.progress import notice

TEST_SHARE = 0.2


def pretrain(
    log: Source,
    *,
    encoder: str | Path | None = DEFAULT_ENCODER,
    head: str = "beta-mixture",
    fine_tune: int = 0,
    drift: bool = True,
    min_impressions: int = 1,
    rescale: bool = False,
    seed: int = 0,
    out: str | Path | None = None,
    **columns: Any,
) -> "Pretraining":
    """Learn a prior from the first 80% of a log and check it on the rest; then learn from it all.

    Args:
        log: A table of items or of impressions, MIND's folder, or "upworthy".
        encoder: A transformers model's name or folder, or "none" to leave the text out.
        head: "beta-mixture", "beta-bernoulli" or "flexible".
        fine_tune: Epochs of training the encoder too. At 0 it is frozen.
        drift: Follow the general click rate over time.
        min_impressions: Leave out items with fewer.
        rescale: Centre the rates' logits on zero, as the PS-AR paper does.
        seed: The root of all randomness.
        out: A folder to save the prior and the report in.
        **columns: The columns for `text`, `clicks`, `impressions`, `item`, `time`, `group` and
            `within`, where they lack the usual names, and a list of other `features`.
    """
    if out is not None:
        output_folder(out)
    items = open_log(log, Columns(**columns), min_impressions, rescale)
    earlier, later = map(items.take, split_by_time(items, [1 - TEST_SHARE]))
    learner = learner_for(items, encoder, head, fine_tune, drift, seed)
    notice(f"Learning from {len(earlier):,} items, to check on {len(later):,} others.")
    held_out = hold_out(Fit(learner, earlier), later)
    options = {"encoder": encoder, "head": head, "fine_tune": fine_tune, "drift": drift}
    options |= {"min_impressions": min_impressions, "rescale": rescale, "seed": seed}
    settings = {"log": recorded_source(log), **options, **items.columns.settled()}
    notice("Learning the prior from the whole log.")
    fit = Fit(learner, items)
    result = Pretraining(fit.with_story, fit, held_out, settings)
    if out is not None:
        result.save(out)
    return result


@dataclass(frozen=True, repr=False)
class Pretraining(Result):
    """A prior learned from a whole log, and the record of one learned without the log's end.

    Attributes:
        prior: The prior, for `allocate`.
        fit: Its log and its training.
        held_out: How a prior from the first 80% predicted the rest.
        settings: What `pretrain` needs to repeat the run.
    """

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
