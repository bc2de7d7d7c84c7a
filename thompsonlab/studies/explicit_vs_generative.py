"""The explicit samplers beside PS-AR, on one posterior."""

from collections.abc import Mapping

from thompsonlab.environments.prior_predictive import PriorPredictive
from thompsonlab.errors import require_range
from thompsonlab.evaluation.comparison.scored import Scored
from thompsonlab.evaluation.comparison.study import Appendix, Study
from thompsonlab.models.regression.glm import GLM
from thompsonlab.models.sequence.contextual import MOST_FEATURES
from thompsonlab.reports.page import number
from thompsonlab.samplers.gibbs.logistic import PGGibbs
from thompsonlab.studies import sequence_report
from thompsonlab.studies.learning_study import LearningStudy

AGENTS = "pg-ts", "nuts-ts", "hmc-ts", "laplace-ts", "svgd-ts", "ps-ar-contextual"
MOST_ARMS = 100
ORACLE_SWEEPS = 20


class ExplicitOrGenerative(LearningStudy):
    """Its report says what the agents that learned their prior paid for it."""

    def appendix(self, agents: Mapping[str, Scored]) -> Appendix:
        learner = agents.get("ps-ar-contextual")
        finding = []
        if learner is not None and learner.training_seconds is not None:
            arms = learner.settings["past_arms"] or self.past_arms
            finding.append(
                f"ps-ar-contextual was never told the prior: it learned one from {arms:,} past "
                f"arms, in {number(learner.training_seconds)} s."
            )
        return Appendix(finding, sequence_report.training(self))


def explicit_vs_generative(
    arms: int = 5, features: int = 3, past_arms: int = 2500, epochs: int = 60
) -> Study:
    """PG Gibbs, NUTS, HMC, Laplace and SVGD beside PS-AR: regret, sample quality and cost."""
    require_range("arms", arms, 2, MOST_ARMS)
    require_range("features", features, 1, MOST_FEATURES)
    model = GLM(per_arm=True)
    about = (
        f"Each of {arms} arms has {features} logistic weights from N(0, I), for a user's "
        f"{features - 1} standard normal features and an intercept. The explicit samplers are told "
        "a prior, which is the true one unless it was set. PS-AR is told none, and learns from "
        "past arms' outcomes. The true prior is Gaussian, as is the one that ps-ar-contextual fits "
        "before its network corrects it, so the study suits it."
    )
    return ExplicitOrGenerative(
        name="explicit-vs-generative",
        about=about,
        environment=PriorPredictive(model, arms, features - 1),
        agents=AGENTS,
        model=model,
        oracle=PGGibbs(model, ORACLE_SWEEPS),
        horizon=500,
        runs=200,
        audit=True,
        headline="sample quality",
        checkpoints=(0, 50, 500),
        draws=99,
        past_arms=past_arms,
        epochs=epochs,
    )
