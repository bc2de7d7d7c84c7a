"""The `pretrain` command."""

import thompsonlab
from thompsonlab.cli import log_flags as flags
from thompsonlab.cli.common import Out, Seed, folder, given, show


def pretrain(
    log: flags.Log,
    text: flags.Text = None,
    reward: flags.Reward = None,
    trials: flags.Trials = None,
    arm: flags.Arm = None,
    time: flags.Time = None,
    group: flags.Group = None,
    within: flags.Within = None,
    features: flags.Features = None,
    encoder: flags.Encoder = None,
    head: flags.Head = None,
    fine_tune: flags.FineTune = None,
    drift: flags.Drift = None,
    min_impressions: flags.MinImpressions = None,
    rescale: flags.Rescale = None,
    seed: Seed = None,
    out: Out = None,
) -> None:
    """Learn a prior from my past items and their clicks."""
    out = folder(out, "pretrain", log)
    show(thompsonlab.pretrain(**given(locals())), out)
    print(f"Prior: {out / 'prior'}")
