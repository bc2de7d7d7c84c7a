"""A lower bound on Bayesian regret, from Weber's (1992) proof of Gittins's theorem.

Charge each arm, for every trial, the lowest value that its index has had. No way to play an arm
earns more than those charges on average, so no agent earns more than the highest of all arms'
charges. It is far tighter than the backtest's V-Zero, and costs a backward induction an arm.
"""

import math

import jax
import jax.numpy as jnp
import numpy as np
import scipy

PRICES = 32  # the points of the integral over prices


def charge_floor(prior, rounds, trials, low, high):
    """The bound for independent arms with this `BetaMixture`.

    It holds for any prices `low` and `high`, and is tightest if the best arm's charges lie between.
    """
    log_weights, alpha, beta = prior = [np.asarray(part, float) for part in prior]
    horizon, step = rounds * trials, (high - low) / PRICES
    prices = np.append(low + step * (np.arange(PRICES) + 0.5), high)
    most = min(horizon + 1, math.ceil(1.2 * high * horizon) + trials)  # more, and an arm is kept
    profits, dropped = _alone(_evidence(prior, rounds, trials, most), prices)
    # At a price, the charges above it last as long as all arms are kept, or until the horizon.
    total = np.asarray(dropped[0, :-1], float)
    for arm in np.asarray(dropped[1:, :-1], float):
        total = scipy.signal.fftconvolve(total, arm, axes=1)[:, :rounds]
    lasting = rounds - total @ (rounds - np.arange(rounds))
    charges = horizon * low + trials * step * lasting.sum() + float(profits[:, -1].sum())
    rates = np.linspace(0, 1, 4001) ** 3
    below = np.exp(log_weights) * scipy.special.betainc(alpha, beta, rates[:, None, None])
    return horizon * scipy.integrate.trapezoid(1 - below.sum(2).prod(1), rates) - charges


def _evidence(prior, rounds, trials, most):
    """(rounds + 1, arms, clicks so far) The log probability of one sequence with those clicks."""
    shown, clicks = trials * np.arange(rounds + 1)[:, None], np.arange(most + 2 * trials)
    misses, counts = (shown - clicks).clip(0), np.arange(rounds * trials + len(clicks))

    def rising(shapes):
        return (
            scipy.special.gammaln(shapes[:, None] + counts) - scipy.special.gammaln(shapes)[:, None]
        )

    arms = []
    for weights, alpha, beta in zip(*prior, strict=True):
        terms = rising(alpha)[:, None, clicks] + rising(beta)[:, misses]
        terms += weights[:, None, None] - rising(alpha + beta)[:, clicks + misses]
        arms.append(np.logaddexp.reduce(terms))
    return np.stack(arms, 1), np.log(scipy.special.comb(trials, np.arange(trials + 1)))


def _alone(tables, prices):
    """Each arm's profit at each price, if it may be dropped, and the chance of that by round."""
    with jax.enable_x64():
        return jax.device_get(_induction(*tables, prices))


@jax.jit
def _induction(evidence, log_orders, prices):
    rounds, trials = len(evidence) - 1, len(log_orders) - 1
    arms, most = evidence.shape[1], evidence.shape[2] - 2 * trials
    outcomes, prices = np.arange(trials + 1), prices.astype("float32")[:, None]

    def next_clicks(after):
        """(outcomes, arms, 1, clicks so far) The distribution of one round's clicks."""
        logs = jnp.stack([after[:, o : o + most + trials] + log_orders[o] for o in outcomes])
        return jax.nn.softmax((logs - logs.max(0)).astype("float32"), 0)[:, :, None]

    chances = jax.lax.map(next_clicks, evidence[1:])

    def backward(later, given):
        chance, left = given
        now = sum(o * chance[o] for o in range(trials + 1)) - trials * prices
        keep = now[..., :most] + sum(
            chance[o, ..., :most] * later[..., o : o + most] for o in outcomes
        )
        return jnp.concatenate([keep, left * now[..., most:]], -1).clip(0), keep > 0

    def forward(mass, given):
        chance, keep = given
        moved = (mass * keep * chance[o, ..., :most] for o in outcomes)
        padded = (
            jnp.pad(part, [(0, 0), (0, 0), (o, 0)])[..., :most] for o, part in enumerate(moved)
        )
        return sum(padded), (mass * ~keep).sum(-1)

    nothing = jnp.zeros((arms, len(prices), most + trials), "float32")
    left = jnp.arange(rounds, 0, -1, dtype="float32")
    profits, kept = jax.lax.scan(backward, nothing, (chances, left), reverse=True)
    _, dropped = jax.lax.scan(forward, nothing[..., :most].at[..., 0].set(1), (chances, kept))
    return profits[..., 0], jnp.moveaxis(dropped, 0, -1)
