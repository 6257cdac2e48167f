"""CMA-ES with a population that a restart can resize."""

from __future__ import annotations

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from rsjax.methods.model.cmaes import CMAES, is_settled, next_model
from rsjax.operators.adaptation import Ellipsoid, Rates
from rsjax.operators.branching import when
from rsjax.operators.ranking import ranks_among, rows
from rsjax.operators.stagnation import Watch
from rsjax.operators.supply import drawn
from rsjax.protocols import Context, Method, Proposal, Scores, Task
from rsjax.randomness import Stream
from rsjax.spaces.domain import Domain

_MOST_BLOCKS = 128
_LEAST_GENERATIONS = 100  # that the horizon must leave to the largest population


class Gathering(NamedTuple):
    model: Ellipsoid
    watch: Watch
    blocks: Array  # batches in a generation
    filled: Array  # of them so far
    scores: Scores  # (most blocks, batch)
    key: Array  # of this generation's normals


class GrowingCMAES(Method):
    """Gathers each generation over several batches, since shapes are fixed.

    Only the scores are kept. The normals are drawn again when the generation is complete, so a
    small population does not pay for the largest.
    """

    kinds = CMAES.kinds
    base: CMAES
    most_blocks: int

    @staticmethod
    def of(base: CMAES, task: Task) -> GrowingCMAES:
        base = base.prepare(task)
        affordable = max(task.horizon // (_LEAST_GENERATIONS * base.batch_size), 1)
        return GrowingCMAES(base, min(1 << (affordable.bit_length() - 1), _MOST_BLOCKS))

    @property
    def name(self) -> str:
        return self.base.name

    @property
    def batch_size(self) -> int:
        return self.base.batch_size

    def draw(self, rng: Stream, domain: Domain) -> Stream:
        return rng.spawn()

    def start(self, points: Array, ctx: Context) -> tuple[Proposal, Gathering]:
        model = Ellipsoid.around(points[0], self.base.step, ctx, self.base.diagonal)
        zero, scores = jnp.zeros((), np.int32), ctx.unscored(self.most_blocks, len(points))
        state = Gathering(model, Watch.blank(ctx), zero + 1, zero, scores, jnp.zeros(2, np.uint32))
        return Proposal(points), state

    def resized(self, state: Gathering, blocks: Array, narrowing: Array) -> Gathering:
        """A state fresh from `start`, with another population and a shorter first step."""
        model = state.model._replace(deviation=state.model.deviation * narrowing)
        return state._replace(model=model, blocks=blocks)

    def update(self, state: Gathering, points: Array, scores: Scores, ctx: Context) -> Gathering:
        row = jnp.arange(self.most_blocks)[:, None]
        state = state._replace(
            scores=scores.where(row == state.filled, state.scores), filled=state.filled + 1
        )

        def conclude(state: Gathering) -> Gathering:
            seen = state.scores.or_worst(row < state.filled)
            everyone = jax.tree.map(jnp.ravel, seen)
            adapted = self._adapted(state, seen, everyone, ctx)
            return state._replace(
                model=next_model(state.model, adapted, points, scores, ctx),
                watch=state.watch.observe(everyone, ctx),
                filled=0 * state.filled,
            )

        return when((state.filled >= state.blocks) | (ctx.step == 1), conclude, state)

    def _adapted(self, state: Gathering, seen: Scores, everyone: Scores, ctx: Context) -> Ellipsoid:
        size, base, domain = self.batch_size, self.base, ctx.domain
        table = [
            Rates.of(size * blocks, domain.dim, base.diagonal, base.active)
            for blocks in range(1, self.most_blocks + 1)
        ]
        rates = Rates(*rows(jnp.asarray(table, domain.dtype), state.blocks - 1))

        def add(block: Array, totals: Any) -> Any:
            scores = jax.tree.map(lambda field: rows(field, block), seen)
            places = ranks_among(scores, everyone, block * size, ctx.rule)
            normals = self._normals(state.key, block, domain)
            return jax.tree.map(jnp.add, totals, rates.moments(normals, places, base.diagonal))

        shapes = domain.dim, (domain.dim,) * (1 if base.diagonal else 2)
        zeros = tuple(jnp.zeros(shape, domain.dtype) for shape in shapes)
        shift, squares = lax.fori_loop(0 * state.filled, state.filled, add, zeros)
        return state.model.adapt(shift, squares, rates, domain)

    def generate(self, state: Gathering, noise: Stream, ctx: Context) -> tuple[Proposal, Gathering]:
        key = jnp.where(state.filled == 0, noise.position[0], state.key)
        normals = self._normals(key, state.filled, ctx.domain)
        return Proposal(state.model.sample(normals, ctx.domain)), state._replace(key=key)

    def settled(self, state: Gathering, ctx: Context) -> Array:
        return is_settled(state.model, state.watch, state.blocks * self.batch_size, ctx)

    def _normals(self, key: Array, block: Array, domain: Domain) -> Array:
        rng = Stream(key, block, np.zeros(2, np.uint32), domain.dtype)
        return drawn(lambda rng: self.base.draw(rng, domain), rng)
