"""Time to the lowest known Lennard-Jones energies, beside SciPy's basin hopping.

    python benchmarks/clusters.py [--runs N] [--limit SECONDS]

Energies: Wales and Doye (1997), the Cambridge Cluster Database. Both sides stop at that energy,
and work in float64. SciPy gets L-BFGS-B with the same compiled value and gradient.
"""

import argparse
import time

import jax
import jax.numpy as jnp
import numpy as np
from scipy.optimize import basinhopping
from timing import print_header, print_machine, print_row, timed

import rsjax as rs

LOWEST = {13: -44.326801, 19: -72.659782, 26: -108.315616}


def energy(x):
    atoms = x.reshape(-1, 3)
    first, second = np.triu_indices(len(atoms), 1)
    sixth = jnp.sum((atoms[first] - atoms[second]) ** 2, axis=1) ** -3
    return 4 * jnp.sum(sixth**2 - sixth)


def row(atoms, runs, limit):
    side, target = atoms ** (1 / 3), LOWEST[atoms] + 1e-5
    compiled = jax.jit(jax.value_and_grad(energy))

    def ours(seed):
        space = rs.Real(-side, side, shape=3 * atoms)
        return rs.minimize(energy, space, target=target, max_time=limit, seed=seed).fun

    def theirs(seed):
        deadline = time.monotonic() + limit
        return basinhopping(
            lambda x: tuple(map(np.asarray, compiled(x))),
            np.random.default_rng(seed).uniform(-side / 2, side / 2, 3 * atoms),
            niter=10**9,
            minimizer_kwargs={"method": "L-BFGS-B", "jac": True},
            callback=lambda _, value, __: bool(value <= target or time.monotonic() > deadline),
            rng=seed,
        ).fun

    cells = []
    for solver in ours, theirs:
        first, *rest = (timed(lambda s=seed, f=solver: f(s)) for seed in range(runs + 1))
        reached = sum(value <= target for _, value in rest)
        median = np.median([spent.wall for spent, _ in rest])
        cells += [f"{reached} of {runs}", f"{median:.2f}", f"{first[0].wall:.1f}"]
    print_row(atoms, *cells)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=9)
    parser.add_argument("--limit", type=float, default=60)
    given = parser.parse_args()
    jax.config.update("jax_enable_x64", True)
    print_machine("scipy")
    columns = "Median s", "First call"
    print_header("Atoms", "Auto: reached", *columns, "Basin hopping: reached", *columns)
    for atoms in LOWEST:
        row(atoms, given.runs, given.limit)
