"""A Gaussian process for each arm's mean reward, on raw features, in bounded time and memory."""

import dataclasses

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from thompsonlab.errors import require_positive, require_range
from thompsonlab.models.base import Arms, Feedback, Spec, uncrossed, uncrossed_size
from thompsonlab.models.exported import NONE, Export, Process
from thompsonlab.models.rates.logit_normal import SDS, SHARES
from thompsonlab.models.regression.autoscaling import UNKNOWN_SPREAD
from thompsonlab.models.regression.quantiles import LINEAR_SHARE
from thompsonlab.samplers.base import Info, Sampler, still_finite
from thompsonlab.samplers.nonlinear.change_detection import ChangeDetector
from thompsonlab.samplers.nonlinear.first_rows import FirstRows, row_by_row
from thompsonlab.samplers.nonlinear.gp_refit import refitted
from thompsonlab.samplers.nonlinear.gp_state import ProcessState
from thompsonlab.samplers.nonlinear.gp_update import taking
from thompsonlab.samplers.nonlinear.reward_scales import LONGEST_TAIL

RESTARTED = "falls in the rewards, after which it forgot the earlier rows"


class GaussianProcess(Sampler):
    """A nonlinear model of clicks or real rewards, which learns each feature's length scale.

    It is a regression on a basis that is learned from its first rows, at ever longer intervals.
    Between those refits, and after the last, a row is one step of `AssumedDensity`. It is an
    approximation, which `audit(table, basis="gp")` measures. For real rewards each arm learns its
    own amplitude and noise, and draws have heavy tails, for rewards too rare to have been seen.

    Attributes:
        clicks: Rewards are 0 or 1, through a logit. Otherwise their noise is Gaussian, and learned.
        per_arm: Each arm has a function of its own.
        size: Of the basis.
        rows: How many it learns the basis from.
        length: The kernel's length scale, in mean distances between rows.
        optimism: Raises, by so many sds, the estimate towards which a `Thompson` agent's scale
            shrinks its draws. Beliefs and predictions stay as they are.
        robust: It allows for rare, large values. A lone reward or feature far from all others is
            clipped until a second is seen, a seldom played arm whose rewards have hardly varied is
            explored more, and an arm's amplitude is kept within half of the rewards' variance.
        restarts: It starts afresh when rewards fall well below its predictions. So it takes rows
            to come in the order of time.

    Examples:
        >>> agent = tl.LiveAgent(tl.Thompson(tl.GaussianProcess(size=32)), ["a"], context=["age"])
        >>> age = np.random.default_rng(0).uniform(20, 80, 500)
        >>> agent.record(["a"] * 500, abs(age - 50) < 10, context={"age": age})
        >>> [round(agent.beliefs([age])["mean"]["a"]) for age in (25, 50, 75)]
        [0, 1, 0]
    """

    clicks: bool = eqx.field(static=True, default=True)
    per_arm: bool = eqx.field(static=True, default=True)
    size: int = eqx.field(static=True, default=256)
    rows: int = eqx.field(static=True, default=8192)
    length: float = 0.7
    optimism: float = 0.0
    robust: bool = eqx.field(static=True, default=True)
    restarts: bool = eqx.field(static=True, default=True)

    takes_missing = True
    side_by_side = False
    cheap_estimate = True

    def __check_init__(self) -> None:
        require_range("size", self.size, 8, 4096)
        require_range("rows", self.rows, 1, 1_000_000)
        require_positive("length", self.length)
        require_range("optimism", self.optimism, 0)

    @property
    def double_precision(self) -> bool:
        return not self.clicks

    def init(self, key: Array, spec: Spec) -> ProcessState:
        if self.clicks:
            spec.require_outcome("A Gaussian process for clicks", "binary")
        if self.per_arm:
            spec.require_fixed_arms("A model with a function for each arm")
        blocks = spec.arms if self.per_arm else 1
        detector = ChangeDetector.none(blocks) if self.restarts else None
        return self._prior(blocks, uncrossed_size(spec), spec.context, detector)

    def observe(self, state: ProcessState, feedback: Feedback) -> ProcessState:
        rows = feedback.cleaned()
        block = rows.arm.astype(jnp.int32) * self.per_arm
        rows = Feedback(block, uncrossed(rows.features, state.context), rows.rewards, rows.trials)
        if state.detector is not None:
            state = dataclasses.replace(state, detector=state.detector.new_batch())
        return row_by_row(state, rows, taking, self._refitted)

    def draw(self, key: Array, state: ProcessState, arms: Arms) -> Array:
        return self.draws(key, state, arms, 1)[0]

    def draws(self, key: Array, state: ProcessState, arms: Arms, count: int) -> Array:
        fitted, loadings, unexplained = self._moments(state, arms)
        shape, keys = (count, len(fitted)), jax.random.split(key, 3)
        own = unexplained + self.per_arm * (loadings**2).sum(1)
        drawn = fitted + jnp.sqrt(own) * jax.random.normal(keys[0], shape)
        if not self.per_arm:
            drawn += jax.random.normal(keys[1], (count, self.size)) @ loadings.T
        if not self.clicks:
            drawn += state.scales.unseen(keys[2], state.counted_trials, count)
        return state.mean_reward(drawn)

    def joint_draw(self, key: Array, state: ProcessState, slates: Arms) -> Array:
        fitted, loadings, unexplained = jax.vmap(self._moments, (None, 0))(state, slates)
        keys = jax.random.split(key, 3)
        drawn = fitted + (loadings * jax.random.normal(keys[0], state.mean.shape)).sum(-1)
        drawn += jnp.sqrt(unexplained) * jax.random.normal(keys[1], fitted.shape)
        if not self.clicks:
            drawn += state.scales.unseen(keys[2], state.counted_trials, 1)
        return state.mean_reward(drawn)

    def estimate(self, state: ProcessState, arms: Arms) -> Array:
        return self._posterior_mean(state, arms, self.optimism)

    def predict(self, state: ProcessState, arms: Arms, arm: Array) -> Array:
        return self._posterior_mean(state, arms, 0)[arm]

    def stayed_finite(self, before: ProcessState, after: ProcessState, feedback: Feedback) -> Array:
        return still_finite(before.mean, after.mean)  # any fault in the covariances reaches these

    def diagnostics(self, state: ProcessState) -> Info:
        return {} if state.detector is None else {RESTARTED: state.detector.changes}

    def scale_unknown(self, state: ProcessState) -> bool:
        return bool(np.asarray(state.scales.unit) == UNKNOWN_SPREAD)

    def fitted(self, state: ProcessState, rows: Feedback, arms: int) -> Array:
        """(rows,) The mean reward of each at the weights' mean, which is quick to find."""
        design = state.basis(uncrossed(rows.features, state.context))
        predictor = (design * state.mean[rows.arm * self.per_arm]).sum(1)
        return state.mean_reward(state.level + predictor)

    def closed_form(self, state: ProcessState) -> Export | None:
        quantiles, relevance, intercept, amplitude, centres, whitening, *_ = state.basis
        scales = (
            intercept,
            np.sqrt(amplitude),
            LINEAR_SHARE,
            state.scales.outlier_size,
            LONGEST_TAIL,
        )
        constants = np.array([state.level, self.optimism, *scales])
        weights = np.asarray(state.mean), np.asarray(state.root)
        basis = map(np.asarray, (quantiles.knots, relevance, centres, whitening, constants))
        link = "logit" if self.clicks else "identity"
        by_block = (NONE, NONE) if self.clicks else np.array([state.spread, state.counted_trials])
        belief = Process._make([*weights, link, *basis, *by_block])
        return Export(belief, (), float(state.scales.zero), float(state.scales.unit))

    def design(self, state: ProcessState, arms: Arms) -> Array:
        """(arms, size) The basis at the arms' features."""
        return state.basis(uncrossed(arms.features, state.context))

    def _moments(self, state: ProcessState, arms: Arms) -> tuple[Array, Array, Array]:
        """Each arm's predictor, its loadings on the weights' noise, and the variance they miss.

        The last is the prior variance that the inducing rows cannot represent. It is 0 for clicks.
        """
        if self.per_arm and state.context == arms.features.shape[1]:  # only the user varies
            design = state.basis(arms.features[0, :-1])
            loadings = (state.root.reshape(-1, self.size) @ design).reshape(-1, self.size)
        else:
            design = self.design(state, arms)
            if self.per_arm:
                loadings = jnp.einsum("aji,ai->aj", state.root, design)
            else:
                loadings = design @ state.root[0].T
        missed = jnp.maximum(state.basis.amplitude - (design[..., 1:] ** 2).sum(-1), 0)
        unexplained = missed * state.spread * (not self.clicks)
        return state.level + (design * state.mean).sum(1), loadings, unexplained

    def _posterior_mean(self, state: ProcessState, arms: Arms, optimism: float) -> Array:
        """The expected reward. The rate at the mean logit would be too extreme for a new arm."""
        fitted, loadings, _ = self._moments(state, arms)
        variances = (loadings**2).sum(1)
        fitted += optimism * jnp.sqrt(variances)
        if not self.clicks:
            return state.mean_reward(fitted)
        sds = jnp.sqrt(SDS**2 + variances[:, None])
        return jax.scipy.special.ndtr(fitted[:, None] / sds) @ SHARES

    def _prior(
        self, blocks: int, features: int, context: int, detector: ChangeDetector | None
    ) -> ProcessState:
        rows = FirstRows.empty(self.rows, features, blocks)
        return ProcessState.prior(rows, self.size, context, self.clicks, self.robust, detector)

    def _refitted(self, state: ProcessState) -> ProcessState:
        def refit() -> ProcessState:
            return refitted(state, self.length, self.robust)

        if state.detector is None:
            return refit()
        shape = len(state.mean), state.rows.features.shape[1], state.context
        afresh = state.detector.restarted()
        return jax.lax.cond(state.detector.found, lambda: self._prior(*shape, afresh), refit)
