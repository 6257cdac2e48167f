"""Pictures of one run."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

if TYPE_CHECKING:
    from matplotlib.axes import Axes


def plot_convergence(nfev: np.ndarray, fun: np.ndarray, ax: Axes | None = None) -> Axes:
    """The median and the 10% to 90% band of curves given as (chains, samples)."""
    ax = axes_of(ax)
    grid = np.unique(nfev.max(axis=0))
    reached = np.array([np.searchsorted(counts, grid, side="right") - 1 for counts in nfev])
    curves = np.take_along_axis(fun.astype(float), np.maximum(reached, 0), axis=1)
    low, median, high = np.quantile(curves, [0.1, 0.5, 0.9], axis=0, method="inverted_cdf")
    (line,) = ax.step(grid, median, where="post", label="median" if len(fun) > 1 else None)
    if len(fun) > 1:
        ax.fill_between(grid, low, high, step="post", color=line.get_color(), alpha=0.2, lw=0,
                        label="10% to 90% of chains")  # fmt: skip
        ax.legend(frameon=False)
    ax.set(xlabel="Evaluations per chain", ylabel="Best value", yscale=_scale(curves))
    return ax


def plot_final_values(values: np.ndarray, ax: Axes | None = None) -> Axes:
    """The share of chains at or below each value. Infinite values are never reached."""
    ax = axes_of(ax)
    finite = np.sort(values[np.isfinite(values)])
    shares = np.arange(1, len(finite) + 1) / len(values)
    ax.step(finite, shares, where="post", marker="o" if len(finite) < 30 else None)
    ax.set(xlabel="Final value", ylabel="Share of chains", xscale=_scale(finite), ylim=(0, 1.02))
    return ax


def axes_of(ax: Axes | None, figsize: tuple[float, float] | None = None) -> Axes:
    import matplotlib.pyplot as plt

    return plt.subplots(figsize=figsize, layout="constrained")[1] if ax is None else ax


def _scale(values: np.ndarray) -> str:
    """Logarithmic for values that are not negative and span orders of magnitude."""
    positive = values[np.isfinite(values) & (values > 0)]
    wide = positive.size > 0 and positive.max() > 100 * positive.min()
    return "log" if wide and not np.any(values[np.isfinite(values)] < 0) else "linear"
