"""Moves and recombinations of one permutation, held as an integer vector."""

import math

import jax.numpy as jnp
import numpy as np
from jax import Array

from rsjax.operators.ranking import rows


def inverse(permutation: Array) -> Array:
    places = jnp.arange(len(permutation), dtype=permutation.dtype)
    return jnp.zeros_like(permutation).at[permutation].set(places, unique_indices=True)


def swap(items: Array, i: Array, j: Array) -> Array:
    """Exchange the items at i and j."""
    at = _places(items)
    return jnp.where(at == i, items[j], jnp.where(at == j, items[i], items))


def insert(items: Array, i: Array, j: Array) -> Array:
    """Take the item at i out, and put it back at j."""
    at = _places(items)
    shifted = jnp.where((i <= at) & (at < j), at + 1, jnp.where((j < at) & (at <= i), at - 1, at))
    return rows(items, jnp.where(at == j, i, shifted))


def reverse(items: Array, i: Array, j: Array) -> Array:
    """Reverse the items from i to j, both included, in either order."""
    at = _places(items)
    inside = (jnp.minimum(i, j) <= at) & (at <= jnp.maximum(i, j))
    return rows(items, jnp.where(inside, i + j - at, at))


def order_crossover(a: Array, b: Array, start: Array, stop: Array) -> Array:
    """`a[start:stop]` in place, then the other items in b's order, going round from `stop`."""
    size = len(a)
    rest = rows(b, (_places(a) + stop) % size)
    place_in_a = rows(inverse(a), rest)
    free = (place_in_a < start) | (place_in_a >= stop)
    goal = (stop + jnp.cumsum(free) - 1) % size
    return a.at[jnp.where(free, goal, size)].set(rest, mode="drop")


def mapped_crossover(a: Array, b: Array, start: Array, stop: Array) -> Array:
    """`a[start:stop]` in place and b's items elsewhere; one that clashes follows the mapping."""
    at, place_in_a = _places(a), inverse(a)
    stand_in = jnp.where((start <= place_in_a) & (place_in_a < stop), rows(b, place_in_a), at)
    for _ in range(_doublings(a)):
        stand_in = rows(stand_in, stand_in)
    return jnp.where((start <= at) & (at < stop), a, rows(stand_in, b))


def cycle_crossover(a: Array, b: Array) -> Array:
    """The cycles of places that hold the same items in both, taken from a and b in turn."""
    at = _places(a)
    first, jump = at, rows(inverse(a), b)
    for _ in range(_doublings(a)):
        first, jump = jnp.minimum(first, rows(first, jump)), rows(jump, jump)
    return jnp.where(rows(jnp.cumsum(first == at), first) % 2 == 1, a, b)


def _places(items: Array) -> Array:
    return jnp.arange(len(items), dtype=np.int32)


def _doublings(items: Array) -> int:
    """Squarings of a mapping that follow its longest possible chain to the end."""
    return math.ceil(math.log2(len(items)))
