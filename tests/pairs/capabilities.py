"""The capabilities that are tested in pairs. One more entry in `CAPABILITIES` meets all others."""

import json

import numpy as np
import pandas as pd
from scipy.special import expit, softmax

import thompsonlab as tl
from tests.click_logs import SAVED_PRIOR
from tests.pairs import models
from tests.pairs.scenario import ARMS, BATCH, CLICKS, DAY, DRAWS, START, Capability, Rewards

# The columns are those that SAVED_PRIOR reads. It expects most of "amazing".
ITEMS = pd.DataFrame({"length": [19, 23, 21], "section": ["boring", "boring", "amazing"]}, ARMS)


class Outcome(Capability):
    slot = "rewards"

    def __init__(self, outcome, rewards, **options):
        self.rewards, self.options = rewards, {"outcome": outcome, **options}

    def declare(self, s):
        s.rewards = self.rewards
        s.options |= self.options


class UserFeatures(Capability):
    """Each of three users has another good arm. It takes both columns to tell them apart."""

    def declare(self, s):
        s.users = pd.DataFrame({"income": [2e4, 9e4, 2e4], "device": ["phone", "phone", "desktop"]})
        s.best, s.options["context"] = np.array(ARMS), s.users


class ArmFeatures(Capability):
    def declare(self, s):
        s.arms = ITEMS

    def check(self, s):
        """Given one another's features, the arms swap places. A prior has its own check.

        The default's arms keep effects of their own, so there the best only loses much of its lead.
        """
        if s.has(LearnedPrior):
            return
        moved = dict(zip(ARMS, np.roll(ARMS, 1).tolist(), strict=True))
        if "MixedEffects" not in repr(s.local()):
            s.require_best(s.agent, [moved[arm] for arm in s.best], features=ITEMS.rename(moved))
            return
        for kind, best in enumerate(s.best):
            both = (
                s.agent.beliefs(s.context(kind), features=f) for f in (ITEMS, ITEMS.rename(moved))
            )
            own, swapped = (each["mean"][best] - each["mean"][moved[best]] for each in both)
            assert swapped < own / 2


class Stated(Capability):
    slot = "model"

    def __init__(self, build):
        self.build = build

    def declare(self, s):
        s.options["model"] = self.build(s)
        s.options.pop("values", None)  # the model has them

    def check(self, s):
        """Only a stated model has variables to show."""
        assert "weights" in s.local().to_arviz(s.context(0), draws=DRAWS).posterior


class Program(Stated):
    """Its default, NUTS, is traced anew for each agent, so only a chain's hard cases take it."""

    def declare(self, s):
        super().declare(s)
        if not (s.has(SaveAndLoad | HalfLife | Export) or s.options.get("outcome") == "real"):
            s.options["agent"] = "laplace-ts"


class TrainedOnPrior(Stated):
    def declare(self, s):
        super().declare(s)
        s.options["agent"] = {"agent": "ps-ar", "past_arms": 200, "epochs": 1}

    def check(self, s):
        assert isinstance(s.local()._state.learner.agent.posterior, tl.PSAR | tl.RegressionPSAR)


class Named(Capability):
    def declare(self, s):
        s.options.setdefault("agent", "laplace-ts")

    def check(self, s):
        assert ("Standardised" in repr(s.local())) != s.has(Stated)
        assert not any("diverg" in name for name in s.agent.diagnostics())  # as NUTS would count


class LearnedPrior(Capability):
    def declare(self, s):
        s.arms, s.options["prior"] = ITEMS, SAVED_PRIOR
        if s.rewards is CLICKS:  # the prior knows rates of a few percent
            s.rewards = CLICKS._replace(poor=0.015, good=0.3)

    def before_data(self, s):
        means = s.agent.beliefs()["mean"]
        assert 2 * max(means["a"], means["b"]) < means["c"] < 0.1


class Time(Capability):
    def declare(self, s):
        s.dated = s.late = True

    def check(self, s):
        assert s.agent.log()["time"].tolist() == (START + s.visits["batch"] * DAY).tolist()


class HalfLife(Capability):
    """Long ago another arm was the good one, with more data than the agent will see again."""

    def declare(self, s):
        s.dated, s.options["half_life"] = True, 30 * DAY

    def before_data(self, s):
        arms = np.resize(ARMS, 1000)
        kinds = np.arange(len(arms)) // len(ARMS) % len(s.users)
        rewards = s.paid(np.roll(arms, 1) == s.best[kinds])
        s.agent.record(arms, rewards, context=s.contexts(kinds), **s.when(-900))
        s.agent.advance(START)


class Users(Capability):
    def declare(self, s):
        s.returning = True

    def check(self, s):
        visits = s.visits.assign(place=s.visits.index % s.places)
        repeats = visits.duplicated(["user", "place"])
        assert repeats.sum() > BATCH / 2
        assert (visits.groupby(["user", "place"])["arm"].nunique() == 1).all()
        assert s.agent.log()["repeat"].tolist() == repeats.tolist()


class OnlyClicks(Capability):
    """An agent that ignored the waiting decisions would believe that every arm always pays."""

    def declare(self, s):
        s.silent = True
        s.options["exposure"] = True


class Slates(Capability):
    def declare(self, s):
        s.places = 2

    def check(self, s):
        first, second = s.visits["arm"].to_numpy().reshape(-1, 2).T
        assert (first != second).all()
        assert s.agent.log()["position"].tolist() == [1, 2] * len(first)


class Store(Capability):
    def declare(self, s):
        if not s.has(SaveAndLoad):  # which moves its file in
            s.options["store"] = s.folder / "agents.db"

    def check(self, s):
        with tl.StoredAgent(s.folder / "agents.db") as other:
            s.require_best(other)


class SaveAndLoad(Capability):
    """In the middle, with data learned and decisions waiting."""

    def chosen(self, s, batch):
        if batch == 1:
            before = s.agent.beliefs(s.context(0), draws=DRAWS)
            s.agent.save(path := s.folder / "saved.agent")
            program = s.options["model"] if s.has(Program) else None
            s.agent = tl.LiveAgent.load(path, model=program)
            pd.testing.assert_frame_equal(s.agent.beliefs(s.context(0), draws=DRAWS), before)
            if s.has(Store):
                s.open(s.agent, store=s.folder / "agents.db")


class Export(Capability):
    def start(self, s):
        s.serve(s.agent.export(), s.context(0), **({"user": "first"} if s.returning else {}))

    def check(self, s):
        s.agent.export(path := s.folder / "exported.policy")
        s.require_best(tl.Policy.load(path))
        greedy = tl.Policy.load(path, explore=0, seed=0)
        for kind, best in enumerate(s.best):
            slates = [[each.arm for each in s.serve(greedy, s.context(kind))] for _ in range(20)]
            assert sum(slate[0] == best for slate in slates) > 15
            assert {len(set(slate)) for slate in slates} == {s.places}


class Replay(Capability):
    """On its own log, the same agent gains much of what the good arms would, over random ones."""

    def check(self, s):
        log = s.agent.log()
        offered = map(json.loads, log["eligible"])
        log["best"] = [
            b if b in o else o[0] for b, o in zip(s.visits["best"], offered, strict=True)
        ]
        given = {k: s.options[k] for k in ("model", "prior", "outcome", "values") if k in s.options}
        if s.arms is ITEMS:
            given["items"] = ITEMS.reset_index(names="arm")
        agents = {"same": self._agent(s), "best": "column:best", "random": "random"}
        found = tl.replay(log, agents=agents, runs=4, **given).summary()["agents"]
        same, best, random = (found[name]["value"] for name in agents)
        assert best - random > (s.rewards.good - s.rewards.poor) / 5
        assert same - random > (best - random) / 2

    def _agent(self, s):
        """By name, as the default line-up would compile its rivals too."""
        if "agent" in s.options or s.has(LearnedPrior):
            return s.options.get("agent", "ps-ar-mixture")
        return "laplace-ts-reservoir" if {"model", "values"} & s.options.keys() else "autoscaled-ts"


class Audit(Capability):
    """`audit` takes a model and the agent's log. `compare` audits an agent, or a prior."""

    def start(self, s):
        if s.has(LearnedPrior):
            tl.compare("logistic", prior=tl.ItemPrior.load(SAVED_PRIOR), audit=True)

    def check(self, s):
        (self._of_agent if s.has(Named) else self._of_log)(s)

    def _of_agent(self, s):
        world = tl.PriorPredictive(models.regression(s), arms=len(ARMS))
        study, name = tl.Study(name="easy", environment=world), s.options["agent"]
        found = tl.compare(study, agents=[name], runs=8, horizon=100, audit=True).summary()
        assert found["sample_quality"][name]["total_variation"] < 0.3

    def _of_log(self, s):
        (arms, users), log = models.designs(s), s.agent.log()
        log = log.join(arms, on="arm")
        features = [*arms.columns[:-1], *(name for name in log if name.startswith("context_"))]
        model = s.options.get("model") or models.regression(s)
        given = {"model": model, "features": features, "samplers": ["laplace"], "chains": 2}
        if "outcome" not in s.options:  # clicks add up, and the reference is quick on a few rows
            rows = log.round({"context_income": -4}).groupby(["arm", *features])["reward"]
            log, given["trials"] = rows.agg(reward="sum", trials="size").reset_index(), "trials"
        summary = tl.audit(log, **given).summary()
        assert not summary["reference"]["fault"]
        for found in (summary["reference"], summary["samplers"]["laplace"]):
            for (_, user), best in zip(users.iterrows(), s.best, strict=True):
                s.require_means(self._means(s, model, found["mean"], np.kron(arms, [user])), best)

    def _means(self, s, model, weights, features):
        """Each arm's mean reward at these weights."""
        outcome = s.options.get("outcome", "binary")
        if outcome == "category":
            return model.family.mean(np.reshape(weights, (len(ARMS), -1)).T)
        weights = np.reshape(weights, (-1, features.shape[1]))
        scores = (weights * features).sum(1) * (model.args[1] if s.has(Program) else 1)
        return {"binary": expit, "count": np.exp}.get(outcome, np.asarray)(scores)


def _category(rng, means):
    chances = softmax(np.sign(means - 1)[:, None] * [-2.0, 0, 2.0], axis=1)
    return rng.multinomial(1, chances) @ models.VALUES


def _real(rng, means):
    return rng.normal(means, models.NOISE["real"])


# They declare in this order, so a model comes after the rewards and the features that it must fit.
CAPABILITIES = {
    "count": Outcome("count", Rewards(20, 60, lambda rng, means: rng.poisson(means))),
    "unit": Outcome("unit", Rewards(0.2, 0.8, lambda rng, m: rng.beta(15 * m, 15 * (1 - m)))),
    "real": Outcome("real", Rewards(1e4, 1.4e4, _real)),
    "category": Outcome("category", Rewards(0.15, 1.85, _category), values=models.VALUES),
    "user_features": UserFeatures(),
    "arm_features": ArmFeatures(),
    "model": Stated(models.regression),
    "ps-ar": TrainedOnPrior(models.regression),
    "program": Program(models.program),
    "named": Named(),
    "prior": LearnedPrior(),
    "time": Time(),
    "half_life": HalfLife(),
    "users": Users(),
    "slates": Slates(),
    "only_clicks": OnlyClicks(),
    "store": Store(),
    "save": SaveAndLoad(),
    "export": Export(),
    "replay": Replay(),
    "audit": Audit(),
}
