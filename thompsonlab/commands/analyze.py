"""Who is winning, by how much, may I stop, and how do I split tomorrow?"""

import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from thompsonlab.commands.keywords import column_arguments, shares_by_name
from thompsonlab.commands.repeating import repeatable, saved, stored
from thompsonlab.commands.stored_log import table_or_log
from thompsonlab.data.experiment import USUAL_NAMES, read_experiment, read_past_experiments
from thompsonlab.data.table import Source, is_path
from thompsonlab.errors import InputError, look_up, require_range
from thompsonlab.evaluation.experiments.analysis import Analysis
from thompsonlab.evaluation.experiments.effects import METHODS, between_variant_sd
from thompsonlab.evaluation.experiments.stopping import Rule

CONTROLS = "control", "baseline", "original", "default", "a", "0"
DEFAULT_TOLERANCE = -0.05
FEWEST_PAST, SMALLEST_SD = 10, 0.005


@repeatable
def analyze(
    experiment: Source,
    *,
    control: str | int | None = None,
    margin: float = 0.0,
    alpha: float = 0.05,
    method: str = "top-two",
    floor: float = 0.01,
    guardrails: Mapping[str, float] | Sequence[str] | None = None,
    split: Mapping[str, float] | str | None = None,
    prior: Any = None,
    name: str | None = None,
    seed: int = 0,
    out: str | Path | None = None,
    **columns: Any,
) -> Analysis:
    """Give each arm's lift over the control, an anytime-valid verdict, and a split.

    Args:
        experiment: A table with a row for each period and variant, or for each visitor, such as a
            live agent's log; a store; or the `settings.json` of a run to repeat.
        control: By default, the arm called "control", "baseline" or "A", or else the first by name.
        margin: A lift too small to matter, such as 0.02. With it, near ties end too.
        alpha: Bounds the chance that a wrong arm wins, or that any lift leaves its interval.
        method: How to split next: "top-two", which decides soonest; "thompson"; or "even".
        floor: The least share of any arm.
        guardrails: Columns that a winner must not harm, each with its limit: -0.02 allows a fall
            of 2%, and 0.1 a rise of 10%. A name alone allows a fall of 5%.
        split: The planned shares, as a dict or as "A=0.9,B=0.1", to check the traffic against.
        prior: A table of past experiments, or a prior learned from stories. It shrinks the lifts.
        name: Which agent of a store.
        seed: The random seed.
        out: A folder to save the result in.
        **columns: The columns for `arm`, `time`, `trials` (visitors), `reward`, `orders`,
            `sum_of_squares`, `propensity` and `converted_at`, where they lack the usual names.

    Returns:
        The lifts, the verdict, and the next split.

    Raises:
        InputError: If the table lacks variants or a reward, or a setting is out of range.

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
    tolerances = shares_by_name("guardrails", guardrails, DEFAULT_TOLERANCE)
    given = column_arguments(columns, [*USUAL_NAMES, "sum_of_squares"])
    table = read_experiment(table_or_log(experiment, name), given, list(tolerances))
    require_range("floor", floor, 0, 1 / len(table.arms))
    places = {arm: place for place, arm in enumerate(table.arms)}
    control = _default_control(table.arms) if control is None else str(control)
    rule = Rule(look_up("arm", control, places), margin, alpha)
    shares = shares_by_name("split", split)
    settings = stored(experiment=experiment, prior=prior)
    settings.update(control=control, margin=margin, alpha=alpha, method=method, floor=floor)
    settings.update(guardrails=tolerances, split=shares or None, name=name, seed=seed, **given)
    prior_sd, planned = _prior_sd(prior), _planned(shares, table.arms)
    return saved(Analysis(table, rule, tolerances, prior_sd, planned, settings), out)


def _default_control(arms: Sequence[str]) -> str:
    words = {word: arm for arm in reversed(arms) for word in re.split(r"[\W_]+", arm.casefold())}
    whole = {arm.casefold(): arm for arm in arms}
    found = (whole.get(name) or (words.get(name) if len(name) > 1 else None) for name in CONTROLS)
    return next(filter(None, found), arms[0])


def _planned(shares: Mapping[str, float], arms: Sequence[str]) -> np.ndarray | None:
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
