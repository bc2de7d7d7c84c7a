"""The commands that read a click log: `pretrain`, `backtest` and `allocate`."""

import enum
import sys
from pathlib import Path
from typing import Annotated, Any

import typer

import thompsonlab
from thompsonlab.cli import flags
from thompsonlab.cli.common import folder, given, show
from thompsonlab.cli.flags import column, option, share_option


def _learning(text: str, **others: Any) -> typer.models.OptionInfo:
    return typer.Option(help=text, rich_help_panel="Learning the prior", **others)


Log = Annotated[
    str,
    typer.Argument(
        help="A table of items or impressions, MIND's folder, `upworthy` or settings.json."
    ),
]
Text = Annotated[str | None, column("The headline or description.")]
Reward = Annotated[str | None, column("Clicks, or whether an impression was clicked.")]
Trials = Annotated[str | None, column("Impressions. Without it, a row is one impression.")]
Arm = Annotated[str | None, column("An item's identifier, whose rows are added up.")]
Time = Annotated[str | None, column("When the item ran.")]
Group = Annotated[str | None, column("The story or test of which the item is a variant.")]
Within = Annotated[str | None, column("What variants must also share to be compared.")]
Features = Annotated[
    str | None, column("Other numbers and categories, separated by commas, or none.")
]
Encoder = Annotated[
    str | None,
    _learning(
        "A transformers model's name or folder, `ngrams` or `none`.", show_default="e5-small-v2"
    ),
]
FineTune = Annotated[int | None, _learning("Epochs of training the encoder too.", metavar="EPOCHS")]
Drift = Annotated[
    bool | None, _learning("Follow the general click rate over time.", show_default="drift")
]
MinImpressions = Annotated[int | None, _learning("Drop items with fewer impressions.")]
Rescale = Annotated[bool | None, _learning("Centre the rates' logits on zero, as the paper does.")]
Head = Annotated[str | None, _learning("beta-mixture (the default), beta-bernoulli or flexible.")]


def pretrain(
    log: Log,
    text: Text = None,
    reward: Reward = None,
    trials: Trials = None,
    arm: Arm = None,
    time: Time = None,
    group: Group = None,
    within: Within = None,
    features: Features = None,
    encoder: Encoder = None,
    head: Head = None,
    fine_tune: FineTune = None,
    drift: Drift = None,
    min_impressions: MinImpressions = None,
    rescale: Rescale = None,
    seed: flags.Seed = None,
    out: flags.Out = None,
) -> None:
    """Learn a prior from my past items and their clicks."""
    out = folder(out, "pretrain", log)
    show(thompsonlab.pretrain(**given(locals())), out)
    print(f"Prior: {out / 'prior'}")


def backtest(
    log: Log,
    agents: flags.Agents = None,
    runs: Annotated[int | None, option("Slates that each agent plays.", "1000")] = None,
    horizon: Annotated[int | None, option("Impressions for a slate.", "10000")] = None,
    batch: Annotated[int | None, option("Impressions that one decision serves.", "10")] = None,
    slate: Annotated[int | None, option("Items in a slate.", "10")] = None,
    own_groups: Annotated[bool | None, option("Play the log's groups, not random slates.")] = None,
    text: Text = None,
    reward: Reward = None,
    trials: Trials = None,
    arm: Arm = None,
    time: Time = None,
    group: Group = None,
    within: Within = None,
    features: Features = None,
    encoder: Encoder = None,
    fine_tune: FineTune = None,
    drift: Drift = None,
    min_impressions: MinImpressions = None,
    rescale: Rescale = None,
    workers: flags.Workers = None,
    scheduler: flags.Scheduler = None,
    seed: flags.Seed = None,
    out: flags.Out = None,
) -> None:
    """How many clicks would a learned prior have saved me?"""
    out = folder(out, "backtest", log)
    show(thompsonlab.backtest(**given(locals())), out)
    print(f"Prior: {out / 'prior'}")


class Format(enum.StrEnum):
    """The output format."""

    table = "table"
    csv = "csv"
    json = "json"


def allocate(
    today: Annotated[
        Path, typer.Argument(help="Today's items, with any counts so far; or settings.json.")
    ],
    prior: Annotated[
        Path | None, option("The folder that pretrain or backtest wrote; uniform; or beta:1,99.")
    ] = None,
    floor: Annotated[float | None, share_option("The least share of any item.", "0")] = None,
    agent: Annotated[
        str | None, option("The agent that splits: a name, or `recommended`.", "Thompson sampling")
    ] = None,
    output: Annotated[Format, typer.Option("--format", help="What to print.")] = Format.table,
    level: Annotated[float | None, option("The credible intervals' level.", "0.9")] = None,
    per_group: Annotated[bool | None, option("Split traffic within each group.")] = None,
    horizon: Annotated[
        int | None, option("Impressions left: explore only as far as they repay.")
    ] = None,
    batch: Annotated[
        int | None, option("With --horizon, impressions until the next split.", "a tenth")
    ] = None,
    text: Text = None,
    reward: Reward = None,
    trials: Trials = None,
    arm: Arm = None,
    time: Time = None,
    group: Group = None,
    within: Within = None,
    seed: flags.Seed = None,
    out: flags.Out = None,
) -> None:
    """How should I split traffic between today's items now?"""
    out = folder(out, "allocate", today)
    result = thompsonlab.allocate(**given(locals() | {"output": None}))
    if output is Format.table:
        show(result, out)
    else:
        printed = result.to_csv() if output is Format.csv else result.to_json()
        sys.stdout.buffer.write(printed.encode())  # UTF-8, whatever the terminal's encoding
