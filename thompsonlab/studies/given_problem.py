"""Building the problem from the table, name or model that a user gives `audit`."""

import dataclasses
import functools
import inspect
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

import jax.numpy as jnp
import numpy as np
import pandas as pd

from thompsonlab.data.features import as_pandas
from thompsonlab.data.labelled import read_labelled
from thompsonlab.data.layout import with_names
from thompsonlab.data.table import is_path
from thompsonlab.errors import InputError, look_up
from thompsonlab.evaluation.quality import own_models
from thompsonlab.evaluation.quality.problem import Problem
from thompsonlab.registry.models import FAMILIES
from thompsonlab.runtime.traced import Traced
from thompsonlab.studies.model_problem import on_table
from thompsonlab.studies.problems import PROBLEMS, regression
from thompsonlab.studies.process_problem import on_basis


def pose(given: Any, options: Mapping[str, Any]) -> Problem:
    """Build the problem, and refuse any option that it would ignore."""
    build = _builder(given, has_reward="reward" in options)
    if "model" in options and (is_path(given) or isinstance(as_pandas(given), pd.DataFrame)):
        build = functools.partial(on_table, given)
    takes = inspect.signature(build).parameters
    if "var_names" in options and "var_names" not in takes:
        rest = {name: value for name, value in options.items() if name != "var_names"}
        return _restricted(pose(given, rest), options["var_names"])
    if ignored := [name for name in options if name not in takes]:
        raise InputError(f"{ignored[0]} does not apply to this problem; leave it out.")
    return build(**options)


def _restricted(problem: Problem, var_names: Sequence[str]) -> Problem:
    """The same problem, with only these variables and any arms' rewards to judge."""
    variables = [name.partition("[")[0] for name in problem.names]
    for name in var_names:
        look_up("variable", name, dict.fromkeys([*variables, *problem.names]))
    named = [n for n, own in enumerate(problem.names) if {own, variables[n]} & set(var_names)]
    kept = sorted({*named, *problem.arms})
    whole = problem.view or jnp.ravel
    return dataclasses.replace(
        problem,
        names=[problem.names[place] for place in kept],
        view=Traced(lambda at: jnp.ravel(whole(at))[np.array(kept)], np.zeros(problem.shape)),
        arms=[kept.index(place) for place in problem.arms],
    )


def _builder(given: Any, has_reward: bool) -> Callable[..., Problem]:
    if isinstance(given, Problem):
        return lambda: given
    if isinstance(given, str) and not has_reward and _is_a_name(given):
        return look_up("built-in problem", given, PROBLEMS)
    if is_path(given) or isinstance(as_pandas(given), pd.DataFrame):
        return functools.partial(_from_table, given)
    if hasattr(given, "free_RVs"):
        return functools.partial(own_models.from_pymc, given)
    if callable(given):
        return functools.partial(own_models.from_numpyro, given)
    raise InputError(
        f"Cannot audit a {type(given).__name__}; give a table, a built-in problem's name, or a "
        "NumPyro or PyMC model."
    )


def _is_a_name(text: str) -> bool:
    return text in PROBLEMS or not (Path(text).suffix or Path(text).exists())


def _from_table(
    source: Any,
    reward: str | None = None,
    trials: str | None = None,
    positive: Any = None,
    features: Sequence[str] | None = None,
    family: str = "bernoulli",
    prior_sd: float = 1.0,
    standardize: bool = True,
    names: Sequence[str] | None = None,
    basis: str = "linear",
) -> Problem:
    on_process = look_up("basis", basis, {"linear": False, "gp": True})
    if on_process and (family, prior_sd) != ("bernoulli", 1):
        raise InputError("A Gaussian process learns its own prior, of clicks; drop those options.")
    if reward is None:
        raise InputError("A table needs --reward COLUMN, the column of rewards.")
    table = read_labelled(
        with_names(source, names),
        reward,
        trials=trials,
        positive=positive,
        features=features,
        standardize=standardize,
        outcome=look_up("family", family, FAMILIES).outcome,
    )
    name = Path(source).name if is_path(source) else "your table"
    about = (
        f"A regression of “{reward}” on {len(table.names) - 1:,} "
        f"{'standardised ' * standardize}feature(s) and an intercept, in "
        f"{len(table.trials):,} rows."
    )
    if on_process:
        return on_basis(name, about, table)
    return regression(name, about, table, prior_sd, family)
