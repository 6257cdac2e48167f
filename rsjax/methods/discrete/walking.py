"""A search that keeps one point and changes it by moves, within the engine's steps.

On a black box a step evaluates some neighbours. With move costs, a step makes many moves and then
proposes the best point that it passed, so every value in the books is a true one.
"""

from __future__ import annotations

from typing import Any, NamedTuple, Self

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from rsjax.methods.discrete.landscape import Landscape, Priced, Walker
from rsjax.methods.discrete.tours import Tours
from rsjax.operators.distances import Distances
from rsjax.operators.kernels import as_one_kernel, below, get, held, loop, once
from rsjax.operators.neighbourhoods import Neighbourhood
from rsjax.operators.ranking import leader
from rsjax.operators.walks import stream_at
from rsjax.protocols import (
    LETTERS,
    Context,
    Method,
    Proposal,
    Rule,
    Scores,
    Task,
    moves_per_evaluation,
)
from rsjax.randomness import Stream
from rsjax.settings import strong
from rsjax.spaces.domain import Domain

DISCRETE = LETTERS | {"integer", "permutation"}
_STEP_WORK = 2**17  # move costs, or other work that takes as long: a few milliseconds
_STEP_GROWTH = 1.125  # Early steps are short, so that targets and histories are finely resolved.
_TRIES = 16  # draws for each random move


class Burst(NamedTuple):
    """One step's accounts, where moves have costs."""

    used: Array  # move costs
    limit: Array
    work: Array  # beside the move costs
    x: Array  # the best point passed
    scores: Scores


class State(NamedTuple):
    walker: Walker
    known: Array  # whether the walker has its scores
    scan: Any
    lore: Any  # the method's own memory
    finished: Array
    key: Array
    draws: Array
    burst: Burst | None = None

    def random(self) -> tuple[Array, State]:
        """Four fresh words."""
        words = stream_at(self.key, self.draws, np.float32).bits(4)
        return words, self._replace(draws=self.draws + 1)

    @property
    def allowed(self) -> Any:
        """The move costs that may still be used."""
        return np.int32(2**30) if self.burst is None else self.burst.limit - self.burst.used

    def charged(self, used: Any, work: Any = 0) -> State:
        if self.burst is None:
            return self
        burst = self.burst._replace(used=self.burst.used + used, work=self.burst.work + work)
        return self._replace(burst=burst)

    def noted(self, leaving: Any = True) -> State:
        """Keeps the point if it is the step's best. Only one that is left uphill needs a copy."""
        if self.burst is None:
            return self
        x, scores = self.walker.x, self.walker.scores

        def keep(burst: Burst) -> Burst:
            return burst._replace(x=x, scores=scores, work=burst.work + len(x) // 64)

        record = leaving & (scores.value < self.burst.scores.value)
        return self._replace(burst=once(record, keep, self.burst))


class Feedback(NamedTuple):
    state: State
    points: Array
    scores: Scores


class Walking(Method):
    """A subclass gives `tick`, which makes about one move by its cost, and perhaps the hooks."""

    kinds = DISCRETE

    @property
    def neighbourhoods(self) -> tuple[Neighbourhood, ...]:
        return vars(self)["_moves"]

    @property
    def batch_size(self) -> int:
        return vars(self)["_size"]

    @property
    def uses_structure(self) -> bool:
        return vars(self)["_priced"]

    def ready(
        self, task: Task, moves: tuple[Neighbourhood, ...], priced: bool = True, block: int = 1
    ) -> Self:
        """The method prepared to make these moves, and on a black box to try `block` at once."""
        size = max(block, task.n_guesses, 1)
        return self.evolve(_moves=moves, _priced=priced, _size=size, _outermost=task.outermost)

    def first_lore(self, land: Any, walker: Walker) -> Any:
        return None

    def first_scan(self, land: Any, state: State) -> Any:
        return None

    def note(self, land: Any, state: State, move: Any, scores: Scores) -> State:
        """Called before any move is made."""
        return state

    def tick(self, land: Any, state: State) -> State:
        """Uses at least one move cost, and no more than are allowed."""
        raise NotImplementedError

    def probe(self, land: Landscape, told: Feedback) -> tuple[Proposal, State]:
        """One step on a black box."""
        raise NotImplementedError

    def landscape(self, ctx: Context) -> Any:
        if not self.uses_structure:
            return Landscape(self.neighbourhoods, ctx)
        is_tour = isinstance(ctx.structure, Distances)
        return Tours(self.neighbourhoods, ctx) if is_tour else Priced(ctx)

    def draw(self, rng: Stream, domain: Domain) -> Array:
        return rng.bits(2)

    def start(self, points: Array, ctx: Context) -> tuple[Proposal, State]:
        if vars(self).get("_from_guess") and not ctx.n_guesses:
            points = points.at[0].set(ctx.structure.guess().astype(points.dtype))
        state = self.entered(self.landscape(ctx), points[0], ctx.worst)
        active = jnp.arange(len(points)) < max(ctx.n_guesses, 1)
        return Proposal(points, active), state._replace(known=jnp.array(False))

    def update(self, state: State, points: Array, scores: Scores, ctx: Context) -> Feedback:
        return Feedback(state, points, scores)

    def generate(self, state: Feedback, noise: Array, ctx: Context) -> tuple[Proposal, State]:
        land, told = self.landscape(ctx), state
        old = told.state._replace(key=noise)
        if not land.priced:
            return self.probe(land, told._replace(state=old))
        point, scores = leader(told.points, told.scores, Rule())
        old = once(~old.known, lambda _: self.entered(land, point, scores)._replace(key=noise), old)
        rate = moves_per_evaluation(ctx.domain.dim)
        growth = _STEP_GROWTH ** jnp.minimum(ctx.step, 200).astype(np.float32)
        most = jnp.minimum(max(_STEP_WORK, 8 * land.evaluation_work), ctx.horizon * rate)
        work = jnp.minimum(16 * ctx.domain.dim * growth, most).astype(np.int32)
        used, best, new = self.run(old, ctx, jnp.clip(ctx.left - 1, 0, 2**24) * rate, work)
        points = jnp.broadcast_to(best, told.points.shape)
        return Proposal(points, jnp.arange(len(points)) == 0, extra=-(-used // rate)), new

    def entered(self, land: Any, point: Array, scores: Scores) -> State:
        """The first state."""
        walker, key, yes = land.enter(point, scores), jnp.zeros(2, np.uint32), jnp.array(True)
        state = State(walker, yes, None, self.first_lore(land, walker), ~yes, key, key[0])
        return strong(state._replace(scan=self.first_scan(land, state)), land.domain.dtype)

    def run(self, state: State, ctx: Context, limit: Any, work: Any) -> tuple[Array, Array, State]:
        """Move until `limit` costs or `work` are spent. Gives the costs used and the best point."""
        land = self.landscape(ctx)
        if land.drifts:

            def afresh(node: Any) -> Any:
                return node._replace(memory=land.costs.remember(node.x)) if _walks(node) else node

            state = jax.tree.map(afresh, state, is_leaf=_walks)
        zero = jnp.zeros((), np.int32)
        burst = Burst(zero, zero + limit, zero, state.walker.x, state.walker.scores)
        state, outermost = state._replace(burst=burst), vars(self)["_outermost"]
        used, new = as_one_kernel(_ticks, self, ctx, state, work, outermost=outermost)
        assert new.burst is not None
        return used, land.point(new.burst.x), new._replace(burst=None)

    def make(self, land: Any, state: State, move: Any, scores: Scores | None = None) -> State:
        """Make a move. On a black box, one without `scores` leaves them unknown."""
        if land.priced:
            scores = land.after(state.walker, move) if scores is None else scores
            state = state.noted(scores.value > state.walker.scores.value).charged(0, land.move_work)
            move, scores = held((move, scores), state.burst and state.burst.work)
        elif scores is None:
            state, scores = state._replace(known=jnp.array(False)), land.worst
        state = self.note(land, state, move, scores)
        return state._replace(walker=land.apply(state.walker, move)._replace(scores=scores))

    def shake(self, land: Any, state: State, count: Any) -> State:
        """Make `count` random moves, as far as possible at places that have not changed yet."""
        origin = state.walker.x

        def attempt(carry: tuple[Array, Array, State]) -> tuple[Any, Any, State]:
            made, tries, state = carry
            words, state = state.random()
            move, valid = land.move(state.walker, below(words[0], land.size))
            for place, _ in land.ends(state.walker, move):
                valid &= get(state.walker.x, place) == get(origin, place)
            state = once(valid, lambda state: self.make(land, state.charged(1), move), state)
            return made + valid, tries + 1, state

        def going(carry: tuple[Array, Array, State]) -> Array:
            return (carry[0] < count) & (carry[1] < _TRIES * count) & (carry[2].allowed > 0)

        state = state if land.priced else state._replace(known=jnp.array(False))
        return loop(going, attempt, (jnp.int32(0), jnp.int32(0), state))[2]

    def returned(self, land: Any, state: State, walker: Walker) -> State:
        """The state back at a point that was put `aside`."""
        state = state.noted().charged(0, land.copy_work if land.priced else 0)
        return state._replace(walker=walker._replace(agenda=state.walker.agenda))


def aside(walker: Walker) -> Walker:
    return walker._replace(agenda=None)


def unit(word: Array) -> Array:
    """A uniform on (0, 1)."""
    return ((word >> 9).astype(np.float32) + 0.5) * 2.0**-23


def _ticks(method: Walking, ctx: Context, state: State, work: Array) -> tuple[Array, State]:
    land = method.landscape(ctx)

    def going(state: Any) -> Array:
        return ~state.finished & (state.allowed > 0) & (state.burst.used + state.burst.work < work)

    last: Any = loop(going, lambda state: method.tick(land, state), state).noted()
    return last.burst.used, last


def _walks(node: Any) -> bool:
    return isinstance(node, Walker)
