"""An exported policy, and a store with four workers.

Run: python benchmarks/serving.py [start] [choose] [workers] [grown] [scale] [anonymous]
`choose` needs the extra peers. `workers` and `grown` also use STORE, if it is a new database's URL.
"""

import collections
import multiprocessing
import os
import subprocess
import sys
import tempfile
import time
from datetime import datetime
from pathlib import Path

import numpy as np
import sqlalchemy as sa

import thompsonlab as tl
from thompsonlab.serving.store.database import Database
from thompsonlab.serving.store.learner import StoreLearner

FOLDER, RNG = Path(tempfile.mkdtemp()), np.random.default_rng(0)
STORES = [str(FOLDER / "shop.db"), *filter(None, [os.environ.get("STORE")])]
RATES = {"a": 0.04, "b": 0.05, "c": 0.06}
WORKERS, SECONDS = 4, 6
RUNS, VISITS, PAUSE = 2000, 10_000, 0.007  # of the regret


def seconds(call, count=1):
    began = time.perf_counter()
    for _ in range(count):
        call()
    return (time.perf_counter() - began) / count


def python(code):
    return subprocess.run([sys.executable, "-c", code], check=True, capture_output=True).stdout


def start():
    tl.live(list(RATES)).export(FOLDER / "policy")
    ready = f"import thompsonlab as tl; tl.Policy.load({str(FOLDER / 'policy')!r}).choose()"
    turns = [
        [seconds(lambda code=code: python(code)) for code in (ready, "import numpy")]
        for _ in range(15)
    ]
    ours, numpy = np.median(turns, 0)
    peak = python(f"{ready}; print(open('/proc/self/status').read().split('VmHWM:')[1].split()[0])")
    print(
        f"Ready in {1000 * ours:.0f} ms, {ours / numpy:.2f} of import numpy; "
        f"{int(peak) / 1024:.0f} MiB"
    )


def choose():
    import bayesianbandits as bb
    from mabwiser.mab import MAB, LearningPolicy

    def compared(title, *calls):
        ours, theirs = np.transpose([[seconds(call, 400) for call in calls] for _ in range(25)])
        print(
            f"{title}: {1e6 * np.median(ours):.1f} µs, {np.median(theirs / ours):.1f} times faster"
        )

    shown, paid = RNG.choice(list(RATES), 3000), RNG.binomial(1, 0.05, 3000)
    agent, rival = tl.live(list(RATES)), MAB(list(RATES), LearningPolicy.ThompsonSampling())
    agent.record(shown, paid)
    rival.fit(shown, paid)
    compared("3 arms, beside MABWiser", agent.export().choose, rival.predict)

    shown, users = RNG.integers(20, size=3000), np.c_[RNG.normal(size=(3000, 9)), np.ones(3000)]
    agent, user = tl.live(list(range(20)), context=9), users[:1]
    agent.record(shown, paid, context=users[:, :-1])
    arms = [bb.Arm(arm, learner=bb.BayesianGLM(alpha=1.0, link="logit")) for arm in range(20)]
    for arm in arms:
        arm.learner.partial_fit(users[shown == arm.action_token], paid[shown == arm.action_token])
    policy, rival = agent.export(), bb.ContextualAgent(arms, bb.ThompsonSampling())
    compared(
        "20 arms with 10 weights each, beside bayesianbandits",
        lambda: policy.choose(user[0, :-1]),
        lambda: rival.pull(user),
    )

    items, model = users[:20], bb.BayesianGLM(alpha=1.0, link="logit")
    agent = tl.live(items[:, :-1])
    agent.record(shown, paid)
    model.partial_fit(items[shown], paid)
    features = bb.FunctionArmFeaturizer(lambda _, arms: items[list(arms)].T[None])
    arms = [bb.Arm(arm, learner=None) for arm in range(20)]
    rival = bb.LipschitzContextualAgent(arms, bb.ThompsonSampling(), features, model)
    compared(
        "20 arms that share 10 weights", agent.export().choose, lambda: rival.pull(np.ones((1, 1)))
    )


def inserts(store):
    database, until, done = Database(store), time.monotonic() + SECONDS, 0
    with database.connected() as connection:  # for the store's own settings of durability
        bare = connection.connection.driver_connection
        if database.path:
            bare.execute("PRAGMA busy_timeout = 60000")
            bare.execute("PRAGMA wal_autocheckpoint = 1000")
        while time.monotonic() < until:
            bare.execute("INSERT INTO bare VALUES (1, 0.5)")
            done += 1
    return done


def calls(store):
    agent, until, done = tl.StoredAgent(store, "rate"), time.monotonic() + SECONDS, 0
    while time.monotonic() < until:
        agent.reward(agent.choose(), done % 20 == 0)
        done += 2
    return done


def visits(agent, seed):
    """The time of each, and how many rewards the worker's policy then held."""
    rng, seen = np.random.default_rng(seed), []
    for _ in range(VISITS // WORKERS):
        belief = agent._worker.ready().frozen.belief
        seen.append((time.time(), (belief.alpha + belief.beta - 2).sum()))
        decision = agent.choose()
        agent.reward(decision, rng.random() < RATES[decision.arm])
        time.sleep(PAUSE)
    return seen


def regret(known):
    """Of Thompson sampling that knows so many of the first rewards at each visit."""
    rng, rates, runs = np.random.default_rng(0), np.array([*RATES.values()]), np.arange(RUNS)
    counts, lost, unknown = np.ones((2, RUNS, len(rates))), np.zeros(RUNS), collections.deque()
    for visit, wanted in enumerate(known):
        while visit - len(unknown) < min(wanted, visit):
            counts[unknown.popleft()] += 1
        arm = rng.beta(*counts).argmax(1)
        unknown.append((1 * (rng.random(RUNS) >= rates[arm]), runs, arm))
        lost += rates.max() - rates[arm]
    return f"{lost.mean():.1f} ± {lost.std() / RUNS**0.5:.1f}"


def workers():
    with multiprocessing.get_context("spawn").Pool(WORKERS) as pool:
        for store in STORES:
            with tl.live(list(RATES), store=store, name="rate") as agent:
                agent.record("a", 0)  # which starts the learner
                Database(store).rows(sa.text("CREATE TABLE bare (id INTEGER, value REAL)"))
                turns = []
                for _ in range(2):
                    turns.append(
                        [sum(pool.map(task, [store] * WORKERS)) for task in (inserts, calls)]
                    )
                    agent.sync()
            bare, ours = np.mean(turns, 0) / SECONDS
            print(
                f"{Database(store).dialect}: {ours:,.0f} calls a second, {ours / bare:.2f} of "
                "bare inserts"
            )
        with tl.live(list(RATES), "uniform-ts", store=STORES[0], name="regret") as agent:
            agent.record("a", 0, trials=0)
            seen = np.vstack(pool.starmap(visits, [(agent, seed) for seed in range(WORKERS)]))
    # One run's regret is mostly luck, so many are simulated with the lags of the real one.
    known = np.minimum.accumulate(seen[seen[:, 0].argsort(), 1][::-1])[::-1]
    lag, rate = np.mean(np.arange(VISITS) - known), VISITS / np.ptp(seen[:, 0])
    print(f"At {rate:.0f} visits a second, workers were {lag:.0f} visits behind.")
    print(f"Regret {regret(known)}, where one process loses {regret(range(VISITS))}")


def grown():
    for store in STORES:
        found = []
        for count in (10_000, 90_000):
            with tl.live(list(RATES), store=store, name="grown") as agent:
                agent.choose_many(count)
                agent.expire(reward=1)
                agent.prune(datetime(2020, 1, 1))  # nothing, but it has a snapshot taken
                choice = np.median([seconds(agent.choose) for _ in range(1000)])
            with tl.StoredAgent(store, "grown") as again:
                found.append([choice, seconds(lambda again=again: again.record("a", 1))])
        (choice, restart), ratios = found[0], np.divide(*found[::-1])
        print(
            f"{Database(store).dialect}: a choice {1e6 * choice:.0f} µs, a learner's restart "
            f"{restart:.1f} s; with ten times the events, {ratios[0]:.2f} and {ratios[1]:.2f} "
            "times those"
        )


def scale():
    """With the learner in this process, so that its steps can be timed."""
    for arms, width in (1000, 50), (10_000, 20):  # with 50, the state would pass its limit
        store, users = FOLDER / f"{arms}.db", RNG.normal(size=(100, width))
        agent = tl.live([f"item-{arm}" for arm in range(arms)], context=width, store=store)
        with agent, StoreLearner(database := Database(store)) as learner:
            learner.round(staying=True)
            visit = [seconds(lambda u=u, a=agent: a.reward(a.choose(u), 0)) for u in users]
            learner.round()
            (publisher,) = learner._publishers.values()
            snapshot = seconds(lambda publisher=publisher: publisher._publish(True))
            share = snapshot / (snapshot + publisher.next_snapshot - time.monotonic())
            sizes = sa.text("SELECT kind, length(data) / 1e6 FROM thompsonlab_states")
            size = "SELECT avg(length(details) + length(arm) + 40) FROM thompsonlab_decisions"
            print(
                f"{arms:,} arms and {width} features: a decision of "
                f"{database.run(size)[1]:.0f} bytes, a visit of "
                f"{1e3 * np.median(visit):.1f} ms; a snapshot takes {snapshot:.1f} s, {share:.1%} "
                f"of the learner's time; in MB, {dict(database.rows(sizes))}"
            )


def anonymous():
    """An exported Gaussian process beside the exact one, for 200 new users."""
    for width, outcome in (2, "binary"), (10, "real"), (40, "binary"):
        users, arm = RNG.normal(size=(2200, width)), RNG.integers(3, size=2000)
        first, second = users.T[:2]
        means = np.c_[np.sin(2 * first) + first * second, 0 * first, users.sum(1) / width**0.5]
        paid = means[np.arange(2000), arm] + RNG.logistic(size=2000)
        agent = tl.live([0, 1, 2], "gp-ts", context=width, outcome=outcome, seed=0)
        agent.record(arm, paid > 0 if outcome == "binary" else paid, context=users[:2000])
        both, new = (agent._exported(), agent.export()._frozen), users[2000:]
        policies = [tl.Policy(frozen, seed=0) for frozen in both]
        shares = np.array([[[*p.probabilities(u).values()] for u in new] for p in policies])
        sds = np.array([[f.mean_rewards(f.items, u, 1000).std(0) for u in new] for f in both])
        lost = means[2000:].max(1).mean() - (shares * means[2000:]).sum(2).mean(1)
        print(
            f"{width} features, {outcome}: {np.abs(shares[0] - shares[1]).sum(1).mean() / 2:.1%} "
            f"of traffic moves, sds are {(sds[1] / sds[0]).mean():.2f} and the regret of the "
            f"predictor {lost[1] / lost[0]:.2f} times the agent's"
        )


if __name__ == "__main__":
    parts = {part.__name__: part for part in (start, choose, workers, grown, scale, anonymous)}
    for chosen in sys.argv[1:] or parts:
        parts[chosen]()
