"""The quadratic assignment problem, and QAPLIB's files (Burkard, Karisch and Rendl 1997)."""

from __future__ import annotations

from typing import Any

import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from rsjax.operators.kernels import get
from rsjax.operators.neighbourhoods import MoveCosts, Swaps
from rsjax.problems.exact import Combinatorial, cost_type, magnitude, numbers, require_size, square
from rsjax.problems.text import PathLike, Text
from rsjax.settings import whole_number
from rsjax.spaces.discrete import Permutation

MOST_FACILITIES = 1000


class SwapCosts(MoveCosts):
    """The memory is what each facility would cost at each location, if no other moved."""

    neighbourhood = Swaps()
    flows: Any  # (2, n, n): the matrix and its transpose
    distances: Any
    flow_ties: Any  # what the memory misses of the two that swap is a product of their ties
    distance_ties: Any

    def remember(self, x: Array) -> Array:
        placed = self.distances[:, x]
        return jnp.einsum("ski,skl->il", self.flows, placed, precision=lax.Precision.HIGHEST)

    def change(self, x: Array, memory: Array, *move: Any) -> Array:
        i, j = move
        here, there = get(x, i), get(x, j)
        moved = get(memory, i, there) - get(memory, i, here)
        moved += get(memory, j, here) - get(memory, j, there)
        return moved + get(self.flow_ties, i, j) * get(self.distance_ties, here, there)

    def update(self, x: Array, memory: Array, *move: Any) -> Array:
        i, j = move
        for side in range(2):
            flow = get(self.flows, side, i) - get(self.flows, side, j)
            way = get(self.distances, side, get(x, j)) - get(self.distances, side, get(x, i))
            memory += flow[:, None] * way[None]
        return memory


class QAP(Combinatorial):
    """Put each facility i at a location p[i] of its own.

    The value is the sum of flows[i, j] * distances[p[i], p[j]].
    The matrices may be asymmetric and have diagonals.
    """

    def __init__(
        self, flows: Any, distances: Any, *, name: str = "QAP", optimum: float | None = None
    ) -> None:
        a, b = square(flows, "flows"), square(distances, "distances")
        if a.shape != b.shape:
            raise ValueError(f"QAP needs matrices of one size; got {a.shape} and {b.shape}.")
        require_size(len(a), MOST_FACILITIES, "facilities")
        a, b = numbers(a, "flows"), numbers(b, "distances")
        sizes = [np.sort(np.abs(matrix), axis=None).astype(float) for matrix in (a, b)]
        dtype = cost_type(max(magnitude(sizes[0] * sizes[1]), sizes[0][-1], sizes[1][-1]), a, b)
        self.flows, self.distances = a, b = a.astype(dtype), b.astype(dtype)
        self.fractional = dtype.kind == "f"
        costs = SwapCosts(np.stack([a, a.T]), np.stack([b, b.T]), _ties(a), _ties(b))
        super().__init__(name, Permutation(len(a)), costs, dtype == np.int64, optimum)

    @classmethod
    def read(cls, path: PathLike, **options: Any) -> QAP:
        """A QAPLIB file: the size, then both matrices."""
        text = Text(path)
        size, *rest = next(text, "nothing").split(maxsplit=1)
        n = text.whole(size, "the size", 1, MOST_FACILITIES)
        entries = text.numbers(2 * n * n, "the pair of matrices", "".join(rest))
        if next(text, "EOF").upper() != "EOF":
            text.fail(f"the two {n} by {n} matrices are followed by more.")
        options.setdefault("name", text.path.stem)
        return cls(*entries.reshape(2, n, n), **options)

    @classmethod
    def random(cls, n: int, *, seed: int = 0) -> QAP:
        """Symmetric flows and distances, uniform from 0 to 99."""
        n = whole_number(n, "n", 1, "QAP.random")
        require_size(n, MOST_FACILITIES, "facilities")
        a, b = np.triu(np.random.default_rng(seed).integers(100, size=(2, n, n)), 1)
        return cls(a + a.T, b + b.T, name=f"QAP {n} seed {seed}")

    def read_solution(self, path: PathLike) -> np.ndarray:
        """The assignment in a QAPLIB solution file, as a point.

        Some of these files count from 0, and some list the inverse. The stated cost tells which.
        """
        text, n = Text(path), self.space.n
        size, stated, *listed = text.numbers(n + 2, "the solution", commas=True)
        point = np.array(listed) - min(listed)
        if size != n or not np.array_equal(np.sort(point), np.arange(n)):
            text.fail(f"this is not an assignment of {n} facilities.")
        for candidate in point.astype(int), np.argsort(point):
            if abs(self(candidate) - stated) <= 1e-12 * abs(stated):
                return candidate
        text.fail(f"the stated cost is {stated}, but the assignment costs {self(point)}.")

    def value(self, x: Any, xp: Any) -> Any:
        return (self.flows * xp.asarray(self.distances)[x][:, x]).sum()


def _ties(matrix: np.ndarray) -> np.ndarray:
    own = np.diag(matrix)
    return own[:, None] + own - matrix - matrix.T
