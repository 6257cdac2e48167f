"""The reactive affine shaker."""

from typing import NamedTuple

import jax.numpy as jnp
from jax import Array

from rsjax.methods.stepping.single import LONGEST_STEP, ShrinkingSearch, diagonal
from rsjax.protocols import Method, Task
from rsjax.randomness import Stream
from rsjax.spaces.domain import Domain

_MOST_COORDINATES = 4096


class Pace(NamedTuple):
    region: Array  # (dim, dim): maps the cube [-1, 1]**dim to the steps
    step: Array  # the one last tried
    mirrored: Array  # whether the trial in hand is the opposite of one that failed


class AffineShaker(ShrinkingSearch):
    """The reactive affine shaker: a local search whose region stretches along narrow valleys.

    A step is `s = B u`, with u uniform in [-1, 1]**dim. It tries `x + s`, and then `x - s`. The
    region B is then stretched along s by `expand` if either improved, and else by `contract`;
    directions orthogonal to s are left alone. B is a full matrix, so at most 4,096 coordinates
    are accepted.

    Args:
        step: The region's first half-width, as a share of each coordinate's width.
        tolerance: The chain converges when the region, in the same unit, is smaller than this.
        expand, contract: The factors along the step.

    In the manner of Brunato and Battiti (2006); the details and defaults are our own.
    """

    expand: float = 2.0
    contract: float = 0.5

    def check(self) -> None:
        super().check()
        self.check_number("expand", 1, 1e3)
        self.check_number("contract", 0, 1, above=True)

    def prepare(self, task: Task) -> Method:
        if task.domain.dim > _MOST_COORDINATES:
            raise ValueError(
                f"AffineShaker keeps a full matrix, so it takes at most {_MOST_COORDINATES:,}"
                f" coordinates; got {task.domain.dim:,}. SolisWets has no such limit."
            )
        return self

    def draw(self, rng: Stream, domain: Domain) -> tuple[Array]:
        return (2 * rng.uniform((1, domain.dim)) - 1,)

    def first_pace(self, domain: Domain) -> Pace:
        sides = jnp.where(domain.width > 0, self.step, 0).astype(domain.dtype)
        return Pace(jnp.diag(sides), jnp.zeros_like(sides), jnp.array(False))

    def steps(self, pace: Pace, noise: tuple[Array], domain: Domain) -> tuple[Array, Pace]:
        step = jnp.where(pace.mirrored, -pace.step, jnp.sum(pace.region * noise[0], axis=1))
        return step[None], pace._replace(step=step)

    def adapt(self, pace: Pace, improved: Array, best: Array, domain: Domain) -> tuple[Pace, Array]:
        failed, length = ~improved & pace.mirrored, jnp.linalg.norm(pace.step)
        grow = improved & (length < LONGEST_STEP)
        factor = jnp.where(grow, self.expand, jnp.where(failed, self.contract, 1))
        axis = pace.step[:, None] / jnp.where(length > 0, length, 1)
        region = pace.region + (factor - 1) * axis * jnp.sum(axis * pace.region, axis=0)
        over = jnp.linalg.norm(region) < self.tolerance * diagonal(domain)
        return Pace(region, pace.step, ~improved & ~failed), over
