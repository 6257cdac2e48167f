"""Many constraint misses as one violation, and the shrinking slack that is granted to it.

The comparison is the epsilon-constrained one of Takahama and Sakai (2006); the way that the slack
shrinks is our own. Each constraint is measured in its own unit, the mean of its first misses, so
multiplying one by a constant changes nothing.
"""

from __future__ import annotations

from typing import NamedTuple

import jax.numpy as jnp
from jax import Array, lax

_FIRST_QUANTILE = 0.2  # the slack starts by admitting this share of the first batch
_ENDS_AT = 0.6  # the share of the horizon after which there is no slack
_POWER = 4


class Relaxation(NamedTuple):
    units: Array  # (constraints,): 0 until a constraint has been missed
    level: Array  # the slack, before the budget's own squeeze

    def measure(self, excess: Array, usable: Array) -> tuple[Relaxation, Array]:
        """The violations of a batch of shape (points, constraints)."""
        missed = usable[:, None] & (excess > 0) & (excess < jnp.inf)
        mean = jnp.sum(jnp.where(missed, excess, 0) / jnp.maximum(missed.sum(0), 1), axis=0)
        units = jnp.where(self.units > 0, self.units, mean.astype(excess.dtype))
        total = jnp.sum(excess / jnp.where(units > 0, units, 1), axis=1)
        # A miss must neither round to none nor tie with an invalid point.
        limits = jnp.finfo(excess.dtype)
        violation = jnp.where(excess.max(1) > 0, jnp.clip(total, limits.tiny, limits.max), 0)
        return self._replace(units=units), violation

    def tighten(self, violation: Array, step: Array, progress: Array, dim: int) -> Relaxation:
        """Shrink the slack as fast as the search keeps up with it.

        On a fixed schedule, a population that converges early would settle outside the feasible
        set, with no spread left to follow the slack back in.
        """

        def first() -> Array:
            count = jnp.sum(violation < jnp.inf)
            level = jnp.sort(violation)[(count * _FIRST_QUANTILE).astype(int)]
            return jnp.where(level < jnp.inf, level, 0)

        def later() -> Array:
            inside = jnp.sum(violation <= self.slack(progress), dtype=violation.dtype)
            level = self.level * jnp.exp(-inside / max(10 * len(violation), 80 * dim))
            return jnp.where(jnp.any(violation == 0), level / 2, level)

        return self._replace(level=lax.cond(step == 0, first, later))

    def slack(self, progress: Array) -> Array:
        return self.level * jnp.maximum(1 - progress / _ENDS_AT, 0) ** _POWER
