"""Telling when a run has no more to gain, whatever the objective's scale and offset."""

from __future__ import annotations

from typing import Any, NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import Array

from rsjax.operators.ranking import best_index
from rsjax.protocols import Context, Scores

_HOPELESS = 1e-4  # the spread of a generation, over its gap to the chain's best
_CALM_GENERATIONS = 8


class Watch(NamedTuple):
    record: Scores
    tightest: Array  # the least spread of a generation; an early record may be mere luck
    stale: Array  # generations since either improved
    calm: Array  # generations in a row whose values were as good as equal

    @staticmethod
    def blank(ctx: Context) -> Watch:
        zero = jnp.zeros((), np.int32)
        return Watch(ctx.worst, jnp.asarray(np.inf, ctx.domain.dtype), zero, zero)

    def observe(self, scores: Scores, ctx: Context) -> Watch:
        """Enter a generation. Invalid scores are passed over."""
        dtype, rule = ctx.domain.dtype, ctx.rule
        top = scores.take(best_index(scores, rule))
        spread = jnp.max(jnp.where(scores.valid, rule.rise(scores, top, dtype), 0))
        gap = rule.rise(top, ctx.best, dtype)
        enough = jnp.maximum(resolution(top), _HOPELESS * jnp.where(jnp.isfinite(gap), gap, 0))
        calm = (spread <= enough) & (scores.valid.sum() > 1) & (rule.slack == 0)
        improved = rule.better(top, self.record)
        return Watch(
            top.where(improved, self.record),
            jnp.minimum(spread, self.tightest),
            jnp.where(improved | (spread < self.tightest), 0, self.stale + 1),
            jnp.where(calm, self.calm + 1, 0),
        )

    def stalled(self, patience: Any) -> Array:
        """Whether the values have been flat, or `patience` generations brought no progress."""
        return (self.calm >= _CALM_GENERATIONS) | (self.stale >= patience)


def resolution(score: Scores) -> Any:
    """The size of a change in this value that rounding could explain."""
    if not jnp.issubdtype(score.value.dtype, np.floating):
        return 0
    return jnp.where(score.valid, 8 * np.finfo(score.value.dtype).eps * jnp.abs(score.value), 0)
