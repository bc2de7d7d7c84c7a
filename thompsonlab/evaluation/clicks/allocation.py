"""The result of splitting traffic, and its report."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from thompsonlab.data.click_log import ClickLog
from thompsonlab.evaluation.clicks.beliefs import shares_stories
from thompsonlab.models.items.item_prior import ItemPrior
from thompsonlab.models.rates.beta_bernoulli import BetaBernoulli
from thompsonlab.models.sequence.mixture import MixtureModel
from thompsonlab.reports.page import Report, ReportFigure, ReportTable, Section, listed, number
from thompsonlab.reports.plots import canvas, shortened
from thompsonlab.reports.result import FORMAT, Result, output_folder, to_json
from thompsonlab.runtime.storage import replacing

PLOTTED = 20
LABEL_LENGTH = 32  # characters of a label in a figure
RATE_RATIO = 4  # warn if today's overall rate and the prior's differ by this factor
NEED_HORIZON = "horizon-aware", "gittins"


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

    _command = "allocate"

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
        texts = self.items.columns.intersection(self.today.columns.labels().keys())
        safe = {
            name: self.items[name].str.replace(r"^([=+\-@＝＋－＠])", r"'\1", regex=True)
            for name in texts
        }
        return self.items.assign(**safe).to_csv(index=False, lineterminator="\r\n")

    def table(self) -> pd.DataFrame:
        return _table(self, 48)

    def finding(self) -> list[str]:
        """The leader, and what stopping now would lose."""
        items, lost = self.items, f"{number(self.stopping_loss)} clicks per 10,000 impressions"
        if (contests := self.contests.max() + 1) > 1:
            return [
                f"Traffic is split within each of {contests:,} groups.",
                f"Stopping now, and showing only each group's leader, would lose {lost} on "
                "average.",
            ]
        leader = items.loc[place := items["expected_rate"].idxmax()]
        caveat = "" if leader["probability_best"] >= 0.95 else " The data cannot yet name a winner."
        return [
            f"“{_labels(self, 80)[place]}” leads, with an expected click rate of "
            f"{leader['expected_rate']:.2%} and a {leader['probability_best']:.0%} chance of being "
            f"best; give it {leader['share']:.0%} of the traffic.{caveat}",
            f"Stopping now, and showing only it, is expected to lose {lost}.",
        ]

    def warnings(self) -> list[str]:
        """Where the table is not what the prior expects, or the split not the one recommended."""
        prior, messages = self.prior, []
        clicks, impressions = self.items[["clicks", "impressions"]].sum()
        expected = prior.rate * impressions
        as_expected = expected / RATE_RATIO < clicks < expected * RATE_RATIO
        if self.today.columns.reward is None:
            messages.append(
                "The table has no column of clicks, so this split rests on the prior alone. If it "
                "has counts under other names, give --reward and --trials."
            )
        elif not _is_plain_beta(self) and max(clicks, expected) >= 30 and not as_expected:
            messages.append(
                f"Today's click rate is {clicks / impressions:.2%}, and the prior was learned at "
                f"{prior.rate:.2%}. Check the counts, or learn the prior again from a recent log."
            )
        for name, values in prior.features.unseen(self.today.features).items():
            shown = [f"“{shortened(value)}”" for value in values[:3]]
            shown += [f"{len(values) - 3:,} more"] * (len(values) > 3)
            messages.append(
                f"The prior knows nothing of {listed(shown)} as “{name}”; check the spelling."
            )
        usual = ("horizon-aware",) if self.settings["horizon"] else ("ps-ar-mixture", "ps-ar-story")
        if self.settings["agent"] is None and prior.recommended not in (None, *usual):
            whose = (
                "the horizon-aware agent's" if self.settings["horizon"] else "Thompson sampling's"
            )
            left = ", and the impressions left as --horizon" * (prior.recommended in NEED_HORIZON)
            messages.append(
                f"These shares are {whose}. The backtest recommended {prior.recommended}: for its "
                f"shares, give --agent recommended{left}."
            )
        return messages

    def report(self) -> Report:
        return Report("Today's traffic split", self.finding(), _sections(self), self.warnings())

    def save(self, out: str | Path) -> Path:
        with replacing(output_folder(out) / "allocation.csv") as scratch:
            scratch.write_bytes(self.to_csv().encode())
        return super().save(out)


def _table(result: Allocation, length: int) -> pd.DataFrame:
    """The items, the largest share first, with labels cut to this length."""
    items = result.items
    intervals = [f"{low:.2%} to {high:.2%}" for low, high in items[["low", "high"]].to_numpy()]
    columns = {
        "item": _labels(result, length),
        "share": items["share"].map("{:.1%}".format),
        "expected rate": items["expected_rate"].map("{:.2%}".format),
        f"{100 * result.settings['level']:g}% interval": intervals,
        "chance best": items["probability_best"].map("{:.1%}".format),
    }
    frame = pd.DataFrame(columns).join(items[["impressions", "clicks"]])
    if result.settings["per_group"]:
        frame.insert(0, "group", [shortened(group, 24) for group in items["group"]])
    return frame.iloc[_order(result)]


def _sections(result: Allocation) -> list[Section]:
    """The figures, the table and the method."""
    settings, prior = result.settings, result.prior
    inputs = ["text"] * prior.reads_text + [f"“{n}”" for n in prior.features.kinds]
    origin = f"comes from the item's {listed(inputs)}" if inputs else "is that of any past item"
    origin = f"is {settings['prior']}" if _is_plain_beta(result) else origin
    method = [
        f"Each rate's prior {origin}, and is updated with its clicks so far. A rate is taken to "
        "stay the same while its item runs."
    ]
    if not isinstance(prior.head, MixtureModel):
        method.append(
            f"This prior has a flexible head, so a draw is the mean of {prior.generated:,} "
            "generated outcomes, and the intervals include their noise."
        )
    elif shares_stories(prior, result.today):
        method.append("Variants in one group share an effect, so their clicks inform each other.")
    elif not _is_plain_beta(result):
        method.append("All items share any drift in the general rate since the prior's log ended.")
    if settings["agent"] not in (None, *NEED_HORIZON):
        method.append(f"Shares are the probabilities with which {settings['agent']} would choose.")
    elif settings["horizon"] is None:
        method.append("Shares are Thompson sampling's: each item's probability of being best.")
    else:
        method.append(
            f"Shares approximate the {settings['agent'] or 'horizon-aware'} agent's next "
            f"{settings['batch']:,} impressions out of {settings['horizon']:,} left. Split again "
            "once those have been served."
        )
    method += [f"Each item first gets {settings['floor']:.1%}."] * bool(settings["floor"])
    return [
        Section("Rates and shares", [], _figures(result), [ReportTable(_table(result, 300))]),
        Section("Method and assumptions", [" ".join(method)]),
    ]


def _is_plain_beta(result: Allocation) -> bool:
    return isinstance(result.prior.head, BetaBernoulli)


def _order(result: Allocation) -> np.ndarray:
    return np.lexsort((-result.items["expected_rate"], -result.items["share"], result.contests))


def _labels(result: Allocation, length: int) -> list[str]:
    """Each item's id and text. If two would look alike, all are numbered in the table's order."""
    parts = result.items.reindex(columns=["item", "text"], fill_value="").to_numpy()
    names = [": ".join(filter(None, part)) for part in parts]
    if "" in names or len({shortened(name, LABEL_LENGTH) for name in names}) < len(names):
        names = [f"#{place} {name}".strip() for place, name in enumerate(names, 1)]
    return [shortened(name, length) for name in names]


def _figures(result: Allocation) -> list[ReportFigure]:
    rows, labels = _order(result)[:PLOTTED], _labels(result, LABEL_LENGTH)
    items, places, figures = result.items.iloc[rows], np.arange(len(rows)), []
    more = f" The first {PLOTTED} items are shown." if len(result.items) > PLOTTED else ""
    for rates, axis in ((True, "click rate (%)"), (False, "share of traffic (%)")):
        with canvas(axis, height=max(2.0, 0.9 + 0.28 * len(rows))) as plot:
            if rates:
                plot.axes.hlines(places, 100 * items["low"], 100 * items["high"], linewidth=2)
                plot.axes.plot(100 * items["expected_rate"], places, "o")
            else:
                plot.axes.barh(places, 100 * items["share"], height=0.6)
            plot.label_rows([labels[row] for row in rows], fontsize=9)
            plot.axes.set_xlim(left=0)
            caption = "Expected rates and credible intervals." if rates else "The split to serve."
            figures.append(plot.finish("rates" if rates else "shares", caption + more))
    return figures
