"""Whether a single-point search moves to its candidate."""

from typing import Any

import jax.numpy as jnp
import numpy as np
from jax import Array

from rsjax.randomness import Stream
from rsjax.settings import Settings


class Acceptance(Settings):
    """Subclass this to accept in your own way.

    A rule judges only finite changes of value. The search itself takes any candidate that is
    nearer to feasible, and refuses any that is farther or invalid.
    """

    def draw(self, rng: Stream) -> Any:
        """The noise for one decision: by default, a uniform."""
        return rng.uniform()

    def __call__(self, rise: Array, temperature: Array, noise: Any) -> Array:
        """Whether to accept a candidate that is worse by `rise`. The temperature may be 0."""
        raise NotImplementedError


class Metropolis(Acceptance):
    """Accepts with chance min(1, exp(-rise / T)), which preserves the Boltzmann law."""

    def draw(self, rng: Stream) -> Array:
        return rng.mapped(_exponential).astype(rng.dtype)

    def __call__(self, rise: Array, temperature: Array, noise: Array) -> Array:
        return rise <= temperature * noise


class Threshold(Acceptance):
    """Accepts any rise of at most T (Dueck and Scheuer 1990)."""

    def draw(self, rng: Stream) -> None:
        return None

    def __call__(self, rise: Array, temperature: Array, noise: None) -> Array:
        return rise <= temperature


class Improving(Threshold):
    """Accepts only a strictly better candidate, whatever the temperature."""

    def __call__(self, rise: Array, temperature: Array, noise: None) -> Array:
        return rise < 0


def _exponential(words: Array) -> Array:
    uniform = ((words >> 1).astype(np.int32).astype(np.float32) + 0.5) * 2.0**-31
    return -jnp.log(jnp.minimum(uniform, 1 - 2.0**-24))
