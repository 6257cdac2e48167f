"""Improving Hit-and-Run on the cone f = |x| in the unit ball, by quadrature.

There the radius alone is a Markov chain. A line through a point at radius R, at an angle a to the
radius, passes the centre at the distance h = R sin a. The ball of radius r > h covers the share
sqrt((r^2 - h^2)/(1 - h^2)) of its chord, and a has a density proportional to sin(a)^(dim - 2).
"""

import functools
import math
from typing import Any

import numpy as np

from rsjax.settings import whole_number
from rsjax.theory.checks import chance, one

_NODES = 48
_CELLS = 12  # for each factor of e in volume
_MOST_CELLS = 6000


def ihr_improvement_chance(dim: int, radius: Any) -> Any:
    """The chance that a candidate drawn from `radius` improves. It vanishes with the radius."""
    radius = chance(radius, "radius")
    return _chance_within(whole_number(dim, "dim", 1), radius, radius)[()]


def ihr_mean_evaluations(dim: int, target: float, start: float | None = None) -> float:
    """The mean evaluations until f <= `target`, the first point's included, to about 0.1%.

    The first point is uniform, or lies at the radius `start`. Zabinsky, Smith, McDonald, Romeijn
    and Kaufman (1993) bound this by O(dim^(5/2)); the renewal equation solved here is our own.
    """
    dim, target = whole_number(dim, "dim", 1), one(chance(target, "target"), "target")
    top = 1.0 if start is None else one(chance(start, "start"), "start")
    if top <= target:
        return 1.0
    cells = 200 + math.ceil(_CELLS * dim * math.log(top / target))
    if cells > _MOST_CELLS:
        raise ValueError(
            f"dim * ln(1/target) can be at most {(_MOST_CELLS - 200) // _CELLS};"
            f" got {dim * math.log(top / target):.0f}."
        )
    radii = np.geomspace(target, top, cells + 1)
    further = np.zeros(cells + 1)  # the mean evaluations still to come, from just above each radius
    for at, radius in enumerate(radii):
        below = _chance_within(dim, radii[: at + 1], radius)
        halves = np.diff(below) / 2  # Each cell's chance is split between its two ends.
        known = halves @ (further[:at] + further[1 : at + 1])
        further[at] = (1 + known) / (below[-1] - halves[-1:].sum())
    if start is not None:
        return float(1 + further[-1])
    return float(1 + np.diff(radii**dim) @ (further[1:] + further[:-1]) / 2)


def _chance_within(dim: int, inner: Any, radius: Any) -> Any:
    """The chance that a candidate drawn from `radius` lies within `inner <= radius`."""
    if dim == 1:
        return np.asarray(inner)
    # With h = inner * sin(angle), the integrand is smooth up to the end of its range.
    angles, weights = _angles(dim)
    inner, ratio = np.asarray(inner)[..., None], np.asarray(inner / radius)[..., None]
    cos2 = np.cos(angles) ** 2
    chords = (1 - inner**2 + inner**2 * cos2) * (1 - ratio**2 + ratio**2 * cos2)
    return (inner * ratio ** (dim - 1) * cos2 / np.sqrt(chords)) @ weights


@functools.lru_cache(8)
def _angles(dim: int) -> tuple[Any, Any]:
    """Quadrature for the density sin^(dim - 2), which crowds toward a right angle."""
    nodes, weights = np.polynomial.legendre.leggauss(_NODES)
    angles = np.pi / 2 - min(np.pi / 2, 8 / dim**0.5) * (nodes + 1) / 2
    weights = weights * np.sin(angles) ** (dim - 2)
    return angles, weights / weights.sum()
