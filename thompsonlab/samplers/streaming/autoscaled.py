"""A regression for raw data: it learns the scale of the features, the rewards and the noise."""

import dataclasses

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from thompsonlab.errors import require_range
from thompsonlab.models.base import Arms, Feedback, Spec, recrossed, uncrossed, uncrossed_size
from thompsonlab.models.elementwise import largest_in_batch, only_if, ratio
from thompsonlab.models.exported import NONE, Export, Regression
from thompsonlab.models.numpy_links import LARGEST_LOG
from thompsonlab.models.outcomes import Outcome
from thompsonlab.models.regression.autoscaling import TOLERANCE, QuasiFamily, Scales
from thompsonlab.models.regression.dispersion import Dispersion
from thompsonlab.models.regression.moments import RunningMoments
from thompsonlab.models.variates import log_gamma, polar_student
from thompsonlab.samplers.approximate.laplace import UNCONVERGED
from thompsonlab.samplers.base import Info, Sampler, Totals, estimates_of_rows, still_finite
from thompsonlab.samplers.gaussian import covariance_root, factorise
from thompsonlab.samplers.streaming.reservoir_fit import BlockFit, Fitter, Normal
from thompsonlab.samplers.streaming.reservoir_laplace import FEWEST_ROWS, MOST_ROWS

MOST_ROUNDS = 8  # of fitting the weights and the noise in turn, in one update
OUTLIER_SHARE = 0.5  # of one more rare large reward, as Jeffreys's prior adds half an event


class AutoscaledState(eqx.Module):
    """Features and real rewards are measured from the first ones seen, to keep their digits.

    Attributes:
        origins, zero: The first value of each raw feature, and the first reward. NaN until then.
        features, rewards: The moments of each raw feature, and of each block's rewards.
        observations: (blocks,) The number of independent observations of each block's noise.
        scales, prior, dispersion: What the fits were made under.
        prior_root: As `BlockFit.root`, for the blocks that have no data.
        context: As in `Spec`.
    """

    fits: BlockFit
    origins: Array
    zero: Array
    features: RunningMoments
    rewards: RunningMoments
    observations: Array
    scales: Scales
    prior: Normal
    prior_root: Array
    dispersion: Dispersion
    outcome: Outcome = eqx.field(static=True)
    context: int = eqx.field(static=True)

    def design(self, raw: Array) -> Array:
        """(rows, parameters) A missing number is put at its origin."""
        gaps = jnp.nan_to_num(raw - self.origins)
        gaps = jnp.where(self.features.varied, gaps, jnp.sign(gaps))  # no scale is known yet
        return recrossed(gaps, self.context)

    def predictor(self, design: Array) -> Array:
        """(arms,) At the mode."""
        modes = jnp.where(self.observations[:, None] > 0, self.fits.mode, self.prior.mean)
        return (design * modes).sum(-1)


Fitting = tuple[AutoscaledState, Array, Array]  # the state, the blocks to refit, and the round


class Autoscaled(Sampler):
    """Logistic, Poisson or linear regression whose prior and noise follow the data.

    Its choices do not depend on the unit or origin of a feature or of real rewards. It adds its own
    intercept, and keeps a reservoir as `ReservoirLaplace` does. For all rewards but clicks, each
    arm learns its own noise, which widens a draw as Student's t does. It is an approximation:
    empirical Bayes on a quasi-likelihood.

    Attributes:
        per_arm: Each arm has weights and noise of its own.
        rows: As for `ReservoirLaplace`.

    Examples:
        >>> agent = tl.LiveAgent(tl.Thompson(tl.Autoscaled()), ["a", "b"], outcome="real")
        >>> agent.record(["a", "b"] * 50, [1e9, 2e9, 1.2e9, 2.2e9] * 25)
        >>> (agent.beliefs()["mean"] / 1e9).round(1).tolist()
        [1.1, 2.1]
    """

    per_arm: bool = eqx.field(static=True, default=True)
    rows: int = eqx.field(static=True, default=0)

    double_precision = True
    learns_noise = True
    takes_missing = True
    needs_shuffling = True

    def __check_init__(self) -> None:
        require_range("rows", self.rows or FEWEST_ROWS, FEWEST_ROWS, MOST_ROWS)

    @property
    def keeps_totals(self) -> bool:
        return self.per_arm

    def init(self, key: Array, spec: Spec) -> AutoscaledState:
        if self.per_arm:
            spec.require_fixed_arms("A model with weights for each arm")
        blocks, quasi = spec.arms if self.per_arm else 1, QuasiFamily.of(spec.outcome)
        user, raw = max(spec.context - 1, 0), uncrossed_size(spec)
        features = RunningMoments.none(raw)
        rewards = RunningMoments.none(blocks)
        observed = jnp.zeros(blocks)
        scales = Scales.of(quasi, features, rewards)
        prior = Normal(*scales.prior(user))
        fits = BlockFit.start(quasi.family, prior, blocks, len(prior.mean), self.rows)
        dispersion = Dispersion.of(quasi, rewards, observed, fits.residuals, observed)
        origins, zero = jnp.full(raw, jnp.nan), jnp.full((), jnp.nan if quasi.linear else 0.0)
        learned = features, rewards, observed, scales, prior, fits.root[0], dispersion
        return AutoscaledState(fits, origins, zero, *learned, spec.outcome, spec.context)

    def observe(self, state: AutoscaledState, feedback: Feedback) -> AutoscaledState:
        fitted = state.observations
        state, rows = self._measured(state, feedback.cleaned())
        quasi = QuasiFamily.of(state.outcome)

        def fit(carried: Fitting) -> Fitting:
            state, stale, number = carried
            variance = None if state.outcome == "binary" else quasi.variance
            fitter = Fitter(quasi.family, state.prior, state.dispersion.values, variance)
            arriving = dataclasses.replace(rows, trials=rows.trials * (number == 0))
            fits = fitter.absorbed(state.fits, arriving, stale)
            state = dataclasses.replace(state, fits=fits)
            return *_renoised(state, state.observations, stale.any() | (number == 0)), number + 1

        def unsettled(carried: Fitting) -> Array:
            _, stale, number = carried
            return (number == 0) | (number < MOST_ROUNDS) & largest_in_batch(stale.any())

        return jax.lax.while_loop(unsettled, fit, (*_rescaled(state, fitted), jnp.int32(0)))[0]

    def draw(self, key: Array, state: AutoscaledState, arms: Arms) -> Array:
        return self.draws(key, state, arms, 1)[0]

    def draws(self, key: Array, state: AutoscaledState, arms: Arms, count: int) -> Array:
        return self._draws(key, state, arms, count, marginal=self.per_arm)

    def joint_draw(self, key: Array, state: AutoscaledState, slates: Arms) -> Array:
        return jax.vmap(lambda arms: self._draws(key, state, arms, 1, marginal=False)[0])(slates)

    def _draws(
        self, key: Array, state: AutoscaledState, arms: Arms, count: int, marginal: bool
    ) -> Array:
        """Draws come in mirrored pairs, so that heavy tails do not throw their mean about.

        With `marginal`, each arm's predictor is drawn, which is quicker than drawing its weights.
        """
        normal_key, noise_key, outlier_key = jax.random.split(key, 3)
        design, pairs = state.design(uncrossed(arms.features, state.context)), -(-count // 2)
        quasi = QuasiFamily.of(state.outcome)
        dispersions, freedom, outlier_size = state.dispersion
        fitted = (design[:, None] @ state.fits.root)[:, 0]
        loadings = jnp.where(state.observations[:, None] > 0, fitted, design @ state.prior_root)
        sd = jnp.linalg.norm(loadings, axis=-1)
        if marginal:
            noise, widening = polar_student(normal_key, freedom, (pairs, len(sd)))
            offsets = sd * noise
        else:
            noise = jax.random.normal(normal_key, (pairs, len(freedom), design.shape[1]))
            offsets = (noise * loadings).sum(-1) if self.per_arm else noise[:, 0] @ loadings.T
            halves = jnp.tile(jnp.minimum(freedom / 2, 1e4), (pairs, 1))
            widening = jnp.sqrt(halves) * jnp.exp(-log_gamma(noise_key, halves) / 2)
        if state.outcome != "binary":
            # In logs or logits, uncertainty about the noise widens the sd to 1 at most.
            offsets *= widening if quasi.linear else jnp.minimum(widening, jnp.maximum(1, 1 / sd))
        drawn = state.predictor(design) + jnp.vstack([offsets, -offsets])[:count]
        if not quasi.linear:
            return quasi.family.mean(jnp.minimum(drawn, LARGEST_LOG))
        # The mean of skewed rewards has a skewed posterior: a rare large reward may be due.
        outliers = jax.random.exponential(outlier_key, (count, len(freedom)), jnp.float32)
        leverage = jnp.minimum(sd**2 / dispersions, 1)
        drawn += OUTLIER_SHARE * outlier_size * leverage * outliers
        return jnp.nan_to_num(state.zero) + drawn

    def estimate(self, state: AutoscaledState, arms: Arms) -> Array:
        quasi = QuasiFamily.of(state.outcome)
        predictor = state.predictor(state.design(uncrossed(arms.features, state.context)))
        if quasi.linear:
            return jnp.nan_to_num(state.zero) + predictor
        return quasi.family.mean(jnp.minimum(predictor, LARGEST_LOG))

    def diagnostics(self, state: AutoscaledState) -> Info:
        return {UNCONVERGED: state.fits.failures.sum()}

    def stayed_finite(
        self, before: AutoscaledState, after: AutoscaledState, feedback: Feedback
    ) -> Array:
        return still_finite(before.fits.summary, after.fits.summary)

    def fitted(self, state: AutoscaledState, rows: Feedback, arms: int) -> Array:
        return estimates_of_rows(self, state, rows, arms)

    def scale_unknown(self, state: AutoscaledState) -> bool:
        alike = np.asarray(state.rewards.high).max() <= np.asarray(state.rewards.low).min()
        return QuasiFamily.of(state.outcome).linear and bool(alike)

    def totals(self, state: AutoscaledState) -> Totals:
        trials, mean, squares, *_ = map(np.asarray, state.rewards)
        rewards = trials * (mean + np.nan_to_num(state.zero))
        known = np.asarray(state.observations) == trials
        return Totals(rewards, trials, np.where(known, squares, -1.0))

    def closed_form(self, state: AutoscaledState) -> Export | None:
        seen = state.observations[:, None] > 0
        noise, freedom, outlier_size = state.dispersion
        quasi = QuasiFamily.of(state.outcome)
        belief = Regression(
            np.where(seen, state.fits.mode, state.prior.mean),
            np.where(seen[..., None], state.fits.root, state.prior_root).mT,
            {"binary": "logit", "unit": "logit", "count": "log"}.get(state.outcome, "identity"),
            NONE if state.outcome == "binary" else np.asarray(freedom),
            np.full(len(noise), OUTLIER_SHARE * outlier_size) if quasi.linear else NONE,
            np.asarray(noise) if quasi.linear else NONE,
        )
        units = np.array([state.origins, state.features.high > state.features.low])
        return Export(belief, (units,), float(np.nan_to_num(state.zero)))

    def _measured(self, state: AutoscaledState, rows: Feedback) -> tuple[AutoscaledState, Feedback]:
        """The state with the rows in its moments, and the rows as the fits take them."""
        raw, means = uncrossed(rows.features, state.context), ratio(rows.rewards, rows.trials)
        weights = rows.trials[:, None] * ~jnp.isnan(raw)
        origins, zero = _first(state.origins, raw, weights), _first(state.zero, means, rows.trials)
        means = jnp.nan_to_num(means - zero)
        block, (scatter, observed) = rows.arm.astype(int) * self.per_arm, rows.spread()
        columns = jnp.broadcast_to(jnp.arange(raw.shape[1]), raw.shape)
        state = dataclasses.replace(
            state,
            origins=origins,
            zero=zero,
            features=state.features.adding(columns, jnp.nan_to_num(raw - origins), weights),
            rewards=state.rewards.adding(block, means, rows.trials, scatter),
            observations=state.observations.at[block].add(observed),
        )
        shifted = block, state.design(raw), means * rows.trials, rows.trials
        return state, Feedback(*shifted, scatter=rows.scatter)


def _first(known: Array, values: Array, weights: Array) -> Array:
    """What is known, or else the first value with any weight."""
    first = jnp.take_along_axis(values, (weights > 0).argmax(0)[None], 0)[0]
    return jnp.where(jnp.isnan(known) & (weights > 0).any(0), first, known)


def _rescaled(state: AutoscaledState, fitted: Array) -> tuple[AutoscaledState, Array]:
    """The state with a new prior if its scales have moved, and the blocks to fit again."""
    scales = Scales.of(QuasiFamily.of(state.outcome), state.features, state.rewards)
    moved, seen = scales.differs(state.scales), state.observations > 0

    def renewed(_: object) -> tuple[Scales, Normal, Array]:
        prior = Normal(*scales.prior(max(state.context - 1, 0)))
        return scales, prior, covariance_root(factorise(prior.precision))

    kept, prior, root = only_if(moved, renewed, (state.scales, state.prior, state.prior_root))
    state = dataclasses.replace(state, scales=kept, prior=prior, prior_root=root)
    state, noisier = _renoised(state, fitted, True)
    return state, noisier | moved & seen


def _renoised(
    state: AutoscaledState, fitted: Array, active: Array | bool
) -> tuple[AutoscaledState, Array]:
    """The state with the noise that its residuals show, and the blocks to fit again."""
    if state.outcome == "binary":
        return state, jnp.zeros(len(state.observations), bool)
    quasi, old = QuasiFamily.of(state.outcome), state.dispersion.values
    new = Dispersion.of(quasi, state.rewards, state.observations, state.fits.residuals, fitted)
    moved = active & (jnp.abs(new.values - old) > TOLERANCE * new.values)
    dispersion = new._replace(values=jnp.where(moved, new.values, old))
    return dataclasses.replace(state, dispersion=dispersion), moved & (state.observations > 0)
