"""A run of decisions. Nothing changes until they have all been made."""

from typing import Any

from thompsonlab.errors import require_range
from thompsonlab.serving.decision import LoggedDecision
from thompsonlab.serving.decision_log import DecisionLog
from thompsonlab.serving.inputs.features import ArmId, user_id
from thompsonlab.serving.inputs.tables import Visits
from thompsonlab.serving.learning.state import LiveState


def decided(
    state: LiveState, log: DecisionLog, visits: Visits, k: int, features: Any
) -> tuple[LiveState, list[LoggedDecision], dict[str, ArmId]]:
    """The state after k decisions for each visit, those decisions, and the users' new arms."""
    entries, users, offers = list[LoggedDecision](), dict[str, ArmId](), dict[int, Any]()
    for context, eligible, time, user in zip(*visits, strict=True):
        moment, state = state.at(time)
        if (offer := offers.get(id(eligible))) is None:
            offer = offers[id(eligible)] = state.offer(eligible, features)
            require_range("k", k, 1, len(offer.ids))
        own = None if features is None else offer.items[offer.slots, :-1]
        user = None if user is None else user_id(user)
        earlier = None if user is None else users.get(user, log.users.get(user))
        above: tuple[ArmId, ...] = ()
        for _ in range(k):
            if repeat := earlier is not None and earlier in offer.ids:
                place = offer.ids.index(earlier)
                arm, propensity, item = (
                    offer.ids[place],
                    1.0,
                    offer.items[offer.slots[place]].copy(),
                )
            else:
                arm, propensity, item, state = state.choosing(offer, context, above)
            if user is not None and earlier not in state.arm_slots.slots:
                users[user] = arm
            made = log.made + len(entries), arm, propensity, moment, offer.ids, above, context, item
            entries.append(
                LoggedDecision(
                    *made, features=own, user=user, repeat=repeat, serial=log.count + len(entries)
                )
            )
            above += (arm,)
    return state, entries, users
