"""A PS-AR decision (10 arms, m = 500, 100 runs) beside the pseudocode in PyTorch.

python benchmarks/ps_ar_speed.py [BASELINE.py]

BASELINE.py is any other script to set beside ours. It prints {"seconds_per_decision": ...}.
The weights do not affect the time, so the networks are untrained.
"""

import dataclasses
import json
import subprocess
import sys
import time

import thompsonlab as tl
from thompsonlab.models.sequence.networks import BetaMixtureNN, FlexibleNN
from thompsonlab.studies.sequence import beta_mixture

ARMS, GENERATED = 10, 500


def pseudocode_seconds(decisions=30):
    """Algorithm 1's inner loop as it reads, with the arms of one task side by side."""
    import torch

    hidden = [
        part for size in (22, 50, 50) for part in (torch.nn.Linear(size, 50), torch.nn.ReLU())
    ]
    network = torch.nn.Sequential(*hidden, torch.nn.Linear(50, 1), torch.nn.Sigmoid())
    attributes, times = torch.rand(ARMS, 2), []
    with torch.no_grad():
        for _ in range(decisions):
            began, total = time.perf_counter(), torch.zeros(ARMS, 1)
            for seen in range(GENERATED):
                length = torch.full((ARMS, 10), 1 / (seen + 1))
                mean = (total / max(seen, 1)).expand(ARMS, 10)
                total += network(torch.hstack([attributes, mean, length])).bernoulli()
            times.append(time.perf_counter() - began)
    return sorted(times)[decisions // 2]


if __name__ == "__main__":
    if sys.argv[1:]:
        printed = subprocess.check_output([sys.executable, sys.argv[1]])
        baseline = json.loads(printed)["seconds_per_decision"]
    else:
        baseline = pseudocode_seconds()
    print(f"PyTorch loop    {1e6 * baseline:9.1f} µs a decision")
    study = dataclasses.replace(beta_mixture(), runs=100, checkpoints=())
    past, _ = study.history()
    for network, horizon in (FlexibleNN, 200), (BetaMixtureNN, 2000):
        name, agent = network.__name__, tl.Thompson(tl.PSAR(network(past), GENERATED))
        figures = tl.compare(study, agents={name: agent}, horizon=horizon).figures(name)
        seconds = figures["seconds_per_decision"]  # with the simulator's own work
        print(
            f"{name:<15} {1e6 * seconds:9.1f} µs: {baseline / seconds:,.0f} times faster",
            flush=True,
        )
