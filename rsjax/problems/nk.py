"""NK landscapes."""

from __future__ import annotations

from typing import Any

import jax.numpy as jnp
import numpy as np
from jax import Array

from rsjax.operators.kernels import get
from rsjax.operators.neighbourhoods import Flips, MoveCosts
from rsjax.problems.exact import Combinatorial, numbers, require_size
from rsjax.settings import whole_number
from rsjax.spaces.discrete import Binary

MOST_BITS, MOST_ENTRIES = 10_000, 2**26


class TableCosts(MoveCosts):
    """The memory is the entry that each table is read at."""

    neighbourhood = Flips()
    tables: Any
    links: Any
    readers: Any  # (n, most): the tables that read each bit
    masks: Any  # that bit's place in their entries; 0 pads a row

    def remember(self, x: Array) -> Array:
        return _entries(x, self.links)

    def change(self, x: Array, memory: Array, *move: Any) -> Array:
        readers = get(self.readers, move[0])
        old = get(memory, readers)
        new = old ^ get(self.masks, move[0])
        return jnp.sum(get(self.tables, readers, new) - get(self.tables, readers, old)) / len(x)

    def update(self, x: Array, memory: Array, *move: Any) -> Array:
        return memory ^ _packed((self.links == move[0]).astype(np.int32))


class NK(Combinatorial):
    """The mean of N tables, each read at K + 1 of the N bits. The larger K, the more rugged.

    After Kauffman (1993), but minimised.

    Args:
        tables: Shape (N, 2 ** (K + 1)).
        links: Shape (N, K + 1): the distinct bits that index each table, lowest digit first.
    """

    def __init__(
        self, tables: Any, links: Any, *, name: str = "NK", optimum: float | None = None
    ) -> None:
        tables, links = numbers(tables, "tables").astype(np.float64), numbers(links, "links")
        if links.ndim != 2 or tables.shape != (len(links), 2 ** links.shape[1]):
            raise ValueError(
                "NK needs tables of shape (N, 2 ** (K + 1)) and links of shape (N, K + 1);"
                f" got {tables.shape} and {links.shape}."
            )
        n, width = links.shape
        require_size(n, MOST_BITS, "bits")
        if not (np.isin(links, range(n)).all() and np.diff(np.sort(links)).all()):
            raise ValueError(f"NK needs distinct bits from 0 to {n - 1} in each row of links.")
        self.tables, self.links = tables, links.astype(np.int32)
        order = np.argsort(self.links, axis=None, kind="stable")
        bits = self.links.ravel()[order]
        slots = np.arange(len(bits)) - np.searchsorted(bits, bits)
        readers, masks = np.zeros((2, n, slots.max() + 1), np.int32)
        readers[bits, slots], masks[bits, slots] = order // width, 1 << order % width
        costs = TableCosts(self.tables, self.links, readers, masks)
        super().__init__(name, Binary(n), costs, False, optimum)

    @classmethod
    def random(cls, n: int, k: int = 2, *, adjacent: bool = False, seed: int = 0) -> NK:
        """Uniform tables. Table i reads bit i and `k` others: the next ones, or random ones."""
        k = whole_number(k, "k", 0, "NK.random")
        n = whole_number(n, "n", k + 1, "NK.random")
        require_size(n, MOST_BITS, "bits")
        require_size(n << min(k + 1, 64), MOST_ENTRIES, "table entries")
        rng = np.random.default_rng(seed)
        gaps = [np.arange(k) if adjacent else rng.choice(n - 1, k, replace=False) for _ in range(n)]
        links = (np.arange(n)[:, None] + np.pad(np.array(gaps) + 1, ((0, 0), (1, 0)))) % n
        return cls(rng.random((n, 2 ** (k + 1))), links, name=f"NK {n} {k} seed {seed}")

    def value(self, x: Any, xp: Any) -> Any:
        return xp.asarray(self.tables)[xp.arange(len(x)), _entries(x, self.links)].mean()


def _entries(x: Any, links: Any) -> Any:
    return _packed(x[links])


def _packed(bits: Any) -> Any:
    return (bits << np.arange(bits.shape[1], dtype=np.int32)[None]).sum(axis=1, dtype=np.int32)
