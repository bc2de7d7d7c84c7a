"""Four forked workers under load, which are killed at random. Run: load.py STORE FOLDER KILLS

A line in FOLDER/issued is a decision's id and arm, and one in FOLDER/acknowledged a rewarded id.
"""

import os
import random
import signal
import sys
import time
import warnings
from pathlib import Path

import psutil

import thompsonlab as tl

store, folder, kills = sys.argv[1], Path(sys.argv[2]), int(sys.argv[3])
agent = tl.StoredAgent(store)
warnings.simplefilter("ignore")
issued, acknowledged = (
    os.open(folder / name, os.O_RDWR | os.O_APPEND | os.O_CREAT)
    for name in ("issued", "acknowledged")
)


def work():
    """Rewards go to recent decisions of any worker, so they come late and more than once."""
    while True:
        decision = agent.choose()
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


def forked():
    if not (pid := os.fork()):
        try:
            work()
        finally:
            os._exit(1)
    return pid


def is_starting_a_learner(pid):
    try:
        return any(time.time() - c.create_time() < 8 for c in psutil.Process(pid).children())
    except psutil.NoSuchProcess:
        return False


workers = [forked() for _ in range(4)]
try:
    for _ in range(kills):
        time.sleep(0.2)
        victim = random.choice(
            [pid for pid in workers if not is_starting_a_learner(pid)] or workers
        )
        os.kill(victim, signal.SIGKILL)
        assert os.waitstatus_to_exitcode(os.waitpid(victim, 0)[1]) == -signal.SIGKILL
        workers[workers.index(victim)] = forked()
finally:
    for pid in workers:
        os.kill(pid, signal.SIGKILL)
