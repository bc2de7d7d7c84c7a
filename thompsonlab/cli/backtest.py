"""The `backtest` command."""

from typing import Annotated

import typer

import thompsonlab
from thompsonlab.cli import log_flags as flags
from thompsonlab.cli.common import Agents, Out, Scheduler, Seed, Workers, folder, given, show


def backtest(
    log: flags.Log,
    agents: Agents = None,
    runs: Annotated[
        int | None, typer.Option(help="Slates that each agent plays.", show_default="1000")
    ] = None,
    horizon: Annotated[
        int | None, typer.Option(help="Impressions for a slate.", show_default="10000")
    ] = None,
    batch: Annotated[
        int | None, typer.Option(help="Impressions that one decision serves.", show_default="10")
    ] = None,
    slate: Annotated[int | None, typer.Option(help="Items in a slate.", show_default="10")] = None,
    own_groups: Annotated[
        bool | None, typer.Option(help="Play the log's groups, not random slates.")
    ] = None,
    text: flags.Text = None,
    reward: flags.Reward = None,
    trials: flags.Trials = None,
    arm: flags.Arm = None,
    time: flags.Time = None,
    group: flags.Group = None,
    within: flags.Within = None,
    features: flags.Features = None,
    encoder: flags.Encoder = None,
    fine_tune: flags.FineTune = None,
    drift: flags.Drift = None,
    min_impressions: flags.MinImpressions = None,
    rescale: flags.Rescale = None,
    workers: Workers = None,
    scheduler: Scheduler = None,
    seed: Seed = None,
    out: Out = None,
) -> None:
    """How many clicks would a learned prior have saved me?"""
    out = folder(out, "backtest", log)
    show(thompsonlab.backtest(**given(locals())), out)
    print(f"Prior: {out / 'prior'}")
