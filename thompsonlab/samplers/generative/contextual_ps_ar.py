"""PS-AR with users' contexts: impute the table of outcomes, fit a policy to it, and act on that."""

from typing import NamedTuple

import equinox as eqx
import jax
import jax.numpy as jnp
from jax import Array

from thompsonlab.errors import InputError, require_range
from thompsonlab.models.base import Arms, Feedback, Spec
from thompsonlab.models.regression.gaussian_prior import GaussianPrior
from thompsonlab.models.regression.glm import GLM
from thompsonlab.models.sequence.base import attributes_of
from thompsonlab.models.sequence.contextual import ContextualNN, Ridge
from thompsonlab.samplers.base import Sampler
from thompsonlab.samplers.newton import Expansion, expand_likelihood, newton

MOST_USERS = 100_000
POLICY_SD = 10.0  # of a weak prior, which keeps the fit finite when a column is separable


class UserTable(NamedTuple):
    """What is known of the table of outcomes, with a row for each user and a column for each arm.

    Attributes:
        encodings, ridges: Each arm's attributes and outcomes, as the model reads them.
        contexts: (users, size) The contexts met so far.
        played, clicks: (users,) The arm that each was shown, or −1 if still to come; its outcome.
        seen: The number of users so far.
    """

    encodings: Array
    ridges: Ridge
    contexts: Array
    played: Array
    clicks: Array
    seen: Array


class ContextualPSAR(Sampler):
    """Generate every arm's missing outcomes for past and future users, and fit a policy to them.

    Future users are drawn from the model's pool. The policy is a logistic regression for each arm,
    and a draw is its prediction for the present user.

    Attributes:
        model: A trained `ContextualNN`.
        users: The rows of the table: by default, the horizon. Once more users than that have come,
            the table keeps the latest, while the model still reads them all.
    """

    model: ContextualNN
    users: int | None = eqx.field(static=True, default=None)

    uses_attributes = True
    quick_draws = 8

    def __check_init__(self) -> None:
        if not isinstance(self.model, ContextualNN):
            raise InputError("Contextual PS-AR needs a ContextualNN; use PSAR for other models.")

    @property
    def needs_horizon(self) -> bool:
        return self.users is None

    def init(self, key: Array, spec: Spec) -> UserTable:
        self.model.check(spec)
        spec.require_single("Contextual PS-AR", "a GLM (laplace-ts)")
        users = spec.horizon if self.users is None else self.users
        require_range("users", users, 1, MOST_USERS)
        encodings = jax.vmap(self.model.encode)(attributes_of(spec))
        ridges = jax.vmap(self.model.blank, axis_size=spec.arms)()
        contexts, nobody = jnp.zeros((users, 1 + spec.features)), jnp.full(users, -1, jnp.int32)
        return UserTable(encodings, ridges, contexts, nobody, jnp.zeros(users), jnp.int32(0))

    def observe(self, state: UserTable, feedback: Feedback) -> UserTable:
        def read(table: UserTable, row: Feedback) -> tuple[UserTable, None]:
            context, place = self.model.standardised(row.features), table.seen % len(table.played)
            ridge = jax.tree.map(lambda part: part[row.arm], table.ridges)
            ridge = ridge.added(context, row.rewards)
            ridges = jax.tree.map(
                lambda every, own: every.at[row.arm].set(own), table.ridges, ridge
            )
            written = table._replace(
                ridges=ridges,
                contexts=table.contexts.at[place].set(context),
                played=table.played.at[place].set(row.arm.astype(jnp.int32)),
                clicks=table.clicks.at[place].set(row.rewards),
                seen=table.seen + 1,
            )
            return jax.lax.cond(row.trials > 0, lambda: written, lambda: table), None

        return jax.lax.scan(read, state, feedback.cleaned())[0]

    def impute(self, key: Array, state: UserTable) -> tuple[Array, Array]:
        """Every user's context (users, size), and the completed table (arms, users)."""
        user_key, click_key = jax.random.split(key)
        drawn = jax.random.choice(user_key, self.model.pool.value, state.played.shape)
        future = jax.vmap(self.model.standardised)(drawn)
        contexts = jnp.where(state.played[:, None] < 0, future, state.contexts)

        def column(arm: Array, encoding: Array, ridge: Ridge, noise: Array) -> Array:
            def fill(ridge: Ridge, user: tuple[Array, ...]) -> tuple[Ridge, Array]:
                context, known, click, noise = user
                generated = noise < self.model.logit(encoding, ridge, context)
                # The ridge regression holds the known outcomes already; a context of 0 skips them.
                return ridge.added(context * ~known, generated), jnp.where(known, click, generated)

            users = contexts, state.played == arm, state.clicks, noise
            return jax.lax.scan(fill, ridge, users)[1]

        arms = jnp.arange(len(state.encodings))
        noise = jax.random.logistic(click_key, (len(arms), len(contexts)))
        return contexts, jax.vmap(column)(arms, state.encodings, state.ridges, noise)

    def draw(self, key: Array, state: UserTable, arms: Arms) -> Array:
        weights = jax.vmap(fit_policy, (None, 0))(*self.impute(key, state))
        return jax.nn.sigmoid((weights * jax.vmap(self.model.standardised)(arms.features)).sum(1))

    def draws(self, key: Array, state: UserTable, arms: Arms, count: int) -> Array:
        return jax.lax.map(lambda key: self.draw(key, state, arms), jax.random.split(key, count))

    def estimate(self, state: UserTable, arms: Arms) -> Array:
        contexts = jax.vmap(self.model.standardised)(arms.features)
        return jax.nn.sigmoid(jax.vmap(self.model.logit)(state.encodings, state.ridges, contexts))

    def predicted_draw(self, state: UserTable, arms: Arms) -> Array:
        return self.estimate(state, arms)


def fit_policy(contexts: Array, clicks: Array) -> Array:
    """The weights of one arm's logistic regression on its completed column."""
    policy, ones = GLM(prior=GaussianPrior(sd=POLICY_SD)), jnp.ones(len(clicks))
    rows = Feedback(0 * ones, contexts, clicks, ones, single=True)

    def expand(at: Array) -> Expansion:
        prior = policy.log_prior(at), *policy.prior_curvature(at)
        return jax.tree.map(jnp.add, expand_likelihood(policy, at, rows), prior)

    return newton(expand, jnp.zeros((1, contexts.shape[1]))).mode[0]
