"""How should today's traffic be split?"""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from thompsonlab.agents.horizon_aware import DEFAULT_SCALE
from thompsonlab.data.click_log import ClickLog, Columns
from thompsonlab.data.table import Source, recorded_source
from thompsonlab.errors import InputError, require_range
from thompsonlab.evaluation.clicks import allocation_report as pages
from thompsonlab.evaluation.clicks import beliefs
from thompsonlab.evaluation.simulation.coverage import equal_tailed
from thompsonlab.models.item_prior import ItemPrior
from thompsonlab.reports.page import Report
from thompsonlab.reports.result import FORMAT, Result, output_folder, to_json
from thompsonlab.runtime.storage import replacing

MOST_ITEMS = 20_000
NAMES = ["item", "text", "group", "within"]  # the columns that tell an item from the others


def allocate(
    today: Source,
    prior: ItemPrior | str | Path,
    *,
    level: float = 0.9,
    per_group: bool = False,
    horizon: int | None = None,
    batch: int | None = None,
    seed: int = 0,
    out: str | Path | None = None,
    **columns: Any,
) -> "Allocation":
    """Give each of today's items its expected rate, its chance of being best and its share.

    Args:
        today: A table of items, with their clicks and impressions so far or without.
        prior: A prior, or the folder that `pretrain` or `backtest` wrote.
        level: That of the equal-tailed credible intervals.
        per_group: Split traffic within each group. By default all items compete.
        horizon: The impressions left. With it, shares are the horizon-aware agent's. Without it
            they are Thompson sampling's: each item's probability of being best.
        batch: With `horizon`, the impressions until the next split. By default, a tenth.
        seed: The root of all randomness.
        out: A folder to save the report, `allocation.csv` and `summary.json` in.
        **columns: As for `pretrain`, where they differ from the log's.
    """
    require_range("level", level, 0.01, 0.999)
    if horizon is not None:
        require_range("horizon", horizon, 1, 10**15)
        batch = max(horizon // 10, 1) if batch is None else batch
        require_range("batch", batch, 1, horizon)
    elif batch is not None:
        raise InputError("--batch is a part of --horizon; give both, or neither.")
    folder = None
    if not isinstance(prior, ItemPrior):
        given, prior = prior, ItemPrior.load(prior)
        folder = Path(given).expanduser().resolve()
    if out is not None and folder in (place := output_folder(out).resolve(), place / "prior"):
        raise InputError("--out would overwrite the prior's own report; choose another folder.")
    items = prior.read(today, Columns(**columns))
    require_range("The number of today's items", len(items), 1, MOST_ITEMS)
    if per_group and items.columns.group is None:
        raise InputError("--per-group needs a column of groups; name it with --group.")

    belief = beliefs.believe(prior, items, seed)
    best, share, losses = np.zeros(len(items)), np.zeros(len(items)), np.zeros(len(items))
    contests = items.stories if per_group else np.zeros(len(items), int)
    scale = prior.settings.get("horizon-aware", {}).get("scale", DEFAULT_SCALE)
    for rows in items.items.groupby(contests).indices.values():
        own = beliefs.Belief(belief.mean[rows], belief.draws[:, rows])
        best[rows] = share[rows] = beliefs.chances_of_best(own.draws)
        if horizon is not None and batch is not None:
            share[rows] = beliefs.horizon_shares(own, horizon, batch, scale)
        losses[rows] = 10_000 * beliefs.stopping_loss(own)
    low, high = equal_tailed(belief.draws, (level,))[:, 0].astype(float)
    named = [role for role in NAMES if getattr(items.columns, role)]
    table = items.items[[*named, "impressions", "clicks"]].astype(
        {"impressions": int, "clicks": int}
    )
    table = table.assign(expected_rate=belief.mean, low=low, high=high)
    table = table.assign(probability_best=best, share=share, stopping_loss=losses)
    options: dict[str, Any] = {
        "prior": folder,
        "level": level,
        "per_group": per_group,
        "horizon": horizon,
    }
    options |= {"batch": batch, "seed": seed, **items.columns.settled()}
    settings = {"today": recorded_source(today), **options}
    result = Allocation(table, contests, items, prior, settings)
    if out is not None:
        result.save(out)
    return result


@dataclass(frozen=True, repr=False)
class Allocation(Result):
    """A split of traffic.

    Attributes:
        items: A row for each item, in the table's order, with `expected_rate`, `low`, `high`,
            `probability_best` and `share`. `stopping_loss` is the clicks per 10,000 impressions
            expected to be lost by showing only the leader of the item's contest from now on.
        contests: Which items compete with which: one number for all, or one for each group.
        today: The table, as it was read.
        prior: The prior that was used.
        settings: What `allocate` needs to repeat the run.
    """

    items: pd.DataFrame
    contests: np.ndarray
    today: ClickLog
    prior: ItemPrior
    settings: Mapping[str, Any]

    @property
    def stopping_loss(self) -> float:
        """Clicks per 10,000 impressions lost by stopping now, on average over the contests."""
        return float(self.items["stopping_loss"].groupby(self.contests).first().mean())

    def summary(self) -> dict[str, Any]:
        head = {"level": self.settings["level"], "stopping_loss": self.stopping_loss}
        return head | {"items": self.items.to_dict("records")}

    def to_json(self) -> str:
        """The same as `summary.json`."""
        return to_json({"format": FORMAT, **self.summary()})

    def to_csv(self) -> str:
        """The items. A text that a spreadsheet would run as a formula gets a leading apostrophe."""
        texts = self.items.columns.intersection(NAMES)
        safe = {
            name: self.items[name].str.replace(r"^([=+\-@＝＋－＠])", r"'\1", regex=True)
            for name in texts
        }
        return self.items.assign(**safe).to_csv(index=False, lineterminator="\r\n")

    def table(self) -> pd.DataFrame:
        return pages.table(self, 48)

    def finding(self) -> list[str]:
        return pages.finding(self)

    def warnings(self) -> list[str]:
        return pages.warnings(self)

    def report(self) -> Report:
        return Report(
            "Today's traffic split", self.finding(), pages.sections(self), self.warnings()
        )

    def save(self, out: str | Path) -> Path:
        with replacing(output_folder(out) / "allocation.csv") as scratch:
            scratch.write_bytes(self.to_csv().encode())
        return super().save(out)
