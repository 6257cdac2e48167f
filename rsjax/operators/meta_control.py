"""Feedback control of a particle population's temperature."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from rsjax.settings import Settings

_CHANGES = np.linspace(-0.5, 0.5, 21)


class MetaControl(Settings):
    """Heats or cools so that the particles' spread follows a falling reference.

    The idea is that of Molvalioglu, Zabinsky and Kohn; this one-step form is our own. For 21
    fractional changes u of the inverse temperature it reweights the particles, at no cost in
    evaluations, to predict their mean value m and their spread v. It applies the u that minimises

        greed * m / sd(f) + tracking * log(v / reference)**2 + damping * u**2.

    Args:
        spread: The reference, as a share of the first population's total variance. A pair
            `(last, first)` falls geometrically over the budget.
        start: The first temperature. Default: the mean gap to the best of the first population.
        greed, tracking, damping: The weights above.
    """

    spread: float | tuple[float, float] = (1e-8, 1.0)
    start: float | None = None
    greed: float = 1.0
    tracking: float = 1.0
    damping: float = 0.1

    def check(self) -> None:
        self.check_range("spread", 0, above=True)
        if self.start is not None:
            self.check_number("start", 0, above=True)
        for name in ("greed", "tracking", "damping"):
            self.check_number(name, 0)

    def change(self, heights: Array, positions: Array, usable: Array, progress: Array) -> Array:
        """The fractional change of the inverse temperature.

        Args:
            heights: Each particle's gap to the best, over the temperature.
            positions: In units that gave the first population a total variance of 1.
            usable: Which particles count.
        """
        reference: Any = self.spread
        if isinstance(reference, tuple):
            reference = reference[1] * (reference[0] / reference[1]) ** progress
        changes = _CHANGES.astype(heights.dtype)
        weights = jax.nn.softmax(jnp.where(usable, -changes[:, None] * heights, -jnp.inf), axis=1)
        centred = positions - positions.mean(axis=0)
        moments = jnp.column_stack([heights, jnp.sum(centred**2, axis=1), centred])
        predicted = jnp.matmul(weights, moments, precision="highest")
        spread = predicted[:, 1] - jnp.sum(predicted[:, 2:] ** 2, axis=1)
        tiny = jnp.finfo(heights.dtype).tiny
        cost = (
            self.greed * predicted[:, 0] / jnp.maximum(jnp.std(heights, where=usable), 1e-15)
            + self.tracking * (jnp.log(jnp.maximum(spread, tiny)) - jnp.log(reference)) ** 2
            + self.damping * changes**2
        )
        return jnp.asarray(changes)[jnp.argmin(cost)]
