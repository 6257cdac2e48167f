"""Running a method again and again."""

from __future__ import annotations

from typing import Any, NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from rsjax.methods.composite.parts import Attempt, Composite, as_part, cost
from rsjax.methods.model.cmaes import CMAES
from rsjax.methods.model.growing import GrowingCMAES
from rsjax.operators.branching import choose, when
from rsjax.operators.folding import folded_step
from rsjax.operators.stagnation import resolution
from rsjax.operators.supply import drawn
from rsjax.protocols import VECTORS, Context, Method, Proposal, Scores, Task
from rsjax.randomness import Stream
from rsjax.spaces.domain import Domain

_HOP_LENGTHS = 0.02, 0.3  # deviations, in widths
_RUNS_BETWEEN_ADOPTIONS = 3
_SAME_PLACE = 1e-3  # in widths


class Regimes(NamedTuple):
    """The books of a growing population."""

    blocks: Array  # of the latest large run
    small: Array  # whether the current run is a small one
    lead: Array  # evaluations of the large runs, less those of the small


class Rounds(NamedTuple):
    attempt: Attempt
    runs: Array  # so far, this one included
    stale: Array  # evaluations since this run's best improved
    regimes: Regimes | None
    point: Array  # the best place where a run has ended
    score: Scores
    confirmed: Array  # how many runs have ended there
    own: Scores  # with `hop`: the best of all runs
    next_adoption: Array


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
        hop: The share of runs that start from a random step off the best point, as in basin
            hopping. The others start anywhere. It needs a space without permutations.
        confirmations: Converge once this many runs have ended at the best point or value.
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
        regimes = None if self.growth is None else Regimes(one, jnp.array(False), zero)
        return Rounds(attempt, one, zero, regimes, points[0], ctx.worst, 0 * one, ctx.worst, one)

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
        domain, part, count = ctx.domain, self.method, state.runs + 1

        def draw(rng: Stream) -> tuple[Array, Array, Array]:
            return domain.sample(rng, part.batch_size), rng.uniform(4), rng.normal(domain.dim)

        points, uniforms, normals = drawn(draw, rng)
        if self.hop is not None:
            state, first = self._hopped(state, points[0], uniforms[:2], normals, ctx)
            points = points.at[0].set(first)
        guesses = int(self.hop is not None)
        attempt = Attempt.launch(part, points, ctx, self._allowance(count, ctx), guesses)
        regimes = state.regimes
        if regimes is not None and isinstance(part, GrowingCMAES):
            regimes, blocks, narrowing = self._grown(regimes, state.attempt.spent, uniforms[2:])
            attempt = attempt._replace(state=part.resized(attempt.state, blocks, narrowing))
        state = state if self.confirmations is None else _confirm(state, ctx)
        return state._replace(attempt=attempt, runs=count, stale=0 * state.stale, regimes=regimes)

    def _hopped(
        self, state: Rounds, anywhere: Array, uniforms: Array, normals: Array, ctx: Context
    ) -> tuple[Rounds, Array]:
        """The next start. A best point that another part found is first taken as it is."""
        domain, ended, (shortest, longest) = ctx.domain, state.attempt.best, _HOP_LENGTHS
        steps = shortest * (longest / shortest) ** uniforms[0] * domain.width * normals
        near = domain.project(folded_step(domain, ctx.best_point, steps))
        first = jnp.where(uniforms[1] < self.hop, near, anywhere)
        own = ended.where(ctx.rule.better(ended, state.own), state.own)
        adopt = ctx.rule.better(ctx.best, own) & (state.runs >= state.next_adoption)
        later = jnp.where(adopt, state.runs + _RUNS_BETWEEN_ADOPTIONS, state.next_adoption)
        state = state._replace(own=own, next_adoption=later)
        return state, jnp.where(adopt, ctx.best_point, first)

    def _grown(self, old: Regimes, spent: Array, uniforms: Array) -> tuple[Regimes, Array, Array]:
        """The books, and the next run's batches a generation and factor on the first step."""
        lead = old.lead + jnp.where(old.small, -spent, spent)
        small = (lead > 0) & (self.growth == "bipop")
        large = jnp.minimum(old.blocks * jnp.where(small, 1, 2), vars(self.method)["most_blocks"])
        blocks = jnp.where(small, ((large / 2) ** (uniforms[0] ** 2)).astype(np.int32), large)
        return Regimes(large, small, lead), blocks, jnp.where(small, 0.01 ** uniforms[1], 1)

    def _allowance(self, count: Array, ctx: Context) -> Any:
        if self.every is None:
            return ctx.horizon
        return (luby(count) if self.luby else jnp.ones(())).astype(ctx.domain.dtype) * self.every

    def pending(self, state: Rounds) -> Proposal:
        return state.attempt.proposal

    def finished(self, state: Rounds) -> Array | None:
        return None if self.confirmations is None else state.confirmed >= self.confirmations


def luby(index: Array) -> Array:
    """Term `index` of 1, 1, 2, 1, 1, 2, 4, ..., counted from 1."""

    def top_bit(number: Array) -> Array:
        return 1 << (31 - lax.clz(number))

    last = lax.while_loop(lambda i: (i & (i + 1)) != 0, lambda i: i - top_bit(i) + 1, index)
    return top_bit(last)


def _confirm(state: Rounds, ctx: Context) -> Rounds:
    """Count the run that has just ended, if it ended at the chain's best."""
    best = ctx.best_point, ctx.best
    still = _same(state.point, state.score, *best, ctx)
    again = _same(state.attempt.point, state.attempt.best, *best, ctx)
    point, score = choose(still, (state.point, state.score), best)
    confirmed = jnp.where(still, state.confirmed, 0) + again
    return state._replace(point=point, score=score, confirmed=confirmed)


def _same(point: Array, score: Scores, best_point: Array, best: Scores, ctx: Context) -> Array:
    domain: Domain = ctx.domain
    apart = jnp.abs(domain.snap(point) - domain.snap(best_point))
    near = jnp.all(apart <= jnp.where(domain.discrete, 0, _SAME_PLACE * domain.width))
    level = jnp.abs(ctx.rule.rise(score, best, domain.dtype)) <= 16 * resolution(best)
    return score.valid & (near | level)
