"""Estimation of distributions over bits and choices: PBIL, UMDA and MIMIC."""

from typing import Any

import jax.numpy as jnp
from jax import Array

from rsjax.operators.models import Categorical, Markov, elite_weights
from rsjax.operators.ranking import best_index, rows
from rsjax.operators.walks import select
from rsjax.protocols import LETTERS, Context, PopulationMethod, Proposal, Scores, Task
from rsjax.randomness import Stream
from rsjax.spaces.domain import Domain, Part


class PBIL(PopulationMethod):
    """Population-based incremental learning: independent chances that follow each step's winner.

    The chances start even. Each step moves them `rate` of the way to the best string of the
    sample. It suits long strings whose letters interact little, and needs only a small sample.

    Args:
        pop_size: Default: 50.
        rate: How far the chances move toward the winner.
        mutation: The chance, for each coordinate and step, of a shift toward a random letter.
        shift: How far such a shift goes.

    After Baluja (1994), extended from bits to any alphabet.
    """

    kinds = LETTERS
    adopts = True
    rate: float = 0.1
    mutation: float = 0.02
    shift: float = 0.05

    def check(self) -> None:
        super().check()
        self.check_number("rate", 0, 1, above=True)
        self.check_number("mutation", 0, 1)
        self.check_number("shift", 0, 1)

    def default_size(self, task: Task) -> int:
        return 50

    def draw(self, rng: Stream, domain: Domain) -> tuple[Array, Array, Array]:
        return (
            rng.uniform((self.batch_size, domain.dim)),
            rng.bernoulli(self.mutation, domain.dim),
            rng.integers(domain.width, domain.dim),
        )

    def start(self, points: Array, ctx: Context) -> tuple[Proposal, Categorical]:
        return Proposal(points), Categorical.covering(_letters(ctx))

    def update(
        self, state: Categorical, points: Array, scores: Scores, ctx: Context
    ) -> Categorical:
        winner = rows(points, best_index(scores, ctx.rule))
        return _toward(state, winner, self.rate * scores.valid.any())

    def generate(
        self, state: Categorical, noise: tuple[Array, Array, Array], ctx: Context
    ) -> tuple[Proposal, Categorical]:
        uniforms, shifted, letters = noise
        state = _toward(state, letters, self.shift * shifted)
        return Proposal(state.exact_sample(uniforms, _letters(ctx))), state


class _Refitting(PopulationMethod):
    """A method whose model is fitted afresh to each sample's elite."""

    kinds = LETTERS
    adopts = True
    elite: float = 0.5
    margin: float | None = None

    def check(self) -> None:
        super().check()
        self.check_number("elite", 0, 1, above=True)
        if self.margin is not None:
            self.check_number("margin", 0, 0.5)

    def draw(self, rng: Stream, domain: Domain) -> Array:
        return rng.uniform((self.batch_size, domain.dim))

    def update(self, state: Any, points: Array, scores: Scores, ctx: Context) -> Any:
        weights = elite_weights(scores, ctx.rule, self.elite, points.dtype)
        fitted = self._fit(points, weights, _letters(ctx))
        return select(scores.valid.any(), fitted, state)

    def _fit(self, points: Array, weights: Array, part: Part) -> Any:
        raise NotImplementedError


class UMDA(_Refitting):
    """The univariate marginal distribution algorithm: sample the elite's letter frequencies.

    Each coordinate is drawn on its own, so choose it when letters interact little.

    Args:
        pop_size: Default: 50 and 1 more for each coordinate, up to 500.
        elite: The share of the sample that is counted.
        margin: A bit's chance stays in [margin, 1 - margin]; in a larger alphabet, the other
            letters share the margin. Default: 1/L for L coordinates, and at most 1/3.

    After Muhlenbein and Paass (1996).
    """

    def default_size(self, task: Task) -> int:
        return min(50 + task.domain.dim, 500)

    def start(self, points: Array, ctx: Context) -> tuple[Proposal, Categorical]:
        return Proposal(points), Categorical.covering(_letters(ctx))

    def _fit(self, points: Array, weights: Array, part: Part) -> Categorical:
        return Categorical.covering(part).refit(points, weights, 1).clamped(part, self.margin)

    def generate(
        self, state: Categorical, noise: Array, ctx: Context
    ) -> tuple[Proposal, Categorical]:
        return Proposal(state.exact_sample(noise, _letters(ctx))), state


class MIMIC(_Refitting):
    """Mutual-information-maximising input clustering: a chain of pairwise dependencies.

    The chain begins at the coordinate of least entropy in the elite, and keeps appending the one
    of least entropy given the last. Choose it when letters matter in pairs. A step's cost is
    quadratic in the number of coordinates, and in the size of the alphabet.

    Args:
        pop_size: Default: 100 and 4 more for each coordinate, up to 1,000.
        elite: The share of the sample that the chain is fitted to.
        margin: As for `UMDA`, on each conditional chance. 0 leaves the frequencies as they are.

    After De Bonet, Isbell and Viola (1997). The margin is our own choice.
    """

    def default_size(self, task: Task) -> int:
        return min(100 + 4 * task.domain.dim, 1000)

    def start(self, points: Array, ctx: Context) -> tuple[Proposal, Markov]:
        return Proposal(points), Markov.covering(_letters(ctx))

    def _fit(self, points: Array, weights: Array, part: Part) -> Markov:
        return Markov.fitted(points, weights, part, self.margin)

    def generate(self, state: Markov, noise: Array, ctx: Context) -> tuple[Proposal, Markov]:
        return Proposal(state.sample(noise, _letters(ctx))), state


def _letters(ctx: Context) -> Part:
    (part,) = ctx.domain.parts()
    return part


def _toward(model: Categorical, string: Array, share: Array) -> Categorical:
    return model.refit(string[None], jnp.ones(1, model.chances.dtype), share)
