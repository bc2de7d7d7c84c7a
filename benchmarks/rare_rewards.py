"""`auto` beside linear Thompson sampling where rewards are rare and large.

    python benchmarks/rare_rewards.py [STUDY ...]

`auto`'s model of real rewards was designed on the wheel and the mushrooms, and not on the others.
"""

import dataclasses
import os
import sys
from pathlib import Path

import jax
import jax.numpy as jnp

import thompsonlab as tl
from thompsonlab.environments.base import OneTask, Round, all_available
from thompsonlab.studies.classes import mushroom, wheel

AGENTS, SEED = ["auto", "linear-ts-unknown-noise"], 64109


class Niches(OneTask):
    """Six arms with noise of sd 0.3. The first pays 3, and the others from 2 to 3.

    Two of those also pay 200 to one user in five, each among a sixth of the users.
    """

    def spec(self, task, horizon):
        return self.spec_of(horizon, 6, 6, outcome="real", context=6)

    def round(self, key, task):
        user_key, noise_key, luck_key = jax.random.split(key, 3)
        user = jax.random.uniform(user_key, (5,))
        usual = jnp.append(3.0, 2 + user)
        niches = jnp.stack([user[0] < 1 / 6, (user[1] > 0.6) & (user[2] < 0.4)])
        chances = jnp.append(jnp.zeros(4), niches / 5)
        paid = usual + 200 * jax.random.bernoulli(luck_key, chances)
        arms = all_available(jnp.tile(jnp.append(user, 1), (6, 1)))
        return Round(arms, usual + 200 * chances, paid + 0.3 * jax.random.normal(noise_key, (6,)))


class Loans(OneTask):
    """Decline for 0, lend a little for 1 or a loss of 6, or lend much for 4 or a loss of 60."""

    def spec(self, task, horizon):
        return self.spec_of(horizon, 3, 9, outcome="real", context=9)

    def round(self, key, task):
        user_key, luck_key = jax.random.split(key)
        x = jax.random.normal(user_key, (8,))
        risk = jax.nn.sigmoid(-3.5 + 1.5 * x[0] + x[1] * x[2] + 2 * (x[3] > 1))
        gains, losses = jnp.array([0.0, 1, 4]), jnp.array([0.0, -6, -60])
        paid = jnp.where(jax.random.bernoulli(luck_key, risk), losses, gains)
        arms = all_available(jnp.tile(jnp.append(x, 1), (3, 1)))
        return Round(arms, gains + risk * (losses - gains), paid)


class Orders(OneTask):
    """Four offers, each of which suits other users. About 3% buy, for a log-normal 80 or so."""

    def spec(self, task, horizon):
        return self.spec_of(horizon, 4, 5, outcome="real", context=5)

    def round(self, key, task):
        user_key, luck_key, value_key = jax.random.split(key, 3)
        x = jax.random.normal(user_key, (4,))
        chances = jax.nn.sigmoid(-4 + jnp.stack([0.5, x[0], x[1] - x[0], jnp.abs(x[2]) - 1]))
        values = 80 * jnp.exp(0.8 * jax.random.normal(value_key, (4,)) - 0.8**2 / 2)
        arms = all_available(jnp.tile(jnp.append(x, 1), (4, 1)))
        return Round(arms, 80 * chances, values * jax.random.bernoulli(luck_key, chances))


class Lotteries(OneTask):
    """A sure 1, or three tickets for 100. Each wins 0.2% of draws, or 6% for a fifth of users."""

    def spec(self, task, horizon):
        return self.spec_of(horizon, 4, 5, outcome="real", context=5)

    def round(self, key, task):
        user_key, luck_key = jax.random.split(key)
        x = jax.random.uniform(user_key, (4,))
        chances = jnp.where(x[:3] > 0.8, 0.06, 0.002)
        paid = 100.0 * jax.random.bernoulli(luck_key, chances)
        arms = all_available(jnp.tile(jnp.append(x, 1), (4, 1)))
        return Round(arms, jnp.append(1.0, 100 * chances), jnp.append(1.0, paid))


def made_up(environment):
    name, about = type(environment).__name__.lower(), environment.__doc__
    shape = {"horizon": 3000, "runs": 16, "checkpoints": ()}
    return dataclasses.replace(wheel(), name=name, about=about, environment=environment, **shape)


def mushrooms():
    return mushroom(Path(os.environ["THOMPSONLAB_DATA"]) / "tables/reported/mushroom.csv.gz")


STUDIES = {
    "wheel": lambda: dataclasses.replace(wheel(), runs=64),
    "mushroom": lambda: dataclasses.replace(mushrooms(), runs=32),
    "niches": lambda: made_up(Niches()),
    "loans": lambda: made_up(Loans()),
    "orders": lambda: made_up(Orders()),
    "lotteries": lambda: made_up(Lotteries()),
}

if __name__ == "__main__":
    for name in sys.argv[1:] or STUDIES:
        print(name, tl.compare(STUDIES[name](), agents=AGENTS, seed=SEED).table(), sep="\n")
