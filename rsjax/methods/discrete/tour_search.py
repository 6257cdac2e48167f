"""Finding an improving move on a tour without looking at most of them."""

from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from rsjax.methods.discrete.landscape import Walker
from rsjax.methods.discrete.tours import NO_TURN, TURN_A, TURN_B, TURN_C, Exchange, Tours, costs_of
from rsjax.operators.kernels import get, loop, put
from rsjax.protocols import Scores

Cost = Callable[[Array, Array], Array]


class Find(NamedTuple):
    gain: Array
    shape: Array  # the sense, q, r and turn of the best move; q is 0 while there is none
    used: Array

    def offer(self, valid: Any, gain: Array, *shape: Any) -> "Find":
        better = valid & (gain > self.gain)
        kept = jnp.where(better, jnp.stack(shape).astype(np.int32), self.shape)
        return Find(jnp.where(better, gain, self.gain), kept, self.used + 1)


def examine(
    land: Tours, walker: Walker, a: Array, cost: Cost, allowed: Array
) -> tuple[Exchange, Array]:
    """An improving move that joins `a` to a near city, or else one with q = 0; and the costs used.

    It exchanges the edges a-b for a-c, d-c for d-e, and e-f for f-b. A chain is followed only while
    it gains: an improving move does so from at least one of its cities (Lin and Kernighan 1973).
    """
    n, width, origin = land.n, land.near.shape[1], get(walker.memory, a)

    def third_edges(find: Find, sense: Any, gain: Array, ends: Any, ahead: Any, go: Any) -> Find:
        """`ahead` tells whether d follows c, so that b-d would close the tour."""
        b, d, at_c = ends

        def going(carry: tuple[Array, Find]) -> Array:
            rank, find = carry
            e = get(land.near, d, jnp.minimum(rank, width - 1))
            return (rank < width) & (gain - cost(d, e) > find.gain) & (find.used + 2 <= allowed)

        def close(carry: tuple[Array, Find]) -> tuple[Array, Find]:
            rank, find = carry
            e = get(land.near, d, rank)
            at_e = jnp.where(e == a, n, land.offset(walker, origin, sense, e))
            beyond = at_e > at_c
            cut = jnp.where(ahead, at_c, at_c - 1)
            # f lies before e, or after it.
            forms = [(at_e - 1, cut, at_e - 1, jnp.where(ahead, TURN_A, NO_TURN), beyond)]
            if land.symmetric:
                q, r = jnp.where(ahead, at_e, cut), jnp.where(ahead, cut, at_e)
                forms.append((at_e + 1, q, r, jnp.where(ahead, TURN_C, TURN_B), True))
            for at_f, q, r, turn, valid in forms:
                f = land.city(walker, origin, sense, jnp.minimum(at_f, n))
                valid &= (q < r) & (r < n)
                if land.longest < n:
                    valid &= _shifted(n - r, q, r - q, turn) <= land.longest
                total = gain - cost(d, e) + cost(f, e) - cost(f, b)
                find = find.offer(valid, total, sense, q, r, turn)
            return rank + 1, find

        return loop(going, close, (jnp.where(go, 0, width).astype(np.int32), find))[1]

    def second_edges(carry: tuple[Array, Array, Find]) -> tuple[Array, Array, Find]:
        sense, turn, find = carry
        rank, ahead = (turn >> 1, turn & 1 == 0) if land.symmetric else (turn, jnp.array(False))
        b, c = land.city(walker, origin, sense, 1), get(land.near, a, rank)
        at_c = land.offset(walker, origin, sense, c)
        d = land.city(walker, origin, sense, jnp.where(ahead, at_c + 1, at_c - 1))
        ab, ac, dc, bd = costs_of([(a, b), (a, c), (d, c), (b, d)], cost)
        gain, gains = ab - ac + dc, ab - ac > find.gain
        possible = gains & (at_c > 1) & ~(ahead & (at_c == n - 1))
        find = find.offer(possible & ahead & land.two_opt, gain - bd, sense, at_c, at_c + 1, TURN_A)
        if land.longest:
            find = third_edges(find, sense, gain, (b, d, at_c), ahead, possible)
        over = ~gains | (turn + 1 == width * (1 + land.symmetric))
        return jnp.where(over, sense - 2, sense), jnp.where(over, 0, turn + 1), find

    def searching(carry: tuple[Array, Array, Find]) -> Array:
        return (carry[0] >= -int(land.symmetric)) & (carry[2].used < allowed)

    zero = jnp.zeros((), np.int32)
    around = costs_of([(a, land.city(walker, origin, 1, side)) for side in (-1, 1)], cost)
    find = Find(_rounding(abs(around).sum(dtype=around.dtype)), jnp.zeros(4, np.int32), zero)
    find = loop(searching, second_edges, (zero + 1, zero, find))[2]
    return Exchange(origin, *find.shape), jnp.maximum(find.used, 1)


def dynasearch(land: Tours, walker: Walker, allowed: Array) -> tuple[Walker, Array]:
    """The tour after the best set of reversals that do not overlap, and the costs used.

    With place n repeating place 0, G(j) is the best gain up to place j: the larger of G(j - 1) and
    of G(i) + the gain of reversing i + 1 .. j - 1.
    """
    here, following = walker.x, jnp.roll(walker.x, -1)
    lengths, places = land.distance(here, following), jnp.arange(land.n, dtype=np.int32)

    def extend(carry: Any) -> Any:
        j, used, best, gains, sources = carry
        last, end = get(here, j - 1), get(following, j - 1)
        removed = lengths + get(lengths, j - 1)
        gain = removed - land.distance(here, last) - land.distance(following, end)
        options = jnp.where((places <= j - 3) & (gain > _rounding(removed)), gains[:-1] + gain, 0)
        source = jax.lax.argmax(options, 0, np.int32)
        source, best = jnp.where(options.max() > best, source, -1), jnp.maximum(best, options.max())
        return j + 1, used + j - 2, best, put(gains, j, best), put(sources, j, source)

    def undo(carry: tuple[Array, Walker]) -> tuple[Array, Walker]:
        j, walker = carry
        i = get(sources, j)
        walker = land.reverse(walker, i + 1, 1, jnp.where(i < 0, 0, j - i - 1))
        return jnp.where(i < 0, j - 1, i), walker

    gains = jnp.zeros(land.n + 1, lengths.dtype)
    first = jnp.int32(3), jnp.int32(0), gains[0], gains, jnp.full(land.n + 1, -1, np.int32)
    j, used, best, _, sources = loop(
        lambda carry: (carry[0] <= land.n) & (carry[1] + carry[0] - 2 <= allowed), extend, first
    )
    walker = loop(lambda carry: carry[0] > 2, undo, (j - 1, walker))[1]
    walker = walker._replace(scores=Scores(walker.scores.value - best))
    return walker, jnp.where(j <= land.n, allowed, jnp.maximum(used, 1))


def _shifted(a: Array, b: Array, c: Array, turn: Array) -> Array:
    """The length of the stretch that a move puts elsewhere. One city needs no turning."""
    turned = jnp.where(turn == TURN_A, a, jnp.where(turn == TURN_B, b, c))
    return jnp.where((turn == NO_TURN) | (turned == 1), jnp.minimum(a, jnp.minimum(b, c)), turned)


def _rounding(length: Array) -> Array:
    """A gain that may be nothing but rounding."""
    return (
        0 * length if length.dtype.kind == "i" else 16 * jnp.finfo(length.dtype).eps * abs(length)
    )
