"""Agents and samplers for fixed arms, most of which learn a prior from past arms."""

import functools
import math
from typing import Any

import numpy as np

from thompsonlab.agents.base import Agent
from thompsonlab.agents.dpt import DPT, train_dpt
from thompsonlab.agents.greedy import Greedy
from thompsonlab.agents.squarecb import SquareCB
from thompsonlab.agents.thompson import Thompson
from thompsonlab.agents.ucb import UCB
from thompsonlab.errors import InputError
from thompsonlab.models.regression.families import Gaussian
from thompsonlab.models.regression.gaussian_prior import GaussianPrior
from thompsonlab.models.regression.glm import GLM
from thompsonlab.models.sequence.base import SequenceModel
from thompsonlab.models.sequence.contextual import ContextualNN
from thompsonlab.models.sequence.graded import GradedNN
from thompsonlab.models.sequence.networks import BetaBernoulliNN, FlexibleNN
from thompsonlab.models.sequence.regression import RegressionNN
from thompsonlab.models.sequence.training import as_built
from thompsonlab.models.sequence.transformer import Transformer
from thompsonlab.models.sequence.weights_prior import WeightsPrior
from thompsonlab.registry.catalogue.networks import (
    click_network,
    mixture_belief,
    plain_story,
    trainer_of,
)
from thompsonlab.registry.prior_training import (
    EPOCHS,
    PAST_ARMS,
    REGRESSION_SCHEDULE,
    PriorTraining,
)
from thompsonlab.registry.problem import BanditProblem
from thompsonlab.registry.recipe import SCALES, Recipes
from thompsonlab.samplers.base import Sampler
from thompsonlab.samplers.conjugate.beta import ConjugateBeta
from thompsonlab.samplers.conjugate.linear import ConjugateLinear
from thompsonlab.samplers.expanded import Expanded
from thompsonlab.samplers.generative.contextual_ps_ar import ContextualPSAR
from thompsonlab.samplers.generative.neural_linear import NeuralLinear
from thompsonlab.samplers.generative.ps_ar import PSAR, IndependentDraws
from thompsonlab.samplers.generative.regression_ps_ar import USUAL_USERS, RegressionPSAR
from thompsonlab.samplers.mcmc.laplace_hmc import LaplaceHMC

SMALL_BATCHES: dict[str, Any] = {"batch": 50, "patience": 15}  # for networks that need many steps

AGENTS = Recipes()
SAMPLERS: dict[str, type[Sampler]] = {
    "ps-ar": PSAR,
    "contextual-ps-ar": ContextualPSAR,
    "conjugate-beta": ConjugateBeta,
    "neural-linear": NeuralLinear,
}


@AGENTS.add("oracle-ts", SCALES, needs="truth")
def _oracle_ts(problem: BanditProblem, scale: float = 1.0) -> Agent:
    """Thompson sampling under the study's true prior."""
    if problem.oracle is None:
        raise InputError("It needs the true prior, which only a study such as beta-mixture knows.")
    return Thompson(problem.oracle, scale)


@AGENTS.add("ps-ar-flexible", SCALES, needs="past arms")
def _ps_ar_flexible(
    problem: BanditProblem,
    scale: float = 1.0,
    generated: int | None = None,
    past_arms: int | None = None,
    anchored: bool = True,
) -> Agent:
    """PS-AR with a network on the attributes and the running mean."""
    return Thompson(PSAR(_flexible(problem, past_arms, anchored, FlexibleNN), generated), scale)


@AGENTS.add("ps-ar-mixture", SCALES, needs="prior")
def _ps_ar_mixture(
    problem: BanditProblem,
    scale: float = 1.0,
    generated: int | str | None = None,
    past_arms: int | None = None,
) -> Agent:
    """PS-AR with a network that gives a mixture of Betas."""
    belief = mixture_belief(problem, past_arms, story=plain_story(problem))
    if generated is None:
        return Thompson(belief, scale)
    count: Any = None if generated == "horizon" else generated
    return Thompson(PSAR(belief.model, count), scale)


@AGENTS.add("ps-ar-beta", SCALES, needs="past arms")
def _ps_ar_beta(
    problem: BanditProblem,
    scale: float = 1.0,
    generated: int | None = None,
    past_arms: int | None = None,
) -> Agent:
    """PS-AR with a network that gives one Beta prior."""
    head = BetaBernoulliNN if past_arms is None else None
    model = click_network(problem, "beta", BetaBernoulliNN, past_arms, head=head)
    return Thompson(PSAR(model, generated), scale)


@AGENTS.add("ps-ar-transformer", SCALES, needs="sequences")
def _ps_ar_transformer(
    problem: BanditProblem, scale: float = 1.0, generated: int | None = None
) -> Agent:
    """PS-AR with a causal transformer. Slow past a horizon of 100."""
    problem.spec.require_single("A transformer", "ps-ar-mixture, or a batch of 1")
    learning, length = trainer_of(problem), problem.spec.horizon + (generated or 0)
    schedule = {"epochs": min(learning.epochs, 100), "learning_rate": 3e-3, **SMALL_BATCHES}
    model = learning.trained("transformer", Transformer, length=length, **schedule)
    return Thompson(PSAR(model, generated), scale)


@AGENTS.add("ps-ar-graded", SCALES, needs="sequences")
def _ps_ar_graded(
    problem: BanditProblem, scale: float = 1.0, generated: int | None = None
) -> Agent:
    """PS-AR for rewards anywhere from 0 to 1."""
    problem.spec.require_single("A model of graded rewards", "ps-ar-mixture, or a batch of 1")
    model = trainer_of(problem).trained("graded", GradedNN, learning_rate=0.01)
    return Thompson(PSAR(model, generated), scale)


@AGENTS.add("ps-ar-contextual", SCALES, needs="contexts")
def _ps_ar_contextual(
    problem: BanditProblem,
    scale: float = 1.0,
    users: int | None = None,
    past_arms: int | None = None,
    anchored: bool = True,
) -> Agent:
    """PS-AR that generates users' outcomes, and acts on the regression that they complete."""
    if not anchored:
        schedule = {"learning_rate": 3e-3, **SMALL_BATCHES}
        name = "contextual, not anchored"
        model = click_network(problem, name, ContextualNN, past_arms, **schedule)
        return Thompson(ContextualPSAR(model, users), scale)
    trainer = trainer_of(problem)
    network = trainer.trained("contextual", RegressionNN, past_arms, **REGRESSION_SCHEDULE)
    return Thompson(RegressionPSAR(network, USUAL_USERS if users is None else users), scale)


@AGENTS.add("empirical-bayes-ts", SCALES, needs="contexts")
def _empirical_bayes_ts(
    problem: BanditProblem, scale: float = 1.0, past_arms: int | None = None
) -> Agent:
    """Thompson sampling on a regression whose Gaussian prior is fitted to past arms."""
    if (trainer := trainer_of(problem)).history()[0].contexts is None:
        raise InputError("It needs past users' contexts; without any, use ps-ar-beta.")
    fitted = trainer.trained("empirical Bayes", WeightsPrior, past_arms, as_built)
    fitted.check(problem.spec)
    # The last feature is the predictor's prior mean, so its weight is held at 1.
    last = np.arange(len(fitted.loadings.value) + 1) == len(fitted.loadings.value)
    prior = GaussianPrior(last, np.where(last, 1e-3, 1))
    if fitted.outcome == "binary":
        return Thompson(Expanded(LaplaceHMC(GLM(prior=prior, per_arm=True), 2), fitted), scale)
    noise = Gaussian(math.sqrt(np.asarray(fitted.noise.value)[0]))
    return Thompson(Expanded(ConjugateLinear(GLM(noise, prior, per_arm=True)), fitted), scale)


@AGENTS.add("ps-ar", SCALES, needs="model")
def _ps_ar(
    problem: BanditProblem,
    scale: float = 1.0,
    users: int = USUAL_USERS,
    past_arms: int = PAST_ARMS,
    epochs: int = EPOCHS,
) -> Agent:
    """PS-AR trained on draws from the prior of the problem's model."""
    if problem.autoscale:
        raise InputError("It is trained on a stated prior, and there is none; give a model.")
    if not problem.examined:
        given = problem.model, problem.spec, _typical_contexts(problem), problem.seed
        problem.examined.append(PriorTraining.of(*given))
    checked = problem.examined[0]
    sampler = checked.sampler(past_arms, epochs, users, problem.training, problem.checking)
    return Thompson(sampler, scale)


@AGENTS.add("uniform-ts", SCALES)
def _uniform_ts(problem: BanditProblem, scale: float = 1.0) -> Agent:
    """Thompson sampling from a uniform prior on rates."""
    return Thompson(ConjugateBeta(), scale)


@AGENTS.add("ucb", {"scale": (0.02, 0.05, 0.1, 0.25, 0.5)})
def _ucb(problem: BanditProblem, scale: float = 0.5) -> Agent:
    """Each arm's mean plus a bonus that shrinks with its trials."""
    return UCB(scale)


@AGENTS.add("neural-linear", SCALES, needs="prior")
def _neural_linear(problem: BanditProblem, scale: float = 1.0, prior_sd: float = 1.0) -> Agent:
    """A Gaussian around each arm's rate, as a network trained on past arms predicts it."""
    return Thompson(NeuralLinear(_flexible(problem), prior_sd), scale)


@AGENTS.add("squarecb", {"gamma": (10.0, 100.0, 1000.0), "power": (0.25, 0.5)}, needs="prior")
def _squarecb(problem: BanditProblem, gamma: float = 1000.0, power: float = 0.25) -> Agent:
    """Explores in inverse proportion to an arm's predicted shortfall."""
    return SquareCB(PSAR(_flexible(problem)), gamma, power)


@AGENTS.add("dpt", needs="past arms")
def _dpt(problem: BanditProblem) -> Agent:
    """Samples from a network trained to name the best arm."""
    network = functools.partial(FlexibleNN, anchored=False)
    slates: dict[str, Any] = {"arms": problem.spec.arms, "horizon": problem.spec.horizon}
    return DPT(click_network(problem, "dpt", network, None, train_dpt, **slates))


@AGENTS.add("sequence-greedy", needs="prior")
def _sequence_greedy(problem: BanditProblem) -> Agent:
    """The flexible network's best prediction."""
    return Greedy(PSAR(_flexible(problem)))


@AGENTS.add("independent-draws", needs="prior")
def _independent_draws(problem: BanditProblem, generated: int = 500) -> Agent:
    """The mean of independent draws of the next click, which hardly explores."""
    return Thompson(IndependentDraws(_flexible(problem), generated))


@AGENTS.add("one-draw", needs="prior")
def _one_draw(problem: BanditProblem) -> Agent:
    """A single draw of the next click, which never stops exploring."""
    return Thompson(PSAR(_flexible(problem), 1))


@AGENTS.add("uniform-ts-tuned", {"scale": (0.0, 0.05, 0.1, 0.2, 0.35, 0.6, 1.0)}, tuned=True)
def _uniform_ts_tuned(problem: BanditProblem, scale: float = 1.0) -> Agent:
    """A uniform prior, with draws shrunk to the mean."""
    return Thompson(ConjugateBeta(), scale)


def _typical_contexts(problem: BanditProblem) -> np.ndarray:
    if problem.contexts is not None:
        return problem.contexts()
    if problem.spec.features == 1:
        return np.ones((1, 1))
    raise InputError(
        "It is trained before any user comes; give train_on_prior some typical users' contexts."
    )


def _flexible(
    problem: BanditProblem,
    past_arms: int | None = None,
    anchored: bool = True,
    head: type[SequenceModel] = SequenceModel,
) -> SequenceModel:
    name = "flexible" if anchored else "flexible, not anchored"
    network = functools.partial(FlexibleNN, anchored=anchored)
    usual = anchored and past_arms is None
    return click_network(problem, name, network, past_arms, head=head if usual else None)
