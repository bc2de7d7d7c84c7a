"""What can be wrong with a whole log, each as the sentence that tells of it."""

import numpy as np

from thompsonlab.data.column_names import direction_question
from thompsonlab.data.event_log import Events
from thompsonlab.evaluation.offline.intervals import effective_units
from thompsonlab.evaluation.offline.traffic import largest_excess
from thompsonlab.evaluation.offline.valuing import FEWEST_FOR_INTERVAL
from thompsonlab.reports.page import number
from thompsonlab.reports.plots import shortened

FEWEST_SIZES = 10  # rewards apart from the usual one, to tell how large they can be
MOST_HIDDEN = 1.25  # times the variance, that returns of users with no id may make it
DOMINANT = 0.9  # one reward's share of the variance


def unmeasurable(events: Events) -> list[str]:
    """Why not even the log's own mean has an interval."""
    reasons, usual = [], float(np.median(events.rewards))
    others = int((events.rewards != usual).sum())
    if others < FEWEST_SIZES and not events.bounded:
        seen = f"All but {others} of the rewards are" if others else "Every reward is"
        reasons.append(
            f"{seen} {usual:,g}, so the log does not show how large rewards can be. Log more "
            "traffic, or say what they can be with --values or --outcome binary."
        )
    if effective_units(events, np.ones(len(events.rewards))) < FEWEST_FOR_INTERVAL:
        share = events.unit_sizes.max() / len(events.rewards)
        users = (
            f"The log is worth under {FEWEST_FOR_INTERVAL} users: one value of "
            f"“{events.columns.get('user')}” has {share:.0%} of the events. Remove any robot or "
            "placeholder; or, if that column is not of users, pass --user none."
        )
        few = f"The log has under {FEWEST_FOR_INTERVAL} events; log more traffic."
        reasons.append(few if events.units is None else users)
    if events.reading.unsettled:
        reasons.append(
            f"Rewards are still to come: by “{events.columns['converted_at']}”, most decisions are "
            "more recent than the longest delays. Export the log again later."
        )
    return reasons


def misassigned(events: Events) -> list[str]:
    """Why no policy's weights can be trusted."""
    if (excess := largest_excess(events)) is None:
        return []
    return [
        f"The propensities are wrong: the log shows “{shortened(excess.arm)}” {excess.share:.0%} "
        f"more often than they say{excess.where}. Log each decision's own probability, and "
        "every decision."
    ]


def unsettled(events: Events) -> list[str]:
    """What the user must say before policies can be ranked."""
    reading, reasons = events.reading, list[str]()
    if reading.direction is None and not events.values:
        reasons += filter(None, [direction_question(str(events.columns.get("reward")))])
    if reading.guests[1] > MOST_HIDDEN:
        reasons.append(
            f"“{events.columns['user']}” is blank in {reading.guests[0]:,} rows, which may be "
            "return visits, so the intervals are too narrow. Name a complete column of ids with "
            "--user, or leave those rows out."
        )
    return reasons


def dominated(events: Events) -> list[str]:
    """Why a comparison would rest on one event."""
    squares = (events.rewards - np.median(events.rewards)) ** 2
    row = int(squares.argmax())
    if events.bounded or squares[row] <= DOMINANT * squares.sum():
        return []
    kept = events.reading.kept
    place = 1 + (row if kept is None else int(np.flatnonzero(kept)[row]))
    where = f"of decision {place:,}, not counting repeats" if events.reading.repeats else ""
    return [
        f"One reward, {number(float(events.rewards[row]))} {where or f'in row {place:,}'}, makes "
        f"over {DOMINANT:.0%} of the variance. Correct it if it is a mistake, or cap the rewards."
    ]
