"""The points of a finite space as numbers in a mixed radix, with one digit a coordinate.

A level is its own digit, and a permutation is its Lehmer code. No number is ever held whole, so a
space may have any size.
"""

import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from rsjax.randomness import Stream
from rsjax.spaces.base import namespace
from rsjax.spaces.domain import Domain

# Each round leaves two numbers related with chance 1/2.
_ROUNDS = 24


def radices(domain: Domain) -> Array:
    """How many values each digit takes. It is a NumPy array if the bounds are."""
    xp = namespace(domain.width)
    pieces = [
        np.arange(block.size, 0, -1) if block.kind == "permutation" else domain.width[span]
        for block, span in domain.spans()
    ]
    return xp.concatenate([piece.astype(int) for piece in pieces])


def digits_of(domain: Domain, point: Array) -> Array:
    """The number of one encoded point."""
    digits = point.astype(int)
    for span in _permutations(domain):
        items = digits[span]
        digits = digits.at[span].set(jnp.triu(items[:, None] > items).sum(axis=1))
    return digits


def points_of(domain: Domain, digits: Array) -> Array:
    """The encoded points for numbers in rows."""
    for span in _permutations(domain):
        digits = digits.at[:, span].set(_from_lehmer(digits[:, span]))
    return digits.astype(domain.dtype)


def count_on(digits: Array, offsets: Array, radix: Array) -> tuple[Array, Array]:
    """One number plus each offset, in rows, and whether each sum passed the last number."""

    def add(carry: Array, column: tuple[Array, Array]) -> tuple[Array, Array]:
        total = carry + column[0]
        return lax.div(total, column[1]), lax.rem(total, column[1])

    carry, sums = lax.scan(add, offsets.astype(digits.dtype), (digits, radix), reverse=True)
    return sums.T, carry > 0


def scramble(rng: Stream, digits: Array, radix: Array) -> Array:
    """The images of numbers in rows under the pseudo-random bijection that `rng` selects.

    This is the swap-or-not shuffle (Hoang, Morris and Rogaway 2012). A round pairs each x with
    `pivot - x`, digit by digit, and a hash of the pair decides whether the two change places.
    """
    shape = (_ROUNDS, len(radix), 1)
    sizes = radix[:, None]
    if rng.dtype == np.float32:
        pivots = rng.integers(sizes, shape)
    else:  # A digit may be wider than a word.
        pivots = jnp.minimum(jnp.floor(rng.uniform(shape) * sizes), sizes - 1)

    def swap_or_not(x: Array, keys: tuple[Array, Array]) -> tuple[Array, None]:
        pivot, weights = keys
        partner = pivot - x + jnp.where(x > pivot, sizes, 0)
        mine, theirs = (
            jnp.sum((each + 1).astype(np.uint32) * weights, axis=0, dtype=np.uint32)
            for each in (x, partner)
        )
        return jnp.where(_coin(jnp.minimum(mine, theirs)), partner, x), None

    keys = pivots.astype(digits.dtype), rng.bits(shape)
    return lax.scan(swap_or_not, digits.T, keys)[0].T


def _coin(words: Array) -> Array:
    for factor in (0x85EBCA6B, 0xC2B2AE35):  # MurmurHash3's finaliser
        words = (words ^ (words >> 16)) * np.uint32(factor)
    return words >> 31 == 1


def _permutations(domain: Domain) -> list[slice]:
    return [span for block, span in domain.spans() if block.kind == "permutation"]


def _from_lehmer(code: Array) -> Array:
    places = jnp.arange(code.shape[1])

    def make_room(items: Array, place: Array) -> tuple[Array, None]:
        return items + ((places > place) & (items >= code[:, place, None])), None

    return lax.scan(make_room, code, places, reverse=True)[0]
