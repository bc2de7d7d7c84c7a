"""How should today's traffic be split?"""

from pathlib import Path
from typing import Any

import numpy as np

from thompsonlab.commands.keywords import as_share, log_columns
from thompsonlab.commands.repeating import repeatable, saved, stored
from thompsonlab.data.table import Source
from thompsonlab.errors import InputError, require_range
from thompsonlab.evaluation.clicks import beliefs
from thompsonlab.evaluation.clicks.allocation import Allocation
from thompsonlab.evaluation.clicks.shares import chosen_agent, splitter
from thompsonlab.evaluation.simulation.coverage import equal_tailed
from thompsonlab.models.items.item_prior import ItemPrior
from thompsonlab.reports.result import output_folder

MOST_ITEMS = 20_000


@repeatable
def allocate(
    today: Source,
    prior: ItemPrior | str | Path | tuple[float, float] | None = None,
    *,
    floor: float = 0.0,
    agent: str | None = None,
    level: float = 0.9,
    per_group: bool = False,
    horizon: int | None = None,
    batch: int | None = None,
    seed: int = 0,
    out: str | Path | None = None,
    **columns: Any,
) -> Allocation:
    """Give each of today's items its expected rate, its chance of being best and its share.

    Args:
        today: A table of items, with their clicks and impressions so far or without; or the
            `settings.json` of a run to repeat.
        prior: A prior, or the folder that `pretrain` or `backtest` wrote. Or a plain Beta
            prior for every item: (alpha, beta), "beta:1,99" or "uniform".
        floor: The least share of any item. The rest is split in the usual proportions.
        agent: The agent that splits, with its tuned settings: a name from the catalogue, or
            "recommended" for the one that the prior's backtest chose.
        level: The level of the equal-tailed credible intervals.
        per_group: Split traffic within each group. By default all items compete.
        horizon: The impressions left. With it, shares are by default the horizon-aware agent's.
            Without it they are Thompson sampling's: each item's probability of being best.
        batch: With `horizon`, the impressions until the next split. By default, a tenth.
        seed: The random seed.
        out: A folder to save the report, `allocation.csv` and `summary.json` in.
        **columns: As for `pretrain`, where they differ from the log's.

    Returns:
        A row for each item, with its posterior and its share.

    Raises:
        InputError: If the table lacks what the prior reads, or the agent needs a horizon.

    Examples:
        >>> rng = np.random.default_rng(0)
        >>> clicks = rng.binomial(1000, rng.beta(2, 20, 300))
        >>> log = pd.DataFrame({"item": range(300), "clicks": clicks, "impressions": 1000})
        >>> today = pd.DataFrame({"item": ["a", "b"], "clicks": [20, 90], "impressions": 1000})
        >>> tl.allocate(today, tl.pretrain(log, encoder="none").prior).items["share"].tolist()
        [0.0, 1.0]
    """
    if prior is None:
        raise InputError("Give --prior, the folder that pretrain or backtest wrote; or uniform.")
    settings = stored(today=today, prior=None if (beta := _beta_parameters(prior)) else prior)
    if beta:
        prior, settings["prior"] = ItemPrior.of_beta(*beta), "beta:{!r},{!r}".format(*beta)
    require_range("level", level, 0.01, 0.999)
    if horizon is not None:
        require_range("horizon", horizon, 1, 10**15)
        batch = max(horizon // 10, 1) if batch is None else batch
        require_range("batch", batch, 1, horizon)
    elif batch is not None:
        raise InputError("--batch is a part of --horizon; give both, or neither.")
    if not isinstance(prior, ItemPrior):
        prior = ItemPrior.load(prior)  # type: ignore[arg-type]
    folder = settings["prior"]
    if out is not None and folder in (place := output_folder(out).resolve(), place / "prior"):
        raise InputError("--out would overwrite the prior's own report; choose another folder.")
    items = prior.read(today, log_columns(columns))
    require_range("The number of today's items", len(items), 1, MOST_ITEMS)
    if per_group and items.columns.group is None:
        raise InputError("--per-group needs a column of groups; name it with --group.")

    belief = beliefs.posterior_of(prior, items, seed)
    best, share, losses = np.zeros(len(items)), np.zeros(len(items)), np.zeros(len(items))
    contests = items.stories if per_group else np.zeros(len(items), int)
    agent = chosen_agent(agent, prior)
    shares = splitter(agent, prior, items, horizon, batch, seed)
    for rows in items.items.groupby(contests).indices.values():
        group = beliefs.Belief(belief.mean[rows], belief.draws[:, rows])
        best[rows], share[rows] = beliefs.probability_best(group.draws), shares(group, rows)
        require_range("floor", floor, 0, 1 / len(rows))
        share[rows] = floor + (1 - floor * len(rows)) * share[rows]
        losses[rows] = 10_000 * beliefs.stopping_loss(group)
    low, high = equal_tailed(belief.draws, (level,))[:, 0].astype(float)
    named = [key for key, column in items.columns.labels().items() if column]
    table = items.items[named].join(items.items[["impressions", "clicks"]].astype(int))
    table = table.assign(expected_rate=belief.mean, low=low, high=high)
    table = table.assign(probability_best=best, share=share, stopping_loss=losses)
    settings |= {"agent": agent, "level": level, "per_group": per_group, "horizon": horizon}
    settings |= {"floor": floor, "batch": batch, "seed": seed, **items.columns.as_arguments()}
    return saved(Allocation(table, contests, items, prior, settings), out)


def _beta_parameters(prior: Any) -> tuple[float, float] | None:
    """(alpha, beta) if the prior is given as a Beta distribution, and otherwise None."""
    if isinstance(prior, str | Path) and not Path(prior).exists():
        if (text := str(prior).casefold()) == "uniform":
            return 1.0, 1.0
        prior = text.removeprefix("beta:").split(",") if text.startswith("beta:") else None
    if not isinstance(prior, tuple | list):
        return None
    if len(prior) != 2:
        raise InputError("A Beta prior takes two numbers, as in beta:1,99.")
    return as_share("alpha", prior[0]), as_share("beta", prior[1])
