"""Searches that visit every point of a finite space once."""

import math
from typing import Any, ClassVar, NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from rsjax.methods.stepping.pure_random import BlindSearch
from rsjax.operators.numbering import count_on, digits_of, points_of, radices, scramble
from rsjax.protocols import CONTINUOUS, EVERY_KIND, Context, Method, Proposal, Scores, Task
from rsjax.randomness import Stream
from rsjax.spaces.base import is_traced
from rsjax.spaces.domain import Domain

_MOST_SHUFFLED = 1024


class Tour(NamedTuple):
    first: Array  # the points of the first step, which later steps skip
    origin: Array  # the digits of the very first, from which all others are measured
    place: Array  # how far the count has got, in digits
    ended: Array  # whether it has passed the last point
    pending: Array  # which points of the last proposal were new
    order: Any  # a subclass's own


class ExhaustiveSearch(BlindSearch):
    """Counts through the space. A subclass may rearrange the count."""

    kinds: ClassVar[frozenset[str]] = EVERY_KIND - CONTINUOUS

    def opening(self, points: Array, ctx: Context) -> tuple[Array, Any]:
        """The points that lead the first step, and the first `order`."""
        raise NotImplementedError

    def arrange(self, order: Any, digits: Array, noise: Any, ctx: Context) -> tuple[Array, Any]:
        """Where the next numbers of the count lie from the origin, and the new `order`."""
        return digits, order

    def start(self, points: Array, ctx: Context) -> tuple[Proposal, Tour]:
        points, order = self.opening(ctx.domain.snap(points), ctx)
        first = points[: max(ctx.n_guesses, 1)]
        repeated = jnp.tril(_equal(first, first), -1).any(axis=1)
        active = jnp.pad(~repeated, (0, len(points) - len(first)))
        origin = digits_of(ctx.domain, first[0])
        state = Tour(first, origin, jnp.zeros_like(origin), jnp.array(False), active, order)
        return Proposal(points, active), state

    def update(self, state: Tour, points: Array, scores: Scores, ctx: Context) -> Tour:
        # A point without a value may have been cut by the budget. If it was only invalid, the
        # chain is still running, and converges after one empty step.
        return state._replace(pending=state.pending & ~scores.valid)

    def converged(self, state: Tour) -> Array:
        return state.ended & ~state.pending.any()

    def generate(self, state: Tour, noise: Any, ctx: Context) -> tuple[Proposal, Tour]:
        radix = radices(ctx.domain)
        digits, beyond = count_on(state.place, jnp.arange(self.batch_size + 1), radix)
        beyond |= state.ended
        moves, order = self.arrange(state.order, digits[:-1], noise, ctx)
        moved = state.origin + moves
        points = points_of(ctx.domain, jnp.where(moved < radix, moved, moved - radix))
        active = ~beyond[:-1] & ~_equal(points, state.first).any(axis=1)
        state = state._replace(place=digits[-1], ended=beyond[-1], pending=active, order=order)
        return Proposal(points, active), state


class SequentialSearch(ExhaustiveSearch):
    """Every point of a finite space in a fixed order: brute force, whatever the seed.

    The order is lexicographic, with the last element changing fastest. Among several variables,
    choices and bits change slowest, then integers, then permutations. With `x0`, the guesses come
    first, and each element then cycles from its value in the first guess. No point is evaluated
    twice, and the chain converges when none is left.

    Args:
        pop_size: Points evaluated at once. It does not change the order. Default: 64.

    Clerc (2015).
    """

    def draw(self, rng: Stream, domain: Domain) -> None:
        return None

    def opening(self, points: Array, ctx: Context) -> tuple[Array, None]:
        if ctx.n_guesses:
            return points, None
        return points_of(ctx.domain, jnp.zeros(points.shape, int)), None


class Shuffle(NamedTuple):
    key: Array
    table: Array  # the first numbers of the count, in a uniform order


class SearchWithoutRepetition(ExhaustiveSearch):
    """Every point of a finite space in a random order.

    A unique optimum among M points is found within t evaluations with chance t / M. No point is
    evaluated twice, and the chain converges when none is left. Up to 1,024 points, all orders are
    equally likely. A larger space is never stored: its order is a pseudo-random bijection, drawn
    for each chain, in which every point is equally likely at every place.

    Args:
        pop_size: Points evaluated at once. It does not change the order. Default: 64.

    Clerc (2015).
    """

    _table_size = 0
    _scrambled = True

    def prepare(self, task: Task) -> Method:
        sized = super().prepare(task)
        if is_traced(task.domain.width):
            # The size is unknown, so do both: a bijection keeps a uniform order uniform.
            return sized.evolve(_table_size=_MOST_SHUFFLED)
        count = math.prod(radices(task.domain).tolist())
        if count > _MOST_SHUFFLED:
            return sized
        return sized.evolve(_table_size=2 ** (count - 1).bit_length(), _scrambled=False)

    def draw(self, rng: Stream, domain: Domain) -> Array:
        return rng.bits(2)

    def opening(self, points: Array, ctx: Context) -> tuple[Array, Shuffle]:
        return points, Shuffle(jnp.zeros(2, np.uint32), jnp.zeros(self._table_size, np.int32))

    def arrange(
        self, order: Shuffle, digits: Array, noise: Array, ctx: Context
    ) -> tuple[Array, Shuffle]:
        radix, size = radices(ctx.domain), self._table_size
        count = jnp.prod(radix.astype(np.float32))

        def stream(key: Array, use: int) -> Stream:
            return Stream(key, use, np.zeros(2, np.uint32), ctx.domain.dtype)

        def shuffle() -> Shuffle:
            index = jnp.arange(size, dtype=np.int32)
            # Two words a point, since ties would favour the original order.
            keys = index >= count, *stream(noise, 0).bits((2, size))
            return Shuffle(noise, lax.sort((*keys, index), num_keys=3)[-1])

        order = lax.cond(ctx.step == 1, shuffle, lambda: order)
        if size:
            batches = jnp.minimum(ctx.step - 1, size).astype(np.int32)
            index = batches * len(digits) + jnp.arange(len(digits))
            listed, _ = count_on(0 * radix, order.table[jnp.minimum(index, size - 1)], radix)
            digits = jnp.where((index < size)[:, None], listed, digits)
        if self._scrambled:
            digits = scramble(stream(order.key, 1), digits, radix)
        return digits, order


def _equal(points: Array, others: Array) -> Array:
    return (points[:, None] == others).all(axis=-1)
