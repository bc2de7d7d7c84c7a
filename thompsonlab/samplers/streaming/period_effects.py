"""Arms compared within periods, whose rewards may come late.

An arm's mean in a period is link⁻¹(level + arm's effect + period's effect), times the share of the
period's conversions that have come so far. Both effects have weak normal priors.
"""

import dataclasses
from typing import NamedTuple

import equinox as eqx
import jax
import jax.numpy as jnp
from jax import Array

from thompsonlab.errors import require_range
from thompsonlab.models.base import Arms, Feedback, Spec
from thompsonlab.models.elementwise import largest_in_batch, ratio
from thompsonlab.models.outcomes import Outcome
from thompsonlab.models.rates.delay import Delays
from thompsonlab.models.rates.periods import Periods
from thompsonlab.models.regression.autoscaling import PRIOR_SD, UNKNOWN_SPREAD, QuasiFamily, Scales
from thompsonlab.models.regression.moments import RunningMoments
from thompsonlab.samplers.base import Info, Sampler
from thompsonlab.samplers.gaussian import colour, covariance_root, factorise, whiten

MOST_ARMS = 200
MOST_STEPS, SETTLED = 50, 1e-3
FEW_ROWS = 8  # the noise's variance is inflated by 1 + FEW_ROWS / (1 + degrees of freedom)
STRAY, FEWEST_EVENTS = 2.5, 50  # a Brownian bridge passes 2.5 once in 100,000 times
CHANGING = "arms whose rank has changed over time, which calls for a half_life"
UNVISITED = "late rewards beyond the visits of their time, which were left out"


class PeriodState(eqx.Module):
    """The counts by period, and the effects fitted to them.

    Attributes:
        observations: (arms,) The number of independent observations of each arm's noise.
        arms, periods: The fitted effects, in prior sds of a period's effect.
        unvisited, changing: The counts that `diagnostics` reports.
    """

    table: Periods
    delays: Delays
    rewards: RunningMoments
    observations: Array
    arms: Array
    periods: Array
    unvisited: Array
    changing: Array
    outcome: Outcome = eqx.field(static=True)


class _Fit(NamedTuple):
    """The data and priors of a fit. Effects are in `unit`s, in which a period's has an sd of 1."""

    quasi: QuasiFamily
    table: Periods
    level: Array
    unit: Array
    arm_sd: Array
    dispersions: Array
    maturity: Array
    delay_variance: Array

    @classmethod
    def of(cls, state: PeriodState) -> "_Fit":
        quasi = QuasiFamily.of(state.outcome)
        scales = Scales.of(quasi, RunningMoments.none(0), state.rewards)
        unit = scales.effect_sd / PRIOR_SD
        noise = (
            jnp.ones_like(state.observations) if state.outcome == "binary" else _noise(quasi, state)
        )
        late = state.delays.maturity(state.table)
        return cls(quasi, state.table, scales.level, unit, scales.level_sd / unit, noise, *late)

    def means(self, arms: Array, periods: Array) -> Array:
        """(periods, arms) Once all conversions have come."""
        return self.quasi.family.mean(self.level + self.unit * (arms + periods[:, None]))

    def slopes(self, arms: Array, periods: Array) -> tuple[Array, Array]:
        """(periods, arms) Each cell's score and Fisher information."""
        means = self.means(arms, periods)
        maturity = self.maturity[:, None]
        trials = self.table.trials
        slope = self.unit * maturity * self.quasi.variance(means)  # the links are canonical
        weight = slope / (self.dispersions * self.quasi.variance(maturity * means))
        residuals = jnp.where(trials > 0, self.table.totals - trials * maturity * means, 0)
        return weight * residuals, weight * slope * trials

    def factor(self, information: Array) -> tuple[Array, Array]:
        """Each period's precision, and the factor of the arms' marginal precision."""
        own = 1 + information.sum(1)
        shared = information.T @ (information / own[:, None])
        shared -= jnp.diag(jnp.diag(shared))
        # The diagonal is built from positive terms, as a difference would lose the prior.
        diagonal = shared.sum(1) + information.T @ (1 / own) + self.arm_sd**-2
        return own, factorise(jnp.diag(diagonal) - shared)

    def step(self, arms: Array, periods: Array) -> tuple[Array, Array, Array]:
        """Fisher scoring: the new effects, and how far they moved."""
        score, information = self.slopes(arms, periods)
        (own, factor), by_period = self.factor(information), score.sum(1) - periods
        gradient = score.sum(0) - arms / self.arm_sd**2 - information.T @ (by_period / own)
        move = colour(factor, whiten(factor, gradient))
        shift = (by_period - information @ move) / own
        size = jnp.abs(jnp.hstack([move, shift])).max()
        share = 1 if self.quasi.linear else 1 / jnp.maximum(size, 1)
        return arms + share * move, periods + share * shift, size

    def changing(self, arms: Array, periods: Array) -> Array:
        """How many arms fail a CUSUM test: their residuals change sign from early to late."""
        score, information = self.slopes(arms, periods)
        total = information.sum(0)
        bridge = score.cumsum(0) - ratio(information.cumsum(0), total) * score.sum(0)
        strays = (bridge**2).max(0) > STRAY**2 * total
        return (strays & (total > FEWEST_EVENTS)).sum(dtype=jnp.int32)

    def weights(self) -> Array:
        """(periods,) Each one's share of the traffic that has had time to convert."""
        traffic = self.maturity * self.table.trials.sum(1)
        return ratio(traffic, traffic.sum()).at[0].add(traffic.sum() <= 0)


class PeriodEffects(Sampler):
    """Each period has a level that all arms share, and a visit may convert after it is reported.

    A draw is the mean that each arm would have had on all the traffic so far, once all conversions
    have come. It is a Laplace approximation on a quasi-likelihood, in any unit of reward or time.
    In a simulation or a replay each update opens a period. A live agent needs times for that.

    Attributes:
        periods: How many it tells apart. With 1, a conversion that is still to come counts as none.
            A live agent with `exposure`, as by default, finds periods and delays for it.

    Examples:
        >>> agent = tl.live(["a", "b"], tl.Thompson(tl.PeriodEffects()), outcome="binary")
        >>> agent.record(["a", "b"], [90, 10], trials=[9000, 1000], time=1)
        >>> agent.record(["a", "b"], [50, 450], trials=[1000, 9000], time=2)
        >>> agent.beliefs()["mean"].round(2).tolist()
        [0.03, 0.03]
    """

    periods: int = eqx.field(static=True, default=64)

    uses_features = False
    double_precision = True
    learns_noise = True
    takes_times = True

    def __check_init__(self) -> None:
        require_range("periods", self.periods, 1, 1024)

    def init(self, key: Array, spec: Spec) -> PeriodState:
        spec.require_fixed_arms("A model of periods")
        require_range("The number of arms in a model of periods", spec.arms, 1, 10 * MOST_ARMS)
        table, zeros = Periods.none(self.periods, spec.arms), jnp.zeros(spec.arms)
        rewards, periods = RunningMoments.none(spec.arms), table.conversions
        effects = zeros, periods, jnp.int32(0), jnp.int32(0)
        return PeriodState(table, Delays.none(), rewards, zeros, *effects, spec.outcome)

    def observe(self, state: PeriodState, feedback: Feedback) -> PeriodState:
        state = _counted(state, feedback)
        fit = _Fit.of(state)

        def going(at: tuple[Array, ...]) -> Array:
            return (at[0] < MOST_STEPS) & largest_in_batch(at[3] > SETTLED)

        start = jnp.int32(0), state.arms, state.periods, jnp.ones((), state.arms.dtype)
        _, arms, periods, _ = jax.lax.while_loop(
            going, lambda at: (at[0] + 1, *fit.step(at[1], at[2])), start
        )
        changing = fit.changing(arms, periods)
        return dataclasses.replace(state, arms=arms, periods=periods, changing=changing)

    def draw(self, key: Array, state: PeriodState, arms: Arms) -> Array:
        return self.draws(key, state, arms, 1)[0]

    def draws(self, key: Array, state: PeriodState, arms: Arms, count: int) -> Array:
        fit = _Fit.of(state)
        information, weights = fit.slopes(state.arms, state.periods)[1], fit.weights()
        own, factor = fit.factor(information)
        noise = jax.random.normal(key, (count, 1 + len(state.arms)), own.dtype)
        effects = noise[:, 1:] @ covariance_root(factor).T
        delayed = fit.delay_variance * ((fit.level / fit.unit) ** 2 if fit.quasi.linear else 1)
        level = noise[:, 0] * jnp.sqrt(weights**2 @ (1 / own) + delayed)
        level -= effects @ (information.T @ (weights / own))
        centre = fit.quasi.link(self.estimate(state, arms))
        return fit.quasi.family.mean(centre + fit.unit * (effects + level[:, None]))

    def estimate(self, state: PeriodState, arms: Arms) -> Array:
        fit = _Fit.of(state)
        means = fit.weights() @ fit.means(state.arms, state.periods)
        bounded = state.outcome in ("binary", "unit")
        return jnp.minimum(means, 1 - jnp.finfo(means.dtype).eps) if bounded else means

    def diagnostics(self, state: PeriodState) -> Info:
        return {CHANGING: state.changing, UNVISITED: state.unvisited}

    def stayed_finite(self, before: PeriodState, after: PeriodState, feedback: Feedback) -> Array:
        # The table is no guide, as unused periods begin at infinity.
        arms = Arms(jnp.zeros((len(after.arms), 0)), jnp.ones(len(after.arms), bool))
        return jnp.isfinite(self.estimate(after, arms)).all()


def _counted(state: PeriodState, feedback: Feedback) -> PeriodState:
    """The state with these rows in its table and its moments."""
    late, rows = feedback.late(), feedback.cleaned()
    real, arm = rows.trials > 0, jnp.where(late, feedback.arm, rows.arm).astype(int)
    arrived = jnp.where(late, feedback.rewards, 0)
    table, delays, visited = _timed(state.table, state.delays, feedback, real | late)
    paid = rows.rewards + arrived
    paid = paid if state.outcome in ("binary", "count") else (paid != 0) * rows.trials.clip(1)

    def visit(carried: tuple[Periods, Array]) -> tuple[Periods, Array]:
        table, left = carried
        row = left.argmax()
        own = (part[row] for part in (visited, arm, rows.trials, rows.rewards, paid))
        return table.visited(*own), left.at[row].set(False)

    table = jax.lax.while_loop(lambda carried: carried[1].any(), visit, (table, real))[0]
    table = table.adding(table.place(visited), arm, 0 * arrived, arrived, late * paid)
    bounded = state.outcome in ("binary", "unit")
    totals, trials = table.totals, table.trials
    totals = jnp.minimum(totals, trials) if bounded else totals * (trials > 0)
    beyond = (jnp.abs(totals - table.totals) > 1e-3).sum(dtype=jnp.int32)
    waited = jnp.where(late & jnp.isfinite(delays.now), paid * (delays.now - visited), 0).sum()
    scatter, observed = rows.spread()
    rewards = state.rewards.adding(arm, ratio(rows.rewards, rows.trials), rows.trials, scatter)
    return dataclasses.replace(
        state,
        table=table._replace(totals=totals),
        unvisited=state.unvisited + beyond,
        delays=delays._replace(total=delays.total + waited),
        rewards=_with_late(rewards, arm, arrived),
        observations=state.observations.at[arm].add(observed),
    )


def _with_late(rewards: RunningMoments, arm: Array, arrived: Array) -> RunningMoments:
    """The moments with these rewards in place of zeros.

    If one value has replaced all of an arm's zeros, its range shrinks to that value. Otherwise its
    rewards would count as varied, with a variance of 0 as their scale.
    """
    after = rewards.raised(arm, arrived)
    rounding = 100 * jnp.finfo(after.mean.dtype).eps * after.weight * after.mean**2
    constant = (after.mean != rewards.mean) & (after.squares <= rounding)
    low, high = (jnp.where(constant, after.mean, end) for end in (after.low, after.high))
    return after._replace(squares=jnp.where(constant, 0, after.squares), low=low, high=high)


def _timed(
    table: Periods, delays: Delays, feedback: Feedback, used: Array
) -> tuple[Periods, Delays, Array]:
    """The table and the clock as these rows find them, and the times of their visits.

    With no timing, updates are numbered. Rows whose times are unknown share one period, which lies
    in the far past once a time is given.
    """
    unknown, opened = jnp.full(len(used), jnp.nan), table.first < jnp.inf
    visited, known = (unknown, unknown) if feedback.timing is None else feedback.timing[:2]
    now = jnp.where(used & ~jnp.isnan(known), known, -jnp.inf).max()
    past = opened & jnp.isfinite(now) & ~jnp.isfinite(delays.now)
    first, last = (jnp.where(past, -jnp.inf, part) for part in table[:2])
    delays = delays.at(now)
    number = 1 + jnp.where(opened, table.last, 0).max() if feedback.timing is None else 0
    usual = jnp.where(jnp.isfinite(delays.now), delays.now, number)
    visited = jnp.where(used & ~jnp.isnan(visited), visited, usual)
    return table._replace(first=first, last=last), delays, visited


def _noise(quasi: QuasiFamily, state: PeriodState) -> Array:
    """(arms,) Dispersions. None is under that of all arms, as a large reward may yet be due."""
    rewards, whole = state.rewards, state.rewards.pooled()
    free, usual = jnp.maximum(state.observations - 1, 0), quasi.variance(whole.mean)
    sizes = free * quasi.variance(rewards.mean)
    guess = ratio(whole.squares, state.observations.sum() - 1)
    pooled = (rewards.squares.sum() + guess) / (sizes.sum() + usual)
    pooled = jnp.maximum(pooled, 1e-5 * guess / usual) * (1 + FEW_ROWS / (1 + free.sum()))
    unknown = UNKNOWN_SPREAD**2 if quasi.linear else 1
    return jnp.where(guess > 0, jnp.maximum(ratio(rewards.squares, sizes), pooled), unknown)
