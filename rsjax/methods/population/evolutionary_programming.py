"""Evolutionary programming."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from rsjax.operators.models import usable_deviation
from rsjax.operators.ranking import order, ranks, rows
from rsjax.protocols import CONTINUOUS, Context, PopulationMethod, Proposal, Rule, Scores, Task
from rsjax.randomness import Stream
from rsjax.spaces.domain import Domain


class State(NamedTuple):
    points: Array
    scores: Scores
    steps: Array  # the deviation of each parent's mutation in each coordinate
    child_steps: Array
    rivals: Array  # (rivals, children and then parents)


class Noise(NamedTuple):
    moves: Array
    log_factors: Array
    rivals: Array


class EvolutionaryProgramming(PopulationMethod):
    """Evolutionary programming: mutation alone, with step sizes that evolve along with the points.

    Each parent has one child, `x + s * z`, which inherits the steps `s` times log-normal factors.
    Parents and children each meet random rivals, and the half with the fewest defeats survives;
    the better value settles a tie. So the best always survives, and now and then a poor member.

    Evolved steps tend to vanish before their coordinate is right. They therefore have a floor,
    which falls geometrically over the budget, from a tenth of `step` to `final_step`.

    Args:
        pop_size: The number of parents. Default: 50.
        rivals: How many others each member meets. Fewer make selection milder.
        step: The first step, as a share of each coordinate's width.
        final_step: The floor at the end of the budget, in the same unit; 0 for no floor at all.

    After Fogel (1995), and Yao, Liu and Lin (1999). The floor and the tie rule are our own choices.
    """

    kinds = CONTINUOUS | {"integer"}
    adopts = True
    rivals: int = 10
    step: float = 0.1
    final_step: float = 1e-7

    def check(self) -> None:
        super().check()
        self.check_count("rivals")
        self.check_number("step", 0, above=True)
        self.check_number("final_step", 0, 1)

    def default_size(self, task: Task) -> int:
        return 50

    def draw(self, rng: Stream, domain: Domain) -> Noise:
        size, dim = self.batch_size, domain.dim
        shared, own = rng.normal((size, 1)), rng.normal((size, dim))
        others = rng.integers(2 * size - 1, (self.rivals, 2 * size))
        return Noise(
            rng.normal((size, dim)),
            shared / (2 * dim) ** 0.5 + own / (2 * dim**0.5) ** 0.5,
            others + (others >= jnp.arange(2 * size)),
        )

    def start(self, points: Array, ctx: Context) -> tuple[Proposal, State]:
        steps = self._usable(self.step * ctx.domain.width, points, ctx)
        # All meet an unscored parent, so the first points survive by their values.
        rivals = jnp.full((self.rivals, 2 * len(points)), 2 * len(points) - 1, np.int32)
        return Proposal(points), State(points, ctx.unscored(len(points)), steps, steps, rivals)

    def update(self, state: State, points: Array, scores: Scores, ctx: Context) -> State:
        # Children come first, so that they win ties and the search drifts over plateaus.
        everyone = scores.join(state.scores)
        place = ranks(everyone, ctx.rule)
        defeats = jnp.sum(rows(place, state.rivals) < place, axis=0, dtype=np.int32)
        kept = order(Scores(defeats * len(place) + place), Rule(), len(points))
        return state._replace(
            points=rows(jnp.concatenate([points, state.points]), kept),
            scores=jax.tree.map(lambda field: rows(field, kept), everyone),
            steps=rows(jnp.concatenate([state.child_steps, state.steps]), kept),
        )

    def generate(self, state: State, noise: Noise, ctx: Context) -> tuple[Proposal, State]:
        children = ctx.domain.reflect(state.points + state.steps * noise.moves)
        steps = self._usable(state.steps * jnp.exp(noise.log_factors), children, ctx)
        return Proposal(children), state._replace(child_steps=steps, rivals=noise.rivals)

    def _usable(self, steps: Array, points: Array, ctx: Context) -> Array:
        floor = (self.step / 10) ** (1 - ctx.progress) * self.final_step**ctx.progress
        (part,) = ctx.domain.parts()
        return usable_deviation(jnp.maximum(steps, floor * ctx.domain.width), points, part)
