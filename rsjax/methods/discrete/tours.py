"""Moves on a tour whose distances are known."""

from __future__ import annotations

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from rsjax.methods.discrete.landscape import Priced, Walker
from rsjax.operators.kernels import below, get, held, loop, put, repeat
from rsjax.operators.neighbourhoods import Neighbourhood, OrOpt, TwoOpt, wrap
from rsjax.operators.permutations import inverse
from rsjax.protocols import Context, Scores, worst_value

TURN_A, TURN_B, TURN_C, NO_TURN = range(4)
_BRIDGE = 30  # the most cities between two cuts, in seven kicks out of eight


class Exchange(NamedTuple):
    """Cuts a tour into stretches A B C, and joins them as A C B with at most one turned round.

    Offsets count from `origin`, the last place of A, in direction `sense`. B runs from 1 to `q`,
    and C from there to `r`. With A turned and one city in C, this is a 2-opt move.
    """

    origin: Any
    sense: Any
    q: Any
    r: Any
    turn: Any


class Agenda(NamedTuple):
    """A ring of waiting cities, with one spare slot."""

    ring: Array
    waiting: Array  # how often each city was pushed since it was last popped
    head: Array
    size: Array

    @staticmethod
    def full(cities: Array) -> Agenda:
        ring, count = jnp.pad(cities, (0, 1)), jnp.asarray(len(cities), np.int32)
        return Agenda(ring, jnp.ones_like(cities), 0 * count, count)

    def push(self, cities: Array) -> Agenda:
        def one(at: Array, old: Agenda) -> Agenda:
            city = get(cities, at)
            ring = put(old.ring, wrap(old.head + old.size, len(old.ring)), city)
            waiting = put(old.waiting, city, get(old.waiting, city) + 1)
            return Agenda(ring, waiting, old.head, old.size + (get(waiting, city) == 1))

        return repeat(0, len(cities), one, self)

    def pop(self) -> tuple[Array, Agenda]:
        city, head = get(self.ring, self.head), wrap(self.head + 1, len(self.ring))
        return city, Agenda(self.ring, put(self.waiting, city, 0), head, self.size - 1)


class Tours(Priced):
    """The memory is each city's place, and a feature is an edge."""

    def __init__(self, neighbourhoods: tuple[Neighbourhood, ...], ctx: Context) -> None:
        self.ctx, self.domain, self.costs = ctx, ctx.domain, ctx.structure
        self.n, self.near, self.symmetric = self.costs.cities, self.costs.near, self.costs.symmetric
        self.distance = self.costs.between
        self.two_opt = any(isinstance(moves, TwoOpt) for moves in neighbourhoods)
        shifts = [moves for moves in neighbourhoods if isinstance(moves, OrOpt)]
        self.longest = max((moves.longest or self.n for moves in shifts), default=0)
        lengths = range(1, max((moves.lengths(self.n) for moves in shifts), default=0) + 1)
        # Each form joins a city to a neighbour: its sense, q and r from that neighbour, and turn.
        forms = [(-1, length - 1, NO_TURN) for length in lengths]
        if self.symmetric:
            forms += [(-length, 0, TURN_C) for length in lengths[1:]]
            forms += [(0, 1, TURN_A)] * self.two_opt
        senses = (1, -1) if self.symmetric else (1,)
        rows = [(sense, *form) for sense in senses for form in forms or [(0, 0, NO_TURN)]]
        self._forms = np.array(rows, np.int32)
        self.size = self.near.size * len(rows)
        self.worst = Scores(worst_value(jax.eval_shape(self.distance, 0, 0).dtype))
        self.drifts, self.copy_work = False, 1 + self.n // 64
        self.move_work, self.evaluation_work = 8 + self.n // 64, self.n
        self._number_features(self.n, self.n)

    def enter(self, point: Array, scores: Scores) -> Walker:
        x = point.astype(np.int32)
        x = x if self.costs.closed else jnp.append(x, np.int32(self.n - 1))
        return Walker(x, inverse(x), self.height(scores), Agenda.full(x))

    def point(self, x: Array) -> Array:
        if not self.costs.closed:
            after = jnp.argmax(x).astype(np.int32) + jnp.arange(1, self.n, dtype=np.int32)
            x = get(x, wrap(after, self.n))
        return x.astype(self.domain.dtype)

    def city(self, walker: Walker, origin: Any, sense: Any, offset: Any) -> Array:
        return get(walker.x, wrap(origin + sense * offset, self.n))

    def offset(self, walker: Walker, origin: Any, sense: Any, city: Array) -> Array:
        return wrap(sense * (get(walker.memory, city) - origin), self.n)

    def move(self, walker: Walker, index: Array) -> tuple[Exchange, Array]:
        pair, form = jnp.divmod(index, len(self._forms))
        city, rank = jnp.divmod(pair, self.near.shape[1])
        sense, q, r, turn = get(jnp.asarray(self._forms), form)
        origin = get(walker.memory, city)
        offset = self.offset(walker, origin, sense, get(self.near, city, rank))
        q, r = offset + q, offset + r
        valid = (offset > 1) & (q > 0) & (q < r) & (r < self.n)
        return Exchange(origin, sense, q * valid, r * valid, turn), valid

    def edges(self, walker: Walker, move: Exchange) -> tuple[list[Any], list[Any]]:
        """The three edges that a move removes, and the three that it adds."""
        offsets = 0, 1, move.q, move.q + 1, move.r, move.r + 1
        a1, b0, b1, c0, c1, a0 = (self.city(walker, move.origin, move.sense, at) for at in offsets)
        removed = [(a1, b0), (b1, c0), (c1, a0)]
        # A' C B is written as A B' C', so that the first new edge always leaves the origin.
        turn_a = move.turn == TURN_A
        b0, b1 = _ordered(turn_a | (move.turn == TURN_B), b0, b1)
        c0, c1 = _ordered(turn_a | (move.turn == TURN_C), c0, c1)
        (first, middle), (end, last) = _ordered(turn_a, c0, b0), _ordered(turn_a, c1, b1)
        return removed, [(a1, first), (end, middle), (last, a0)]

    def change(self, walker: Walker, move: Exchange) -> Array:
        return self._difference(walker, move, self.distance)

    def penalty_change(self, walker: Walker, move: Exchange, penalties: Array) -> Array:
        return self._difference(walker, move, lambda a, b: get(penalties, self.edge(a, b)))

    def apply(self, walker: Walker, move: Exchange) -> Walker:
        cities = jnp.stack(jax.tree.leaves(self.edges(walker, move)[0]))
        origin, sense, q, r, turn = move
        # The stretches are a cycle, so the longest can play A, which stays where it is.
        lengths = jnp.stack([self.n - r, q, r - q] * 2)
        kept = jnp.where(lengths[0] >= jnp.maximum(q, r - q), 0, jnp.where(2 * q >= r, 1, 2))
        start = origin + sense * (1 + jnp.where(kept == 0, 0, jnp.where(kept == 1, q, r)))
        b, c = get(lengths, kept + 1), get(lengths, kept + 2)
        turn = jnp.where(turn == NO_TURN, turn, wrap(turn - kept, 3))
        starts = wrap(jnp.stack([start, wrap(start, self.n) + sense * b, start]), self.n)
        counts = jnp.stack([b * (turn != TURN_B), c * (turn != TURN_C), (b + c) * (turn != TURN_A)])

        cities, counts = held((cities, counts))

        def reverse(at: Array, walker: Walker) -> Walker:
            return self.reverse(walker, get(starts, at), sense, get(counts, at))

        return repeat(0, 3, reverse, walker._replace(agenda=walker.agenda.push(cities)))

    def reverse(self, walker: Walker, start: Array, sense: Any, count: Array) -> Walker:
        """Turn round `count` cities from place `start` on."""

        def exchange(carry: Any) -> Any:
            left, i, j, a, b, x, places = carry
            x, places = put(put(x, i, b), j, a), put(put(places, b, i), a, j)
            i, j = wrap(i + sense, self.n), wrap(j - sense, self.n)
            return left - 1, i, j, get(x, i), get(x, j), x, places

        end = wrap(start + sense * jnp.maximum(count - 1, 0), self.n)
        first = count >> 1, start, end, get(walker.x, start), get(walker.x, end), *walker[:2]
        x, places = loop(lambda carry: carry[0] > 0, exchange, first)[-2:]
        return walker._replace(x=x, memory=places)

    def bridge(self, walker: Walker, words: Array) -> tuple[Array, Array]:
        """A random city, and the offsets of three more cuts near it, which may coincide."""
        most = max((self.n - 1) // 3, 1)
        reach = jnp.where(words[0] & 7 == 0, most, min(_BRIDGE, most))
        lengths = 1 + below(words[1:], jnp.full(3, reach))
        cuts = jnp.stack([lengths[0], lengths[0] + lengths[1], lengths.sum(dtype=np.int32)])
        return below(words[0], self.n), jnp.minimum(cuts, self.n - 1)

    def edge(self, a: Array, b: Array) -> Array:
        return self.feature(*_ordered(self.symmetric & (a > b), a, b))

    def added(self, walker: Walker, move: Exchange) -> list[Array]:
        return [self.edge(*self.edges(walker, move)[1][0])]

    def dropped(self, walker: Walker, move: Exchange) -> list[Array]:
        return [self.edge(*edge) for edge in self.edges(walker, move)[0]]

    def ends(self, walker: Walker, move: Exchange) -> list[tuple[Array, Array]]:
        return []

    def present(self, x: Array) -> Array:
        return self.edge(x, jnp.roll(x, -1))

    def _difference(self, walker: Walker, move: Exchange, cost: Any) -> Array:
        removed, added = self.edges(walker, move)
        costs = costs_of(added + removed, cost)
        return jnp.sum(costs * np.repeat(np.array([1, -1], costs.dtype), 3), dtype=costs.dtype)


def costs_of(edges: list[Any], cost: Any) -> Array:
    """One look-up for all: XLA splits up a loop that has two independent reads of a big matrix."""
    return cost(*map(jnp.stack, zip(*edges, strict=True)))


def _ordered(swap: Any, a: Array, b: Array) -> tuple[Array, Array]:
    return jnp.where(swap, b, a), jnp.where(swap, a, b)
