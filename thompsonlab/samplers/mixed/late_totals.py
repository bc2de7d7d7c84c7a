"""Totals in no trials, which change the rewards of earlier visits: late orders, and refunds."""

import numpy as np

from thompsonlab.models.observation.rows import (
    ARM,
    CLOSED,
    FEATURES,
    OBSERVATIONS,
    POSITION,
    RECORDED,
    SQUARES,
    TIME,
    TOTAL,
)
from thompsonlab.samplers.mixed.ledger import Ledger


def with_late_totals(ledger: Ledger, rows: np.ndarray, squares: np.ndarray) -> Ledger:
    """With these rows. `squares` holds the sum of each one's squared orders, or -1.

    Orders whose squares are not given are taken to be of the usual size.
    """
    recent, origin, totals = ledger.recent.copy(), ledger.origin or 0, rows[:, TOTAL]
    known = np.vstack([ledger.merged[:, : FEATURES.start], recent[:, : FEATURES.start]]).sum(0)
    reported, total = max(known[CLOSED] + known[RECORDED], 1), known[TOTAL]
    if known[OBSERVATIONS] > reported / 2:
        all_squares = known[SQUARES] + origin * (2 * total - reported * origin)
        sizes = np.minimum(np.abs(totals), all_squares / abs(total) if total else np.inf)
    else:  # the noise is learned from how rows differ, and this size leaves it as it is
        sizes = np.full(len(rows), 2 * total / reported)
    change = np.where(squares < 0, totals * sizes, np.sign(totals) * squares)
    rows[:, SQUARES] = change - 2 * origin * totals
    # A row of totals with no squares is one observation, so it takes the change itself.
    whole = np.flatnonzero((recent[:, RECORDED] > 1) & (recent[:, OBSERVATIONS] == 1))
    places, apart = dict(zip(_visits(recent[whole]), whole, strict=True)), []
    for row, visits in zip(rows, _visits(rows), strict=True):
        if (place := places.get(visits)) is None:
            apart.append(row)
            continue
        own = recent[place]
        own[TOTAL] += row[TOTAL]
        own[SQUARES] = own[RECORDED] * (own[TOTAL] / own[RECORDED] - origin) ** 2
    return ledger._replace(recent=np.vstack([recent, *apart]))


def _visits(rows: np.ndarray) -> list[bytes]:
    """What tells each row's visits from others."""
    return [row.tobytes() for row in np.hstack([rows[:, [ARM, TIME, POSITION]], rows[:, FEATURES]])]
