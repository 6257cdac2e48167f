"""Online control beside each fixed choice, on BBOB instances that it has not seen.

    python benchmarks/control.py [--dim N] [--budget N] [--chains N] [--instances N ...]

The choice is DE's crossover rate: separable functions want it low, and rotated ones high. The
figure is the share of the 51 targets from 1e2 to 1e-8 that are reached. The reused policy is
learned on instance 11.
"""

import argparse

import numpy as np
from timing import print_header, print_machine, print_row

import rsjax as rs

TARGETS = np.logspace(2, -8, 51)
RATES = 0.1, 0.5, 0.9


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--dim", type=int, default=10)
    parser.add_argument("--budget", type=int, default=20_000)
    parser.add_argument("--chains", type=int, default=3)
    parser.add_argument("--instances", type=int, nargs="+", default=[1, 2, 3, 4, 5])
    given = parser.parse_args()
    limits = {"chains": given.chains, "max_evals": given.budget, "seed": 0}
    options = [rs.DE(crossover=rate) for rate in RATES]
    learning = rs.Controlled(options, rs.operators.QLearning())
    policies = [
        rs.minimize(problem, None, learning, dtype="float64", **limits).policy
        for problem in rs.problems.bbob(given.dim, 11)
    ]
    methods = {f"Fixed at {option.crossover}": option for option in options} | {
        "Random choice": rs.Controlled(options, rs.operators.QLearning(exploration=1.0)),
        "Bandit": rs.Controlled(options),
        "Q-learning": learning,
        "Q-learning, policy reused": rs.Controlled(
            options, learning.learner, policy=tuple(np.stack(policies, axis=1))
        ),
    }
    study = rs.compare(rs.problems.bbob(given.dim, given.instances), methods, **limits)
    shares = np.mean(study.errors[..., None] <= TARGETS, axis=(2, 3))
    by_function = shares.reshape(24, -1, len(methods)).mean(axis=1)
    print_machine()
    print_header("Crossover rate", "Separable (f1 to f5)", "The others", "All")
    for name, column in zip(methods, by_function.T, strict=True):
        print_row(name, *(f"{part.mean():.3f}" for part in (column[:5], column[5:], column)))


if __name__ == "__main__":
    main()
