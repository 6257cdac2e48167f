"""A whole space as methods see it: one flat float vector a point."""

from __future__ import annotations

import itertools
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import Array

from rsjax.protocols import LETTERS
from rsjax.randomness import Stream
from rsjax.settings import Settings
from rsjax.spaces.base import Body, Space, namespace
from rsjax.spaces.discrete import Levels


def family(space: Space) -> str:
    """How variation treats a variable: as "numbers", "letters" or a "permutation"."""
    if space.kind == "permutation":
        return "permutation"
    return "letters" if space.kind in LETTERS else "numbers"


class Part(NamedTuple):
    """Consecutive coordinates that the same operators can vary."""

    family: str
    span: slice  # where they lie in a point
    domain: Domain  # of these coordinates alone
    point_size: int  # coordinates in the whole point


class Domain(Settings):
    """The encoded space. Reals are themselves or their logarithms, and discrete values levels.

    Arrays of points have shape (..., dim). A method may propose any finite point: `decode`
    makes it valid. Only a permutation's coordinates must really be a permutation.
    """

    blocks: tuple[Space, ...]
    low: Any  # hard limits, finite even for infinite bounds
    high: Any
    origin: Any  # the search starts in the box from origin to origin + width
    width: Any  # the natural scale of each coordinate; 0 for a fixed one

    @staticmethod
    def of(spaces: Sequence[Space], dtype: np.dtype) -> Domain:
        blocks = tuple(space.cast(dtype) for space in spaces)
        corners = [(*block.limits(), *block.region()) for block in blocks]
        xp = namespace(corners)
        low, high, origin, end = (
            xp.concatenate(side).astype(dtype) for side in zip(*corners, strict=True)
        )
        return Domain(blocks, low, high, origin, end - origin)

    @property
    def dim(self) -> int:
        return self.low.shape[-1]

    @property
    def dtype(self) -> np.dtype:
        return self.low.dtype

    @property
    def kinds(self) -> frozenset[str]:
        return frozenset(block.kind for block in self.blocks)

    @property
    def discrete(self) -> np.ndarray:
        """A static mask of the coordinates that are rounded to a level."""
        flags = [isinstance(block, Levels) for block in self.blocks]
        return np.repeat(flags, [block.size for block in self.blocks])

    @property
    def unit(self) -> Array:
        """`width`, but safe to divide by."""
        return jnp.where(self.width > 0, self.width, 1)

    def spans(self) -> Iterator[tuple[Any, slice]]:
        """Each variable with its place in a point."""
        ends = itertools.accumulate(block.size for block in self.blocks)
        for block, end in zip(self.blocks, ends, strict=True):
            yield block, slice(end - block.size, end)

    def parts(self) -> list[Part]:
        """The numbers, the letters, and each permutation, as far as the space has them."""
        parts = []
        for (name, _), group in itertools.groupby(self.spans(), _part_key):
            parts.append(Part(name, *self.section(group), self.dim))
        return parts

    def section(self, placed: Iterable[tuple[Any, slice]]) -> tuple[slice, Domain]:
        """The place and the domain of some consecutive items of `spans`."""
        blocks, spans = zip(*placed, strict=True)
        span = slice(spans[0].start, spans[-1].stop)
        box = (side[span] for side in (self.low, self.high, self.origin, self.width))
        return span, Domain(blocks, *box)

    def sample(self, rng: Stream, count: int) -> Array:
        """`count` independent uniform points."""
        shape = (count, self.dim)
        points = jnp.minimum(self.origin + rng.uniform(shape) * self.width, self.high)
        if self.discrete.any():
            # A word has too few bits for the widest ranges, where rounding is flat enough.
            exact = self.discrete & (self.width < 2**24)
            levels = rng.integers(jnp.where(exact, self.width, 1), shape).astype(self.dtype)
            points = jnp.where(exact, levels, self.snap(points))
        for block, span in self.spans():
            if (own := block.sample(rng, count)) is not None:
                points = points.at[:, span].set(own)
        return points

    def snap(self, points: Array) -> Array:
        """Round the discrete coordinates to their levels."""
        if not self.discrete.any():
            return points
        levels = jnp.clip(jnp.round(points), 0, self.high - 0.5)
        return jnp.where(self.discrete, levels, points)

    def project(self, points: Array) -> Array:
        """Move outside points to the boundary. As a search's only repair, this crowds faces."""
        return self._into_bodies(jnp.clip(points, self.low, self.high))

    def reflect(self, points: Array) -> Array:
        """Mirror outside points in the face that they crossed, once; then project."""
        below, above = jnp.maximum(self.low - points, 0), jnp.maximum(points - self.high, 0)
        return self.project(points + 2 * (below - above))

    def repair(self, points: Array, parents: Array) -> Array:
        """Put what left the space halfway between its parent and the boundary."""
        inside = jnp.clip(points, self.low, self.high)
        points = jnp.where(inside == points, points, 0.5 * (inside + parents))
        for body, span in self._bodies():
            parent = jnp.broadcast_to(parents, points.shape)[..., span]
            step = points[..., span] - parent
            share = body.reach(parent, step)[..., None]
            mended = jnp.where(share < 1, parent + 0.5 * share * step, points[..., span])
            points = points.at[..., span].set(mended)
        return points

    def chord(self, points: Array, directions: Array) -> tuple[Array, Array]:
        """The range of t that keeps `points + t * directions` inside; infinite for no direction."""
        moving = directions != 0
        # XLA writes a quotient to memory if it is read twice, so each end has its own.
        behind = jnp.where(directions > 0, self.low, self.high) - points
        ahead = jnp.where(directions > 0, self.high, self.low) - points
        back = jnp.max(jnp.where(moving, behind / directions, -jnp.inf), axis=-1)
        forth = jnp.min(jnp.where(moving, ahead / directions, jnp.inf), axis=-1)
        for body, span in self._bodies():
            z, direction = points[..., span], directions[..., span]
            back = jnp.maximum(back, -body.reach(z, -direction))
            forth = jnp.minimum(forth, body.reach(z, direction))
        return jnp.minimum(back, 0), jnp.maximum(forth, 0)

    def decode(self, points: Array) -> list[Array]:
        """The valid variables of `points`, in the order of `blocks`. A choice is its level."""
        points = jnp.clip(points, self.low, self.high)
        return [
            block.decode(points[..., span]).reshape(points.shape[:-1] + block.point_shape)
            for block, span in self.spans()
        ]

    def _bodies(self) -> list[tuple[Body, slice]]:
        return [(block, span) for block, span in self.spans() if isinstance(block, Body)]

    def _into_bodies(self, points: Array) -> Array:
        for body, span in self._bodies():
            points = points.at[..., span].set(body.decode(points[..., span]))
        return points


def _part_key(placed: tuple[Space, slice]) -> tuple[str, int]:
    name = family(placed[0])
    return name, placed[1].start if name == "permutation" else 0
