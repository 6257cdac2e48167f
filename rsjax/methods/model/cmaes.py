"""The covariance matrix adaptation evolution strategy."""

from __future__ import annotations

import math
from typing import Any, NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import Array

from rsjax.operators.adaptation import Ellipsoid, Rates
from rsjax.operators.branching import when
from rsjax.operators.folding import unfold
from rsjax.operators.ranking import ranks
from rsjax.operators.stagnation import Watch
from rsjax.protocols import BOXES, LETTERS, Context, PopulationMethod, Proposal, Scores, Task
from rsjax.randomness import Stream
from rsjax.spaces.domain import Domain

_MOST_FOR_FULL = 100


class Strategy(NamedTuple):
    model: Ellipsoid
    normals: Array  # behind the pending points
    watch: Watch | None


class CMAES(PopulationMethod):
    """CMA-ES: learns the scale and the orientation of a valley from ranks alone.

    The best choice for ill-conditioned, rotated or kinked objectives; with a large population, or
    inside `Restarts(growth="bipop")`, also for rugged ones with an overall trend. It starts among
    the best of a first batch of uniform points, or with guesses at the very best. Samples fold back
    smoothly at the bounds, and an integer's deviation never falls below what now and then changes
    it.

    Args:
        pop_size: Default: 4 + 3 ln(dim).
        step: The first deviation, in widths.
        covariance: "full", or "diagonal", whose cost is linear in the dimension. Default: full up
            to 100 coordinates.
        active: Also shrink the covariance along the worst steps.

    Hansen (2016), with the decomposition-free update of Beyer and Sendhoff (2017).
    """

    kinds = BOXES | LETTERS | {"integer"}
    step: float = 0.25
    covariance: str | None = None
    active: bool = True

    def check(self) -> None:
        super().check()
        self.check_number("step", 0, above=True)
        if self.covariance is not None:
            self.check_option("covariance", ("full", "diagonal"))

    def least_size(self) -> tuple[int, str]:
        return 4, "(two parents, and two to learn against)"

    def default_size(self, task: Task) -> int:
        return max(4 + int(3 * math.log(task.domain.dim)), 6)

    def prepare(self, task: Task) -> Any:
        form = "full" if task.domain.dim <= _MOST_FOR_FULL else "diagonal"
        return (
            super().prepare(task).evolve(covariance=self.covariance or form, _watched=task.nested)
        )

    @property
    def diagonal(self) -> bool:
        return self.covariance == "diagonal"

    def draw(self, rng: Stream, domain: Domain) -> Array:
        return rng.normal((self.batch_size, domain.dim))

    def start(self, points: Array, ctx: Context) -> tuple[Proposal, Strategy]:
        model = Ellipsoid.around(points[0], self.step, ctx, self.diagonal)
        watch = Watch.blank(ctx) if vars(self)["_watched"] else None
        return Proposal(points), Strategy(model, jnp.zeros_like(points), watch)

    def update(self, state: Strategy, points: Array, scores: Scores, ctx: Context) -> Strategy:
        rates = Rates.of(self.batch_size, ctx.domain.dim, self.diagonal, self.active)
        moments = rates.moments(state.normals, ranks(scores, ctx.rule), self.diagonal)
        adapted = state.model.adapt(*moments, rates, ctx.domain)
        model = next_model(state.model, adapted, points, scores, ctx)
        return Strategy(model, state.normals, state.watch and state.watch.observe(scores, ctx))

    def generate(self, state: Strategy, noise: Array, ctx: Context) -> tuple[Proposal, Strategy]:
        return Proposal(state.model.sample(noise, ctx.domain)), state._replace(normals=noise)

    def settled(self, state: Strategy, ctx: Context) -> Array | None:
        return state.watch and is_settled(state.model, state.watch, self.batch_size, ctx)


def next_model(
    old: Ellipsoid, adapted: Ellipsoid, points: Array, scores: Scores, ctx: Context
) -> Ellipsoid:
    """`adapted`, except that the first batch only places the mean, and an invalid one widens."""
    first, lost = ctx.step == 1, ~scores.valid.any()
    model = when(first, lambda _: old._replace(mean=_first_mean(old, points, scores, ctx)), adapted)
    wider = jnp.minimum(1.5 * old.deviation, ctx.domain.unit / 3)
    return model._replace(
        deviation=jnp.where(lost, jnp.maximum(model.deviation, wider), model.deviation)
    )


def _first_mean(old: Ellipsoid, points: Array, scores: Scores, ctx: Context) -> Array:
    """The weighted mean of the better half; or the best point, if a guess was given.

    A single uniform point lies near many faces, where folding hides the slope for many steps.
    """
    places = ranks(scores, ctx.rule)
    weights = jnp.maximum(math.log((len(points) + 1) / 2) - jnp.log1p(places), 0) * scores.valid
    alone = old.guided | ~scores.valid.any()
    weights = jnp.where(alone, places == 0, weights).astype(points.dtype)
    mean = jnp.sum((weights / weights.sum())[:, None] * points, axis=0)
    return unfold(ctx.domain, ctx.domain.project(mean))


def is_settled(model: Ellipsoid, watch: Watch, size: Any, ctx: Context) -> Array:
    """Whether the values have stopped changing, or the points are too close to tell apart."""
    domain, eps = ctx.domain, np.finfo(ctx.domain.dtype).eps
    finest = 4 * eps * jnp.abs(model.mean) + eps**0.9 * domain.width
    shrunk = jnp.all((model.deviation <= finest) | (domain.width == 0))
    return shrunk | watch.stalled(100 + 30 * domain.dim / size)
