"""A regression that fits a scenario, as a built-in model and as a NumPyro program.

A stated model sees raw numbers, so its prior is in the units of the features and the rewards.
"""

import functools

import jax
import jax.numpy as jnp
import numpy as np
import numpyro
import numpyro.distributions as dist
import pandas as pd

import thompsonlab as tl

VALUES = 0.0, 1.0, 2.0  # what the categories pay
NOISE = {"unit": 0.1, "real": 500.0}
PRIOR_SD = {"binary": 3.0, "count": 3.0, "category": 3.0, "unit": 1.0, "real": 2e4}


def design(table):
    """A table's numbers, an indicator for each category, and a 1, as a live agent has them."""
    numbers = pd.get_dummies(table, dtype=float) if len(table.columns) else table
    return numbers.assign(intercept=1.0)


def designs(s):
    """The arms' side of the features, and the users'."""
    arms = s.arms if isinstance(s.arms, pd.DataFrame) else pd.DataFrame(index=s.arms)
    return design(arms), design(s.users)


def _shape(s):
    """The kind of reward, each weight's prior sd, and whether each arm has its own weights."""
    arms, users = designs(s)
    outcome = s.options.get("outcome", "binary")
    return outcome, PRIOR_SD[outcome] / np.kron(arms.max(), users.max()), arms.shape[1] == 1


def regression(s):
    outcome, sds, per_arm = _shape(s)
    families = {"binary": tl.Bernoulli(), "count": tl.Poisson(), "category": tl.Categorical(VALUES)}
    family = tl.Gaussian(NOISE[outcome]) if outcome in NOISE else families[outcome]
    return tl.GLM(family, tl.GaussianPrior(sd=sds), per_arm=per_arm)


def program(s):
    return functools.partial(_program, *_shape(s))


def _program(outcome, sds, per_arm, arm, features, reward, arms):
    prior = dist.Normal(0, 1).expand([arms if per_arm else 1, len(sds)]).to_event()
    score = (numpyro.sample("weights", prior)[arm * per_arm] * sds * features).sum(1)
    if outcome == "category":
        logits = score[:, None] * jnp.array([-1, 0, 1])
        numpyro.deterministic("mean", jax.nn.softmax(logits) @ jnp.array(VALUES))
        likelihood, reward = dist.Categorical(logits=logits), _whole(reward)
    elif outcome in NOISE:
        likelihood = dist.Normal(score, NOISE[outcome])
    else:
        count = outcome == "count"
        likelihood = dist.Poisson(jnp.exp(score)) if count else dist.Bernoulli(logits=score)
    numpyro.sample("reward", likelihood, obs=reward)


def _whole(reward):
    return None if reward is None else reward.astype(int)
