"""The best value so far, sampled at steps that grow geometrically so that its size is bounded."""

from __future__ import annotations

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from rsjax.engine.counts import Count
from rsjax.engine.improvements import Exact, Improvements
from rsjax.engine.ledger import Ledger, is_feasible
from rsjax.engine.plan import Plan

# The first step of each slot. A slot keeps the state after its last step.
FIRST_STEPS = np.unique(np.geomspace(1, 2**32, 280).astype(np.int64) - 1).astype(np.uint32)


class Trail(NamedTuple):
    """Arrays of shape (slots, lanes)."""

    nfev: Count
    value: Array  # the worst value until a feasible point is seen

    @staticmethod
    def blank(ledger: Ledger) -> Trail:
        return jax.tree.map(lambda x: jnp.tile(x, (len(FIRST_STEPS), 1)), _sample(ledger))

    def record(self, ledger: Ledger, step: Array) -> Trail:
        slot = slot_of(step, jnp)
        return jax.tree.map(lambda trail, now: trail.at[slot].set(now), self, _sample(ledger))


AnyTrail = Trail | Improvements | None


def start_trail(plan: Plan, ledger: Ledger) -> AnyTrail:
    if isinstance(plan.history, Exact):
        return Improvements.blank(ledger, plan.history.room)
    return Trail.blank(ledger) if plan.history else None


def slot_of(step: Any, xp: Any) -> Any:
    return xp.sum(step >= FIRST_STEPS) - 1


def _sample(ledger: Ledger) -> Trail:
    return Trail(ledger.nfev, ledger.best.or_worst(is_feasible(ledger.best)).value)
