def choices(decisions):
    """Decisions without their ids, which no two agents share."""
    return [(each.arm, each.propensity) for each in decisions]
