"""A NumPyro function of arms, features and rewards."""

import functools
import inspect
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from thompsonlab.errors import InputError, look_up
from thompsonlab.models.outcomes import Outcome
from thompsonlab.models.programs import numpyro_sites as sites_of
from thompsonlab.models.programs.bridge import Bridge, ProgramRows, require_continuous, split_up
from thompsonlab.models.programs.numpyro_sites import Sites
from thompsonlab.runtime.keys import threefry_key
from thompsonlab.runtime.programs import quick_program

ARGUMENTS = *ProgramRows._fields, "arms"
ALIASES = {"rewards": "reward", "n_arms": "arms", "num_arms": "arms"}
PRIOR_DRAWS = 128


class NumPyroBridge(Bridge):
    """A NumPyro program. A site counts as per-row if its shape changes with the rows' number."""

    def __init__(
        self, function: Callable[..., Any], mean: str | None, arms: int, features: int
    ) -> None:
        super().__init__(arms, features)
        self._function, self._arguments = function, _arguments(function)
        self.takes_trials = "trials" in self._arguments.values()
        sites, few = self._outline(arms + 1)
        more, latent = self._outline(arms + 3)[1], sites_of.latent(sites)
        require_continuous(latent, [name for name in latent if sites[name]["fn"].is_discrete])
        by_row = {name for name in few if few[name] != more.get(name)}
        for name in by_row.intersection(latent):
            raise InputError(
                f"{name!r} has a value for each row, so the parameters would grow with the data; "
                "integrate it out. If it is the reward, pass obs=reward."
            )
        self._likelihood = [name for name in sites_of.observed(sites) if name in by_row]
        if not self._likelihood:
            raise InputError(
                "The program has no reward site; end it with a numpyro.sample(..., obs=reward)."
            )
        self._reward = next((n for n in self._likelihood if sites[n].get("is_reward")), None)
        self._mean = mean or ("mean" if "mean" in few or self._reward is None else None)
        if self._mean and look_up("site", self._mean, few) not in ((arms,), (arms + 1,)):
            raise InputError(f"{self._mean!r} must hold one mean reward for each row or each arm.")
        self._prior = [name for name in (*latent, *sites_of.observed(sites)) if name not in by_row]
        self.latent = latent
        self.shapes = {name: sites[name]["free"].shape for name in latent}
        shown = [name for name in sites_of.named(sites) if name not in by_row]
        self.dimensions = {name: sites_of.axes(sites[name]) for name in shown}
        self.outcome = "real" if self._reward is None else _outcome(sites[self._reward]["fn"])

    def log_prior(self, flat: Array, rows: ProgramRows) -> Array:
        sites, jacobian = self._run(flat, rows)
        return jacobian + sum(sites_of.log_probability(sites[name]).sum() for name in self._prior)

    def log_likelihood(self, flat: Array, rows: ProgramRows) -> Array:
        sites, count = self._run(flat, rows)[0], len(rows.arm)
        parts = [sites_of.log_probability(sites[name]) for name in self._likelihood]
        if any(part.size != count for part in parts):
            raise InputError(
                f"The reward site has the shape {parts[0].shape} for {count} rows; give each row "
                "one distribution."
            )
        total = sum(part.reshape(count) for part in parts)
        allowed = self._reward is None or sites[self._reward]["fn"].support(rows.reward)
        return jnp.where(allowed, total, jnp.nan)

    def mean(self, flat: Array, rows: ProgramRows) -> Array:
        sites = self._run(flat, rows)[0]
        means = sites[self._mean]["value"] if self._mean else self._distribution(sites).mean
        return jnp.broadcast_to(means, rows.arm.shape)

    def simulate(self, key: Array, flat: Array, rows: ProgramRows) -> Array:
        distribution = self._distribution(self._run(flat, rows)[0])
        return distribution.expand(rows.arm.shape).sample(threefry_key(key))

    def variables(self, flat: Array) -> dict[str, Array]:
        sites = self._run(flat, self.example())[0]
        return {name: jnp.asarray(sites[name]["value"]) for name in self.dimensions}

    def prior_draws(self) -> np.ndarray:
        return np.asarray(_prior_draws(self))

    def draw_prior(self, key: Array) -> Array:
        return sites_of.draw(self._bound(self.example()), threefry_key(key))

    def _bound(self, rows: ProgramRows) -> Callable[[], Any]:
        given = rows._asdict() | {"arms": self.arms}
        chosen = {own: given[name] for own, name in self._arguments.items()}
        return functools.partial(self._function, **chosen)

    def _run(self, flat: Array, rows: ProgramRows) -> tuple[Sites, Array]:
        return sites_of.run(self._bound(rows), split_up(flat, self.shapes))

    def _outline(self, count: int) -> tuple[Sites, dict[str, tuple[int, ...]]]:
        """The sites on so many rows, traced and not computed, and the shape of each."""
        found: dict[str, Any] = {}

        def shapes(rows: ProgramRows) -> dict[str, Any]:
            found.update(sites_of.run(self._bound(rows))[0])
            for site in found.values():
                site["is_reward"] = site.get("value") is rows.reward
            values = {name: found[name]["value"] for name in sites_of.named(found)}
            observed = sites_of.observed(found)
            return values | {name: sites_of.log_probability(found[name]) for name in observed}

        outline = jax.eval_shape(lambda: shapes(jax.tree.map(jnp.copy, self.example(count))))
        return found, {name: part.shape for name, part in outline.items()}

    def _distribution(self, sites: Sites) -> Any:
        if self._reward is None:
            raise InputError("To simulate rewards, a site must take obs=reward as it is given.")
        return sites[self._reward]["fn"]


def _arguments(function: Callable[..., Any]) -> dict[str, str]:
    """From each of the function's parameters to the standard argument that it stands for."""
    parameters = inspect.signature(function).parameters
    own = {name: ALIASES.get(name, name) for name in parameters}
    for name, part in parameters.items():
        variadic = part.kind in (part.VAR_KEYWORD, part.VAR_POSITIONAL)
        if own[name] not in ARGUMENTS and part.default is part.empty and not variadic:
            raise InputError(
                f"The program takes {name!r}; name its arguments from {', '.join(ARGUMENTS)}, and "
                "bind any other with functools.partial."
            )
    return {name: meant for name, meant in own.items() if meant in ARGUMENTS}


def _outcome(distribution: Any) -> Outcome:
    from numpyro.distributions import constraints

    support = distribution.support
    if not distribution.is_discrete:
        return "real"
    counts_successes = hasattr(getattr(distribution, "base_dist", distribution), "total_count")
    bounded = isinstance(support, constraints.integer_interval)
    binary = isinstance(support, type(constraints.boolean)) or (bounded and counts_successes)
    return "binary" if binary else "count"


@quick_program
def _prior_draws(bridge: NumPyroBridge) -> Array:
    return jax.vmap(bridge.draw_prior)(jax.random.split(jax.random.key(0), PRIOR_DRAWS))
