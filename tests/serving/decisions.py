def choices(decisions):
    """Decisions without their ids, which no two agents share."""
    return [(each.arm, each.propensity) for each in decisions]


def counts(agent):
    """What an agent of click rates has seen: {arm: (successes, trials)}."""
    state = agent._state.current()
    if state.learner is None:
        fit, places = state.observer.model.refitted()[1].fit.model, state.observer.blocks
        rewards, trials = fit.by_arm(fit.totals, fit.exposure.trials).T
    else:
        seen, places = state.learner.state.counts, state.arm_slots.slots
        rewards, trials = seen.rewards, seen.trials
    return {arm: (int(rewards[places[arm]]), int(trials[places[arm]])) for arm in agent.arms}
