"""What a fit of the observation model has to tell the user."""

from collections.abc import Iterator

from thompsonlab.samplers.streaming.period_effects import CHANGING, UNVISITED
from thompsonlab.serving.learning.observed import AnyState, ObservedState
from thompsonlab.serving.monitoring.assumptions import NO_SCALE, STRAYING, no_scale_yet

NOT_CONVERGED, WILD = "fits that did not converge", "values far from all others"
WILD_REWARD = "wild reward"  # the start of such a warning's key
PASSING = (
    WILD_REWARD,
    "converged",
    "unvisited",
    "changing",
)  # withdrawn once a fit finds them no more
FAR_OFF = "is far from all others, so it counts as the nearest usual one unless more like it come"
UNEVEN = (
    "The effect of {!r} is too uneven for the model, so intervals cannot be trusted, nor can a "
    "lead if the arms had different users; give it as a category, or use the agent auto."
)
NO_VISITS = (
    "Some late rewards or refunds go beyond the visits and rewards of their time, and that part is "
    "left out; record them under the time of their visits."
)
SILENCE = (
    "Only some decisions get a reward, and hardly any gets 0, so those that go on waiting count as "
    "0. If their rewards are just unknown, make the agent with unrewarded='unknown'."
)


def diagnostics(state: AnyState) -> dict[str, int]:
    """How often each thing is wrong."""
    counts = {} if state.learner is None else state.learner.diagnostics()
    if not isinstance(state, ObservedState) or (state.relay and not state.relay.adjusted):
        return counts
    fit = state.posterior
    own = {NOT_CONVERGED: int(not fit.converged), WILD: len(fit.wild)}
    own |= {CHANGING: fit.changing, UNVISITED: fit.unvisited}
    return {name: count for name, count in own.items() if count} | counts


def findings(state: ObservedState) -> Iterator[tuple[str, str]]:
    """The warnings of the last fit, each with a key."""
    fit, structure = state.posterior, state.observer.model.ledger.structure
    if state.relay and not state.relay.adjusted:
        return
    if not fit.converged:
        yield "converged", f"The agent's beliefs may be off ({NOT_CONVERGED}: 1)."
    if fit.unvisited:
        yield "unvisited", NO_VISITS
    if fit.changing and not (state.relay and structure.size > 1):  # which need not be linear
        yield "changing", f"{STRAYING} ({CHANGING.capitalize()}: {fit.changing}.)"
    if fit.waiting and structure.outcome != "binary" and structure.unrewarded is None:
        reports = state.observer.model.ledger.reports
        if reports.rare_zeros and not reports.late_totals:
            yield "silence", SILENCE
    arm, context = state.options.arm_features, state.options.context
    names = [*arm.names, *arm.flag_names] if arm and structure.items > 1 else []
    for column in () if state.relay else fit.curved[fit.curved < len(names) + len(context.names)]:
        name = [*names, *context.names][column]
        yield f"curved {name!r}", UNEVEN.format(name)
    for column, value in fit.wild.tolist():
        if column:  # a user's number is left out, as a warning is stored and shown
            name = [*names, *context.names][int(column) - 1]
            yield f"wild {name!r}", f"A value of {name!r} {FAR_OFF}."
        else:
            message = f"A reward of {value:g} {FAR_OFF}; if it is wrong, call correct."
            yield f"{WILD_REWARD} {value:g}", message


def caveats(state: AnyState) -> list[str]:
    """What holds for now, and is shown with tables but never issued."""
    if state.learner is not None:
        return no_scale_yet(state.learner)
    assert isinstance(state, ObservedState)
    ledger = state.observer.model.ledger
    unknown = ledger.structure.link == "identity" and not state.posterior.varied
    return [NO_SCALE] if unknown and ledger.origin is not None else []


def omits_zeros(state: AnyState) -> bool:
    """Whether decisions with no reward count as zeros, because hardly any zeros are reported."""
    if not isinstance(state, ObservedState):
        return False
    return state.posterior.waiting and state.observer.model.ledger.reports.rare_zeros


def visibility(state: AnyState) -> list[list[float]]:
    """Each position, with how often it is seen for the first's once. Empty if there is only one."""
    seen = state.posterior.visibility.tolist() if isinstance(state, ObservedState) else []
    return seen if len(seen) > 1 else []
