"""How a genetic algorithm picks parents."""

from typing import Any

import jax.numpy as jnp
from jax import Array

from rsjax.operators.draws import weighted_indices
from rsjax.operators.ranking import best_index, mean_ranks, order, ranks, rows
from rsjax.protocols import Context, Scores
from rsjax.randomness import Stream
from rsjax.settings import Settings


class Selection(Settings):
    """Subclass this to pick parents in your own way."""

    def draw(self, rng: Stream, size: int, count: int) -> Any:
        """The noise for picking `count` parents among `size` members: by default, uniforms."""
        return rng.uniform(count)

    def __call__(self, scores: Scores, noise: Any, ctx: Context) -> Array:
        """The parents' indices."""
        raise NotImplementedError


class Tournament(Selection):
    """The best of `size` members drawn with replacement."""

    size: int = 2

    def check(self) -> None:
        self.check_count("size")

    def draw(self, rng: Stream, size: int, count: int) -> Array:
        return rng.integers(size, (self.size, count))

    def __call__(self, scores: Scores, noise: Array, ctx: Context) -> Array:
        place = ranks(scores, ctx.rule) if scores.violation is not None else scores.value
        winner, *rivals = noise
        for rival in rivals:
            winner = jnp.where(rows(place, rival) < rows(place, winner), rival, winner)
        return winner


class Rank(Selection):
    """Chances linear in rank: the best is picked `pressure` times as often as the average."""

    pressure: float = 2.0

    def check(self) -> None:
        self.check_number("pressure", 1, 2)

    def __call__(self, scores: Scores, noise: Array, ctx: Context) -> Array:
        place = mean_ranks(scores, ctx.rule).astype(noise.dtype) / (len(scores.value) - 1)
        return weighted_indices(self.pressure - (self.pressure - 1) * place, noise)


class Roulette(Selection):
    """Chances proportional to the lead over the worst valid member; equal when all tie.

    Members that violate the constraints more than the best one does have no chance.
    """

    def __call__(self, scores: Scores, noise: Array, ctx: Context) -> Array:
        gap = ctx.rule.rise(scores, scores.take(best_index(scores, ctx.rule)), noise.dtype)
        eligible = gap < jnp.inf
        widest = jnp.max(jnp.where(eligible, gap, 0))
        lead = jnp.where(widest > 0, 1 - gap / widest, 1)
        return weighted_indices(jnp.where(eligible, lead, 0), noise)


class Truncation(Selection):
    """Equal chances within the best `share` of the members."""

    share: float = 0.5

    def check(self) -> None:
        self.check_number("share", 0, 1, above=True)

    def __call__(self, scores: Scores, noise: Array, ctx: Context) -> Array:
        count = jnp.maximum(jnp.round(self.share * len(scores.value)), 1)
        return rows(order(scores, ctx.rule), jnp.minimum(noise * count, count - 1).astype(int))
