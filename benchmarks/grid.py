"""Time every method on each kind of space that it searches, and through each interface.

    python benchmarks/grid.py [--only NAME] [--share 0.2] [--seed N] [--csv FILE]

Each method meets each of its spaces and each interface at least once, at sizes drawn from the grid
below. Every case runs in a new process, so its first call and its peak memory are its own. The
objective's share is the time that as many evaluations take alone, in batches, over the warm
time. The cases with the most time beyond the objective's are listed last.
"""

import argparse
import itertools
import multiprocessing
import resource
import sys
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd
from timing import best_times, print_header, print_machine, print_row, timed

import rsjax as rs
from rsjax.engine.compiling import CPU_OPTIONS

CHAINS = 1, 7, 100, 3000, 100_000
DIMS = 2, 5, 17, 60, 250, 1000
POPULATIONS = 8, 21, 64, 300, 1000, 4096
INTERFACES = "minimize", "batch_args", "scan", "loop", "host", "compare"
ONE_CHAIN = "loop", "host"
COORDINATES = 4e6  # in all of a case's points together, which keeps a warm run short
LEAST_STEPS, MOST_STEPS = 10, 1000

SPACES = {
    "real": lambda dim: rs.Real(-5, 5, shape=dim),
    "unbounded": lambda dim: rs.around(np.zeros(dim), 2.0),
    "ball": lambda dim: rs.Ball(dim, 5),
    "polytope": lambda dim: rs.Polytope(np.vstack([-np.eye(dim), np.ones(dim)]), np.ones(dim + 1)),
    "integer": lambda dim: rs.Integer(-9, 9, shape=dim),
    "binary": rs.Binary,
    "choice": lambda dim: tuple(rs.Choice([0.0, 0.5, 2.0]) for _ in range(dim)),
    "permutation": rs.Permutation,
}
# Each choice is a variable of its own, and a polytope is measured by linear programs.
MOST_DIMS = {"choice": 17, "polytope": 60, "clauses": 250}


class Case(NamedTuple):
    method: str
    space: str
    interface: str
    chains: int
    dim: int
    pop_size: int | None
    dtype: str
    objective: str

    @property
    def points(self):
        """An estimate of the points in one step."""
        return self.chains * (self.pop_size or min(self.dim, 32))


def cases(name, rng):
    method = rs.METHODS[name]()
    spaces = ["clauses"] if method.needs_clauses else sorted(method.kinds)
    interfaces = ["minimize", "compare"] if method.needs_clauses else INTERFACES
    pairs = zip(*(itertools.cycle(rng.permutation(x)) for x in (spaces, interfaces)), strict=False)
    for space, interface in itertools.islice(pairs, max(len(spaces), len(interfaces))):
        while True:
            case = Case(
                name,
                str(space),
                str(interface),
                1 if interface in ONE_CHAIN else int(rng.choice(CHAINS)),
                int(rng.choice(DIMS)),
                int(rng.choice(POPULATIONS)) if hasattr(method, "pop_size") else None,
                str(rng.choice(["float32", "float64"])),
                str(rng.choice(["cheap", "costly"])),
            )
            fits = case.points * case.dim * LEAST_STEPS <= 5 * COORDINATES
            if fits and case.dim <= MOST_DIMS.get(space, np.inf):
                yield case
                break


def problem_of(case, xp=jnp):
    """The objective and the space. The costly one passes the point through a layer of 256 units."""
    if case.space == "clauses":
        problem = rs.problems.MaxSAT.random(max(case.dim, 5), seed=0)
        return problem, problem.space
    rng = np.random.default_rng(0)
    centre = rng.uniform(-1, 1, case.dim).astype(case.dtype)
    layer = (rng.normal(size=(case.dim, 256)) / case.dim).astype(case.dtype)

    def fun(x, offset=0.0):
        z = xp.asarray(x, case.dtype) - centre
        value = xp.sum((z[1:] - z[:-1]) ** 2) + z[0] ** 2 + offset
        return value + xp.sum(xp.tanh(z @ layer) ** 2) if case.objective == "costly" else value

    return fun, SPACES[case.space](case.dim)


def runner(case, method, budget):
    """A function that runs the case, and gives the number of evaluations."""
    fun, space = problem_of(case, np if case.interface == "host" else jnp)
    limits = {"max_evals": budget, "dtype": case.dtype}
    if case.interface == "compare":
        problem = fun if case.space == "clauses" else (fun, space)
        return lambda: rs.compare(problem, method, chains=case.chains, seed=0, **limits).nfev.sum()
    if case.interface in ("scan", "loop"):
        return stepper(case, rs.Search(space, method, **limits), jax.vmap(fun), budget)
    many = {"chains": case.chains}
    if case.interface == "batch_args":
        many = {"batch_args": np.arange(case.chains, dtype=case.dtype)}
    fun = rs.host(fun) if case.interface == "host" else fun
    return lambda: np.sum(rs.minimize(fun, space, method, seed=0, **limits, **many).nfev)


def stepper(case, search, batched, budget):
    steps, evaluate = min(budget // search.batch_size, MOST_STEPS), jax.jit(batched)

    def step(state, _=None):
        points, state = search.ask(state)
        return search.tell(state, evaluate(points)), None

    def loop():
        state = search.init(0)
        for _ in range(steps):
            state = step(state)[0]
        return search.result(state).nfev

    def chain(seed):
        result = search.result(jax.lax.scan(step, search.init(seed), length=steps)[0])
        return result.nfev, result.fun  # Without the value, XLA would skip the search.

    scan = jax.jit(jax.vmap(chain))
    return loop if case.interface == "loop" else lambda: scan(np.arange(case.chains))[0].sum()


def seconds_an_evaluation(case):
    fun, space = problem_of(case, np if case.interface == "host" else jnp)
    point = rs.Search(space, "PureRandomSearch", dtype=case.dtype)
    point = jax.tree.map(lambda x: np.asarray(x[0]), point.ask(point.init(0))[0])
    if case.interface == "host":
        return best_times([lambda: [fun(point) for _ in range(200)]])[0].wall / 200
    options = CPU_OPTIONS if jax.default_backend() == "cpu" else None
    alone = jax.jit(jax.vmap(fun), compiler_options=options)

    def seconds(count):
        points = jax.tree.map(lambda x: jnp.repeat(x[None], count, axis=0), point)
        return best_times([lambda: alone(points)])[0].wall / count

    return min(seconds(max(size // case.dim, 64)) for size in (2**12, 2**17))


def peak_megabytes():
    if stats := jax.devices()[0].memory_stats():
        return stats["peak_bytes_in_use"] / 1e6
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    return peak / (1e6 if sys.platform == "darwin" else 1e3)


def measure(case):
    jax.config.update("jax_enable_x64", case.dtype == "float64")
    method = rs.METHODS[case.method](**({"pop_size": case.pop_size} if case.pop_size else {}))
    steps = np.clip(COORDINATES // (case.points * case.dim), LEAST_STEPS, MOST_STEPS)
    budget = int(steps) * case.points // case.chains
    if case.interface == "host":
        budget = min(budget, 20_000 + LEAST_STEPS * case.points)
    try:
        run = runner(case, method, budget)
        first, evaluations = timed(run)
    except ValueError as error:  # A documented limit, such as too many points to number.
        return {"refused": str(error)}
    warm, memory = best_times([run], 2)[0], peak_megabytes()
    alone = seconds_an_evaluation(case) * int(evaluations)
    return {
        "evaluations": int(evaluations),
        "first call, s": first.wall,
        "warm, s": warm.wall,
        "warm CPU, s": warm.cpu,
        "ns a coordinate": 1e9 * (warm.wall - alone) / int(evaluations) / case.dim,
        "peak MB": memory,
        "objective's share": alone / warm.wall,
    }


def print_table(frame):
    print_header(*frame.columns)
    for row in frame.itertuples(index=False):
        print_row(*(f"{cell:.3g}" if isinstance(cell, float) else cell for cell in row))
    print()


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", default="", help="run the cases whose description contains this")
    parser.add_argument("--share", type=float, default=1, help="of the cases to run")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--csv")
    given = parser.parse_args()
    rng, rows = np.random.default_rng(given.seed), []
    chosen = [case for name in sorted(rs.METHODS) for case in cases(name, rng)]
    chosen = [case for case in chosen if rng.random() < given.share and given.only in str(case)]

    context = multiprocessing.get_context("forkserver")
    context.set_forkserver_preload(["rsjax", "pandas", "optax"])
    with context.Pool(1, maxtasksperchild=1) as pool:
        pool.apply(print_machine)  # The parent leaves the accelerator to the cases.
        for case, figures in zip(chosen, pool.imap(measure, chosen), strict=True):
            rows.append(case._asdict() | figures)
            print_row(*case, *(v if isinstance(v, str) else f"{v:.3g}" for v in figures.values()))
    frame = pd.DataFrame(rows)
    if given.csv:
        frame.to_csv(given.csv, index=False)
    frame = frame.drop(columns="refused", errors="ignore").dropna(subset="warm, s")
    shown = ["first call, s", "ns a coordinate", "peak MB", "objective's share"]
    print("\nMedians\n")
    for group in "method", ["interface", "objective"]:
        print_table(frame.groupby(group)[shown].median().reset_index())
    print("The widest gaps\n")
    beyond = frame["warm, s"] * (1 - frame["objective's share"])
    print_table(frame.loc[beyond.nlargest(15).index])


if __name__ == "__main__":
    main()
