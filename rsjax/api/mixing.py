"""How `sample` moves by default, and how it tells that its chains have mixed."""

from typing import Any

import jax.numpy as jnp
import numpy as np
from jax import Array

from rsjax.operators.hit_and_run import HitAndRun
from rsjax.operators.ranking import rows
from rsjax.operators.walks import Site, is_inside
from rsjax.protocols import VECTORS
from rsjax.randomness import Stream
from rsjax.spaces.domain import Domain

_ANYWHERE, _AXIS, _TWO_AXES, _ALONG_CROWD, _JUMP = range(5)
_COORDINATE_CUTS = 0.1, 0.5, 0.9
_ENERGY_CUTS = 0.02, 0.1, 0.5, 0.9, 0.98
_ERRORS = 4.5


class AmongCrowd(HitAndRun):
    """Hit-and-Run whose directions also follow axes, and the gaps between other chains.

    Those gaps have the law's own shape, however thin or wide, and a whole gap leads from one mode
    to another. Two axes at once can keep a sum fixed. No direction depends on the point.
    """

    kinds = VECTORS
    crowd: Any = None  # (chains, dim): where the chains were a while ago

    def draw(self, rng: Stream, domain: Domain) -> Any:
        line, kind = super().draw(rng, domain), rng.integers(_JUMP + 1)
        one, other = rng.integers(domain.dim, (2, 1)) == jnp.arange(domain.dim)
        second = jnp.where(kind == _TWO_AXES, 2 * rng.integers(2) - 1, 0)
        axes = jnp.where(one, 1, other * second).astype(domain.dtype) * domain.width
        # Permutations come last in a point, so these coordinates are the leading ones.
        here, there = rows(self.crowd, rng.integers(len(self.crowd), 2))[:, : domain.dim]
        direction = jnp.where(kind < _ALONG_CROWD, axes, there - here)
        direction = jnp.where(kind == _ANYWHERE, line.direction, direction)
        return line._replace(direction=direction), kind == _JUMP

    def __call__(self, point: Array, noise: Any, site: Site) -> Array:
        line, jumps = noise
        landing = point + line.direction
        landing = jnp.where(is_inside(site.domain, landing), landing, point)
        return jnp.where(jumps, landing, super().__call__(point, line, site))


def have_mixed(earlier: np.ndarray, later: np.ndarray) -> bool:
    """Whether two states of the same chains look like independent samples of one law.

    Each row holds a point and then its energy. Only orders are used, so tails do not matter.
    """
    both = np.stack([earlier, later])
    return _alike(both[..., :-1], _COORDINATE_CUTS) and _alike(both[..., -1:], _ENERGY_CUTS)


def _alike(both: np.ndarray, shares: tuple[float, ...]) -> bool:
    cuts = np.quantile(both, shares, axis=(0, 1), method="lower")
    error = _ERRORS / np.sqrt(both.shape[1])
    for cut in cuts:
        # On levels, a cut at the top would leave nothing above it.
        before, after = np.where(cut < both.max(axis=(0, 1)), both <= cut, both < cut)
        first, second = before.mean(axis=0), after.mean(axis=0)
        variance = (first + second) / 2 * (1 - (first + second) / 2)
        memory = (before & after).mean(axis=0) - first * second
        drifts = np.abs(first - second) > error * np.sqrt(2 * variance)
        if np.any(drifts | (np.abs(memory) > error * variance + 2 / both.shape[1])):
            return False
    return True
