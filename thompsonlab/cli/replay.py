"""The `replay` command."""

from pathlib import Path
from typing import Annotated

import typer

import thompsonlab
from thompsonlab.cli.common import Family, Name, Out, Seed, Values, folder, given, show


def replay(
    events: Annotated[
        str, typer.Argument(help="A table with a row for each decision, a store, or settings.json.")
    ],
    agents: Annotated[
        str | None,
        typer.Option(help="Agents' names, always:ARM or column:NAME, separated by commas."),
    ] = None,
    arm: Annotated[str | None, typer.Option(help="The column of arms shown.")] = None,
    reward: Annotated[str | None, typer.Option(help="The column of rewards.")] = None,
    propensity: Annotated[
        str | None, typer.Option(help="The column of each shown arm's probability, or uniform.")
    ] = None,
    time: Annotated[str | None, typer.Option(help="The column that orders the events.")] = None,
    eligible: Annotated[
        str | None, typer.Option(help="The column of JSON lists of the arms on offer.")
    ] = None,
    features: Annotated[
        str | None,
        typer.Option(
            help="Columns known before each decision, separated by commas, or none.",
            show_default="context* and user_feature*",
        ),
    ] = None,
    items: Annotated[Path | None, typer.Option(help="A table of the arms' features.")] = None,
    prior: Annotated[Path | None, typer.Option(help="The folder of a learned prior.")] = None,
    variants: Annotated[
        bool | None, typer.Option(help="With --prior: the arms are variants of one story.")
    ] = None,
    past: Annotated[
        Path | None, typer.Option(help="With --prior: a log of past items to train networks on.")
    ] = None,
    outcome: Annotated[
        str | None,
        typer.Option(help="binary, unit, count, real or category.", show_default="what fits"),
    ] = None,
    family: Family = None,
    values: Values = None,
    runs: Annotated[
        int | None,
        typer.Option(help="Passes through the log for a learning agent.", show_default="10"),
    ] = None,
    name: Name = None,
    seed: Seed = None,
    out: Out = None,
) -> None:
    """What would each agent have earned on my logged traffic?"""
    out = folder(out, "replay", events)
    show(thompsonlab.replay(**given(locals())), out)
