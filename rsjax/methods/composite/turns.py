"""Methods that take turns: one after another, or sharing the budget as they go."""

from __future__ import annotations

from collections import abc
from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from rsjax.methods.composite.parts import Attempt, Composite, as_part, cost
from rsjax.methods.composite.restarts import Restarts
from rsjax.methods.local.quasi_newton import QuasiNewton
from rsjax.methods.population.de import DE
from rsjax.operators.branching import choose, when
from rsjax.operators.ranking import best_index
from rsjax.operators.supply import drawn
from rsjax.protocols import Context, Method, Proposal, Scores, Task
from rsjax.randomness import Stream

_TURN_STEPS = 16


class Table(NamedTuple):
    attempts: tuple[Attempt, ...]
    turn: Array
    launched: Array  # for each part
    clocks: Array  # for each part: its evaluations, each divided by its share at the time
    point: Array  # the best of all parts
    score: Scores

    def each(self, field: str) -> Any:
        """A field of all attempts, stacked."""
        fields = [getattr(attempt, field) for attempt in self.attempts]
        return jax.tree.map(lambda *parts: jnp.stack(parts), *fields)


class Turns(Composite):
    """Runs one part in each step. A part is launched at its first turn."""

    methods: abc.Sequence[Method] = ()
    shares: Any = None

    def check(self) -> None:
        self.check_types("methods", Method)
        name, count = type(self).__name__, len(self.methods)
        if not count:
            raise ValueError(f"{name} needs at least one method.")
        shares = np.asarray([1] * count if self.shares is None else self.shares)
        usable = shares.shape == (count,) and shares.dtype.kind in "iuf"
        if not (usable and np.all((shares > 0) & (shares < np.inf))):
            raise ValueError(
                f"{name} needs a share above 0 for each of its {count} methods; got {self.shares}."
            )
        self._set("shares", shares / shares.sum())

    @property
    def relays(self) -> bool:
        """Whether later parts start from the best point so far."""
        raise NotImplementedError

    def next_turn(self, state: Table, ctx: Context) -> Array:
        raise NotImplementedError

    def pace(self, state: Table, ctx: Context) -> Array:
        """Each part's share at the moment."""
        return self.shares

    def parts(self) -> tuple[Method, ...]:
        return tuple(self.methods)

    def prepare(self, task: Task) -> Method:
        later = task._replace(n_guesses=0)
        parts = (
            method.prepare(as_part(later if index else task, share * task.horizon, self.relays))
            for index, (method, share) in enumerate(zip(self.methods, self.shares, strict=True))
        )
        return self.evolve(methods=tuple(parts))

    def begin(self, points: Array, ctx: Context) -> Table:
        def launch(index: int) -> Attempt:
            return self._launch(index, points, ctx, ctx.n_guesses if index == 0 else 0)

        count = len(self.methods)
        waiting = [jax.eval_shape(lambda index=index: launch(index)) for index in range(1, count)]
        attempts = launch(0), *jax.tree.map(jnp.zeros_like, waiting)
        turn, clocks = jnp.zeros((), np.int32), jnp.zeros(count, points.dtype)
        return Table(attempts, turn, jnp.arange(count) == 0, clocks, points[0], ctx.worst)

    def proceed(self, state: Table, scores: Scores, rng: Stream, ctx: Context) -> Table:
        indices = jnp.arange(len(self.methods))
        spent = jnp.where(indices == state.turn, cost(self.pending(state)), 0)
        # Only one part runs, and only one is launched, so all can share the same two streams.
        running, launching = rng.spawn(), rng.spawn()
        attempts, best = list(state.attempts), (state.point, state.score)
        for index, part in enumerate(self.methods):
            advance = partial(Attempt.advance, part=part, scores=scores, rng=running, ctx=ctx)
            attempts[index] = attempt = when(state.turn == index, advance, attempts[index])
            better = state.launched[index] & ctx.rule.better(attempt.best, best[1])
            best = choose(better, (attempt.point, attempt.best), best)
        state = state._replace(attempts=tuple(attempts), point=best[0], score=best[1])
        clocks = state.clocks + spent / self.pace(state, ctx)
        # Only their differences matter, and large floats would stop counting.
        state = state._replace(clocks=clocks - clocks[state.turn])
        turn = self.next_turn(state, ctx).astype(np.int32)
        for index in range(1, len(attempts)):
            launch = partial(self._launch_later, index, state, launching, ctx)
            attempts[index] = when(
                (turn == index) & ~state.launched[index], launch, attempts[index]
            )
        launched = state.launched | (indices == turn)
        return state._replace(attempts=tuple(attempts), turn=turn, launched=launched)

    def _launch_later(self, index: int, state: Table, rng: Stream, ctx: Context, _: Any) -> Attempt:
        points = drawn(lambda rng: ctx.domain.sample(rng, self.methods[index].batch_size), rng)
        if self.relays:
            points = points.at[0].set(jnp.where(state.score.valid, state.point, points[0]))
        return self._launch(index, points, ctx, int(self.relays))

    def _launch(self, index: int, points: Array, ctx: Context, guesses: int) -> Attempt:
        allowance = self.shares[index] * ctx.horizon
        return Attempt.launch(self.methods[index], points, ctx, allowance, guesses)

    def pending(self, state: Table) -> Proposal:
        proposal, *others = (self.padded(attempt.proposal) for attempt in state.attempts)
        for index, other in enumerate(others, 1):
            proposal = choose(state.turn == index, other, proposal)
        return proposal


class Sequence(Turns):
    """Runs methods one after another, each from the best point so far: global, then local.

    A method hands over once it has converged or stagnated, or when the shares up to its own are
    spent. The sequence converges when the last method does.

    Args:
        methods: In order. Default: `DE()`, then `QuasiNewton()`.
        shares: Of the budget, one for each method. Default: equal.
    """

    methods: abc.Sequence[Method] = (DE(), QuasiNewton())

    @property
    def relays(self) -> bool:
        return True

    def next_turn(self, state: Table, ctx: Context) -> Array:
        due = state.each("spent").sum() >= jnp.cumsum(self.shares) * ctx.horizon
        over = (due | state.each("settled"))[state.turn]
        return jnp.minimum(state.turn + over, len(self.methods) - 1)

    def finished(self, state: Table) -> Array:
        return state.attempts[-1].converged


class Portfolio(Turns):
    """Runs several methods side by side, as insurance against choosing the wrong one.

    They take short turns, so the shares hold whenever the run is stopped. A method that has
    converged or stagnated leaves its share to the others. The portfolio converges when all have.

    Args:
        methods: Default: `DE()` and `Restarts(CMAES())`.
        shares: Of the evaluations, one for each method. Default: equal.
        boost: Above 1, the shares react: that of the method with the best point is multiplied by
            this.
        relay: Start each method but the first from the best point so far.

    Huberman, Lukose and Hogg (1997); the reactive rule is ours.
    """

    methods: abc.Sequence[Method] = (DE(), Restarts())
    boost: float = 1.0
    relay: bool = False

    def check(self) -> None:
        super().check()
        self.check_number("boost", 1)

    @property
    def relays(self) -> bool:
        return self.relay

    def pace(self, state: Table, ctx: Context) -> Array:
        bests = state.each("best").or_worst(state.launched & ~state.each("settled"))
        leading = jnp.arange(len(self.methods)) == best_index(bests, ctx.rule)
        return self.shares * jnp.where(leading, self.boost, 1)

    def next_turn(self, state: Table, ctx: Context) -> Array:
        settled = state.each("settled")
        behind = jnp.argmin(jnp.where(settled, np.inf, state.clocks))
        return jnp.where((ctx.step % _TURN_STEPS == 0) | settled[state.turn], behind, state.turn)

    def finished(self, state: Table) -> Array:
        return state.each("settled").all()
