"""The words, figures and tables of a traffic split."""

import numpy as np
import pandas as pd

from thompsonlab.evaluation.clicks.beliefs import shares_stories
from thompsonlab.evaluation.clicks.split import TrafficSplit
from thompsonlab.models.rates.beta_bernoulli import BetaBernoulli
from thompsonlab.models.sequence.mixture import MixtureModel
from thompsonlab.reports.page import ReportFigure, ReportTable, Section, listed, number
from thompsonlab.reports.plots import canvas, shortened

PLOTTED = 20
LABEL_LENGTH = 32  # characters of a label in a figure
RATE_RATIO = 4  # warn if today's overall rate and the prior's differ by this factor
NEED_HORIZON = "horizon-aware", "gittins"


def finding(result: TrafficSplit) -> list[str]:
    """The leader, and what stopping now would lose."""
    items, lost = result.items, f"{number(result.stopping_loss)} clicks per 10,000 impressions"
    if (contests := result.contests.max() + 1) > 1:
        return [
            f"Traffic is split within each of {contests:,} groups.",
            f"Stopping now, and showing only each group's leader, would lose {lost} on average.",
        ]
    leader = items.loc[place := items["expected_rate"].idxmax()]
    caveat = "" if leader["probability_best"] >= 0.95 else " The data cannot yet name a winner."
    return [
        f"“{_labels(result, 80)[place]}” leads, with an expected click rate of "
        f"{leader['expected_rate']:.2%} and a {leader['probability_best']:.0%} chance of being "
        f"best; give it {leader['share']:.0%} of the traffic.{caveat}",
        f"Stopping now, and showing only it, is expected to lose {lost}.",
    ]


def warnings(result: TrafficSplit) -> list[str]:
    """Where today's table is not what the prior expects, or the split not the one recommended."""
    prior, messages = result.prior, []
    clicks, impressions = result.items[["clicks", "impressions"]].sum()
    expected = prior.rate * impressions
    if result.today.columns.reward is None:
        messages.append(
            "The table has no column of clicks, so this split rests on the prior alone. If it has "
            "counts under other names, give --reward and --trials."
        )
    elif (
        not _is_plain_beta(result)
        and max(clicks, expected) >= 30
        and not expected / RATE_RATIO < clicks < expected * RATE_RATIO
    ):
        messages.append(
            f"Today's click rate is {clicks / impressions:.2%}, and the prior was learned at "
            f"{prior.rate:.2%}. Check the counts, or learn the prior again from a recent log."
        )
    for name, values in prior.features.unseen(result.today.features).items():
        shown = [f"“{shortened(value)}”" for value in values[:3]]
        shown += [f"{len(values) - 3:,} more"] * (len(values) > 3)
        messages.append(
            f"The prior knows nothing of {listed(shown)} as “{name}”; check the spelling."
        )
    usual = ("horizon-aware",) if result.settings["horizon"] else ("ps-ar-mixture", "ps-ar-story")
    if result.settings["agent"] is None and prior.recommended not in (None, *usual):
        whose = "the horizon-aware agent's" if result.settings["horizon"] else "Thompson sampling's"
        left = ", and the impressions left as --horizon" * (prior.recommended in NEED_HORIZON)
        messages.append(
            f"These shares are {whose}. The backtest recommended {prior.recommended}: for its "
            f"shares, give --agent recommended{left}."
        )
    return messages


def table(result: TrafficSplit, length: int) -> pd.DataFrame:
    """The items, the largest share first, with labels cut to this length."""
    items = result.items
    frame = pd.DataFrame(
        {
            "item": _labels(result, length),
            "share": items["share"].map("{:.1%}".format),
            "expected rate": items["expected_rate"].map("{:.2%}".format),
            f"{100 * result.settings['level']:g}% interval": [
                f"{low:.2%} to {high:.2%}" for low, high in items[["low", "high"]].to_numpy()
            ],
            "chance best": items["probability_best"].map("{:.1%}".format),
            "impressions": items["impressions"],
            "clicks": items["clicks"],
        }
    )
    if result.settings["per_group"]:
        frame.insert(0, "group", [shortened(group, 24) for group in items["group"]])
    return frame.iloc[_order(result)]


def sections(result: TrafficSplit) -> list[Section]:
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
        Section("Rates and shares", [], _figures(result), [ReportTable(table(result, 300))]),
        Section("Method and assumptions", [" ".join(method)]),
    ]


def _is_plain_beta(result: TrafficSplit) -> bool:
    return isinstance(result.prior.head, BetaBernoulli)


def _order(result: TrafficSplit) -> np.ndarray:
    return np.lexsort((-result.items["expected_rate"], -result.items["share"], result.contests))


def _labels(result: TrafficSplit, length: int) -> list[str]:
    """Each item's id and text. If two would look alike, all are numbered in the table's order."""
    parts = result.items.reindex(columns=["item", "text"], fill_value="").to_numpy()
    names = [": ".join(filter(None, part)) for part in parts]
    if "" in names or len({shortened(name, LABEL_LENGTH) for name in names}) < len(names):
        names = [f"#{place} {name}".strip() for place, name in enumerate(names, 1)]
    return [shortened(name, length) for name in names]


def _figures(result: TrafficSplit) -> list[ReportFigure]:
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
            plot.axes.set_yticks(places, [labels[row] for row in rows], fontsize=9)
            plot.axes.set(ylim=(len(rows) - 0.4, -0.6), xlim=(0, None))
            plot.axes.grid(axis="y", visible=False)
            caption = "Expected rates and credible intervals." if rates else "The split to serve."
            figures.append(plot.finish("rates" if rates else "shares", caption + more))
    return figures
