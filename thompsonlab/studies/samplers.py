"""What a sampler's error costs a bandit."""

import dataclasses

from thompsonlab.evaluation.comparison.study import Study
from thompsonlab.studies.logistic import logistic

AGENTS = {
    **{f"pg-ts-{steps}": {"agent": "pg-ts", "steps": steps} for steps in (1, 3, 10, 100)},
    **{name: name for name in ("laplace-hmc-ts", "nuts-ts", "hmc-ts", "langevin-ts", "svgd-ts")},
    **{name: name for name in ("laplace-ts", "laplace-ts-diagonal")},
}


def samplers(arms: int = 20, features: int = 10) -> Study:
    """Every sampler on `logistic`, and PG-TS by its sweeps: sample quality, regret and cost."""
    plain = logistic(arms, features)
    return dataclasses.replace(plain, name="samplers", agents=AGENTS, horizon=500, audit=True)
