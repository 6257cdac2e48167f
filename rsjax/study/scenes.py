"""Pictures of one run on a problem of two real variables."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import jax
import numpy as np

from rsjax.api.arguments import method_object
from rsjax.plots.landscape import animate_population, plot_contours, plot_population
from rsjax.plots.study import literal
from rsjax.settings import whole_number
from rsjax.spaces.layout import Layout
from rsjax.study.compare import whole_seed
from rsjax.study.visits import follow, plain_problem

if TYPE_CHECKING:
    from matplotlib.animation import FuncAnimation
    from matplotlib.axes import Axes

_GRID = 200


def plot_landscape(
    problem: Any, method: Any = None, *, steps: int = 10, seed: Any = None, ax: Axes | None = None
) -> Axes:
    """Contours of a problem or a pair `(fun, space)`, and a method's points after `steps`."""
    ax, frames = _scene(problem, method, steps, seed, ax)
    if frames:
        ax.set_title(frames[-1][0], fontsize="medium")
        plot_population(ax, *frames[-1][1:])
    return ax


def animate_landscape(
    problem: Any, method: Any, *, steps: int = 40, seed: Any = None, ax: Axes | None = None
) -> FuncAnimation:
    """`plot_landscape` with a frame for each step. Use its `save("run.gif")` or `to_jshtml()`."""
    return animate_population(*_scene(problem, method_object(method), steps, seed, ax))


def _scene(problem: Any, method: Any, steps: int, seed: Any, ax: Axes | None) -> Any:
    space, evaluate = plain_problem(problem)
    layout, steps = Layout(space), whole_number(steps, "steps", 1)
    variables: list[Any] = layout.spaces
    if sum(each.size for each in variables) != 2 or any(v.kind != "real" for v in variables):
        raise ValueError("A landscape picture needs exactly two real variables, with bounds.")
    sides = [
        (low, high, each.log)
        for each in variables
        for low, high in zip(each.low.flat, each.high.flat, strict=True)
    ]
    x, y = ((np.geomspace if log else np.linspace)(low, high, _GRID) for low, high, log in sides)
    columns = np.split(np.stack(np.meshgrid(x, y), axis=-1), len(variables), axis=-1)
    grid = [c.reshape(_GRID, _GRID, *v.shape) for c, v in zip(columns, variables, strict=True)]
    # Leaves of a dict come in sorted order, which need not be the order of the variables.
    order = np.argsort(jax.tree.leaves(layout.build(range(len(variables)))))
    frames, path, best, nfev = [], np.empty((0, 2)), np.inf, 0
    with jax.enable_x64(True):
        values = evaluate(layout.build(grid))
        if method is not None:
            method = method_object(method)
            for step in follow(space, method, evaluate, steps, 1, whole_seed(seed)):
                leaves, (found,) = jax.tree.leaves(step.points), step.values
                points = np.hstack([leaves[i].reshape(len(found), -1) for i in order])
                if found.min() < best:
                    best, path = found.min(), np.vstack([path, points[found.argmin()]])
                nfev += step.active.sum()
                title = f"{type(method).__name__}: {best:.4g} after {nfev:,} evaluations"
                frames.append((title, points[step.active[0]], path))
    ax = plot_contours(x, y, values, ax)
    names = layout.columns([each[0] for each in grid])
    for axis, name, (*_, log) in zip("xy", names, sides, strict=True):
        ax.set(**{f"{axis}label": literal(name), f"{axis}scale": "log" if log else "linear"})
    return ax, frames
