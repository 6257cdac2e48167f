"""Counters that can pass 2**31 without 64-bit integers."""

from __future__ import annotations

from typing import Any, NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import Array

_BITS = 30
BASE = 2**_BITS
MOST = BASE * BASE


class Count(NamedTuple):
    """The number `high * BASE + low`. Most runs stay below BASE, and do without `high`."""

    high: Any
    low: Any

    @staticmethod
    def of(number: int) -> Count:
        high, low = (np.asarray(limb, np.int32) for limb in divmod(number, BASE))
        return Count(high if high else None, low)

    def zero(self) -> Count:
        """A count of nothing that can grow as large as this one."""
        low = jnp.zeros((), np.int32)
        return Count(None if self.high is None else low, low)

    def plus(self, amount: Array) -> Count:
        """This count and up to BASE more."""
        low = self.low + amount
        if self.high is None:
            return Count(None, low)
        return Count(self.high + (low >> _BITS), low & (BASE - 1))

    def short_of(self, limit: Count) -> Array:
        """`limit - self`, exact up to BASE and at least BASE beyond."""
        if self.high is None:
            return limit.low - self.low
        laps = limit.high - self.high
        return jnp.where(laps > 1, BASE, laps * BASE + limit.low - self.low)

    def astype(self, dtype: Any) -> Any:
        low = self.low.astype(dtype)
        return low if self.high is None else self.high.astype(dtype) * BASE + low
