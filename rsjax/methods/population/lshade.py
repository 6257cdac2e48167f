"""Success-history adaptive differential evolution with a shrinking population."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from rsjax.operators.branching import choose
from rsjax.operators.draws import binomial_mask_at
from rsjax.operators.ranking import order, rows
from rsjax.protocols import Context, PopulationMethod, Proposal, Scores, Task
from rsjax.randomness import Stream
from rsjax.spaces.domain import Domain

_SPREAD = 0.1  # of each member's weight and crossover rate about a remembered pair
_LAYERS = 2  # archived points for each member


class Lineage(NamedTuple):
    points: Array  # best first; those past `living` have been dropped
    scores: Scores
    archive: Array  # (layers, members, dim): the last points that lost each place
    living: Array
    history: Array  # (memory, 2): weights and crossover rates that succeeded, newest first
    tried: Array  # (members, 2): those of the pending trials


class Noise(NamedTuple):
    picks: Array  # (5, members): uniforms for the memory, the weight, and three other members
    crossover: Array
    crossed: Array  # (members, dim): a coordinate is taken if this is below the rate


class LSHADE(PopulationMethod):
    """Differential evolution that tunes itself, and shrinks from exploring to refining.

    Trials are current-to-pbest/1/bin, where the last donor may be a point that was replaced. Each
    member draws its weight and crossover rate near a pair that succeeded lately. The population
    falls linearly to `final_size` as the budget is spent, so give it the real `max_evals`. Shapes
    are fixed, so a compiled objective is also computed on the dropped members' padding.

    Args:
        pop_size: At the start. Default: 18 for each coordinate, from 40 to 256.
        final_size: At the end of the budget.
        memory: How many generations' successes are remembered.
        p_best: The share of the population that leaders are picked from.

    After Tanabe and Fukunaga (2014). Our archive keeps the last two losers of each place.
    """

    adopts = True
    final_size: int = 4
    memory: int = 6
    p_best: float = 0.11

    def check(self) -> None:
        self.check_count("final_size", 4)
        super().check()
        self.check_count("memory")
        self.check_number("p_best", 0, 1, above=True)

    def least_size(self) -> tuple[int, str]:
        return self.final_size, "(its final_size)"

    def default_size(self, task: Task) -> int:
        return min(max(18 * task.domain.dim, 40), 256, task.horizon // 50)

    def draw(self, rng: Stream, domain: Domain) -> Noise:
        size = self.batch_size
        return Noise(
            rng.uniform((5, size)), rng.normal(size), binomial_mask_at(rng, size, domain.dim)
        )

    def start(self, points: Array, ctx: Context) -> tuple[Proposal, Lineage]:
        size = len(points)
        halves = jnp.full((size + self.memory, 2), 0.5, points.dtype)
        archive = jnp.stack([points] * _LAYERS)
        return Proposal(points), Lineage(
            points, ctx.unscored(size), archive, jnp.int32(size), halves[size:], halves[:size]
        )

    def update(self, state: Lineage, points: Array, scores: Scores, ctx: Context) -> Lineage:
        size, alive = len(points), jnp.arange(len(points)) < state.living
        gains = -ctx.rule.rise(scores, state.scores, points.dtype)
        won = alive & state.scores.valid & ctx.rule.better(scores, state.scores)
        kept = ~alive | ctx.rule.better(state.scores, scores)
        pushed = jnp.concatenate([state.points[None], state.archive[:-1]])
        members = jnp.where(kept[:, None], state.points, points)
        standing = state.scores.where(kept, scores).or_worst(alive)
        ranking = order(standing, ctx.rule)
        living = jnp.round(size + (self.final_size - size) * ctx.progress).astype(np.int32)
        return Lineage(
            rows(members, ranking),
            jax.tree.map(lambda field: rows(field, ranking), standing),
            jnp.where(won[:, None], pushed, state.archive),
            living,
            choose(won.any(), _remembered(state, won, gains), state.history),
            state.tried,
        )

    def generate(self, state: Lineage, noise: Noise, ctx: Context) -> tuple[Proposal, Lineage]:
        members, living, own = state.points, state.living, jnp.arange(self.batch_size)
        slot, cauchy, first, second, third = noise.picks
        centres = rows(state.history, _below(self.memory, slot))
        # A Cauchy draw, given that it is positive.
        least = jnp.arctan(-centres[:, 0] / _SPREAD)
        weight = centres[:, 0] + _SPREAD * jnp.tan(least + cauchy * (np.pi / 2 - least))
        weight = jnp.clip(jnp.abs(weight), 1e-6, 1)[:, None]
        rate = jnp.clip(centres[:, 1] + _SPREAD * noise.crossover, 0, 1)[:, None]

        leaders = rows(members, _below(jnp.maximum(jnp.round(self.p_best * living), 2), first))
        plus = _below(living - 1, second)
        plus += plus >= own
        minus = _below((_LAYERS + 1) * living - 2, third)
        minus += minus >= jnp.minimum(own, plus)
        minus += minus >= jnp.maximum(own, plus)
        pool = jnp.concatenate([members, *state.archive])
        minus = minus // living * len(members) + minus % living
        mutants = members + weight * (leaders - members + rows(members, plus) - rows(pool, minus))
        trials = ctx.domain.repair(jnp.where(noise.crossed < rate, mutants, members), members)
        return Proposal(trials, own < living), state._replace(tried=jnp.hstack([weight, rate]))


def _below(count: Array | int, uniforms: Array) -> Array:
    return jnp.minimum(uniforms * count, count - 1).astype(np.int32)


def _remembered(state: Lineage, won: Array, gains: Array) -> Array:
    """The history, led by the Lehmer means of the winners' settings, weighted by their gains."""
    usable = won & jnp.isfinite(gains)
    largest = jnp.max(jnp.where(usable, gains, 0))
    weights = jnp.where(usable & (largest > 0), gains / largest, won)[:, None]
    total = jnp.sum(weights * state.tried, axis=0)
    means = jnp.sum(weights * state.tried**2, axis=0) / jnp.where(total > 0, total, 1)
    return jnp.concatenate([means[None], state.history[:-1]])
