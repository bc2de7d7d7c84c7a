"""Checks of what a verdict assumes. A fault withholds the verdict, and a note does not."""

from typing import NamedTuple

import numpy as np
import scipy

from thompsonlab.data.column_names import direction_question
from thompsonlab.data.experiments.experiment import Experiment
from thompsonlab.evaluation.experiments.comparison import Differences, Ratios
from thompsonlab.evaluation.experiments.recency import lead_by_age
from thompsonlab.evaluation.experiments.strata import Strata
from thompsonlab.evaluation.experiments.wording import change, quoted

CHANGE_ALARM, CUTS = 3e-4, 9  # for each cut of the periods; low, as it is tested at every look
SUPPORT = 1.64  # the z at which a part of the experiment bears the whole out
LEAST_ARRIVED, DELAY_MODEL_ERROR = 0.5, 0.2  # the latter as a share of the correction for delays
DOMINANCE = 20  # of one square over all the others
IMMATURE, LASTING = 2.5, 2.5  # the z of a rate that falls with recency, and of the final lead
FEWEST_VISITORS = 30  # in an arm, for anything to be said of it


class Findings(NamedTuple):
    """Sentences from checks."""

    faults: tuple[str, ...] = ()
    notes: tuple[str, ...] = ()


def unstated_direction(experiment: Experiment) -> Findings:
    """Whether the metric is named for a harm."""
    question = direction_question(experiment.metric.name, experiment.measure)
    return Findings((question,) if question else ())


def changing_lift(strata: Strata, arm: int) -> Findings:
    """Compare the arm's lift before and after some cuts. Both parts must bear out the whole."""
    experiment, whole = strata.experiment, strata.primary
    times, sizes = experiment.by_period(experiment.counts.clip(0).sum(1))
    numerator, denominator = whole.fraction()[:, arm]
    if (
        len(times) < 2
        or not denominator > 0
        or not (experiment.columns["time"] or experiment.running)
    ):
        return Findings()
    effect = numerator / denominator

    def sums(compared: Ratios) -> np.ndarray:
        """The score and its variance at the whole's effect and at none, then the fraction."""
        spreads = compared.spreads, compared.spreads[whole.control]
        found = []
        for evidence in map(compared.against_control, (effect, 0.0)):
            with np.errstate(invalid="ignore"):
                found += [evidence.score, evidence.variance(*spreads)]
        return np.array([*found, *compared.fraction()])[:, arm]

    places = sizes.cumsum().searchsorted(sizes.sum() * np.arange(1, CUTS + 1) / (CUTS + 1))
    places = np.unique(np.clip(places, 0, len(times) - 2))
    early = np.array([sums(strata.part(experiment.times <= times[place])) for place in places]).T
    with np.errstate(all="ignore"):
        late = sums(whole)[:, None] - early
        share = early[5] / denominator
        variance = (1 - share) ** 2 * early[1] + share**2 * late[1]
        z = (
            np.nan_to_num(early[0] / np.sqrt(variance))
            * (share > 0.03)
            * (share < 0.97)
            * (late[1] > 0)
        )
        cut = int(np.abs(z).argmax())
        parts = np.array([early[:, cut], late[:, cut]])
        support = np.sign(effect) * parts[:, 2] / np.sqrt(parts[:, 3])
    if 2 * scipy.special.ndtr(-abs(z[cut])) > CHANGE_ALARM / (len(experiment.arms) - 1):
        return Findings()
    before, after = (change(p[4] / p[5], isinstance(whole, Differences)) for p in parts)
    told = (
        f"The effect of {quoted(experiment.arms[arm])} changed over time: {before} before "
        f"{experiment.when(times[places[cut] + 1])}, and {after} from then on."
    )
    # Young visits that convert less, and show a larger effect, may only be quicker in one arm.
    old = experiment.times <= times[places[cut]]
    levels = [
        whole.totals[k].sum() / whole.visitors[k].sum()
        for k in (old, ~old)
        if not experiment.running
    ]
    effects = np.abs(parts[:, 4] / parts[:, 5])
    immature = bool(levels) and 0 < levels[1] < 0.9 * levels[0] and effects[1] > effects[0]
    if (support > SUPPORT).all() and not immature:
        return Findings(notes=(f"{told} The lift that is reported is an average.",))
    causes = "Novelty, a change in a variant or late conversions can do that"
    return Findings((f"{told} {causes}; judge a steady stretch alone.",))


def opposite_segments(strata: Strata, arm: int) -> Findings:
    """Tell of segments in which the arm's effect clearly goes opposite ways."""
    experiment, found = strata.experiment, {}
    names = np.unique(experiment.segments)
    for name in names if 1 < len(names) <= 60 else ():
        compared = strata.part(experiment.segments == name)
        evidence, spreads = compared.against_control(0.0), compared.spreads
        with np.errstate(all="ignore"):
            z = evidence.score / np.sqrt(evidence.variance(spreads, spreads[compared.control]))
        found[name] = np.nan_to_num(z[arm])
    if not found or min(max(found.values()), -min(found.values())) < -scipy.special.ndtri(
        0.05 / len(found)
    ):
        return Findings()
    up, down = max(found, key=found.__getitem__), min(found, key=found.__getitem__)
    note = (
        f"{quoted(experiment.arms[arm])} raises the metric in the segment {quoted(up)} and lowers "
        f"it in {quoted(down)}. The lift is an average; --by gives a result for each."
    )
    return Findings(notes=(note,))


def missing_visitors(
    experiment: Experiment, surplus: np.ndarray | None, ahead: int, behind: int, lead: float
) -> Findings:
    """Whether visitors that the higher arm lacks could make `lead`, the near end of its lift."""
    if surplus is None or (lacking := 1 - surplus[ahead] / surplus[behind]) <= lead:
        return Findings()
    fault = (
        f"{quoted(experiment.arms[ahead])} has {lacking:.2%} fewer visitors than the split should "
        f"give it beside {quoted(experiment.arms[behind])}. If they were lost without converting, "
        "that could explain the lift; check the assignment, or wait for more traffic."
    )
    return Findings((fault,))


def late_conversions(strata: Strata, ahead: int, behind: int, lead: float) -> Findings:
    """Whether enough has arrived, and whether `lead`, a lift's near end, survives a wrong model."""
    if (late := strata.maturity) is None:
        return Findings()
    experiment, pair = strata.experiment, [ahead, behind]
    arrived, names = late.arrived[pair], [quoted(experiment.arms[arm]) for arm in pair]
    timed = np.maximum(experiment.delays.conversions.sum(0)[pair], 1)  # type: ignore[union-attr]
    gap = np.log(arrived[0] / arrived[1])
    clear = max(abs(gap) - 2 * np.sqrt((late.errors[pair] / timed).sum()), 0)
    unsafe = np.log1p(lead) < DELAY_MODEL_ERROR * clear
    if arrived.min() >= LEAST_ARRIVED and not unsafe:
        return Findings()
    fault = (
        f"Conversions are still to come: about {1 - arrived[0]:.0%} of those of {names[0]} and "
        f"{1 - arrived[1]:.0%} of those of {names[1]}, which could change the verdict."
    )
    return Findings((fault,))


def quicker_conversions(strata: Strata, ahead: int, behind: int) -> Findings:
    """With no times of conversions: whether the latest visits lag, and speed explains the lead."""
    experiment, compared = strata.experiment, strata.primary
    untimed = experiment.delays is None and experiment.reading.unit in ("period", "visit")
    if not (untimed and experiment.columns["time"]) or isinstance(compared, Differences):
        return Findings()
    lag, lead = lead_by_age(experiment, compared, ahead, behind)
    if lag < IMMATURE or lead > LASTING:
        return Findings()
    fault = (
        "The latest visits have converted less, as they do under late conversions, and "
        f"{quoted(experiment.arms[ahead])} may only convert sooner than "
        f"{quoted(experiment.arms[behind])}. Wait, or give each visit, with --converted-at."
    )
    return Findings((fault,))


def older_visitors(strata: Strata, ahead: int, behind: int) -> Findings:
    """In running totals with a moving split, an arm gains by having had its visitors for longer."""
    experiment = strata.experiment
    if not (experiment.running and len(strata.changes)):
        return Findings()
    came = experiment.times @ experiment.counts / np.maximum(experiment.counts.sum(0), 1)
    if came[behind] - came[ahead] <= 0.02 * np.ptp(experiment.times):
        return Findings()
    fault = (
        f"The split changed, so the visitors of {quoted(experiment.arms[ahead])} have had longer "
        f"to add to its running totals than those of {quoted(experiment.arms[behind])}. Give a row "
        "for each visitor, or totals by the date of the first visit."
    )
    return Findings((fault,))


def dominant_total(experiment: Experiment) -> Findings:
    """In rows of totals, whether one varies more than all the others together, many times over."""
    metric, visitors = experiment.metric, experiment.counts
    if not experiment.columns["trials"] or metric.assumed or (known := visitors > 0).sum() < 6:
        return Findings()
    if metric.squares is not None:
        squares = metric.squares
    elif experiment.running or known.sum() < 10:
        return Findings()
    else:
        typical = np.median(metric.totals[known] / visitors[known])
        squares = (metric.totals - typical * visitors) ** 2
    cell = np.unravel_index(squares.argmax(), squares.shape)
    others, rest = abs(squares.sum() - squares[cell]), metric.totals.sum() - metric.totals[cell]
    alone = squares[cell] > DOMINANCE * others and visitors[cell] < visitors.sum() / 3
    large = (
        abs(metric.totals[cell]) * (visitors.sum() - visitors[cell])
        > 2 * abs(rest) * visitors[cell]
    )
    if not (alone and large and (metric.signed or rest**2 > 25 * others)):
        return Findings()
    arm = quoted(experiment.arms[int(cell[1])])
    fault = (
        f"{quoted(metric.name)} is dominated by the row of {arm} at "
        f"{experiment.when(experiment.times[cell[0]])}, which adds {metric.totals[cell]:,.6g}. "
        "Correct it, or give a row for each visitor and --cap."
    )
    return Findings((fault,))
