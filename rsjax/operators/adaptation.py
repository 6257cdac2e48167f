"""The Gaussian that CMA-ES adapts, and the weights and rates for a population size.

Rates and weights are those of Hansen's tutorial (2016). The covariance is kept as a factor that is
multiplied by `I + U / 2`, where the textbook multiplies the covariance by `I + U` (Beyer and
Sendhoff 2017). So nothing is decomposed, and rounding can never make it indefinite.
"""

from __future__ import annotations

import math
from typing import Any, NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import Array

from rsjax.operators.folding import fold, mirror, unfold
from rsjax.operators.models import usable_deviation
from rsjax.protocols import Context
from rsjax.spaces.domain import Domain, Part


class Rates(NamedTuple):
    midpoint: Any  # the logarithm of the place, from 1, where weights change sign
    reward: Any  # scales the positive weights to sum to 1
    penalty: Any  # scales the negative ones
    mass: Any  # the effective number of parents
    step_path: Any
    damping: Any
    shape_path: Any
    rank_one: Any
    rank_many: Any
    decay: Any

    @staticmethod
    def of(size: int, dim: int, diagonal: bool, active: bool) -> Rates:
        midpoint = math.log((size + 1) / 2)
        raw = midpoint - np.log(np.arange(1, size + 1))
        good, bad = raw[raw > 1e-9], raw[raw < -1e-9]
        mass, bad_mass = (side.sum() ** 2 / np.sum(side**2) for side in (good, bad))
        faster = (dim + 2) / 3 if diagonal else 1  # Ros and Hansen (2008)
        one = min(faster * 2 / ((dim + 1.3) ** 2 + mass), 0.5)
        many = min(1 - one, faster * 2 * (mass - 1.75 + 1 / mass) / ((dim + 2) ** 2 + mass))
        # On a diagonal a step's square is shared among all coordinates, so it is that much safer.
        safe = (1 - one - many) / (many * (min(dim, 10) if diagonal else dim))
        against = active * min(1 + one / many, 1 + 2 * bad_mass / (mass + 2), safe)
        step_path = (mass + 2) / (dim + mass + 3)
        damping = 1 + 2 * max(0, math.sqrt((mass - 1) / (dim + 1)) - 1) + step_path
        shape_path = (4 + mass / dim) / (dim + 4 + 2 * mass / dim)
        rates = (midpoint, 1 / good.sum(), -against / bad.sum(), mass, step_path, damping,
                 shape_path, one, many, one + many * (1 - against))  # fmt: skip
        return Rates(*map(float, rates))

    def moments(self, normals: Array, places: Array, diagonal: bool) -> tuple[Array, Array]:
        """The weighted mean and squares of the normals that ranked at `places`. They add up."""
        raw = self.midpoint - jnp.log1p(places.astype(normals.dtype))
        good = jnp.maximum(raw, 0) * self.reward
        lengths = jnp.mean(normals**2, axis=1) + 1e-9
        weights = good + jnp.minimum(raw, 0) * self.penalty / lengths
        shift = jnp.sum(good[:, None] * normals, axis=0)
        if diagonal:
            return shift, jnp.sum(weights[:, None] * normals**2, axis=0)
        return shift, jnp.matmul(normals.T * weights, normals, precision="highest")


class Ellipsoid(NamedTuple):
    """`mean + deviation * (factor @ normals)`, in the coordinates of `operators.folding`."""

    mean: Array
    deviation: Array
    factor: Array | None  # with rows of length 1; None for the diagonal form
    step_path: Array  # both paths are sums of normals
    shape_path: Array
    guided: Array  # whether the first batch held a guess

    @staticmethod
    def around(point: Array, step: Any, ctx: Context, diagonal: bool) -> Ellipsoid:
        domain, guided = ctx.domain, jnp.asarray(ctx.n_guesses > 0)
        factor = None if diagonal else jnp.eye(domain.dim, dtype=domain.dtype)
        zeros = jnp.zeros_like(point)
        return Ellipsoid(unfold(domain, point), step * domain.unit, factor, zeros, zeros, guided)

    def sample(self, normals: Array, domain: Domain) -> Array:
        if self.factor is not None:
            normals = jnp.matmul(normals, self.factor.T, precision="highest")
        return fold(domain, self.mean + self.deviation * normals)

    def adapt(self, shift: Array, squares: Array, rates: Rates, domain: Domain) -> Ellipsoid:
        """The Gaussian after a generation with these moments."""
        dim = domain.dim

        def extended(path: Array, rate: Any, gate: Any) -> Array:
            return (1 - rate) * path + gate * (rate * (2 - rate) * rates.mass) ** 0.5 * shift

        step_path = extended(self.step_path, rates.step_path, 1)
        length = jnp.sqrt(jnp.sum(step_path**2) / dim) / (1 - 1 / (4 * dim) + 1 / (21 * dim**2))
        growth = jnp.exp(jnp.minimum(rates.step_path / rates.damping * (length - 1), 1))
        # While the step is far too short, a long path says nothing about the shape.
        path = extended(self.shape_path, rates.shape_path, length < 1.4 + 2 / (dim + 1))
        kept, change = 1 - rates.decay / 2, rates.rank_many / 2 * squares
        if self.factor is None:
            move, factor = shift, None
            stretch = jnp.maximum(kept + change + rates.rank_one / 2 * path**2, 0.5)
        else:
            move = jnp.sum(self.factor * shift, axis=1)
            change += rates.rank_one / 2 * jnp.outer(path, path)
            factor = kept * self.factor + jnp.matmul(self.factor, change, precision="highest")
            stretch = jnp.sqrt(jnp.sum(factor**2, axis=1))

        moved = self.mean + self.deviation * move
        mean = mirror(domain, moved)
        side = jnp.where(mean == moved, 1, -1).astype(mean.dtype)  # Its mirror image goes on.
        if factor is None:
            step_path, path = side * step_path, side * path
        else:
            factor *= (side / stretch)[:, None]
        deviation = jnp.minimum(self.deviation * stretch * growth, (domain.high - domain.low) / 3)
        whole = Part("numbers", slice(None), domain, dim)
        deviation = usable_deviation(deviation, mean, whole)
        return Ellipsoid(mean, deviation, factor, step_path, path, self.guided)
