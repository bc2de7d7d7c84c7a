"""What every layer speaks of: a problem's shape, a round's arms, feedback, and a model."""

import abc
import contextlib
import dataclasses
import operator
from collections.abc import Mapping
from typing import Any, NamedTuple, Self, TypeVar

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from thompsonlab.errors import InputError, WrongOutcome, look_up
from thompsonlab.models.exported import Belief
from thompsonlab.models.outcomes import OUTCOMES, WIDEST_FIRST, Outcome

T = TypeVar("T")
Matrix = TypeVar("Matrix", np.ndarray, Array)


def crossed(items: Matrix, context: Matrix) -> Matrix:
    """(arms, any) Every product of an arm's feature and a user's.

    Both end in a 1, so the products hold each by itself too, and an intercept last.
    """
    return (items[:, :, None] * context[..., None, :]).reshape(len(items), -1)


class Spec(eqx.Module):
    """All that an agent is told of a problem before the first round.

    Attributes:
        arms: The number of arms in a round.
        features: The length of an arm's features in a round.
        horizon: The number of trials in the whole run.
        capacity: The most rows of feedback that an agent must keep.
        attributes: (arms, any) What is known of each arm and never changes, such as its text's
            embedding. The Z of a sequence model.
        outcome: The kind of reward that one trial gives.
        single: No row of feedback holds more than one trial.
        fixed_arms: Arm k is the same arm in every round, so it can be learned about by itself.
        repeats: The same arm and features recur, so equal rows are merged and `capacity` counts
            distinct ones.
        context: If above 0, a row's features are every product of an arm's numbers and so many of
            a user's. Both end in a 1, so the last feature is an intercept.
    """

    arms: int = eqx.field(static=True)
    features: int = eqx.field(static=True)
    horizon: int = eqx.field(static=True)
    capacity: int = eqx.field(static=True)
    attributes: Array | None = None
    outcome: Outcome = eqx.field(static=True, default="binary")
    single: bool = eqx.field(static=True, default=False)
    fixed_arms: bool = eqx.field(static=True, default=True)
    repeats: bool = eqx.field(static=True, default=False)
    context: int = eqx.field(static=True, default=0)

    def require_outcome(self, model: str, *accepted: Outcome) -> None:
        """Refuse rewards that `model` cannot take, naming a model that can."""
        if self.outcome not in accepted:
            rewards, remedy = OUTCOMES[self.outcome]
            raise WrongOutcome(f"{model} cannot take rewards that are {rewards}; use {remedy}.")

    def require_single(self, model: str, remedy: str) -> None:
        """Refuse rows that add up several trials, naming a model that takes them."""
        if not self.single:
            raise InputError(
                f"{model} reads outcomes one at a time, but feedback here comes as totals; use "
                f"{remedy}."
            )

    def require_fixed_arms(self, model: str) -> None:
        """Refuse a problem whose arms are new in every round."""
        if not self.fixed_arms:
            raise InputError(
                f"{model} learns about each arm by itself, but this problem has new arms in every "
                "round; use weights that all arms share."
            )


class Arms(NamedTuple):
    """What one round offers.

    Attributes:
        features: (arms, features) The arm's features, the user's context, or both.
        available: (arms,) Whether each arm may be played.
    """

    features: Array
    available: Array


class Timing(NamedTuple):
    """(rows,) When each row's visits were, and when it became known. NaN where that is not known.

    A row that is `late` has no trials: its reward belongs to visits that were reported before.
    """

    visited: Array
    known: Array
    late: Array


class Feedback(eqx.Module):
    """Rows of results: one click and an hour's counts take the same form.

    Attributes:
        arm: (rows,) The arm played.
        features: (rows, features) Its features at the time.
        rewards: (rows,) The total reward of the row's trials: for clicks, the successes.
        trials: (rows,) How often it was played. A row with no trials is padding.
        single: No row holds more than one trial, which allows cheaper arithmetic.
        scatter: (rows,) The squared distances of the row's rewards from their own mean, summed.
            Negative where it is not known, and None if it is known for no row.
        orders: (rows,) How many of the row's trials paid anything, for a sampler that
            `counts_orders`.
        timing: For a sampler that `takes_times`.
    """

    arm: Array
    features: Array
    rewards: Array
    trials: Array
    single: bool = eqx.field(static=True, default=False)
    scatter: Array | None = None
    orders: Array | None = None
    timing: Timing | None = None

    def cleaned(self) -> Self:
        """The same rows with padding set to zero, since zero times a NaN is still NaN."""
        real = self.trials > 0
        return jax.tree.map(lambda part: jnp.where(real, part.T, 0).T, self)

    def late(self) -> Array:
        """(rows,) Which are late rewards for earlier visits, and so are no padding."""
        return jnp.zeros(len(self.trials), bool) if self.timing is None else self.timing.late

    def spread(self) -> tuple[Array, Array]:
        """Each row's known scatter, and how many independent observations of the noise it gives."""
        real = (self.trials > 0).astype(self.rewards.dtype)
        if self.scatter is None:
            return 0 * real, real
        return jnp.maximum(self.scatter, 0), jnp.where(self.scatter < 0, real, self.trials)


class Model(eqx.Module):
    """A prior and a likelihood over unconstrained parameters.

    Parameters have the shape (blocks, size). Blocks are independent given any data: there is one
    when all arms share their weights, and one per arm when they do not.
    """

    @property
    def uses_features(self) -> bool:
        """Whether a round's features can change the mean rewards."""
        return True

    @property
    def exportable(self) -> bool:
        """Whether it is a regression whose mean rewards NumPy can work out from `weights`."""
        return False

    @abc.abstractmethod
    def prior_centre(self, spec: Spec) -> Array:
        """Typical parameters before any data. Refuses a problem that the model does not fit."""

    @abc.abstractmethod
    def sample_prior(self, key: Array, spec: Spec) -> Array:
        """One draw of the parameters before any data."""

    @abc.abstractmethod
    def log_prior(self, parameters: Array) -> Array:
        """The prior's log density, up to a constant."""

    @abc.abstractmethod
    def log_likelihood(self, parameters: Array, rows: Feedback) -> Array:
        """Each row's log likelihood, up to a term free of the parameters. Zero for padding."""

    @abc.abstractmethod
    def mean_reward(self, parameters: Array, arms: Arms) -> Array:
        """Each arm's expected reward for one trial."""

    @abc.abstractmethod
    def sample_reward(self, key: Array, parameters: Array, rows: Feedback) -> Array:
        """New total rewards for the rows' arms, features and trials."""

    def sized(self, spec: Spec) -> "Model":
        """The model for this problem. Every command calls it, before any method but this one."""
        return self

    def variables(self, parameters: Array, spec: Spec) -> dict[str, Array]:
        """The parameters by name and in their own units, for reports and for ArviZ."""
        return {"parameters": parameters.ravel()}

    @property
    def dimensions(self) -> Mapping[str, tuple[str, ...]]:
        """The names of those variables' axes, where they have any."""
        return {}

    def reward_variance(self, means: np.ndarray) -> np.ndarray | None:
        """The variance of one trial's reward at these means, if the means fix it."""
        return None

    def prior_conflict(self, parameters: np.ndarray) -> str | None:
        """How these fitted parameters contradict the prior, if they do."""
        return None

    def weights(self, parameters: Array, features: int) -> Array:
        """(1 or arms, any) The regression's weights, if it is `exportable`."""
        return parameters

    def exported(self, mean: np.ndarray, root: np.ndarray, drawn: bool = False) -> Belief:
        """If it is `exportable`, the belief that its weights are `mean + noise @ root`."""
        raise NotImplementedError

    def prior_curvature(self, parameters: Array) -> tuple[Array, Array]:
        """The log prior's gradient (blocks, size) and negative Hessian (blocks, size, size)."""
        hessian = jax.hessian(self.log_prior)(parameters)
        return jax.grad(self.log_prior)(parameters), -jnp.einsum("bibj->bij", hessian)

    def curvature(self, parameters: Array, rows: Feedback) -> tuple[Array, Array]:
        """The same for the rows' summed log likelihood."""

        def total(at: Array) -> Array:
            return self.log_likelihood(at, rows).sum()

        return jax.grad(total)(parameters), -jnp.einsum("bibj->bij", jax.hessian(total)(parameters))


def parts_of(component: object, kind: type) -> list[Any]:
    """The parts of an agent or a sampler that are of this class."""
    parts = jax.tree.leaves(component, is_leaf=lambda part: isinstance(part, kind))
    return [part for part in parts if isinstance(part, kind)]


def is_current(part: object, method: str, *described: str) -> bool:
    """Whether `method` was defined no earlier in the class hierarchy than all of `described`.

    If a subclass overrides `draw` alone, its parent's `closed_form` no longer describes it.
    """
    latest = next(kind for kind in type(part).__mro__ if {method, *described} & {*vars(kind)})
    return method in vars(latest)


def same_as(path: str) -> Any:
    """A property that reads one of the component's parts, as in `same_as("sampler.steps")`."""
    return property(operator.attrgetter(path), doc="")


def with_sized_models(component: T, spec: Spec) -> T:
    """An agent or a sampler, with each of its models sized for the problem.

    A sampler that has a method `sized`, as models do, sizes itself.
    """

    def is_sizable(part: object) -> bool:
        return hasattr(part, "sized")

    parts, structure = jax.tree.flatten(component, is_leaf=is_sizable)
    sized = [part.sized(spec) if is_sizable(part) else part for part in parts]
    unchanged = all(map(operator.is_, parts, sized))
    return component if unchanged else jax.tree.unflatten(structure, sized)


def widest_outcome(model: Model, spec: Spec, stated: str | None = None) -> Spec:
    """The spec for the stated kind of reward, or else for the widest that the model takes."""
    known = {str(kind): kind for kind in OUTCOMES}
    *wider, last = [look_up("outcome", stated, known)] if stated else WIDEST_FIRST
    for kind in wider:
        with contextlib.suppress(WrongOutcome):
            return widest_outcome(model, spec, kind)
    eqx.filter_eval_shape(model.prior_centre, spec := dataclasses.replace(spec, outcome=last))
    return spec


def uncrossed(features: Array, context: int) -> Array:
    """(rows, any) The arm's numbers and then the user's, without their products or ones."""
    if not context:
        return features
    products = features.reshape(len(features), -1, context)
    return jnp.hstack([products[:, :-1, -1], products[:, -1, :-1]])


def recrossed(raw: Array, context: int) -> Array:
    """The inverse of `uncrossed`. With no context, the features and an intercept."""
    sides = jnp.split(raw, [raw.shape[1] - max(context - 1, 0)], axis=1)
    return crossed(*(jnp.pad(side, [(0, 0), (0, 1)], constant_values=1) for side in sides))


def uncrossed_size(spec: Spec) -> int:
    """How many numbers `uncrossed` gives."""
    return spec.features // spec.context + spec.context - 2 if spec.context else spec.features
