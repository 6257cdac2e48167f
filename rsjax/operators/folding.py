"""Coordinates that are the plain ones, except that they fold back smoothly at the bounds.

Within a hundredth of the width, the distance to the bound is the square of the coordinate. An
optimum on a face is then a smooth minimum like any other. With clipping or mirroring it is a
crease, where nearly all steps fail and an adaptive length collapses far from the optimum.
"""

import jax.numpy as jnp
from jax import Array

from rsjax.spaces.domain import Domain

_MARGIN = 0.01  # in widths; a wider fold bends a narrow valley that runs into a face


def unfold(domain: Domain, points: Array) -> Array:
    """The coordinates that `fold` takes to `points`."""
    margin = _MARGIN * domain.unit

    def stretch(gap: Array) -> Array:
        return margin * jnp.maximum(1 - jnp.sqrt(jnp.maximum(gap, 0) / margin), 0) ** 2

    return points - stretch(points - domain.low) + stretch(domain.high - points)


def mirror(domain: Domain, unfolded: Array) -> Array:
    """Bring back what has passed a fold. This does not change the point that it stands for."""
    margin = _MARGIN * domain.unit
    below = jnp.maximum(domain.low - margin - unfolded, 0)
    return unfolded + 2 * (below - jnp.maximum(unfolded - domain.high - margin, 0))


def fold(domain: Domain, unfolded: Array) -> Array:
    """The points inside the bounds that coordinates stand for."""
    low, high, margin = domain.low, domain.high, _MARGIN * domain.unit

    def squeeze(gap: Array) -> Array:
        return margin * (0.5 + gap * (0.5 / margin)) ** 2

    moved = mirror(domain, unfolded)
    folded = jnp.where(moved - low < margin, low + squeeze(moved - low), moved)
    folded = jnp.where(high - moved < margin, high - squeeze(high - moved), folded)
    return jnp.clip(folded, low, high)


def folded_step(domain: Domain, point: Array, steps: Array) -> Array:
    """`point + steps`, taken in these coordinates."""
    span = domain.high - domain.low
    return fold(domain, unfold(domain, point) + jnp.clip(steps, -span, span))
