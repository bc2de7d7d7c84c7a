"""A user's NumPyro or PyMC model as a problem."""

import dataclasses
import inspect
import math
import operator
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from thompsonlab.errors import InputError, look_up
from thompsonlab.evaluation.quality.naming import Naming, numpyro_naming, pymc_naming
from thompsonlab.evaluation.quality.problem import MOST_DENSE, Problem, at_each, require_size
from thompsonlab.evaluation.simulation import pools
from thompsonlab.models.base import Feedback, Spec
from thompsonlab.models.programs import pymc_graphs
from thompsonlab.models.programs.bridge import require_indices_within
from thompsonlab.models.programs.density import Density, level_for, recentring
from thompsonlab.models.programs.hierarchy import ProgramStructure, split_up
from thompsonlab.models.programs.numpyro_joint import Joint
from thompsonlab.models.programs.prior_draws import numpyro_draws, pymc_draws
from thompsonlab.runtime.programs import program
from thompsonlab.runtime.traced import Traced
from thompsonlab.samplers.history import History
from thompsonlab.samplers.newton import NewtonFit, fit_posterior

NO_ARMS = Spec(arms=0, features=0, horizon=1, capacity=1)


def from_numpyro(
    model: Callable[[], Any], arms: str | None = None, var_names: Sequence[str] | None = None
) -> Problem:
    """The posterior of a NumPyro model that takes no arguments. `arms` names a site."""
    try:
        inspect.signature(model).bind()
    except TypeError as error:
        raise InputError(
            f"The model is {error}; bind its data first, as in functools.partial(model, x, y). For "
            "a bandit's model, audit a table and give it as model."
        ) from error
    joint = Joint(model)
    require_size(size := sum(map(math.prod, joint.shapes.values())))
    naming = numpyro_naming(model, joint)
    shown = shown_variables(list(joint.shapes), naming.names, var_names, arms)

    def log_density(flat: Array) -> Array:
        return joint.log_density(model, split_up(flat, joint.shapes), joint.terms)

    require_indices_within(log_density, centre := np.zeros(size))
    joint.require_summable(model, joint.terms)
    structure, draws = joint.structure(lambda: model, joint.terms), numpyro_draws(model)
    draws = [draw for draw in draws if draw.shape == centre.shape]
    return _problem(
        "your NumPyro model", log_density, structure, centre, draws, shown, naming, arms
    )


def from_pymc(
    model: Any, arms: str | None = None, var_names: Sequence[str] | None = None
) -> Problem:
    """The posterior of a PyMC model. `arms` names a variable."""
    pymc_graphs.require_continuous(model)
    known = [variable.name for variable in model.unobserved_RVs]
    shown = shown_variables([variable.name for variable in model.free_RVs], known, var_names, arms)
    point = model.initial_point(0)
    shapes = {free.name: point[free.name].shape for free in model.value_vars}
    centre = np.concatenate([point[name].ravel() for name in shapes])
    require_size(len(centre))
    joint = pymc_graphs.in_jax(model, [model.logp()])

    def log_density(flat: Array) -> Array:
        return joint(split_up(flat, shapes))[0]

    structure = pymc_graphs.pymc_structure(model, shapes, [*model.observed_RVs, *model.potentials])
    naming = pymc_naming(model, shapes)
    require_indices_within(lambda flat: (log_density(flat), naming.variables(flat[None])), centre)
    draws = pymc_draws(model, shapes)
    problem = _problem(
        "your PyMC model", log_density, structure, centre, draws, shown, naming, arms
    )
    return dataclasses.replace(problem, pymc_model=model, labels=pymc_graphs.pymc_labels(model))


def element_names(name: str, shape: tuple[int, ...]) -> list[str]:
    """What each element of a variable is called: "sd", "w[0]" or "w[0, 1]"."""
    return [f"{name}{list(index) or ''}" for index in np.ndindex(*shape)]


def shown_variables(
    latent: Sequence[str],
    known: Sequence[str],
    var_names: Sequence[str] | None,
    arms: str | None = None,
) -> list[str]:
    """Those asked for, or else the latent ones; and the one that holds the arms' mean rewards."""
    shown = [*(latent if var_names is None else var_names), *([] if arms is None else [arms])]
    for name in shown:
        look_up("variable", name, dict.fromkeys(known))
    return list(dict.fromkeys(shown))


def judged_elements(
    variables: Callable[[Array], Mapping[str, Array]], shown: list[str], points: Any
) -> tuple[list[str], Traced]:
    """The elements of the variables shown that vary over the points, and a function to them."""

    def values(parameters: Array) -> list[Array]:
        named = variables(parameters)
        return [named[name].astype(float) for name in shown]

    traced = Traced(values, np.asarray(points)[0])
    samples = jax.device_get(at_each(traced, points))
    pairs = zip(shown, samples, strict=True)
    every = [element for name, part in pairs for element in element_names(name, part.shape[1:])]
    table = np.hstack([np.reshape(part, (len(part), -1)) for part in samples])
    free = np.flatnonzero(np.ptp(table, axis=0) != 0)  # not the zeros of a triangular matrix

    def view(parameters: Array) -> Array:
        return jnp.concatenate([jnp.ravel(part) for part in traced(parameters)])[free]

    return [every[place] for place in free], Traced(view, np.asarray(points)[0])


def _problem(
    name: str,
    log_density: Callable[[Array], Array],
    structure: ProgramStructure,
    centre: np.ndarray,
    draws: list[np.ndarray],
    shown: list[str],
    naming: Naming,
    arms: str | None,
) -> Problem:
    about = (
        "Peaks are sought from draws of the prior, and from near the model's own starting point. "
        "One that none of those leads to may be missed by the reference and every sampler alike."
    )
    observed = jax.eval_shape(naming.observed, centre[None]).values()
    observations = sum(part.size for part in observed) or math.inf  # factors may hide any number
    traced = Traced(log_density, centre, twice_differentiated=True)
    if recentred := recentring(traced, structure, centre, observations):
        traced, own, centre, white = recentred
        draws = draws and list(np.asarray(white(np.array(draws, float))))
        naming = naming._replace(own=own)
        about += (
            " The library's samplers move in coordinates whose centring was fitted to the data."
        )
    points = centre + np.random.default_rng(0).uniform(-2, 2, (64, 1, len(centre)))

    def variables(parameters: Array) -> Mapping[str, Array]:
        return naming.variables(naming.own(parameters))

    names, view = judged_elements(variables, shown, points)
    require_size(len(names))
    rewards = [place for place, element in enumerate(names) if element.partition("[")[0] == arms]
    if arms is not None and not 2 <= jax.eval_shape(variables, points[0])[arms].size == len(
        rewards
    ):
        raise InputError(f"{arms!r} must hold two or more uncertain mean rewards, one an arm.")
    no_rows = np.zeros(1, np.int32), np.zeros((1, 0)), np.zeros(1), np.zeros(1)
    return Problem(
        name=name,
        about=about,
        model=_with_fit(traced, centre, draws),
        spec=NO_ARMS,
        rows=Feedback(*jax.device_put(no_rows)),
        names=names,
        view=view,
        arms=rewards,
        naming=naming,
    )


def _with_fit(traced: Traced, centre: np.ndarray, draws: list[np.ndarray]) -> Density:
    """The density, with a Laplace fit at its highest peak if it is small and has a Hessian."""
    if len(centre) > MOST_DENSE or not traced.digest:
        return Density.around(traced, centre, draws)
    level = level_for(traced.work(centre))
    jobs: dict[str, Callable[[], Any]] = {
        "search": lambda: Density.around(traced, centre, draws),
        "compiling": lambda: _laplace_fit.compiled(traced, np.zeros(len(centre)), level=level),
    }
    model, fit = pools.side_by_side(operator.call, jobs).values()
    return dataclasses.replace(model, fit=fit(traced, np.asarray(model.peaks)[0]))


@program
def _laplace_fit(log_density: Traced, peak: Array) -> NewtonFit:
    model = Density(log_density, peak[None], peak[None], work=0)
    return fit_posterior(model, History.empty(NO_ARMS), peak[None])
