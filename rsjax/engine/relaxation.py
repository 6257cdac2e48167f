"""Many constraint misses as one violation, and the shrinking slack that is granted to it.

This is the epsilon-constrained comparison of Takahama and Sakai (2006). Each constraint is measured
in its own unit, the mean of its first misses, so multiplying one by a constant changes nothing.
"""

from __future__ import annotations

from typing import NamedTuple

import jax.numpy as jnp
from jax import Array, lax

_FIRST_QUANTILE = 0.2  # the slack starts by admitting this share of the first batch
_ENDS_AT = 0.5  # the share of the horizon after which there is no slack
_POWER = 8


class Relaxation(NamedTuple):
    units: Array  # (constraints,): 0 until a constraint has been missed
    first_slack: Array

    def observe(self, excess: Array, usable: Array, step: Array) -> tuple[Relaxation, Array]:
        """Learn from a batch of shape (points, constraints), and give its violations."""
        missed = usable[:, None] & (excess > 0) & (excess < jnp.inf)
        mean = jnp.sum(jnp.where(missed, excess, 0) / jnp.maximum(missed.sum(0), 1), axis=0)
        units = jnp.where(self.units > 0, self.units, mean.astype(excess.dtype))
        total = jnp.sum(excess / jnp.where(units > 0, units, 1), axis=1)
        # A miss must neither round to none nor tie with an invalid point.
        limits = jnp.finfo(excess.dtype)
        violation = jnp.where(excess.max(1) > 0, jnp.clip(total, limits.tiny, limits.max), 0)

        def quantile() -> Array:
            ordered = jnp.sort(jnp.where(usable, violation, jnp.inf))
            level = ordered[(usable.sum() * _FIRST_QUANTILE).astype(int)]
            return jnp.where(level < jnp.inf, level, 0)

        return Relaxation(units, lax.cond(step == 0, quantile, lambda: self.first_slack)), violation

    def slack(self, progress: Array) -> Array:
        return self.first_slack * jnp.maximum(1 - progress / _ENDS_AT, 0) ** _POWER
