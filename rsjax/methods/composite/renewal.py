"""What `Restarts` learns from one run for the next: where to start, how large, and when to stop."""

from __future__ import annotations

from typing import Any, NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from rsjax.methods.composite.parts import Attempt
from rsjax.operators.folding import folded_step
from rsjax.protocols import Context, Scores

_FIRST_HOP, _SHORTEST_HOP, _LONGEST_HOP = 0.08, 1e-3, 0.3  # deviations, in widths
_LONGER, _SHORTER = 1.2, 0.9  # so that about a third of the hops fall back
_RUNS_BETWEEN_ADOPTIONS = 3
_SAME_PLACE = 1e-3  # in widths


class Hops(NamedTuple):
    """Starts near the best point, just far enough that most leave its basin."""

    length: Array
    origin: Array  # of the current run's hop
    reach: Array  # its squared distance in widths; 0 if this run is no hop
    record: Scores  # of all runs
    wait: Array  # runs until another part's best point may be adopted

    @staticmethod
    def blank(point: Array, ctx: Context) -> Hops:
        zero = jnp.zeros((), point.dtype)
        return Hops(zero + _FIRST_HOP, point, zero, ctx.worst, jnp.zeros((), np.int32))

    def next(
        self,
        ended: Attempt,
        anywhere: Array,
        hopping: Array,
        jitter: Array,
        normals: Array,
        ctx: Context,
    ) -> tuple[Hops, Array]:
        """The next start. A best point that another part found is first taken as it is."""
        domain, best = ctx.domain, ctx.best_point

        def squared(offset: Array) -> Array:
            return jnp.sum((offset / domain.unit) ** 2)

        fell_back = squared(ended.point - self.origin) < 0.5 * self.reach
        factor = jnp.where(self.reach > 0, jnp.where(fell_back, _LONGER, _SHORTER), 1)
        length = jnp.clip(self.length * factor, _SHORTEST_HOP, _LONGEST_HOP)
        steps = length * 4 ** (jitter - 0.3) * domain.width * normals
        near = domain.project(folded_step(domain, best, steps))
        record = ended.best.where(ctx.rule.better(ended.best, self.record), self.record)
        adopt = ctx.rule.better(ctx.best, record) & (self.wait <= 0)
        reach = jnp.where(hopping & ~adopt, squared(near - best), 0)
        wait = jnp.where(adopt, _RUNS_BETWEEN_ADOPTIONS, self.wait) - 1
        start = jnp.where(adopt, best, jnp.where(hopping, near, anywhere))
        return Hops(length, best, reach, record, jnp.maximum(wait, 0)), start


class Regimes(NamedTuple):
    """A population that doubles, and with BIPOP alternates with small ones."""

    blocks: Array  # batches a generation, in the latest large run
    small: Array  # whether the current run is a small one
    lead: Array  # evaluations of the large runs, less those of the small

    @staticmethod
    def blank(dtype: Any) -> Regimes:
        return Regimes(jnp.ones((), np.int32), jnp.array(False), jnp.zeros((), dtype))

    def next(
        self, spent: Array, uniforms: Array, most: int, alternate: bool
    ) -> tuple[Regimes, Array, Array]:
        """Also the next run's batches a generation, and the factor on its first step."""
        lead = self.lead + jnp.where(self.small, -spent, spent)
        small = (lead > 0) & alternate
        large = jnp.minimum(jnp.where(small, self.blocks, 2 * self.blocks), most)
        few = (jnp.maximum(large / 2, 1) ** (uniforms[0] ** 2)).astype(np.int32)
        blocks = jnp.where(small, few, large)
        return Regimes(large, small, lead), blocks, jnp.where(small, 0.01 ** uniforms[1], 1)


class Consensus(NamedTuple):
    """How many runs have ended at the chain's best point.

    An equal value elsewhere does not count: on a plateau, that says nothing about a hole in it.
    """

    point: Array
    runs: Array

    def next(self, ended: Attempt, ctx: Context) -> Consensus:
        domain = ctx.domain

        def at_best(point: Array) -> Array:
            apart = jnp.abs(domain.snap(point) - domain.snap(ctx.best_point))
            return jnp.all(apart <= jnp.where(domain.discrete, 0, _SAME_PLACE * domain.width))

        still = at_best(self.point)
        runs = jnp.where(still, self.runs, 0) + (ended.best.valid & at_best(ended.point))
        return Consensus(jnp.where(still, self.point, ctx.best_point), runs)


def luby(index: Array) -> Array:
    """Term `index` of 1, 1, 2, 1, 1, 2, 4, ..., counted from 1."""

    def top_bit(number: Array) -> Array:
        return 1 << (31 - lax.clz(number))

    last = lax.while_loop(lambda i: (i & (i + 1)) != 0, lambda i: i - top_bit(i) + 1, index)
    return top_bit(last)
