"""`rs.minimize(problem, max_time=...)` beside specialised solvers, on public and random instances.

    python benchmarks/combinatorial.py --data FOLDER
    python benchmarks/combinatorial.py --data FOLDER --only "tai|uf250" --seconds 2 --no-peers

FOLDER holds tsplib/, qaplib/ and satlib/, each with its instances and an optima.csv of name, size
and value. Without it, only random instances run, and gaps are to the best value that anyone found.
Every solver's answer is evaluated here. Each cell gives the gap and the wall time; rsjax stops
early at a known optimum, and its first call, which compiles, is timed apart.
"""

import argparse
import csv
import re
import time
from pathlib import Path

import numpy as np
from timing import print_header, print_machine, print_row, timed

import rsjax as rs
from rsjax.problems import QAP, TSP, MaxSAT


def or_tools(tsp, seconds):
    from ortools.constraint_solver import pywrapcp, routing_enums_pb2

    manager = pywrapcp.RoutingIndexManager(tsp.space.n, 1, 0)
    model = pywrapcp.RoutingModel(manager)
    model.SetArcCostEvaluatorOfAllVehicles(model.RegisterTransitMatrix(tsp.distances.tolist()))
    options = pywrapcp.DefaultRoutingSearchParameters()
    options.first_solution_strategy = routing_enums_pb2.FirstSolutionStrategy.PATH_CHEAPEST_ARC
    guided = routing_enums_pb2.LocalSearchMetaheuristic.GUIDED_LOCAL_SEARCH
    options.local_search_metaheuristic = guided
    options.time_limit.FromMilliseconds(int(1000 * seconds))
    solution, tour = model.SolveWithParameters(options), [model.Start(0)]
    while len(tour) < tsp.space.n:
        tour.append(solution.Value(model.NextVar(tour[-1])))
    return tsp([manager.IndexToNode(index) for index in tour])


def lkh(tsp, seconds):
    """One run, which takes as long as it takes."""
    import elkai

    # LKH multiplies distances by 100 in 32 bits, so larger ones are scaled down for it.
    scale = max(tsp.distances.max() / 10**6, 1)
    matrix = np.round(tsp.distances / scale).astype(int).tolist()
    return tsp(elkai.DistanceMatrix(matrix).solve_tsp(runs=1)[:-1])


def restarted_scipy(method, **options):
    def solve(qap, seconds):
        from scipy.optimize import quadratic_assignment

        a, b = qap.flows.astype(float), qap.distances.astype(float)
        settings = options | {"rng": np.random.default_rng(0)}
        deadline, values = time.monotonic() + seconds, []
        while time.monotonic() < deadline:
            values.append(qap(quadratic_assignment(a, b, method, settings).col_ind))
        return min(values)

    return solve


FAMILIES = {
    "tsplib": (TSP, "*tsp", {"OR-Tools": or_tools, "LKH": lkh}),
    "qaplib": (
        QAP,
        "dat",
        {
            "SciPy FAQ": restarted_scipy("faq", P0="randomized"),
            "SciPy 2-opt": restarted_scipy("2opt"),
        },
    ),
    "satlib": (MaxSAT, "cnf", {}),
}
RANDOM = {
    "tsplib": lambda: [TSP.random(300), TSP.random(50, symmetric=False, name="ATSP 50 seed 0")],
    "qaplib": lambda: [QAP.random(30)],
    "satlib": lambda: [MaxSAT.random(2000, ratio=4.0)],
}


def instances(family, data):
    kind, suffix, _ = FAMILIES[family]
    if data is not None:
        with open(data / family / "optima.csv") as table:
            for row in csv.DictReader(table):
                path = next((data / family).glob(f"{row['name']}.{suffix}"))
                yield kind.read(path, name=row["name"], optimum=int(row["value"]))
    yield from RANDOM[family]()


def compare(problem, peers, seconds, seeds):
    def ours(seed, seconds):
        return rs.minimize(problem, max_time=seconds, target=problem.optimum, seed=seed).fun

    compiling = timed(lambda: ours(0, 1e-3))[0].wall
    runs = [timed(lambda seed=seed: ours(seed, seconds)) for seed in range(seeds)]
    others = [timed(lambda peer=peer: peer(problem, seconds)) for peer in peers.values()]
    best = min(value for _, value in runs + others) if problem.optimum is None else problem.optimum

    def cell(results):
        value, wall = np.mean([(value, taken.wall) for taken, value in results], axis=0)
        miss = (
            f"{value:g} unsatisfied" if isinstance(problem, MaxSAT) else f"{value / best - 1:.3%}"
        )
        return f"{miss}, {wall:.2f} s"

    cells = cell(runs), f"{compiling:.1f} s", *(cell([other]) for other in others)
    print_row(problem.name, problem.space.n, *cells)


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("--data", type=Path, help="the folder of public instances")
    parser.add_argument("--family", choices=FAMILIES, nargs="+", default=list(FAMILIES))
    parser.add_argument("--only", default="", help="a regular expression for instances' names")
    parser.add_argument("--seconds", type=float, default=10, help="for each solver and instance")
    parser.add_argument("--seeds", type=int, default=1, help="runs of rsjax to average")
    parser.add_argument("--no-peers", action="store_true")
    options = parser.parse_args()
    print_machine(*[] if options.no_peers else ["scipy", "ortools", "elkai"])
    for family in options.family:
        peers = {} if options.no_peers else FAMILIES[family][2]
        print_header(family, "Size", "rsjax", "Its first call", *peers)
        for problem in instances(family, options.data):
            if re.search(options.only, problem.name):
                compare(problem, peers, options.seconds, options.seeds)
        print()


if __name__ == "__main__":
    main()
