"""Quadratic functions of bits."""

from __future__ import annotations

from typing import Any

import numpy as np
from jax import Array

from rsjax.operators.kernels import get
from rsjax.operators.neighbourhoods import Flips, MoveCosts
from rsjax.problems.exact import (
    MOST_IN_MATRIX,
    Combinatorial,
    cost_type,
    magnitude,
    numbers,
    require_size,
    square,
)
from rsjax.settings import whole_number
from rsjax.spaces.discrete import Binary


class FieldCosts(MoveCosts):
    """The memory is what setting each bit adds."""

    neighbourhood = Flips()
    own: Any
    couplings: Any  # symmetric, with a zero diagonal

    def remember(self, x: Array) -> Array:
        return self.own + (self.couplings * x[None]).sum(axis=1, dtype=self.own.dtype)

    def change(self, x: Array, memory: Array, *move: Any) -> Array:
        return (2 * move[1] - 1) * get(memory, move[0])

    def update(self, x: Array, memory: Array, *move: Any) -> Array:
        return memory + (2 * move[1] - 1) * get(self.couplings, move[0])


class QUBO(Combinatorial):
    """The bits x that make x @ matrix @ x least. A sparse matrix is made dense."""

    def __init__(self, matrix: Any, *, name: str = "QUBO", optimum: float | None = None) -> None:
        matrix = numbers(square(matrix, "matrix"), "matrix")
        self.matrix = matrix = matrix.astype(cost_type(magnitude(matrix), matrix))
        self.fractional = matrix.dtype.kind == "f"
        couplings = matrix + matrix.T
        np.fill_diagonal(couplings, 0)
        costs = FieldCosts(np.diag(matrix).copy(), couplings)
        super().__init__(name, Binary(len(matrix)), costs, matrix.dtype == np.int64, optimum)

    @classmethod
    def random(cls, n: int, *, density: float = 0.5, seed: int = 0) -> QUBO:
        """An upper triangle, of which a share `density` is uniform from -100 to 100."""
        rng = np.random.default_rng(seed)
        present = _upper_triangle(n, density, rng)
        return cls(present * rng.integers(-100, 101, present.shape), name=f"QUBO {n} seed {seed}")

    def value(self, x: Any, xp: Any) -> Any:
        return (self.matrix * x[:, None] * x[None]).sum()


class MaxCut(QUBO):
    """Split a graph so that the edges between the sides weigh most. The value is minus that weight.

    Args:
        weights: A symmetric matrix, or one triangle of it. The diagonal is ignored.
    """

    def __init__(self, weights: Any, *, name: str = "MaxCut", optimum: float | None = None) -> None:
        weights = numbers(square(weights, "weights"), "weights")
        upper, lower = np.triu(weights, 1), np.triu(weights.T, 1)
        if upper.any() and lower.any() and not np.allclose(upper, lower, rtol=1e-12, atol=0):
            raise ValueError("MaxCut needs symmetric weights, or one triangle of them.")
        edges = upper if upper.any() else lower
        cost_type(4 * magnitude(edges), edges)  # Refuses weights whose sums would wrap.
        self.weights = edges + edges.T
        matrix = self.weights - np.diag(self.weights.sum(axis=1))
        super().__init__(matrix, name=name, optimum=optimum)

    @classmethod
    def random(cls, n: int, *, density: float = 0.5, seed: int = 0) -> MaxCut:
        """A graph that has each edge, of weight 1, with chance `density`."""
        edges = _upper_triangle(n, density, np.random.default_rng(seed))
        return cls(edges, name=f"MaxCut {n} seed {seed}")


def _upper_triangle(n: int, density: float, rng: np.random.Generator) -> np.ndarray:
    n = whole_number(n, "n", 1)
    require_size(n, MOST_IN_MATRIX, "bits")
    if not 0 <= density <= 1:
        raise ValueError(f"density must lie in [0, 1]; got {density!r}.")
    return np.triu(rng.random((n, n)) < density)
