"""Running a method again and again."""

from __future__ import annotations

from typing import Any, NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import Array

from rsjax.methods.composite.parts import Attempt, Composite, as_part, cost
from rsjax.methods.composite.renewal import Consensus, Hops, Regimes, luby
from rsjax.methods.model.cmaes import CMAES
from rsjax.methods.model.growing import GrowingCMAES
from rsjax.operators.branching import when
from rsjax.operators.minima import keep_minima
from rsjax.operators.supply import drawn
from rsjax.protocols import VECTORS, Context, Method, Proposal, Scores, Task
from rsjax.randomness import Stream


class Rounds(NamedTuple):
    attempt: Attempt
    runs: Array  # so far, this one included
    stale: Array  # evaluations since this run's best improved
    hops: Hops | None
    regimes: Regimes | None
    consensus: Consensus | None


class Restarts(Composite):
    """Starts a method afresh whenever it has converged or stagnated, or on a schedule.

    Args:
        method: Any method. Default: `CMAES()`.
        every: The most evaluations for a run; the method's own schedules stretch over them.
        luby: Multiply `every` by 1, 1, 2, 1, 1, 2, 4, ... (Luby, Sinclair and Zuckerman 1993),
            which is never far from the best fixed length when that is unknown.
        patience: End a run after this many evaluations without improvement. By default `CMAES`
            and `QuasiNewton` tell for themselves, and without `every` others get 50 batches or
            100 evaluations a coordinate, whichever is more.
        growth: For `CMAES`. "ipop" doubles the population in each run (Auger and Hansen 2005),
            up to 128 times or what leaves 100 generations. "bipop" gives half of the evaluations
            to small runs with short steps (Hansen 2009).
        hop: The share of runs that start a random step off the best point, as in basin hopping.
            The step adapts so that most hops leave that basin. Other runs start anywhere.
        confirmations: Converge once this many runs have ended at the best point.
    """

    method: Method = CMAES()
    every: int | None = None
    luby: bool = False
    patience: int | None = None
    growth: str | None = None
    hop: float | None = None
    confirmations: int | None = None

    def check(self) -> None:
        self.check_type("method", Method)
        for name in ("every", "patience", "confirmations"):
            if getattr(self, name) is not None:
                self.check_count(name)
        if self.luby and self.every is None:
            raise ValueError("Restarts needs every, the length of the shortest run, with luby.")
        if self.hop is not None:
            self.check_number("hop", 0, 1)
        if self.growth is not None:
            self.check_option("growth", ("ipop", "bipop"))
            self.check_type("method", CMAES)

    def parts(self) -> tuple[Method, ...]:
        return (self.method,)

    @property
    def kinds(self) -> frozenset[str]:  # type: ignore[override]
        return self.method.kinds if self.hop is None else self.method.kinds & VECTORS

    def prepare(self, task: Task) -> Method:
        task = as_part(
            task, min(self.every or task.horizon, task.horizon), led=self.hop is not None
        )
        if self.growth is not None and isinstance(self.method, CMAES):
            part: Method = GrowingCMAES.of(self.method, task)
        else:
            part = self.method.prepare(task)
        patience = self.patience
        if patience is None and self.every is None and type(part).settled is Method.settled:
            patience = max(50 * part.batch_size, 100 * task.domain.dim)
        return self.evolve(method=part, patience=patience)

    def begin(self, points: Array, ctx: Context) -> Rounds:
        one, zero = jnp.ones((), np.int32), jnp.zeros((), points.dtype)
        attempt = Attempt.launch(self.method, points, ctx, self._allowance(one, ctx), ctx.n_guesses)
        hops = None if self.hop is None else Hops.blank(points[0], ctx)
        regimes = None if self.growth is None else Regimes.blank(points.dtype)
        consensus = None if self.confirmations is None else Consensus(points[0], 0 * one)
        return Rounds(attempt, one, zero, hops, regimes, consensus)

    def proceed(self, state: Rounds, scores: Scores, rng: Stream, ctx: Context) -> Rounds:
        old = state.attempt
        attempt = old.advance(self.method, scores, rng, ctx)
        stale = state.stale + cost(old.proposal)
        stale = jnp.where(ctx.rule.better(attempt.best, old.best), 0, stale)
        over = attempt.settled
        if self.patience is not None:
            # While constraints are relaxed, the best so far is not yet the one to beat.
            over |= (stale >= self.patience) & (ctx.rule.slack == 0)
        if self.every is not None:
            over |= attempt.spent + cost(attempt.proposal) > attempt.allowance
        fresh = rng.spawn()
        state = state._replace(attempt=attempt, stale=stale)
        return when(over, lambda state: self._restart(state, fresh, ctx), state)

    def _restart(self, state: Rounds, rng: Stream, ctx: Context) -> Rounds:
        domain, part, (ended, runs, stale, hops, regimes, consensus) = (
            ctx.domain,
            self.method,
            state,
        )

        def draw(rng: Stream) -> tuple[Array, Array, Array]:
            return domain.sample(rng, part.batch_size), rng.uniform(4), rng.normal(domain.dim)

        points, uniforms, normals = drawn(draw, rng)
        if hops is not None:
            hopping = uniforms[0] < self.hop
            hops, first = hops.next(ended, points[0], hopping, uniforms[1], normals, ctx)
            points = points.at[0].set(first)
        allowance, guesses = self._allowance(runs + 1, ctx), int(hops is not None)
        attempt = keep_minima(ended, Attempt.launch(part, points, ctx, allowance, guesses))
        if regimes is not None and isinstance(part, GrowingCMAES):
            alternate = self.growth == "bipop"
            regimes, *size = regimes.next(ended.spent, uniforms[2:], part.most_blocks, alternate)
            attempt = attempt._replace(state=part.resized(attempt.state, *size))
        consensus = consensus and consensus.next(ended, ctx)
        return Rounds(attempt, runs + 1, 0 * stale, hops, regimes, consensus)

    def _allowance(self, count: Array, ctx: Context) -> Any:
        if self.every is None:
            return ctx.horizon
        return (luby(count) if self.luby else jnp.ones(())).astype(ctx.domain.dtype) * self.every

    def pending(self, state: Rounds) -> Proposal:
        return state.attempt.proposal

    def finished(self, state: Rounds) -> Array | None:
        if state.consensus is None or self.confirmations is None:
            return None
        return state.consensus.runs >= self.confirmations
