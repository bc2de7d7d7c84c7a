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
from thompsonlab.models.programs.bridge import Bridge, ProgramRows
from thompsonlab.models.programs.hierarchy import Hierarchy, split_up
from thompsonlab.models.programs.numpyro_joint import Joint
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
        by_row = {name for name in few if few[name] != more.get(name)}
        hidden = [name for name in sites_of.discrete(sites) if name in by_row]
        self._likelihood = [name for name in sites_of.observed(sites) if name in by_row]
        for name in by_row.intersection(latent if self._likelihood else [*latent, *hidden]):
            raise InputError(
                f"{name!r} has a value for each row, so the parameters would grow with the data; "
                "integrate it out. If it is the reward, pass obs=reward."
            )
        if not self._likelihood:
            raise InputError(
                "The program has no reward site; end it with a numpyro.sample(..., obs=reward)."
            )
        self._reward = next((n for n in self._likelihood if sites[n].get("is_reward")), None)
        self._mean = mean or ("mean" if "mean" in few or self._reward is None else None)
        if self._mean and look_up("site", self._mean, few) not in ((arms,), (arms + 1,)):
            raise InputError(f"{self._mean!r} must hold one mean reward for each row or each arm.")
        self._hidden = hidden  # discrete, with a value for each row
        self._joint = joint = Joint(self._bound(self.example()))
        for name in (*hidden, *self._likelihood, *([self._mean] if self._mean else [])):
            for parent in sorted(joint.reads[name] - by_row):
                raise InputError(
                    f"{parent!r} is discrete, and many rows share it, so once it is summed out "
                    "they depend on one another; let it choose the prior of a continuous variable."
                )
        self._prior = [name for name in joint.terms if name not in by_row]
        joint.require_summable(self._bound(self.example()), self._prior)
        self.latent, self.shapes = latent, joint.shapes
        self.weighted = any(name not in by_row for name in sites_of.observed(sites))
        structure = joint.structure(lambda: self._bound(self.example()), self._prior)
        self.hierarchy = Hierarchy.find(structure)
        shown = [n for n in sites_of.named(sites) if n not in by_row]
        shown = [name for name in shown if name in latent or not joint.reads[name]]
        self.dimensions = {name: sites_of.axes(sites[name]) for name in shown}
        self.outcome = "real" if self._reward is None else _outcome(sites[self._reward]["fn"])

    def log_prior(self, flat: Array, rows: ProgramRows) -> Array:
        return self._joint.log_density(self._bound(rows), split_up(flat, self.shapes), self._prior)

    def log_likelihood(self, flat: Array, rows: ProgramRows) -> Array:
        def terms(sites: Sites) -> tuple[Array, Array]:
            total = _by_row(sites, [*self._hidden, *self._likelihood], len(rows.arm))
            allowed = self._reward is None or sites[self._reward]["fn"].support(rows.reward)
            return total, jnp.broadcast_to(allowed, total.shape)

        totals, allowed = self._enumerated(flat, rows, terms)
        total = jax.nn.logsumexp(totals, 0) if self._hidden else totals[0]
        return jnp.where(allowed.any(0), total, jnp.nan)

    def mean(self, flat: Array, rows: ProgramRows) -> Array:
        def weighted(sites: Sites) -> Array:
            means = sites[self._mean]["value"] if self._mean else _mean(self._reward_site(sites))
            return means * jnp.exp(_by_row(sites, self._hidden, len(rows.arm)))

        return self._enumerated(flat, rows, weighted).sum(0)

    def simulate(self, key: Array, flat: Array, rows: ProgramRows) -> Array:
        sites, key = self._run(flat, rows), threefry_key(key)
        if self._hidden:
            key, hidden_key = jax.random.split(key)
            given = {name: sites[name]["value"] for name in self.latent}
            sites = sites_of.draw(self._bound(rows), hidden_key, given)
        return self._reward_site(sites)["fn"].expand(rows.arm.shape).sample(key)

    def variables(self, flat: Array) -> dict[str, Array]:
        sites = self._run(flat, self.example())
        return {name: jnp.asarray(sites[name]["value"]) for name in self.dimensions}

    def prior_draws(self) -> np.ndarray:
        return np.asarray(_prior_draws(self))

    def draw_prior(self, key: Array) -> Array:
        return sites_of.unconstrained(sites_of.draw(self._bound(self.example()), threefry_key(key)))

    def _bound(self, rows: ProgramRows) -> Callable[[], Any]:
        given = rows._asdict() | {"arms": self.arms}
        chosen = {own: given[name] for own, name in self._arguments.items()}
        return functools.partial(self._function, **chosen)

    def _run(self, flat: Array, rows: ProgramRows) -> Sites:
        return sites_of.run(self._bound(rows), split_up(flat, self.shapes))

    def _enumerated(self, flat: Array, rows: ProgramRows, read: Callable[[Sites], Any]) -> Any:
        free = split_up(flat, self.shapes)
        return self._joint.enumerated(self._bound(rows), free, self._hidden, read)

    def _outline(self, count: int) -> tuple[Sites, dict[str, tuple[int, ...]]]:
        """The sites on so many rows, traced and not computed, and the shape of each."""
        found: dict[str, Any] = {}

        def shapes(rows: ProgramRows) -> dict[str, Any]:
            found.update(sites_of.run(self._bound(rows)))
            for site in found.values():
                site["is_reward"] = site.get("value") is rows.reward
            values = {name: found[name]["value"] for name in sites_of.named(found)}
            observed = *sites_of.observed(found), *sites_of.discrete(found)
            return values | {name: sites_of.log_probability(found[name]) for name in observed}

        outline = jax.eval_shape(lambda: shapes(jax.tree.map(jnp.copy, self.example(count))))
        return found, {name: part.shape for name, part in outline.items()}

    def _reward_site(self, sites: Sites) -> Any:
        if self._reward is None:
            raise InputError("To simulate rewards, a site must take obs=reward as it is given.")
        return sites[self._reward]


def _by_row(sites: Sites, names: list[str], count: int) -> Array:
    """(rows,) The sum of these sites' log densities."""
    parts = [sites_of.log_probability(sites[name]) for name in names]
    for name, part in zip(names, parts, strict=True):
        if part.size != count:
            raise InputError(
                f"The site {name!r} has the shape {part.shape} for {count} rows; give each row one "
                "distribution."
            )
    return sum((part.reshape(count) for part in parts), jnp.zeros(count))


def _mean(site: Any) -> Array:
    """The mean of a site's distribution. NumPyro gives none for classes, which are worth 0, 1, …"""
    chances = sites_of.class_probabilities(site)
    return site["fn"].mean if chances is None else chances @ jnp.arange(float(chances.shape[-1]))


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
