"""What every kind of space provides."""

from __future__ import annotations

import math
from typing import Any, Self

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from rsjax.randomness import Stream
from rsjax.settings import Settings, whole_number


class Space(Settings):
    """One named variable: a scalar or an array.

    Methods see it as `size` consecutive floats of an encoded point, each inside `limits()`.
    Everything below `cast` is called on the cast copy, with any number of leading axes.
    """

    sweepable = False

    @property
    def kind(self) -> str:
        """One of `protocols.EVERY_KIND`."""
        raise NotImplementedError

    @property
    def point_shape(self) -> tuple[int, ...]:
        """The shape of the variable."""
        raise NotImplementedError

    @property
    def size(self) -> int:
        return math.prod(self.point_shape)

    def encode(self, value: Any) -> Any:
        """A user's value as floats of the same shape. Raises `ValueError` if it is outside."""
        raise NotImplementedError

    def value(self, raw: Any) -> Any:
        """What the objective gets for a decoded variable."""
        return raw

    def label(self, raw: np.ndarray) -> np.ndarray:
        """What a table shows for a decoded variable."""
        return raw

    def cast(self, dtype: np.dtype) -> Self:
        """A copy for a run in `dtype`, holding only what compiled code needs."""
        return self

    def limits(self) -> tuple[Any, Any]:
        """The flat box that holds every encoded point."""
        raise NotImplementedError

    def region(self) -> tuple[Any, Any]:
        """The flat box where the search starts."""
        return self.limits()

    def decode(self, z: Array) -> Array:
        """The flat, valid variable for an encoded one that is inside the limits."""
        return z

    def pull_back(self, raw: Array, gradient: Array) -> Array:
        """A gradient with respect to the variable, as one with respect to its encoding."""
        return gradient

    def sample(self, rng: Stream, count: int) -> Array | None:
        """Uniform encoded variables; None where uniform on the region is right."""
        return None


class Body(Space):
    """A convex set that does not fill its box."""

    @property
    def centre(self) -> Any:
        """A point well inside."""
        raise NotImplementedError

    def reach(self, z: Array, direction: Array) -> Array:
        """The largest t that keeps `z + t * direction` inside, for `z` inside."""
        raise NotImplementedError

    def decode(self, z: Array) -> Array:
        centre = jnp.broadcast_to(self.centre, z.shape)
        share = self.reach(centre, z - centre)[..., None]
        return jnp.where(share < 1, centre + share * (z - centre), z)


def is_traced(*arrays: Any) -> bool:
    return any(isinstance(leaf, jax.core.Tracer) for leaf in jax.tree.leaves(arrays))


def namespace(*arrays: Any) -> Any:
    """NumPy where it will do: it keeps float64, and dispatches nothing to the device."""
    return jnp if is_traced(*arrays) else np


def as_floats(value: Any, what: str) -> Any:
    if is_traced(value):
        return jnp.asarray(value, float)
    try:
        return np.array(value, np.float64)
    except (TypeError, ValueError):
        raise ValueError(f"{what} must be numbers; got {value!r}.") from None


def as_shape(shape: Any, owner: str, *arrays: Any) -> tuple[int, ...]:
    """The `shape` argument, or without one the common shape of `arrays`."""
    lengths = tuple(whole_number(n, "shape", 1, owner) for n in np.atleast_1d(shape).tolist())
    shapes = [np.shape(array) for array in arrays]
    try:
        common = np.broadcast_shapes(lengths, *shapes)
    except ValueError:
        common = None
    if common is None or 0 in common or (lengths and common != lengths):
        raise ValueError(f"{owner} cannot fit bounds of shapes {shapes} to shape={shape!r}.")
    return common


def round_inward(low: Any, high: Any, dtype: np.dtype) -> tuple[Any, Any]:
    """Bounds in `dtype` that admit nothing outside the given ones, if any such number exists."""
    xp = namespace(low, high)
    near_low, near_high = xp.asarray(low, dtype), xp.asarray(high, dtype)
    if xp is jnp:
        return near_low, near_high
    in_low = np.where(near_low < low, np.nextafter(near_low, np.inf), near_low)
    in_high = np.where(near_high > high, np.nextafter(near_high, -np.inf), near_high)
    crossed = in_low > in_high
    return np.where(crossed, near_low, in_low), np.where(crossed, near_low, in_high)


def require_inside(inside: Any, value: Any, what: str) -> None:
    if not is_traced(inside) and not np.all(inside):
        raise ValueError(f"must be {what}; got {np.asarray(value).tolist()!r:.200}")
