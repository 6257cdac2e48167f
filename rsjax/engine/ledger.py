"""One chain's books: its counts, its best point, and whether it has stopped."""

from __future__ import annotations

import enum
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from rsjax.engine.counts import BASE, Count
from rsjax.engine.improvements import Batch, Exact
from rsjax.engine.plan import Plan
from rsjax.operators.ranking import best_index, rows
from rsjax.protocols import GRADIENT_COST, Proposal, Rule, Scores


class Status(enum.IntEnum):
    """Why a chain stopped. Results hold these as integer arrays."""

    RUNNING = 0
    MAX_EVALS = 1
    TARGET = 2
    PATIENCE = 3
    CONVERGED = 4
    MAX_TIME = 5
    INTERRUPTED = 6


class Ledger(NamedTuple):
    status: Array
    nfev: Count
    n_invalid: Count
    point: Array  # the best so far, encoded
    best: Scores
    excess: Array | None  # the best point's miss of each constraint
    stale: Array | None  # evaluations since the best improved
    past_target: Array | None  # evaluations of the last batch that came after the hit
    latest: Batch | None  # for an exact history

    @staticmethod
    def blank(plan: Plan, point: Array, worst: Scores) -> Ledger:
        zero = jnp.zeros((), np.int32)
        return Ledger(
            status=zero,
            nfev=plan.budget.zero(),
            n_invalid=plan.budget.zero(),
            point=point,
            best=worst,
            excess=jnp.full(plan.n_constraints, np.inf, point.dtype)
            if plan.n_constraints
            else None,
            stale=None if plan.patience is None else zero,
            past_target=None if plan.target is None else zero,
            latest=Batch.blank(worst.value, plan.method.batch_size)
            if isinstance(plan.history, Exact)
            else None,
        )

    def left(self, plan: Plan) -> Array:
        """The evaluations that the chain may still spend, exact up to 2**30."""
        return jnp.where(self.status == Status.RUNNING, self.nfev.short_of(plan.budget), 0)

    def admit(self, plan: Plan, proposal: Proposal) -> Proposal:
        """The proposal with an explicit mask, cut to what the chain may still spend."""
        left, extra = self.left(plan), None
        if plan.structure is not None:
            extra = jnp.minimum(0 if proposal.extra is None else proposal.extra, left)
            left -= extra
        if proposal.active is None:
            active = jnp.arange(len(proposal.points)) < left
        else:
            active = proposal.active & (_running_count(proposal.active) <= left)
        if not plan.method.needs_gradient:
            return Proposal(proposal.points, active, extra=extra)
        wanted = True if proposal.gradient is None else proposal.gradient
        affordable = active[0] & (_count(active) + GRADIENT_COST <= left)
        return Proposal(proposal.points, active, wanted & affordable, extra)

    def record(
        self, plan: Plan, proposal: Proposal, scores: Scores, excess: Array | None
    ) -> Ledger:
        """Enter an evaluated batch. The best point is judged with no slack."""
        active = proposal.active
        spent = _count(active)
        if proposal.gradient is not None:
            spent += jnp.where(proposal.gradient, np.int32(GRADIENT_COST), 0)
        charged = spent if proposal.extra is None else spent + proposal.extra
        index = best_index(scores, Rule())
        leader = jax.tree.map(lambda field: rows(field, index), scores)
        improved = Rule().better(leader, self.best)

        def after(position: Array) -> Array:
            return spent - _count(active & (jnp.arange(len(active)) <= position))

        ledger = self._replace(
            nfev=self.nfev.plus(charged),
            n_invalid=self.n_invalid.plus(_count(active & ~scores.valid)),
            point=jnp.where(improved, rows(proposal.points, index), self.point),
            best=leader.where(improved, self.best),
        )
        if excess is not None and self.excess is not None:
            ledger = ledger._replace(excess=jnp.where(improved, rows(excess, index), self.excess))
        if self.stale is not None:
            stale = jnp.where(improved, after(index), jnp.minimum(self.stale + charged, BASE))
            ledger = ledger._replace(stale=stale)
        if self.past_target is not None:
            hits = meets_target(plan, scores)
            past = jnp.where(hits.any(), after(jnp.argmax(hits)), self.past_target)
            ledger = ledger._replace(past_target=past)
        if self.latest is not None:
            values = scores.or_worst(is_feasible(scores)).value
            numbers = self.nfev.low + (charged - spent) + _running_count(active)
            ledger = ledger._replace(latest=Batch(values, numbers))
        return ledger

    def review(self, plan: Plan, converged: Array | None, rule: Rule) -> Ledger:
        """Stop the chain if a limit says so. Later reasons in the list outrank earlier ones."""
        reasons = [(Status.MAX_EVALS, self.nfev.short_of(plan.budget) <= 0)]
        if self.stale is not None:
            # While constraints are relaxed, the search is not yet aiming at a feasible best.
            reasons.append((Status.PATIENCE, (self.stale >= plan.patience) & (rule.slack == 0)))
        if converged is not None:
            reasons.append((Status.CONVERGED, converged))
        if plan.target is not None:
            reasons.append((Status.TARGET, meets_target(plan, self.best)))
        status = self.status
        for reason, holds in reasons:
            status = jnp.where(holds & (self.status == Status.RUNNING), np.int32(reason), status)
        return self._replace(status=status)


def is_feasible(scores: Scores) -> Any:
    """Whether each score is of a valid point that meets every constraint."""
    return scores.valid if scores.violation is None else scores.violation == 0


def meets_target(plan: Plan, scores: Scores) -> Any:
    return is_feasible(scores) & (scores.value <= plan.target)


def _count(mask: Array) -> Array:
    return mask.sum(dtype=np.int32)


def _running_count(mask: Array) -> Array:
    # XLA's cumulative sum takes several kernels; a short one is cheaper as a triangular sum.
    if len(mask) > 32:
        return jnp.cumsum(mask, dtype=np.int32)
    index = jnp.arange(len(mask))
    return jnp.sum(mask[:, None] & (index[:, None] <= index), axis=0, dtype=np.int32)
