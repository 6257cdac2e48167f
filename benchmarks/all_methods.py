"""Time every method at its defaults, with one chain and with many.

    python benchmarks/all_methods.py [--chains N] [--dim N] [--max-evals N] [--function NAME]

A method that cannot search reals gets the first of the other problems that it can search, so
compare median values only within a problem. Rates use the evaluations really made.
"""

import argparse
import functools

import jax
import jax.numpy as jnp
import numpy as np
from timing import BOUND, FUNCTIONS, best_times, first_call, print_header, print_machine, print_row

import rsjax as rs


def problems(function, dim):
    """By kind of space: a name, an objective and the space."""
    rng, size = np.random.default_rng(0), 3 * dim
    couplings, cities = rng.normal(size=(size, size)), rng.random((size, 2))

    def tour(order):
        stops = jnp.asarray(cities)[order]
        return jnp.linalg.norm(stops - jnp.roll(stops, 1, axis=0), axis=1).sum()

    return {
        "real": (function, FUNCTIONS[function], rs.Real(-BOUND, BOUND, shape=dim)),
        "binary": (f"{size} coupled bits", lambda bits: bits @ couplings @ bits, rs.Binary(size)),
        "permutation": (f"{size} cities", tour, rs.Permutation(size)),
    }


def measure(solve, repeats):
    """The first call, the warm rate and the median value, as cells."""
    results = []

    def run():
        results.append(solve())

    cold = first_call(run)
    rate = results[0].nfev / best_times([run], repeats)[0].wall
    return f"{cold:.1f}", f"{rate / 1e6:.3g}", f"{np.median(results[0].chains.fun):.3g}"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "--chains", type=int, default=256 if jax.default_backend() == "cpu" else 2**15
    )
    parser.add_argument("--dim", type=int, default=10)
    parser.add_argument("--max-evals", type=int, default=10_000)
    parser.add_argument("--repeats", type=int, default=2)
    parser.add_argument("--function", choices=FUNCTIONS, default="rosenbrock")
    parser.add_argument("--only", default="", help="run the methods whose names contain this")
    given = parser.parse_args()
    cases, counts = problems(given.function, given.dim), (1, given.chains)

    print_machine()
    print(f"{vars(given)}\nPairs are for 1 / {given.chains:,} chains.\n")
    print_header("Method", "Problem", "First call, s", "Warm, M evals/s", "Median value")
    for name, method in rs.METHODS.items():
        if given.only not in name:
            continue
        label, fun, space = next(case for kind, case in cases.items() if kind in method().kinds)
        solve = functools.partial(rs.minimize, fun, space, name, max_evals=given.max_evals, seed=0)
        try:
            cells = [measure(functools.partial(solve, chains=n), given.repeats) for n in counts]
        except rs.UnsupportedSpace as error:  # It needs more of a problem than its values.
            print_row(name, f"not timed: {error}", "", "", "")
        else:
            print_row(name, label, *map(" / ".join, zip(*cells, strict=True)))


if __name__ == "__main__":
    main()
