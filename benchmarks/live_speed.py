"""A live agent's speed and memory.

Run: python benchmarks/live_speed.py [rival] [default] [sizes] [prior] [flat] [auto]
The comparison needs the extra `peers`. Contestants take turns, in one process.
"""

import gc
import itertools
import random
import sys
import tempfile
import time
import warnings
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
        "mixed-ts": (ours("mixed-ts"), 1024),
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


def beside(title, *rounds):
    """Wall time in alternating turns, after 10,000 steps. The first round is ours."""
    for round_ in rounds:
        timed(round_, ROWS)
    turns = [[timed(round_, 1024) for round_ in rounds] for _ in range(15)]
    own, rival = np.sum(turns, 0) / len(turns)
    print(f"{title}: {1e6 * own:.0f} µs against {1e6 * rival:.0f}, ratio {own / rival:.2f}")


def stepping(arms, features):
    """A choice and its reward for the default, with its propensity and log; and the users."""
    agent, users = live(range(arms), context=features), RNG.normal(size=(4096, features))
    weights = RNG.normal(size=(features, arms)) / max(features, 1) ** 0.5 / 2
    paid = (RNG.random((4096, arms)) < expit(users @ weights + RNG.normal(-2, 0.3, arms))).tolist()
    visits = itertools.cycle(zip(users if features else [None] * 4096, paid, strict=True))

    def round_():
        user, pays = next(visits)
        decision = agent.choose(user)
        agent.reward(decision, pays[decision.arm])

    return round_, visits


def default():
    """The default's step, beside MABWiser's and Vowpal Wabbit's."""
    import vowpalwabbit
    from mabwiser.mab import MAB, LearningPolicy

    round_, visits = stepping(3, 0)
    bandit = MAB([0, 1, 2], LearningPolicy.ThompsonSampling())
    bandit.fit([0], [0])

    def mabwiser():
        arm = bandit.predict()
        bandit.partial_fit([arm], [int(next(visits)[1][arm])])

    beside("3 arms, MABWiser", round_, mabwiser)
    round_, visits = stepping(ARMS, FEATURES)
    workspace = vowpalwabbit.Workspace("--cb_explore_adf --squarecb -q ua --quiet")
    actions = [f"|a arm{arm}" for arm in range(ARMS)]

    def vowpal():
        user, pays = next(visits)
        numbers = " ".join(f"{at}:{value:.5g}" for at, value in enumerate(user.tolist()))
        shares = workspace.predict(lines := [f"shared |u {numbers}", *actions])
        (arm,) = random.choices(range(ARMS), shares)
        lines[1 + arm] = f"0:{-pays[arm]}:{shares[arm]} {actions[arm]}"
        workspace.learn(lines)

    beside("20 arms and 10 features, Vowpal Wabbit", round_, vowpal)


def sizes():
    """The default's step from 2,048 to 4,096 steps, fits included."""
    for arms, features in (10, 10), (10, 100), (10, 1000), (100, 10), (1000, 10), (10_000, 10):
        timed(round_ := stepping(arms, features)[0], 2048)
        seconds = timed(round_, 2048, time.process_time)
        print(f"{arms:6,} arms, {features:5,} features: {1e3 * seconds:.2f} ms", flush=True)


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
    """The default with 20 arms and 10 features, times and positions. No user returns."""
    agent, tenths = live(range(ARMS), context=FEATURES, keep_log=0), []
    times = itertools.count()

    def round_():
        for each in agent.choose_top(2, RNG.normal(size=FEATURES), time=next(times)):
            agent.reward(each, RNG.random() < RATES[each.arm] / each.position)

    timed(round_, 1000)
    with tempfile.TemporaryDirectory() as folder:
        for _ in range(10):
            seconds = timed(round_, 10_000, time.process_time)
            agent.save(path := Path(folder) / "agent")
            tenths.append((1e6 * seconds, resident_megabytes(), path.stat().st_size))
    print(f"The default, each tenth of 100,000 pages; diagnostics: {agent.diagnostics()}")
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
    warnings.filterwarnings("ignore", "The log holds")
    parts = {part.__name__: part for part in (rival, default, sizes, prior, flat, auto)}
    for chosen in sys.argv[1:] or parts:
        parts[chosen]()
