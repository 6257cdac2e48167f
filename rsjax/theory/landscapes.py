"""Objectives with their spaces, on which level sets and Boltzmann laws can be sampled exactly."""

from typing import Any, NamedTuple

import numpy as np
from numpy.random import Generator

from rsjax.settings import whole_number
from rsjax.spaces.convex import Ball
from rsjax.spaces.discrete import Integer
from rsjax.theory.checks import finite, one, positive, within


class Draws(NamedTuple):
    """One draw for each of some chains."""

    levels: Any  # increasing in the value; NaN where the tries ran out
    marks: Any  # what `Landscape.points` needs beside the level, one row a chain
    tries: Any = 1  # evaluations spent


class Landscape:
    """What an idealised search draws from.

    Searches compare levels rather than values, so that a value may underflow and still be ordered.
    """

    minimum: float = -np.inf
    """The least value, or a bound below it."""

    space: Any
    """A space of the same dimension and diameter, or size, for a cooling schedule to read."""

    attained: bool = False
    """Whether `minimum` has positive probability."""

    def level(self, value: Any) -> Any:
        return value

    def value(self, level: Any) -> Any:
        return level

    def below(self, rng: Generator, levels: Any, most_tries: Any, strict: bool = True) -> Draws:
        """Uniform draws on the points better than each level, or no worse if not `strict`."""
        raise NotImplementedError

    def boltzmann(self, rng: Generator, temperatures: Any, most_tries: Any) -> Draws:
        """Draws with density proportional to exp(-f/T), one for each temperature."""
        raise NotImplementedError

    def points(self, rng: Generator, levels: Any, marks: Any) -> Any:
        """The points behind some draws."""
        raise NotImplementedError


class _Radial(Landscape):
    """f = top * radius^power in a unit ball, or in its linear image. A level is ln(f/top)."""

    minimum = 0.0

    def __init__(self, dim: int, power: int, top: float) -> None:
        self.dim, self.maximum, self.space = dim, top, Ball(dim)
        self._power, self._shape = power, dim / power

    def share(self, value: Any) -> Any:
        """p: the share of the space where f <= `value`."""
        return np.clip(finite(value, "value") / self.maximum, 0, 1) ** self._shape

    def boltzmann_mean(self, temperature: Any) -> Any:
        """The mean of f under the Boltzmann law."""
        from scipy.special import gammainc, hyp1f1

        shape, tilt = self._shape, self.maximum / positive(temperature, "temperature")
        # Each form is used where it neither underflows nor overflows.
        warm, cold = np.minimum(tilt, shape), np.maximum(tilt, shape)
        by_series = hyp1f1(1, shape + 2, warm) / hyp1f1(1, shape + 1, warm) / (shape + 1)
        by_tails = gammainc(shape + 1, cold) / gammainc(shape, cold) / cold
        return self.maximum * shape * np.where(tilt < shape, by_series, by_tails)[()]

    def level(self, value: Any) -> Any:
        return np.log(value) - np.log(self.maximum)

    def value(self, level: Any) -> Any:
        return self.maximum * np.exp(level)

    def below(self, rng: Generator, levels: Any, most_tries: Any, strict: bool = True) -> Draws:
        drops = rng.standard_exponential(len(levels)) / self._shape
        return Draws(np.minimum(levels, 0) - drops, np.empty((len(levels), 0)))

    def boltzmann(self, rng: Generator, temperatures: Any, most_tries: Any) -> Draws:
        """f/T is a truncated gamma. Each envelope accepts a tenth of its tries or more."""
        shape, levels = self._shape, np.full(len(temperatures), np.nan)
        with np.errstate(divide="ignore", over="ignore"):
            log_tilts = -self.level(temperatures)
            tilts = np.exp(log_tilts)
        warm = tilts <= max(shape - shape**0.5, shape / 2)
        left = np.flatnonzero(warm)
        while len(left):  # A power of f, tangent to the density at the rim.
            tried = -rng.standard_exponential(len(left)) / (shape - tilts[left])
            kept = rng.random(len(left)) <= np.exp(tilts[left] * (tried - np.expm1(tried)))
            levels[left], left = tried, left[~kept]
        left = np.flatnonzero(~warm)
        while len(left):  # The whole gamma law.
            levels[left] = np.log(rng.standard_gamma(shape, len(left))) - log_tilts[left]
            left = left[levels[left] > 0]
        return Draws(levels, np.empty((len(levels), 0)))

    def points(self, rng: Generator, levels: Any, marks: Any) -> Any:
        directions = rng.standard_normal((len(levels), self.dim))
        directions /= np.linalg.norm(directions, axis=1, keepdims=True)
        return directions * np.exp(levels / self._power)[:, None]


class Cone(_Radial):
    """f = |x| on the unit ball of `dim` dimensions, where p(y) = y^dim."""

    def __init__(self, dim: int) -> None:
        super().__init__(whole_number(dim, "dim", 1, "Cone"), 1, 1.0)


class Quadratic(_Radial):
    """f = x'Hx/2 on the ellipsoid where f <= `maximum`, so that p(y) = (y/maximum)^(dim/2).

    `hessian` is H, symmetric and positive definite. `2 * np.eye(dim)` gives |x|^2 on the unit ball.
    """

    def __init__(self, hessian: Any, maximum: float = 1.0) -> None:
        hessian = finite(hessian, "hessian")
        square = np.ndim(hessian) == 2 and 0 < len(hessian) == hessian.shape[1]
        if not square or np.abs(hessian - hessian.T).max() > 1e-6 * np.abs(hessian).max():
            raise ValueError("Quadratic needs a symmetric matrix as hessian.")
        super().__init__(len(hessian), 2, one(positive(maximum, "maximum"), "maximum"))
        try:
            factor = np.linalg.cholesky((hessian + hessian.T) / 2)
        except np.linalg.LinAlgError:
            raise ValueError("Quadratic needs a positive definite hessian.") from None
        self._from_ball = np.sqrt(2 * self.maximum) * np.linalg.inv(factor)
        self.space = Ball(self.dim, float(np.linalg.norm(self._from_ball, 2)))

    def points(self, rng: Generator, levels: Any, marks: Any) -> Any:
        return super().points(rng, levels, marks) @ self._from_ball


class Finite(Landscape):
    """A finite space, given as the list of all its values. A point is an index into that list.

    Attributes:
        size: The number of points: the evaluations that making the list took.
        counts: How many points each distinct value has, best first, for `finite_adaptive_law`.
    """

    attained = True

    def __init__(self, values: Any) -> None:
        given, values = np.asarray(values), finite(values, "values")
        if np.ndim(values) != 1 or not len(values):
            raise ValueError(f"Finite needs a flat list of values; got shape {values.shape}.")
        if given.dtype.kind in "iu" and np.abs(values).max() >= 2**53:
            raise ValueError("Finite needs integer values below 2**53, to tell them apart.")
        self._order = np.argsort(values, kind="stable")
        self._sorted = values[self._order]
        self.size, self.minimum = len(values), float(self._sorted[0])
        self.space = Integer(0, self.size - 1)
        self.counts = np.unique(values, return_counts=True)[1]

    def share(self, value: Any, strict: bool = False) -> Any:
        """p: the share of the points where f <= `value`, or f < `value` if `strict`."""
        return self._count(within(value, "value", -np.inf, np.inf), strict) / self.size

    def boltzmann_mean(self, temperature: float) -> float:
        """The mean of f under the Boltzmann law."""
        weights = self._weights(one(positive(temperature, "temperature"), "temperature"))
        return float(np.average(self._sorted, weights=weights))

    def below(self, rng: Generator, levels: Any, most_tries: Any, strict: bool = True) -> Draws:
        return self._at(rng.integers(self._count(levels, strict)))

    def boltzmann(self, rng: Generator, temperatures: Any, most_tries: Any) -> Draws:
        places = np.empty(len(temperatures), int)
        for temperature in np.unique(temperatures):
            chains, weights = temperatures == temperature, self._weights(temperature)
            places[chains] = rng.choice(self.size, chains.sum(), p=weights / weights.sum())
        return self._at(places)

    def points(self, rng: Generator, levels: Any, marks: Any) -> Any:
        return marks

    def _count(self, values: Any, strict: bool) -> Any:
        return np.searchsorted(self._sorted, values, side="left" if strict else "right")

    def _weights(self, temperature: float) -> Any:
        return boltzmann_factor(self._sorted - self.minimum, temperature)

    def _at(self, places: Any) -> Draws:
        return Draws(self._sorted[places], self._order[places])


def boltzmann_factor(gaps: Any, temperature: Any) -> Any:
    """exp(-gap/T), where a gap of 0 gives 1 even at T = 0."""
    with np.errstate(divide="ignore", invalid="ignore", over="ignore"):
        return np.where(gaps == 0, 1, np.exp(-gaps / temperature))
