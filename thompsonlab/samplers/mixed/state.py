"""The mixed-effects model as it learns: its data, its latest posterior, and when to fit again."""

from typing import NamedTuple, Self

import numpy as np

from thompsonlab.models.mixed_belief import Mixed
from thompsonlab.models.observation.delays import Reports
from thompsonlab.models.observation.rows import (
    ARM,
    FAR_PAST,
    OBSERVATIONS,
    OPENED,
    RECORDED,
    SQUARES,
    TIME,
    TOTAL,
    joined,
    remembered,
)
from thompsonlab.samplers.mixed.checks import changing_arms, curved_features
from thompsonlab.samplers.mixed.design import checked_values
from thompsonlab.samplers.mixed.fitting import Estimates, MixedFit, fitted
from thompsonlab.samplers.mixed.late_totals import with_late_totals
from thompsonlab.samplers.mixed.ledger import Ledger, Scatter, Structure
from thompsonlab.samplers.mixed.merging import merged

PLAIN_WINDOW, WINDOW, WINDOW_CELLS = 512, 4096, 2**20  # recent rows: plain, and otherwise
EVENTS_A_WEIGHT = 10  # more rows stay unmerged until there are so many, as merging needs a good fit
GROWTH, NEW_ARM_GROWTH, LONGEST_WAIT = 1 / 24, 1 / 8, 256  # of the trials, between two fits
WORK_A_TRIAL = 2e5  # multiplications; a larger fit is made less often
MANY_PERIODS = 96  # of recent rows, which are then merged sooner
KEPT_RETIRED, RETIRED_CELLS = 256, 2**21


class Posterior(NamedTuple):
    """What is kept of a fit.

    Attributes:
        units: (2, features) The centres and widths that the belief reads features in.
        due: The number of trials after which the next is made.
        trials: How many it remembers.
        visibility: (positions, 2) Each position, and how often it is seen for the first's once.
        usual: The rewards between these two are not wild.
        wild: (any, 2) The column and the value of each wild one. Column 0 is the reward.
        waiting, varied: Decisions that wait count as evidence; two rewards have differed.
        changing, unvisited, converged, curved: For diagnostics.
    """

    belief: Mixed
    estimates: Estimates
    units: np.ndarray
    due: float
    trials: float
    visibility: np.ndarray
    usual: np.ndarray
    wild: np.ndarray
    waiting: bool
    varied: bool
    changing: int
    unvisited: int
    converged: bool
    curved: np.ndarray


class Refit(NamedTuple):
    """A fit, the recent rows that were then merged, if any, and the fit to the orders' values."""

    fit: MixedFit
    leaving: np.ndarray | None
    values: MixedFit | None


class MixedState(NamedTuple):
    """It never changes, so a refused update leaves it whole.

    Attributes:
        items: (any, features) Of the arms on offer.
        settled: The number of trials at which the newest arm came, or minus infinity.
        values: Where revenue is a rate of orders times their values, the model of those values.
            Each of its trials is an order, and the ledger here holds only whether there was one.
    """

    ledger: Ledger
    items: np.ndarray
    posterior: Posterior
    settled: float = -np.inf
    values: "MixedState | None" = None

    @classmethod
    def start(cls, structure: Structure, items: np.ndarray) -> Self:
        """Before any data."""
        fit = fitted(Ledger.empty(structure, len(items)), items, None)
        return cls(fit.model.ledger, items, _posterior(fit, -np.inf))

    def with_order_values(self) -> Self:
        """Before any data, ready for revenue. Its own outcome must be binary."""
        shape, half_life = (len(self.items), 1, 1), self.ledger.structure.half_life
        structure = Structure.of("real", shape, half_life, periods=False, unrewarded="unknown")
        return self._replace(values=self.start(structure, self.items[:, -1:]))

    def at(self, now: float, timed: bool) -> Self:
        """With its clock at this time. Visits from before the first real time become one period."""
        ledger, reports = self.ledger, self.ledger.reports
        if timed and not ledger.timed:
            recent, cells = ledger.recent.copy(), ledger.merged.copy()
            recent[:, TIME] = cells[:, TIME] = FAR_PAST
            spans, reports = np.full((min(len(cells), 1), 2), FAR_PAST), reports.none()
            ledger = ledger._replace(recent=recent, merged=cells, spans=spans, timed=True, now=now)
        reports = reports.at(now, float(remembered(ledger.now, now, ledger.structure.half_life)))
        values = self.values and self.values.at(now, timed)
        return self._replace(ledger=ledger._replace(now=now, reports=reports), values=values)

    def without_future(self) -> Self:
        """With the rows of a wrong time, from which the clock has been set back, at the present."""
        recent, now = self.ledger.recent, self.ledger.now
        if recent[:, TIME].max(initial=now) <= now:
            return self
        recent = recent.copy()
        recent[:, TIME] = np.minimum(recent[:, TIME], now)
        values = self.values and self.values.without_future()
        return self._replace(ledger=self.ledger._replace(recent=recent), values=values)

    def adding(self, rows: np.ndarray) -> Self:
        """With these rows."""
        return self._replace(ledger=self.ledger._replace(recent=joined(self.ledger.recent, rows)))

    def recording(self, rows: np.ndarray, scatter: np.ndarray) -> Self:
        """With rows of totals, whose squares are filled in here. `scatter` is as in `Feedback`.

        A total with no trials is a late reward, or if negative a refund, for earlier visits. Its
        `scatter` is the sum of its orders' squares.
        """
        totals, trials, structure = rows[:, TOTAL], rows[:, RECORDED], self.ledger.structure
        means, real = totals / np.maximum(trials, 1), trials > 0
        state = self.with_origin(means[real])
        origin, reports, now = state.ledger.origin or 0, self.ledger.reports, self.ledger.now
        rows[:, SQUARES] = scatter.clip(0) + trials * (means - origin) ** 2
        rows[:, OBSERVATIONS] = np.where(scatter < 0, real, trials)
        # A total does not tell its number of conversions, so it counts by its size.
        paid = np.maximum(totals, 0) / (abs(origin) if origin else 1)
        paid = paid * remembered(rows[:, TIME], now, structure.half_life)
        reports = reports._replace(recorded=reports.recorded + paid @ real)
        if (late := ~real & (totals > 0)).any():
            heard = np.full(late.sum(), now)
            reports = reports.adding(rows[late, TIME], heard, paid[late], 0 * heard)
            reports = reports._replace(late_totals=True)
        state = state.reporting(reports).adding(rows[real])
        if real.all():
            return state
        return state._replace(ledger=with_late_totals(state.ledger, rows[~real], scatter[~real]))

    def reporting(self, reports: Reports) -> Self:
        """With these in place of its own."""
        return self._replace(ledger=self.ledger._replace(reports=reports))

    def with_origin(self, rewards: np.ndarray) -> Self:
        """Sure to have an origin for squares, if there are any of these mean rewards."""
        if self.ledger.origin is not None or not len(rewards):
            return self
        origin = float(np.median(rewards)) if self.ledger.structure.link == "identity" else 0.0
        return self._replace(ledger=self.ledger._replace(origin=origin))

    def refitted(self, merging: bool = True) -> tuple[Self, Refit]:
        """Fitted again, and with old rows merged if that is due and allowed."""
        fit = fitted(self.ledger, self.items, self.posterior.estimates)
        posterior, values, values_fit = _posterior(fit, self.settled), None, None
        # A feature that was once found curved stays so.
        posterior = posterior._replace(curved=np.union1d(posterior.curved, self.posterior.curved))
        if self.values:
            values, (values_fit, *_) = self.values.refitted(merging)
            posterior = posterior._replace(usual=values.posterior.usual, wild=values.posterior.wild)
        leaving = self._leaving(fit) if merging else None
        ledger = self.ledger if leaving is None else merged(fit, leaving)
        state = self._replace(ledger=ledger, posterior=posterior, values=values)
        return state, Refit(fit, leaving, values_fit)

    def _leaving(self, fit: MixedFit) -> np.ndarray | None:
        """Which recent rows are to be merged now, if any. Wild ones wait to be confirmed."""
        structure, recent = self.ledger.structure, self.ledger.recent
        window = WINDOW if structure.size > 1 or fit.model.design.levels else PLAIN_WINDOW
        events = np.count_nonzero(fit.model.totals) + np.abs(self.ledger.merged[:, TOTAL]).sum()
        if structure.size > 1 and events < EVENTS_A_WEIGHT * fit.own.shape[1] * min(
            len(self.items), 8
        ):
            window = max(window, min(8 * WINDOW, WINDOW_CELLS // structure.size))
        if structure.discount is not None:  # so that a late reward still finds its visit
            window = max(window, min(8 * WINDOW, int(16 * structure.discount)))
        if len(fit.model.design.spans) > len(self.ledger.spans) + MANY_PERIODS:
            window = len(recent) - 1
        if len(recent) <= window:
            return None
        return (np.arange(len(recent)) < len(recent) - window // 2) & ~fit.model.design.wild.any(1)

    def with_arms(self, count: int, present: np.ndarray) -> tuple[Self, np.ndarray]:
        """With so many new arms at the end; and which of the earlier ones are kept.

        Retired arms go on telling what new ones are like, until there are too many. It must then
        be fitted again.
        """
        ledger, structure, posterior = self.ledger, self.ledger.structure, self.posterior
        retired, kept = np.setdiff1d(range(ledger.arms), present), np.ones(ledger.arms, bool)
        most = min(KEPT_RETIRED, RETIRED_CELLS // (structure.own * structure.size))
        kept[retired[: max(len(retired) - most, 0)]] = False

        def rows_of(rows: np.ndarray) -> np.ndarray:
            rows = rows[kept[rows[:, ARM].astype(int)]]
            rows[:, ARM] = (kept.cumsum() - 1)[rows[:, ARM].astype(int)]
            return rows

        def grown(part: np.ndarray) -> np.ndarray:
            return np.concatenate([part[kept], np.zeros((count, *part.shape[1:]))])

        scatter, values = ledger.scatter, self.values and self.values.with_arms(count, present)[0]
        ledger = ledger._replace(
            recent=rows_of(ledger.recent),
            merged=rows_of(ledger.merged),
            arms=int(kept.sum()) + count,
            added=True,
            scatter=scatter and Scatter._make([*map(grown, scatter[:3]), *scatter[3:]]),
        )
        start = posterior.estimates._replace(own=grown(posterior.estimates.own))
        posterior = posterior._replace(estimates=start)
        return type(self)(ledger, self.items, posterior, posterior.trials, values), kept


def _posterior(fit: MixedFit, settled: float) -> Posterior:
    model, design, ledger = fit.model, fit.model.design, fit.model.ledger
    trials = float(design.weights @ (design.rows[:, OPENED] + design.rows[:, RECORDED]))
    own, size = fit.own.shape[1], fit.own.shape[1] + len(fit.others)
    work = (len(design.rows) + model.arms * own + size) * size**2
    wait = min(GROWTH * trials, NEW_ARM_GROWTH * abs(trials - settled), LONGEST_WAIT)
    early = max(trials / 4, work / (100 * WORK_A_TRIAL))
    due = max(1, wait, min(work / WORK_A_TRIAL, early, 4 * LONGEST_WAIT))
    logs = fit.others[model.inner :][: max(len(design.positions) - 1, 0)]
    visibility = np.column_stack(
        [design.positions, np.exp(np.append(0, logs))[: len(design.positions)]]
    )
    (low, high, reach), wild = (part[0] for part in design.extremes.usual()), np.zeros((0, 2))
    if design.wild.any():
        values = checked_values(ledger, ledger.recent)[design.wild]
        wild = np.column_stack([design.wild.nonzero()[1], values])
    found = (
        model.exposure.waiting,
        model.varied,
        changing_arms(fit),
        design.unvisited,
        fit.converged,
        curved_features(fit),
    )
    usual = np.array([low - reach, high + reach])
    return Posterior(
        fit.belief(), fit.estimates(), design.units, due, trials, visibility, usual, wild, *found
    )
