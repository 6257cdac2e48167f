"""Time rs.minimize beside evosax, with the quality of each side's answers.

    python benchmarks/versus_evosax.py [--chains N] [--dim N] [--pop-size N] [--function NAME]
    python benchmarks/versus_evosax.py --shapes

evosax gets its best set-up: one jit(vmap(scan)) that returns only the best values, Philox keys,
the faster of XLA's default options and rsjax's, and settings tuned on the reference workload.
rsjax runs at its defaults, except in the row where both sides share their settings.
The last row is the time that our PSO needs to reach the median value that evosax's ends with.
"""

import argparse
import functools
from typing import NamedTuple

import jax
import numpy as np
import optax
from evosax import algorithms
from timing import BOUND, FUNCTIONS, best_times, first_call, print_header, print_machine, print_row

import rsjax as rs
from rsjax.engine.compiling import CPU_OPTIONS


class Shape(NamedTuple):
    function: str = "rosenbrock"
    chains: int = 1024
    pop_size: int = 32
    dim: int = 10
    generations: int = 100


OTHER_SHAPES = [
    Shape("sphere", 1, 64, 8, 2000),
    Shape("ackley", 20_000, 10, 2, 30),
    Shape("rastrigin", 2000, 20, 5, 60),
    Shape("rosenbrock", 200, 48, 27, 100),
    Shape("ackley", 64, 100, 50, 100),
    Shape("rastrigin", 8, 500, 20, 100),
    Shape("sphere", 16, 24, 100, 100),
]
COLUMNS = "Method", "M evals/s", "Warm wall", "Warm CPU", "Speed-up", "First call", "Median value"
TO_VALUE = "PSO, time to evosax's median"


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


def compare(name, ours, peers, evaluations, cold_repeats=3):
    """Print a row, and give the warm speed-up."""
    medians = [np.median(run()) for run in (ours, *peers)]
    mine, *theirs = best_times([ours, *peers])
    peer = min(theirs)
    cold = np.min([[first_call(run) for run in (ours, *peers)] for _ in range(cold_repeats)], 0)
    print_row(
        name,
        f"{evaluations / mine.wall / 1e6:.1f}",
        f"{mine.wall:.3f} / {peer.wall:.3f}",
        f"{mine.cpu:.3f} / {peer.cpu:.3f}",
        f"**{peer.wall / mine.wall:.1f}x**",
        f"{cold[0]:.2f} / {min(cold[1:]):.2f} ({min(cold[1:]) / cold[0]:.1f}x)",
        f"{medians[0]:.3g} / {min(medians[1:]):.3g}",
    )
    return peer.wall / mine.wall


def compare_all(shape, only, cold_repeats):
    """Print a table, and give each row's speed-up."""
    fun, budget = FUNCTIONS[shape.function], shape.pop_size * shape.generations
    space, gains = rs.Real(-BOUND, BOUND, shape=shape.dim), {}
    solve = functools.partial(rs.minimize, fun, space, chains=shape.chains, seed=0)

    def row(name, method, peers, budget):
        gains[name] = compare(
            name,
            lambda: solve(method, max_evals=budget).chains.fun,
            peers,
            shape.chains * budget,
            cold_repeats,
        )

    print(f"{shape}\n")
    print_header(*COLUMNS)
    rows = pairings(shape.pop_size, shape.dim, shape.generations)
    for name, (method, algorithm, changes) in rows.items():
        if only not in name:
            continue
        peers = [
            evosax_run(algorithm, changes, fun, shape.chains, shape.generations, options)
            for options in ([None, CPU_OPTIONS] if jax.default_backend() == "cpu" else [None])
        ]
        row(name, method, peers, budget)
        if name == "PSO":
            goal = float(min(np.median(peer()) for peer in peers))
            hits = solve(method, max_evals=10 * budget, target=goal).chains.evals_to_target
            needed = min(np.quantile(hits, 0.5, method="higher"), 10 * budget)
            row(TO_VALUE, method, peers, max(int(needed), shape.pop_size))
    print()
    return gains


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    filling = 1 if jax.default_backend() == "cpu" else 128  # more chains, to fill an accelerator
    for name, default in Shape(chains=1024 * filling)._asdict().items():
        parser.add_argument("--" + name.replace("_", "-"), type=type(default), default=default)
    parser.add_argument("--shapes", action="store_true", help="run seven other workloads")
    parser.add_argument("--only", default="", help="run the rows whose names contain this")
    given = vars(parser.parse_args())
    only = given.pop("only")

    print_machine("evosax")
    print("Pairs are rsjax / evosax; times are in seconds.\n")
    if given.pop("shapes"):
        shapes = [shape._replace(chains=shape.chains * filling) for shape in OTHER_SHAPES]
        gains = [compare_all(shape, only, cold_repeats=1) for shape in shapes]
        print_header("Method", "Geometric mean", "Least")
        for name in gains[0]:
            each = [gain[name] for gain in gains]
            print_row(name, f"{np.exp(np.log(each).mean()):.1f}x", f"{min(each):.1f}x")
        return
    compare_all(Shape(**given), only, cold_repeats=3)
    tiny = functools.partial(rs.minimize, FUNCTIONS["sphere"], [(-5, 5)] * 2, max_evals=1000)
    default = functools.partial(rs.minimize, FUNCTIONS["rosenbrock"], [(-5, 5)] * 10)
    print(f"The default method's first call in 10-D: {first_call(default):.1f} s")
    print(f"A warm call on a tiny problem: {best_times([tiny], 20)[0].wall * 1e3:.1f} ms")


if __name__ == "__main__":
    main()
