"""Searches that scan a neighbourhood for a move, and react when they find none."""

from __future__ import annotations

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from rsjax.methods.discrete.landscape import Landscape
from rsjax.methods.discrete.tour_search import Cost, dynasearch, examine
from rsjax.methods.discrete.tours import Tours
from rsjax.methods.discrete.walking import Feedback, State, Walking
from rsjax.operators.branching import choose
from rsjax.operators.distances import Distances
from rsjax.operators.kernels import below, held, once
from rsjax.operators.neighbourhoods import (
    Dynasearch,
    Flips,
    Neighbourhood,
    OrOpt,
    Swaps,
    TwoOpt,
    wrap,
)
from rsjax.operators.ranking import best_index, leader
from rsjax.protocols import Method, Proposal, Rule, Scores, Task, UnsupportedSpace

_MOST_AT_ONCE = 128  # neighbours that a step evaluates on a black box
_MOST_MOVES = 2**30
_MOST_FOR_DYNASEARCH = 4096


class Scan(NamedTuple):
    """Progress through the moves of the current point."""

    first: Array  # the move that it starts with
    seen: Array
    move: Array  # the number of the best so far; -1 for none
    key: Scores  # what it is judged by
    scores: Scores


class Scanning(Walking):
    """A subclass says how moves are judged, and gives `react`."""

    neighbourhood: Neighbourhood | tuple[Neighbourhood, ...] = ()

    def check(self) -> None:
        self.check_types("neighbourhood", Neighbourhood)

    @property
    def takes_first(self) -> bool:
        """Whether it takes the first move that clears the bar, and not the best."""
        return False

    @property
    def always_reacts(self) -> bool:
        return False

    def judge(self, land: Any, state: State, move: Any, scores: Scores) -> Scores:
        """The key of a move that leads to `scores`."""
        return scores

    def bar(self, land: Any, state: State) -> Scores:
        """The key that a move must beat."""
        return state.walker.scores

    def edge_cost(self, land: Tours, state: State) -> Cost:
        """What a first-improvement descent on a tour goes by, in place of `judge`."""
        return land.distance

    def react(self, land: Any, state: State, moved: Array) -> State:
        """The state after a whole scan found no move, or with `always_reacts` after any scan."""
        raise NotImplementedError

    def prepare(self, task: Task) -> Method:
        chosen, priced = chosen_moves(type(self).__name__, vars(self)["neighbourhood"], task)
        size = sum(
            moves.size(part.domain)
            for part in task.domain.parts()
            for moves in chosen
            if part.domain.kinds <= moves.kinds
        )
        if size > _MOST_MOVES and not priced:
            raise ValueError(f"A neighbourhood can have at most 2**30 moves; this has {size:,}.")
        block = 1 if priced or self.takes_first else min(size, _MOST_AT_ONCE, task.horizon)
        return self.evolve(neighbourhood=chosen).ready(task, chosen, priced, block)

    def first_scan(self, land: Any, state: State) -> Scan:
        zero = jnp.zeros((), np.int32)
        return Scan(zero, zero, zero - 1, self.bar(land, state), state.walker.scores)

    def probe(self, land: Landscape, told: Feedback) -> tuple[Proposal, State]:
        state, batch = told.state, len(told.points)
        indices, _ = self._block(land, state, batch)

        def digest(state: State) -> State:
            def key(index: Array, scores: Scores) -> Scores:
                return self.judge(land, state, land.move(state.walker, index)[0], scores)

            keys = jax.vmap(key)(indices, told.scores).or_worst(told.scores.valid)
            at = best_index(keys, Rule())
            seen = self._saw(land, state, indices[at], keys.take(at), told.scores.take(at), batch)
            return self._conclude(land, seen)

        def arrive(state: State) -> State:
            walker = land.enter(*leader(told.points, told.scores, Rule()))
            return self._restart(land, state._replace(walker=walker, known=jnp.array(True)))

        state = choose(state.known, digest(state), arrive(state))
        indices, inside = self._block(land, state, batch)

        def neighbour(index: Array) -> tuple[Array, Array]:
            move, valid = land.move(state.walker, index)
            x = jnp.where(valid & state.known, land.apply(state.walker, move).x, state.walker.x)
            return land.point(x), valid

        points, valid = jax.vmap(neighbour)(indices)
        active = jnp.where(state.known, valid & inside, jnp.arange(batch) == 0)
        return Proposal(points, active & ~state.finished), state

    def tick(self, land: Any, state: State) -> State:
        if any(isinstance(moves, Dynasearch) for moves in self.neighbourhoods):
            walker, used = dynasearch(land, state.walker, state.allowed)
            stuck = walker.scores.value >= state.walker.scores.value
            return self._react_if(land, state._replace(walker=walker).charged(used), stuck)
        if self.takes_first and isinstance(land, Tours):
            return self._tick_on_agenda(land, state)

        def look(index: Array) -> tuple[Scores, Scores]:
            move, valid = land.move(state.walker, index)
            scores = land.after(state.walker, move)
            return self.judge(land, state, move, scores).or_worst(valid), scores

        if self.takes_first:
            index, count = wrap(state.scan.first + state.scan.seen, land.size), jnp.int32(1)
        else:
            indices = jnp.arange(land.size, dtype=np.int32)
            keys = jax.vmap(look)(indices)[0].or_worst(indices < state.allowed).value
            turns = jnp.where(
                keys == keys.min(), wrap(indices - state.scan.first, land.size), 2**30
            )
            index = wrap(turns.min() + state.scan.first, land.size)
            count = jnp.minimum(land.size, state.allowed)
        state = self._saw(land, state, *held((index, *look(index))), count).charged(count)
        return self._conclude(land, state)

    def _tick_on_agenda(self, land: Tours, state: State) -> State:
        def look(state: State) -> State:
            city, agenda = state.walker.agenda.pop()
            cost = self.edge_cost(land, state)
            move, used = examine(land, state.walker, city, cost, state.allowed)
            state = state._replace(walker=state.walker._replace(agenda=agenda)).charged(used)
            return once(move.q > 0, lambda state: self.make(land, state, move), state)

        idle = state.walker.agenda.size == 0
        state = once(~idle, look, state).charged(idle)
        return self._react_if(land, state, idle)

    def _block(self, land: Landscape, state: State, count: int) -> tuple[Array, Array]:
        """The next moves of the scan, and which of them it has not seen."""
        turns = state.scan.seen + jnp.arange(count, dtype=np.int32)
        return (state.scan.first + turns) % land.size, turns < land.size

    def _saw(
        self, land: Any, state: State, index: Array, key: Scores, scores: Scores, count: Any
    ) -> State:
        """Enter the best of the next `count` moves."""
        old = state.scan
        old = old._replace(key=self.bar(land, state).where(old.move < 0, old.key))
        scan = choose(
            Rule().better(key, old.key), Scan(old.first, old.seen, index, key, scores), old
        )
        return state._replace(scan=scan._replace(seen=old.seen + count))

    def _conclude(self, land: Any, state: State) -> State:
        """Move or react, if the scan has gone far enough."""
        scan = state.scan
        complete, found = scan.seen >= land.size, scan.move >= 0
        moved = found & (complete | self.takes_first)

        def end(state: State) -> State:
            move = land.move(state.walker, jnp.maximum(scan.move, 0))[0]
            state = once(moved, lambda state: self.make(land, state, move, scan.scores), state)
            # Under `vmap`, chains in mid-scan come here too, and must not ask for a reaction.
            reacts = (moved & self.always_reacts) | (complete & ~moved)
            state = once(reacts, lambda state: self.react(land, state, moved), state)
            return self._restart(land, state, moved & self.takes_first)

        return once(moved | complete, end, state)

    def _restart(self, land: Any, state: State, onward: Any = False) -> State:
        """A new scan, from a random move or onward from where the last one stopped."""
        words, state = state.random()
        old = state.scan
        first = jnp.where(onward, (old.first + old.seen) % land.size, below(words[0], land.size))
        return state._replace(scan=old._replace(first=first, seen=0 * first, move=0 * first - 1))

    def _react_if(self, land: Any, state: State, stuck: Array) -> State:
        stuck &= state.allowed > 0  # The last search may have been cut short.
        return once(stuck, lambda state: self.react(land, state, jnp.array(False)), state)


def chosen_moves(
    name: str, given: tuple[Neighbourhood, ...], task: Task
) -> tuple[tuple[Neighbourhood, ...], bool]:
    """The neighbourhoods to search, and whether the problem gives the costs of their moves."""
    costs, kinds = task.structure, {type(moves) for moves in given}
    if isinstance(costs, Distances):
        if Dynasearch in kinds and len(given) == 1 and costs.symmetric:
            if costs.cities > _MOST_FOR_DYNASEARCH:
                raise ValueError(f"Dynasearch takes at most {_MOST_FOR_DYNASEARCH:,} cities.")
            return given, True
        # Reversing a stretch of an asymmetric tour has no cheap cost.
        able = (TwoOpt(), OrOpt(None)) if costs.symmetric else (OrOpt(None),)
        if kinds <= set(map(type, able)):
            return given or able, True
    elif costs is not None:
        own = costs.neighbourhood
        if not given or [jax.tree.structure(m) for m in given] == [jax.tree.structure(own)]:
            return (own,), True
    if Dynasearch in kinds:
        raise ValueError(
            "Dynasearch must be the only neighbourhood, and needs a symmetric rs.problems.TSP that"
            " is minimised with no further constraints."
        )
    chosen = given or (Flips(), TwoOpt(), OrOpt(1), Swaps())
    if missing := task.domain.kinds.difference(*(moves.kinds for moves in chosen)):
        raise UnsupportedSpace(
            f"{name}'s neighbourhood cannot move {' or '.join(sorted(missing))} variables."
            " Pass a tuple with one that can, or leave it at its default."
        )
    return tuple(moves for moves in chosen if moves.kinds & task.domain.kinds), False
