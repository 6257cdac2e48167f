"""The latest evaluations, and a model of them in coordinates that suit any scale."""

from __future__ import annotations

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.scipy.linalg import solve_triangular

from rsjax.operators.ranking import best_index, ranks
from rsjax.operators.regression import MOST_FOR_INTERACTIONS, Regressor, Sample
from rsjax.protocols import Context, Rule, Scores

_JUDGED = 12  # the latest forecasts, by which a model is trusted


class Archive(NamedTuple):
    """Valid evaluations, newest first."""

    points: Array
    values: Array  # the worst value in an empty slot
    misses: Array  # by how much the forecast made before each evaluation was too high

    @staticmethod
    def blank(slots: int, point: Array, ctx: Context) -> Archive:
        slots = max(slots, _JUDGED)
        points = jnp.broadcast_to(point, (slots, len(point)))
        return Archive(points, ctx.unscored(slots).value, jnp.zeros(slots, point.dtype))

    def add(self, points: Array, scores: Scores, misses: Array) -> Archive:
        slots, valid = len(self.values), scores.valid
        place = jnp.where(valid, jnp.cumsum(valid) - 1, slots)
        source = jnp.maximum(jnp.arange(slots) - valid.sum(), 0)
        fields = zip(self, (points, scores.value, misses), strict=True)
        return Archive(*(old[source].at[place].set(new, mode="drop") for old, new in fields))

    def concordance(self) -> Array:
        """Kendall's tau between the latest forecasts and values. Missing ones count as 0."""
        scores, misses = Scores(self.values[:_JUDGED]), self.misses[:_JUDGED]
        real = Rule().rise(scores.take((slice(None), None)), scores, misses.dtype)
        agreed = jnp.sign(real) * jnp.sign(real + misses[:, None] - misses)
        known = scores.valid[:, None] & scores.valid & jnp.isfinite(agreed)
        return jnp.sum(jnp.where(known, agreed, 0)) / (_JUDGED * (_JUDGED - 1))


class Surface(NamedTuple):
    """A fitted model with its scales: a point is `centre + spread * (factor @ standard)`."""

    centre: Array
    spread: Array
    factor: Array | None  # None where there are too many coordinates to learn correlations
    floor: Array  # the lowest value
    height: Array  # of the highest above it
    fitted: Any

    @staticmethod
    def blank(model: Regressor, archive: Archive) -> Surface:
        """One that knows nothing, and has cost no fit."""
        first = model.start(archive.points.shape[1], archive.points.dtype)
        zeros = jax.tree.map(jnp.zeros_like, jax.eval_shape(Surface.of, model, archive, first))
        return zeros._replace(
            floor=archive.values[0], fitted=zeros.fitted if first is None else first
        )

    @staticmethod
    def of(model: Regressor, archive: Archive, former: Any) -> Surface:
        scores, (slots, dim) = Scores(archive.values), archive.points.shape
        dtype, held = archive.points.dtype, scores.valid
        count, eps = jnp.maximum(held.sum(dtype=dtype), 1), float(np.finfo(dtype).eps)
        weights = jnp.where(held, 1 - 0.95 * ranks(scores, Rule()).astype(dtype) / count, 0) ** 2
        best = best_index(scores, Rule())
        rises = Rule().rise(scores, scores.take(best), dtype)
        rises = jnp.where(held, jnp.minimum(rises, np.finfo(dtype).max), 0)
        height = _positive(rises.max())

        # Offsets are scaled before they are squared, so that no bounds are too wide.
        shares = (weights / _positive(weights.sum()))[:, None]
        offsets = jnp.where(held[:, None], archive.points - archive.points[best], 0)
        mean = jnp.sum(shares * offsets, axis=0)
        largest = _positive(jnp.abs(offsets).max(axis=0))
        offsets = (offsets - mean) / largest
        deviation = _positive(jnp.sqrt(jnp.sum(shares * offsets**2, axis=0)))
        factor = None
        if dim <= MOST_FOR_INTERACTIONS:
            scaled = offsets / deviation
            correlation = jnp.matmul((shares * scaled).T, scaled, precision="highest")
            doubt = jnp.where(count < min(3 * dim, slots), 1, 100 * eps).astype(dtype)
            factor = jnp.linalg.cholesky(correlation + doubt * jnp.eye(dim, dtype=dtype))
        centre, floor = archive.points[best] + mean, archive.values[best]
        surface = Surface(centre, largest * deviation, factor, floor, height, None)
        standard = jnp.where(held[:, None], surface.standard(archive.points), 0)
        return surface._replace(fitted=model.fit(Sample(standard, rises / height, weights), former))

    def standard(self, points: Array) -> Array:
        scaled = (points - self.centre) / self.spread
        if self.factor is None:
            return scaled
        return solve_triangular(self.factor, scaled.T, lower=True).T

    def predict(self, model: Regressor, points: Array) -> Array:
        """How far above `floor` the model expects each point. May be NaN."""
        return self.height * model.predict(self.fitted, self.standard(points))

    def lowest(self, model: Regressor) -> Array | None:
        """Where the model is lowest. May be NaN, or outside the space."""
        point = model.lowest(self.fitted, len(self.centre))
        if point is not None and self.factor is not None:
            point = jnp.sum(self.factor * point, axis=1)
        return None if point is None else self.centre + self.spread * point


def _positive(scale: Array) -> Array:
    return jnp.where(scale > 0, scale, 1)
