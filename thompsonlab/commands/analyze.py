"""Who is winning, by how much, may I stop, and how do I split tomorrow?"""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from thompsonlab.commands.keywords import as_share, column_arguments, shares_by_name
from thompsonlab.commands.repeating import repeatable, saved, stored
from thompsonlab.commands.stored_log import table_or_log
from thompsonlab.data.experiments.experiment import Experiment
from thompsonlab.data.experiments.past import read_past_experiments
from thompsonlab.data.experiments.reading import Request, read_experiments
from thompsonlab.data.experiments.roles import USUAL_NAMES, control_by_name
from thompsonlab.data.experiments.sources import Sources
from thompsonlab.data.table import is_path, recorded_source
from thompsonlab.errors import InputError, look_up, require_positive, require_range
from thompsonlab.evaluation.experiments.analyses import Analyses
from thompsonlab.evaluation.experiments.analysis import Analysis
from thompsonlab.evaluation.experiments.effects import METHODS, between_variant_sd
from thompsonlab.evaluation.experiments.stopping import Rule
from thompsonlab.reports.result import Settings

SIGNS = {"higher": 1, "lower": -1}
FEWEST_PAST, SMALLEST_SD = 10, 0.005


@repeatable
def analyze(
    experiment: Sources,
    *,
    control: str | int | None = None,
    direction: str | Mapping[str, str] | None = None,
    absolute: bool | None = None,
    margin: float = 0.0,
    alpha: float = 0.05,
    planned_visitors: int | None = None,
    method: str = "top-two",
    floor: float = 0.01,
    guardrails: Mapping[str, float | None] | Sequence[str] | None = None,
    split: Mapping[str, float] | str | None = None,
    prior: Any = None,
    cumulative: bool | None = None,
    binary: bool = True,
    blank_as_zero: bool = False,
    cap: float | None = None,
    by: Sequence[str] | None = None,
    segments: Sequence[str] | None = None,
    name: str | None = None,
    seed: int = 0,
    out: str | Path | None = None,
    **columns: Any,
) -> Analysis | Analyses:
    """Give each arm's lift over the control, a verdict if the table earns one, and a split.

    Args:
        experiment: A table of visits, of periods' totals or of running totals; a list or dict of
            tables, one for each variant; a store; or the `settings.json` of a run to repeat.
        control: By default, the arm with a name such as "control", "old" or "A".
        direction: "higher" (the default) or "lower" is better. For stacked metrics, a dict by name.
        absolute: Compare by differences. By default, if the metric is often negative.
        margin: A lift too small to matter, such as 0.02. With it, near ties end too.
        alpha: Bounds the chance that a wrong arm wins, or that any lift leaves its interval.
        planned_visitors: The visitors of all arms at which the experiment ends, fixed at its start.
            It then needs about half the traffic, and may be looked at once a day.
        method: How to split next: "top-two", which decides soonest; "thompson"; or "even".
        floor: The least share of any arm.
        guardrails: Columns that a winner must not harm, each with its limit: -0.02 allows a fall
            of 2%, and 0.1 a rise of 10%. A name alone allows 5% either way.
        split: The planned shares, as a dict or as "A=0.9,B=0.1", to check the traffic against.
        prior: A table of past experiments, or a prior learned from stories. It shrinks the lifts.
        cumulative: Whether rows are running totals. By default, their numbers tell.
        binary: Whole totals within their visitors are conversions. False if one may count twice.
        blank_as_zero: Read a blank metric or count as 0.
        cap: The most that one visitor's metric may count, in size.
        by, segments: The columns that stack experiments or metrics, and those to compare arms
            within. By default they are found; "none" turns that off.
        name: Which agent of a store.
        seed: The random seed.
        out: A folder to save the result in.
        **columns: The columns for `arm`, `time`, `user`, `trials` (visitors), `reward`,
            `variance`, `sd`, `orders`, `sum_of_squares`, `propensity` and `converted_at`, where
            they lack the usual names. `mean` or `total` names the metric in place of `reward`, and
            says that it is averaged, or added up, over a row's visitors or a user's visits.

    Returns:
        The lifts, the verdict or why it is withheld, and the next split. For a table that stacks
        experiments or metrics, a mapping of such results.

    Raises:
        InputError: If the table is incomplete or ambiguous, or a setting is out of range.

    Examples:
        >>> table = pd.DataFrame({"variant": ["A", "B"], "users": 50_000, "orders": [1500, 1800]})
        >>> result = tl.analyze(table)
        >>> result.winner, round(result.summary()["arms"]["B"]["lift"]["value"], 2)
        ('B', 0.2)
    """
    require_range("margin", margin, 0, 10)
    require_range("alpha", alpha, 1e-6, 0.5)
    require_range("seed", seed, 0, 2**32 - 1)
    look_up("method", method, dict.fromkeys(METHODS))
    if planned_visitors is not None:
        require_range("planned_visitors", planned_visitors, 1)
        planned_visitors = int(planned_visitors)
    if cap is not None:
        require_positive("cap", cap)
        cap = float(cap)
    tolerances, shares = _tolerances(guardrails), shares_by_name("split", split)
    given = column_arguments(columns, [*USUAL_NAMES, "total", "sum_of_squares"])
    request = Request(given, list(tolerances), by, segments, cumulative, binary, blank_as_zero, cap)
    settings = _sources_stored(experiment, prior)
    settings.update(control=None if control is None else str(control), direction=direction)
    settings.update(absolute=absolute, margin=margin, alpha=alpha, method=method, floor=floor)
    settings.update(planned_visitors=planned_visitors, guardrails=tolerances, split=shares or None)
    settings.update(by=by, segments=segments, cumulative=cumulative, binary=binary, cap=cap)
    settings.update(blank_as_zero=blank_as_zero, name=name, seed=seed, **given)
    tables, prior_sd = read_experiments(table_or_log(experiment, name), request), _prior_sd(prior)
    directions = _directions(direction, tables)
    results, refused = {}, {}
    for stack, table in tables.items():
        try:
            if isinstance(table, InputError):
                raise table
            results[stack] = _judged(table, settings, directions[stack], prior_sd)
        except InputError as error:
            refused[stack] = str(error)
    if not results:
        raise InputError(next(iter(refused.values())))
    if len(tables) > 1:
        return saved(Analyses(results, refused, settings), out)
    return saved(results.popitem()[1], out)


def _judged(
    table: Experiment, shared: Settings, direction: str | None, prior_sd: float | None
) -> Analysis:
    settings = Settings(shared, direction=direction)
    settings.not_stored = shared.not_stored
    require_range("floor", settings["floor"], 0, 1 / len(table.arms))
    control = settings["control"] or control_by_name(table.arms) or table.arms[0]
    place = look_up("arm", control, {arm: place for place, arm in enumerate(table.arms)})
    sign = look_up("direction", direction or "higher", SIGNS)
    rule = Rule(place, settings["margin"], settings["alpha"], sign, settings["planned_visitors"])
    planned = _planned(settings["split"], table.arms)
    result = Analysis(table, rule, settings["guardrails"], prior_sd, planned, settings)
    if not result.absolute and (table.observed.sum(0) < 0).any():
        raise InputError(f"{table.metric.name!r} is below 0, so it has no lift; give --absolute.")
    if result.absolute and prior_sd is not None:
        raise InputError("A prior is for lifts, and this metric has differences; leave it out.")
    for other in result._unsettled:
        if other.essential:
            raise InputError(other.question)
    return result


def _sources_stored(experiment: Any, prior: Any) -> Settings:
    """Settings that record the paths of the table, or of each variant's, and of the prior."""
    if isinstance(experiment, Mapping) and all(map(is_path, experiment.values())):
        paths: Any = {arm: recorded_source(path) for arm, path in experiment.items()}
    elif isinstance(experiment, list | tuple) and all(map(is_path, experiment)):
        paths = [*map(recorded_source, experiment)]
    else:
        return stored(experiment=experiment, prior=prior)
    settings = stored(experiment=None, prior=prior)
    settings["experiment"] = paths
    return settings


def _pairs(given: Any) -> list[tuple[str, Any]]:
    """The items of a dict, of "a=1,b" or of a list of such parts. A bare name has None."""
    if given is None or isinstance(given, Mapping):
        return [(str(name).strip(), value) for name, value in (given or {}).items()]
    parts = [str(p).rsplit("=", 1) for p in (given.split(",") if isinstance(given, str) else given)]
    return [(name.strip(), value[0].strip() if value else None) for name, *value in parts]


def _tolerances(guardrails: Any) -> dict[str, float | None]:
    return {
        name: None if limit is None else as_share(f"guardrails: {name!r}", limit)
        for name, limit in _pairs(guardrails)
    }


def _directions(given: Any, tables: Mapping[str, Any]) -> dict[str, str | None]:
    """Each stacked result's direction, from one for all or from those given by metric."""
    if given is None or (isinstance(given, str) and "=" not in given):
        return dict.fromkeys(tables, given)
    names = {stack: [stack, *stack.split(" / ")] for stack in tables}
    for stack, table in tables.items():
        names[stack] += [table.metric.name] if isinstance(table, Experiment) else []
    by_name, known = dict(_pairs(given)), {n: n for own in names.values() for n in own if n}
    for name in by_name:
        look_up("metric", name, known)
    return {s: next((by_name[n] for n in own if n in by_name), None) for s, own in names.items()}


def _planned(shares: Mapping[str, float] | None, arms: Sequence[str]) -> np.ndarray | None:
    if not shares:
        return None
    if set(shares) != set(arms) or min(shares.values()) <= 0:
        raise InputError(f"split must give a share above 0 to each of {', '.join(arms)}.")
    return np.array([shares[arm] for arm in arms]) / sum(shares.values())


def _prior_sd(prior: Any) -> float | None:
    """The sd of the log effects of one experiment's variants."""
    if prior is None:
        return None
    if hasattr(prior, "story") or (is_path(prior) and _holds_a_prior(Path(prior).expanduser())):
        from thompsonlab.models.items.item_prior import ItemPrior  # which loads JAX

        if (story := (ItemPrior.load(Path(prior)) if is_path(prior) else prior).story) is None:
            raise InputError("This prior knows nothing of variants; give a table of past tests.")
        return max(story.variant_sd(), SMALLEST_SD)
    past = read_past_experiments(prior)
    tests = pd.factorize(past["experiment"])[0]
    if (count := int((np.bincount(tests) > 1).sum())) < FEWEST_PAST:
        raise InputError(f"The prior has {count} past experiments; it takes {FEWEST_PAST} or more.")
    sd = between_variant_sd(tests, past["visitors"].to_numpy(), past["conversions"].to_numpy())
    return max(sd, SMALLEST_SD)


def _holds_a_prior(folder: Path) -> bool:
    return any((folder / name).is_file() for name in ("prior.json", "prior/prior.json"))
