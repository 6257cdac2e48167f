"""Local search, and the two methods that kick it out of its optima."""

from __future__ import annotations

import math
from typing import Any, NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import Array

from rsjax.methods.discrete.landscape import Walker
from rsjax.methods.discrete.scanning import Scanning
from rsjax.methods.discrete.tours import NO_TURN, Agenda, Exchange, Tours
from rsjax.methods.discrete.walking import Feedback, State, aside, unit
from rsjax.operators.kernels import get, once, repeat
from rsjax.protocols import Rule, Scores

_MOST_KICKS = 20


class Descent(Scanning):
    """A method that goes down to a local optimum before it does anything else."""

    improvement: str = "first"

    def check(self) -> None:
        super().check()
        self.check_option("improvement", ("first", "best"))

    @property
    def takes_first(self) -> bool:
        return self.improvement == "first"

    def kick(self, land: Any, state: State, count: Any) -> State:
        """Make `count` random moves; on a tour, double bridges between nearby cuts."""
        if not isinstance(land, Tours):
            return self.shake(land, state, count)

        def bridge(_: Array, state: State) -> State:
            words, state = state.random()
            city, cuts = land.bridge(state.walker, words)
            # A B C D becomes A C D B, and then A D C B.
            shapes = jnp.stack([cuts[::2], cuts[1:] - cuts[0]])

            def half(at: Array, state: State) -> State:
                q, r = get(shapes, at)
                move = Exchange(get(state.walker.memory, city), 1, q, r, NO_TURN)
                valid = (q > 0) & (q < r) & (state.allowed > 0)
                return once(valid, lambda state: self.make(land, state.charged(1), move), state)

            return repeat(0, 2, half, state)

        return repeat(0, count, bridge, state)


class LocalSearch(Descent):
    """Takes improving moves until none is left, and then stops.

    Alone, with many chains, it is a multistart. It is also the local part for `Memetic`.

    Args:
        neighbourhood: One or a tuple of `Flips`, `Swaps`, `TwoOpt`, `OrOpt` and `Dynasearch` from
            `rs.operators`. Default: the moves whose costs the problem gives; on a black box, flips,
            swaps, reversals and the shift of one item.
        improvement: Take the "first" improving move that is found, or the "best" of all.
    """

    def first_lore(self, land: Any, walker: Walker) -> Any:
        # A move can open another far from the agenda's cities, so a last round asks them all.
        return jnp.array(False) if isinstance(land, Tours) and self.takes_first else None

    def note(self, land: Any, state: State, move: Any, scores: Scores) -> State:
        return state if state.lore is None else state._replace(lore=jnp.array(True))

    def react(self, land: Any, state: State, moved: Array) -> State:
        if state.lore is not None:
            walker = state.walker._replace(agenda=Agenda.full(state.walker.x))
            return state._replace(walker=walker, finished=~state.lore, lore=False)
        if land.priced:
            return state._replace(finished=jnp.array(True))
        valid = state.walker.scores.valid  # Among nothing but NaN, it looks elsewhere.
        lost = once(~valid, lambda state: self.shake(land, state, land.domain.dim), state)
        return lost._replace(finished=valid)

    def converged(self, state: Feedback) -> Array:
        return state.state.finished


class Incumbent(NamedTuple):
    walker: Walker
    kicks: Array  # how many so far, or the moves in the last one
    rise: Any = None  # from one optimum to a worse one, as a running mean


class IteratedLocalSearch(Descent):
    """Kicks its local optimum, descends again, and keeps the new one unless it is worse.

    The best choice for tours, where a kick is a double bridge and only the cities around it are
    searched again.

    Args:
        neighbourhood, improvement: As for `LocalSearch`.
        kicks: The random moves in a kick. Default: one double bridge, or else a move for every
            tenth variable, but from 3 to 20.
        temperature: A worse optimum is kept by Metropolis' rule. The temperature starts at this
            share of the usual rise and falls to 0, again and again, each time twice as slowly.
        restart: Whether each of these coolings starts from a scrambled point.

    After Lourenco, Martin and Stutzle (2003); the defaults are ours.
    """

    kicks: int | None = None
    temperature: float = 0.0
    restart: bool = False

    def check(self) -> None:
        super().check()
        if self.kicks is not None:
            self.check_count("kicks")
        self.check_number("temperature", 0)
        self.check_type("restart", bool)

    def first_lore(self, land: Any, walker: Walker) -> Incumbent:
        return Incumbent(aside(walker)._replace(scores=land.worst), jnp.uint32(0), jnp.float32(0))

    def react(self, land: Any, state: State, moved: Array) -> State:
        words, state = state.random()
        rise = Rule().rise(state.walker.scores, state.lore.walker.scores, np.float32)
        _, count, usual = state.lore
        dim = land.domain.dim
        heat = 1 - jnp.log2(1 + count.astype(np.float32) / dim) % 1
        accepted = rise <= -self.temperature * heat * usual * jnp.log(unit(words[0]))
        learnt = jnp.where(usual > 0, usual + (rise - usual) / 64, rise)
        usual = jnp.where((rise > 0) & (rise < math.inf), learnt, usual)
        state = _settle(self, land, state, accepted, count + 1, usual)
        kicks = self.kicks or (
            1 if isinstance(land, Tours) else min(max(dim // 10, 3), _MOST_KICKS)
        )
        if not self.restart:
            return self.kick(land, state, kicks)
        laps = count // np.uint32(dim) + 1
        cooled = (count % np.uint32(dim) == dim - 1) & (laps & (laps + 1) == 0)
        kept = state.lore.walker._replace(scores=state.lore.walker.scores.or_worst(~cooled))
        state = state._replace(lore=state.lore._replace(walker=kept))
        return self.kick(land, state, jnp.where(cooled, dim, kicks))


class VariableNeighbourhoodSearch(Descent):
    """Jumps k random moves away and descends. Success resets k to 1, and failure raises it.

    Args:
        neighbourhood, improvement: As for `LocalSearch`.
        k_max: The longest jump, after which k is 1 again. On a tour, k counts double bridges.

    After Mladenovic and Hansen (1997), as recalled; an optimum that ties is kept too.
    """

    k_max: int = 10

    def check(self) -> None:
        super().check()
        self.check_count("k_max")

    def first_lore(self, land: Any, walker: Walker) -> Incumbent:
        return Incumbent(aside(walker)._replace(scores=land.worst), jnp.zeros((), np.int32))

    def react(self, land: Any, state: State, moved: Array) -> State:
        new, old = state.walker.scores, state.lore.walker.scores
        k = jnp.where(Rule().better(new, old), 1, state.lore.kicks % self.k_max + 1)
        return self.kick(land, _settle(self, land, state, ~Rule().better(old, new), k), k)


def _settle(method: Descent, land: Any, state: State, accepted: Array, *rest: Array) -> State:
    """Make the new optimum the incumbent, or go back to the old one."""
    kept = once(accepted, lambda _: aside(state.walker), state.lore.walker)
    state = once(~accepted, lambda state: method.returned(land, state, kept), state)
    return state._replace(lore=Incumbent(kept, *rest))
