"""Studies in which a prior is learned from past arms, after the PS-AR paper."""

from collections.abc import Mapping
from typing import Any

from thompsonlab.environments.beta_arms import BetaArms, GradedArms
from thompsonlab.environments.contextual import ContextualArms, model_of_terms, terms
from thompsonlab.errors import require_range
from thompsonlab.evaluation.comparison.scored import Scored
from thompsonlab.evaluation.comparison.study import Appendix, Study
from thompsonlab.models.rates.beta_bernoulli import BetaBernoulli
from thompsonlab.models.regression.gaussian_prior import GaussianPrior
from thompsonlab.models.regression.glm import GLM
from thompsonlab.models.regression.unknown_noise import UnknownNoise
from thompsonlab.samplers.conjugate.beta import ConjugateBeta
from thompsonlab.samplers.expanded import Expanded
from thompsonlab.samplers.gibbs.logistic import PGGibbs
from thompsonlab.studies import sequence_report
from thompsonlab.studies.learning_study import LearningStudy

MOST_ARMS = 10_000
SWEEPS = 10  # of PG Gibbs in a round of the contextual study, for its oracle and for pg-ts
REGRET_ONLY: dict[str, Any] = {"checkpoints": (), "seen": ()}
ABOUT = (
    "Each of {arms} arms has two uniform attributes, which place the two peaks of the Beta mixture "
    "that its click rate is drawn from, as in section 6.1 of “Posterior Sampling via "
    "Autoregressive Generation”. The Beta-mixture network contains this true prior, so the study "
    "favours it."
)


class SequenceStudy(LearningStudy):
    """Its report also measures the sequence models by themselves."""

    def appendix(self, agents: Mapping[str, Scored]) -> Appendix:
        return sequence_report.appendix(self, agents)


def beta_mixture(arms: int = 10, past_arms: int = 2500, epochs: int = 1000) -> Study:
    """Learn a two-peaked prior from past arms, then play new ones: the PS-AR paper's Figure 5."""
    names = "oracle-ts", "ps-ar-flexible", "ps-ar-mixture", "ps-ar-beta", "uniform-ts"
    agents: dict[str, Any] = {name: name for name in (*names, "dpt", "neural-linear", "ucb")}
    agents["squarecb"] = {"tune": True}  # as the paper does
    return _two_peaks("beta-mixture", arms, past_arms, epochs, agents=agents, runs=500)


def generation(arms: int = 10, past_arms: int = 2500, epochs: int = 1000) -> Study:
    """Other ways to draw from the same sequence model: the PS-AR paper's Figure 4."""
    agents = "ps-ar-flexible", "sequence-greedy", "independent-draws", "one-draw"
    return _two_peaks(
        "generation", arms, past_arms, epochs, agents=agents, horizon=1000, **REGRET_ONLY
    )


def truncation(arms: int = 10, past_arms: int = 2500, epochs: int = 1000) -> Study:
    """How many outcomes must PS-AR generate for a draw?"""
    agents: dict[str, Any] = {
        f"m = {length}": {"agent": "ps-ar-flexible", "generated": length}
        for length in (5, 20, 100, 500)
    }
    agents["whole horizon"] = "ps-ar-flexible"
    return _two_peaks("truncation", arms, past_arms, epochs, agents=agents, **REGRET_ONLY)


def history(arms: int = 10, past_arms: int = 2500, epochs: int = 1000) -> Study:
    """How many past arms does a learned prior need?"""
    agents: dict[str, Any] = {
        f"{kind}, {count:,} arms": {"agent": f"ps-ar-{kind}", "past_arms": count}
        for kind in ("mixture", "flexible")
        for count in (max(past_arms // share, 2) for share in (100, 10, 1))
    }
    agents |= {name: name for name in ("oracle-ts", "uniform-ts")}
    return _two_peaks("history", arms, past_arms, epochs, agents=agents, seen=())


def graded(arms: int = 10, past_arms: int = 2500, epochs: int = 1000, levels: int = 11) -> Study:
    """Learn a prior for rewards anywhere from 0 to 1, such as the share of an article read."""
    require_range("arms", arms, 1, MOST_ARMS)
    require_range("levels", levels, 3)
    about = (
        f"Each of {arms} arms has a mean μ from the two-peaked prior of beta-mixture, and pays a "
        f"Beta(4μ, 4 − 4μ) variate. PS-AR approximates rewards by {levels} evenly spaced levels. "
        "The regressions fit an intercept for each arm, and learn nothing from past arms."
    )
    return SequenceStudy(
        name="graded",
        about=about,
        environment=GradedArms(arms=arms),
        agents=("ps-ar-graded", "linear-ts-unknown-noise", "linear-ts", "ucb", "random"),
        model=GLM(UnknownNoise(2.0, 0.1), GaussianPrior(mean=0.5), per_arm=True),
        horizon=500,
        unit="units of reward",
        checkpoints=(0, 50, 500),
        headline_coverage="first",
        draws=99,
        past_arms=past_arms,
        levels=levels,
        epochs=epochs,
    )


def contextual(arms: int = 10, past_arms: int = 2500, epochs: int = 100) -> Study:
    """Learn from past arms how attributes and users' contexts act together, then play new arms."""
    require_range("arms", arms, 1, MOST_ARMS)
    about = (
        f"Each of {arms} arms has attributes Z ~ N(0, I₂), and each user a context X ~ N(0, I₅). "
        "An arm's logit is u₀ + u·(X, Z, X₁Z₁, X₂Z₂), with its own u₀ ~ N(0, 1) and every other u "
        "from N(1, 0.25²). The sizes are those of Zhang and others (arXiv 2502.07064); the formula "
        "is ours. The oracle is PG-TS under this prior. pg-ts, laplace-ts and linear-ts fit (1, X) "
        "for each arm under N(0, I), and learn nothing from past arms."
    )
    agents: dict[str, Any] = {name: name for name in ("oracle-ts", "ps-ar-contextual")}
    agents["empirical-bayes-ts"] = {}
    agents |= {"pg-ts": {"steps": SWEEPS}, "laplace-ts": {}, "linear-ts": {}}
    return SequenceStudy(
        name="contextual",
        about=about,
        environment=ContextualArms(arms),
        agents=agents,
        model=GLM(per_arm=True),
        horizon=500,
        runs=64,
        checkpoints=(0, 50, 500),
        headline_coverage="first",
        draws=39,
        past_arms=past_arms,
        epochs=epochs,
        oracle=Expanded(PGGibbs(model_of_terms(), SWEEPS), terms),
    )


def _two_peaks(name: str, arms: int, past_arms: int, epochs: int, **others: Any) -> Study:
    require_range("arms", arms, 1, MOST_ARMS)
    environment = BetaArms(arms=arms)
    defaults: dict[str, Any] = {"horizon": 500, "runs": 100, "checkpoints": (0, 50, 500)}
    return SequenceStudy(
        name=name,
        about=ABOUT.format(arms=arms),
        environment=environment,
        model=BetaBernoulli(),
        oracle=ConjugateBeta(environment.prior),
        truth=environment.prior,
        past_arms=past_arms,
        epochs=epochs,
        headline_coverage="first",
        draws=99,
        **defaults | others,
    )
