"""The genetic algorithm."""

from typing import Any, NamedTuple

import jax.numpy as jnp
from jax import Array, lax

from rsjax.operators.crossover import SBX, Crossover, Order, Uniform
from rsjax.operators.mutation import Gaussian, Mutation, Reset, Reversal
from rsjax.operators.ranking import ranks, rows
from rsjax.operators.selection import Selection, Tournament
from rsjax.protocols import (
    EVERY_KIND,
    Context,
    Method,
    PopulationMethod,
    Proposal,
    Scores,
    Task,
    UnsupportedSpace,
)
from rsjax.randomness import Stream
from rsjax.spaces.domain import Domain, Part

_DEFAULTS = {
    "crossover": (SBX(), Uniform(), Order()),
    "mutation": (Gaussian(), Reset(), Reversal()),
}


class Generation(NamedTuple):
    points: Array
    scores: Scores
    elite: Array  # members carried over, whose scores are known


class Noise(NamedTuple):
    selection: Any
    mated: Array
    variation: list[tuple[Any, Any]]  # of crossover and mutation, for each part
    immigrants: Array


class GA(PopulationMethod):
    """A genetic algorithm. It searches every kind of space, each part with its own operators.

    A generation keeps its best members, replaces its worst by uniform immigrants, and the rest by
    mutated children of selected parents. Elites are not evaluated again.

    Args:
        pop_size: Default: 100.
        elite: The share kept. Any share above 0 keeps at least one.
        immigrants: The share drawn afresh.
        crossover_share: The share of children that have two parents; the others copy one.
        selection: An `rs.operators.Selection`.
        crossover, mutation: An operator from `rs.operators`, or a tuple of them for a mixed
            space. Each part of a point takes the first that suits it, or else its default: SBX
            and Gaussian for numbers, Uniform and Reset for letters, Order and Reversal for
            permutations.
    """

    kinds = EVERY_KIND
    adopts = True
    elite: float = 0.1
    immigrants: float = 0.05
    crossover_share: float = 0.9
    selection: Selection = Tournament(3)
    crossover: Crossover | tuple[Crossover, ...] = ()
    mutation: Mutation | tuple[Mutation, ...] = ()

    def check(self) -> None:
        super().check()
        for name in ("elite", "immigrants", "crossover_share"):
            self.check_number(name, 0, 1)
        total = self.elite + self.immigrants
        if isinstance(total, float) and total > 1:
            raise ValueError(f"GA needs elite + immigrants <= 1; got {total:g}.")
        self.check_type("selection", Selection)
        self.check_types("crossover", Crossover)
        self.check_types("mutation", Mutation)

    def default_size(self, task: Task) -> int:
        return 100

    def prepare(self, task: Task) -> Method:
        """Leaves one crossover and one mutation for each part of the space."""
        parts, chosen = task.domain.parts(), {}
        for role, defaults in _DEFAULTS.items():
            given = getattr(self, role)
            for operator in given:
                if not any(part.family in operator.families for part in parts):
                    raise UnsupportedSpace(
                        f"GA's {role} {type(operator).__name__} works on"
                        f" {' and '.join(operator.families)}, which this space lacks."
                    )
            chosen[role] = tuple(
                next(each for each in given + defaults if part.family in each.families)
                for part in parts
            )
        return super().prepare(task).evolve(**chosen)

    def _operators(self, domain: Domain) -> list[tuple[Part, Crossover, Mutation]]:
        assert isinstance(self.crossover, tuple) and isinstance(self.mutation, tuple)
        return list(zip(domain.parts(), self.crossover, self.mutation, strict=True))

    def draw(self, rng: Stream, domain: Domain) -> Noise:
        size = self.batch_size
        return Noise(
            self.selection.draw(rng, size, 2 * size),
            rng.bernoulli(self.crossover_share, size),
            [
                (crossover.draw(rng, size, part), mutation.draw(rng, size, part))
                for part, crossover, mutation in self._operators(domain)
            ],
            domain.sample(rng, size),
        )

    def start(self, points: Array, ctx: Context) -> tuple[Proposal, Generation]:
        size = len(points)
        return Proposal(points), Generation(points, ctx.unscored(size), jnp.zeros(size, bool))

    def update(self, state: Generation, points: Array, scores: Scores, ctx: Context) -> Generation:
        return Generation(points, state.scores.where(state.elite, scores), state.elite)

    def generate(
        self, state: Generation, noise: Noise, ctx: Context
    ) -> tuple[Proposal, Generation]:
        size, domain = self.batch_size, ctx.domain
        parents = self.selection(state.scores, noise.selection, ctx)
        # Gathered in any other way, the parents keep one JAX or another from vectorising the rest.
        first, second = jnp.split(lax.optimization_barrier(rows(state.points, parents)), 2)
        pieces = []
        for (part, crossover, mutation), (crossing, mutating) in zip(
            self._operators(domain), noise.variation, strict=True
        ):
            a, b = first[:, part.span], second[:, part.span]
            children = jnp.where(noise.mated[:, None], crossover(a, b, crossing, part), a)
            pieces.append(mutation(children, mutating, part))
        children = domain.snap(domain.reflect(jnp.concatenate(pieces, axis=1)))

        place = ranks(state.scores, ctx.rule)
        elite = place < jnp.clip(jnp.round(self.elite * size), self.elite > 0, size - 1)
        immigrant = place >= size - jnp.round(self.immigrants * size)
        points = jnp.where(immigrant[:, None], noise.immigrants, children)
        points = jnp.where(elite[:, None], state.points, points)
        return Proposal(points, ~elite), state._replace(elite=elite)
