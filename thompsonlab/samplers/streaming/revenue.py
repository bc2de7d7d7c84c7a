"""Revenue as a conversion times a skewed order value."""

import dataclasses
from typing import NamedTuple

import equinox as eqx
import jax
import jax.numpy as jnp
from jax import Array

from thompsonlab.errors import InputError
from thompsonlab.models.base import Arms, Feedback, Spec
from thompsonlab.models.elementwise import ratio
from thompsonlab.models.regression.moments import RunningMoments
from thompsonlab.models.variates import log_gamma
from thompsonlab.samplers.base import Info, Sampler
from thompsonlab.samplers.streaming.period_effects import PeriodEffects, PeriodState

ORDER_VARIANCE, ORDER_ROWS = 2.0, 6  # a prior on an order's squared coefficient of variation
LEAST_GAP = 0.15  # the sd of the arms' log order values, unless the data show more
NEGATIVE = "rewards below 0, which count as no order"


class RevenueState(NamedTuple):
    """The model of the order rates, and the moments of each arm's order values.

    Attributes:
        observations: (arms,) The number of independent observations of an order's value.
        negative: How many rewards were below 0.
    """

    rates: PeriodState
    values: RunningMoments
    observations: Array
    negative: Array


class Revenue(Sampler):
    """A rate of orders, from `PeriodEffects`, times a mean order value that the arms partly share.

    Orders are taken for Gamma, with a spread that all arms share. It is an approximation: that
    spread, and how far the arms' order values differ, are matched to moments.

    Examples:
        >>> agent = tl.live(["a", "b"], tl.Thompson(tl.Revenue()), outcome="real", seed=0)
        >>> agent.record(["a", "b"], [15_000, 30_000], trials=10_000, orders=[300, 600])
        >>> agent.beliefs()["mean"].round(1).tolist()
        [1.5, 3.0]
    """

    rates: PeriodEffects = eqx.field(default_factory=PeriodEffects)

    uses_features = False
    double_precision = True
    learns_noise = True
    takes_times = True
    counts_orders = True

    def init(self, key: Array, spec: Spec) -> RevenueState:
        rates = self.rates.init(key, dataclasses.replace(spec, outcome="binary"))
        if spec.outcome == "binary":
            raise InputError("Revenue needs each order's own reward; for clicks use period-ts.")
        values = RunningMoments.none(spec.arms)
        return RevenueState(rates, values, jnp.zeros(spec.arms), jnp.int32(0))

    def observe(self, state: RevenueState, feedback: Feedback) -> RevenueState:
        used = (feedback.trials > 0) | feedback.late()
        arm, totals = jnp.where(used, feedback.arm, 0), jnp.where(used, feedback.rewards, 0)
        # A total with no count of orders is one order, which is right for a single trial.
        orders = 1 if feedback.orders is None else jnp.maximum(feedback.orders, 1)
        orders = jnp.where(totals > 0, orders, 0).astype(totals.dtype)
        scatter, observed = feedback.cleaned().spread()
        known = (observed > 1) & (orders > 1)
        between = totals**2 * (ratio(1, orders) - ratio(1, feedback.trials))
        within = jnp.where(known, jnp.maximum(scatter - between, 0), 0)
        clicks = dataclasses.replace(feedback, rewards=orders, scatter=None)
        return RevenueState(
            self.rates.observe(state.rates, clicks),
            state.values.adding(arm, ratio(totals, orders), orders, within),
            state.observations.at[arm].add(jnp.where(known, orders, orders > 0)),
            state.negative + (totals < 0).sum(dtype=jnp.int32),
        )

    def draw(self, key: Array, state: RevenueState, arms: Arms) -> Array:
        return self.draws(key, state, arms, 1)[0]

    def draws(self, key: Array, state: RevenueState, arms: Arms, count: int) -> Array:
        rate_key, value_key, level_key = jax.random.split(key, 3)
        shape, mean, shared = _order_values(state)
        logs = jnp.log(shape) - log_gamma(value_key, jnp.tile(shape, (count, 1)))
        logs += shared * jax.random.normal(level_key, (count, 1))
        return self.rates.draws(rate_key, state.rates, arms, count) * mean * jnp.exp(logs)

    def estimate(self, state: RevenueState, arms: Arms) -> Array:
        return self.rates.estimate(state.rates, arms) * _order_values(state)[1]

    def diagnostics(self, state: RevenueState) -> Info:
        return self.rates.diagnostics(state.rates) | {NEGATIVE: state.negative}

    def stayed_finite(self, before: RevenueState, after: RevenueState, feedback: Feedback) -> Array:
        rates = self.rates.stayed_finite(before.rates, after.rates, feedback)
        return rates & jnp.isfinite(_order_values(after)[1]).all()


def _order_values(state: RevenueState) -> tuple[Array, Array, Array]:
    """The inverse-Gamma shape and centre of each arm's mean order, and its shared part's sd."""
    orders, means = state.values.weight, state.values.mean
    level = jnp.where(orders.sum() > 0, state.values.pooled().mean, 1)
    squares, free = (
        ratio(state.values.squares, means**2).sum(),
        (state.observations - 1).clip(0).sum(),
    )
    variance = jnp.maximum((squares + ORDER_ROWS * ORDER_VARIANCE) / (free + ORDER_ROWS), 1e-4)
    weight = orders / variance
    gaps = jnp.log(jnp.where(orders > 0, means / level, 1))
    reliability = weight / (weight + 10)
    between = ratio((reliability * (gaps**2 - ratio(1, weight))).sum(), reliability.sum())
    prior_shape = 1 / jnp.clip(between, LEAST_GAP**2, 0.5)
    shape = prior_shape + weight
    centre = (prior_shape * level + weight * means) / shape
    return shape, centre, prior_shape / shape / jnp.sqrt(1 + weight.sum())
