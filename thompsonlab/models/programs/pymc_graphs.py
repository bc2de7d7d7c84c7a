"""What is read from any PyMC model: its axes, its labels and its location-scale structure."""

import warnings
from collections.abc import Callable, Sequence
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array

from thompsonlab.errors import InputError
from thompsonlab.models.programs.bridge import require_latent
from thompsonlab.models.programs.hierarchy import LocationScale, ProgramStructure, Shapes, Values
from thompsonlab.runtime.versions import pymc_jax

# By the class of each random variable: the class of the transform that PyMC gives it by default.
LOCATION_SCALE = {
    **dict.fromkeys(("Normal", "StudentT", "Cauchy", "Laplace", "Logistic", "Gumbel"), "NoneType"),
    **dict.fromkeys(("MvNormal", "Flat"), "NoneType"),
    **dict.fromkeys(("LogNormal", "Gamma"), "LogTransform"),
    **dict.fromkeys(("Beta", "BetaClipped"), "LogOddsTransform"),
    "ZeroSumNormal": "ZeroSumTransform",
}


def require_continuous(model: Any) -> None:
    """Refuse a model with nothing to sample, or with something that has no gradient."""
    require_latent(model.free_RVs)
    for variable in model.discrete_value_vars:
        raise InputError(
            f"{variable.name!r} is discrete, and these samplers follow gradients; sum it out, as "
            "pm.Mixture does, or write the model in NumPyro, where that is done for you."
        )


def pymc_dimensions(model: Any, names: Sequence[str]) -> dict[str, tuple[str, ...]]:
    """The axes of those variables that state `dims`. An unnamed one is named as ArviZ would."""
    stated = {name: model.named_vars_to_dims.get(name) for name in names}
    return {
        name: tuple(axis or f"{name}_dim_{place}" for place, axis in enumerate(axes))
        for name, axes in stated.items()
        if axes
    }


def pymc_labels(model: Any) -> dict[str, list[Any]]:
    """The model's `coords`, for the axes that have any."""
    return {axis: list(labels) for axis, labels in model.coords.items() if labels is not None}


def in_jax(model: Any, graphs: Sequence[Any]) -> Callable[[Values], list[Array]]:
    """Graphs of the model's unconstrained variables, as a function of those by name."""
    if not graphs:
        return lambda _: []
    with jax.ensure_compile_time_eval():  # its constants outlive any trace in progress
        function = pymc_jax().get_jaxified_graph(model.value_vars, list(graphs))

    def call(values: Values) -> list[Array]:
        with warnings.catch_warnings():  # PyTensor asks for double precision everywhere
            warnings.filterwarnings("ignore", "Explicitly requested dtype")
            return function(*(values[variable.name] for variable in model.value_vars))

    return call


def pymc_structure(model: Any, shapes: Shapes, factors: Sequence[Any]) -> ProgramStructure:
    """`factors` are the observed variables and potentials that are not a bandit's rows."""
    variables = {model.rvs_to_values[rv].name: rv for rv in model.free_RVs}
    kinds, stated = {}, {}
    for name, rv in variables.items():
        kind = type(rv.owner.op).__name__.removesuffix("RV")
        if LOCATION_SCALE.get(kind) == type(model.rvs_to_transforms[rv]).__name__:
            kinds[name], stated[name] = kind, list(rv.owner.op.dist_params(rv.owner))[-2:]
    graphs, layout = jax.tree.flatten(stated)
    parameters = in_jax(model, graphs and model.replace_rvs_by_values(graphs))
    rest: dict[frozenset[str], Any] = {}

    def priors(values: Values) -> dict[str, LocationScale]:
        found = jax.tree.unflatten(layout, [jnp.asarray(part) for part in parameters(values)])
        return {name: _prior(kinds[name], *found[name]) for name in kinds}

    def others(values: Values, left_out: frozenset[str]) -> Array:
        if left_out not in rest:
            kept = [rv for name, rv in variables.items() if name not in left_out]
            rest[left_out] = in_jax(model, [model.logp([*kept, *factors])])
        return rest[left_out](values)[0]

    bounded = [name for name, kind in kinds.items() if LOCATION_SCALE[kind].startswith("Log")]
    return ProgramStructure(shapes, priors, others, bounded)


def _prior(kind: str, *parameters: Array) -> LocationScale:
    zero = jnp.zeros(())
    if kind == "Flat":
        return LocationScale(zero, zero + jnp.inf)
    if kind.startswith("Beta"):
        return LocationScale.of_logit_beta(*parameters)
    if kind == "Gamma":
        return LocationScale.of_log_gamma(parameters[0], 1 / parameters[1])
    if kind == "MvNormal":
        return LocationScale(parameters[0], None, jnp.linalg.cholesky(parameters[1]))
    if kind == "ZeroSumNormal":
        return LocationScale(zero, parameters[0])
    return LocationScale(*parameters)
