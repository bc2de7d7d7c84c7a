"""A suite of problems in which a textbook model is wrong."""

import dataclasses
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from thompsonlab.environments.misspecified import SCENARIOS, Misspecified
from thompsonlab.errors import InputError, look_up
from thompsonlab.evaluation.comparison.study import Study
from thompsonlab.models.regression.families import Gaussian
from thompsonlab.models.regression.glm import GLM
from thompsonlab.registry.lineup import by_label
from thompsonlab.registry.models import default_model


@dataclass(frozen=True, kw_only=True)
class Suite(Study):
    """The scenarios of these names. The horizon counts rounds, as some serve many visitors."""

    names: Sequence[str]

    def scenarios(self) -> Mapping[str, Study]:
        common = {field.name: getattr(self, field.name) for field in dataclasses.fields(Study)}
        studies = {}
        for name in self.names:
            about, outcome, *_, trials = SCENARIOS[name]
            model = self.model
            if isinstance(model, GLM) and isinstance(model.family, Gaussian):  # only a prior is set
                model = dataclasses.replace(model, family=default_model(outcome, True).family)
            studies[name] = dataclasses.replace(
                Study(**common),
                about=about,
                model=model,
                environment=Misspecified.named(name),
                horizon=trials * self.horizon,
            )
        return studies


def robustness(scenarios: Sequence[str] | None = None) -> Study:
    """Other units, heavy tails, mostly zeros, rare clicks, and collinear or missing features."""
    names = list(SCENARIOS if scenarios is None else by_label(scenarios, "scenario"))
    if not names:
        raise InputError(f"scenarios is empty; choose from {', '.join(SCENARIOS)}.")
    for name in names:
        look_up("scenario", name, SCENARIOS)
    return Suite(
        name="robustness",
        names=names,
        environment=Misspecified.named("textbook"),
        agents=("autoscaled-ts", "laplace-ts-stream", "linear-ts-unknown-noise"),
        horizon=2000,
        runs=256,
        unit="units of reward",
    )
