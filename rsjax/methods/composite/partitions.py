"""Nested partitions."""

import math
from typing import NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import Array

from rsjax.operators.ranking import best_index
from rsjax.protocols import VECTORS, Context, Method, Proposal, Scores, Task
from rsjax.randomness import Stream
from rsjax.spaces.domain import Domain

_MOST_PARTS = 1024


class Region(NamedTuple):
    splits: Array  # (dim,): how often each coordinate has been split
    cell: Array  # (dim,): the index of one of the smallest regions inside
    leader: Array  # the smallest region that holds the best point so far
    score: Scores


class Noise(NamedTuple):
    positions: Array  # (batch, dim): within a region
    coordinates: Array  # (sample_size, dim): the largest is where a sample of the rest branches
    depths: Array  # (sample_size,): at which split of that coordinate
    siblings: Array  # (sample_size,): and into which other part


class NestedPartitions(Method):
    """Narrows a box around the best samples, but keeps sampling outside it and can back out.

    Each step splits the current region into equal parts along its next coordinate, and samples
    every part and the rest of the space. If the best point lies in a part, that part becomes the
    region. If it lies in the rest, the search backs up. The best point so far counts as a sample,
    unless the objective is noisy. The rest is sampled at all scales: each point goes to a sibling
    of a random ancestor, and every second one differs from the best point in that split's
    coordinate alone. The smallest regions span about 1e-6 of a width, or 1e-9 in float64.

    Args:
        parts: Into how many parts a region is split.
        sample_size: The points drawn from each part, and from the rest.
        backtrack: Where to back up to: "parent" or "root".

    After Shi and Olafsson (2000).
    """

    kinds = VECTORS - {"unbounded"}
    parts: int = 2
    sample_size: int = 10
    backtrack: str = "parent"

    def check(self) -> None:
        self.check_count("parts", 2)
        if self.parts > _MOST_PARTS:
            raise ValueError(f"NestedPartitions needs parts <= {_MOST_PARTS}; got {self.parts}.")
        self.check_count("sample_size")
        self.check_option("backtrack", ("parent", "root"))

    def prepare(self, task: Task) -> Method:
        return self.evolve(_forgets=task.noisy)

    @property
    def batch_size(self) -> int:
        return (self.parts + 1) * self.sample_size

    def draw(self, rng: Stream, domain: Domain) -> Noise:
        return Noise(
            rng.uniform((self.batch_size, domain.dim)),
            rng.uniform((self.sample_size, domain.dim)),
            rng.uniform(self.sample_size),
            1 + rng.integers(self.parts - 1, self.sample_size),
        )

    def start(self, points: Array, ctx: Context) -> tuple[Proposal, Region]:
        zeros = jnp.zeros(ctx.domain.dim, np.int32)
        return Proposal(points), Region(zeros, zeros, zeros, ctx.worst)

    def update(self, state: Region, points: Array, scores: Scores, ctx: Context) -> Region:
        domain, splits, sizes = ctx.domain, state.splits, self._sizes(ctx.domain)
        best = best_index(scores, ctx.rule)
        improved = ctx.rule.better(scores.take(best), state.score) | vars(self)["_forgets"]
        cell = ((points[best] - domain.origin) / domain.unit * sizes[0]).astype(np.int32)
        leader = jnp.where(improved, jnp.clip(cell, 0, sizes[0] - 1), state.leader)
        score = scores.take(best).where(improved, state.score)
        inside = jnp.all(leader // sizes[splits] == state.cell // sizes[splits])
        last = domain.dim - 1 - jnp.argmax(splits[::-1])
        back = (splits - (jnp.arange(domain.dim) == last)) * (self.backtrack == "parent")
        splits = jnp.where(inside, splits + self._next(splits, domain), back) * score.valid
        return Region(splits, jnp.where(inside, leader, state.cell), leader, score)

    def generate(self, state: Region, noise: Noise, ctx: Context) -> tuple[Proposal, Region]:
        domain, splits, sizes = ctx.domain, state.splits, self._sizes(ctx.domain)
        index, cut = jnp.arange(domain.dim), self._next(splits, domain)
        part = np.repeat(np.arange(self.parts, dtype=np.int32), self.sample_size)[:, None]
        size = jnp.broadcast_to(sizes[splits + cut], (len(part), domain.dim))
        corner = state.cell - state.cell % sizes[splits] + cut * part * size

        along = jnp.argmax(noise.coordinates * (splits > 0), axis=1)[:, None]
        depth = (noise.depths[:, None] * splits[along]).astype(np.int32)
        rest_size = sizes[jnp.minimum(splits, depth + (index <= along))]
        cells = state.cell // rest_size
        sibling = cells - cells % self.parts + (cells + noise.siblings[:, None]) % self.parts
        rest_corner = jnp.where(index == along, sibling, cells) * rest_size
        borrowed = (index != along) & (np.arange(self.sample_size) % 2 == 1)[:, None]
        rest_corner = jnp.where(borrowed, state.leader, rest_corner)
        rest_size = jnp.where(borrowed, 1, rest_size)

        corner, size = jnp.concatenate([corner, rest_corner]), jnp.concatenate([size, rest_size])
        shares = (corner + noise.positions * size) / sizes[0].astype(domain.dtype)
        # The root has no rest, and a smallest region is its own only part.
        active = jnp.append(cut.any() | (part[:, 0] == 0), jnp.full(self.sample_size, splits.any()))
        return Proposal(domain.project(domain.origin + shares * domain.width), active), state

    def _sizes(self, domain: Domain) -> Array:
        """The smallest regions along one coordinate of a region, by the number of its splits."""
        levels = int((20 if domain.dtype == np.float32 else 30) / math.log2(self.parts))
        return jnp.asarray(self.parts ** np.arange(levels, -1, -1), np.int32)

    def _next(self, splits: Array, domain: Domain) -> Array:
        """A mask of the coordinate to split next; empty in a smallest region."""
        sizes = self._sizes(domain)
        coarse = jnp.where(domain.discrete, sizes[::-1][splits] < domain.width, domain.width > 0)
        can = coarse & (splits < len(sizes) - 1)
        return can & (jnp.arange(domain.dim) == jnp.argmin(jnp.where(can, splits, len(sizes))))
