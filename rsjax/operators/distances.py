"""The structure of a tour problem: distances, and each city's near neighbours."""

from typing import Any

import jax.numpy as jnp
import numpy as np
from jax import Array

from rsjax.operators.kernels import get
from rsjax.settings import Settings

METRICS = ("euclidean", "EUC_2D", "CEIL_2D", "ATT", "GEO")


class Distances(Settings):
    """A closed tour's costs. An open path is closed through one more city, at distance 0."""

    matrix: Any  # None for many cities, whose distances come from `points`
    points: Any
    metric: str
    near: Any  # (cities, neighbours), nearest first
    symmetric: bool
    closed: bool
    rough_tour: Any = None  # for very many cities, where a random one takes long to untangle

    @property
    def cities(self) -> int:
        return len(self.near)

    def guess(self) -> Any:
        return self.rough_tour

    def between(self, a: Array, b: Array) -> Array:
        """The cost of going from a to b."""
        if self.matrix is not None:
            return get(self.matrix, a, b)
        found = measure(get(self.points, a), get(self.points, b), self.metric, jnp)
        return found if self.closed else jnp.where(jnp.maximum(a, b) == self.cities - 1, 0, found)


def measure(a: Any, b: Any, metric: str, xp: Any) -> Any:
    """Distances between float64 points. TSPLIB's metrics give integers, by its own rules."""
    if metric == "GEO":
        q1, q2 = xp.cos(a[..., 1] - b[..., 1]), xp.cos(a[..., 0] - b[..., 0])
        cosine = 0.5 * ((1 + q1) * q2 - (1 - q1) * xp.cos(a[..., 0] + b[..., 0]))
        return (6378.388 * xp.arccos(xp.clip(cosine, -1, 1)) + 1).astype(np.int64)
    square = sum((a[..., axis] - b[..., axis]) ** 2 for axis in range(a.shape[-1]))
    if metric == "ATT":
        # Rounding up by comparison, as XLA would divide by multiplying with an inexact 0.1.
        whole = xp.floor(xp.sqrt(square / 10) + 0.5)
        return (whole + (10 * whole**2 < square)).astype(np.int64)
    length = xp.sqrt(square)
    if metric == "euclidean":
        return length
    return (xp.ceil(length) if metric == "CEIL_2D" else xp.floor(length + 0.5)).astype(np.int64)
