"""The default method beside SciPy and pycma, on the 24 BBOB functions of the ioh package.

    python benchmarks/bbob.py [--dim N] [--budgets N ...] [--instances N ...] [--only NAME ...]

The figure is the share of the 51 targets from 1e2 to 1e-8 that are reached. Every solver sees a
plain Python function, and is started again if it stops early. rsjax was tuned on instances from 6.
"""

import argparse
import contextlib
import itertools
from functools import partial

import cma
import ioh
import numpy as np
from scipy.optimize import differential_evolution, dual_annealing
from timing import print_header, print_machine, print_row

import rsjax as rs

TARGETS = np.logspace(2, -8, 51)
MOST_EVALUATIONS = {"Surrogate": 2000, "pycma lq-CMA": 2000}  # a fit after each one adds up


class Over(Exception):
    """The budget is spent, or the last target is reached."""


def ours(method, fun, dim, budget, seed):
    rs.minimize(rs.host(fun), [(-5, 5)] * dim, method, max_evals=budget, seed=seed)


def scipy_de(fun, dim, budget, seed):
    differential_evolution(fun, [(-5, 5)] * dim, maxiter=budget, tol=0, rng=seed)


def scipy_annealing(fun, dim, budget, seed):
    dual_annealing(fun, [(-5, 5)] * dim, maxfun=budget, maxiter=budget, rng=seed)


def pycma(minimize, fun, dim, budget, seed, **more):
    rng = np.random.default_rng(seed)
    options = {"bounds": [-5, 5], "seed": seed + 1, "verbose": -9, "verb_log": 0}
    minimize(fun, lambda: rng.uniform(-4, 4, dim), 2, options, restarts=9, **more)


SOLVERS = {
    "Auto": partial(ours, "Auto"),
    "Surrogate": partial(ours, "Surrogate"),
    "SciPy DE": scipy_de,
    "SciPy dual annealing": scipy_annealing,
    "pycma BIPOP": partial(pycma, cma.fmin2, bipop=True),
    "pycma lq-CMA": partial(pycma, cma.fmin_lq_surr2),
}


def share_reached(solver, number, instance, dim, budget):
    problem = ioh.get_problem(number, instance, dim)
    optimum, lowest, calls = problem.optimum.y, np.inf, 0

    def fun(x):
        nonlocal lowest, calls
        value = problem(x)
        lowest, calls = min(lowest, value - optimum), calls + 1
        if calls >= budget or lowest <= TARGETS[-1]:
            raise Over
        return value

    with contextlib.suppress(Over):
        for attempt in itertools.count():
            solver(fun, dim, budget, 10_000 * attempt + 100 * instance + number)
    return np.mean(lowest <= TARGETS)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--dim", type=int, default=10)
    parser.add_argument("--budgets", type=int, nargs="+", default=[500, 20_000, 100_000])
    parser.add_argument("--instances", type=int, nargs="+", default=[1, 2, 3, 4, 5])
    parser.add_argument("--only", nargs="+", choices=SOLVERS, default=SOLVERS)
    given = parser.parse_args()
    print_machine("scipy", "cma", "ioh")
    print(f"{given.dim} dimensions, instances {given.instances}\n")
    print_header("Evaluations", *given.only)
    cases = list(itertools.product(range(1, 25), given.instances))
    for budget in given.budgets:
        shares = (
            np.mean([share_reached(SOLVERS[name], *case, given.dim, budget) for case in cases])
            if budget <= MOST_EVALUATIONS.get(name, budget)
            else None
            for name in given.only
        )
        print_row(
            f"{budget:,}", *("not run" if share is None else f"{share:.3f}" for share in shares)
        )


if __name__ == "__main__":
    main()
