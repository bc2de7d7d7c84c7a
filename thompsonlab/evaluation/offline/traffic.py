"""How a log split its traffic over time, and whether that is the split its propensities give."""

from typing import NamedTuple

import numpy as np
import scipy

from thompsonlab.data.event_log import Events

FALSE_ALARM = 1e-3  # of all the tests of a log's split together
SMALLEST_EXCESS = 0.02
CHECKED_PERIODS = 10
MOST_PERIODS, EVENTS_AN_ARM = 1000, 10  # in a period of the recent shares
MEMORY = 0.6  # of the recent shares, from one period to the next


class RecentShares(NamedTuple):
    """Each event's period, and (periods, arms) how often an arm on offer had lately been shown."""

    period: np.ndarray
    shares: np.ndarray


class Excess(NamedTuple):
    """An arm that was shown `share` more often than its propensities say, `where` in the log."""

    arm: str
    share: float
    where: str


def periods(events: Events, count: int) -> np.ndarray:
    """(events,) Which of so many equal parts of the log, in the order of time, each is in."""
    period = np.empty(len(events.order), int)
    period[events.order] = np.arange(len(period)) * count // len(period)
    return period


def recent_shares(events: Events) -> RecentShares | None:
    """From earlier periods alone. None if the logging policy did not clearly change."""
    if not _adapted(events):
        return None
    count = int(np.clip(len(events.order) // (EVENTS_AN_ARM * len(events.arms)), 1, MOST_PERIODS))
    period = periods(events, count)
    counts = np.array([_shown(events, period), _offered(events, period)], float)
    shown, offered = scipy.signal.lfilter([0, 1], [1, -MEMORY], counts, axis=1)
    return RecentShares(period, (shown + 1 / len(events.arms)) / (offered + 1))


def largest_excess(events: Events) -> Excess | None:
    """The first clear mismatch with the propensities: overall, by period, or by segment.

    An arm's inverse propensities should add up to the events that offered it. A shortfall proves
    nothing, since its propensity may have been 0 at some of them.
    """
    splits = {"": periods(events, 1), " in part of its time": periods(events, CHECKED_PERIODS)}
    splits |= {f" for some values of “{name}”": codes for name, codes in events.segments.items()}
    inverse = 1 / events.propensities
    # A user's events may all get one arm, which multiplies their variance by their number at most.
    sizes = 1 if events.units is None else events.unit_sizes[events.units]
    variances = sizes * inverse * (inverse - 1)
    for where, groups in splits.items():
        offered = _offered(events, groups)
        excess = _shown(events, groups, inverse) - offered
        limit = -scipy.special.ndtri(FALSE_ALARM / len(splits) / excess.size)
        clear = excess > limit * np.sqrt(_shown(events, groups, variances))
        shares = clear * excess / np.maximum(offered, 1)
        if shares.max() > SMALLEST_EXCESS:
            return Excess(events.arms[shares.max(0).argmax()], float(shares.max()), where)
    return None


def _adapted(events: Events) -> bool:
    """Whether propensities vary, and an arm's share clearly changed by a factor of two or more."""
    last = np.zeros(len(events.arms))
    last[events.played] = events.propensities
    counts = _shown(events, periods(events, 4))
    most, least = counts.max(0), counts.min(0)
    changed = (most > 2 * least) & (most - least > 5 * np.sqrt(most + least))
    return bool(changed.any() and (last[events.played] != events.propensities).any())


def _shown(events: Events, groups: np.ndarray, terms: np.ndarray | None = None) -> np.ndarray:
    """(groups, arms) The number of events that showed each arm, or the sum of their terms."""
    shape = int(groups.max()) + 1, len(events.arms)
    cells = groups.astype(int) * shape[1] + events.played
    return np.bincount(cells, terms, shape[0] * shape[1]).reshape(shape)


def _offered(events: Events, groups: np.ndarray) -> np.ndarray:
    """(groups, arms) The number of events that offered each arm."""
    shape = int(groups.max()) + 1, len(events.offers)
    sets = scipy.sparse.coo_array((np.ones(len(groups)), (groups, events.offered)), shape)
    return sets @ events.offers
