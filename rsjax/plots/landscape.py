"""Pictures of points in the plane."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from rsjax.plots.run import axes_of
from rsjax.plots.study import COLOURS

if TYPE_CHECKING:
    from matplotlib.animation import FuncAnimation
    from matplotlib.axes import Axes


def plot_contours(x: np.ndarray, y: np.ndarray, values: np.ndarray, ax: Axes | None) -> Axes:
    """Filled contours of `values[j, i]` at `x[i], y[j]`. Each band covers about the same area."""
    from matplotlib import colors

    ax = axes_of(ax, figsize=(5.6, 4.6))
    finite = values[np.isfinite(values)]
    levels = np.unique(np.quantile(finite, np.linspace(0, 1, 17) ** 1.5)) if finite.size else finite
    if len(levels) > 1:
        norm = colors.BoundaryNorm(levels, 256)
        bands = ax.contourf(x, y, values, levels=levels, norm=norm, cmap="Blues_r")
        ax.figure.colorbar(bands, ax=ax, label="Value", format="%.4g")
    ax.set(xlim=(x[0], x[-1]), ylim=(y[0], y[-1]))
    return ax


def plot_population(ax: Axes, points: np.ndarray, path: np.ndarray) -> Any:
    """The latest points, and the path of the best one. Returns a function that redraws them."""
    look: dict[str, Any] = {"ls": "", "mec": "black", "mew": 0.5, "clip_on": False}
    (trail,) = ax.plot([], [], color=COLOURS[1], lw=1.2, marker=".", ms=4, label="earlier bests")
    (dots,) = ax.plot([], [], marker="o", ms=4.5, color="#F0E442", label="latest points", **look)
    (star,) = ax.plot([], [], marker="*", ms=13, color=COLOURS[1], label="best", **look)
    ax.legend(loc="upper center", bbox_to_anchor=(0.5, -0.12), ncols=3, frameon=False)

    def redraw(points: np.ndarray, path: np.ndarray) -> None:
        dots.set_data(*points.T)
        trail.set_data(*path.T)
        star.set_data(*path[-1:].T)

    redraw(points, path)
    return redraw


def animate_population(ax: Axes, frames: Sequence[tuple[str, Any, Any]]) -> FuncAnimation:
    """A film of `(title, points, path)` frames."""
    from matplotlib.animation import FuncAnimation

    redraw = plot_population(ax, *frames[0][1:])

    def show(index: int) -> Any:
        ax.set_title(frames[index][0], fontsize="medium")
        redraw(*frames[index][1:])

    return FuncAnimation(ax.figure, show, len(frames), interval=150)  # type: ignore[arg-type]


def plot_tour(cities: Any, tour: Any, ax: Axes | None = None) -> Axes:
    """A route through `cities`, an array of shape (n, 2), or a TSP that has coordinates."""
    places, order = np.asarray(getattr(cities, "coordinates", cities)), np.asarray(tour)
    if places.ndim != 2 or places.shape[1] != 2:
        raise ValueError(f"A tour needs coordinates of shape (cities, 2); got {places.shape}.")
    if order.dtype.kind not in "iu" or not np.array_equal(np.sort(order), range(len(places))):
        raise ValueError(f"tour must hold each of 0 to {len(places) - 1} once.")
    route = [*order, order[0]] if getattr(cities, "closed", True) else order
    ax, thin = axes_of(ax), min(1, (100 / len(places)) ** 0.3)
    ax.plot(*places[route].T, color=COLOURS[0], lw=1.3 * thin)
    ax.plot(*places.T, "o", color="black", ms=3.5 * thin)
    ax.set_aspect("equal")
    ax.set_axis_off()
    return ax
