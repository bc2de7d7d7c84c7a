"""Variants of a checkout page, of which few visitors buy."""

import equinox as eqx
import jax
import jax.numpy as jnp
from jax import Array

from thompsonlab.environments.base import Environment, Round, all_available
from thompsonlab.models.base import Spec
from thompsonlab.models.variates import binomial

RATE, RATE_SD = 0.03, 0.15
ORDER, ORDER_SD, ORDER_SIZE_SD = 60.0, 0.1, 1.0  # log sds: between arms, and between orders


class Checkout(Environment):
    """About 3% of visitors buy. With `revenue`, an order is lognormal with a mean of about 60."""

    arms: int = eqx.field(static=True)
    revenue: bool = eqx.field(static=True)

    def init(self, key: Array) -> tuple[Array, Array]:
        rates, orders = jax.random.normal(key, (2, self.arms))
        return RATE * jnp.exp(RATE_SD * rates), ORDER * jnp.exp(ORDER_SD * orders)

    def spec(self, task: tuple[Array, Array], horizon: int) -> Spec:
        outcome = "real" if self.revenue else "binary"
        return self.spec_of(horizon, self.arms, 1, outcome=outcome, context=1)

    def round(self, key: Array, task: tuple[Array, Array]) -> Round:
        (rates, orders), (buy_key, size_key) = task, jax.random.split(key)
        arms = all_available(jnp.ones((self.arms, 1)))
        bought = binomial(buy_key, jnp.asarray(self.trials), rates)
        if not self.revenue:
            return Round(arms, rates, bought)
        noise = jax.random.normal(size_key, rates.shape)
        sizes = jnp.exp(ORDER_SIZE_SD * noise - ORDER_SIZE_SD**2 / 2)
        return Round(arms, rates * orders, bought * orders * sizes)
