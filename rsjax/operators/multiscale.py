"""A generator that learns how far to step."""

from typing import NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import Array

from rsjax.operators.walks import Generator, Site
from rsjax.randomness import Stream, halves
from rsjax.spaces.domain import Domain

# The kinds of move, as cumulative shares: a step and a jump on one coordinate, a step on all, and
# for the rest a step along the chain's own track.
_STEP, _JUMP, _SPREAD = 0.5, 0.62, 0.75
_GROWTH, _DECAY = 1.6, 0.8  # These balance when a third of the steps are accepted.
_TRACK = 30  # the track is about this many moves long, for each coordinate


class Lessons(NamedTuple):
    sizes: Array  # each coordinate's step
    anchor: Array  # a running mean of the chain's points


class Choices(NamedTuple):
    kind: Array
    length: Array  # in (-1, 1)
    axis: Array
    word: Array


class MultiScale(Generator):
    """Steps that refine as well as jump: annealing's default for numbers.

    Half of the moves change one coordinate, by a step that grows when accepted and shrinks when
    not, as in Corana, Marchesi, Martini and Ridella (1987). The others jump on one coordinate,
    step on all, or follow the line from the chain's recent mean, which runs along a valley. Steps
    reflect at the bounds. The mixture is ours. As it learns, it does not sample an exact law.
    """

    symmetric = False

    def start(self, point: Array, domain: Domain) -> Lessons:
        return Lessons(0.5 * domain.width, point)

    def draw(self, rng: Stream, domain: Domain) -> Choices:
        kind, length = halves(rng.bits(), rng.dtype)
        return Choices(kind, 2 * length - 1, rng.integers(domain.dim), rng.bits())

    def note(self, noise: Choices) -> Array:
        return jnp.where(noise.kind < _STEP, noise.axis, -1)

    def __call__(self, point: Array, noise: Choices, site: Site) -> Array:
        domain, (sizes, anchor) = site.domain, site.memory
        kind, length = noise.kind, noise.length
        on_axis = noise.axis == jnp.arange(domain.dim)
        single = length * jnp.where(kind < _STEP, sizes, domain.width * jnp.abs(length))
        track = point - anchor
        spread = _scatter(noise.word, domain) * (2 * length**2 / domain.dim**0.5)
        step = jnp.where(
            kind < _JUMP,
            jnp.where(on_axis, single, 0),
            jnp.where(kind < _SPREAD, spread * (sizes + jnp.abs(track)), 2 * length**3 * track),
        )
        if domain.discrete.any():  # A shorter step would be rounded away.
            short = on_axis & domain.discrete & (jnp.abs(step) < 1)
            step = jnp.where(short, jnp.sign(length), step)
        return domain.snap(domain.reflect(point + step))

    def adapt(self, site: Site, note: Array, point: Array, rise: Array, accepted: Array) -> Lessons:
        domain, (sizes, anchor) = site.domain, site.memory
        most = domain.width
        if "unbounded" in domain.kinds:  # Only progress justifies steps beyond the first region.
            most = jnp.where(rise < 0, domain.high - domain.low, jnp.maximum(sizes, most))
        least = jnp.where(domain.discrete, 1, jnp.finfo(point.dtype).tiny * 16).astype(point.dtype)
        changed = jnp.clip(sizes * jnp.where(accepted, _GROWTH, _DECAY), least, most)
        return Lessons(
            jnp.where(note == jnp.arange(domain.dim), changed, sizes),
            anchor + (point - anchor) / (_TRACK * domain.dim),
        )


def _scatter(word: Array, domain: Domain) -> Array:
    """A point of a lattice that fills (-1, 1)^dim: a direction for the price of one word."""
    multipliers = np.random.PCG64(0).random_raw(domain.dim).astype(np.uint32) | 1
    return (word * multipliers).astype(np.int32).astype(domain.dtype) * 2.0**-31
