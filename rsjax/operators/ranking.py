"""Ordering a population's scores, and reading rows by index."""

import functools
import operator

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from rsjax.protocols import Rule, Scores, worst_value

# Comparing all pairs beats sorting in small populations, provided that no sum is longer than
# _CHUNK: XLA splits longer ones and then writes all the comparisons to memory.
_CHUNK = 32
_MOST_FOR_PAIRS = 256


def rows(array: Array, index: Array) -> Array:
    """`array[index]` for indices known to be in range, without JAX's guards."""
    return array.at[index].get(mode="promise_in_bounds", wrap_negative_indices=False)


def best_index(scores: Scores, rule: Rule) -> Array:
    """The index of the best score along the last axis; the first, on a tie."""
    *levels, value = rule.keys(scores)
    size = value.shape[-1]
    leading = jnp.ones(value.shape, bool)
    for key in (*levels, value):
        key = jnp.where(leading, key, worst_value(key.dtype))
        leading &= key == key.min(axis=-1, keepdims=True)
    index = lax.broadcasted_iota(np.int32, value.shape, value.ndim - 1)
    return jnp.where(leading, index, size - 1).min(axis=-1)


def worst_index(scores: Scores, rule: Rule) -> Array:
    """The index of the worst of a vector of scores; the first, on a tie."""
    trailing = jnp.ones(scores.value.shape, bool)
    for key in rule.keys(scores):
        trailing &= key == jnp.where(trailing, key, key.min()).max()
    return jnp.argmax(trailing)


def leader(points: Array, scores: Scores, rule: Rule) -> tuple[Array, Scores]:
    """The best point of a batch, and its score."""
    index = best_index(scores, rule)
    return jax.tree.map(lambda field: rows(field, index), (points, scores))


def ranks(scores: Scores, rule: Rule) -> Array:
    """Each score's place, from 0 for the best. Ties go to the lower index."""
    size = len(scores.value)
    index = jnp.arange(size, dtype=np.int32)
    if size > _MOST_FOR_PAIRS:
        return jnp.zeros_like(index).at[order(scores, rule)].set(index, unique_indices=True)
    mine = scores.take((None, slice(None)))

    def ahead(chunk: slice) -> Array:
        theirs = scores.take((chunk, None))
        earlier = index[chunk, None] < index[None]
        return jnp.where(earlier, ~rule.better(mine, theirs), rule.better(theirs, mine))

    return _total([ahead(chunk) for chunk in _chunks(size)])


def ranks_among(scores: Scores, everyone: Scores, offset: Array, rule: Rule) -> Array:
    """The `ranks` in `everyone` of its members from `offset` on, which have these `scores`."""
    mine, theirs = scores.take((slice(None), None)), everyone.take((None, slice(None)))
    earlier = jnp.arange(len(everyone.value)) < offset + jnp.arange(len(scores.value))[:, None]
    ahead = jnp.where(earlier, ~rule.better(mine, theirs), rule.better(theirs, mine))
    return ahead.sum(axis=1, dtype=np.int32)


def order(scores: Scores, rule: Rule, count: int | None = None) -> Array:
    """The indices of the `count` best scores, best first. By default all of them."""
    size = len(scores.value)
    count = size if count is None else count
    index = jnp.arange(size, dtype=np.int32)
    if count == 1:
        return best_index(scores, rule)[None]
    if size > _MOST_FOR_PAIRS:
        keys = rule.keys(scores)
        return lax.sort((*keys, index), num_keys=len(keys))[-1][:count]
    place, wanted = ranks(scores, rule), index[None, :count]
    return _total([(place[c, None] == wanted) * index[c, None] for c in _chunks(size)])


def mean_ranks(scores: Scores, rule: Rule) -> Array:
    """Twice each score's place, with tied scores sharing the mean of their places."""
    backward = slice(None, None, -1)
    return ranks(scores, rule) + ranks(scores.take(backward), rule)[backward]


def _chunks(size: int) -> list[slice]:
    return [slice(start, start + _CHUNK) for start in range(0, size, _CHUNK)]


def _total(blocks: list[Array]) -> Array:
    return functools.reduce(operator.add, (block.sum(0, dtype=np.int32) for block in blocks))
