"""The agents of the traffic study: the live default, an agent told the truth, and two libraries."""

import numpy as np
from scipy.special import expit
from traffic_world import ARMS, CENTRES, DAYS, OWN_SLOPE, SDS, World

import thompsonlab as tl


class Live:
    """`live`, which is passed whatever the site has, and is told nothing else."""

    def __init__(self, world: World, seed, agent=None):
        self.on, self.slate = world.on, len(world.visibility)
        context = ["age", "income"] if "context" in self.on else 0
        self.agent = tl.live(range(ARMS), agent, context=context, seed=seed, keep_log=0)

    def choose(self, batch):
        count, on = len(batch.users), self.on
        contexts = batch.contexts if "context" in on else None
        time = batch.time if "cycle" in on or "delays" in on else None
        users = batch.users.tolist() if "users" in on else None
        if self.slate == 1:
            made = self.agent.choose_many(
                count if contexts is None else contexts, time=time, user=users
            )
        else:
            rows = zip(
                *([None] * count if c is None else c for c in (contexts, users)), strict=True
            )
            top = self.agent.choose_top
            made = [
                each for row, user in rows for each in top(self.slate, row, time=time, user=user)
            ]
        return np.transpose([(each.arm, each.id) for each in made]).reshape(2, count, -1)

    def reward(self, ids, paid):
        self.agent.reward(ids, paid)

    def convert(self, ids, time):
        self.agent.reward(ids, np.ones(len(ids)), time=time)


class Tabled:
    """The others' bookkeeping: a row for each shown arm. A user who returns keeps their arms."""

    def __init__(self, world: World, seed):
        self.world, self.rng, self.kept, self.size = world, np.random.default_rng(seed), {}, 0
        self.slate = len(world.visibility)
        rows = len(world.keen) * self.slate
        self.arm, self.position, self.visit, self.user = np.zeros((4, rows), int)
        (self.time, self.paid), self.features = np.zeros((2, rows)), np.zeros((rows, 2))

    def choose(self, batch):
        self.learn(batch.time)
        features, new = (
            (batch.contexts - CENTRES) / SDS * ("context" in self.world.on),
            batch.visit == 0,
        )
        self.kept.update(zip(batch.users[new], self.slates(features[new], batch.time), strict=True))
        arms = np.array([self.kept[user] for user in batch.users])
        ids = np.arange(self.size, self.size + arms.size).reshape(arms.shape)
        self.arm[ids], self.position[ids], self.time[ids] = arms, np.arange(self.slate), batch.time
        self.visit[ids], self.user[ids] = batch.visit[:, None], batch.users[:, None]
        self.features[ids], self.size = features[:, None], self.size + arms.size
        return arms, ids

    def reward(self, ids, paid):
        self.paid[ids] = paid

    def convert(self, ids, time):
        self.paid[ids] = 1


class Exact(Tabled):
    """What `uniform-ts` does, for clean traffic."""

    def learn(self, now):
        arm, paid = self.arm[: self.size], self.paid[: self.size]
        self.shapes = [1 + np.bincount(arm, part, ARMS) for part in (paid, 1 - paid)]

    def slates(self, features, time):
        return self.rng.beta(*self.shapes, (len(features), ARMS)).argmax(1)[:, None]


class Told(Tabled):
    """Thompson sampling that knows the cycle, the delays, the visibilities and who may return.

    It also knows the features' units, and how far arms differ in their slopes. Each arm's rate has
    a uniform prior, as in exact Thompson sampling, and the posterior is Laplace's.
    """

    def __init__(self, world, seed):
        super().__init__(world, seed)
        slopes = np.linalg.inv(np.kron(1 + OWN_SLOPE**2 * np.eye(ARMS), np.eye(2)))
        self.at_level = np.arange(3 * ARMS) % 3 == 2
        self.prior = np.zeros((3 * ARMS,) * 2)
        self.prior[np.ix_(~self.at_level, ~self.at_level)] = slopes
        self.weights = np.zeros((ARMS, 3))

    def learn(self, now):
        world, rows = self.world, slice(self.size)
        first_sale = np.full(len(world.keen), np.inf)
        np.minimum.at(
            first_sale, self.user[rows][paid := self.paid[rows] > 0], self.visit[rows][paid]
        )
        rows = np.flatnonzero(self.visit[rows] <= first_sale[self.user[rows]])
        arm, paid, time = self.arm[rows], self.paid[rows], self.time[rows]
        # The chance that a user is keen, after so many visits with no sale.
        unsold = (1 - expit(world.levels.mean()) * world.visibility.sum()) ** self.visit[rows]
        keen = world.keen_share * unsold / (world.keen_share * unsold + 1 - world.keen_share)
        exposure = keen * world.visibility[self.position[rows]] * world.matured(now - time)
        design, offsets = (
            np.column_stack([self.features[rows], np.ones(len(rows))]),
            world.cycle(time),
        )
        for _ in range(20):
            rate = expit((design * self.weights[arm]).sum(1) + offsets)
            odds = (1 - rate) / (1 - exposure * rate)
            level = expit(self.weights.ravel()) * self.at_level
            score = (1 - 2 * level) * self.at_level - self.prior @ self.weights.ravel()
            self.precision = self.prior + np.diag(2 * level * (1 - level))
            for each in range(ARMS):
                own, at = arm == each, slice(3 * each, 3 * each + 3)
                score[at] += ((paid - exposure * rate) * odds)[own] @ design[own]
                information = (exposure * rate * (1 - rate) * odds)[own]
                self.precision[at, at] += design[own].T * information @ design[own]
            step = np.linalg.solve(self.precision, score)
            self.weights = self.weights + step.reshape(ARMS, 3) / max(np.abs(step).max(), 1)
            if step @ score < 1:
                break

    def slates(self, features, time):
        noise = self.rng.normal(size=(3 * ARMS, len(features)))
        drawn = np.linalg.solve(np.linalg.cholesky(self.precision).T, noise).T.reshape(-1, ARMS, 3)
        drawn = drawn + self.weights
        scores = (drawn[..., :2] @ features[..., None])[..., 0] + drawn[..., 2]
        return np.argsort(-scores)[:, : self.slate]


class Library(Tabled):
    """What a careful user would do: standard units, and features for the time and the position.

    Under delays it learns from a visit once, `window` days later. It may leave returns out.
    """

    def __init__(self, world, seed, window, returns):
        super().__init__(world, seed)
        self.window, self.returns, self.learned = window * ("delays" in world.on), returns, 0

    def learn(self, now):
        due = self.time[: self.size].searchsorted(now - self.window, "right")
        rows, self.learned = np.arange(self.learned, due), due
        if len(rows := rows[self.returns | (self.visit[rows] == 0)]):
            self.update(rows)

    def shared(self, features, times, positions):
        """(rows, 8) The user's features, the week's sine and cosine, a trend, positions and a 1."""
        times, positions = np.broadcast_arrays(times, positions, features[:, 0])[:2]
        angles = 2 * np.pi * times / 7
        timing = np.column_stack([np.sin(angles), np.cos(angles), times / DAYS - 0.5])
        places = np.column_stack([positions == 1, positions == 2, np.ones(len(times))])
        return np.hstack([features, timing * ("cycle" in self.world.on), places])


class VowpalWabbit(Library):
    """`--cb_explore_adf`, asked for the first position. The others are drawn from what is left."""

    def __init__(self, world, seed, options, window=1, returns=False):
        import vowpalwabbit

        super().__init__(world, seed, window, returns)
        self.signed, self.chances = "logistic" in options, {}
        self.workspace = vowpalwabbit.Workspace(f"--cb_explore_adf -q ua --quiet {options}")

    def lines(self, row):
        texts = [f"{at}:{value:.4g}" if value else "" for at, value in enumerate(row.tolist())]
        shared = f"shared |u {' '.join(texts[:2])} |s {' '.join(texts[2:])}"
        return [shared, *(f"|a arm{arm}" for arm in range(ARMS))]

    def slates(self, features, time):
        shares = np.array(
            [self.workspace.predict(self.lines(row)) for row in self.shared(features, time, 0)]
        )
        slates = np.argsort(-np.log(shares + 1e-12) - self.rng.gumbel(size=shares.shape))
        for row, own in zip(features, shares, strict=True):
            self.chances[row.tobytes(), time] = own
        return slates[:, : self.slate]

    def update(self, rows):
        shared = self.shared(self.features[rows], self.time[rows], self.position[rows])
        for at, row in zip(rows, shared, strict=True):
            lines, arm = self.lines(row), self.arm[at]
            drawn = not (self.position[at] or self.visit[at])
            chance = self.chances[self.features[at].tobytes(), self.time[at]][arm] if drawn else 1
            cost = 1 - 2 * self.paid[at] if self.signed else -self.paid[at]
            lines[1 + arm] = f"0:{cost}:{max(chance, 1e-4)} {lines[1 + arm]}"
            self.workspace.learn(lines)


class BayesianBandits(Library):
    """Thompson sampling on its logistic GLM, with shared weights and each arm's own times `own`."""

    def __init__(self, world, seed, precision, own, window=1, returns=False):
        import bayesianbandits as bb

        super().__init__(world, seed, window, returns)
        self.own, self.model = own, bb.BayesianGLM(precision, link="logit", random_state=seed)

    def design(self, shared, arms):
        own = np.eye(ARMS)[arms][:, :, None] * shared[:, None, [0, 1, -1]]
        return np.hstack([shared, self.own * own.reshape(len(arms), -1)])

    def slates(self, features, time):
        count = len(features)
        design = self.design(
            self.shared(features, time, 0).repeat(ARMS, 0), np.tile(range(ARMS), count)
        )
        drawn = self.model.sample(design, size=count).reshape(count, count, ARMS)
        return np.argsort(-drawn[range(count), range(count)])[:, : self.slate]

    def update(self, rows):
        shared = self.shared(self.features[rows], self.time[rows], self.position[rows])
        self.model.partial_fit(self.design(shared, self.arm[rows]), self.paid[rows])
