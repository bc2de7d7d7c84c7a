"""Other libraries' agents as plain agents, each set up as its own manual suggests for the problem.

All see the same features as ours. On a problem with fixed arms each arm gets its own weights, and
otherwise the arms share them. A row of several impressions is given as that many events, or to
Vowpal Wabbit as their mean cost.
"""

import bayesianbandits as bb
import numpy as np
import vowpalwabbit
from mabwiser.mab import MAB


def events(feedback):
    """The arm, features and clicks of the one row that the benchmark's tasks give at a time."""
    clicks = np.arange(feedback.trials[0]) < feedback.rewards[0]
    return int(feedback.arm[0]), feedback.features[0], clicks.astype(float)


def has_features(spec):
    """Whether there is more than the intercept, which is all that a slate's items have."""
    return spec.features > 1


class VowpalWabbit:
    """`--cb_explore_adf` with further options. A logistic loss takes costs of −1 and 1."""

    def __init__(self, spec, rng, options):
        self.per_arm, self.rng, self.signed = spec.fixed_arms, rng, "logistic" in options
        if "--regcb" in options:  # it clips its bounds to the costs' range, by default 0 to 1
            options += f" --cb_min_cost -1 --cb_max_cost {int(self.signed)}"
        self.workspace = vowpalwabbit.Workspace(f"--cb_explore_adf --quiet {options}")

    def act(self, arms):
        self.lines = []
        for arm, row in enumerate(arms.features.tolist()):
            own = arm if self.per_arm else ""
            numbers = " ".join(f"{at}:{value:.5g}" for at, value in enumerate(row) if value)
            self.lines.append(f"|a{own} {numbers}")
        self.shares = np.array(self.workspace.predict(self.lines))
        return int(np.searchsorted(self.shares.cumsum() / self.shares.sum(), self.rng.random()))

    def update(self, feedback):
        arm, _, clicks = events(feedback)
        cost = 1 - 2 * clicks.mean() if self.signed else -clicks.mean()
        self.lines[arm] = f"0:{cost}:{self.shares[arm]} {self.lines[arm]}"
        self.workspace.learn(self.lines)


class BayesianBandits:
    """A logistic GLM with the prior N(0, I / precision), or with no features a Beta prior."""

    def __init__(self, spec, rng, policy, precision=1.0, rate=0.5, strength=2.0):
        self.counts = not has_features(spec)
        if self.counts:
            prior = {0: strength * (1 - rate), 1: strength * rate}
            arms = [
                bb.Arm(arm, lambda shares: shares[..., 1], bb.DirichletClassifier(prior))
                for arm in range(spec.arms)
            ]
            self.agent = bb.Agent(arms, policy, rng)
        elif spec.fixed_arms:
            arms = [bb.Arm(arm, learner=bb.BayesianGLM(precision)) for arm in range(spec.arms)]
            self.agent = bb.ContextualAgent(arms, policy, rng)
        else:
            arms = [bb.Arm(arm) for arm in range(spec.arms)]
            offered = bb.FunctionArmFeaturizer(lambda _, some: self.features[list(some)].T[None])
            model = bb.BayesianGLM(precision)
            self.agent = bb.LipschitzContextualAgent(arms, policy, offered, model, random_seed=rng)

    def act(self, arms):
        self.features = arms.features
        return (self.agent.pull() if self.counts else self.agent.pull(arms.features[:1]))[0]

    def update(self, feedback):
        clicks = events(feedback)[2]
        if self.counts:
            self.agent.update(clicks.astype(int))
        else:
            self.agent.update(self.features[:1], clicks)


class MABWiser:
    """It has no weights that arms share, so there one arm's model scores every row on offer."""

    def __init__(self, spec, rng, policy):
        self.shared, self.contextual, self.rng = not spec.fixed_arms, has_features(spec), rng
        self.untried = list(range(1 if self.shared else spec.arms))  # it must be fitted to act
        self.bandit = MAB(list(self.untried), policy, seed=int(rng.integers(2**31)))

    def act(self, arms):
        if self.untried:
            return self.untried.pop()
        if self.shared:
            scores = self.bandit.predict_expectations(arms.features)
            return int(np.argmax([score[0] for score in scores]))
        return self.bandit.predict(arms.features[:1] if self.contextual else None)

    def update(self, feedback):
        arm, features, clicks = events(feedback)
        contexts = np.tile(features, (len(clicks), 1)) if self.contextual else None
        self.bandit.partial_fit(np.full(len(clicks), 0 if self.shared else arm), clicks, contexts)
