"""NIST's certified regressions with no start point, beside SciPy's global optimizers.

    python benchmarks/nist.py FOLDER [--runs N] [--peer-runs N] [--host]

FOLDER holds the .dat files of NIST's Statistical Reference Datasets. In each run, each parameter
is bounded by 0 and a random 3 to 10 times its certified value. All sides run at their defaults.
A run counts if it comes within 1e-6 relative, or 1e-20 absolute, of the certified residual sum.
"""

import argparse
import re
from pathlib import Path

import jax.numpy as jnp
import numpy as np
from scipy.optimize import differential_evolution, dual_annealing
from timing import print_header, print_machine, print_row

import rsjax as rs


def read(path):
    """The residual sum as a function of (parameters, array module), and the certified answer."""
    text = path.read_text()
    side, formula = re.search(
        r"(y|log\[y\]) +=(.*?)\+ +e\s", text[text.index("Model:") :], re.S
    ).groups()
    formula = " ".join(formula.replace("[", "(").replace("]", ")").split())
    certified = np.array(re.findall(r"b\d+ += +\S+ +\S+ +(\S+)", text), float)
    least = float(re.search(r"Residual Sum of Squares: +(\S+)", text)[1])
    y, *inputs = np.loadtxt(path, skiprows=60, unpack=True)
    data = dict(zip(["x"] if len(inputs) == 1 else ["x1", "x2"], inputs, strict=True))
    y, code = y if side == "y" else np.log(y), compile(formula, path.name, "eval")

    def residual_sum(b, xp):
        names = {name: getattr(xp, name) for name in ("exp", "sin", "cos", "arctan", "pi")}
        names |= data | {f"b{index + 1}": b[index] for index in range(len(certified))}
        return xp.sum((eval(code, {"__builtins__": {}}, names) - y) ** 2)

    return residual_sum, certified, least


def row(path, runs, peer_runs, host):
    residual_sum, certified, least = read(path)

    def in_numpy(b):
        with np.errstate(all="ignore"):
            return np.nan_to_num(residual_sum(b, np), nan=1e100, posinf=1e100)

    def bounds(seed):
        far = certified * np.random.default_rng(seed).uniform(3, 10, len(certified))
        return np.sort([0 * far, far], axis=0).T.tolist()

    def solved(results):
        count = sum(result.fun <= least * (1 + 1e-6) + 1e-20 for result in results)
        return f"{count} of {len(results)}"

    fun = rs.host(in_numpy) if host else lambda b: residual_sum(b, jnp)
    ours = [rs.minimize(fun, bounds(seed), seed=seed, dtype=jnp.float64) for seed in range(runs)]
    theirs = [
        solved([peer(in_numpy, bounds(seed), rng=seed) for seed in range(peer_runs)])
        for peer in (differential_evolution, dual_annealing)
    ]
    print_row(path.stem, solved(ours), f"{np.median([r.nfev for r in ours]):,.0f}", *theirs)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--runs", type=int, default=20)
    parser.add_argument("--peer-runs", type=int, default=3)
    parser.add_argument("--host", action="store_true", help="give rsjax the NumPy function")
    given = parser.parse_args()
    print_machine("scipy")
    print_header("Data set", "Auto", "Its evaluations", "SciPy's DE", "Dual annealing")
    for path in sorted(given.folder.glob("*.dat")):
        row(path, given.runs, given.peer_runs, given.host)
