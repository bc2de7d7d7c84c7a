"""The `compare` and `list` commands."""

from pathlib import Path
from typing import Annotated

import rich
import rich.table
import typer

import thompsonlab
from thompsonlab.cli import flags
from thompsonlab.cli.common import comma_list, comma_values, folder, given, show, swept_values
from thompsonlab.cli.flags import numbers, option


def compare(
    study: Annotated[
        str,
        typer.Argument(help="A name from `list`, a TOML study file, or a result's settings.json."),
    ],
    data: Annotated[Path | None, option("A CSV, Parquet or JSON Lines table.")] = None,
    reward: flags.Reward = None,
    positive: flags.Positive = None,
    trials: flags.Trials = None,
    features: Annotated[
        str | None,
        option(
            "Feature columns, separated by commas; or how many, in a synthetic study.", "all others"
        ),
    ] = None,
    user: Annotated[str | None, option("For outcomes: the column of users' ids.")] = None,
    arm: Annotated[str | None, option("For outcomes: a long table's column of items' ids.")] = None,
    items: Annotated[Path | None, option("For outcomes: a table of the items' texts.")] = None,
    text: Annotated[str | None, option("For outcomes: the column of those texts.")] = None,
    encoder: Annotated[str | None, option("The texts' transformers model, or its folder.")] = None,
    arms: Annotated[int | None, numbers("Arms in a task, if the study lets you choose.")] = None,
    names: flags.Header = None,
    values: flags.Values = None,
    scenarios: Annotated[
        str | None, option("For robustness: some of its scenarios, with commas.")
    ] = None,
    family: flags.Family = None,
    agents: Annotated[
        str | None, option("Agents' names or always:ARM, separated by commas.")
    ] = None,
    runs: flags.Runs = None,
    horizon: Annotated[int | None, numbers("Trials (impressions) in a run.")] = None,
    batch: Annotated[int | None, numbers("Decisions between an agent's updates.")] = None,
    prior_sd: Annotated[float | None, numbers("The prior's sd on each weight.", "1")] = None,
    tune: Annotated[bool | None, option("Tune each agent first, on separate seeds.")] = None,
    audit: Annotated[
        bool | None, option("Also measure each agent's sampler against the exact posterior.")
    ] = None,
    delay: Annotated[float | None, numbers("Mean trials until a reward comes.")] = None,
    window: Annotated[
        float | None, numbers("Trials that an agent waits for a reward.", "three delays")
    ] = None,
    cycle: Annotated[
        float | None, numbers("How far all rewards fall in a cycle, as in 30%.", "0")
    ] = None,
    cycle_length: Annotated[
        float | None, numbers("A cycle's trials.", "a quarter of the horizon")
    ] = None,
    drift: Annotated[float | None, numbers("How far each arm drifts by itself.", "0")] = None,
    costs: Annotated[str | None, option("What a trial of each arm costs, with commas.")] = None,
    sweep: Annotated[
        list[str] | None,
        option("A setting and its values, as in prior_sd=0.5,1,2 or pg-ts.steps=1,10. Repeatable."),
    ] = None,
    baseline: Annotated[
        str | None, option("The agent that a sweep's differences are from.", "the best")
    ] = None,
    seed: Annotated[int | None, numbers("The random seed.", "0")] = None,
    out: flags.Out = None,
    workers: flags.Workers = None,
    scheduler: flags.Scheduler = None,
) -> None:
    """Which agent loses least?"""
    out = folder(out, "compare", study)
    options = locals() | {"features": comma_list(features), "names": comma_list(names)}
    options |= {"costs": costs and comma_values(costs), "sweep": sweep and swept_values(sweep)}
    if data is None and features is not None and features.isdecimal():
        options["features"] = int(features)
    show(thompsonlab.compare(**given(options)), out)


def list_names() -> None:
    """Which studies, agents and samplers exist?"""
    from thompsonlab.commands.catalogue import catalogue

    for (kind, group), rows in catalogue().groupby(["kind", "group"], sort=False):
        title = f"{kind} ({group})" if group else str(kind)
        table = rich.table.Table(rich.table.Column(title, no_wrap=True), "", "settings", box=None)
        for row in rows.itertuples():
            table.add_row(row.name, row.about, row.settings)
        rich.print(table, "")
