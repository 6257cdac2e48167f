"""Pictures that compare methods."""

from __future__ import annotations

import itertools
import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from rsjax.plots.run import axes_of

if TYPE_CHECKING:
    from matplotlib.axes import Axes

# Okabe and Ito's colours, which colour-blind readers can tell apart.
COLOURS = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#000000")
MOST_PANELS = 48


class Curve(NamedTuple):
    x: Any
    y: Any
    low: Any = None  # a band
    high: Any = None


def plot_curves(
    curves: Mapping[str, Curve],
    ax: Axes | None,
    *,
    steps: bool = False,
    points: Any = (),
    categories: Sequence[Any] | None = None,
    **settings: Any,
) -> Axes:
    """Labelled steps or points, with bands. `points` styles them; `settings` go to `Axes.set`.

    Without a `yscale` it follows the values. Infinite values lie beyond the top, where points
    leave a triangle. With `categories`, x holds their indices, and the points stand apart.
    """
    beside = len(curves) > 4
    columns = math.ceil(len(curves) / 20)
    ax = axes_of(ax, figsize=(6.4 + beside * columns * _inches(curves), 4.8))
    styles = itertools.cycle(itertools.product(("-", "--", ":", "-."), COLOURS))
    marks = itertools.cycle("osD^vPX")
    shown = np.concatenate([np.ravel(y) for c in curves.values() for y in c[1:] if y is not None])
    shown = shown[np.isfinite(shown)]
    lines: list[Any] = []
    for curve, (dash, colour), mark in zip(curves.values(), styles, marks, strict=False):
        look: dict[str, Any] = {"drawstyle": "steps-post"} if steps else {"marker": mark, "ms": 4}
        x = curve.x
        if categories is not None:
            x, dash = x + 0.5 * ((len(lines) + 0.5) / len(curves) - 0.5), ""
        lines += ax.plot(x, curve.y, color=colour, ls=dash, lw=1.4, **look | dict(points))
        if not steps and (beyond := np.isposinf(curve.y)).any():
            ax.plot(x[beyond], np.ones(beyond.sum()), "^", color=colour, mfc="none", clip_on=False,
                    transform=ax.get_xaxis_transform())  # fmt: skip
        if curve.low is None or not shown.size:
            continue
        # A bound on an infinite value would draw a wedge that narrows where least is known.
        low = curve.low if steps else np.where(np.isfinite(curve.y), curve.low, np.nan)
        band = x, low, np.minimum(curve.high, shown.max())
        if categories is None:
            ax.fill_between(*band, step="post" if steps else None, color=colour, alpha=0.18, lw=0)
        if not steps:
            ax.vlines(*band, color=colour, lw=0.8 if categories is None else 1.4)
    if categories is not None:
        ax.set_xticks(range(len(categories)), list(map(tick_text, categories)))
        ax.set_xlim(-0.5, len(categories) - 0.5)
    if "yscale" not in settings:
        _fit_scale(ax, shown)
    ax.set(**settings)
    tidy(ax)
    if any(curves):
        place: Any = {"loc": "upper left", "bbox_to_anchor": (1, 1)} if beside else {}
        ax.legend(lines, list(map(literal, curves)), frameon=False, fontsize="small",
                  ncols=columns, **place)  # fmt: skip
    return ax


def plot_heat_map(
    values: np.ndarray, axes: Mapping[str, Sequence[Any]], label: str, ax: Axes | None, share: bool
) -> Axes:
    """`values[i, j]` at the i-th x and the j-th y. Brighter is better, and infinite is grey."""
    from matplotlib import colormaps, colors

    ax = axes_of(ax)
    finite = values[np.isfinite(values)]
    norm = colors.Normalize(0, 1) if share else colors.Normalize()
    if not share and _is_wide(finite):
        least = np.abs(finite[finite != 0]).min()
        norm = colors.LogNorm() if finite.min() > 0 else colors.SymLogNorm(least)
    shades = colormaps["viridis" if share else "viridis_r"].with_extremes(bad="0.85")
    image = ax.imshow(values.T, cmap=shades, norm=norm, origin="lower", aspect="auto")
    for axis, (name, ticks) in zip((ax.xaxis, ax.yaxis), axes.items(), strict=True):
        places = range(0, len(ticks), math.ceil(len(ticks) / 10))
        axis.set_ticks(places, [tick_text(ticks[place]) for place in places])
        axis.set_label_text(literal(name))
    ax.figure.colorbar(image, ax=ax, label=label)
    return ax


def plot_ranks(ranks: Mapping[str, float], critical_difference: float, ax: Axes | None) -> Axes:
    """Mean ranks, with bars that overlap unless two ranks differ significantly."""
    ax = axes_of(ax, figsize=(6.4, 1.1 + 0.3 * len(ranks)))
    places = range(len(ranks))
    ax.errorbar(list(ranks.values()), places, xerr=critical_difference / 2, fmt="o", capsize=3,
                color=COLOURS[0])  # fmt: skip
    ax.set_yticks(places, list(map(literal, ranks)))
    ax.set(xlabel="Mean rank (bars that do not overlap differ)", ylim=(len(ranks) - 0.5, -0.5))
    tidy(ax)
    return ax


def panels(titles: Sequence[str], draw: Callable[[int, Axes], Any], ax: Axes | None) -> Any:
    """`draw(index, ax)` for each title: on one `Axes`, or on an array of them with one legend."""
    import matplotlib.pyplot as plt

    if len(titles) == 1:
        draw(0, ax := axes_of(ax))
        ax.set_title(literal(titles[0]), fontsize="medium")
        return ax
    if ax is not None or len(titles) > MOST_PANELS:
        room = MOST_PANELS if ax is None else 1
        raise ValueError(f"There is room for {room} of {len(titles)} problems: pass problem=.")
    columns = math.ceil(len(titles) / max(int(math.sqrt(len(titles))), 1))
    rows = math.ceil(len(titles) / columns)
    figure = plt.figure(figsize=(3 * columns, 2.3 * rows + 0.4), layout="constrained")
    grid = [figure.add_subplot(rows, columns, 1 + index) for index in range(len(titles))]
    for index, panel in enumerate(grid):
        draw(index, panel)
        panel.set_title(literal(titles[index]), fontsize="medium")
        if (legend := panel.get_legend()) is not None:
            legend.remove()
        if index % columns:
            panel.set_ylabel("")
        if index + columns < len(grid):
            panel.set_xlabel("")
    if legend is not None:
        texts = [text.get_text() for text in legend.get_texts()]
        width, height = figure.get_size_inches()
        width = max(width, _inches(texts))
        across = min(len(texts), int(width / _inches(texts)))
        figure.set_size_inches(width, height + 0.2 * math.ceil(len(texts) / across))
        figure.legend(legend.get_lines(), texts, loc="outside upper center", frameon=False,
                      fontsize="small", ncols=across)  # fmt: skip
    return np.array(grid)


def literal(text: str) -> str:
    """Text that Matplotlib shows as it is: not as mathematics, nor hidden from a legend."""
    return " " * text.startswith("_") + text.replace("$", r"\$")


def tick_text(value: Any) -> str:
    return f"{value:.3g}" if isinstance(value, float) else literal(str(value))


def tidy(ax: Axes) -> None:
    ax.spines[["top", "right"]].set_visible(False)
    ax.grid(color="0.92", lw=0.6)
    ax.set_axisbelow(True)


def _inches(labels: Iterable[str]) -> float:
    """About the width of a legend's column."""
    return 0.7 + 0.075 * max(map(len, labels))


def _is_wide(values: np.ndarray) -> bool:
    sizes = np.abs(values[values != 0])
    return bool(sizes.size and sizes.max() > 30 * sizes.min())


def _fit_scale(ax: Axes, values: np.ndarray) -> None:
    """Logarithmic over a wide range; and then linear around 0, if the values get there."""
    if not _is_wide(values):
        return
    if values.min() > 0:
        ax.set_yscale("log")
        return
    sizes = np.abs(values[values != 0])
    least = 10 ** np.floor(np.log10(max(sizes.min(), 1e-40 * sizes.max())))
    decades = np.log10(sizes.max() / least)
    ax.set_yscale("symlog", linthresh=least, linscale=max(decades / 12, 0.5))
    if values.min() == 0:
        powers = least * 10.0 ** np.arange(0, decades + 1e-9, math.ceil(decades / 6))
        ax.set(yticks=[0, *powers], ylim=(-0.3 * least, sizes.max() * 10 ** (decades / 25)))
        ax.set_yticks([], minor=True)
