"""Cutting a run's grid of problems and chains into equal tiles, and joining their records.

A tile is a run of its own. Its lanes keep their places in the grid, and so their random streams.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import jax
import numpy as np

from rsjax.engine.history import Trail, slot_of
from rsjax.engine.plan import Plan
from rsjax.engine.summary import Record


class Tiling(NamedTuple):
    """Tiles are numbered row by row. Those at the far edges are filled with idle lanes."""

    grid: tuple[int, int]  # problems, and chains for each
    tile: tuple[int, int]

    @staticmethod
    def within(grid: tuple[int, int], most_lanes: int, devices: int) -> Tiling:
        """Tiles of at most `most_lanes`, which keep all devices equally busy."""
        blocks = math.ceil(math.prod(grid) / (most_lanes * devices))
        while True:
            count = blocks * devices
            low = [n for n in range(1, math.isqrt(count) + 1) if count % n == 0]
            cuts = [(count // n, n) for n in low] + [(n, count // n) for n in reversed(low)]
            tile = min((_divided(grid, cut) for cut in cuts), key=math.prod)
            if math.prod(tile) <= most_lanes:
                return Tiling(grid, tile)
            blocks += 1 + blocks // 32

    @property
    def counts(self) -> tuple[int, int]:
        return _divided(self.grid, self.tile)

    @property
    def total(self) -> int:
        return math.prod(self.counts)

    def plan(self, whole: Plan) -> Plan:
        """The plan that every tile follows."""
        if self.tile == self.grid:
            return whole
        rows, chains = self.tile
        return whole.evolve(rows=rows, chains=chains, grid=np.array(self.grid, np.uint32))

    def corner(self, index: int) -> np.ndarray:
        """The place of a tile's first lane. Past the last tile, all lanes are idle."""
        return (np.array(divmod(index, self.counts[1])) * self.tile).astype(np.uint32)

    def rows_of(self, index: int, batch: Any) -> Any:
        """A tile's share of arrays that have a row for each problem."""
        if self.counts[0] == 1:
            return batch
        rows = np.minimum(self.corner(index)[0] + np.arange(self.tile[0]), self.grid[0] - 1)
        return jax.tree.map(lambda x: x[rows], batch)

    def join(self, records: Sequence[Record]) -> Record:
        """The record that the whole grid would have made as one tile."""
        if self.total == 1:
            return records[0]

        def lanes(*parts: np.ndarray) -> np.ndarray:
            rest, (rows, chains) = parts[0].shape[1:], self.grid
            tiles = np.stack(parts).reshape(*self.counts, *self.tile, *rest).swapaxes(1, 2)
            padded = tiles.reshape(*np.multiply(self.counts, self.tile), *rest)
            return padded[:rows, :chains].reshape(rows * chains, *rest)

        joined = jax.tree.map(lanes, *map(_lanes_first, records))
        if isinstance(joined.trail, Trail):
            joined = joined._replace(trail=jax.tree.map(np.transpose, joined.trail))
        return joined._replace(step=max(record.step for record in records))


def _divided(sizes: tuple[int, int], parts: tuple[int, int]) -> tuple[int, int]:
    return -(-sizes[0] // parts[0]), -(-sizes[1] // parts[1])


def _lanes_first(record: Record) -> Record:
    """Only arrays that lead with lanes. A trail holds its last sample, as other tiles go on."""
    if isinstance(record.trail, Trail):
        last = slot_of(max(int(record.step), 1) - 1, np)
        slots = np.minimum(np.arange(len(record.trail.value)), last)
        record = record._replace(trail=jax.tree.map(lambda x: x[slots].T, record.trail))
    return record._replace(step=None)
