"""Random indices and masks."""

from typing import Any

import jax.numpy as jnp
import numpy as np
from jax import Array

from rsjax.operators.ranking import rows
from rsjax.randomness import Stream


def distinct_indices(
    rng: Stream, among: Any, count: int, size: int, avoid: Array | None = None
) -> list[Array]:
    """`count` vectors of `size` indices below `among`, all different in each position.

    Each draw is among those left, and is then shifted past the ones taken: no shuffle needed.
    """
    taken, picks = [] if avoid is None else [avoid], []
    for _ in range(count):
        pick = rng.integers(among - len(taken), size)
        for index in taken:
            pick += pick >= index
        picks.append(pick)
        for place, index in enumerate(taken):  # Keep `taken` ascending.
            taken[place], pick = jnp.minimum(index, pick), jnp.maximum(index, pick)
        taken.append(pick)
    return picks


def distinct_others(rng: Stream, size: int, count: int) -> list[Array]:
    """For each of `size` members, `count` different other members."""
    return distinct_indices(rng, size, count, size, avoid=jnp.arange(size, dtype=np.int32))


def weighted_indices(weights: Array, uniforms: Array) -> Array:
    """One index for each uniform, with chances proportional to `weights`."""
    totals = jnp.cumsum(weights)
    method = "compare_all" if len(weights) <= 128 else "scan_unrolled"
    index = jnp.searchsorted(totals, uniforms * totals[-1], method=method)
    # Rounding in the running total must never pick a member of no weight.
    index = jnp.minimum(index, len(weights) - 1)
    return jnp.where(rows(weights, index) > 0, index, jnp.argmax(weights)).astype(np.int32)


def binomial_mask(rng: Stream, size: int, dim: int, rate: Any) -> Array:
    """(size, dim) flags, each true at `rate`, with one in each row always true."""
    forced = rng.integers(dim, (size, 1)) == jnp.arange(dim)
    return forced | rng.bernoulli(rate, (size, dim))


def binomial_mask_at(rng: Stream, size: int, dim: int) -> Array:
    """Levels that give `binomial_mask` for a rate chosen later, as `levels < rate`."""
    return jnp.where(rng.integers(dim, (size, 1)) == jnp.arange(dim), -1, rng.uniform((size, dim)))


def exponential_mask(rng: Stream, size: int, dim: int, rate: Any) -> Array:
    """In each row, one cyclic run of true flags that goes on with chance `rate` at each step."""
    offset = jnp.arange(dim) - rng.integers(dim, (size, 1))
    offset = jnp.where(offset < 0, offset + dim, offset).astype(rng.dtype)
    return (offset == 0) | (offset * jnp.log(rate) > jnp.log(rng.uniform((size, 1))))
