"""Directed random search, with a fixed ball or a growing one."""

import jax.numpy as jnp
from jax import Array

from rsjax.methods.stepping.single import LONGEST_STEP, StepSearch, diagonal, directions
from rsjax.protocols import PopulationMethod, Task
from rsjax.randomness import Stream
from rsjax.spaces.domain import Domain

Noise = tuple[Array, Array]  # normal directions, and uniforms for the lengths


class DirectedRandomSearch(StepSearch, PopulationMethod):
    """Directed random search: a coarse descent that stops at its first failure.

    Each step draws `pop_size` uniform points in a ball around the current point, and moves to the
    best if that improves. Otherwise the chain has converged, to within about the ball's radius.

    Args:
        step: The ball's radius, as a share of the space's diagonal.
        pop_size: Default: 20.

    After Kazadi (1995), with defaults of our own.
    """

    step: float = 0.05

    def least_size(self) -> tuple[int, str]:
        return 1, ""

    def default_size(self, task: Task) -> int:
        return 20

    def draw(self, rng: Stream, domain: Domain) -> Noise:
        return rng.normal((self.batch_size, domain.dim)), rng.uniform((self.batch_size, 1))

    def first_pace(self, domain: Domain) -> Array:
        return jnp.asarray(self.step, domain.dtype)

    def steps(self, pace: Array, noise: Noise, domain: Domain) -> tuple[Array, Array]:
        across = diagonal(domain)
        lengths = pace * across * jnp.exp(jnp.log(noise[1]) / across**2)
        return lengths * directions(noise[0], domain), pace

    def adapt(
        self, pace: Array, improved: Array, best: Array, domain: Domain
    ) -> tuple[Array, Array]:
        return pace, ~improved


class GrowingBallSearch(DirectedRandomSearch):
    """Directed random search that looks farther when it fails, and so can leave a well.

    The radius is multiplied by `growth` after a failure, and is reset by a success. The chain
    converges when it fails at a radius of `max_step` or more.

    Args:
        step: The first radius, as a share of the space's diagonal.
        pop_size: Points drawn in each ball. Default: 20.
        growth: The factor on the radius.
        max_step: In the same unit as `step`. On an unbounded space that is the diagonal of
            `start ± scale`, so raise it to look farther than that from the current point.

    After Kazadi (1995), with defaults of our own.
    """

    growth: float = 2.0
    max_step: float = 1.0

    def check(self) -> None:
        super().check()
        self.check_number("growth", 1, 1e3, above=True)
        self.check_number("max_step", 0, LONGEST_STEP, above=True)

    def adapt(
        self, pace: Array, improved: Array, best: Array, domain: Domain
    ) -> tuple[Array, Array]:
        radius = jnp.where(improved, self.step, pace * self.growth)
        return radius, ~improved & (pace >= self.max_step)
