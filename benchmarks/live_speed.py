"""A live agent's speed and memory.

Run: python benchmarks/live_speed.py [rival] [default] [prior] [flat] [auto]
The comparison needs the extra `peers`. Contestants take turns, in one process.
"""

import gc
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.special import expit

from thompsonlab.commands.live import live

ARMS, FEATURES, ROWS = 20, 10, 10_000
RNG = np.random.default_rng(0)
ITEMS = RNG.normal(size=(ARMS, FEATURES - 1)) / 3  # and an intercept
WITH_ONES = np.column_stack([ITEMS, np.ones(ARMS)])
RATES = expit(WITH_ONES @ RNG.normal(size=FEATURES))
PAST = RNG.integers(ARMS, size=ROWS)
PAID = (RNG.random(ROWS) < RATES[PAST]).astype(float)


def ours(name, history=True, **options):
    """One choose-and-update, as a function."""
    agent = live(ITEMS, name, keep_log=1000, **options)
    if history:
        agent.record(PAST, PAID)

    def round_():
        decision = agent.choose()
        agent.reward(decision, RNG.random() < RATES[decision.arm])
        if decision.id % 1000 == 999:
            agent.log(clear=True)

    round_.agent = agent
    return round_


def theirs():
    """The same with bayesianbandits' logistic GLM, whose weights the arms share."""
    import bayesianbandits as bb

    model = bb.BayesianGLM(alpha=1.0, link="logit")
    model.partial_fit(WITH_ONES[PAST], PAID)
    features = bb.FunctionArmFeaturizer(lambda _, arms: WITH_ONES[list(arms)].T[None])
    arms = [bb.Arm(arm, learner=None) for arm in range(ARMS)]
    agent = bb.LipschitzContextualAgent(arms, bb.ThompsonSampling(), features, model, random_seed=0)
    user = np.ones((1, 1))

    def round_():
        (arm,) = agent.pull(user)
        agent.update(user, np.array([float(RNG.random() < RATES[arm])]))

    return round_


def timed(round_, count, clock=time.perf_counter):
    """Mean seconds a call."""
    began = clock()
    for _ in range(count):
        round_()
    return (clock() - began) / count


def rival():
    rounds = {
        "bayesianbandits": (theirs(), 200),
        "autoscaled-ts": (ours("autoscaled-ts"), 200),
        "laplace-ts-stream": (ours("laplace-ts-stream"), 200),
        "laplace-hmc-ts": (ours("laplace-hmc-ts"), 30),
    }
    for round_, _ in rounds.values():
        timed(round_, 20)
    turns = [[timed(*each) for each in rounds.values()] for _ in range(25)]
    for name, seconds in zip(rounds, np.transpose(turns), strict=True):
        ratios = seconds / np.transpose(turns)[0]
        print(
            f"{name:18} {1e6 * np.median(seconds):6.0f} µs a choose-and-update, "
            f"{np.median(ratios):.2f} of the rival's ({ratios.min():.2f} to {ratios.max():.2f})"
        )


def default():
    """The default agent's step over that of one Gaussian update a row, on raw numbers."""
    pay = {
        "binary": lambda: RNG.random() < 0.1,
        "real": RNG.normal,
        "count": lambda: RNG.poisson(3),
    }

    def stepping(name, outcome, arms, features):
        raw = {} if name is None else {"autoscale": False}
        agent = live(list(range(arms)), name, context=features, outcome=outcome, **raw)
        return lambda: agent.reward(
            agent.choose(RNG.normal(size=features) if features else None), pay[outcome]()
        )

    for shape in [
        ("binary", 3, 3),
        ("binary", 20, 10),
        ("real", 3, 0),
        ("count", 3, 3),
        ("binary", 3, 50),
    ]:
        both = [stepping(name, *shape) for name in (None, "laplace-ts-stream")]
        for round_ in both:
            timed(round_, 2000)
        new, old = np.transpose([[timed(round_, 200) for round_ in both] for _ in range(15)])
        print(
            "{}, {} arms, {} features:".format(*shape),
            f"{1e6 * np.median(new):.0f} µs, ratio {np.median(new / old):.2f}",
        )


def prior():
    from thompsonlab.commands.pretrain import pretrain

    def items(count):
        return pd.DataFrame(RNG.normal(size=(count, 8))).add_prefix("x")

    past = items(600).assign(impressions=3000, day=np.arange(600) // 10)
    rates = expit(-4 + 0.3 * past["x0"] + 0.3 * RNG.normal(size=600) + past["day"] / 100)
    past["clicks"] = RNG.binomial(3000, rates)
    learned = pretrain(past, encoder="none", features=list(items(1))).prior
    for name in ("ps-ar-mixture", "horizon-aware"):
        agent, seconds = live(items(10_000), name, prior=learned, horizon=10_000), []
        for _ in range(60):
            began = time.perf_counter()
            decision = agent.choose()
            seconds.append(time.perf_counter() - began)
            agent.reward(decision, RNG.random() < 0.02)
        middle, slow = 1000 * np.quantile(seconds[10:], [0.5, 0.95])
        print(f"{name:18} {middle:.1f} ms to choose among 10,000 arms (95%: {slow:.1f} ms)")


def resident_megabytes():
    gc.collect()
    return int(Path("/proc/self/statm").read_text().split()[1]) * 4096 / 2**20  # Linux only


def flat():
    name = "autoscaled-ts"
    round_, tenths = ours(name, history=False), []
    timed(round_, 1000)
    with tempfile.TemporaryDirectory() as folder:
        for _ in range(10):
            seconds = timed(round_, 10_000, time.process_time)
            round_.agent.save(path := Path(folder) / "agent")
            tenths.append((1e6 * seconds, resident_megabytes(), path.stat().st_size))
    print(f"{name}, each tenth of 100,000 updates; diagnostics: {round_.agent.diagnostics()}")
    for unit, values in zip(("CPU µs", "MiB", "file bytes"), np.transpose(tenths), strict=True):
        print(f"  {unit:10}", *(f"{value:5.0f}" for value in values))


def auto():
    agent, tenths = live(list(range(10)), "auto", context=FEATURES, keep_log=0), []

    def round_():
        decision = agent.choose(user := RNG.normal(size=FEATURES))
        agent.reward(decision, user.argmax() == decision.arm)

    for _ in range(10):
        tenths.append((1e6 * timed(round_, 10_000), resident_megabytes()))
    print("auto with 10 arms and 10 features, each tenth of 100,000 steps")
    for unit, values in zip(("µs", "MiB"), np.transpose(tenths), strict=True):
        print(f"  {unit:10}", *(f"{value:5.0f}" for value in values))


if __name__ == "__main__":
    parts = {part.__name__: part for part in (rival, default, prior, flat, auto)}
    for chosen in sys.argv[1:] or parts:
        parts[chosen]()
