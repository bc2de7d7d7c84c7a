"""The `analyze` and `plan` commands."""

from pathlib import Path
from typing import Annotated

import typer

import thompsonlab
from thompsonlab.cli import flags
from thompsonlab.cli.common import folder, given, show
from thompsonlab.cli.flags import column, option, share_option

Margin = Annotated[float | None, share_option("A lift too small to matter, such as 2%.", "0")]
Alpha = Annotated[float | None, share_option("The error rate: the chance of a false winner.", "5%")]
PlannedVisitors = Annotated[int | None, option("The visitors at which it ends, fixed in advance.")]
Floor = Annotated[float | None, share_option("The least share of traffic for any arm.", "1%")]


def analyze(
    experiment: Annotated[
        list[str],
        typer.Argument(help="A table, or one for each variant; a store; or settings.json."),
    ],
    control: Annotated[str | None, option("The arm to measure lifts against.")] = None,
    direction: Annotated[
        str | None, option("Which is better: higher, lower, or as in bounces=lower.", "higher")
    ] = None,
    absolute: Annotated[
        bool | None, option("Compare by differences.", "if the metric is often negative")
    ] = None,
    planned_visitors: PlannedVisitors = None,
    margin: Margin = None,
    alpha: Alpha = None,
    method: Annotated[
        str | None, option("The next split: top-two, thompson or even.", "top-two")
    ] = None,
    floor: Floor = None,
    guardrails: Annotated[
        list[str] | None,
        typer.Option(
            "--guardrail", help="A column and the change it may suffer, as in refunds=10%."
        ),
    ] = None,
    split: Annotated[str | None, option("The planned shares, as in A=0.9,B=0.1.")] = None,
    prior: Annotated[
        Path | None, option("A table of past experiments, or a learned prior's folder.")
    ] = None,
    cumulative: Annotated[
        bool | None, option("Whether the rows are running totals.", "as their numbers say")
    ] = None,
    binary: Annotated[
        bool | None, option("Whether a visitor counts at most once in a whole total.", "binary")
    ] = None,
    blank_as_zero: Annotated[bool | None, option("Read a blank metric or count as 0.")] = None,
    cap: Annotated[float | None, option("The most that one visitor's metric may count.")] = None,
    by: Annotated[str | None, column("Those that stack experiments or metrics.")] = None,
    segments: Annotated[str | None, column("Those to compare arms within, or none.")] = None,
    user: Annotated[str | None, column("Who visited. Each user counts once.")] = None,
    mean: Annotated[str | None, column("The metric, as a mean over visitors or visits.")] = None,
    total: Annotated[str | None, column("The metric, as their total.")] = None,
    variance: Annotated[str | None, column("The metric's variance between visitors.")] = None,
    sd: Annotated[str | None, column("Or its standard deviation.")] = None,
    arm: Annotated[str | None, column("The variant.")] = None,
    time: Annotated[str | None, column("The date or time of the visit.")] = None,
    trials: Annotated[str | None, column("Visitors. Without it, a row is one.")] = None,
    reward: Annotated[str | None, column("The metric: revenue, or else conversions.")] = None,
    orders: Annotated[str | None, column("The orders behind a total of revenue.")] = None,
    sum_of_squares: Annotated[
        str | None, column("Each visitor's metric squared, added up.")
    ] = None,
    propensity: Annotated[
        str | None, column("The probability with which the arm was shown.")
    ] = None,
    converted_at: Annotated[str | None, column("When the visitor converted.")] = None,
    name: flags.Name = None,
    seed: flags.Seed = None,
    out: flags.Out = None,
) -> None:
    """Who is winning, by how much, may I stop, and how do I split tomorrow?"""
    out = folder(out, "analyze", experiment[0])
    options = given(locals() | {"guardrails": guardrails or None, "experiment": None})
    show(thompsonlab.analyze(experiment if experiment[1:] else experiment[0], **options), out)


def plan(
    settings: Annotated[
        Path | None, typer.Argument(help="A plan's settings.json, to repeat.")
    ] = None,
    rate: Annotated[str | None, option("The control's conversion rate, such as 3%.")] = None,
    lifts: Annotated[str | None, option("Each variant's lift, as in 0,5%,10%.")] = None,
    visitors: Annotated[int | None, option("Visitors a day, over all the arms.")] = None,
    order_value: Annotated[float | None, option("An order's mean, to plan for revenue.")] = None,
    order_spread: Annotated[float | None, option("An order's sd over its mean.", "1")] = None,
    delay: Annotated[float | None, option("Mean days until a conversion.")] = None,
    cycle: Annotated[float | None, share_option("How far rates swing in a week.", "0")] = None,
    trend: Annotated[float | None, share_option("How far rates change in 30 days.", "0")] = None,
    days: Annotated[int | None, option("Days before giving up.", "90")] = None,
    planned_visitors: PlannedVisitors = None,
    margin: Margin = None,
    alpha: Alpha = None,
    floor: Floor = None,
    methods: Annotated[str | None, option("Some of even, thompson and top-two.")] = None,
    runs: Annotated[int | None, option("Simulated experiments.", "500")] = None,
    seed: flags.Seed = None,
    out: flags.Out = None,
) -> None:
    """How much traffic will this experiment need, and what will it cost?"""
    if (settings is None) == (rate is None) or not (settings or (lifts and visitors)):
        raise thompsonlab.InputError("Give --rate, --lifts and --visitors, or a settings.json.")
    out = folder(out, "plan", "experiment")
    show(thompsonlab.plan(**given(locals() | {"rate": settings or rate, "settings": None})), out)
