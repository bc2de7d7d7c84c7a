"""Returning users, whose visits are not independent trials of their arm.

A user counts up to their first conversion, as in a survival analysis, and visits are compared only
with those of like number. So an arm is neither paid twice for one keen user, nor punished for
holding old ones. Once many users have converted, those left are no fair sample, and count no more.
"""

from collections import OrderedDict

import numpy as np

CLASSES = 0, 1, 2, 2, 3, 3, 3, 3  # of a user's first visits; later ones are left out
CONVERTED_SHARE = 0.25  # of users, after which later visits are left out
KEPT_USERS = 1_000_000


class Visitors:
    """For each user and position: the id of the visit that paid, or -1, and those that count.

    Each call gives the same answer when it is repeated, so a refused update needs no undoing.
    """

    def __init__(self) -> None:
        self.records = OrderedDict[tuple[str, int], tuple[int, ...]]()

    def arrive(self, key: tuple[str, int], visit: int, repeat: bool) -> int | None:
        """Note a visit. Gives its class, or None if it does not count."""
        if (record := self.records.get(key)) is None:
            if repeat:  # the first visit is not known
                return None
            self.records[key] = -1, visit
            if len(self.records) > KEPT_USERS:
                self.records.popitem(last=False)
        elif record[0] < 0 and len(record) <= len(CLASSES) and visit not in record:
            self.records[key] = *record, visit
        return self.class_of(key, visit)

    def class_of(self, key: tuple[str, int], visit: int) -> int | None:
        """Of a visit that has arrived."""
        visits = self.records.get(key, ())[1:]
        return CLASSES[visits.index(visit)] if visit in visits else None

    def pays(self, key: tuple[str, int], visit: int) -> bool:
        """Note a conversion on a visit that counts, and tell whether the conversion does too."""
        payer, *visits = self.records[key]
        if payer < 0:
            self.records[key] = visit, *visits
        return payer < 0 or visit in (payer, visits[0])

    def forget(self, user: str) -> None:
        """Drop a user's records."""
        for key in [key for key in self.records if key[0] == user]:
            del self.records[key]


def counted_classes(classes: np.ndarray, trials: np.ndarray, paid: np.ndarray) -> np.ndarray:
    """Which rows to use, given their visits' classes, their trials and their conversions."""
    converted = np.bincount(classes, paid, 1 + CLASSES[-1]).cumsum()
    return np.append(0, converted)[classes] <= CONVERTED_SHARE * trials[classes == 0].sum()
