"""Differential evolution."""

import re
from typing import Any, NamedTuple

import jax.numpy as jnp
from jax import Array

from rsjax.operators.draws import binomial_mask, distinct_others, exponential_mask
from rsjax.operators.ranking import best_index, order, rows
from rsjax.protocols import Context, PopulationMethod, Proposal, Scores, Task
from rsjax.randomness import Stream
from rsjax.spaces.domain import Domain

_STRATEGY = re.compile(r"(rand|best|current-to-pbest)/([12])/(bin|exp)")


class Members(NamedTuple):
    points: Array
    scores: Scores


class Noise(NamedTuple):
    donors: list[Array]  # distinct from each other and from the member
    weight: Array
    crossed: Array  # (members, dim): which coordinates come from the mutant
    leader: Array | None  # for current-to-pbest: a place among the best


class DE(PopulationMethod):
    """Differential evolution: a robust first choice for real and mixed spaces.

    Each member is challenged by a trial that takes some coordinates from the mutant
    `base + weight * (a - b)`, with a and b other members, and is replaced unless the trial is
    worse. A coordinate that leaves the space goes halfway from the member to the bound.

    Args:
        pop_size: Default: 40 and 2 more for each coordinate, up to 200.
        strategy: "base/differences/crossover". The base is "rand" (a random member), "best"
            (greedy), or "current-to-pbest" (the member, moved toward one of the best). There are
            1 or 2 differences. Crossover is "bin" (each coordinate on its own) or "exp" (a run).
        weight: The factor on differences. A pair `(low, high)` dithers it: each generation draws
            one from that range.
        crossover: The chance to take a coordinate from the mutant. One always is.
        p_best: The share of the population that "current-to-pbest" picks its leader from.

    Storn and Price (1997); current-to-pbest and the bound rule are from Zhang and Sanderson (2009).
    """

    adopts = True
    strategy: str = "rand/1/bin"
    weight: float | tuple[float, float] = (0.3, 0.8)
    crossover: float = 0.9
    p_best: float = 0.2

    def check(self) -> None:
        if not isinstance(self.strategy, str) or not _STRATEGY.fullmatch(self.strategy):
            raise ValueError(
                'DE needs a strategy like "rand/1/bin": rand, best or current-to-pbest, then 1 or'
                f" 2, then bin or exp; got {self.strategy!r}."
            )
        super().check()
        self.check_range("weight", 0, 2)
        self.check_number("crossover", 0, 1)
        self.check_number("p_best", 0, 1, above=True)

    @property
    def _donors(self) -> int:
        base, differences, _ = self.strategy.split("/")
        return 2 * int(differences) + (base == "rand")

    def least_size(self) -> tuple[int, str]:
        donors = ("two", "three", "four", "five")[self._donors - 2]
        return self._donors + 1, f'for strategy "{self.strategy}" (a target and {donors} donors)'

    def default_size(self, task: Task) -> int:
        return min(40 + 2 * task.domain.dim, 200)

    def draw(self, rng: Stream, domain: Domain) -> Noise:
        size, leader = self.batch_size, None
        weight: Any = self.weight
        if isinstance(weight, tuple):
            weight = weight[0] + (weight[1] - weight[0]) * rng.uniform()
        if self.strategy.startswith("current"):
            leader = rng.integers(jnp.maximum(jnp.round(self.p_best * size), 1), size)
        mask = binomial_mask if self.strategy.endswith("bin") else exponential_mask
        crossed = mask(rng, size, domain.dim, self.crossover)
        return Noise(distinct_others(rng, size, self._donors), jnp.asarray(weight), crossed, leader)

    def start(self, points: Array, ctx: Context) -> tuple[Proposal, Members]:
        return Proposal(points), Members(points, ctx.unscored(len(points)))

    def update(self, state: Members, points: Array, scores: Scores, ctx: Context) -> Members:
        kept = ctx.rule.better(state.scores, scores)
        return Members(
            jnp.where(kept[:, None], state.points, points), state.scores.where(kept, scores)
        )

    def generate(self, state: Members, noise: Noise, ctx: Context) -> tuple[Proposal, Members]:
        members = state.points
        donors = [rows(members, index) for index in noise.donors]
        if self.strategy.startswith("rand"):
            mutants = donors.pop()
        elif noise.leader is None:
            mutants = rows(members, best_index(state.scores, ctx.rule))
        else:
            leaders = rows(members, rows(order(state.scores, ctx.rule), noise.leader))
            mutants = members + noise.weight * (leaders - members)
        for plus, minus in zip(donors[::2], donors[1::2], strict=True):
            mutants = mutants + noise.weight * (plus - minus)
        trials = jnp.where(noise.crossed, mutants, members)
        return Proposal(ctx.domain.repair(trials, members)), state
