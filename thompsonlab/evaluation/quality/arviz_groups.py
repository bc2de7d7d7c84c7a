"""Draws in the model's own variables, with their likelihood and predictions, for ArviZ."""

import functools
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from thompsonlab.evaluation.quality.naming import Naming, at_draws
from thompsonlab.evaluation.quality.problem import Draws, Problem
from thompsonlab.models.regression.glm import GLM
from thompsonlab.models.regression.hierarchical import Hierarchical
from thompsonlab.runtime.progress import notice
from thompsonlab.runtime.versions import draws_dataset, inference_data

MOST_NUMBERS = 100_000_000  # of a log likelihood: draws times observations


def as_arviz(problem: Problem, draws: Draws) -> Any:
    """The draws as ArviZ's groups. Without unconstrained parameters, only judged quantities."""
    naming = problem.naming or _of_model(problem)
    describe = functools.partial(draws_dataset, dimensions=naming.dimensions, labels=problem.labels)
    with jax.enable_x64():
        blank = np.zeros((1, 1, *problem.shape))
        observed = at_draws(naming.observed, blank)
        if draws.parameters is None:
            groups = {"posterior": describe(_by_variable(problem, draws.values))}
        else:
            points = draws.parameters.reshape(*draws.parameters.shape[:2], *problem.shape)
            points = at_draws(naming.own, points)
            groups = {"posterior": describe(at_draws(naming.variables, points))}
            terms = jax.eval_shape(naming.log_likelihood, points[0, 0]).values()
            if sum(term.size for term in terms) * len(draws.pooled) > MOST_NUMBERS:
                notice(
                    "The log likelihood and the posterior predictive are left out, as each has "
                    f"over {MOST_NUMBERS:,} numbers."
                )
            elif terms:
                found = at_draws(naming.log_likelihood, points)
                if problem.naming is None:
                    rewards = found["reward"]
                    rewards += _normalising_constants(problem, points[0, 0], rewards[0, 0])
                groups["log_likelihood"] = describe(found)
                if observed and (new := naming.predictive(points, groups["posterior"])):
                    groups["posterior_predictive"] = describe(new)
    if observed:
        groups["observed_data"] = describe(observed).isel(chain=0, draw=0, drop=True)
    if named := draws.statistics.items():
        groups["sample_stats"] = describe(
            {n: at > 0 if n == "diverging" else at for n, at in named}
        )
    return inference_data(groups)


def _of_model(problem: Problem) -> Naming:
    model, rows = problem.model, problem.rows

    def predicted(at: Array, key: Array) -> dict[str, Array]:
        return {"reward": model.sample_reward(key, at, rows)}

    return Naming(
        (),
        lambda at: model.variables(at, problem.spec),
        lambda at: {"reward": model.log_likelihood(at, rows)},
        lambda _: {"reward": rows.rewards},
        lambda points, _: at_draws(predicted, points, keyed=True),
        {**model.dimensions, "reward": ("row",)},
    )


def _by_variable(problem: Problem, values: np.ndarray) -> dict[str, np.ndarray]:
    """Elements such as "w[0, 1]" as arrays again. One that never varied is NaN."""
    places: dict[str, dict[tuple[int, ...], int]] = {}
    for column, element in enumerate(problem.names):
        name, _, index = element.partition("[")
        places.setdefault(name, {})[tuple(map(int, filter(None, index[:-1].split(","))))] = column
    variables = {}
    for name, columns in places.items():
        variables[name] = np.full((*values.shape[:2], *(np.max([*columns], 0) + 1)), np.nan)
        for at, column in columns.items():
            np.moveaxis(variables[name], (0, 1), (-2, -1))[at] = values[..., column]
    return variables


def _normalising_constants(problem: Problem, at: np.ndarray, found: np.ndarray) -> Any:
    """The constant terms that a regression drops, so that families can be compared."""
    if not isinstance(model := problem.model, GLM | Hierarchical):
        return 0.0
    full = model.family.log_density(model.predictor(jnp.asarray(at), problem.rows), problem.rows)
    return np.where(np.isfinite(full), full - found, 0)
