"""How a genetic algorithm changes a child at random."""

import functools
from collections.abc import Callable
from typing import Any, ClassVar

import jax
import jax.numpy as jnp
from jax import Array, lax

from rsjax.operators import permutations
from rsjax.operators.draws import distinct_indices
from rsjax.randomness import Shape, Stream, halves
from rsjax.settings import Settings
from rsjax.spaces.domain import Part


class Mutation(Settings):
    """Subclass this to mutate in your own way. Points come in rows, as (count, part size)."""

    families: ClassVar[tuple[str, ...]] = ("numbers",)
    """The parts of a point that it can change: "numbers", "letters" or "permutation"."""

    def draw(self, rng: Stream, count: int, part: Part) -> Any:
        """The noise for `count` points: by default, a uniform for each coordinate."""
        return rng.uniform((count, part.domain.dim))

    def __call__(self, points: Array, noise: Any, part: Part) -> Array:
        """The changed points. Numbers may lie outside the space; the GA brings them back."""
        raise NotImplementedError


class _PerCoordinate(Mutation):
    """Changes each coordinate with chance `rate`: by default, one in each point on average."""

    rate: float | None = None

    def check(self) -> None:
        if self.rate is not None:
            self.check_number("rate", 0, 1)

    def chosen(self, rng: Stream, count: int, part: Part) -> Array:
        rate = 1 / max(part.point_size, 2) if self.rate is None else self.rate
        return rng.bernoulli(rate, (count, part.domain.dim))


class _Step(_PerCoordinate):
    def shares(self, rng: Stream, shape: tuple[int, int]) -> Array:
        """Steps as shares of each coordinate's width."""
        raise NotImplementedError

    def sizes(self, sampler: Callable[[Shape], Array], shape: tuple[int, int]) -> Array:
        """`sampler(shape)`, or at the default rate a cheaper array whose every row has that law.

        Only about one entry in a row is then used, so the rows can be windows on a single vector.
        """
        if self.rate is not None:
            return sampler(shape)
        count, dim = shape
        pool = sampler(count + dim - 1)
        return jax.vmap(lambda start: lax.dynamic_slice(pool, [start], [dim]))(jnp.arange(count))

    def draw(self, rng: Stream, count: int, part: Part) -> Array:
        domain = part.domain
        step = self.shares(rng, (count, domain.dim)) * domain.width
        if domain.discrete.any():  # A shorter step would be rounded away.
            step = jnp.where(domain.discrete & (jnp.abs(step) < 1), jnp.sign(step), step)
        return jnp.where(self.chosen(rng, count, part), step, 0)

    def __call__(self, points: Array, noise: Array, part: Part) -> Array:
        return points + noise


class Gaussian(_Step):
    """Adds a normal step to each coordinate with chance `rate` (default: 1 / coordinates).

    `scale` is its deviation as a share of the coordinate's width. With a pair `(low, high)`, each
    child draws its own scale log-uniformly, which serves both exploring and refining.
    """

    scale: float | tuple[float, float] = (1e-3, 0.3)

    def check(self) -> None:
        super().check()
        self.check_range("scale", 0, above=True)

    def shares(self, rng: Stream, shape: tuple[int, int]) -> Array:
        scale: Any = self.scale
        if isinstance(scale, tuple):
            low, span = scale[0], jnp.log(scale[1] / scale[0])
            scale = rng.mapped(
                lambda w: low * jnp.exp(halves(w, rng.dtype)[0] * span), (shape[0], 1)
            )
        return scale * self.sizes(rng.normal, shape)


class Polynomial(_Step):
    """Deb's polynomial mutation, at `rate` a coordinate (default: 1 / coordinates).

    The step, as a share d of the width, has density proportional to (1 - |d|)^eta.
    """

    eta: float = 20.0

    def check(self) -> None:
        super().check()
        self.check_number("eta", 0)

    def shares(self, rng: Stream, shape: tuple[int, int]) -> Array:
        def share(words: Array) -> Array:
            side, size = halves(words, rng.dtype)
            length = 1 - jnp.exp(jnp.log(size) / (self.eta + 1))
            return jnp.where(side < 0.5, length, -length)

        return self.sizes(functools.partial(rng.mapped, share), shape)


class Reset(_PerCoordinate):
    """Replaces a letter by another one, with chance `rate` (default: 1 / coordinates)."""

    families = ("letters",)

    def draw(self, rng: Stream, count: int, part: Part) -> Array:
        shift = 1 + rng.integers(part.domain.width - 1, (count, part.domain.dim))
        return jnp.where(self.chosen(rng, count, part), shift, 0).astype(rng.dtype)

    def __call__(self, points: Array, noise: Array, part: Part) -> Array:
        letters, shifted = part.domain.width, points + noise
        return jnp.where(shifted >= letters, shifted - letters, shifted)


class _Move(Mutation):
    """Makes one move between two different places, with chance `rate`."""

    families = ("permutation",)
    move: ClassVar[Callable[[Array, Array, Array], Array]]
    rate: float = 0.5

    def check(self) -> None:
        self.check_number("rate", 0, 1)

    def draw(self, rng: Stream, count: int, part: Part) -> tuple[Array, Array]:
        places = distinct_indices(rng, part.domain.dim, min(part.domain.dim, 2), count)
        return places[0], jnp.where(rng.bernoulli(self.rate, count), places[-1], places[0])

    def __call__(self, points: Array, noise: tuple[Array, Array], part: Part) -> Array:
        return jax.vmap(type(self).move)(points, *noise)


class Swap(_Move):
    """With chance `rate`, two items of a permutation change places."""

    move = permutations.swap


class Insert(_Move):
    """With chance `rate`, one item of a permutation moves to another place."""

    move = permutations.insert


class Reversal(_Move):
    """With chance `rate`, a stretch of a permutation is reversed: a 2-opt move on a tour."""

    move = permutations.reverse
