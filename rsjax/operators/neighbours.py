"""Generators that move to a neighbour in a discrete space. All are symmetric."""

import jax.numpy as jnp
import numpy as np
from jax import Array

from rsjax.operators import permutations
from rsjax.operators.draws import distinct_indices
from rsjax.operators.walks import Generator, Site
from rsjax.protocols import LETTERS
from rsjax.randomness import Stream
from rsjax.spaces.domain import Domain


class NearestNeighbour(Generator):
    """Changes one coordinate: an integer by 1, a bit or a choice to any other.

    A step over an integer's bound stays put.
    """

    kinds = LETTERS | {"integer"}

    def changing(self, rng: Stream, dim: int) -> Array:
        """Which coordinates change."""
        return rng.integers(dim) == jnp.arange(dim)

    def draw(self, rng: Stream, domain: Domain) -> Array:
        shift = 1 + rng.integers(domain.width - 1, domain.dim)
        if "integer" in domain.kinds:
            shift = jnp.where(_are_letters(domain), shift, 2 * rng.integers(2) - 1)
        return jnp.where(self.changing(rng, domain.dim), shift, 0).astype(rng.dtype)

    def __call__(self, point: Array, noise: Array, site: Site) -> Array:
        levels, moved = site.domain.width, point + noise
        wrapped = jnp.where(moved >= levels, moved - levels, moved)
        return jnp.where(_are_letters(site.domain), wrapped, jnp.clip(moved, 0, levels - 1))


class Flip(NearestNeighbour):
    """Changes one bit or choice, and `extra` others on average, so any point is one move away."""

    kinds = LETTERS
    extra: float = 0.3

    def check(self) -> None:
        self.check_number("extra", 0)

    def changing(self, rng: Stream, dim: int) -> Array:
        chance = jnp.minimum(self.extra / max(dim - 1, 1), 0.5)
        return super().changing(rng, dim) | rng.bernoulli(chance, dim)


class KSwap(Generator):
    """Makes from 1 to `k` swaps in a permutation, each between two independent random places."""

    kinds = frozenset({"permutation"})
    k: int = 1

    def check(self) -> None:
        self.check_count("k")
        if self.k > 64:
            raise ValueError(f"KSwap needs k <= 64; got {self.k}.")

    def draw(self, rng: Stream, domain: Domain) -> tuple[Array, Array]:
        # Places may coincide: a fixed number of real swaps would keep to one parity.
        one, other = rng.integers(domain.dim, (2, self.k))
        return one, jnp.where(jnp.arange(self.k) <= rng.integers(self.k), other, one)

    def __call__(self, point: Array, noise: tuple[Array, Array], site: Site) -> Array:
        for one, other in zip(*noise, strict=True):
            point = permutations.swap(point, one, other)
        return point


class Rearrange(Generator):
    """Reverses a stretch of a permutation, moves one item, or swaps two, each as often.

    These suit tours, orders of jobs and assignments in turn, so the mixture serves all three.
    """

    kinds = frozenset({"permutation"})

    def draw(self, rng: Stream, domain: Domain) -> Array:
        places = distinct_indices(rng, domain.dim, min(domain.dim, 2), 1)
        return jnp.stack([rng.integers(3), places[0][0], places[-1][0]])

    def __call__(self, point: Array, noise: Array, site: Site) -> Array:
        kind, one, other = noise
        moves = permutations.reverse, permutations.insert, permutations.swap
        reversed_, inserted, swapped = (move(point, one, other) for move in moves)
        return jnp.where(kind == 0, reversed_, jnp.where(kind == 1, inserted, swapped))


def _are_letters(domain: Domain) -> np.ndarray:
    flags = [block.kind in LETTERS for block in domain.blocks]
    return np.repeat(flags, [block.size for block in domain.blocks])
