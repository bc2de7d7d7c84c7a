"""The commands that work on a live agent's traffic: `replay`, `status` and `learn`."""

import sys
from pathlib import Path
from typing import Annotated

import typer

import thompsonlab
from thompsonlab.cli import flags
from thompsonlab.cli.common import folder, given, show
from thompsonlab.cli.flags import option
from thompsonlab.data.stores import is_url, without_password
from thompsonlab.errors import InputError

Store = Annotated[
    str, typer.Argument(help="An SQLite file, or a PostgreSQL URL.", envvar="THOMPSONLAB_STORE")
]


def replay(
    events: Annotated[
        str, typer.Argument(help="A table with a row for each decision, a store, or settings.json.")
    ],
    agents: Annotated[
        str | None, option("Agents' names, always:ARM or column:NAME, separated by commas.")
    ] = None,
    arm: Annotated[str | None, option("The column of arms shown.")] = None,
    reward: Annotated[str | None, option("The column of rewards.")] = None,
    propensity: Annotated[
        str | None, option("The column of each shown arm's probability, or uniform.")
    ] = None,
    time: Annotated[str | None, option("The column that orders the events.")] = None,
    eligible: Annotated[
        str | None, option("The column of JSON lists of the arms on offer.")
    ] = None,
    user: Annotated[
        str | None, option("The column of users, who are the units of the intervals, or none.")
    ] = None,
    converted_at: Annotated[
        str | None, option("The column of the times at which rewards came, or none.")
    ] = None,
    position: Annotated[
        str | None, option("The column of each decision's place in its top list, or none.")
    ] = None,
    features: Annotated[
        str | None,
        option(
            "Columns known before each decision, separated by commas, or none.",
            "context* and user_feature*",
        ),
    ] = None,
    items: Annotated[Path | None, option("A table of the arms' features.")] = None,
    prior: Annotated[Path | None, option("The folder of a learned prior.")] = None,
    variants: Annotated[
        bool | None, option("With --prior: the arms are variants of one story.")
    ] = None,
    past: Annotated[
        Path | None, option("With --prior: a log of past items to train networks on.")
    ] = None,
    outcome: Annotated[
        str | None, option("binary, unit, count, real or category.", "what fits")
    ] = None,
    family: flags.Family = None,
    values: flags.Values = None,
    direction: Annotated[str | None, option("Which is better: higher or lower.", "higher")] = None,
    runs: Annotated[
        int | None, option("Passes through the log for a learning agent.", "10")
    ] = None,
    name: flags.Name = None,
    seed: flags.Seed = None,
    out: flags.Out = None,
) -> None:
    """What would each agent have earned on my logged traffic?"""
    out = folder(out, "replay", events)
    show(thompsonlab.replay(**given(locals())), out)


def status(
    store: Store,
    name: flags.Name = None,
    out: flags.Out = None,
) -> None:
    """How is my live agent doing? It exits with 1 if learning has stalled."""
    out = folder(out, "status", store)
    result = thompsonlab.status(**given(locals()))
    show(result, out)
    if result.stalled:
        raise typer.Exit(1)


def learn(
    store: Store,
    once: Annotated[bool, typer.Option("--once", help="Leave once all is learned.")] = False,
) -> None:
    """Learn for all of a store's agents, as a service or a scheduled job."""
    if is_url(store) and without_password(store) != store and store in sys.argv:
        raise InputError(
            "Every user of this machine can read a password on a command line; put it in "
            "PGPASSWORD, or the whole URL in THOMPSONLAB_STORE."
        )
    thompsonlab.learn(store, once=once)
