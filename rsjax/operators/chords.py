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
    back, forth = domain.chord(points, directions)
    if window is not None:
        length, placing = window
        back, forth = (
            jnp.maximum(back, -placing * length),
            jnp.minimum(forth, (1 - placing) * length),
        )
    distance = back + uniforms * (forth - back)
    distance = jnp.where(jnp.isfinite(distance), distance, 0)
    return jnp.clip(points + distance[..., None] * directions, domain.low, domain.high)
