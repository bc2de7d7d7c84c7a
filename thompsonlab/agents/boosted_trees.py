"""Thompson sampling on scikit-learn's boosted trees, after Nilsson and others (2024)."""

import math
from typing import Any

import numpy as np

from thompsonlab.models.base import Arms, Feedback, Spec

FEWEST_ROWS = 4  # an arm with fewer rows has no trees, and is played first


class LeafSums:
    """Boosted trees as arrays, with the count, sum and squares of each leaf's residuals."""

    def __init__(self, model: Any, features: np.ndarray, rewards: np.ndarray) -> None:
        trees = [each.tree_ for each in model.fit(features, rewards).estimators_[:, 0]]
        starts = np.cumsum([0, *(tree.node_count for tree in trees)])
        self.roots = starts[:-1]
        self.depth = model.max_depth
        self.rate = model.learning_rate
        self.level = rewards.mean()
        own = np.arange(starts[-1])
        offsets = np.repeat(self.roots, np.diff(starts))
        children = np.hstack([[tree.children_left, tree.children_right] for tree in trees])
        self.children = np.where(children < 0, own, children + offsets)  # a leaf leads to itself
        self.columns = np.concatenate([tree.feature for tree in trees]).clip(0)
        self.cuts = np.concatenate([tree.threshold for tree in trees])
        self.counts = np.concatenate([tree.n_node_samples for tree in trees]).astype(float)
        means = np.concatenate([tree.value.ravel() for tree in trees])
        self.sums = self.counts * means
        self.squares = self.counts * (np.concatenate([tree.impurity for tree in trees]) + means**2)

    def belief(self, features: np.ndarray) -> tuple[float, float]:
        """The mean reward, and its sd if the leaves' errors were independent."""
        leaves = self._leaves(features)
        counts, means = self.counts[leaves], self.sums[leaves] / self.counts[leaves]
        spreads = np.maximum(self.squares[leaves] / counts - means**2, 0)
        variances = spreads / np.maximum(counts - 1, 1)
        return self.level + self.rate * means.sum(), self.rate * math.sqrt(variances.sum())

    def add(self, features: np.ndarray, reward: float) -> None:
        """Add to each tree's leaf this reward's residual after the trees before it."""
        leaves = self._leaves(features)
        steps = self.rate * self.sums[leaves] / self.counts[leaves]
        residuals = reward - self.level - (steps.cumsum() - steps)
        self.counts[leaves] += 1
        self.sums[leaves] += residuals
        self.squares[leaves] += residuals**2

    def _leaves(self, features: np.ndarray) -> np.ndarray:
        nodes = self.roots
        for _ in range(self.depth):
            nodes = self.children[1 * (features[self.columns[nodes]] > self.cuts[nodes]), nodes]
        return nodes


class BoostedTreeThompson:
    """A plain agent. An arm's trees are grown again whenever ⌈8 ln rows⌉ rises.

    A draw is normal, with `scale` times their sd and a term that fades with the arm's rows. With
    fixed arms each has its own trees.
    """

    def __init__(
        self,
        spec: Spec,
        rng: np.random.Generator,
        per_arm: bool,
        scale: float,
        trees: int,
        depth: int,
    ) -> None:
        self.rng, self.per_arm, self.scale = rng, per_arm, scale
        self.settings = {"n_estimators": trees, "max_depth": depth, "learning_rate": 0.15}
        self.rows: list[list[np.ndarray]] = [[] for _ in range(spec.arms if per_arm else 1)]
        self.fits: dict[int, LeafSums] = {}
        self.low, self.high = math.inf, -math.inf

    def act(self, arms: Arms) -> int:
        """The available arm with the highest draw."""
        scores = self.rng.normal(size=len(arms.available))
        spread = max(self.high - self.low, 0) or 1
        for arm, features in enumerate(np.asarray(arms.features, np.float32)):
            if (block := arm * self.per_arm) in self.fits:
                mean, sd = self.fits[block].belief(np.append(features, 0))
                error_sd = math.hypot(sd, spread / len(self.rows[block]) ** 0.5 / 2)
                scores[arm] = mean + self.scale * error_sd * scores[arm]
            else:
                scores[arm] = np.inf
        scores = np.where(arms.available, scores, -np.inf)
        return int(self.rng.choice(np.flatnonzero(scores == scores.max())))

    def update(self, feedback: Feedback) -> None:
        """Learn from each row's mean reward."""
        from sklearn.ensemble import GradientBoostingRegressor

        columns = feedback.arm, feedback.features, feedback.rewards, feedback.trials
        for arm, features, total, trials in zip(*map(np.asarray, columns), strict=True):
            block, reward = int(arm) * self.per_arm, total / trials
            self.low, self.high = min(self.low, reward), max(self.high, reward)
            (rows := self.rows[block]).append(row := np.r_[features, 0, reward])
            if len(rows) >= FEWEST_ROWS and _stage(len(rows)) > _stage(len(rows) - 1):
                seed, table = int(self.rng.integers(2**31)), np.array(rows)
                model = GradientBoostingRegressor(
                    **self.settings, max_features=0.3, min_samples_leaf=2, random_state=seed
                )
                self.fits[block] = LeafSums(model, table[:, :-1], table[:, -1])
            elif block in self.fits:
                self.fits[block].add(row[:-1].astype(np.float32), reward)


def _stage(rows: int) -> int:
    return math.ceil(8 * math.log(rows))
