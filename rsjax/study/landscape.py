"""Measures of how hard a landscape is, and of how a method moves on it.

A problem is an object from `rs.problems`, or a pair `(fun, space)`.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, Any, NamedTuple

import jax
import numpy as np

from rsjax.methods.stepping.pure_random import PureRandomSearch
from rsjax.methods.trajectory.single_point import Trajectory
from rsjax.operators.hit_and_run import HitAndRun
from rsjax.operators.neighbours import NearestNeighbour, Rearrange
from rsjax.plots.study import Curve, plot_curves
from rsjax.protocols import LETTERS
from rsjax.settings import whole_number
from rsjax.spaces.layout import Layout
from rsjax.study.compare import whole_seed
from rsjax.study.entries import contenders_of, subjects_of
from rsjax.study.visits import Evaluator, follow, plain_problem

if TYPE_CHECKING:
    import pandas as pd
    from matplotlib.axes import Axes


class Autocorrelation(NamedTuple):
    rho: np.ndarray  # at lags 0, 1, ...
    length: float  # -1 / ln|rho[1]|


class FitnessDistance(NamedTuple):
    correlation: float
    distances: np.ndarray
    values: np.ndarray


def autocorrelation(
    problem: Any,
    generator: Any = None,
    *,
    lags: int = 20,
    steps: int = 500,
    chains: int = 256,
    seed: Any = None,
) -> Autocorrelation:
    """The correlation of values along random walks from uniform starts (Weinberger 1990).

    A longer `length` means a smoother landscape for the `generator`, a move from `rs.operators`.
    The default flips one bit, changes one choice, moves one integer by 1, uses `Rearrange` on
    permutations, and `HitAndRun` on real numbers.
    """
    lags, chains = whole_number(lags, "lags", 1), whole_number(chains, "chains", 1)
    steps = whole_number(steps, "steps", lags + 2, why="(lags + 2)")
    space, evaluate = plain_problem(problem)
    moves = (NearestNeighbour(), Rearrange(), HitAndRun()) if generator is None else generator

    def flat(points: Any) -> np.ndarray:  # On a plain, Metropolis' rule accepts every move.
        return np.zeros((chains, 1))

    with jax.enable_x64(True):
        walk = follow(space, Trajectory(moves, schedule=1.0), flat, steps, chains, whole_seed(seed))
        values = _centred(np.hstack([evaluate(step.points) for step in walk]))
    pairs = [(values[:, : steps - lag], values[:, lag:]) for lag in range(lags + 1)]
    # From differences, so that a correlation near 1 keeps its distance from 1.
    rho = 1 - np.array([np.mean((a - b) ** 2) / np.mean(a**2 + b**2) for a, b in pairs])
    with np.errstate(divide="ignore"):
        return Autocorrelation(rho, float(1 / np.abs(np.log(np.abs(rho[1])))))


def fitness_distance(
    problem: Any,
    optima: Any = None,
    *,
    distance: Callable[[np.ndarray, np.ndarray], float] | None = None,
    samples: int = 10_000,
    seed: Any = None,
) -> FitnessDistance:
    """The correlation of value with distance to the nearest optimum, over uniform points.

    Near 1, better points are closer; below 0, the landscape misleads (Jones and Forrest 1995).

    Args:
        optima: One best point, or several in rows. Default: the problem's `solution`.
        distance: A function of two points. Default: Euclid's, and Hamming's for bits and choices.
            Permutations need one, because what is near depends on the problem.
    """
    space, evaluate = plain_problem(problem)
    variable = _one_variable(space, "fitness_distance")
    optima = getattr(problem, "solution", None) if optima is None else optima
    if optima is None or (distance is None and variable.kind == "permutation"):
        raise ValueError("fitness_distance needs optima, and for permutations a distance.")
    method = PureRandomSearch(whole_number(samples, "samples", 3))
    with jax.enable_x64(True):
        (step,) = follow(space, method, evaluate, 1, 1, whole_seed(seed))
    points, values, best = step.points[0], step.values[0], np.asarray(optima)
    if points.shape[1:] not in (best.shape, best.shape[1:]):
        raise ValueError(f"optima must have shape {points.shape[1:]}, or rows of it.")

    def distances_from(optimum: np.ndarray) -> Any:
        if distance is not None:
            return [distance(point, optimum) for point in points]
        if variable.kind in LETTERS:
            return np.reshape(points != optimum, (len(points), -1)).sum(axis=1)
        return np.linalg.norm(np.reshape(points - optimum, (len(points), -1)), axis=1)

    distances = np.min(list(map(distances_from, best.reshape(-1, *points.shape[1:]))), axis=0)
    return FitnessDistance(float(np.corrcoef(_centred(values), distances)[0, 1]), distances, values)


def diversification_bias(
    problem: Any, methods: Any, *, steps: int | None = None, chains: int = 100, seed: Any = None
) -> pd.DataFrame:
    """How far methods get from a local optimum of bits, and at what cost in value.

    Each chain descends to a local optimum, where every method then starts. For each method and
    step, the table has the mean Hamming `distance` from there and the mean `value`, both of the
    best point evaluated in that step. Far and low is good (Battiti and Protasi 1997).

    Args:
        methods: As for `compare`, of those that `rs.Search` can run.
        steps: Default: 4 for each bit.
    """
    import pandas as pd

    space, evaluate = plain_problem(problem)
    variable = _one_variable(space, "diversification_bias")
    if variable.kind != "binary":
        raise ValueError(f"diversification_bias needs a Binary space; got a {variable.kind} one.")
    steps = whole_number(4 * variable.size if steps is None else steps, "steps", 1)
    chains, seed = whole_number(chains, "chains", 1), whole_seed(seed)
    contenders, lanes, rows = contenders_of(methods, subjects_of([problem])), np.arange(chains), []
    with jax.enable_x64(True):
        (first,) = follow(space, PureRandomSearch(1), evaluate, 1, chains, seed)
        starts, start_values = _descend(first.points[:, 0], evaluate)
        for method, facts in contenders:
            at, value = starts, start_values
            visits = follow(space, method, evaluate, steps + 1, chains, seed + 1, starts)
            for number, step in enumerate(visits):
                best = lanes, step.values.argmin(axis=1)
                moved = np.isfinite(step.values[best])
                at = np.where(moved[:, None], step.points[best], at)
                value = np.where(moved, step.values[best], value)
                rows.append((facts.label, number, np.sum(at != starts) / chains, value.mean()))
    return pd.DataFrame(rows, columns=["method", "step", "distance", "value"])


def plot_diversification_bias(table: pd.DataFrame, ax: Axes | None = None) -> Axes:
    """Each method's path in a table from `diversification_bias`, with a dot at its last step."""
    curves = {
        str(label): Curve(rows["distance"].to_numpy(), rows["value"].to_numpy())
        for label, rows in table.groupby("method", sort=False)
    }
    names: Any = {"xlabel": "Mean Hamming distance from the start", "ylabel": "Mean value"}
    return plot_curves(curves, ax, points={"markevery": [-1], "ms": 8}, yscale="linear", **names)


def _descend(points: np.ndarray, evaluate: Evaluator) -> tuple[np.ndarray, np.ndarray]:
    """Steepest descent by single flips, for every row."""
    lanes, size = np.arange(len(points)), points.shape[1]
    flips = np.eye(size + 1, size, k=-1, dtype=points.dtype)  # The first leaves the point as it is.
    while True:
        neighbours = points[:, None] ^ flips
        values = evaluate(neighbours)
        best = np.where(np.isfinite(values), values, np.inf).argmin(axis=1)
        if not best.any():
            return points, values[:, 0]
        points = neighbours[lanes, best]


def _one_variable(space: Any, name: str) -> Any:
    layout = Layout(space)
    if layout.build([0] * len(layout.spaces)) != 0:
        raise ValueError(f"{name} needs a space that is one array, not a dict or tuple of them.")
    return layout.spaces[0]


def _centred(values: np.ndarray) -> np.ndarray:
    if not np.isfinite(values).all() or np.ptp(values) == 0:
        raise ValueError("A correlation needs values that are all finite, and not all equal.")
    return values - values.mean()
