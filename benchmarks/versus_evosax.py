"""Time rs.minimize beside evosax, with the quality of each side's answers.

    python benchmarks/versus_evosax.py [--chains N] [--dim N] [--pop-size N] [--function NAME]

evosax gets its best set-up: one jit(vmap(scan)) that returns only the best values, Philox keys,
the faster of XLA's default options and rsjax's, and settings tuned on the reference workload.
rsjax runs at its defaults, except in the row where both sides share their settings.
"""

import argparse
import functools

import jax
import numpy as np
import optax
from evosax import algorithms
from timing import BOUND, FUNCTIONS, best_times, first_call, print_header, print_machine, print_row

import rsjax as rs
from rsjax.engine.compiling import CPU_OPTIONS


def pairings(size, dim, generations, dtype=np.float32):
    """For each row: our method, and evosax's algorithm with the parameters that it changes."""
    shape = size, np.zeros(dim, dtype)
    narrowing = optax.exponential_decay(1.0, generations, 0.01)
    de = algorithms.DifferentialEvolution(*shape)
    return {
        "DE, both at their defaults": (rs.DE(size), de, {}),
        "DE, both best/1/bin, 0.6, 0.7": (
            rs.DE(size, "best/1/bin", weight=0.6, crossover=0.7),
            de,
            {"differential_weight": 0.6, "crossover_rate": 0.7},
        ),
        "GA / SimpleGA": (
            rs.GA(size),
            algorithms.SimpleGA(*shape, std_schedule=narrowing),
            {"crossover_rate": 0.5},
        ),
        "CrossEntropy / SimpleES": (
            rs.CrossEntropy(size),
            algorithms.SimpleES(*shape),
            {"std_init": 3.0, "c_std": 0.5},
        ),
        "CMAES": (rs.CMAES(size), algorithms.CMA_ES(*shape), {"std_init": 2.5}),
        "PSO": (rs.PSO(size), algorithms.PSO(*shape), {"social_coeff": 1.5}),
    }


def evosax_chains(algorithm, changes, generations, fun, keys, history=False):
    """Each chain's best value after as many evaluations as ours, or after each generation."""
    params = algorithm.default_params.replace(**changes)
    shape = algorithm.population_size, algorithm.num_dims

    def generation(state, key):
        points, state = algorithm.ask(key, state, params)
        state = algorithm.tell(key, points, jax.vmap(fun)(points), state, params)[0]
        return state, state.best_fitness if history else None

    def chain(key):
        first, init, rest = jax.random.split(key, 3)
        points = jax.random.uniform(first, shape, minval=-BOUND, maxval=BOUND)
        if isinstance(algorithm, algorithms.SimpleES | algorithms.CMA_ES):
            state, left = algorithm.init(init, points[0], params), generations
        else:
            state = algorithm.init(init, points, jax.vmap(fun)(points), params)
            left = generations - 1
        state, bests = jax.lax.scan(generation, state, jax.random.split(rest, left))
        return bests if history else state.best_fitness

    return jax.vmap(chain)(keys)


def evosax_run(algorithm, changes, fun, chains, generations, options):
    """A compiled function that runs all chains."""
    run = functools.partial(evosax_chains, algorithm, changes, generations, fun)
    keys = jax.random.split(jax.random.key(0, impl="philox4x32"), chains)
    return functools.partial(jax.jit(run, compiler_options=options), keys)


def compare(name, ours, peers, evaluations):
    medians = [np.median(run()) for run in (ours, *peers)]
    mine, *theirs = best_times([ours, *peers])
    peer = min(theirs)
    cold = np.min([[first_call(run) for run in (ours, *peers)] for _ in range(3)], axis=0)
    print_row(
        name,
        f"{evaluations / mine.wall / 1e6:.1f}",
        f"{mine.wall:.3f} / {peer.wall:.3f}",
        f"{mine.cpu:.3f} / {peer.cpu:.3f}",
        f"**{peer.wall / mine.wall:.1f}x**",
        f"{cold[0]:.2f} / {min(cold[1:]):.2f} ({min(cold[1:]) / cold[0]:.1f}x)",
        f"{medians[0]:.3g} / {min(medians[1:]):.3g}",
    )


def main():
    on_cpu = jax.default_backend() == "cpu"
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--chains", type=int, default=1024 if on_cpu else 131_072)
    parser.add_argument("--dim", type=int, default=10)
    parser.add_argument("--pop-size", type=int, default=32)
    parser.add_argument("--generations", type=int, default=100)
    parser.add_argument("--function", choices=FUNCTIONS, default="rosenbrock")
    parser.add_argument("--only", default="", help="run the rows whose names contain this")
    given = parser.parse_args()
    fun, budget = FUNCTIONS[given.function], given.pop_size * given.generations
    space = rs.Real(-BOUND, BOUND, shape=given.dim)

    def ours(method):
        return rs.minimize(
            fun, space, method, chains=given.chains, max_evals=budget, seed=0
        ).chains.fun

    print_machine("evosax")
    print(f"{vars(given)}\nPairs are rsjax / evosax; times are in seconds.\n")
    print_header(
        "Method", "M evals/s", "Warm wall", "Warm CPU", "Speed-up", "First call", "Median value"
    )
    rows = pairings(given.pop_size, given.dim, given.generations)
    for name, (method, algorithm, changes) in rows.items():
        if given.only in name:
            peers = [
                evosax_run(algorithm, changes, fun, given.chains, given.generations, options)
                for options in ([None, CPU_OPTIONS] if on_cpu else [None])
            ]
            compare(name, functools.partial(ours, method), peers, given.chains * budget)

    tiny = functools.partial(rs.minimize, fun, [(-BOUND, BOUND)] * 2, max_evals=1000)
    print(f"\nA warm call on a tiny problem: {best_times([tiny], 20)[0].wall * 1e3:.1f} ms")


if __name__ == "__main__":
    main()
