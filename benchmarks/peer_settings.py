"""The contestants of `peers.py`: a few agents from each library, with six settings each.

An agent's first setting is its default. The others were placed by trials on other seeds.
"""

import functools

import bayesianbandits as bb
from mabwiser.mab import LearningPolicy
from peer_agents import BayesianBandits, MABWiser, VowpalWabbit

LOGISTIC = "--loss_function logistic"
CLIPPED = "--clip_p 0.9"  # or else a rare exploring step outweighs all the others


def ours(name, *scales):
    return {f"scale {scale}": {"agent": name, "scale": scale} for scale in scales}


def vw(default, *others):
    return {
        options or "default": functools.partial(VowpalWabbit, options=f"{default} {options}")
        for options in ("", *others)
    }


def bayesian(*settings):
    """A setting has a UCB's quantile, or the samples of IDS, or else is for Thompson sampling."""

    def agent(quantile=None, samples=None, **prior):
        policy = bb.UpperConfidenceBound(quantile) if quantile else bb.ThompsonSampling()
        policy = bb.InformationDirectedSampling(samples) if samples else policy
        return functools.partial(BayesianBandits, policy=policy, **prior)

    return {described(setting): agent(**setting) for setting in settings}


def mabwiser(policy, *settings):
    return {
        described(setting): functools.partial(MABWiser, policy=policy(**setting))
        for setting in ({}, *settings)
    }


def described(setting):
    open_to_tuning = (f"{name} {value:g}" for name, value in setting.items() if name != "rate")
    return ", ".join(open_to_tuning) or "default"


def with_features():
    """For logistic, news and covertype."""
    return {
        "thompsonlab laplace-ts": ours("laplace-ts", 1.0, 0.05, 0.1, 0.25, 0.5, 0.75),
        "thompsonlab laplace-ucb": ours("laplace-ucb", 1.0, 0.1, 0.3, 0.6, 0.8, 1.4),
        "vw squarecb": vw(
            "--squarecb",
            "--gamma_scale 1000 -l 0.5",
            f"--gamma_scale 300 -l 10 {LOGISTIC}",
            *(f"--gamma_scale 10000 -l {rate} {LOGISTIC}" for rate in (4, 7, 12)),
        ),
        "vw epsilon-greedy": vw(
            "",
            "--epsilon 0.01 -l 0.5",
            f"--epsilon 0.01 -l 10 {CLIPPED} {LOGISTIC}",
            *(f"--epsilon 0.002 -l {rate} {CLIPPED} {LOGISTIC}" for rate in (4, 7, 12)),
        ),
        "vw regcbopt": vw(
            "--regcbopt",
            *(f"--mellowness {m} -l {rate}" for m in (0.001, 0.01) for rate in (0.5, 2)),
            f"--mellowness 0.001 -l 7 {LOGISTIC}",
        ),
        "bayesianbandits ids": bayesian(
            *({"samples": 200, "precision": p} for p in (1, 0.5, 2, 3, 5, 10))
        ),
        "bayesianbandits ts": bayesian({}, *({"precision": p} for p in (0.5, 2, 3, 5, 10))),
        "bayesianbandits ucb": bayesian(
            *({"quantile": q} for q in (0.68, 0.55, 0.8, 0.9, 0.96)),
            {"quantile": 0.8, "precision": 3},
        ),
        "mabwiser linucb": mabwiser(
            LearningPolicy.LinUCB,
            *({"alpha": alpha} for alpha in (0.1, 0.3, 0.6, 1.5)),
            {"alpha": 0.6, "l2_lambda": 5},
        ),
        "mabwiser lints": mabwiser(
            LearningPolicy.LinTS, *({"alpha": alpha} for alpha in (0.02, 0.05, 0.1, 0.25, 0.5))
        ),
    }


def for_slates(rate):
    """For Upworthy. A peer that takes a prior may centre it on the click rate that ours expects."""
    priors = [{"rate": rate, "strength": strength} for strength in (30, 100, 300, 1000, 3000)]
    bounds = zip((0.9, 0.97, 0.9, 0.97, 0.9), [priors[at] for at in (1, 1, 2, 2, 3)], strict=True)
    return {
        "thompsonlab ps-ar-mixture": ours("ps-ar-mixture-tuned", 1.0, 0.25, 0.35, 0.5, 0.6, 0.75),
        "thompsonlab horizon-aware": ours("horizon-aware", 1.0, 0.35, 0.5, 0.7, 1.4, 2.0),
        "vw squarecb": vw(
            "--squarecb",
            "--gamma_scale 1000 -l 0.5",
            *(f"--gamma_scale {g} -l {rate}" for g in (100, 500) for rate in (0.03, 0.15)),
        ),
        "vw epsilon-greedy": vw(
            "",
            "--epsilon 0.1 -l 0.1",
            *(f"--epsilon {e} -l {rate} {CLIPPED}" for e in (0.1, 0.3) for rate in (0.03, 0.15)),
        ),
        "bayesianbandits ts": bayesian({}, *priors),
        "bayesianbandits ucb": bayesian(
            {"quantile": 0.68}, *({"quantile": q, **p} for q, p in bounds)
        ),
        "mabwiser ucb1": mabwiser(
            LearningPolicy.UCB1, *({"alpha": alpha} for alpha in (0.01, 0.025, 0.05, 0.1, 0.2))
        ),
        "mabwiser epsilon-greedy": mabwiser(
            LearningPolicy.EpsilonGreedy, *({"epsilon": e} for e in (0.03, 0.06, 0.15, 0.25, 0.4))
        ),
    }


def for_classes():
    """For `classes.py`. The trees, which come closest, have eight settings, and others four."""
    return {
        "tree-ts": ours("tree-ts", 1.0, 0.1, 0.25, 0.5, 2.0, 4.0)
        | {
            f"scale 0.25, depth {depth}": {"agent": "tree-ts", "scale": 0.25, "depth": depth}
            for depth in (4, 9)
        },
        "vw regcbopt": vw(
            "--regcbopt --cb_type mtr",
            *(f"--mellowness {m} -l {rate}" for m, rate in ((0.001, 0.5), (0.01, 0.5), (0.01, 2))),
        ),
        "vw squarecb": vw(
            "--squarecb",
            *(f"--gamma_scale {g} -l 0.5" for g in (100, 1000)),
            f"--gamma_scale 100 -l 6 {LOGISTIC}",
        ),
        "bayesianbandits ucb": bayesian(
            *({"quantile": q, "precision": p} for q in (0.68, 0.85) for p in (1, 0.2))
        ),
        "bayesianbandits ids": bayesian(
            *({"samples": 100, "precision": p} for p in (1, 0.3, 3, 10))
        ),
        "mabwiser linucb": mabwiser(
            LearningPolicy.LinUCB, *({"alpha": a} for a in (0.1, 0.25, 0.5))
        ),
    }
