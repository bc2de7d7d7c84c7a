"""The `allocate` command."""

import enum
import sys
from pathlib import Path
from typing import Annotated

import typer

import thompsonlab
from thompsonlab.cli import log_flags as flags
from thompsonlab.cli.common import Out, Seed, folder, given, share_option, show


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
        Path | None,
        typer.Option(help="The folder that pretrain or backtest wrote; uniform; or beta:1,99."),
    ] = None,
    floor: Annotated[float | None, share_option("The least share of any item.", "0")] = None,
    agent: Annotated[
        str | None,
        typer.Option(
            help="The agent that splits: a name, or `recommended`.",
            show_default="Thompson sampling",
        ),
    ] = None,
    output: Annotated[Format, typer.Option("--format", help="What to print.")] = Format.table,
    level: Annotated[
        float | None, typer.Option(help="The credible intervals' level.", show_default="0.9")
    ] = None,
    per_group: Annotated[bool | None, typer.Option(help="Split traffic within each group.")] = None,
    horizon: Annotated[
        int | None, typer.Option(help="Impressions left: explore only as far as they repay.")
    ] = None,
    batch: Annotated[
        int | None,
        typer.Option(
            help="With --horizon, impressions until the next split.", show_default="a tenth"
        ),
    ] = None,
    text: flags.Text = None,
    reward: flags.Reward = None,
    trials: flags.Trials = None,
    arm: flags.Arm = None,
    time: flags.Time = None,
    group: flags.Group = None,
    within: flags.Within = None,
    seed: Seed = None,
    out: Out = None,
) -> None:
    """How should I split traffic between today's items now?"""
    out = folder(out, "allocate", today)
    result = thompsonlab.allocate(**given(locals() | {"output": None}))
    if output is Format.table:
        show(result, out)
    else:
        printed = result.to_csv() if output is Format.csv else result.to_json()
        sys.stdout.buffer.write(printed.encode())  # UTF-8, whatever the terminal's encoding
