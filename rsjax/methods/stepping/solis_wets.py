"""The Solis-Wets search."""

from typing import NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import Array

from rsjax.methods.stepping.single import LONGEST_STEP, ShrinkingSearch, diagonal
from rsjax.randomness import Stream
from rsjax.spaces.domain import Domain

_SUCCESSES_TO_GROW, _FAILURES_TO_SHRINK = 5, 3


class Pace(NamedTuple):
    spread: Array
    bias: Array
    step: Array  # the one last tried
    mirrored: Array  # whether the trial in hand is the opposite of one that failed
    streak: Array  # successes in a row, or failures as a negative count


class SolisWets(ShrinkingSearch):
    """A local search with normal steps that drift the way they last succeeded.

    A step is `s = bias + spread * z`. If `x + s` improves, the bias becomes `0.2 bias + 0.4 s`;
    else if `x - s` does, `bias - 0.4 s`; else it is halved. The spread doubles after 5 successes
    in a row, and halves after 3 failures in a row.

    Args:
        step: The first spread, as a share of the space's diagonal.
        tolerance: The chain converges when the spread, in the same unit, falls below this.

    After Solis and Wets (1981), with defaults of our own.
    """

    def draw(self, rng: Stream, domain: Domain) -> tuple[Array]:
        return (rng.normal((1, domain.dim)),)

    def first_pace(self, domain: Domain) -> Pace:
        spread, still = jnp.asarray(self.step, domain.dtype), jnp.zeros_like(domain.width)
        return Pace(spread, still, still, jnp.array(False), jnp.zeros((), np.int32))

    def steps(self, pace: Pace, noise: tuple[Array], domain: Domain) -> tuple[Array, Pace]:
        fresh = pace.bias + pace.spread * diagonal(domain) * noise[0][0]
        step = jnp.where(pace.mirrored, -pace.step, fresh)
        return step[None], pace._replace(step=step)

    def adapt(self, pace: Pace, improved: Array, best: Array, domain: Domain) -> tuple[Pace, Array]:
        failed = ~improved & pace.mirrored
        kept = jnp.where(improved, jnp.where(pace.mirrored, 1, 0.2), jnp.where(failed, 0.5, 1))
        bias = kept * pace.bias + jnp.where(improved, 0.4 * pace.step, 0)
        streak = jnp.where(failed, jnp.minimum(pace.streak, 0) - 1, pace.streak)
        streak = jnp.where(improved, jnp.maximum(streak, 0) + 1, streak)
        grow, shrink = streak == _SUCCESSES_TO_GROW, streak == -_FAILURES_TO_SHRINK
        factor = jnp.where(grow, 2, jnp.where(shrink, 0.5, 1))
        spread = jnp.minimum(factor * pace.spread, LONGEST_STEP)
        streak = jnp.where(grow | shrink, 0, streak)
        return Pace(spread, bias, pace.step, ~improved & ~failed, streak), spread < self.tolerance
