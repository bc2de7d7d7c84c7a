"""A model's own variables, observations and predictions, as ArviZ wants them."""

import contextlib
import logging
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from thompsonlab.models.programs import numpyro_sites as sites_of
from thompsonlab.models.programs.hierarchy import Shapes, split_up
from thompsonlab.models.programs.numpyro_joint import Joint
from thompsonlab.models.programs.pymc_graphs import in_jax, pymc_dimensions

OfDraw = Callable[[Array], Mapping[str, Array]]


class Naming(NamedTuple):
    """Functions of one draw of a model's unconstrained parameters, each giving arrays by name.

    Attributes:
        names: Of the variables.
        variables, log_likelihood, observed: The last is the data, and is the same for any draw.
        predictive: From (chains, draws, ...) parameters, and the posterior's variables at those,
            to new observations.
        dimensions: The names of all their axes.
        own: Turns the parameters that the samplers draw into those that the functions take.
    """

    names: Sequence[str]
    variables: OfDraw
    log_likelihood: OfDraw
    observed: OfDraw
    predictive: Callable[[np.ndarray, Any], Mapping[str, np.ndarray]]
    dimensions: Mapping[str, Sequence[str]]
    own: Callable[[Array], Array] = lambda parameters: parameters


def at_draws(function: Callable[..., Any], points: np.ndarray, keyed: bool = False) -> Any:
    """A function at each of (chains, draws, ...) points. If `keyed`, it takes a key too."""
    flat, leading = points.reshape(-1, *points.shape[2:]), points.shape[:2]

    def mapped(flat: Array) -> Any:
        keys = jax.random.split(jax.random.key(0, impl="threefry2x32"), len(flat))
        return jax.lax.map(
            lambda given: function(*given[: 1 + keyed]), (flat, keys), batch_size=100
        )

    found = jax.jit(mapped)(flat)
    return jax.tree.map(lambda part: np.array(part).reshape(*leading, *part.shape[1:]), found)


def numpyro_naming(model: Callable[[], Any], joint: Joint) -> Naming:
    """Discrete latent variables are drawn given the rest, by a key made from the draw itself."""
    from numpyro.distributions import Unit

    named, terms = [*sites_of.named(joint.sites), *joint.counts], sites_of.observed(joint.sites)
    data = [name for name in terms if not isinstance(joint.sites[name]["fn"], Unit)]

    def sites(parameters: Array) -> sites_of.Sites:
        words = jax.lax.bitcast_convert_type(parameters.sum(keepdims=True), jnp.uint32).ravel()
        key = jax.random.wrap_key_data(jnp.resize(words, (2,)), impl="threefry2x32")
        return joint.drawn(key, model, split_up(parameters[0], joint.shapes))

    def values(names: list[str]) -> OfDraw:
        def found(parameters: Array) -> dict[str, Array]:
            now = sites(parameters)
            return {name: jnp.asarray(now[name]["value"]) for name in names}

        return found

    def log_likelihood(parameters: Array) -> dict[str, Array]:
        now = sites(parameters)
        return {name: sites_of.log_probability(now[name]) for name in terms}

    def predicted(parameters: Array, key: Array) -> dict[str, Array]:
        now, drawn = sites(parameters), {}
        for number, name in enumerate(data):
            batch = sites_of.log_probability(now[name]).shape
            with contextlib.suppress(NotImplementedError):  # a distribution with a density alone
                drawn[name] = now[name]["fn"].expand(batch).sample(jax.random.fold_in(key, number))
        return drawn

    return Naming(
        named,
        values(named),
        log_likelihood,
        values(data),
        lambda points, _: at_draws(predicted, points, keyed=True),
        {name: sites_of.axes(joint.sites[name]) for name in (*named, *data)},
    )


def pymc_naming(model: Any, shapes: Shapes) -> Naming:
    """PyMC itself draws the predictions, as JAX cannot draw all of its distributions."""
    named, data = [v.name for v in model.unobserved_RVs], [v.name for v in model.observed_RVs]

    def of_draw(names: list[str], graphs: Any) -> OfDraw:
        function = in_jax(model, graphs)
        return lambda at: dict(zip(names, function(split_up(at[0], shapes)), strict=True))

    def predictive(_: np.ndarray, posterior: Any) -> Any:
        import pymc as pm

        logger, latent = logging.getLogger("pymc"), posterior[[v.name for v in model.free_RVs]]
        level, options = logger.level, {"progressbar": False, "return_inferencedata": False}
        logger.setLevel(logging.WARNING)
        try:
            return pm.sample_posterior_predictive(latent, model, random_seed=0, **options)
        finally:
            logger.setLevel(level)

    return Naming(
        named,
        of_draw(named, model.replace_rvs_by_values(model.unobserved_RVs)),
        of_draw(data, data and model.logp(model.observed_RVs, sum=False)),
        of_draw(data, [model.rvs_to_values[variable] for variable in model.observed_RVs]),
        predictive,
        pymc_dimensions(model, [*named, *data]),
    )
