"""Time a whole study, compilation included, and the same study written on evosax.

    python benchmarks/study.py                       # 24 functions x 3 methods x 200 seeds
    python benchmarks/study.py --chains 20 --evosax  # a tenth of it, on both sides
    python benchmarks/study.py --race                # a race of 64 settings beside their full sweep

Both sides run in float64 on the same objective code. evosax gets its best set-up: one compiled
jit(vmap(scan)) for each method that serves all the functions, Philox keys, and the faster of XLA's
default options and rsjax's. It records its best value once a generation; rsjax records every
improvement.
"""

import argparse
import functools
import resource

import jax
import numpy as np
from timing import print_header, print_machine, print_row, timed

import rsjax as rs
from rsjax.engine.compiling import CPU_OPTIONS
from rsjax.engine.tracing import trace

POP_SIZE = 50
ROWS = {"DE": "DE, both at their defaults", "PSO": "PSO", "GA": "GA / SimpleGA"}


def with_rsjax(problems, name, given):
    method = rs.METHODS[name](POP_SIZE)
    return rs.compare(problems, method, chains=given.chains, max_evals=given.max_evals, seed=0)


def with_evosax(problems, name, given, options):
    from versus_evosax import evosax_chains, pairings

    generations = given.max_evals // POP_SIZE
    _, algorithm, changes = pairings(POP_SIZE, given.dim, generations, np.float64)[ROWS[name]]
    chains = functools.partial(evosax_chains, algorithm, changes, generations, history=True)
    run, errors = jax.jit(chains, compiler_options=options), []
    for seed, problem in enumerate(problems):
        fun = trace(lambda _, x, problem=problem: problem.error(x), [], np.zeros(given.dim))
        keys = jax.random.split(jax.random.key(seed, impl="philox4x32"), given.chains)
        errors.append(np.asarray(run(fun, keys))[:, -1])
    return np.array(errors)


def cold(run, *arguments):
    jax.clear_caches()
    return timed(functools.partial(run, *arguments))


def digits(errors):
    """The mean over functions of log10 of the median error, held at 1e-8. Lower is better."""
    return f"{np.log10(np.maximum(np.median(errors, axis=-1), 1e-8)).mean():.2f}"


def beside_evosax(problems, given):
    print_header("Method", "Wall s", "CPU s", "Speed-up", "Mean log10 error")
    for name in ROWS:
        mine, study = cold(with_rsjax, problems, name, given)
        with jax.enable_x64(True):
            peers = [cold(with_evosax, problems, name, given, o) for o in (None, CPU_OPTIONS)]
        peer, errors = min(peers, key=lambda outcome: outcome[0])
        print_row(
            name,
            f"{mine.wall:.1f} / {peer.wall:.1f}",
            f"{mine.cpu:.1f} / {peer.cpu:.1f}",
            f"{peer.wall / mine.wall:.1f}x",
            f"{digits(study.errors)} / {digits(errors)}",
        )


def whole_study(problems, given):
    methods = {name: rs.METHODS[name]() for name in ROWS}
    time, study = timed(
        lambda: rs.compare(
            problems, methods, chains=given.chains, max_evals=given.max_evals, seed=0
        )
    )
    print(f"{study}\n{study.nfev.sum():,} evaluations: {time.wall:.1f} s, {time.cpu:.1f} s of CPU")
    print(f"Its summary: {timed(lambda: study.summary(1e-3))[0].wall:.1f} s")
    print(f"Peak memory: {resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20:.2f} GiB")


def race_beside_sweep(races):
    """Each winner is tested against the best of a full sweep, on fresh seeds."""
    grid = rs.DE(20, weight=rs.sweep(np.arange(2, 10) / 10), crossover=rs.sweep(np.arange(8) / 7))
    print_header("Problem", "Share of evaluations", "Winner's place", "A12 against the best", "p")
    for problem in rs.problems.bbob(5, functions=[3, 8, 10, 15, 17, 21]):
        options = {"max_evals": 2000, "chains": 50}
        full = rs.compare(problem, grid, seed=0, **options)
        order = np.argsort(np.median(full.errors[0], axis=1))
        best = rs.DE(20, **full.methods[order[0]].parameters)
        for seed in range(1, races + 1):
            race = rs.race(problem, grid, max_evals=2000, seed=seed)
            place = order.tolist().index(full.labels.index(next(iter(race.survivors)))) + 1
            duel = rs.compare(problem, {"race": race.best, "sweep": best}, seed=seed, **options)
            test = duel.pairwise().iloc[0]
            share = f"{race.nfev / full.nfev.sum():.1%}"
            print_row(problem.name, share, place, f"{test.a12:.2f}", f"{test.pvalue:.2g}")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--chains", type=int, default=200)
    parser.add_argument("--max-evals", type=int, default=20_000)
    parser.add_argument("--dim", type=int, default=10)
    parser.add_argument("--evosax", action="store_true")
    parser.add_argument("--race", type=int, nargs="?", const=1, help="races on each problem")
    given = parser.parse_args()
    print_machine(*["evosax"] * given.evosax)
    if given.race:
        race_beside_sweep(given.race)
    else:
        (beside_evosax if given.evosax else whole_study)(rs.problems.bbob(given.dim), given)


if __name__ == "__main__":
    main()
