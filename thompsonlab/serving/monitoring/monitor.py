"""A live agent's warnings. Each kind is issued once, and then shown with its tables."""

from collections import Counter, deque
from collections.abc import Mapping

import numpy as np

from thompsonlab.data.features import any_missing
from thompsonlab.errors import warn
from thompsonlab.samplers.streaming.period_effects import CHANGING
from thompsonlab.serving.inputs.contexts import unknown_category
from thompsonlab.serving.learning.feedback_rows import REWARDS, TRIALS
from thompsonlab.serving.learning.learner import Learner
from thompsonlab.serving.learning.observed import AnyState, ObservedState
from thompsonlab.serving.monitoring.assumptions import FEWEST_ROWS, contradictions
from thompsonlab.serving.monitoring.findings import PASSING, findings

WINDOW = 1024  # the recent rows that a model is checked on
CHECK_EVERY = 256  # rows, and until then whenever their number has doubled


class Monitor:
    """The warnings by their keys, the counts of odd inputs, and the rows that are to be checked.

    `censored`: Many decisions have expired at once. So rows arrive sorted by their reward, and the
    recent ones are no fair sample of the residuals.
    """

    def __init__(
        self, warned: Mapping[str, str], counts: Mapping[str, int], censored: bool = False
    ) -> None:
        self.warned, self.counts, self.censored = dict(warned), Counter(counts), censored
        self._recent: deque[tuple[np.ndarray, np.ndarray]] = deque()
        self._held = self._seen = self._checked = 0
        self._squares, self._fit, self._withdrawn = 0.0, object(), set[str]()

    def warn(self, key: str, message: str) -> None:
        """Tell the user, unless this has been told before."""
        if key not in self.warned:
            self.warned[key] = message
            if key not in self._withdrawn:
                warn(message)

    def count(self, unknown: Mapping[str, int], contexts: np.ndarray, flagged: bool) -> None:
        """Take note of the unknown categories and missing numbers in some contexts."""
        for name, count in unknown.items():
            self.counts[f"contexts whose {name!r} was missing or unknown"] += count
            self.warn(f"unknown {name}", unknown_category(name))
        if any_missing(contexts):
            self.counts["contexts with a missing number"] += int(np.isnan(contexts).any(1).sum())
            how = "is a value of its own" if flagged else "counts as its mean so far"
            self.warn(
                "missing",
                f"A context had a missing number, which {how}; diagnostics() tells how often.",
            )

    def watch(self, state: AnyState, expired: int = 0) -> None:
        """Look at a state that has just been updated, with so many rows by their expiry."""
        self.censored |= expired >= FEWEST_ROWS
        self.report(state)
        if (learner := state.learner) is not None:
            self._watch(learner)

    def report(self, state: AnyState) -> None:
        """Warn of what the observation model's last fit found, if it is a new one."""
        if isinstance(state, ObservedState) and state.posterior is not self._fit:
            self._fit, found = state.posterior, dict(findings(state))
            for key in self.warned.keys() - found.keys():
                if key.startswith(PASSING):
                    del self.warned[key]
                    self._withdrawn |= {key} & set(PASSING)  # as these may come and go
            for key, message in found.items():
                self.warn(key, message)

    def _watch(self, learner: Learner) -> None:
        if learner.failures and "failures" not in self.warned:
            found = [f"{name}: {count}" for name, count in learner.diagnostics().items() if count]
            found = [each for each in found if not (learner.forgets and CHANGING in each)]
            if found:
                self.warn("failures", f"The agent's beliefs may be off ({'; '.join(found)}).")
        if not (added := sum(len(means) for _, means in learner.fitted)):
            return
        self._recent.extend(learner.fitted)
        self._seen, self._held = self._seen + added, self._held + added
        while self._held - len(self._recent[0][1]) >= WINDOW:
            self._held -= len(self._recent.popleft()[1])
        fresh = self._seen - self._checked
        if fresh >= min(self._checked, CHECK_EVERY) or learner.fitted[0][0][0, TRIALS] > 1:
            self.check(learner)

    def check(self, learner: Learner) -> None:
        """Test the model against the recent rows, if any are new."""
        if fresh := self._seen - self._checked:
            rows, fitted = map(np.concatenate, zip(*self._recent, strict=True))
            squares = (rows[:, REWARDS] - rows[:, TRIALS] * fitted) ** 2 / rows[:, TRIALS]
            self._squares, self._checked = self._squares + squares[-fresh:].sum(), self._seen
            for key, message in contradictions(learner, rows, fitted, self._squares / self._seen):
                if key == "prior" or not self.censored:
                    self.warn(key, message)
