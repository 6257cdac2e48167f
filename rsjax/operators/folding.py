"""Steps that fold back smoothly at the bounds."""

from collections.abc import Callable
from typing import Any

import jax.numpy as jnp
from jax import Array

from rsjax.spaces.base import Body
from rsjax.spaces.domain import Domain

_MARGIN = 0.05  # in widths


def folded_step(domain: Domain, point: Array, steps: Array) -> Array:
    """`point + steps`, in coordinates that are the plain ones except close to a bound.

    Within a twentieth of the width, the distance to the bound is the square of the coordinate.
    An optimum on a face is then a smooth minimum like any other. With clipping or mirroring it is
    a crease, where nearly all steps fail and an adaptive length collapses far from the optimum.
    """
    low, high, margin = domain.low, domain.high, _MARGIN * domain.unit
    moved = _unfold(point, low, high, margin) + jnp.clip(steps, low - high, high - low)
    return _fold(moved, low, high, margin)


def fold(domain: Domain, free: Array) -> Array:
    """The point at free coordinates, which fold at the surface of a body as well as at bounds."""
    return domain.project(_everywhere(_fold, domain, free))


def unfold(domain: Domain, point: Array) -> Array:
    """Free coordinates that `fold` takes to `point`."""
    return _everywhere(_unfold, domain, point)


def _everywhere(change: Callable[..., Array], domain: Domain, point: Array) -> Array:
    changed = change(point, domain.low, domain.high, _MARGIN * domain.unit)
    for block, span in domain.spans():
        if isinstance(block, Body):
            ray = point[span] - block.centre
            height = 1 / block.reach(block.centre, ray)  # 0 at the centre, 1 on the surface
            moved = jnp.maximum(change(height, -1, 1, 2 * _MARGIN), 0)
            along = jnp.where(moved == height, point[span], block.centre + ray * moved / height)
            changed = changed.at[span].set(along)
    return changed


def _unfold(point: Array, low: Any, high: Any, margin: Any) -> Array:
    def stretch(gap: Array) -> Array:
        return margin * jnp.maximum(1 - jnp.sqrt(jnp.maximum(gap, 0) / margin), 0) ** 2

    return point - stretch(point - low) + stretch(high - point)


def _fold(moved: Array, low: Any, high: Any, margin: Any) -> Array:
    def squeeze(gap: Array) -> Array:
        return margin * (0.5 + 0.5 * gap / margin) ** 2

    moved += 2 * (jnp.maximum(low - margin - moved, 0) - jnp.maximum(moved - high - margin, 0))
    folded = jnp.where(moved - low < margin, low + squeeze(moved - low), moved)
    folded = jnp.where(high - moved < margin, high - squeeze(high - moved), folded)
    return jnp.clip(folded, low, high)
