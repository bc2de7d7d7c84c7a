"""Four forked workers under load. Run: load.py STORE FOLDER

A number on its standard input kills that worker, and another takes its place.

A line in FOLDER/issued is a decision's id and arm, and one in FOLDER/acknowledged a rewarded id.
"""

import contextlib
import os
import random
import signal
import sys
import time
import traceback
import warnings
from pathlib import Path

import thompsonlab as tl

store, folder = sys.argv[1], Path(sys.argv[2])
agent = tl.StoredAgent(store)
warnings.simplefilter("ignore")
issued, acknowledged = (
    os.open(folder / name, os.O_RDWR | os.O_APPEND | os.O_CREAT)
    for name in ("issued", "acknowledged")
)
BAD_CALLS = (
    lambda: agent.record(["a", "b"], [1, 0], context=[{"age": 30}, None]),
    lambda: agent.record("a", 1, time=10**400),
    lambda: agent.reward(2**50, 7),
    lambda: agent.choose(eligible=["gone"]),
)


def work(seed):
    """Rewards go to recent decisions of any worker, so they come late and more than once."""
    random.seed(seed)
    while True:
        if random.random() < 0.05:
            with contextlib.suppress(tl.InputError):
                random.choice(BAD_CALLS)()
                raise AssertionError("A bad call was taken.")
        decision = agent.choose(user=random.choice([None, random.randrange(500)]))
        os.write(issued, f"{decision.id:20} {decision.arm}\n".encode())
        line = max(0, os.fstat(issued).st_size // 23 - random.randint(1, 30))
        number = int(os.pread(issued, 20, 23 * line))
        for _ in range(3):
            try:
                agent.reward(number, number % 3 == 0)
                os.write(acknowledged, f"{number}\n".encode())
                break
            except (tl.StoreError, tl.InputError):
                time.sleep(0.05)
        time.sleep(0.004)


def forked(seed):
    if not (pid := os.fork()):
        try:
            work(seed)
        finally:
            traceback.print_exc()
            os._exit(1)
    return pid


workers = [forked(seed) for seed in range(4)]
try:
    for seed, line in enumerate(sys.stdin, 4):
        os.kill(victim := workers[int(line)], signal.SIGKILL)
        workers[int(line)] = forked(seed)
        assert os.waitstatus_to_exitcode(os.waitpid(victim, 0)[1]) == -signal.SIGKILL
finally:
    for pid in workers:
        os.kill(pid, signal.SIGKILL)
assert all(os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1]) == -signal.SIGKILL for pid in workers)
