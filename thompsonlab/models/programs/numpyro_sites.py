"""Running a NumPyro function at unconstrained values, and reading its sites."""

import itertools
import threading
from collections.abc import Callable, Mapping
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array

from thompsonlab.errors import InputError
from thompsonlab.models.programs.hierarchy import LocationScale

Sites = Mapping[str, Any]

LOCATION_SCALE = "Normal", "StudentT", "Cauchy", "Laplace", "Logistic", "Gumbel", "LogNormal"

_HANDLERS = threading.RLock()  # NumPyro keeps one stack of them for all threads


def run(
    model: Callable[[], Any],
    free: Mapping[str, Array] | None = None,
    chosen: Mapping[str, Array] | None = None,
) -> Sites:
    """The sites at these unconstrained values, or at zeros.

    A discrete latent variable takes the value whose place in its support is `chosen`, or the first.
    """
    from numpyro import handlers
    from numpyro.distributions import biject_to

    def value(site: Any) -> Any:
        if site["type"] != "sample" or site["is_observed"]:
            return None
        name, distribution = site["name"], site["fn"]
        shape = distribution.shape(site["kwargs"].get("sample_shape") or ())
        if distribution.is_discrete:
            if not distribution.has_enumerate_support:
                raise InputError(
                    f"{name!r} is discrete, with values that cannot be listed, and these samplers "
                    "follow gradients; sum it out, or give it a bounded distribution."
                )
            site["values"] = values = jnp.ravel(distribution.enumerate_support(False))
            return jnp.broadcast_to(values[(chosen or {}).get(name, 0)], shape)
        transform = biject_to(distribution.support)
        at = jnp.zeros(transform.inverse_shape(shape)) if free is None else free[name]
        site["free"] = at
        site["jacobian"] = jnp.sum(transform.log_abs_det_jacobian(at, transform(at)))
        return transform(at)

    with _HANDLERS:
        return handlers.trace(handlers.substitute(model, substitute_fn=value)).get_trace()


def draw(model: Callable[[], Any], key: Array, given: Mapping[str, Array] | None = None) -> Sites:
    """The sites, with each latent variable drawn from its prior unless its value is given."""
    from numpyro import handlers

    with _HANDLERS:
        seeded = handlers.seed(handlers.substitute(model, dict(given or {})), key)
        return handlers.trace(seeded).get_trace()


def draw_or_scatter(model: Callable[[], Any], key: Array) -> Sites:
    """Likewise, but a variable that cannot be drawn lies within 2 of zero, unconstrained."""
    from numpyro import handlers
    from numpyro.distributions import biject_to

    numbers = itertools.count()

    def value(site: Any) -> Any:
        if site["type"] != "sample" or site["is_observed"]:
            return None
        own, distribution = jax.random.fold_in(key, next(numbers)), site["fn"]
        leading = site["kwargs"].get("sample_shape") or ()
        try:
            return distribution.sample(own, leading)
        except NotImplementedError:
            transform = biject_to(distribution.support)
            shape = transform.inverse_shape(distribution.shape(leading))
            return transform(jax.random.uniform(own, shape, minval=-2, maxval=2))

    with _HANDLERS:
        return handlers.trace(handlers.substitute(model, substitute_fn=value)).get_trace()


def unconstrained(sites: Sites) -> Array:
    """The continuous latent variables, as one vector."""
    from numpyro.distributions import biject_to

    free = [biject_to(sites[n]["fn"].support).inv(sites[n]["value"]) for n in latent(sites)]
    return jnp.concatenate([jnp.ravel(part) for part in free])


def latent(sites: Sites) -> list[str]:
    """The names of the continuous unobserved variables."""
    return [name for name in _unobserved(sites) if not sites[name]["fn"].is_discrete]


def discrete(sites: Sites) -> list[str]:
    """The names of the discrete unobserved variables."""
    return [name for name in _unobserved(sites) if sites[name]["fn"].is_discrete]


def observed(sites: Sites) -> list[str]:
    """The names of the observed variables and of factors."""
    return [n for n, site in sites.items() if site["type"] == "sample" and site["is_observed"]]


def named(sites: Sites) -> list[str]:
    """The names of the continuous latent and the deterministic variables."""
    return [*latent(sites), *(n for n, site in sites.items() if site["type"] == "deterministic")]


def log_probability(site: Any) -> Array:
    """A site's log density, element by element, times any scale."""
    value = site["value"]
    if class_probabilities(site) is not None:  # it indexes by its value, and rewards are floats
        value = jnp.asarray(value).astype(int)
    density = site["fn"].log_prob(value)
    return density if site["scale"] is None else site["scale"] * density


def log_jacobian(sites: Sites, names: Any) -> Array:
    """Of the map from these latent variables' unconstrained values to their own."""
    return sum((sites[name].get("jacobian", 0) for name in names), jnp.zeros(()))


def class_probabilities(site: Any) -> Array | None:
    """(..., classes) If the site is categorical."""
    from numpyro.distributions import CategoricalLogits, CategoricalProbs

    plain = _unwrapped(site["fn"])
    return plain.probs if isinstance(plain, CategoricalLogits | CategoricalProbs) else None


def location_scale(site: Any) -> LocationScale | None:
    """A latent site's prior, if it has a location and a scale in unconstrained units."""
    from numpyro.distributions import constraints

    plain, zero = _unwrapped(site["fn"]), jnp.zeros(())
    kind = type(plain).__name__
    if kind in LOCATION_SCALE:
        return LocationScale(jnp.asarray(plain.loc), jnp.asarray(plain.scale))
    if kind in ("Beta", "BetaProportion"):
        return LocationScale.of_logit_beta(plain.concentration1, plain.concentration0)
    if kind == "Gamma":
        return LocationScale.of_log_gamma(plain.concentration, plain.rate)
    if kind == "MultivariateNormal":
        return LocationScale(jnp.asarray(plain.loc), None, jnp.asarray(plain.scale_tril))
    if kind == "ZeroSumNormal" and jnp.size(plain.scale) == 1:
        return LocationScale(zero, jnp.reshape(plain.scale, ()))
    support = getattr(plain.support, "base_constraint", plain.support)
    flat = kind == "ImproperUniform" and isinstance(support, type(constraints.real))
    return LocationScale(zero, zero + jnp.inf) if flat else None


def is_bounded(site: Any) -> bool:
    """Whether a location-scale site has them only once its bounds are transformed away."""
    return type(_unwrapped(site["fn"])).__name__ in ("Beta", "BetaProportion", "Gamma", "LogNormal")


def axes(site: Any) -> tuple[str, ...]:
    """A site's axes, each named after its plate if it has one."""
    count, event = jnp.ndim(site["value"]), getattr(site.get("fn"), "event_dim", 0)
    plates = {count - event + frame.dim: frame.name for frame in site.get("cond_indep_stack", ())}
    return tuple(plates.get(axis, f"{site['name']}_dim_{axis}") for axis in range(count))


def _unobserved(sites: Sites) -> list[str]:
    return [n for n, site in sites.items() if site["type"] == "sample" and not site["is_observed"]]


def _unwrapped(distribution: Any) -> Any:
    """The distribution under any `expand` and `to_event`."""
    from numpyro.distributions import ExpandedDistribution, Independent

    while isinstance(distribution, ExpandedDistribution | Independent):
        distribution = distribution.base_dist
    return distribution
