"""Counters that pass 2**31 without 64-bit integers."""

from __future__ import annotations

from typing import Any, NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import Array

_BITS = 30
BASE = 2**_BITS
MOST = BASE * BASE


class Count(NamedTuple):
    """The number `high * BASE + low`."""

    high: Any
    low: Any

    @staticmethod
    def of(number: Any) -> Count:
        """From a Python integer, or a traced one."""
        if isinstance(number, int):
            return Count(*(np.asarray(limb, np.int32) for limb in divmod(number, BASE)))
        return Count(*(limb.astype(np.int32) for limb in divmod(number, BASE)))

    def plus(self, amount: Array) -> Count:
        """This count and up to BASE more."""
        low = self.low + amount
        return Count(self.high + (low >> _BITS), low & (BASE - 1))

    def short_of(self, limit: Count) -> Array:
        """`limit - self`, exact up to BASE and at least BASE beyond."""
        laps = limit.high - self.high
        return jnp.where(laps > 1, BASE, laps * BASE + limit.low - self.low)

    def astype(self, dtype: Any) -> Any:
        return self.high.astype(dtype) * BASE + self.low.astype(dtype)
