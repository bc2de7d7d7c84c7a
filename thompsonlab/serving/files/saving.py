"""A live agent's file: what goes into it, and making the agent again.

The state is stored by the paths of its arrays. If a later version lays a state out otherwise, it is
made again from the stored feedback. An agent that keeps none has no such way back, so a test pins
the layouts of those.
"""

import dataclasses
from typing import Any, NamedTuple

import numpy as np

from thompsonlab.agents.base import Agent
from thompsonlab.agents.mixed import MixedEffects
from thompsonlab.data.features import Features
from thompsonlab.errors import InputError
from thompsonlab.models.base import Spec, parts_of
from thompsonlab.models.programs.program import Program
from thompsonlab.models.programs.signature import require_same_program, signature
from thompsonlab.runtime.forks import refuse_if_forked
from thompsonlab.runtime.progress import notice
from thompsonlab.runtime.tensor_file import Arrays, by_path
from thompsonlab.serving.decision_log import DecisionLog
from thompsonlab.serving.files import components
from thompsonlab.serving.files.archive import archived, opened
from thompsonlab.serving.files.migrations import from_format_1, rename_state, standardised
from thompsonlab.serving.files.stored_decisions import restored_decisions, stored_decisions
from thompsonlab.serving.files.stored_observer import restored_observer, stored_observer
from thompsonlab.serving.inputs.clock import Clock
from thompsonlab.serving.inputs.priors import PriorDescriber
from thompsonlab.serving.learning.feedback_rows import FeedbackRows
from thompsonlab.serving.learning.learner import Learner, precision
from thompsonlab.serving.learning.observed import AnyState, ObservedState
from thompsonlab.serving.learning.options import Describe, Options
from thompsonlab.serving.learning.relay import Relay
from thompsonlab.serving.learning.slots import ArmSlots
from thompsonlab.serving.learning.state import LiveState
from thompsonlab.serving.monitoring.monitor import Monitor

PIPELINES = "context", "arm_features"
BASE = "base."  # before the names of the arrays of `Relay.base`
SPEC_FIELDS = "features", "horizon", "capacity", "outcome", "single", "context"


class Parts(NamedTuple):
    """All of a live agent."""

    state: AnyState
    decisions: DecisionLog
    monitor: Monitor
    describe: Describe | None


def saved(parts: Parts) -> bytes:
    """The file's bytes."""
    state, decisions, monitor, describe = parts
    arm_slots = state.arm_slots
    arrays = {"descriptions": arm_slots.descriptions}
    prior = [describe.folder, describe.stamp] if isinstance(describe, PriorDescriber) else None
    body = {
        "warnings": monitor.warned,
        "counts": monitor.counts,
        "censored": monitor.censored,
        "problem": dataclasses.asdict(state.options),
        "clock": state.clock._asdict(),
        "slots": list(arm_slots.slots.items()),
        "retired": list(arm_slots.retired.items()),
        "described": describe is not None,
        "prior": prior,
        "journal": stored_decisions(decisions, arrays),
    }
    if isinstance(state, LiveState):
        return archived("live agent", body | _stored_agent(state, arrays), arrays)
    body["observer"] = stored_observer(state.observer, arrays)
    body["randomness"] = state.seed, state.turn, state.fits
    if state.relay:
        body |= _stored_agent(state.relay.inner, arrays)
        body["base"] = _stored_learner(state.relay.base, base := {})  # type: ignore[var-annotated]
        body["relay"] = state.relay[2:]
        arrays |= {BASE + name: array for name, array in base.items()}
    return archived("live agent", body, arrays)


def _stored_agent(state: LiveState, arrays: Arrays) -> dict[str, Any]:
    if len(marks := signature(state.agent, state.learner.spec)):
        arrays["program"] = marks
    try:
        agent = components.described(state.agent, arrays, "agent")
    except components.Foreign:
        agent = None
    return {"agent": agent} | _stored_learner(state, arrays)


def _stored_learner(state: LiveState, arrays: Arrays) -> dict[str, Any]:
    learner = state.learner
    arrays |= {name: np.asarray(leaf) for name, leaf in named_state(learner.state).items()}
    if learner.feedback is not None:
        arrays["ledger"] = learner.feedback.rows
    if state.seen is not None:
        arrays["seen"] = state.seen
    return {
        "spec": {name: getattr(learner.spec, name) for name in SPEC_FIELDS},
        "learner": {"seed": learner.seed, "turn": learner.turn, "trials": learner.trials},
        "double": learner.double,
    }


def loaded(
    data: bytes,
    path: object,
    agent: Agent | MixedEffects | None = None,
    describe: Describe | None = None,
    program: Any = None,
) -> Parts:
    """From a file's bytes. `path` is for messages."""
    refuse_if_forked()
    written, body, arrays = opened("live agent", data, path)
    try:
        if written == 1:
            from_format_1(body, arrays)
        state = _state(path, body, arrays, agent, program)
        if describe is None and body["described"]:
            describe = PriorDescriber(*body["prior"]) if body["prior"] else _not_given
        elif isinstance(describe, PriorDescriber) and describe.stamp not in (body["prior"] or ()):
            raise InputError("it was not made with this prior; pass its own, or none.")
        decisions = restored_decisions(body["journal"], arrays)
        monitor = Monitor(body["warnings"], body["counts"], bool(body.get("censored")))
    except InputError as error:
        raise InputError(f"Cannot load {path}: {error}") from error
    except (KeyError, TypeError, ValueError, AttributeError) as error:
        raise InputError(f"{path} is damaged ({error!r}); restore it from a copy.") from error
    return Parts(state, decisions, monitor, describe)


def _state(path: object, body: Any, arrays: Arrays, agent: Any, program: Any) -> AnyState:
    problem, relay = body["problem"], None
    pipelines = {key: problem[key] and Features(**problem[key]) for key in PIPELINES}
    options, clock = Options(**problem | pipelines), Clock(**body["clock"])
    arm_slots = ArmSlots(dict(body["slots"]), dict(body["retired"]), arrays["descriptions"])

    def live_state(body: Any, arrays: Arrays) -> LiveState:
        spec = options.sized(Spec(arms=0, **body["spec"]), arm_slots.descriptions)
        if "program" in arrays:
            require_same_program(agent, spec, arrays["program"])
        learner = _learner(path, agent, spec, body, arrays)
        return LiveState.of(options, arm_slots, learner, clock, arrays.get("seen"))

    if "agent" in body:
        if agent is None and body["agent"] is None:
            raise InputError("its agent is your own, and no code is stored; pass it as agent.")
        agent = agent or components.rebuilt(body["agent"], arrays, program)
    if program is not None and not (isinstance(agent, Agent) and parts_of(agent, Program)):
        raise InputError("its agent holds no program; leave out model.")
    if isinstance(agent, Agent) != ("agent" in body):
        raise InputError("its state does not fit this agent; pass the one that was saved.")
    if "observer" not in body:
        return live_state(body, arrays)
    if "base" in body:
        base = {n.removeprefix(BASE): array for n, array in arrays.items() if n.startswith(BASE)}
        states = live_state(body, arrays), live_state(body | body["base"], base)
        relay = Relay(*states, *body["relay"])
    observer = restored_observer(body["observer"], arrays)
    return ObservedState.of(observer, relay, options, arm_slots, clock, *body["randomness"])


def named_state(state: Any) -> dict[str, Any]:
    """A state's arrays, by their paths."""
    return by_path(state, "state.")


def _learner(path: object, agent: Agent, spec: Spec, body: Any, arrays: Arrays) -> Learner:
    stored, forgets = body["learner"], body["clock"]["half_life"] is not None
    if body.get("scaling"):
        return standardised(agent, spec, forgets, body, arrays)
    learner = Learner.start(agent, spec, stored["seed"], body["double"], forgets)
    learner, rows = learner._replace(**stored), arrays.get("ledger")
    blank = named_state(learner.state)
    rename_state(arrays, blank)
    found = {name: array.shape for name, array in arrays.items() if name.startswith("state.")}
    if found == {name: leaf.shape for name, leaf in blank.items()}:
        with precision(learner.double):
            kept = [arrays[name].astype(leaf.dtype) for name, leaf in blank.items()]
            leaves = learner.compiled.arrays_of(kept)
        feedback = None if rows is None else FeedbackRows(rows, len(rows))
        return learner._replace(leaves=leaves, feedback=feedback)
    if rows is None:
        raise InputError("its state does not fit this agent; pass the one that was saved.")
    notice(f"The state in {path} has another layout, and is made again from its feedback.")
    return learner.rebuilt(spec, rows)


def _not_given(_: Any) -> np.ndarray:
    raise InputError("New arms need the describe that this agent was made with; pass it to load.")
