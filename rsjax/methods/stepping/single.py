"""What the methods that follow one point have in common."""

from typing import Any, ClassVar, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from rsjax.operators.branching import choose
from rsjax.operators.folding import folded_step
from rsjax.operators.ranking import best_index, rows
from rsjax.protocols import CONTINUOUS, Context, Method, Proposal, Scores
from rsjax.spaces.domain import Domain

LONGEST_STEP = 1e12
"""In widths. Steps stop growing here, so that their squares stay finite."""


def diagonal(domain: Domain) -> Array:
    """The length of the starting box's diagonal, in widths."""
    return jnp.sqrt(jnp.maximum(jnp.sum(domain.width > 0), 1).astype(domain.dtype))


def directions(normals: Array, domain: Domain) -> Array:
    """Uniform unit vectors over the coordinates that are free to move."""
    normals = jnp.where(domain.width > 0, normals, 0)
    length = jnp.linalg.norm(normals, axis=-1, keepdims=True)
    return normals / jnp.where(length > 0, length, 1)


def anywhere(noise: Array, domain: Domain) -> Array:
    """Points spread over the starting box, from the low digits of any continuous noise.

    They are needed only until a chain finds a valid point, so they get no random words of their
    own.
    """
    scaled = noise * 64
    return domain.origin + (scaled - jnp.floor(scaled)) * domain.width


def first_proposal(points: Array, ctx: Context) -> Proposal:
    """The guesses alone, or else one uniform point."""
    return Proposal(points, jnp.arange(len(points)) < max(ctx.n_guesses, 1), gradient=False)


def maybe_cut(scores: Scores, ctx: Context) -> Array:
    """Whether the budget may have ended inside this batch."""
    return (ctx.progress >= 1) & ~scores.valid[-1]


class Walk(NamedTuple):
    point: Array
    score: Scores
    pace: Any  # what the method has learnt about its step
    stopped: Array


class StepSearch(Method):
    """Tries steps from the best point so far, and moves on a strict improvement.

    A subclass makes the steps, in multiples of each coordinate's width, and adapts them. Steps
    fold back at the bounds, and one that leaves a ball or a polytope goes halfway to its surface.
    Until a point with a valid value is found, the trials are spread over the whole space.
    """

    kinds: ClassVar[frozenset[str]] = CONTINUOUS
    adopts = True

    step: float = 0.1

    def check(self) -> None:
        super().check()
        self.check_number("step", 0, LONGEST_STEP, above=True)

    def first_pace(self, domain: Domain) -> Any:
        """The pace before any trial."""
        raise NotImplementedError

    def steps(self, pace: Any, noise: Any, domain: Domain) -> tuple[Array, Any]:
        """A step for each point of a batch, and the pace. `noise[0]` has the batch's shape."""
        raise NotImplementedError

    def adapt(self, pace: Any, improved: Array, best: Array, domain: Domain) -> tuple[Any, Array]:
        """The pace after a batch whose best step is `best`, and whether the search is over."""
        raise NotImplementedError

    def start(self, points: Array, ctx: Context) -> tuple[Proposal, Walk]:
        state = Walk(points[0], ctx.worst, self.first_pace(ctx.domain), jnp.array(False))
        return first_proposal(points, ctx), state

    def update(self, state: Walk, points: Array, scores: Scores, ctx: Context) -> Walk:
        best = best_index(scores, ctx.rule)
        score = jax.tree.map(lambda field: rows(field, best), scores)
        improved, stepped = ctx.rule.better(score, state.score), state.score.valid
        pace, over = self.adapt(state.pace, improved, best, ctx.domain)
        # While constraints are relaxed the optimum still moves, so the steps begin again instead.
        stopped = stepped & over & (ctx.rule.slack == 0) & ~maybe_cut(scores, ctx)
        return Walk(
            jnp.where(improved, rows(points, best), state.point),
            score.where(improved, state.score),
            choose(stepped & ~over, pace, self.first_pace(ctx.domain)),
            stopped,
        )

    def generate(self, state: Walk, noise: Any, ctx: Context) -> tuple[Proposal, Walk]:
        domain = ctx.domain
        steps, pace = self.steps(state.pace, noise, domain)
        trials = folded_step(domain, state.point, steps * domain.width)
        trials = jnp.where(state.score.valid, trials, anywhere(noise[0], domain))
        return Proposal(domain.repair(trials, state.point)), state._replace(pace=pace)

    def converged(self, state: Walk) -> Array:
        return state.stopped


class ShrinkingSearch(StepSearch):
    """A step search that converges when its step falls below `tolerance`."""

    tolerance: float = 1e-8

    def check(self) -> None:
        super().check()
        self.check_number("tolerance", 1e-18)

    @property
    def batch_size(self) -> int:
        return 1
