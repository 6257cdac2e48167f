"""Time one chain beside the optimizers that run one at a time, on the Rosenbrock function.

    python benchmarks/one_chain.py [--dim N] [--pop-size N] [--generations N]

It also needs `pip install mutax`, which may install an older JAX: then upgrade JAX again.

All work in float64 with early stops turned off. pygmo has the function in C++, and fcmaes gets it
from Numba; SciPy and pycma get whole populations in one NumPy call. The differential evolutions
are rand/1/bin with weight 0.6 and crossover 0.9, except fcmaes's, which has its own strategy.
"""

import argparse

import cma
import jax
import mutax
import numba
import numpy as np
import pygmo
from fcmaes import cmaescpp, decpp
from scipy.optimize import Bounds, differential_evolution, rosen
from timing import FUNCTIONS, best_times, print_header, print_machine, print_row

import rsjax as rs

LOW, HIGH = -5.0, 10.0  # as pygmo has them
WEIGHT, CROSSOVER = 0.6, 0.9


@numba.njit
def compiled_rosenbrock(x):
    return np.sum(100 * (x[1:] - x[:-1] ** 2) ** 2 + (1 - x[:-1]) ** 2)


def runs(dim, size, generations):
    """For each family, functions that give the best value and the evaluations made."""
    budget, fun = size * generations, FUNCTIONS["rosenbrock"]
    pairs, bounds = np.tile([LOW, HIGH], (dim, 1)), Bounds([LOW] * dim, [HIGH] * dim)
    shared = {"strategy": "rand1bin", "maxiter": generations - 1, "popsize": size // dim}
    shared |= {"mutation": WEIGHT, "recombination": CROSSOVER, "tol": 0, "atol": -1}
    shared |= {"polish": False, "updating": "deferred"}

    def outcome(result):
        return result.fun, result.nfev

    def ours(method):
        return lambda: outcome(rs.minimize(fun, bounds, method, max_evals=budget, seed=0))

    def with_pygmo(algorithm):
        def run():
            members = pygmo.population(pygmo.rosenbrock(dim), size, seed=0)
            members = pygmo.algorithm(algorithm).evolve(members)
            return members.champion_f[0], members.problem.get_fevals()

        return run

    def with_scipy():
        return differential_evolution(rosen, bounds, vectorized=True, rng=0, **shared).fun, budget

    def with_mutax():
        return mutax.differential_evolution(fun, pairs, key=jax.random.key(0), **shared).fun, budget

    def with_fcmaes(module, **more):
        more |= {"bounds": bounds, "popsize": size, "max_evaluations": budget}
        return lambda: outcome(
            module.minimize(compiled_rosenbrock, rg=np.random.default_rng(0), **more)
        )

    def with_pycma():
        options = {"popsize": size, "verbose": -9, "seed": 1, "maxfevals": budget}
        search = cma.CMAEvolutionStrategy(np.zeros(dim), 0.25 * (HIGH - LOW), options)
        while not search.stop():
            points = search.ask()
            search.tell(points, rosen(np.transpose(points)).tolist())
        return search.result.fbest, search.result.evaluations

    endless = {"gen": generations - 1, "ftol": 0, "xtol": 0, "seed": 0}
    return {
        "DE": {
            "rsjax": ours(rs.DE(size, weight=WEIGHT, crossover=CROSSOVER)),
            "pygmo": with_pygmo(pygmo.de(F=WEIGHT, CR=CROSSOVER, variant=7, **endless)),
            "fcmaes": with_fcmaes(decpp),
            "mutax": with_mutax,
            "SciPy": with_scipy,
        },
        "CMAES": {
            "rsjax": ours(rs.CMAES(size)),
            "pygmo": with_pygmo(pygmo.cmaes(**endless)),
            "fcmaes": with_fcmaes(cmaescpp),
            "pycma": with_pycma,
        },
    }


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--dim", type=int, default=10)
    parser.add_argument("--pop-size", type=int, default=50, help="a multiple of the dimension")
    parser.add_argument("--generations", type=int, default=2000)
    given = parser.parse_args()
    jax.config.update("jax_enable_x64", True)
    print_machine("pygmo", "fcmaes", "mutax", "scipy", "cma")
    print_header("Method", "Library", "M evals/s", "rsjax is faster by", "Best value")
    for family, libraries in runs(given.dim, given.pop_size, given.generations).items():
        values, counts = zip(*(run() for run in libraries.values()), strict=True)
        rates = np.divide(counts, [time.wall for time in best_times(libraries.values(), 3)])
        for library, rate, value in zip(libraries, rates, values, strict=True):
            lead = f"{rates[0] / rate:.1f}x"
            print_row(family, library, f"{rate / 1e6:.3g}", lead, f"{value:.2g}")


if __name__ == "__main__":
    main()
