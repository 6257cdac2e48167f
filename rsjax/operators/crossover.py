"""How a genetic algorithm makes one child of two parents."""

from typing import Any, ClassVar

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from rsjax.operators import permutations
from rsjax.operators.draws import distinct_indices
from rsjax.randomness import Stream, halves
from rsjax.settings import Settings
from rsjax.spaces.domain import Part


class Crossover(Settings):
    """Subclass this to recombine in your own way. Parents come in rows, as (count, part size)."""

    families: ClassVar[tuple[str, ...]] = ("numbers", "letters")
    """The parts of a point that it can recombine: "numbers", "letters" or "permutation"."""

    def draw(self, rng: Stream, count: int, part: Part) -> Any:
        """The noise for `count` children: by default, a uniform for each coordinate."""
        return rng.uniform((count, part.domain.dim))

    def __call__(self, a: Array, b: Array, noise: Any, part: Part) -> Array:
        """The children. Numbers may lie outside the space; the GA brings them back."""
        raise NotImplementedError


class Uniform(Crossover):
    """Each coordinate comes from the second parent with chance `rate`."""

    rate: float = 0.5

    def check(self) -> None:
        self.check_number("rate", 0, 1)

    def draw(self, rng: Stream, count: int, part: Part) -> Array:
        return rng.bernoulli(self.rate, (count, part.domain.dim))

    def __call__(self, a: Array, b: Array, noise: Array, part: Part) -> Array:
        return jnp.where(noise, b, a)


class NPoint(Crossover):
    """The parents alternate at `n` different cuts, or at all of them in a shorter point."""

    n: int = 2

    def check(self) -> None:
        self.check_count("n")

    def draw(self, rng: Stream, count: int, part: Part) -> Array:
        dim = part.domain.dim
        second = jnp.zeros((count, dim), bool)
        for cut in distinct_indices(rng, dim - 1, min(self.n, dim - 1), count):
            second ^= jnp.arange(dim) > cut[:, None]
        return second

    def __call__(self, a: Array, b: Array, noise: Array, part: Part) -> Array:
        return jnp.where(noise, b, a)


class SBX(Crossover):
    """Simulated binary crossover (Deb and Agrawal 1995).

    With chance `rate`, a coordinate is drawn near that of either parent, at a distance that
    scales with theirs; the larger `eta`, the nearer. Otherwise it is the first parent's.
    """

    families = ("numbers",)
    eta: float = 2.0
    rate: float = 0.5

    def check(self) -> None:
        self.check_number("eta", 0)
        self.check_number("rate", 0, 1)

    def draw(self, rng: Stream, count: int, part: Part) -> Array:
        """How far each child lies along the way from the first parent to the second."""

        def share(words: Array) -> Array:
            gate, size = halves(words, rng.dtype)
            # The gate's lowest bit picks the side. Contraction and expansion are equally likely.
            power = jnp.log(2 * jnp.minimum(size, 1 - size)) / (self.eta + 1)
            spread = jnp.exp(jnp.where(size < 0.5, power, -power))
            spread = jnp.where(words & 0x10000 == 0, spread, -spread)
            return jnp.where(gate < self.rate, 0.5 * (1 - spread), 0)

        return rng.mapped(share, (count, part.domain.dim))

    def __call__(self, a: Array, b: Array, noise: Array, part: Part) -> Array:
        return a + noise * (b - a)


class _Segment(Crossover):
    families = ("permutation",)

    def draw(self, rng: Stream, count: int, part: Part) -> tuple[Array, Array]:
        i, j = distinct_indices(rng, part.domain.dim + 1, 2, count)
        return jnp.minimum(i, j), jnp.maximum(i, j)


class Order(_Segment):
    """Order crossover: a segment of the first parent, and the rest in the second one's order."""

    def __call__(self, a: Array, b: Array, noise: Any, part: Part) -> Array:
        return _on_rows(permutations.order_crossover, a, b, *noise)


class PMX(_Segment):
    """Partially mapped crossover: a segment of the first parent, and the second one's places."""

    def __call__(self, a: Array, b: Array, noise: Any, part: Part) -> Array:
        return _on_rows(permutations.mapped_crossover, a, b, *noise)


class Cycle(Crossover):
    """Cycle crossover: every item keeps the place that it has in one of the parents."""

    families = ("permutation",)

    def draw(self, rng: Stream, count: int, part: Part) -> None:
        return None

    def __call__(self, a: Array, b: Array, noise: None, part: Part) -> Array:
        return _on_rows(permutations.cycle_crossover, a, b)


def _on_rows(crossover: Any, a: Array, b: Array, *cuts: Array) -> Array:
    return jax.vmap(crossover)(a.astype(np.int32), b.astype(np.int32), *cuts).astype(a.dtype)
