"""Random 3-SAT is hardest near 4.26 clauses a variable, where half the formulas are satisfiable.

A small complete solver decides each formula, and WalkSAT runs on the satisfiable ones.
Usage: python examples/sat_hardness.py [picture.png]
"""

import sys

import matplotlib.pyplot as plt
import numpy as np

import rsjax as rs

VARIABLES, FORMULAS = 60, 150
RATIOS = [3.0, 3.4, 3.8, 4.05, 4.26, 4.5, 4.75, 5.0, 5.5, 6.0]
LEAST_SATISFIABLE = 8


def decide(clauses):
    """Whether the clauses can all be met, and how many branches DPLL tried to find out."""
    while clauses and len(shortest := min(clauses, key=len)) == 1:
        clauses = assume(clauses, shortest[0])
    if not clauses or not shortest:
        return not clauses, 1
    met, first = decide(assume(clauses, shortest[0]))
    if met:
        return True, first + 1
    met, second = decide(assume(clauses, -shortest[0]))
    return met, first + second + 1


def assume(clauses, true):
    return [
        [other for other in clause if other != -true] if -true in clause else clause
        for clause in clauses
        if true not in clause
    ]


def measure(ratio):
    """The share that is satisfiable, and the median cost of each solver."""
    formulas = [rs.problems.MaxSAT.random(VARIABLES, ratio=ratio, seed=s) for s in range(FORMULAS)]
    met, branches = np.transpose([decide(formula.clauses) for formula in formulas])
    solvable = [
        rs.problems.MaxSAT(formula.clauses, VARIABLES, name=formula.name, optimum=0)
        for formula, satisfiable in zip(formulas, met, strict=True)
        if satisfiable
    ]
    walk = np.nan
    if len(solvable) >= LEAST_SATISFIABLE:
        study = rs.compare(
            solvable[:60], rs.WalkSAT(noise=0.55), chains=15, max_evals=100_000, stop_at=0, seed=0
        )
        walk = np.median(study.summary(target=0)["ert"])
    print(f"{ratio:5.2f} {met.mean():12.0%} {np.median(branches):14.0f} {walk:20.0f}", flush=True)
    return met.mean(), np.median(branches), walk


def main(path="sat_hardness.png"):
    print("ratio  satisfiable  DPLL branches  WalkSAT evaluations")
    curves = np.transpose([measure(ratio) for ratio in RATIOS])
    names = "Share satisfiable", "DPLL: median branches", "WalkSAT: median expected evaluations"
    figure, panels = plt.subplots(1, 3, figsize=(11, 3.4), sharex=True, layout="constrained")
    for ax, curve, name in zip(panels, curves, names, strict=True):
        ax.axvline(4.26, color="0.6", ls="--", lw=1)
        ax.plot(RATIOS, curve, "o-", color="#0072B2")
        ax.set(xlabel=f"Clauses for each of {VARIABLES} variables", ylabel=name, ylim=(0, None))
        ax.spines[["top", "right"]].set_visible(False)
    figure.savefig(path, dpi=110)


if __name__ == "__main__":
    main(*sys.argv[1:])
