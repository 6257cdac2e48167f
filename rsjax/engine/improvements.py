"""An exact history: every evaluation that improved a chain's best feasible value."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import Array, lax

if TYPE_CHECKING:
    from rsjax.engine.ledger import Ledger


class Exact(NamedTuple):
    """As `history=`, asks for `Improvements`. The budget must be below `counts.BASE`."""

    room: int  # improvements kept for each chain


class Batch(NamedTuple):
    """The points of one step."""

    value: Array  # the worst value where a point was not feasible
    nfev: Array  # the chain's count of evaluations at each point

    @staticmethod
    def blank(worst: Array, size: int) -> Batch:
        return Batch(jnp.full(size, worst), jnp.zeros(size, np.int32))


class Improvements(NamedTuple):
    """For each lane, the first `made` entries of a row. Those beyond its room are lost."""

    made: Any
    best: Any
    nfev: Any  # (lanes, room)
    value: Any

    @staticmethod
    def blank(ledger: Ledger, room: int) -> Improvements:
        worst = ledger.best.value
        shape = len(worst), room
        made = jnp.zeros(len(worst), np.int32)
        return Improvements(made, worst, jnp.zeros(shape, np.int32), jnp.zeros(shape, worst.dtype))

    def record(self, ledger: Ledger, step: Array) -> Improvements:
        assert ledger.latest is not None
        values, numbers = ledger.latest
        lanes, size = jnp.arange(len(values)), values.shape[1]
        lowest = values.min(axis=1)

        def enter_next(kept: Improvements) -> Improvements:
            better = values < kept.best[:, None]
            first = jnp.where(better, jnp.arange(size, dtype=np.int32), size - 1).min(axis=1)
            value, slot = values[lanes, first], (lanes, kept.made)
            # A lane with nothing to enter writes to its free slot, and does not count it.
            return Improvements(
                kept.made + (value < kept.best),
                jnp.minimum(value, kept.best),
                kept.nfev.at[slot].set(numbers[lanes, first], mode="drop"),
                kept.value.at[slot].set(value, mode="drop"),
            )

        return lax.while_loop(lambda kept: jnp.any(lowest < kept.best), enter_next, self)
