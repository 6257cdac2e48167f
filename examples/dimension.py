"""Evaluations against dimension: exponential, polynomial and linear.

Three searches minimise f(x) = |x| on the unit ball until f <= 0.5. Points are measured means, and
lines are the exact laws. Usage: python examples/dimension.py [picture.png]
"""

import sys

import jax.numpy as jnp
import matplotlib.pyplot as plt
import numpy as np

import rsjax as rs
from rsjax import theory

TARGET = 0.5
DIMS = [1, 2, 4, 8, 16, 32, 64]
BLIND_DIMS = [1, 2, 4, 6, 8, 10, 12, 14]
CHAINS = 256


def evaluations(method, dim):
    result = rs.minimize(
        jnp.linalg.norm,
        rs.Ball(dim),
        method,
        chains=CHAINS,
        target=TARGET,
        max_evals=10**6,
        seed=dim,
    )
    return result.chains.evals_to_target


def ideal_evaluations(dim):
    cone = theory.Cone(dim)
    return theory.pure_adaptive_search(cone, target=TARGET, chains=CHAINS, seed=dim).evaluations


def draw(ax, name, dims, measure, law, colour, marker):
    counts = np.array([measure(dim) for dim in dims], float)
    means, errors = counts.mean(axis=1), counts.std(axis=1, ddof=1) / CHAINS**0.5
    for dim, mean, error in zip(dims, means, errors, strict=True):
        print(f"{name:22} n = {dim:2}: {mean:8.1f} ± {error:6.1f}, law {law(dim):8.1f}")
    grid = np.unique(np.geomspace(1, 70, 30).round().astype(int))
    ax.plot(grid, [law(dim) for dim in grid], color=colour, lw=1.3, zorder=3)
    ax.errorbar(dims, means, 2 * errors, fmt=marker, color=colour, mfc="none", ms=6, lw=1)


def main(path):
    figure, ax = plt.subplots(figsize=(6.4, 4.4), layout="constrained")
    red, blue, green = "#D55E00", "#0072B2", "#00795A"
    draw(ax, "Pure random search", BLIND_DIMS, lambda n: evaluations(rs.PureRandomSearch(), n),
         lambda n: theory.random_law(TARGET**n).mean, red, "o")  # fmt: skip
    draw(ax, "Improving Hit-and-Run", DIMS, lambda n: evaluations(rs.ImprovingHitAndRun(), n),
         lambda n: theory.ihr_mean_evaluations(n, TARGET), blue, "s")  # fmt: skip
    draw(ax, "Pure adaptive search", DIMS, ideal_evaluations,
         lambda n: theory.adaptive_law(TARGET**n).mean, green, "D")  # fmt: skip
    ax.text(9, 1.1e3, "Pure random search\nexponential: $2^n$", color=red, ha="right")
    ax.text(70, 1.1e3, "Improving Hit-and-Run\npolynomial: about $n^{1.5}$", color=blue, ha="right")
    ax.text(70, 6, "Pure adaptive search\nlinear: $1 + n\\,\\ln 2$", color=green, ha="right")
    ax.plot([], color="0.3", lw=1.3, label="Exact mean")
    ax.errorbar([np.nan], [np.nan], [np.nan], fmt="o", color="0.3", mfc="none", lw=1,
                label=f"Mean of {CHAINS} runs, ± 2 s.e.")  # fmt: skip
    ax.legend(frameon=False, loc="upper left")
    ax.set(xscale="log", yscale="log", xlim=(0.9, 72), ylim=(1, 5e4), xlabel="Dimension $n$",
           ylabel=f"Evaluations to reach $|x| \\leq {TARGET}$ in the unit ball")  # fmt: skip
    ax.set_xticks(DIMS, map(str, DIMS))
    ax.set_xticks([], minor=True)
    ax.spines[["top", "right"]].set_visible(False)
    figure.savefig(path, dpi=200)


if __name__ == "__main__":
    main(sys.argv[1] if len(sys.argv) > 1 else "dimension.png")
