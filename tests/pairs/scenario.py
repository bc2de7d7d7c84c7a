"""One easy problem, and the life of an agent on it. Capabilities change both through their hooks.

Of three arms one is good for each user, and the other two are equally poor. Every scenario has the
same batches, so that they share their compiled programs.
"""

import contextlib
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import pandas as pd

import thompsonlab as tl

ARMS = ["a", "b", "c"]
BATCHES, BATCH = 3, 252  # an update of over 256 rows would be split, and compiled twice
DRAWS = 4  # behind decisions and readings alike, which then share a program
EXPLORE = 0.6  # so that every arm has data enough, and the log is fit to replay
START, DAY = pd.Timestamp("2025-03-01", tz="UTC"), pd.Timedelta(days=1)


class Rewards(NamedTuple):
    """A kind of reward: the poor and the good arm's mean, and draws given (rng, means)."""

    poor: float
    good: float
    draw: Callable


CLICKS = Rewards(0.1, 0.9, lambda rng, means: rng.binomial(1, means))


class Capability:
    """Each hook is given the scenario. Capabilities with the same `slot` exclude each other."""

    slot = None

    def declare(self, s):
        """Change the problem, or the arguments that the agent is made with."""

    def start(self, s):
        """The agent is made, and has no data. What will be refused must be refused here."""

    def before_data(self, s):
        """Nothing was refused."""

    def chosen(self, s, batch):
        """This batch's decisions are made, and wait for their rewards."""

    def check(self, s):
        """The agent has learned. Assert what would be false if this capability were ignored."""


class Scenario:
    """
    Attributes:
        arms, options: The arguments of `live`.
        users: A row for each kind of user, with no columns if the agent is told nothing of them.
        best: The good arm of each kind of user.
        places: The length of a slate.
        dated: Calls carry a time, a day for each batch.
        late: A batch's rewards come after the next batch is chosen.
        silent: Only rewards other than 0 are reported, and nothing expires until the end.
        returning: A third of the later batches' users came in the first.
        visits: A row for each decision so far.
    """

    def __init__(self, capabilities, folder, seed):
        self.capabilities, self.folder = capabilities, folder
        self.rng, self.closing = np.random.default_rng(seed), contextlib.ExitStack()
        self.arms, self.options = ARMS, {"explore": EXPLORE, "draws": DRAWS, "seed": seed}
        self.rewards, self.users, self.best = CLICKS, pd.DataFrame(index=[0]), np.array(["c"])
        self.places, self.dated, self.late, self.returning = 1, False, False, False
        self.visits, self.silent = pd.DataFrame(), False

    def has(self, kind):
        return any(isinstance(each, kind) for each in self.capabilities)

    def start(self):
        """Make the agent and try its calls, without giving it any data."""
        self._each("declare")
        self.open(self.arms, **self.options)
        self._each("start")

    def learn(self):
        self._each("before_data")
        for batch in range(BATCHES):
            self.visits = pd.concat([self.visits, self._batch(batch)], ignore_index=True)
            self._each("chosen", batch)
            if batch >= self.late:
                self._pay(batch - self.late, batch)
        if self.late:
            self._pay(BATCHES - 1, BATCHES)

    def check(self):
        """Each user gets the good arm, whose mean is known in the rewards' own units."""
        self.require_best(self.agent)
        for kind, best in enumerate(self.best):
            self.require_means(self.agent.beliefs(self.context(kind), draws=DRAWS)["mean"], best)
        if self.silent:
            self.agent.expire()
        assert self.agent.log()["reward"].tolist() == self.visits["reward"].tolist()
        self._each("check")

    def open(self, arms, **options):
        self.agent = tl.live(arms, **options)
        if "store" in options:
            self.closing.enter_context(self.agent)

    def local(self):
        """The agent in this process."""
        return self.agent.rebuilt() if isinstance(self.agent, tl.StoredAgent) else self.agent

    def context(self, kind):
        return None if self.users.columns.empty else self.users.iloc[kind].to_dict()

    def contexts(self, kinds):
        """These kinds of user, whose numbers differ a little from one to the next."""
        if self.users.columns.empty:
            return None
        table = self.users.iloc[kinds].reset_index(drop=True)
        for name in table.select_dtypes("number"):
            table[name] = table[name] * self.rng.uniform(0.95, 1.05, len(table))
        return table

    def when(self, day):
        return {"time": START + day * DAY} if self.dated else {}

    def paid(self, good):
        return self.rewards.draw(self.rng, np.where(good, self.rewards.good, self.rewards.poor))

    def serve(self, server, context, **more):
        """One visit's decisions, from an agent or a policy."""
        if self.places == 1:
            return [server.choose(context, **more)]
        return server.choose_top(self.places, context, **more)

    def require_best(self, server, best=None, **more):
        for kind, arm in enumerate(self.best if best is None else best):
            share = server.probabilities(self.context(kind), draws=DRAWS, **more)[arm]
            assert (share - EXPLORE / len(ARMS)) / (1 - EXPLORE) > 0.9

    def require_means(self, means, best):
        """Each arm's mean is nearer to its own truth than to the other kind of arm's."""
        poor, good, _ = self.rewards
        truth = np.where(np.array(ARMS) == best, good, poor)
        assert np.abs(np.asarray(means) - truth).max() < (good - poor) / 2

    def _each(self, hook, *arguments):
        for capability in self.capabilities:
            getattr(capability, hook)(self, *arguments)

    def _batch(self, batch):
        count, when = BATCH // self.places, self.when(batch)
        numbers = np.arange(count)
        kinds = numbers % len(self.users)
        users = np.where(numbers < count // 3, numbers, numbers + batch * count)
        contexts, ids = self.contexts(kinds), {"user": users} if self.returning else {}
        if self.places == 1:
            made = self.agent.choose_many(count if contexts is None else contexts, **ids, **when)
        else:
            rows = [None] * count if contexts is None else contexts.to_dict("records")
            each_user = [{"user": user} if self.returning else {} for user in users]
            visits = zip(rows, each_user, strict=True)
            made = [d for row, user in visits for d in self.serve(self.agent, row, **user, **when)]
        table = pd.DataFrame(
            [(each.id, each.arm, each.propensity) for each in made],
            columns=["id", "arm", "propensity"],
        )
        table["best"], table["user"] = (x.repeat(self.places) for x in (self.best[kinds], users))
        return table.assign(batch=batch, reward=self.paid(table["arm"] == table["best"]))

    def _pay(self, batch, day):
        due = self.visits[self.visits["batch"] == batch]
        if (
            self.late or self.silent
        ):  # as a site reports them: in any order, and only those that paid
            due = due[due["reward"] != 0].sample(frac=1, random_state=self.rng)
        self.agent.reward(due["id"].tolist(), due["reward"].tolist(), **self.when(day))
        if self.late and not self.silent:
            assert self.agent.expire(before=START + (batch + 0.5) * DAY) == BATCH - len(due)
        if isinstance(self.agent, tl.StoredAgent):
            self.agent.sync()
