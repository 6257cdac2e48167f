"""Long and large runs: python benchmarks/scaling.py [million] [growth] [checkpoint] [interrupt]

Each memory figure is the peak resident size of a process of its own.
"""

import functools
import multiprocessing
import resource
import signal
import sys
import tempfile
import threading
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import numpy as np
from timing import BOUND, FUNCTIONS, print_header, print_machine, print_row, timed

import rsjax as rs
from rsjax.engine.keeper import Keeper

USUAL = {"chains": 1024, "population": 32, "dim": 10, "generations": 100}


def run(chains, population, dim, generations, **options):
    return rs.minimize(
        FUNCTIONS["rosenbrock"], rs.Real(-BOUND, BOUND, shape=dim), rs.DE(population),
        chains=chains, max_evals=population * generations, seed=0, **options,
    )  # fmt: skip


def peak_gigabytes():
    unit = 1 if sys.platform == "darwin" else 1024
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * unit / 1e9


def measure(sizes, calls):
    times, results = zip(*(timed(lambda: run(**sizes)) for _ in range(calls)), strict=True)
    best, result = min(times), results[0]
    nanoseconds = 1e9 * best.cpu / result.nfev
    figures = best.wall, best.cpu, nanoseconds, peak_gigabytes(), np.median(result.chains.fun)
    return [f"{figure:.3g}" for figure in figures]


def table(cases, calls):
    print_header("", "Wall s", "CPU s", "CPU ns an evaluation", "Peak GB", "Median value")
    for name, changes in cases.items():
        with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as process:
            print_row(name, *process.submit(measure, USUAL | changes, calls).result())


def million():
    table({"a million chains, first call": {"chains": 10**6, "generations": 20}}, calls=1)


def growth():
    larger = {f"10 x {name}": {name: 10 * size} for name, size in USUAL.items()}
    table({"usual": {}} | larger, calls=3)


def checkpoint():
    """Saves are timed directly: a few percent would drown in the noise between two runs."""
    save, spent = Keeper.save, []
    Keeper.save = lambda *given: spent.append(timed(lambda: save(*given))[0].wall)
    print_header("Chains", "Run s", "File MB", "Saves", "Save s", "Share", "With the final save")
    for chains, seconds in ((1, 12), (1024, 12), (50_000, 12), (50_000, 90)):
        sizes = USUAL | {"chains": chains, "generations": 10**7}
        run(**sizes, callback=lambda _: True)
        with tempfile.TemporaryDirectory() as folder:
            path = Path(folder, "run.npz")
            spent.clear()
            wall = timed(functools.partial(run, **sizes, max_time=seconds, checkpoint=path))[0].wall
            print_row(
                chains, seconds, f"{path.stat().st_size / 1e6:.3g}", len(spent),
                f"{np.mean(spent):.3f}", f"{sum(spent[:-1]) / wall:.1%}",
                f"{sum(spent) / wall:.1%}",
            )  # fmt: skip
    Keeper.save = save


def latency(call, delay):
    timer = threading.Timer(delay, signal.raise_signal, [signal.SIGINT])
    timer.start()
    started = time.perf_counter()
    try:
        call()
    except KeyboardInterrupt:
        return time.perf_counter() - started - delay
    timer.cancel()
    raise RuntimeError("The run ended before Ctrl-C.")


def interrupt():
    signal.signal(signal.SIGINT, signal.default_int_handler)
    endless = USUAL | {"generations": 10**7}
    tsp = rs.problems.TSP(coordinates=np.random.default_rng(0).random((1000, 2)))
    box, rastrigin = [(-5, 5)] * 30, FUNCTIONS["rastrigin"]
    cases = {
        "DE, 1,024 chains": lambda **more: run(**endless, **more),
        "DE, a million chains": lambda **more: run(**endless | {"chains": 10**6}, **more),
        "Auto, 30-D": lambda **more: rs.minimize(rastrigin, box, max_evals=10**9, **more),
        "Auto, 1,000 cities": lambda **more: rs.minimize(tsp, max_time=600, **more),
        "Host objective": lambda **more: rs.minimize(rs.host(sum), box, "DE", max_time=600, **more),
    }
    print_header("Run", "Longest of 3 waits, s")
    for name, call in cases.items():
        call(callback=lambda _: True)
        print_row(name, f"{max(latency(call, delay) for delay in (0.6, 1.3, 2.1)):.2f}")


if __name__ == "__main__":
    print_machine()
    parts = {part.__name__: part for part in (million, growth, checkpoint, interrupt)}
    for name in sys.argv[1:] or parts:
        parts[name]()
        print()
