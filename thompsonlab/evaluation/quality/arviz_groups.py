"""Draws in the model's own variables, with their statistics and log likelihood, for ArviZ."""

import functools
from collections.abc import Callable, Mapping
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from thompsonlab.evaluation.quality.problem import Draws, Naming, Problem
from thompsonlab.models.regression.glm import GLM
from thompsonlab.models.regression.hierarchical import Hierarchical
from thompsonlab.runtime.progress import notice
from thompsonlab.runtime.versions import draws_dataset, inference_data

MOST_NUMBERS = 100_000_000  # of a log likelihood: draws times observations


def as_arviz(problem: Problem, draws: Draws) -> Any:
    """The draws as ArviZ's groups. Without unconstrained parameters, only judged quantities."""
    groups, naming = {}, problem.naming or _of_model(problem)
    if draws.parameters is None:
        groups["posterior"] = _by_variable(problem, draws.values)
    else:
        with jax.enable_x64():
            points = draws.parameters.reshape(*draws.parameters.shape[:2], *problem.shape)
            groups["posterior"] = _at_draws(naming.variables, points)
            terms = jax.eval_shape(naming.log_likelihood, points[0, 0]).values()
            if sum(term.size for term in terms) * len(draws.pooled) > MOST_NUMBERS:
                notice(f"The log likelihood is left out, as it has over {MOST_NUMBERS:,} numbers.")
            elif terms:
                groups["log_likelihood"] = _at_draws(naming.log_likelihood, points)
                if problem.naming is None:
                    rewards = groups["log_likelihood"]["reward"]
                    rewards += _normalising_constants(problem, points[0, 0], rewards[0, 0])
    if draws.statistics:
        named = draws.statistics.items()
        groups["sample_stats"] = {n: part > 0 if n == "diverging" else part for n, part in named}
    describe = functools.partial(draws_dataset, dimensions=naming.dimensions, labels=problem.labels)
    return inference_data({name: describe(group) for name, group in groups.items()})


def _of_model(problem: Problem) -> Naming:
    model = problem.model
    return Naming(
        lambda at: model.variables(at, problem.spec),
        lambda at: {"reward": model.log_likelihood(at, problem.rows)},
        {**model.dimensions, "reward": ("row",)},
    )


def _at_draws(
    function: Callable[[Array], Mapping[str, Array]], points: np.ndarray
) -> dict[str, Any]:
    mapped = jax.jit(lambda flat: jax.lax.map(function, flat, batch_size=100))
    found = mapped(points.reshape(-1, *points.shape[2:]))
    leading = points.shape[:2]
    return {n: np.array(part).reshape(*leading, *part.shape[1:]) for n, part in found.items()}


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
