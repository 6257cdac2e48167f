"""A gradient by finite differences, gathered a batch of probes at a time inside the bounds."""

from __future__ import annotations

from typing import NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import Array

from rsjax.spaces.domain import Domain


class Differences(NamedTuple):
    """Probes go along each coordinate to the side with more room, then, if central, the other."""

    central: Array
    scale: Array  # of the probes' usual reach
    taken: Array  # probes so far
    rises: Array
    runs: Array
    highest: Array  # the largest single rise or fall

    @staticmethod
    def blank(domain: Domain, central: Array, scale: Array) -> Differences:
        zeros = jnp.zeros(domain.dim, domain.dtype)
        return Differences(central, scale, jnp.zeros((), np.int32), zeros, zeros, zeros[0])

    @property
    def complete(self) -> Array:
        return self.taken >= self._wanted

    @property
    def lopsided(self) -> Array:
        """Whether opposite probes differ enough for closer ones to be worth taking."""
        return jnp.max(jnp.abs(self.rises)) > 1e-4 * self.highest

    @property
    def _wanted(self) -> Array:
        return len(self.runs) * (1 + self.central.astype(np.int32))

    def slopes(self, domain: Domain) -> Array:
        """The gradient per width; 0 along a coordinate with no valid probe."""
        return jnp.where(self.runs > 0, self.rises / (self.runs / domain.unit), 0)

    def reach(self, point: Array, domain: Domain) -> Array:
        """How far the probes lie from `point`."""
        eps = float(np.finfo(domain.dtype).eps)
        size = jnp.clip(jnp.abs(point), 0.03 * domain.width, domain.high - domain.low)
        share = jnp.where(self.central, eps ** (1 / 3), eps**0.5)
        return jnp.maximum(self.scale * share * size, 4 * eps * jnp.abs(point))

    def probes(self, point: Array, domain: Domain, count: int) -> tuple[Array, Array]:
        """The next `count` probes, and which of them are needed."""
        index = self.taken + jnp.arange(count, dtype=np.int32)[:, None]
        side = jnp.where(index < domain.dim, 1, -1) * self._roomy_side(point, domain)
        moved = jnp.clip(point + side * self.reach(point, domain), domain.low, domain.high)
        along = (index % domain.dim == jnp.arange(domain.dim)) & (index < self._wanted)
        return jnp.where(along, moved, point), jnp.any(along & (moved != point), axis=1)

    def record(self, point: Array, probes: Array, rises: Array) -> Differences:
        """Enter how much higher each probe was than `point`; infinite if it was invalid."""
        offsets = jnp.where(jnp.isfinite(rises)[:, None], probes - point, 0)
        signed = jnp.where(offsets != 0, jnp.sign(offsets) * rises[:, None], 0)
        return self._replace(
            taken=self.taken + len(probes),
            rises=self.rises + signed.sum(axis=0),
            runs=self.runs + jnp.abs(offsets).sum(axis=0),
            highest=jnp.maximum(self.highest, jnp.max(jnp.abs(signed))),
        )

    @staticmethod
    def _roomy_side(point: Array, domain: Domain) -> Array:
        return jnp.where(domain.high - point >= point - domain.low, 1, -1)
