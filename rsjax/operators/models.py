"""Sampling distributions that can be refitted to weighted points, one for each family of part.

Weights sum to 1. A refit moves the model by `smoothing` of the way to the weighted points.
"""

from __future__ import annotations

from statistics import NormalDist
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from rsjax.operators.draws import weighted_indices
from rsjax.spaces.domain import Part


class Normal(NamedTuple):
    """A Gaussian, kept as deviations and correlations so that no scale is ever squared."""

    mean: Array
    deviation: Array
    factor: Array | None  # the Cholesky factor of the correlations; None if they are ignored

    @staticmethod
    def covering(part: Part, full: bool) -> Normal:
        """The Gaussian with the moments of a uniform start."""
        domain = part.domain
        factor = jnp.eye(domain.dim, dtype=domain.dtype) if full else None
        return Normal(domain.origin + domain.width / 2, domain.unit / 12**0.5, factor)

    def sample(self, normals: Array, part: Part) -> Array:
        if self.factor is not None:
            normals = jnp.matmul(normals, self.factor.T, precision="highest")
        return part.domain.reflect(self.mean + self.deviation * normals)

    def refit(
        self, points: Array, weights: Array, part: Part, smoothing: tuple[Any, Any], stretch: Any
    ) -> Normal:
        """`smoothing` is for the mean and the covariance.

        `stretch` adds that share of the mean's squared shift to the fitted covariance.
        """
        offsets = (points - self.mean) / self.deviation
        shift = jnp.sum(weights[:, None] * offsets, axis=0)
        offsets = offsets - shift
        kept, factor = 1 - smoothing[1], None
        if self.factor is None:
            fitted = jnp.sum(weights[:, None] * offsets**2, axis=0) + stretch * shift**2
            growth = jnp.sqrt(kept + smoothing[1] * fitted)
        else:
            fitted = jnp.matmul(offsets.T * weights, offsets, precision="highest")
            fitted += stretch * jnp.outer(shift, shift)
            old = jnp.matmul(self.factor, self.factor.T, precision="highest")
            growth, factor = _split_covariance(kept * old + smoothing[1] * fitted, self.factor)
        mean = self.mean + smoothing[0] * shift * self.deviation
        domain = part.domain
        deviation = jnp.minimum(self.deviation * growth, domain.high - domain.low)
        return Normal(mean, jnp.maximum(deviation, _least_deviation(mean, part)), factor)


class Categorical(NamedTuple):
    """Independent letters. With two letters, these are Bernoulli bits."""

    chances: Array  # (letters, coordinates); 0 beyond a coordinate's own alphabet

    @staticmethod
    def covering(part: Part) -> Categorical:
        most = max(block.top for block in part.domain.blocks) + 1  # type: ignore[attr-defined]
        letters = part.domain.width
        return Categorical((jnp.arange(most)[:, None] < letters) / letters)

    def sample(self, uniforms: Array, part: Part) -> Array:
        """Each letter is drawn blindly with a small chance, so that none is ever lost."""
        blind = 1 / max(part.point_size, 4)
        chances = (1 - blind) * self.chances + blind * self.covering(part).chances
        passed = uniforms[:, None] >= jnp.cumsum(chances, axis=0)[:-1]
        return jnp.minimum(passed.sum(axis=1, dtype=uniforms.dtype), part.domain.width - 1)

    def refit(self, points: Array, weights: Array, smoothing: Any) -> Categorical:
        seen = points[:, None] == jnp.arange(len(self.chances))[:, None]
        fitted = jnp.sum(jnp.where(seen, weights[:, None, None], 0), axis=0)
        return Categorical(self.chances + smoothing * (fitted - self.chances))


class Ordering(NamedTuple):
    """Permutations built item by item, from how often an item holds a place and follows another.

    The first table suits assignments and the second tours. The chance of the next item is the
    product of the two, so whichever carries the information leads.
    """

    at_place: Array  # (place, item)
    after_item: Array  # (item, next item), round the end too

    @staticmethod
    def covering(part: Part) -> Ordering:
        size = part.domain.dim
        even = jnp.full((size, size), 1 / size, part.domain.dtype)
        return Ordering(even, even)

    def sample(self, uniforms: Array, part: Part) -> Array:
        size = part.domain.dim
        at_place, after_item = (table + 0.5 / size**1.5 for table in self)

        def place_next(carry: tuple[Array, Array], step: tuple[Array, Array]) -> Any:
            (free, pull), (chances, uniform) = carry, step
            item = weighted_indices(jnp.where(free, chances * pull, 0), uniform[None])[0]
            return (free & (jnp.arange(size) != item), after_item[item]), item

        def build(draws: Array) -> Array:
            start = jnp.ones(size, bool), jnp.ones_like(draws)
            return lax.scan(place_next, start, (at_place, draws))[1]

        return jax.vmap(build)(uniforms).astype(uniforms.dtype)

    def refit(self, points: Array, weights: Array, smoothing: Any) -> Ordering:
        items, gain = points.astype(np.int32), smoothing * weights[:, None]
        at_place, after_item = ((1 - smoothing) * table for table in self)
        return Ordering(
            at_place.at[jnp.arange(items.shape[1]), items].add(gain),
            after_item.at[items, jnp.roll(items, -1, axis=1)].add(gain),
        )


def _split_covariance(covariance: Array, fallback: Array) -> tuple[Array, Array]:
    """Deviations, and a factor of the correlations: `fallback` if rounding leaves none."""
    size, eps = len(covariance), jnp.finfo(covariance.dtype).eps
    deviation = jnp.maximum(jnp.sqrt(jnp.diag(covariance)), eps)
    correlation = covariance / jnp.outer(deviation, deviation) * (1 - size * eps)
    factor = jnp.linalg.cholesky(jnp.where(jnp.eye(size, dtype=bool), 1, correlation))
    return deviation, jnp.where(jnp.isfinite(factor).all(), factor, fallback)


def _least_deviation(mean: Array, part: Part) -> Array:
    """What still moves a coordinate: a rounding for a real, and now and then a level."""
    limits = jnp.finfo(mean.dtype)
    least = jnp.maximum(limits.eps / 4 * jnp.abs(mean), limits.tiny / limits.eps)
    level = 0.5 / NormalDist().inv_cdf(1 - 0.25 / max(part.point_size, 2))
    return jnp.where(part.domain.discrete, jnp.maximum(least, level), least)
