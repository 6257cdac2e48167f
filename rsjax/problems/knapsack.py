"""The 0-1 knapsack problem."""

from __future__ import annotations

from typing import Any

import jax.numpy as jnp
import numpy as np
from jax import Array

from rsjax.operators.kernels import get
from rsjax.operators.neighbourhoods import Flips, MoveCosts
from rsjax.problems.exact import Combinatorial, cost_type, magnitude, numbers, require_size
from rsjax.settings import whole_number
from rsjax.spaces.discrete import Binary

MOST_ITEMS = 1_000_000


class PackingCosts(MoveCosts):
    """A packing that fits costs minus its value, and any other its excess weight."""

    neighbourhood = Flips()
    items: Any  # (n, 2): value and weight
    capacity: Any
    greedy: Any

    def remember(self, x: Array) -> Array:
        return (self.items * x[:, None]).sum(axis=0, dtype=self.items.dtype)

    def change(self, x: Array, memory: Array, *move: Any) -> Array:
        def cost(totals: Array) -> Array:
            return jnp.where(totals[1] > self.capacity, totals[1] - self.capacity, -totals[0])

        return cost(self.update(x, memory, *move)) - cost(memory)

    def update(self, x: Array, memory: Array, *move: Any) -> Array:
        return memory + (2 * move[1] - 1) * get(self.items, move[0])

    def guess(self) -> Any:
        return self.greedy


class Knapsack(Combinatorial):
    """Pack the most valuable items that fit. The value is minus theirs; weight is a constraint."""

    def __init__(
        self,
        values: Any,
        weights: Any,
        capacity: float,
        *,
        name: str = "Knapsack",
        optimum: float | None = None,
    ) -> None:
        values, weights = numbers(values, "values"), numbers(weights, "weights")
        room = numbers(capacity, "capacity")
        if values.ndim != 1 or values.shape != weights.shape or room.ndim:
            raise ValueError(
                "Knapsack needs a value and a weight for each item, and one capacity; got shapes"
                f" {values.shape}, {weights.shape} and {room.shape}."
            )
        require_size(len(values), MOST_ITEMS, "items")
        if min(values.min(), weights.min(), room) < 0:
            raise ValueError("Knapsack needs values, weights and a capacity of at least 0.")
        arrays = values, weights, room
        dtype = cost_type(sum(map(magnitude, arrays)), *arrays)
        self.values, self.weights, self.capacity = (array.astype(dtype) for array in arrays)
        items = np.stack([self.values, self.weights], axis=1)
        costs = PackingCosts(items, self.capacity, self._greedy())
        # In float32, a packing that is a little too heavy could pass.
        super().__init__(
            name, Binary(len(values)), costs, dtype != np.int32, optimum, (self.excess,)
        )

    @classmethod
    def random(cls, n: int, *, share: float = 0.5, seed: int = 0) -> Knapsack:
        """Values and weights uniform from 1 to 1,000, and room for `share` of all the weight."""
        n = whole_number(n, "n", 1, "Knapsack.random")
        require_size(n, MOST_ITEMS, "items")
        if not 0 <= share <= 1:
            raise ValueError(f"Knapsack.random needs a share in [0, 1]; got {share!r}.")
        values, weights = np.random.default_rng(seed).integers(1, 1001, (2, n))
        return cls(values, weights, int(share * weights.sum()), name=f"Knapsack {n} seed {seed}")

    def value(self, x: Any, xp: Any) -> Any:
        return -(self.values * x).sum()

    def excess(self, x: Any) -> Any:
        """A packing's weight less the capacity."""
        return (self.weights * self.checked(x)[0]).sum() - self.capacity

    def _greedy(self) -> np.ndarray:
        packed, room = np.zeros(len(self.values), np.int32), self.capacity.item()
        for item in np.argsort(np.arctan2(self.weights, self.values), kind="stable"):
            if self.weights[item] <= room:
                packed[item], room = 1, room - self.weights[item]
        return packed
