"""A NumPyro function or a PyMC model as a `Model`."""

import contextlib
import threading
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NoReturn

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from thompsonlab.errors import InputError
from thompsonlab.models.base import Arms, Feedback, Model, Spec
from thompsonlab.models.outcomes import OUTCOMES, Outcome
from thompsonlab.models.programs.bridge import Bridge, ProgramRows, require_sound
from thompsonlab.models.programs.numpyro_bridge import NumPyroBridge
from thompsonlab.models.programs.pymc_bridge import PyMCBridge
from thompsonlab.models.regression.families import require_single_trials
from thompsonlab.runtime.progress import one_line

TAKES: dict[Outcome, tuple[Outcome, ...]] = {
    "binary": ("binary",),
    "count": ("count", "binary"),
    "real": tuple(OUTCOMES),
}
NUDGE = 1e-3  # off the prior's median, as NumPyro has a wrong gradient at a logit of exactly 0
_BUILDING = threading.RLock()


@contextlib.contextmanager
def _explaining_errors(spec: Spec) -> Iterator[None]:
    try:
        yield
    except InputError:
        raise
    except (TypeError, ValueError, IndexError, AssertionError) as error:
        raise InputError(
            f"The program fails on {spec.arms} arms and rows of {spec.features} features "
            f"({one_line(error)}); write it in JAX, for any number of rows."
        ) from error


class _Source:
    """The user's code, with its bridge and model cached for each number of arms and features."""

    def __init__(self, code: Any, mean: str | None) -> None:
        self.code, self.mean = code, mean
        self._bridges: dict[tuple[int, int], Bridge] = {}
        self._models: dict[tuple[int, int], SizedProgram] = {}

    def __reduce__(self) -> Any:
        return _Source, (self.code, self.mean)

    def bridge(self, sizes: tuple[int, int]) -> Bridge:
        with _BUILDING:
            if sizes not in self._bridges:
                kind = PyMCBridge if hasattr(self.code, "free_RVs") else NumPyroBridge
                self._bridges[sizes] = kind(self.code, self.mean, *sizes)
            return self._bridges[sizes]

    def sized(self, spec: Spec) -> "SizedProgram":
        with _BUILDING, _explaining_errors(spec):
            if (sizes := (spec.arms, spec.features)) not in self._models:
                self._models[sizes] = self._checked(sizes)
            return self._models[sizes]

    def _checked(self, sizes: tuple[int, int]) -> "SizedProgram":
        bridge, rng = self.bridge(sizes), np.random.default_rng(0)
        proper = not bridge.weighted
        try:
            draws = bridge.prior_draws()
        except NotImplementedError:
            draws, proper = rng.uniform(-2, 2, (256, bridge.size)), False
        centre = np.nanmedian(draws, axis=0).astype(float)
        centre[~np.isfinite(centre)] = 0  # a vague prior's draws can overflow
        centre += NUDGE * rng.uniform(0.5, 1, bridge.size)
        require_sound(bridge, centre + rng.uniform(-0.2, 0.2, bridge.size))
        return SizedProgram(self, sizes, proper, centre, np.asarray(draws, float))


class Program(Model):
    """Your NumPyro function or PyMC model, for any sampler that follows gradients.

    A bare function or PyMC model is taken as one of these wherever a `model` is asked for.

    Args:
        model: A function that takes any of `arm` (rows,), `features` (rows, any), `reward` (rows,),
            `trials` (rows,) and `arms`, their number. Or a PyMC model with `pm.Data` of the first
            four names. Given the latent variables, its rows must be independent.
        mean: The site that holds one trial's mean reward, for each row or each arm. By default
            "mean", or in NumPyro, failing that, the mean of the reward's distribution.

    Raises:
        InputError: When it meets a problem, if it has a continuous latent variable for each row, a
            discrete one that cannot be summed out, no reward site, or rows that depend on one
            another.

    Examples:
        >>> import numpyro, numpyro.distributions as dist
        >>> def coins(arm, reward, arms):
        ...     rate = numpyro.sample("rate", dist.Beta(1, 1).expand([arms]))
        ...     numpyro.sample("reward", dist.Bernoulli(rate[arm]), obs=reward)
        >>> agent = tl.live(["a", "b"], "laplace-ts", model=tl.Program(coins, mean="rate"))
        >>> agent.record(["a", "b"], [200, 700], trials=1000)
        >>> agent.beliefs()["mean"].round(1).tolist()
        [0.2, 0.7]
    """

    source: _Source = eqx.field(static=True)

    def __init__(self, model: Any, mean: str | None = None) -> None:
        if not (callable(model) or hasattr(model, "free_RVs")) or isinstance(model, type):
            raise InputError(
                f"The model is {model!r}; give a Model, a NumPyro function or a PyMC model."
            )
        self.source = _Source(model, mean)

    def sized(self, spec: Spec) -> Model:
        return self.source.sized(spec)

    def parameter_count(self, spec: Spec) -> int:
        """How many unconstrained parameters it has, found without compiling it."""
        with _explaining_errors(spec):
            return self.source.bridge((spec.arms, spec.features)).size

    def _unsized(self, *_: Any, **__: Any) -> NoReturn:
        raise InputError("A program must know its arms and features; use program.sized(spec).")

    prior_centre = sample_prior = log_prior = _unsized
    log_likelihood = mean_reward = sample_reward = _unsized


class SizedProgram(Model):
    """A program for one number of arms and of features.

    Attributes:
        proper: Its prior can be drawn from: it is not flat, and no factor changes it.
        centre: (size,) The prior's median.
        draws: (any, size) Of the prior, or scattered around zero if that is flat.
    """

    source: _Source = eqx.field(static=True)
    sizes: tuple[int, int] = eqx.field(static=True)
    proper: bool = eqx.field(static=True)
    centre: np.ndarray
    draws: np.ndarray

    @property
    def bridge(self) -> Bridge:
        """What runs the program."""
        return self.source.bridge(self.sizes)

    def sized(self, spec: Spec) -> Model:
        return self if (spec.arms, spec.features) == self.sizes else self.source.sized(spec)

    def prior_centre(self, spec: Spec) -> Array:
        spec.require_outcome("This program", *TAKES[self.bridge.outcome])
        if not (self.bridge.takes_trials or spec.outcome == "binary"):
            require_single_trials("A program that takes no trials", spec)
        return jnp.asarray(self.centre)[None]

    def sample_prior(self, key: Array, spec: Spec) -> Array:
        drawn = self.bridge.draw_prior(key) if self.proper else None
        drawn = jax.random.choice(key, jnp.asarray(self.draws)) if drawn is None else drawn
        return jnp.where(jnp.isfinite(drawn), drawn, self.prior_centre(spec))

    def log_prior(self, parameters: Array) -> Array:
        return self.bridge.log_prior(parameters[0], self.bridge.example())

    def log_likelihood(self, parameters: Array, rows: Feedback) -> Array:
        real, given = rows.trials > 0, _without_padding(rows)
        # With no real row the program may give NaN, which must not reach the gradient.
        flat = jnp.where(real.any(), parameters, jax.lax.stop_gradient(parameters))[0]
        if rows.single or self.bridge.takes_trials:
            return jnp.where(real, self.bridge.log_likelihood(flat, given), 0)
        ones = jnp.ones_like(given.reward)
        no = self.bridge.log_likelihood(flat, given._replace(reward=0 * ones))
        yes = self.bridge.log_likelihood(flat, given._replace(reward=ones))
        return jnp.where(real, given.reward * yes + (given.trials - given.reward) * no, 0)

    def mean_reward(self, parameters: Array, arms: Arms) -> Array:
        rows = self.bridge.example(len(arms.features))._replace(features=arms.features)
        return self.bridge.mean(parameters[0], rows).astype(parameters.dtype)

    def sample_reward(self, key: Array, parameters: Array, rows: Feedback) -> Array:
        given = _without_padding(rows)._replace(reward=self.bridge.example(len(rows.arm)).reward)
        if rows.single or self.bridge.takes_trials:
            paid = self.bridge.simulate(key, parameters[0], given)
        else:
            ones = jnp.ones_like(given.reward)
            rates = jnp.exp(self.bridge.log_likelihood(parameters[0], given._replace(reward=ones)))
            paid = jax.random.binomial(key, given.trials, rates)
        return jnp.where(rows.trials > 0, paid, 0).astype(parameters.dtype)

    def variables(self, parameters: Array, spec: Spec) -> dict[str, Array]:
        return self.bridge.variables(parameters[0])

    @property
    def dimensions(self) -> Mapping[str, tuple[str, ...]]:
        return self.bridge.dimensions

    @property
    def labels(self) -> Mapping[str, Sequence[Any]]:
        """The coordinates that the program states, by the name of their axis."""
        return self.bridge.labels


def as_model(given: Any) -> Any:
    """A NumPyro function or a PyMC model as a `Program`, and anything else as it is."""
    is_code = hasattr(given, "free_RVs") or (callable(given) and not isinstance(given, eqx.Module))
    return Program(given) if is_code else given


def _without_padding(rows: Feedback) -> ProgramRows:
    """Each padded row is a copy of a real one, as zeros may be outside what a program allows."""
    real, parts = rows.trials > 0, (rows.arm.astype(int), rows.features, rows.rewards, rows.trials)
    return ProgramRows(
        *(jnp.where(real, part.T, part[real.argmax()][..., None]).T for part in parts)
    )
