"""Time the single-point searches beside evosax's SimulatedAnnealing, one evaluation a step.

    python benchmarks/single_point.py [--chains N] [--dim N] [--steps N] [--function NAME]

evosax gets its best set-up: one jit(vmap(scan)) that returns only the best values, Philox keys,
the faster of XLA's default options and rsjax's, and a narrowing step. rsjax runs at its defaults.
"""

import argparse
import functools

import jax
import numpy as np
import optax
from evosax import algorithms
from timing import BOUND, FUNCTIONS, print_header, print_machine
from versus_evosax import COLUMNS, compare

import rsjax as rs
from rsjax.engine.compiling import CPU_OPTIONS

METHODS = "SimulatedAnnealing", "ImprovingHitAndRun", "HideAndSeek"


def evosax_run(fun, dim, chains, steps, options):
    """A function that runs all chains, for as many evaluations as ours."""
    narrowing = optax.exponential_decay(1.0, steps, 0.003)
    algorithm = algorithms.SimulatedAnnealing(1, np.zeros(dim, np.float32), narrowing)
    params = algorithm.default_params.replace(
        temperature_decay=1e-4 ** (1 / steps), temperature_limit=1e-4
    )

    def step(state, key):
        points, state = algorithm.ask(key, state, params)
        return algorithm.tell(key, points, jax.vmap(fun)(points), state, params)[0], None

    def chain(key):
        first, init, rest = jax.random.split(key, 3)
        point = jax.random.uniform(first, (dim,), minval=-BOUND, maxval=BOUND)
        state = algorithm.init(init, point, params)
        return jax.lax.scan(step, state, jax.random.split(rest, steps))[0].best_fitness

    keys = jax.random.split(jax.random.key(0, impl="philox4x32"), chains)
    return functools.partial(jax.jit(jax.vmap(chain), compiler_options=options), keys)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--chains", type=int, default=4096)
    parser.add_argument("--dim", type=int, default=10)
    parser.add_argument("--steps", type=int, default=1000)
    parser.add_argument("--one-chain-steps", type=int, default=100_000)
    parser.add_argument("--function", choices=FUNCTIONS, default="rosenbrock")
    parser.add_argument("--only", default="", help="run the rows whose names contain this")
    given = parser.parse_args()
    fun, space = FUNCTIONS[given.function], rs.Real(-BOUND, BOUND, shape=given.dim)
    choices = [None, CPU_OPTIONS] if jax.default_backend() == "cpu" else [None]

    def ours(name, chains, steps):
        return rs.minimize(fun, space, name, chains=chains, max_evals=steps, seed=0).chains.fun

    print_machine("evosax")
    print(f"{vars(given)}\nPairs are rsjax / evosax; times are in seconds.\n")
    print_header(*COLUMNS)
    for chains, steps in (given.chains, given.steps), (1, given.one_chain_steps):
        peers = [evosax_run(fun, given.dim, chains, steps, options) for options in choices]
        for name in METHODS:
            row = f"{name}, {chains:,} x {steps:,}"
            if given.only in row:
                compare(row, functools.partial(ours, name, chains, steps), peers, chains * steps)


if __name__ == "__main__":
    main()
