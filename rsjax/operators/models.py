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
from jax.scipy.linalg import solve_triangular

from rsjax.operators.draws import weighted_indices
from rsjax.operators.ranking import best_index, ranks, rows
from rsjax.protocols import Rule, Scores
from rsjax.randomness import Stream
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
        return part.domain.reflect(self.unfolded(normals))

    def unfolded(self, normals: Array) -> Array:
        """A sample before it is mirrored into the space."""
        if self.factor is not None:
            normals = jnp.matmul(normals, self.factor.T, precision="highest")
        return self.mean + self.deviation * normals

    def log_density(self, points: Array, part: Part) -> Array:
        """Of unfolded points, up to a constant that depends on the part alone."""
        free = part.domain.width > 0
        # The limit keeps squares finite; the density is 0 long before it.
        offsets = jnp.clip(jnp.where(free, points - self.mean, 0) / self.deviation, -1e6, 1e6)
        volume = jnp.sum(jnp.where(free, jnp.log(self.deviation), 0))
        if self.factor is not None:
            offsets = solve_triangular(self.factor, offsets.T, lower=True).T
            volume += jnp.sum(jnp.log(jnp.diag(self.factor)))
        return -0.5 * jnp.sum(offsets**2, axis=1) - volume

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
        return Normal(mean, usable_deviation(self.deviation * growth, mean, part), factor)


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
        return Categorical(chances).exact_sample(uniforms, part)

    def exact_sample(self, uniforms: Array, part: Part) -> Array:
        """Letters with exactly the model's chances."""
        passed = uniforms[:, None] >= jnp.cumsum(self.chances, axis=0)[:-1]
        return jnp.minimum(passed.sum(axis=1, dtype=uniforms.dtype), part.domain.width - 1)

    def indicators(self, points: Array) -> Array:
        """(points, letters, coordinates): which letter each point has."""
        return points[:, None] == jnp.arange(len(self.chances))[:, None]

    def log_density(self, points: Array, part: Part) -> Array:
        return jnp.sum(jnp.where(self.indicators(points), jnp.log(self.chances), 0), axis=(1, 2))

    def refit(self, points: Array, weights: Array, smoothing: Any) -> Categorical:
        fitted = jnp.sum(jnp.where(self.indicators(points), weights[:, None, None], 0), axis=0)
        return Categorical(self.chances + smoothing * (fitted - self.chances))

    def clamped(self, part: Part, margin: Any = None) -> Categorical:
        """Chances that leave at least `margin` to the letters other than the likeliest."""
        return Categorical(_clamp(self.chances, part.domain.width, _margin(margin, part)))


class Markov(NamedTuple):
    """Letters drawn along a chain of the coordinates, each depending on the one before."""

    order: Array  # (links,): the coordinates, in the order drawn
    chances: Array  # (links, letters, letters of the link before)

    @staticmethod
    def covering(part: Part) -> Markov:
        even = Categorical.covering(part).chances.T
        order = jnp.arange(len(even), dtype=np.int32)
        return Markov(order, jnp.repeat(even[:, :, None], even.shape[1], axis=2))

    @staticmethod
    def fitted(points: Array, weights: Array, part: Part, margin: Any = None) -> Markov:
        """The chain that greedily appends the coordinate of least entropy given the last one."""
        size, dim = points.shape
        seen = Categorical.covering(part).indicators(points).astype(points.dtype)
        flat = seen.reshape(size, -1)

        def append(carry: tuple[Array, Array], _: None) -> Any:
            free, last = carry  # `last` is (letters, points): the weights, split by its letter
            joint = jnp.matmul(last, flat, precision="highest").reshape(len(last), -1, dim)
            total = last.sum(axis=1)[:, None, None]
            given = jnp.where(total > 0, joint / total, joint.sum(axis=0))
            entropy = -jnp.sum(jnp.where(joint > 0, joint * jnp.log(given), 0), axis=(0, 1))
            at = jnp.argmin(jnp.where(free, entropy, jnp.inf)).astype(np.int32)
            chances = _clamp(given[:, :, at].T, rows(part.domain.width, at), _margin(margin, part))
            return (free & (jnp.arange(dim) != at), seen[:, :, at].T * weights), (at, chances)

        # The first link depends on a letter that is always 0.
        root = (jnp.arange(seen.shape[1])[:, None] == 0) * weights
        return Markov(*lax.scan(append, (jnp.ones(dim, bool), root), length=dim)[1])

    def sample(self, uniforms: Array, part: Part) -> Array:
        def draw_next(before: Array, link: tuple[Array, Array, Array]) -> tuple[Array, Array]:
            edges, top, draws = link
            passed = draws[:, None] >= rows(edges.T, before)
            letters = jnp.minimum(passed.sum(axis=1, dtype=np.int32), top)
            return letters, letters

        tops = rows(part.domain.width, self.order).astype(np.int32) - 1
        links = jnp.cumsum(self.chances, axis=1), tops, uniforms.T
        letters = lax.scan(draw_next, jnp.zeros(len(uniforms), np.int32), links)[1]
        return rows(letters, jnp.argsort(self.order)).T.astype(uniforms.dtype)


class Ordering(NamedTuple):
    """Permutations built item by item, from how often an item holds a place or follows another.

    The first table suits assignments and the second tours. Each point is built from one of them,
    and the table whose points do better builds more. Their product would count the same evidence
    twice, and so settle too early.
    """

    at_place: Array  # (place, item)
    after_item: Array  # (item, next item), round the end too
    share: Array  # of a sample, from its first point on, that is built from places

    @staticmethod
    def covering(part: Part) -> Ordering:
        size = part.domain.dim
        even = jnp.full((size, size), 1 / size, part.domain.dtype)
        return Ordering(even, even, jnp.asarray(0.5, even.dtype))

    def sample(self, uniforms: Array, part: Part) -> Array:
        size = part.domain.dim
        at_place, after_item = (table + 0.5 / size**2 for table in self[:2])

        def build(draws: Array, by_place: Array) -> Array:
            def place_next(carry: tuple[Array, Array], step: tuple[Array, Array]) -> Any:
                (free, following), (placed, uniform) = carry, step
                chances = jnp.where(free, jnp.where(by_place, placed, following), 0)
                item = weighted_indices(chances, uniform[None])[0]
                return (free & (jnp.arange(size) != item), rows(after_item, item)), item

            return lax.scan(place_next, (jnp.ones(size, bool), at_place[0]), (at_place, draws))[1]

        return jax.vmap(build)(uniforms, self._by_place(len(uniforms))).astype(uniforms.dtype)

    def refit(self, points: Array, weights: Array, smoothing: Any) -> Ordering:
        items, gain = points.astype(np.int32), smoothing * weights[:, None]
        at_place, after_item, share = ((1 - smoothing) * old for old in self)
        share += jnp.sum(jnp.where(self._by_place(len(points)), gain[:, 0], 0))
        return Ordering(
            at_place.at[jnp.arange(items.shape[1]), items].add(gain),
            after_item.at[items, jnp.roll(items, -1, axis=1)].add(gain),
            jnp.clip(share, 0.1, 0.9),
        )

    def _by_place(self, count: int) -> Array:
        return jnp.arange(count) < self.share * count


def draw_sample(rng: Stream, size: int, parts: list[Part]) -> list[Array]:
    """The noise that each part's model turns into `size` points."""
    return [
        (rng.normal if part.family == "numbers" else rng.uniform)((size, part.domain.dim))
        for part in parts
    ]


def elite_weights(scores: Scores, rule: Rule, share: Any, dtype: Any) -> Array:
    """Equal weights on the valid members of the best `share`; all 0 if there are none."""
    elite = (ranks(scores, rule) < elite_count(share, len(scores.value))) & scores.valid
    return elite / jnp.maximum(elite.sum(dtype=dtype), 1)


def elite_count(share: Any, size: Any) -> Array:
    """`share * size` rounded up, where a product such as 0.1 * 30 still gives 3."""
    return jnp.ceil(share * size * (1 - 1e-6)).astype(np.int32)


def finite_gaps(scores: Scores, rule: Rule, dtype: Any) -> Array:
    """How far each value is above the best. Invalid or less feasible points get the widest gap."""
    gaps = rule.rise(scores, scores.take(best_index(scores, rule)), dtype)
    usable = scores.valid & (gaps < jnp.inf)
    return jnp.where(usable, gaps, jnp.max(jnp.where(usable, gaps, 0)))


def usable_deviation(deviation: Array, centre: Array, part: Part) -> Array:
    """`deviation`, no wider than the space and wide enough to move away from `centre`."""
    deviation = jnp.minimum(deviation, part.domain.high - part.domain.low)
    return jnp.maximum(deviation, _least_deviation(centre, part))


def _margin(margin: Any, part: Part) -> Any:
    return 1 / max(part.point_size, 3) if margin is None else margin


def _clamp(chances: Array, letters: Array, margin: Any) -> Array:
    """Lift rare letters to a floor, at the cost of the others. Letters are the first axis."""
    floor = (jnp.arange(len(chances))[:, None] < letters) * margin / jnp.maximum(letters - 1, 1)
    excess = jnp.maximum(chances - floor, 0)
    total = excess.sum(axis=0)
    return floor + excess * (1 - floor.sum(axis=0)) / jnp.where(total > 0, total, 1)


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
