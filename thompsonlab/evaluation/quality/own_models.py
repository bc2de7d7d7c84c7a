"""A user's NumPyro or PyMC model as a problem."""

import dataclasses
import inspect
import math
from collections.abc import Callable, Mapping
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.flatten_util import ravel_pytree

from thompsonlab.errors import InputError, look_up
from thompsonlab.evaluation.quality.problem import Naming, Problem, at_each, require_size
from thompsonlab.models.base import Feedback, Spec
from thompsonlab.models.programs import numpyro_sites as sites_of
from thompsonlab.models.programs.bridge import require_continuous, split_up
from thompsonlab.models.programs.density import Density
from thompsonlab.models.programs.pymc_bridge import pymc_dimensions, pymc_labels
from thompsonlab.runtime.traced import Traced
from thompsonlab.runtime.versions import pymc_jax


def from_numpyro(model: Callable[[], Any], arms: str | None = None) -> Problem:
    """The posterior of a NumPyro model that takes no arguments. `arms` names a site."""
    try:
        inspect.signature(model).bind()
    except TypeError as error:
        raise InputError(
            f"The model is {error}; bind its data first, as in functools.partial(model, x, y). For "
            "a bandit's model, audit a table and give it as model."
        ) from error
    sites: dict[str, Any] = {}
    jax.eval_shape(lambda: sites.update(sites_of.run(model)[0]))  # for shapes, so nothing compiles
    latent, observed = sites_of.latent(sites), sites_of.observed(sites)
    named = sites_of.named(sites)
    require_continuous(latent, [name for name in latent if sites[name]["fn"].is_discrete])
    shapes = {name: sites[name]["free"].shape for name in latent}
    require_size(size := sum(map(math.prod, shapes.values())))

    def log_density(flat: Array) -> Array:
        now, jacobian = sites_of.run(model, split_up(flat, shapes))
        return jacobian + sum(sites_of.log_probability(now[n]).sum() for n in (*latent, *observed))

    def variables(parameters: Array) -> dict[str, Array]:
        now, _ = sites_of.run(model, split_up(parameters[0], shapes))
        return {name: jnp.asarray(now[name]["value"]) for name in named}

    def log_likelihood(parameters: Array) -> dict[str, Array]:
        now, _ = sites_of.run(model, split_up(parameters[0], shapes))
        return {name: sites_of.log_probability(now[name]) for name in observed}

    naming = Naming(variables, log_likelihood, {name: sites_of.axes(sites[name]) for name in named})
    shown = _shown(latent, named, arms)
    return _problem("your NumPyro model", log_density, np.zeros(size), shown, naming, arms)


def from_pymc(model: Any, arms: str | None = None) -> Problem:
    """The posterior of a PyMC model. `arms` names a variable."""
    latent = [variable.name for variable in model.free_RVs]
    require_continuous(latent, [variable.name for variable in model.discrete_value_vars])
    named, observed = [v.name for v in model.unobserved_RVs], [v.name for v in model.observed_RVs]
    shown, point = _shown(latent, named, arms), model.initial_point(0)
    require_size(sum(point[free.name].size for free in model.value_vars))
    centre, unravel = ravel_pytree([jnp.asarray(point[free.name]) for free in model.value_vars])

    def in_jax(names: list[str], graphs: Any) -> Callable[[Array], dict[str, Array]]:
        if not names:
            return lambda _: {}
        function = pymc_jax().get_jaxified_graph(model.value_vars, graphs)  # outside any trace
        return lambda at: dict(zip(names, function(*unravel(at[0])), strict=True))

    def log_density(flat: Array) -> Array:
        return joint(flat[None])["logp"]

    joint = in_jax(["logp"], [model.logp()])
    naming = Naming(
        in_jax(named, model.replace_rvs_by_values(model.unobserved_RVs)),
        in_jax(observed, observed and model.logp(model.observed_RVs, sum=False)),
        pymc_dimensions(model, [*named, *observed]),
    )
    problem = _problem("your PyMC model", log_density, np.asarray(centre), shown, naming, arms)
    return dataclasses.replace(problem, pymc_model=model, labels=pymc_labels(model))


def element_names(name: str, shape: tuple[int, ...]) -> list[str]:
    """What each element of a variable is called: "sd", "w[0]" or "w[0, 1]"."""
    return [f"{name}{list(index) or ''}" for index in np.ndindex(*shape)]


def _shown(latent: Any, known: list[str], arms: str | None) -> list[str]:
    """The unobserved variables, and the one that holds the arms' mean rewards."""
    if arms is None:
        return list(latent)
    look_up("variable", arms, dict.fromkeys(known))
    return list(dict.fromkeys([*latent, arms]))


def judged_elements(
    variables: Callable[[Array], Mapping[str, Array]], shown: list[str], points: Any
) -> tuple[list[str], Traced]:
    """The elements of the variables shown that vary over the points, and a function to them."""

    def values(parameters: Array) -> list[Array]:
        named = variables(parameters)
        return [named[name] for name in shown]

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
    centre: np.ndarray,
    shown: list[str],
    naming: Naming,
    arms: str | None,
) -> Problem:
    points = centre + np.random.default_rng(0).uniform(-2, 2, (64, 1, len(centre)))
    names, view = judged_elements(naming.variables, shown, points)
    require_size(len(names))
    rewards = [place for place, element in enumerate(names) if element.partition("[")[0] == arms]
    if arms is not None:
        size = jax.eval_shape(naming.variables, points[0])[arms].size
        if not 2 <= size == len(rewards):
            raise InputError(f"{arms!r} must hold two or more uncertain mean rewards, one an arm.")
    no_rows = np.zeros(1, np.int32), np.zeros((1, 0)), np.zeros(1), np.zeros(1)
    return Problem(
        name=name,
        about="Chains start near the model's own starting point. Unless the reference is by "
        "quadrature, a peak far from there may be missed by it and by every sampler alike.",
        model=Density.around(log_density, centre),
        spec=Spec(arms=0, features=0, horizon=1, capacity=1),
        rows=Feedback(*jax.device_put(no_rows)),
        names=names,
        view=view,
        arms=rewards,
        naming=naming,
    )
