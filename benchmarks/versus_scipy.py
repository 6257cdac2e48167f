"""Constrained problems, host overhead and bootstrap fits, beside SciPy's differential evolution.

    python benchmarks/versus_scipy.py [--scipy-runs N] [vessel] [cec] [overhead] [fits]

On CEC 2006, SciPy gets the same evaluations, its vectorized interface, no early stop, and the same
compiled formulas. It skips the objective at infeasible points; a point counts once on both sides.
"""

import argparse
import functools

import jax
import numpy as np
from scipy.optimize import NonlinearConstraint, differential_evolution, least_squares
from timing import best_times, print_header, print_machine, print_row, timed

import rsjax as rs

CHAINS = 25


def in_columns(fun):
    """A JAX function of one point, as SciPy's vectorized interface calls it."""
    batched = jax.jit(jax.vmap(lambda x: jax.numpy.asarray(fun(x)), 1, -1))

    def call(x):
        if x.ndim == 1:
            return call(x[:, None])[..., 0]
        # Padding to a power of two keeps the compilations few.
        padding = (0, 0), (0, 2 ** x.shape[1].bit_length() - x.shape[1])
        return np.asarray(batched(np.pad(x, padding)))[..., : x.shape[1]]

    return call


def scipy_on_cec(problem, evaluations, seed):
    constraints = [
        NonlinearConstraint(in_columns(each.fun), -each.tol, each.tol)
        if isinstance(each, rs.Equality)
        else NonlinearConstraint(in_columns(each), -np.inf, 0)
        for each in problem.constraints
    ]
    result = differential_evolution(
        in_columns(problem),
        np.transpose([problem.space.low, problem.space.high]),
        constraints=constraints,
        maxiter=evaluations // (15 * problem.space.size) - 1,
        tol=0,
        polish=False,
        vectorized=True,
        updating="deferred",
        rng=seed,
    )
    return result.constr_violation == 0 and result.fun - problem.optimum <= 1e-4


def cec(scipy_runs, evaluations=500_000):
    print_header("CEC 2006", "Auto: solved", "s a chain", "SciPy: solved", "s a run")
    for problem in map(rs.problems.cec2006, range(1, 14)):
        with jax.enable_x64(True):
            ours, result = timed(
                functools.partial(
                    rs.minimize, problem, chains=CHAINS, max_evals=evaluations, seed=7
                )
            )
            theirs, hits = timed(
                lambda p=problem: [scipy_on_cec(p, evaluations, seed) for seed in range(scipy_runs)]
            )
        solved = np.sum(result.chains.feasible & (result.chains.fun - problem.optimum <= 1e-4))
        print_row(
            problem.name,
            f"{solved} of {CHAINS}",
            f"{ours.wall / CHAINS:.2f}",
            f"{sum(hits)} of {scipy_runs}",
            f"{theirs.wall / max(scipy_runs, 1):.1f}",
        )


def vessel(_):
    problem = rs.problems.pressure_vessel()
    good = problem.optimum * 1.0001
    chains = rs.minimize(problem, chains=1000, max_evals=30_000, seed=7).chains

    def named(fun):
        return lambda x: fun(dict(zip(problem.space, x, strict=True)))

    theirs = [
        differential_evolution(
            named(problem),
            [(each.low, each.high) for each in problem.space.values()],
            constraints=NonlinearConstraint(named(problem.constraints[0]), -np.inf, 0),
            integrality=[True, True, False, False],
            rng=seed,
        ).fun
        for seed in range(10)
    ]
    print(
        f"Pressure vessel: Auto has {chains.feasible.sum()} of 1000 chains feasible and"
        f" {np.sum(chains.fun <= good)} within 0.01%; SciPy's defaults,"
        f" {np.sum(np.array(theirs) <= good)} of 10."
    )


def overhead(_, evaluations=30_000):
    def trivial(x):
        return x[0] * x[1] % 0.1

    bounds = [(-5, 5)] * 10
    ours = [
        functools.partial(rs.minimize, rs.host(trivial), bounds, method, max_evals=evaluations)
        for method in ("Auto", "DE")
    ]
    theirs = functools.partial(
        differential_evolution, trivial, bounds, maxiter=evaluations // 150 - 1, tol=0, polish=False
    )
    runs = [*ours, theirs, functools.partial(theirs, updating="deferred")]
    counts = [run().nfev for run in runs]
    print_header("Host overhead", "Microseconds an evaluation")
    names = "Auto", "DE", "SciPy's DE", "SciPy's DE, deferred updating"
    for name, time, count in zip(names, best_times(runs, 3), counts, strict=True):
        print_row(name, f"{time.wall / count * 1e6:.1f}")


def fits(_, count=200):
    """Two decays fitted to each resample. SciPy gets the logarithms of the parameters too."""

    def model(p, xp):
        return p[0] * xp.exp(-p[1] * t) + p[2] * xp.exp(-p[3] * t)

    t, truth = np.geomspace(1e-3, 100, 60), [1000, 20, 5, 0.05]
    data = model(truth, np) + np.random.default_rng(1).normal(0, 0.5, (count, 60))
    best = np.array([2 * least_squares(lambda p, y=y: model(p, np) - y, truth).cost for y in data])
    space = rs.Real([1e-2, 1e-4] * 2, [1e5, 1e3] * 2, log=True)

    def ours(method):
        def sse(p, y):
            return ((model(p, jax.numpy) - y) ** 2).sum()

        return rs.minimize(sse, space, method, batch_args=data, seed=0).fun

    def theirs():
        def sse(logs, y):
            return np.sum((model(np.exp(logs), np) - y) ** 2)

        bounds = np.log([space.low, space.high]).T
        return np.array(
            [differential_evolution(sse, bounds, (y,), rng=k).fun for k, y in enumerate(data)]
        )

    print_header(f"{count} fits", "Within 0.1%", "Seconds, compilation included")
    runs = {
        "Auto": lambda: ours("Auto"),
        "DE": lambda: ours("DE"),
        "A loop over SciPy's DE": theirs,
    }
    for name, run in runs.items():
        spent, found = timed(run)
        print_row(name, np.sum(found <= best * 1.001), f"{spent.wall:.1f} ({spent.cpu:.1f} CPU)")


if __name__ == "__main__":
    parts = {"vessel": vessel, "overhead": overhead, "fits": fits, "cec": cec}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", default=parts)
    parser.add_argument("--scipy-runs", type=int, default=3)
    given = parser.parse_args()
    print_machine("scipy")
    for part in given.parts:
        parts[part](given.scipy_runs)
        print()
