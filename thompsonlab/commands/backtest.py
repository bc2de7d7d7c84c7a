"""How many clicks would a learned prior have saved?"""

import dataclasses
from pathlib import Path
from typing import Any

import numpy as np

from thompsonlab.commands.keywords import log_columns
from thompsonlab.commands.pretrain import TEST_SHARE
from thompsonlab.commands.repeating import repeatable, saved, stored
from thompsonlab.data.periods import open_log, split_by_time
from thompsonlab.data.table import Source
from thompsonlab.errors import InputError, require_range
from thompsonlab.evaluation.clicks.backtest import Backtest
from thompsonlab.evaluation.clicks.floor import regret_floor
from thompsonlab.evaluation.clicks.held_out import hold_out
from thompsonlab.evaluation.clicks.learning import learner_for
from thompsonlab.evaluation.clicks.period_study import SLATE, make_slates, period_study
from thompsonlab.evaluation.clicks.recount import recounted
from thompsonlab.evaluation.comparison.scoring import MOST_RUNS, score
from thompsonlab.evaluation.simulation.plan import MOST_ROUNDS
from thompsonlab.evaluation.simulation.runner import Runner
from thompsonlab.models.items.prior_fitting import Fit
from thompsonlab.models.items.text_encoder import DEFAULT_ENCODER
from thompsonlab.registry.learned_prior import LearnedPrior
from thompsonlab.registry.lineup import Lineup, read_lineup
from thompsonlab.registry.names import AGENTS
from thompsonlab.reports.result import output_folder
from thompsonlab.runtime.progress import notice

CUTS = 0.65, 1 - TEST_SHARE  # where the training and the validation periods end
MOST_VALIDATION_RUNS = 500
RUNOFF = 4  # times as many runs, to decide between two settings that are too close to call
DEFAULT_AGENTS = (
    *("even-split", "ab-test", "uniform-ts", "uniform-ts-tuned", "ps-ar-mixture-no-text"),
    *("ps-ar-mixture", "ps-ar-story", "ps-ar-mixture-tuned", "horizon-aware"),
)
# The differences between the first four measure the gains from history, text and stories. The
# last one's best scale in a period depends on a few outlying items, and does not carry over.
UNTUNED = "uniform-ts", "ps-ar-mixture-no-text", "ps-ar-mixture", "ps-ar-story", "horizon-aware"


@repeatable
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
) -> Backtest:
    """Tune and choose an agent on a log's past, and play the last 20% of its items.

    Args:
        log: A table of items or of impressions, MIND's folder, or "upworthy"; or the
            `settings.json` of a run to repeat.
        agents: As for `compare`. By default, the baselines and the agents of the learned prior.
        runs: Slates that each agent plays.
        horizon: Impressions for a slate.
        batch: Impressions that a decision serves before its clicks are seen.
        slate: Items in a slate.
        own_groups: Play the log's own groups of variants, and not random slates.
        out: A folder to save the report and the prior in.
        workers, scheduler: As for `compare`.
        encoder, fine_tune, drift, min_impressions, rescale, seed, **columns: As for `pretrain`.

    Returns:
        What each agent lost, the recommended one, and a prior learned from the whole log.

    Raises:
        InputError: If `pretrain` would refuse the log, or an agent does not fit clicks in batches.

    Examples:
        >>> rng = np.random.default_rng(0)
        >>> clicks = rng.binomial(2000, rng.beta(2, 20, 300))
        >>> log = pd.DataFrame({"item": range(300), "clicks": clicks, "impressions": 2000})
        >>> agents = ["even-split", "ps-ar-mixture"]
        >>> tl.backtest(log, agents=agents, encoder="none", runs=16, horizon=2000).recommended
        'ps-ar-mixture'
    """
    _check_shape(runs, horizon, batch, slate, seed)
    catalogue = AGENTS | {name: dataclasses.replace(AGENTS[name], grid={}) for name in UNTUNED}
    entries = read_lineup(DEFAULT_AGENTS if agents is None else agents, catalogue, tune=True)
    if out is not None:
        output_folder(out)
    items = open_log(log, log_columns(columns), min_impressions, rescale)
    periods = split_by_time(items, CUTS)
    slates = [
        make_slates(name, items.take(rows), slate, own_groups, seed)
        for name, rows in zip(("validation", "test"), periods[1:], strict=True)
    ]
    learner = learner_for(items, encoder, "beta-mixture", fine_tune, drift, seed)
    if agents is None:
        redundant = {"ps-ar-story": not own_groups, "ps-ar-mixture-no-text": not learner.reads_text}
        entries = {name: entry for name, entry in entries.items() if not redundant.get(name)}

    shape: dict[str, Any] = {"groups": own_groups, "batch": batch, "horizon": horizon, "seed": seed}
    shape["items"] = max(len(period.items) for period in slates)
    with Runner(workers, scheduler, out) as runner:
        validation_runs = min(runs, MOST_VALIDATION_RUNS)
        notice("Step 1 of 3: tuning and ranking the agents in the validation period.")
        fit = Fit(learner, items.take(periods[0]))
        study = period_study(fit, slates[0], runs=validation_runs, checkpoints=(), **shape)
        validation = score(study, entries, validation_runs, {}, runner, RUNOFF * validation_runs)
        chosen = {name: dict(agent.settings) for name, agent in validation.agents.items()}
        finished = [name for name in entries if name in chosen]
        tuned = {n: dataclasses.replace(entries[n], candidates=[chosen[n]]) for n in finished}
        notice("Step 2 of 3: playing the test period.")
        fit = Fit(learner, items.take(np.concatenate(periods[:2])))
        checkpoints = 0, horizon // 10, horizon
        study = period_study(fit, slates[1], runs=runs, checkpoints=checkpoints, **shape)
        test = score(study, tuned, validation_runs, {}, runner)
        recommended = next(iter(validation.agents))
        recount = recounted(study, slates[1], tuned, recommended, runner)
    belief = LearnedPrior(fit, study.times).sampler(variants=own_groups)
    held_out, floor = hold_out(fit, slates[1].items), regret_floor(belief, study.plan(), runs, seed)

    notice("Step 3 of 3: learning the prior from the whole log.")
    fit = Fit(learner, items)
    prior = dataclasses.replace(fit.with_story, recommended=recommended, settings=chosen)
    options = {"agents": test.settings["agents"], "runs": runs, "horizon": horizon, "batch": batch}
    options |= {"slate": slate, "own_groups": own_groups, "encoder": encoder, "drift": drift}
    options |= {"fine_tune": fine_tune, "min_impressions": min_impressions, "rescale": rescale}
    settings = {**stored(log=log), **options, "seed": seed, **items.columns.as_arguments()}
    result = Backtest(
        recommended, prior, test, validation, held_out, fit, slates, settings, floor, recount
    )
    return saved(result, out)


def _check_shape(runs: int, horizon: int, batch: int, slate: int, seed: int) -> None:
    """Refuse before any reading or training what the simulator would refuse after it."""
    require_range("runs", runs, 2, MOST_RUNS)
    require_range("batch", batch, 1, 100_000)
    require_range("horizon", horizon, batch, MOST_ROUNDS * batch)
    require_range("slate", slate, 2, 200)
    require_range("seed", seed, 0, 2**32 - 1)
    if horizon % batch:
        raise InputError(f"The horizon is {horizon:,}; make it a multiple of the batch, {batch:,}.")
