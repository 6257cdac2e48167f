"""Adaptive step-size random search."""

from typing import NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import Array

from rsjax.methods.stepping.single import LONGEST_STEP, ShrinkingSearch, diagonal, directions
from rsjax.randomness import Stream
from rsjax.spaces.domain import Domain


class Pace(NamedTuple):
    length: Array
    failures: Array  # in a row
    since_leap: Array  # iterations


class AdaptiveStepSearch(ShrinkingSearch):
    """A local search that compares two step lengths, and keeps the one that wins.

    Each iteration tries steps of length `s` and `s * (1 + growth)` in uniform directions. If the
    better one improves, the search moves there and adopts its length.

    Args:
        step: The first length, as a share of the space's diagonal.
        tolerance: The chain converges when the length, in the same unit, falls below this.
        growth: How much longer the second step is.
        failures: The length halves after this many failed iterations in a row.
        leap, leap_every: Once in `leap_every` iterations, the second step is `leap * s` long.

    In the manner of Schumer and Steiglitz (1968); the details and defaults are our own.
    """

    growth: float = 0.3
    failures: int = 10
    leap: float = 10.0
    leap_every: int = 100

    def check(self) -> None:
        super().check()
        self.check_number("growth", 0, 1e3)
        self.check_count("failures")
        self.check_number("leap", 1, 1e6)
        self.check_count("leap_every")

    @property
    def batch_size(self) -> int:
        return 2

    def draw(self, rng: Stream, domain: Domain) -> tuple[Array]:
        return (rng.normal((2, domain.dim)),)

    def first_pace(self, domain: Domain) -> Pace:
        zero = jnp.zeros((), np.int32)
        return Pace(jnp.asarray(self.step, domain.dtype), zero, zero)

    def steps(self, pace: Pace, noise: tuple[Array], domain: Domain) -> tuple[Array, Pace]:
        lengths = self._length(pace, jnp.arange(2)[:, None]) * diagonal(domain)
        return lengths * directions(noise[0], domain), pace

    def adapt(self, pace: Pace, improved: Array, best: Array, domain: Domain) -> tuple[Pace, Array]:
        failures = jnp.where(improved, 0, pace.failures + 1)
        shrink = failures == self.failures
        length = jnp.where(shrink, pace.length / 2, pace.length)
        length = jnp.minimum(jnp.where(improved, self._length(pace, best), length), LONGEST_STEP)
        since_leap = jnp.where(self._leaps(pace), 0, pace.since_leap + 1)
        return Pace(length, jnp.where(shrink, 0, failures), since_leap), length < self.tolerance

    def _leaps(self, pace: Pace) -> Array:
        return pace.since_leap == self.leap_every - 1

    def _length(self, pace: Pace, trial: Array) -> Array:
        longer = jnp.where(self._leaps(pace), self.leap, 1 + self.growth)
        return pace.length * jnp.where(trial == 0, 1, longer)
