"""From a live agent's state to plain data."""

from typing import Any

import jax
import numpy as np
import scipy

from thompsonlab.agents.standardised import Standardised
from thompsonlab.agents.thompson import Thompson
from thompsonlab.errors import InputError
from thompsonlab.models.base import Arms, crossed
from thompsonlab.models.regression.categorical import Categorical
from thompsonlab.models.regression.families import Bernoulli, Gaussian, Poisson
from thompsonlab.models.regression.glm import GLM
from thompsonlab.models.regression.links import Log, Logit, Probit, Softplus
from thompsonlab.models.regression.quantiles import LINEAR_SHARE
from thompsonlab.models.regression.unknown_noise import UnknownNoise
from thompsonlab.runtime.programs import quick_program
from thompsonlab.samplers.approximate.laplace import Laplace
from thompsonlab.samplers.base import Sampler
from thompsonlab.samplers.conjugate.beta import ConjugateBeta
from thompsonlab.samplers.conjugate.linear import ConjugateLinear
from thompsonlab.samplers.conjugate.unknown_noise import ConjugateNoise
from thompsonlab.samplers.nonlinear.gaussian_process import GaussianProcess
from thompsonlab.samplers.nonlinear.reward_scales import LONGEST_TAIL
from thompsonlab.samplers.streaming.assumed_density import AssumedDensity
from thompsonlab.samplers.streaming.autoscaled import JUMP_SHARE, Autoscaled
from thompsonlab.samplers.streaming.laplace import StreamingLaplace
from thompsonlab.samplers.streaming.reservoir_laplace import ReservoirLaplace
from thompsonlab.serving.files.saving import Parts
from thompsonlab.serving.learning.learner import precision
from thompsonlab.serving.learning.state import LiveState
from thompsonlab.serving.monitoring.assumptions import no_scale_yet
from thompsonlab.serving.policy.beliefs import (
    Belief,
    Betas,
    DrawnAhead,
    Process,
    Regression,
    Softmax,
)
from thompsonlab.serving.policy.frozen import Frozen

DRAWS, CELLS = 8192, 2**19  # of a belief that is exported as its draws
LINK_NAMES = {Logit: "logit", Probit: "probit", Log: "log", Softplus: "softplus"}
AUTOSCALED_LINKS = {"binary": "logit", "unit": "logit", "count": "log"}
FAMILIES = Bernoulli, Poisson, Gaussian, UnknownNoise, Categorical
NONE = np.zeros(0)


def exported(parts: Parts) -> Frozen:
    """The agent's policy. Refuses one whose draws NumPy cannot make."""
    state, learner = parts.state, parts.state.learner
    agent, own = learner.agent, jax.device_get(learner.state)
    (ids, slots), units, line = state.arm_slots.everyone, [], (0.0, 1.0)
    if isinstance(agent, Standardised):
        units, line = [np.array(own.units[:2])], own.units[2:4]
        agent, own = agent.agent, own.inner
    if type(agent) is not Thompson:
        raise _refusal(agent)
    sampler = agent.sampler
    inner, belief = (0.0, 1.0), _belief(sampler, own)
    if type(sampler) is Autoscaled:
        units.append(np.array([own.origins, own.features.high > own.features.low]))
        inner = np.nan_to_num(own.zero), 1.0
    elif type(sampler) is GaussianProcess and not sampler.clicks:
        inner = own.scales.zero, own.scales.unit
    if belief is None:
        belief, line = _drawn_ahead(sampler, state), (0.0, 1.0)
    else:
        belief = _of_slots(belief, slots, len(state.items))
    about = state.schema.to_json() | {
        "diagnostics": learner.diagnostics() | parts.monitor.counts,
        "clock": state.clock,
        "warnings": list(parts.monitor.said.values()),
        "caveats": no_scale_yet(learner),
    }
    return Frozen(
        arms=list(ids),
        items=state.items[slots],
        context=state.options.context,
        means=NONE if state.means is None else state.means,
        units=np.array(units, float),
        belief=belief,
        line=[float(line[0] + line[1] * inner[0]), float(line[1] * inner[1])],
        scale=float(agent.scale),
        explore=state.options.explore,
        draws=state.draws,
        about=about,
    )


def _belief(sampler: Any, state: Any) -> Belief | None:
    """With a block for every slot, if the belief is Beta or Gaussian."""
    if type(sampler) is ConjugateBeta:
        return _betas(*state)
    if type(sampler) is Autoscaled:
        seen, (noise, freedom, jump) = state.looks[:, None] > 0, state.dispersion
        link = AUTOSCALED_LINKS.get(state.outcome, "identity")
        return Regression(
            np.where(seen, state.fits.mode, state.prior.mean),
            np.where(seen[..., None], state.fits.root, state.prior_root).mT,
            link,
            NONE if state.outcome == "binary" else freedom,
            np.array([np.full(len(noise), JUMP_SHARE * jump), noise])
            if link == "identity"
            else NONE,
        )
    if type(sampler) is GaussianProcess:
        quantiles, relevance, intercept, amplitude, centres, whitening, *_ = state.basis
        scales = intercept, np.sqrt(amplitude), LINEAR_SHARE, state.scales.jump, LONGEST_TAIL
        constants = np.array([state.level, sampler.optimism, *scales])
        basis = quantiles.knots, relevance, centres, whitening, constants
        if sampler.clicks:
            return Process(state.mean, state.root, "logit", *basis, NONE)
        doubts = np.array([state.spread, state.trials])
        return Process(state.mean, state.root, "identity", *basis, doubts)
    return _regression(sampler, state)


def _betas(priors: Any, counts: Any) -> Betas:
    log_weights, alpha, beta = (np.asarray(part, float) for part in priors)
    after = alpha + counts.rewards[:, None], beta + (counts.trials - counts.rewards)[:, None]
    log_weights = log_weights + scipy.special.betaln(*after) - scipy.special.betaln(alpha, beta)
    return Betas(scipy.special.softmax(log_weights, 1), *after)


def _regression(sampler: Any, state: Any) -> Belief | None:
    family: Any = sampler.model.family if type(getattr(sampler, "model", None)) is GLM else None
    link = LINK_NAMES.get(type(family.link)) if hasattr(family, "link") else "identity"
    if type(family) not in FAMILIES or link is None:
        return None
    freedom, kind = NONE, type(sampler)
    if kind is ConjugateNoise:
        mean, root, freedom = (
            state.weights.mean,
            np.linalg.inv(state.weights.factor),
            2 * state.shape,
        )
        root = root * np.sqrt(state.scale / state.shape)[:, None, None]
    elif kind in (ConjugateLinear, Laplace):
        mean, root = (
            state.mean if kind is ConjugateLinear else state.mode,
            np.linalg.inv(state.factor),
        )
    elif kind is StreamingLaplace:
        mean, root = state.mean, np.linalg.inv(np.linalg.cholesky(state.precision))
    elif kind is ReservoirLaplace:
        mean, root = state.mode, state.root.mT
    elif kind is AssumedDensity:
        mean, root = state
    else:
        return None
    if isinstance(family, Categorical):
        offsets = np.log(family.base_rates or np.ones(len(family.values)))
        return Softmax(mean, root, np.array(family.values), offsets)
    if isinstance(family, UnknownNoise) and kind is not ConjugateNoise:  # its last is the noise's
        mean, root = mean[:, :-1], root[..., :-1]
    return Regression(mean, root, link, freedom, NONE)


def _of_slots(belief: Any, slots: np.ndarray, count: int) -> Belief:
    """With only these slots' blocks, unless the arms share one."""
    if isinstance(belief, Betas):
        return Betas(*(part[slots] for part in belief))
    if len(belief.mean) != count:
        return belief
    own = {"mean": belief.mean[slots], "root": belief.root[slots]}
    if isinstance(belief, Regression):
        own["freedom"] = belief.freedom[slots] if belief.freedom.size else NONE
        own["jumps"] = belief.jumps[:, slots] if belief.jumps.size else NONE
    elif isinstance(belief, Process) and belief.doubts.size:
        own["doubts"] = belief.doubts[:, slots]
    return belief._replace(**own)


def _drawn_ahead(sampler: Sampler, state: LiveState) -> DrawnAhead:
    if sampler.uses_features or type(sampler).step is not Sampler.step:
        raise _refusal(sampler)
    learner, slots = state.learner, state.arm_slots.everyone[1]
    user, available = np.zeros(learner.spec.context - 1), np.ones(len(state.items), bool)
    count = max(1, min(DRAWS * sampler.quick_draws // 64, CELLS // len(state.items)))
    table = learner.drawn(state.sent, user, available, draws=count)
    with precision(learner.double):
        arms = Arms(crossed(state.items, np.append(user, 1)), available)  # type: ignore[arg-type]
        centres = np.asarray(_estimate(sampler, learner.state, arms), float)
    return DrawnAhead(table[:, slots], centres[slots])


@quick_program
def _estimate(sampler: Sampler, state: Any, arms: Arms) -> Any:
    return sampler.estimate(state, arms)


def _refusal(part: object) -> InputError:
    return InputError(
        f"{type(part).__name__} needs JAX to choose, so it cannot be exported or stored; use the "
        "default agent, auto, or another Thompson sampler with Beta or Gaussian beliefs."
    )
