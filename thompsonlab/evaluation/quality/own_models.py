"""A user's NumPyro or PyMC model as a problem."""

import dataclasses
import inspect
from collections.abc import Callable, Mapping
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.flatten_util import ravel_pytree

from thompsonlab.errors import InputError, look_up
from thompsonlab.evaluation.quality.problem import Problem, at_each
from thompsonlab.evaluation.quality.versions import pymc_bridge
from thompsonlab.models.base import Feedback, Spec
from thompsonlab.models.density import Density
from thompsonlab.runtime.traced import Traced


def from_numpyro(model: Callable[[], Any], arms: str | None = None) -> Problem:
    """The posterior of a NumPyro model that takes no arguments. `arms` names a site."""
    from numpyro import handlers
    from numpyro.infer import init_to_median
    from numpyro.infer.util import constrain_fn, potential_energy, unconstrain_fn

    try:
        inspect.signature(model).bind()
    except TypeError as error:
        raise InputError(
            f"The model is {error}; bind its data first, as in functools.partial(model, x, y)."
        ) from error
    sites: dict[str, Any] = {}

    def outline() -> Any:
        """The unconstrained values. Only their shapes are needed, so nothing is compiled."""
        feasible = handlers.substitute(handlers.seed(model, 0), substitute_fn=init_to_median)
        sites.update(handlers.trace(feasible).get_trace())
        latent = _latent(sites)
        _require_continuous(latent, [name for name in latent if sites[name]["fn"].is_discrete])
        return unconstrain_fn(model, (), {}, {name: sites[name]["value"] for name in latent})

    free = jax.eval_shape(outline)
    shown = _shown(_latent(sites), sites, arms)
    ends = np.cumsum([part.size for part in free.values()])

    def unravel(flat: Array) -> dict[str, Array]:
        parts = zip(free.items(), jnp.split(flat, ends[:-1]), strict=True)
        return {name: part.reshape(like.shape) for (name, like), part in parts}

    def log_density(flat: Array) -> Array:
        return -potential_energy(model, (), {}, unravel(flat))

    def values(flat: Array) -> list[Array]:
        named = constrain_fn(model, (), {}, unravel(flat), return_deterministic=True)
        return [named[name] for name in shown]

    density = Density.around(log_density, np.zeros(ends[-1]))
    return _problem("your NumPyro model", density, shown, values, arms)


def from_pymc(model: Any, arms: str | None = None) -> Problem:
    """The posterior of a PyMC model. `arms` names a variable."""
    latent = [variable.name for variable in model.free_RVs]
    _require_continuous(latent, [variable.name for variable in model.discrete_value_vars])
    shown = _shown(latent, model.named_vars, arms)
    to_jax, point = pymc_bridge().get_jaxified_graph, model.initial_point(0)
    centre, unravel = ravel_pytree([jnp.asarray(point[free.name]) for free in model.value_vars])
    log_density = to_jax(model.value_vars, [model.logp()])
    values = to_jax(model.value_vars, model.replace_rvs_by_values([model[name] for name in shown]))
    density = Density.around(lambda flat: log_density(*unravel(flat))[0], centre)
    problem = _problem("your PyMC model", density, shown, lambda flat: values(*unravel(flat)), arms)
    return dataclasses.replace(problem, pymc_model=model)


def element_names(name: str, shape: tuple[int, ...]) -> list[str]:
    """What each element of a variable is called: "sd", "w[0]" or "w[0, 1]"."""
    return [f"{name}{list(index) or ''}" for index in np.ndindex(*shape)]


def _latent(sites: Mapping[str, Any]) -> list[str]:
    return [n for n, site in sites.items() if site["type"] == "sample" and not site["is_observed"]]


def _require_continuous(latent: Any, discrete: list[str]) -> None:
    if not latent:
        raise InputError("The model has no unobserved variable, so there is nothing to sample.")
    if discrete:
        raise InputError(
            f"{discrete[0]!r} is discrete, and these samplers follow gradients; sum it out."
        )


def _shown(latent: Any, known: Mapping[str, Any], arms: str | None) -> list[str]:
    """The unobserved variables, and the one that holds the arms' mean rewards."""
    if arms is None:
        return list(latent)
    look_up("variable", arms, known)
    return list(dict.fromkeys([*latent, arms]))


def _problem(
    name: str, model: Density, shown: list[str], values: Callable[[Array], Any], arms: str | None
) -> Problem:
    values = Traced(values, model.peak)
    samples = dict(zip(shown, jax.device_get(at_each(values, model.starts)), strict=True))
    elements = {key: element_names(key, part.shape[1:]) for key, part in samples.items()}
    table = np.hstack([np.reshape(part, (len(part), -1)) for part in samples.values()])
    free = np.flatnonzero(np.ptp(table, axis=0) != 0)  # not the zeros of a triangular matrix
    every = [element for names in elements.values() for element in names]
    names = [every[place] for place in free]
    rewards = [] if arms is None else elements[arms]
    if arms is not None and (len(rewards) < 2 or not set(rewards) <= set(names)):
        raise InputError(f"{arms!r} must hold two or more uncertain mean rewards, one an arm.")

    def view(parameters: Array) -> Array:
        return jnp.concatenate([jnp.ravel(part) for part in values(parameters[0])])[free]

    no_rows = np.zeros(1, np.int32), np.zeros((1, 0)), np.zeros(1), np.zeros(1)
    return Problem(
        name=name,
        about="Chains start near the model's own starting point. Unless the reference is by "
        "quadrature, a peak far from there may be missed by it and by every sampler alike.",
        model=model,
        spec=Spec(arms=0, features=0, horizon=1, capacity=1),
        rows=Feedback(*jax.device_put(no_rows)),
        names=names,
        view=Traced(view, np.asarray(model.peak)[None]),
        arms=[names.index(element) for element in rewards],
    )
