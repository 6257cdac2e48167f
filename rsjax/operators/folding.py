"""Steps that fold back smoothly at the bounds."""

import jax.numpy as jnp
from jax import Array

from rsjax.spaces.domain import Domain

_MARGIN = 0.05  # in widths


def folded_step(domain: Domain, point: Array, steps: Array) -> Array:
    """`point + steps`, in coordinates that are the plain ones except close to a bound.

    Within a twentieth of the width, the distance to the bound is the square of the coordinate.
    An optimum on a face is then a smooth minimum like any other. With clipping or mirroring it is
    a crease, where nearly all steps fail and an adaptive length collapses far from the optimum.
    """
    low, high, margin = domain.low, domain.high, _MARGIN * domain.unit

    def stretch(gap: Array) -> Array:
        return margin * jnp.maximum(1 - jnp.sqrt(jnp.maximum(gap, 0) / margin), 0) ** 2

    def squeeze(gap: Array) -> Array:
        return margin * (0.5 + 0.5 * gap / margin) ** 2

    unfolded = point - stretch(point - low) + stretch(high - point)
    moved = unfolded + jnp.clip(steps, low - high, high - low)
    moved += 2 * (jnp.maximum(low - margin - moved, 0) - jnp.maximum(moved - high - margin, 0))
    folded = jnp.where(moved - low < margin, low + squeeze(moved - low), moved)
    folded = jnp.where(high - moved < margin, high - squeeze(high - moved), folded)
    return jnp.clip(folded, low, high)
