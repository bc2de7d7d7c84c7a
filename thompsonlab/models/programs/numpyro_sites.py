"""Running a NumPyro function at unconstrained values, and reading its sites."""

import threading
from collections.abc import Callable, Mapping
from typing import Any

import jax.numpy as jnp
from jax import Array

Sites = Mapping[str, Any]

_HANDLERS = threading.RLock()  # NumPyro keeps one stack of them for all threads


def run(model: Callable[[], Any], free: Mapping[str, Array] | None = None) -> tuple[Sites, Array]:
    """The sites at these unconstrained values, or at zeros; and the log of their Jacobian."""
    from numpyro import handlers
    from numpyro.distributions import biject_to

    jacobians = [jnp.zeros(())]

    def value(site: Any) -> Any:
        if site["type"] != "sample" or site["is_observed"]:
            return None
        shape = site["fn"].shape(site["kwargs"].get("sample_shape") or ())
        if site["fn"].is_discrete:
            return jnp.zeros(shape, int)
        transform = biject_to(site["fn"].support)
        at = jnp.zeros(transform.inverse_shape(shape)) if free is None else free[site["name"]]
        site["free"] = at
        jacobians.append(jnp.sum(transform.log_abs_det_jacobian(at, transform(at))))
        return transform(at)

    with _HANDLERS:
        sites = handlers.trace(handlers.substitute(model, substitute_fn=value)).get_trace()
    return sites, jnp.stack(jacobians).sum()


def draw(model: Callable[[], Any], key: Array) -> Array:
    """One draw of the prior, as an unconstrained vector."""
    from numpyro import handlers
    from numpyro.distributions import biject_to

    with _HANDLERS:
        sites = handlers.trace(handlers.seed(model, key)).get_trace()
    free = [biject_to(sites[n]["fn"].support).inv(sites[n]["value"]) for n in latent(sites)]
    return jnp.concatenate([jnp.ravel(part) for part in free])


def latent(sites: Sites) -> list[str]:
    """The names of the unobserved random variables."""
    return [n for n, site in sites.items() if site["type"] == "sample" and not site["is_observed"]]


def observed(sites: Sites) -> list[str]:
    """The names of the observed variables and of factors."""
    return [n for n, site in sites.items() if site["type"] == "sample" and site["is_observed"]]


def named(sites: Sites) -> list[str]:
    """The names of the latent and the deterministic variables."""
    return [*latent(sites), *(n for n, site in sites.items() if site["type"] == "deterministic")]


def log_probability(site: Any) -> Array:
    """A site's log density, element by element, times any scale."""
    density = site["fn"].log_prob(site["value"])
    return density if site["scale"] is None else site["scale"] * density


def axes(site: Any) -> tuple[str, ...]:
    """A site's axes, each named after its plate if it has one."""
    count, event = jnp.ndim(site["value"]), getattr(site.get("fn"), "event_dim", 0)
    plates = {count - event + frame.dim: frame.name for frame in site.get("cond_indep_stack", ())}
    return tuple(plates.get(axis, f"{site['name']}_dim_{axis}") for axis in range(count))
