"""The Hit-and-Run move."""

import jax.numpy as jnp
from jax import Array

from rsjax.spaces.domain import Domain


def along_chord(
    domain: Domain,
    points: Array,
    directions: Array,
    uniforms: Array,
    window: tuple[Array, Array] | None = None,
) -> Array:
    """A uniform point on the line through each point, within the space.

    `window` is `(length, uniforms)`: only a stretch of that length, in multiples of the direction
    and placed at random around the point, is used. Either way the move is symmetric.
    """
    back, forth = chord_ends(domain, points, directions, window)
    return on_chord(domain, points, directions, back, forth, uniforms)


def chord_ends(
    domain: Domain, points: Array, directions: Array, window: tuple[Array, Array] | None = None
) -> tuple[Array, Array]:
    """The range of multiples of each direction that `along_chord` draws from."""
    back, forth = domain.chord(points, directions)
    if window is None:
        return back, forth
    length, placing = window
    return jnp.maximum(back, -placing * length), jnp.minimum(forth, (1 - placing) * length)


def on_chord(
    domain: Domain, points: Array, directions: Array, back: Array, forth: Array, shares: Array
) -> Array:
    """The points that lie the given shares of the way from `back` to `forth`."""
    distance = back + shares * (forth - back)
    distance = jnp.where(jnp.isfinite(distance), distance, 0)
    return jnp.clip(points + distance[..., None] * directions, domain.low, domain.high)
