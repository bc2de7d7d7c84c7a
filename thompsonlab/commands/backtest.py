"""How many clicks would a learned prior have saved?"""

import dataclasses
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from thompsonlab.commands.pretrain import TEST_SHARE
from thompsonlab.data.click_log import Columns
from thompsonlab.data.periods import open_log, split_by_time
from thompsonlab.data.table import Source, recorded_source
from thompsonlab.errors import InputError, require_range
from thompsonlab.evaluation.clicks import backtest_report as pages
from thompsonlab.evaluation.clicks import prior_report as prior_pages
from thompsonlab.evaluation.clicks.held_out import HeldOut, hold_out
from thompsonlab.evaluation.clicks.learning import learner_for
from thompsonlab.evaluation.clicks.period_study import AGENTS, SLATE, Deal, deal, period_study
from thompsonlab.evaluation.comparison.result import Comparison
from thompsonlab.evaluation.comparison.scoring import MOST_RUNS, contest
from thompsonlab.evaluation.comparison.study import Lineup
from thompsonlab.evaluation.simulation.plan import MOST_ROUNDS
from thompsonlab.evaluation.simulation.runner import Runner
from thompsonlab.evaluation.statistics import Difference, paired_difference
from thompsonlab.models.item_prior import ItemPrior
from thompsonlab.models.prior_fitting import Fit
from thompsonlab.models.text_encoder import DEFAULT_ENCODER
from thompsonlab.registry.lineup import read_lineup
from thompsonlab.reports.netcdf import Variables
from thompsonlab.reports.page import Report
from thompsonlab.reports.result import Result, output_folder
from thompsonlab.runtime.progress import notice

CUTS = 0.65, 1 - TEST_SHARE  # where the training and the validation periods end
MOST_VALIDATION_RUNS = 500
PER = 10_000  # gains are in clicks for this many impressions


def backtest(
    log: Source,
    *,
    agents: Lineup | None = None,
    runs: int = 1000,
    horizon: int = 10_000,
    batch: int = 10,
    slate: int = SLATE,
    own_groups: bool = False,
    encoder: str | Path | None = DEFAULT_ENCODER,
    fine_tune: int = 0,
    drift: bool = True,
    min_impressions: int = 1,
    rescale: bool = False,
    seed: int = 0,
    out: str | Path | None = None,
    workers: int | None = None,
    scheduler: Any = None,
    **columns: Any,
) -> "Backtest":
    """Tune and choose an agent on a log's past, and play the last 20% of its items.

    Args:
        log: A table of items or of impressions, MIND's folder, or "upworthy".
        agents: Some of the backtest's agents, or a dict as for `compare`. By default, all.
        runs: Slates that each agent plays.
        horizon: Impressions for a slate.
        batch: Impressions that a decision serves before its clicks are seen.
        slate: Items in a slate.
        own_groups: Play the log's own groups of variants, and not random slates.
        out: A folder to save the report and the prior in.
        workers, scheduler: As for `compare`.
        encoder, fine_tune, drift, min_impressions, rescale, seed, **columns: As for `pretrain`.
    """
    _check_shape(runs, horizon, batch, slate, seed)
    entries = read_lineup(list(AGENTS) if agents is None else agents, AGENTS, tune=True)
    if out is not None:
        output_folder(out)
    items = open_log(log, Columns(**columns), min_impressions, rescale)
    periods = split_by_time(items, CUTS)
    deals = [
        deal(name, items.take(rows), slate, own_groups, seed)
        for name, rows in zip(("validation", "test"), periods[1:], strict=True)
    ]
    learner = learner_for(items, encoder, "beta-mixture", fine_tune, drift, seed)
    if agents is None:
        idle = {"ps-ar-story": not own_groups, "ps-ar-mixture-no-text": learner.encoder is None}
        entries = {name: entry for name, entry in entries.items() if not idle.get(name)}

    shape: dict[str, Any] = {"groups": own_groups, "batch": batch, "horizon": horizon, "seed": seed}
    shape["items"] = max(len(dealt.items) for dealt in deals)
    with Runner(workers, scheduler, out) as runner:
        few = min(runs, MOST_VALIDATION_RUNS)
        notice("Step 1 of 3: tuning and ranking the agents in the validation period.")
        fit = Fit(learner, items.take(periods[0]))
        study = period_study(fit, deals[0], runs=few, checkpoints=(), **shape)
        validation = contest(study, entries, few, {}, runner)
        chosen = {name: dict(agent.settings) for name, agent in validation.agents.items()}
        tuned = {
            n: dataclasses.replace(e, candidates=[chosen[n]])
            for n, e in entries.items()
            if n in chosen
        }
        notice("Step 2 of 3: playing the test period.")
        fit = Fit(learner, items.take(np.concatenate(periods[:2])))
        checkpoints = 0, horizon // 10, horizon
        study = period_study(fit, deals[1], runs=runs, checkpoints=checkpoints, **shape)
        test = contest(study, tuned, few, {}, runner)
    held_out, recommended = hold_out(fit, deals[1].items), next(iter(validation.agents))

    notice("Step 3 of 3: learning the prior from the whole log.")
    fit = Fit(learner, items)
    prior = dataclasses.replace(fit.with_story, recommended=recommended, settings=chosen)
    options = {"agents": test.settings["agents"], "runs": runs, "horizon": horizon, "batch": batch}
    options |= {"slate": slate, "own_groups": own_groups, "encoder": encoder, "drift": drift}
    options |= {"fine_tune": fine_tune, "min_impressions": min_impressions, "rescale": rescale}
    settings = {"log": recorded_source(log), **options, "seed": seed, **items.columns.settled()}
    result = Backtest(recommended, prior, test, validation, held_out, fit, deals, settings)
    if out is not None:
        result.save(out)
    return result


def _check_shape(runs: int, horizon: int, batch: int, slate: int, seed: int) -> None:
    """Refuse before any reading or training what the simulator would refuse after it."""
    require_range("runs", runs, 2, MOST_RUNS)
    require_range("batch", batch, 1, 100_000)
    require_range("horizon", horizon, batch, MOST_ROUNDS * batch)
    require_range("slate", slate, 2, 200)
    require_range("seed", seed, 0, 2**32 - 1)
    if horizon % batch:
        raise InputError(f"The horizon is {horizon:,}; make it a multiple of the batch, {batch:,}.")


@dataclass(frozen=True, repr=False)
class Backtest(Result):
    """Agents played on the end of a log.

    Attributes:
        recommended: The agent that lost least in the validation period.
        prior: A prior learned afresh from the whole log, for `allocate`.
        test, validation: The agents' results in each period.
        held_out: How the prior that was played predicted the test period's items.
        fit: The log, and the training of `prior`.
        deals: The slates of the validation and test periods.
        settings: What `backtest` needs to repeat the run.
    """

    recommended: str
    prior: ItemPrior
    test: Comparison
    validation: Comparison
    held_out: HeldOut
    fit: Fit
    deals: Sequence[Deal]
    settings: Mapping[str, Any]

    def gain(self, agent: str, over: str) -> Difference | None:
        """Clicks gained per 10,000 test impressions, with a 95% interval, if both were played."""
        if not {agent, over} <= set(self.test.agents):
            return None
        scale = PER / self.test.study.horizon
        return paired_difference(*(scale * self.test.agents[name].regret for name in (over, agent)))

    def sources(self) -> dict[str, Difference]:
        """The steps from `uniform-ts` to the recommended agent, and what each gained."""
        plain = "ps-ar-mixture" if self.prior.encoder is None else "ps-ar-mixture-no-text"
        thompson = "ps-ar-story" if "ps-ar-story" in self.test.agents else "ps-ar-mixture"
        bolder = ("ps-ar-mixture-tuned", "horizon-aware")
        steps = {
            "history": (plain, "uniform-ts"),
            "text": ("ps-ar-mixture", "ps-ar-mixture-no-text"),
            "story": ("ps-ar-story", "ps-ar-mixture"),
            "exploring_less": (
                next((n for n in self.validation.agents if n in bolder), ""),
                thompson,
            ),
        }
        return {name: gain for name, pair in steps.items() if (gain := self.gain(*pair))}

    @property
    def text_helps(self) -> bool:
        """Whether text clearly improved predictions, and clicks too where those were compared."""
        gain = self.sources().get("text")
        return self.held_out.text_helps and (gain is None or gain.low > 0)

    def summary(self) -> dict[str, Any]:
        summary = self.test.summary()
        for name, figures in summary["agents"].items():
            figures["validation_regret"] = float(self.validation.agents[name].regret.mean())
            gains = {over: self.gain(name, over) for over in pages.BASELINES}
            figures["gain_over"] = {over: gain._asdict() for over, gain in gains.items() if gain}
        return summary | {
            "recommended": self.recommended,
            "sources": {name: gain._asdict() for name, gain in self.sources().items()},
            "text_helps": self.text_helps,
            "held_out": self.held_out.summary(),
        }

    def table(self) -> pd.DataFrame:
        return pages.ranking(self)

    def finding(self) -> list[str]:
        return pages.finding(self)

    def warnings(self) -> list[str]:
        relaxed = [dealt.notice for dealt in self.deals if dealt.notice]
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
