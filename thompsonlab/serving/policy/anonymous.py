"""A policy without the values of any one user, which some beliefs are built around."""

import dataclasses

import numpy as np

from thompsonlab.data.features import Features
from thompsonlab.models.exported import Process, Regression
from thompsonlab.models.regression.synthetic_basis import on_synthetic_rows
from thompsonlab.serving.policy.frozen import Frozen

FEWEST_TRIALS = 10  # below this, a mean and an sd would give users' numbers away
OF_A_STORE = "clock", "warnings", "caveats", "diagnostics", "trials"  # in `about`


def anonymous(frozen: Frozen) -> Frozen:
    """As it may leave the agent. It is no formal guarantee: any fit says something of its data."""
    trials = frozen.about.get("trials", FEWEST_TRIALS)
    about = {key: value for key, value in frozen.about.items() if key not in OF_A_STORE}
    split, means = frozen.items.shape[1] - 1, frozen.context.means
    context = dataclasses.replace(frozen.context, means={k: _rounded(v) for k, v in means.items()})
    fills = np.array([*map(_rounded, frozen.means)]) * (not 0 < trials < FEWEST_TRIALS)
    frozen = dataclasses.replace(frozen, about=about, context=context, means=fills)
    if isinstance(belief := frozen.belief, Process):
        kept = _kept(context, np.ptp(belief.knots[split:], axis=1) > 0, trials)
        return dataclasses.replace(frozen, belief=on_synthetic_rows(belief, split, kept))
    if len(frozen.units):
        is_origin = np.isin(frozen.units[-1, 1], (0, 1)).all()  # as `Autoscaled` gives them
        if isinstance(belief, Regression) and not belief.drawn and is_origin:
            frozen = _recentred(frozen, belief, split)
        units = frozen.units.copy()
        centres, widths = units[0, :, split:]
        centres[~_kept(context, widths > 0, trials)] = np.nan  # and so not read
        widths[np.isnan(centres)] = 0
        frozen = dataclasses.replace(frozen, units=units)
    return frozen


def _kept(context: Features, varied: np.ndarray, trials: float) -> np.ndarray:
    """Which of the user's numbers the policy may read, given which have varied.

    A column with only one value has taught nothing, and that value may be a single user's.
    """
    kept = np.full(len(varied), not trials or (trials >= FEWEST_TRIALS and varied.any()))
    first = 0
    for name in context.columns if trials and len(varied) else ():
        own = slice(first, first := first + len(context._names_of(name)))
        kept[own] &= varied[own].any()
    return kept


def _rounded(mean: float) -> float:
    """To three digits, since it may be the mean of one user's number."""
    return float(f"{mean:.3g}")


def _recentred(frozen: Frozen, belief: Regression, split: int) -> Frozen:
    """The same regression, measured from the users' centre and not from the first user's row.

    A number that has never been missing is now put at that centre when it is.
    """
    units = frozen.units.copy()
    origins, widths = units[-1, :, split:]
    size, varied = len(widths) + 1, np.flatnonzero(widths)
    mean, root = (part.reshape(*part.shape[:-1], -1, size) for part in belief[:2])
    # The centre is where the predictor's variance is least.
    loadings = root[:, :, -1].reshape(-1, size)
    scales = np.linalg.norm(loadings[:, varied], axis=0)
    shift = np.zeros(size - 1)
    shift[varied] = np.linalg.lstsq(loadings[:, varied] / scales, -loadings[:, -1])[0] / scales
    flags = _flags(frozen, widths) if len(units) == 1 else np.full(size - 1, -1)
    old_from_new = np.eye(size)
    for column in np.flatnonzero((flags >= 0) & (widths > 0)):
        if (flags == (flag := flags[column])).sum() == 1:  # a missing number stays where it was
            old_from_new[column, [flag, -1]] = shift[column] * np.array(
                [-1, -origins[flag] - shift[flag]]
            )
        elif shift[column]:  # a flag that numbers share cannot say which, so it stays near
            shift[column] -= float(f"{shift[column]:.0e}")
    old_from_new[:-1, -1] += shift
    origins += shift
    mean, root = ((part @ old_from_new).reshape(*part.shape[:-2], -1) for part in (mean, root))
    zero = frozen.zero
    if belief.link == "identity":  # where it is the first reward
        mean[:, -1], zero = mean[:, -1] + zero / frozen.unit, 0.0
    # A triangular root again, as the pattern of the old one would show the shift.
    belief = belief._replace(mean=mean, root=np.asarray(np.linalg.qr(root, mode="r")))
    return dataclasses.replace(frozen, belief=belief, units=units, zero=zero)


def _flags(frozen: Frozen, widths: np.ndarray) -> np.ndarray:
    """For each of the user's numbers, the place of its flag if that has ever varied, or else -1."""
    names, places = frozen.context.names, np.full(len(widths), -1)
    for place, flag in enumerate(frozen.context.flags, len(names)):
        if widths[place] > 0:
            places[[names.index(name) for name in flag]] = place
    return places
