"""How much traffic will this experiment need, and what will it cost?"""

import dataclasses
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from thompsonlab.commands.keywords import as_share
from thompsonlab.commands.repeating import repeatable, saved
from thompsonlab.errors import InputError, look_up, require_positive, require_range
from thompsonlab.evaluation.experiments.design import Design, Outcomes, days_to_plan, simulate
from thompsonlab.evaluation.experiments.effects import METHODS
from thompsonlab.evaluation.experiments.planning import ENOUGH_POWER, ExperimentPlan
from thompsonlab.evaluation.experiments.stopping import Rule
from thompsonlab.reports.result import output_folder
from thompsonlab.runtime.progress import progress_bar

MOST_ARMS, MOST_DAYS, LONGEST_DELAY, MOST_CELLS = 20, 1000, 30, 20_000_000


@repeatable
def plan(
    rate: float | str | Path,
    lifts: Sequence[float] | float | str = (),
    visitors: int = 0,
    *,
    order_value: float | None = None,
    order_spread: float = 1.0,
    delay: float = 0.0,
    cycle: float = 0.0,
    trend: float = 0.0,
    days: int = 90,
    planned_visitors: int | None = None,
    margin: float = 0.0,
    alpha: float = 0.05,
    floor: float = 0.01,
    methods: Sequence[str] = METHODS,
    runs: int = 500,
    seed: int = 0,
    out: str | Path | None = None,
) -> ExperimentPlan:
    """Simulate an experiment under an even split, Thompson sampling and top-two.

    Args:
        rate: The share of the control's visitors who convert; or a run's `settings.json`.
        lifts: Each variant's true lift on that rate, such as [0.05, 0.1].
        visitors: Visitors a day, over all the arms.
        order_value: An order's mean value, if revenue is the metric.
        order_spread: The sd of an order's value, over its mean.
        delay: The mean days from a visit to its conversion.
        cycle: How far all rates swing in a week, such as 0.25.
        trend: The rates' change in 30 days, such as -0.1.
        days: The days after which an experiment is given up.
        planned_visitors, margin, alpha, floor: As for `analyze`, whose rule is applied every day.
        methods: The splits to try.
        runs: Simulated experiments for each method.
        seed: The random seed.
        out: A folder to save the result in.

    Returns:
        For each split, the days to a verdict, the power, the false winners and the reward lost.
        Also the end to plan for, with which an even split needs least traffic.

    Raises:
        InputError: If a setting is out of range.

    Examples:
        >>> result = tl.plan(0.03, [0.3], 5000, days=30, runs=100)
        >>> result.summary()["methods"]["even"]["power"]
        1.0
    """
    parts = lifts.split(",") if isinstance(lifts, str) else np.ravel(lifts).tolist()
    rate, true_lifts = as_share("rate", rate), [as_share("A lift", lift) for lift in parts]
    require_range("rate", rate, 1e-9, 1)
    require_range("The number of variants", len(true_lifts), 1, MOST_ARMS - 1)
    for lift in true_lifts:
        require_range("A lift", lift, -1, round(1 / rate - 1, 9))
    require_range("visitors", visitors, 1, 10**12)
    if order_value is not None:
        require_positive("order_value", order_value)
    elif order_spread != 1:
        raise InputError("order_spread is for revenue; give order_value too, or leave it out.")
    require_range("order_spread", order_spread, 0, 100)
    require_range("delay", delay, 0, LONGEST_DELAY)
    require_range("cycle", cycle, 0, 1)
    require_range("trend", trend, -0.99, 10)
    require_range("days", days, 1, MOST_DAYS)
    if planned_visitors is not None:
        require_range("planned_visitors", planned_visitors, 1, days * visitors)
        planned_visitors = int(planned_visitors)
    require_range("margin", margin, 0, 10)
    require_range("alpha", alpha, 1e-6, 0.5)
    require_range("floor", floor, 0, 1 / (1 + len(true_lifts)))
    require_range("seed", seed, 0, 2**32 - 1)
    names = [name.strip() for name in methods.split(",")] if isinstance(methods, str) else methods
    chosen = [look_up("method", name, {str(each): each for each in METHODS}) for name in names]
    require_range("The number of methods", len(chosen), 1)
    values = order_value, order_spread, delay, cycle, trend
    design = Design(rate, np.array([0.0, *true_lifts]), int(visitors), int(days), *values)
    require_range("runs", runs, 10, MOST_CELLS // (len(design.hazards()) * len(design.lifts) ** 2))
    if out is not None:
        output_folder(out)

    rule, scenarios = Rule(0, margin, alpha, 1, planned_visitors), []
    with progress_bar("Simulating", 2 * len(chosen) + 1) as advance:
        for each in (design, dataclasses.replace(design, lifts=0 * design.lifts)):
            outcomes: dict[str, Outcomes] = {}
            for method in chosen:
                rng = np.random.default_rng(seed)
                outcomes[method] = simulate(each, method, rule, floor, int(runs), rng)
                advance(1)
            scenarios.append(outcomes)
        ending = None
        if planned_visitors is None and (last := days_to_plan(design, rule, ENOUGH_POWER)):
            ended = rule._replace(planned_visitors=last * design.visitors)
            rng = np.random.default_rng(seed)
            ending = last, simulate(design, "even", ended, floor, int(runs), rng)
        advance(1)
    settings = dict(vars(design), lifts=true_lifts, margin=margin, alpha=alpha, floor=floor)
    settings.update(methods=chosen, planned_visitors=planned_visitors, runs=runs, seed=seed)
    return saved(ExperimentPlan(design, scenarios[0], scenarios[1], settings, ending), out)
