"""PS-AR in an audit: it draws mean rewards, and the model's parameters are read off those."""

import math
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import scipy
from jax import Array

from thompsonlab.errors import InputError, require_range
from thompsonlab.evaluation.quality.problem import Problem
from thompsonlab.evaluation.quality.reference import variables_among
from thompsonlab.models.base import Arms, Feedback, Model, Spec
from thompsonlab.models.programs.density import Density
from thompsonlab.runtime.programs import quick_program
from thompsonlab.samplers.base import ParameterSampler, Sampler, State
from thompsonlab.samplers.newton import Expansion, newton

MOST_PARAMETERS, SPARE_USERS = 200, 32
PRECISION = 1e-3  # of the fit, as a share of the predictors' spread
RIDGE = 1e-2  # holds still the parameters that no mean reward depends on


class Fitted(NamedTuple):
    """The generative sampler's state, and the parameters that fit its estimates."""

    inner: State
    centre: Array


class ReadOff(ParameterSampler):
    """PS-AR. Its parameters are those whose mean rewards are nearest to the generated ones.

    Attributes:
        sampler: Draws the mean rewards.
        slates: Stacked arms, with features varied enough to tell the parameters apart.
        outcome: The kind of reward, whose usual link gives the scale of the fit.
    """

    sampler: Sampler
    slates: Arms
    outcome: str

    def init(self, key: Array, spec: Spec) -> Fitted:
        return Fitted(self.sampler.init(key, spec), self.model.prior_centre(spec))

    def observe(self, state: Fitted, feedback: Feedback) -> Fitted:
        inner = self.sampler.observe(state.inner, feedback)
        means = jax.vmap(self.sampler.estimate, (None, 0))(inner, self.slates)
        return Fitted(inner, self._nearest(means, state.centre))

    def parameters(self, key: Array, state: Fitted) -> Array:
        return self._nearest(self.sampler.joint_draw(key, state.inner, self.slates), state.centre)

    def centre(self, state: Fitted) -> Array:
        return state.centre

    def _nearest(self, means: Array, start: Array) -> Array:
        """By Gauss and Newton's method."""
        target = _linked(self.outcome, means)
        unit = PRECISION * (target.std() + PRECISION * jnp.abs(target).mean() + 1e-30)

        def gaps(flat: Array) -> Array:
            own = _predictors(self.model, self.outcome, self.slates, flat.reshape(start.shape))
            return (own - target) / unit

        def expand(at: Array) -> Expansion:
            left, slopes, moved = gaps(at[0]), jax.jacfwd(gaps)(at[0]), at[0] - start.ravel()
            precision = slopes.T @ slopes + RIDGE * jnp.eye(start.size)
            value = -(left @ left + RIDGE * moved @ moved) / 2
            return value, -(left @ slopes + RIDGE * moved)[None], precision[None]

        return newton(expand, start.reshape(1, -1), tolerance=1e-2).mode.reshape(start.shape)


class ParameterReading(NamedTuple):
    """Where a problem's parameters can be read off its mean rewards.

    Attributes:
        slates: The arms of some of the data's users.
        whole: All parameters are determined, and not only the quantities that are judged.
    """

    slates: Arms
    whole: bool

    @classmethod
    def of(cls, problem: Problem) -> "ParameterReading":
        """Refuses a problem whose mean rewards do not determine what it judges."""
        contexts = contexts_of(problem)
        require_range("The number of parameters", math.prod(problem.shape), 1, MOST_PARAMETERS)
        users = np.repeat(_varied(contexts)[:, None], problem.spec.arms, axis=1)
        slates = Arms(*jax.device_put((users, np.ones(users.shape[:2], bool))))
        given = problem.model, problem.spec, problem.view, slates
        of_means, of_judged = map(np.asarray, _slopes(*given))
        sizes = np.maximum(np.linalg.norm(of_means, axis=0), 1e-12)
        unseen = scipy.linalg.null_space(np.linalg.qr(of_means / sizes, "r"), 1e-7)
        of_judged = of_judged / sizes
        free = np.linalg.norm(of_judged @ unseen, axis=1) > 1e-5 * np.linalg.norm(of_judged, axis=1)
        if free.any():
            raise InputError(
                "It draws mean rewards, and those do not determine "
                f"{variables_among(problem.names, [*np.flatnonzero(free)])}; judge the other "
                "variables with var_names."
            )
        return cls(slates, not unseen.size)

    def sampler(self, generative: Sampler, problem: Problem) -> ReadOff:
        """The generative sampler, as one that draws the problem's parameters."""
        return ReadOff(problem.model, generative, self.slates, problem.spec.outcome)


def contexts_of(problem: Problem) -> np.ndarray:
    """(rows, features) Those of the data. Refuses a bare density, which has none."""
    if isinstance(problem.model, Density):
        raise InputError(
            "It generates arms' outcomes, and a model with its data bound has no arms or rows; "
            "give the table, and the program as model."
        )
    return np.asarray(problem.rows.features)


def _varied(contexts: np.ndarray) -> np.ndarray:
    """Rows that span all the others, and some more for a model that is not linear."""
    rows = np.unique(contexts, axis=0) if contexts.shape[1] else contexts[:1]
    if len(rows) <= SPARE_USERS:
        return rows
    scaled = rows / np.maximum(np.abs(rows).max(0), 1e-30)
    spanning = scipy.linalg.qr(scaled.T, mode="r", pivoting=True)[1][: rows.shape[1]]
    return np.vstack([rows[spanning], np.random.default_rng(0).choice(rows, SPARE_USERS)])


def _linked(outcome: str, means: Array) -> Array:
    if outcome == "binary":
        return jax.scipy.special.logit(means.clip(1e-15, 1 - 1e-15)).ravel()
    return (jnp.log(jnp.maximum(means, 1e-30)) if outcome == "count" else means).ravel()


def _predictors(model: Model, outcome: str, slates: Arms, parameters: Array) -> Array:
    return _linked(outcome, jax.vmap(model.mean_reward, (None, 0))(parameters, slates))


@quick_program
def _slopes(model: Model, spec: Spec, view: Any, slates: Arms) -> tuple[Array, Array]:
    """The Jacobians of the predictors and of the judged quantities, at an ordinary point."""
    centre = model.prior_centre(spec)

    def both(flat: Array) -> tuple[Array, Array]:
        at = flat.reshape(centre.shape)
        return _predictors(model, spec.outcome, slates, at), jnp.ravel(view(at) if view else at)

    return jax.jacfwd(both)(centre.ravel() + 0.01 * jnp.cos(jnp.arange(centre.size)))
