"""Particle swarm optimization."""

import functools
import math
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from rsjax.operators.ranking import best_index, rows
from rsjax.protocols import Context, PopulationMethod, Proposal, Scores, Task
from rsjax.randomness import Stream, halves
from rsjax.spaces.domain import Domain

_KICKS = 0.5  # a particle and step, if every coordinate is discrete


class Swarm(NamedTuple):
    points: Array
    velocities: Array
    bests: Array  # each particle's own best point
    scores: Scores  # of those


class PSO(PopulationMethod):
    """Particle swarm optimization: fast on smooth functions with a few basins.

    With fresh uniforms r and s for every coordinate of every particle,

        v <- inertia * v + cognitive * r * (own best - x) + social * s * (neighbours' best - x)
        x <- x + v

    A coordinate that would leave the space goes halfway to the bound instead. Rounding would
    freeze a discrete one, so now and then it is kicked to another level; that rule is our own.

    Args:
        pop_size: Default: 40.
        inertia: The share of its velocity that a particle keeps. A pair `(last, first)` falls
            linearly over the budget.
        cognitive, social: The pulls. Default: 1.49618 each, or 2.05 with constriction.
        constriction: Drop the inertia, and multiply the whole new velocity by Clerc's factor
            2 / (p - 2 + sqrt(p * p - 4 * p)), where p = cognitive + social must exceed 4.
        neighbourhood: Whose best points a particle sees, beside its own: "global" (all), "ring"
            (two), or "von_neumann" (four, on a torus). Smaller ones explore for longer.
        max_velocity: The longest step in a coordinate, as a share of its width; None for no limit.
            An unbounded coordinate's width grows with its distance from the start.

    Kennedy and Eberhart (1995); Clerc and Kennedy (2002).
    """

    adopts = True
    inertia: float | tuple[float, float] = 0.7298
    cognitive: float | None = None
    social: float | None = None
    constriction: bool = False
    neighbourhood: str = "global"
    max_velocity: float | None = 0.2

    def check(self) -> None:
        super().check()
        self.check_range("inertia", 0, 1)
        for name in ("cognitive", "social"):
            if getattr(self, name) is None:
                self._set(name, 2.05 if self.constriction else 1.49618)
            self.check_number(name, 0)
        self.check_option("neighbourhood", ("global", "ring", "von_neumann"))
        if self.max_velocity is not None:
            self.check_number("max_velocity", 0, above=True)
        pull = sum(self._pulls)
        if self.constriction and isinstance(pull, float) and pull <= 4:
            raise ValueError(f"PSO needs cognitive + social > 4 for constriction; got {pull:g}.")

    @property
    def _pulls(self) -> tuple[Any, Any]:
        return self.cognitive, self.social

    def default_size(self, task: Task) -> int:
        return 40

    def draw(self, rng: Stream, domain: Domain) -> tuple[Array, Array | None]:
        shape = self.batch_size, domain.dim
        pulls = rng.bits(shape)
        if not domain.discrete.any():
            return pulls, None
        chance, length = halves(rng.bits(shape), domain.dtype)
        # Lengths run from one level to the whole range, evenly in their logarithm.
        kicks = jnp.where(chance < _KICKS / domain.dim / 2, -1, 1) * domain.unit**length
        return pulls, jnp.where(domain.discrete & (chance < _KICKS / domain.dim), kicks, 0)

    def start(self, points: Array, ctx: Context) -> tuple[Proposal, Swarm]:
        velocities = 0.5 * (jnp.roll(points, 1, axis=0) - points)
        return Proposal(points), Swarm(points, velocities, points, ctx.unscored(len(points)))

    def update(self, state: Swarm, points: Array, scores: Scores, ctx: Context) -> Swarm:
        kept = ctx.rule.better(state.scores, scores)
        bests = jnp.where(kept[:, None], state.bests, points)
        return Swarm(points, state.velocities, bests, state.scores.where(kept, scores))

    def generate(self, state: Swarm, noise: Any, ctx: Context) -> tuple[Proposal, Swarm]:
        domain, points = ctx.domain, state.points
        cognitive, social = self._pulls
        inertia: Any = self.inertia
        if self.constriction:
            pull = cognitive + social
            inertia = 2 / (pull - 2 + jnp.sqrt(pull * (pull - 4)))
            cognitive, social = inertia * cognitive, inertia * social
        elif isinstance(inertia, tuple):
            inertia = inertia[1] + (inertia[0] - inertia[1]) * ctx.progress
        pulls, kicks = noise
        own, shared = halves(pulls, domain.dtype)
        leaders = rows(state.bests, self._leaders(state.scores, ctx))
        velocities = (
            inertia * state.velocities
            + cognitive * own * (state.bests - points)
            + social * shared * (leaders - points)
        )
        if self.max_velocity is not None:
            limit = self.max_velocity * domain.width
            if "unbounded" in domain.kinds:
                limit = jnp.maximum(limit, self.max_velocity * jnp.abs(points - domain.origin))
            limit = jnp.where(domain.discrete, jnp.maximum(limit, 1), limit)
            velocities = jnp.clip(velocities, -limit, limit)
        moved = domain.repair(points + velocities, points)
        state = state._replace(velocities=moved - points)
        if kicks is not None:
            moved = jnp.where(kicks == 0, moved, domain.reflect(moved + kicks))
        return Proposal(moved), state

    def _leaders(self, scores: Scores, ctx: Context) -> Array:
        """The index of the best particle that each one sees."""
        if self.neighbourhood == "global":
            return best_index(scores, ctx.rule)
        size = self.batch_size
        # Rows of about sqrt(size) wound into a helix make a torus of any size.
        strides = (1,) if self.neighbourhood == "ring" else (1, max(round(math.sqrt(size)), 2))
        index = jnp.arange(size, dtype=np.int32)
        leaders, leading = index, scores
        for offset in (sign * stride for stride in strides for sign in (1, -1)):
            seen = jax.tree.map(functools.partial(jnp.roll, shift=offset), scores)
            ahead = ctx.rule.better(seen, leading)
            leaders, leading = (
                jnp.where(ahead, jnp.roll(index, offset), leaders),
                seen.where(ahead, leading),
            )
        return leaders
