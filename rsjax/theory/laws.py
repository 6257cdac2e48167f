"""Laws of N, the number of iterations up to and including the first that reaches the target.

They are computed in float64 on the host, in forms that hold down to p = 1e-300.
"""

import dataclasses
import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from rsjax.theory.checks import chance, one, positive, whole, within

_MOST_OPTIMA = 10**6


class Moments(NamedTuple):
    mean: Any
    std: Any

    @property
    def variance(self) -> Any:
        with np.errstate(over="ignore"):
            return np.square(self.std)


@dataclasses.dataclass(frozen=True)
class Law:
    """The distribution of a count N >= 1.

    Attributes:
        mean, std: Of N. `variance` is infinite once `std` passes 1e154.
    """

    mean: Any
    std: Any
    # P(N <= k) and P(N > k) for whole k >= 1, each accurate where it is small.
    _tails: Callable[[Any], tuple[Any, Any]] = dataclasses.field(repr=False)

    @property
    def variance(self) -> Any:
        return Moments(self.mean, self.std).variance

    def cdf(self, k: Any) -> Any:
        """P(N <= k): the chance of success within `k` iterations."""
        return self._at(k)[0]

    def sf(self, k: Any) -> Any:
        """P(N > k): the chance that `k` iterations all fail."""
        return self._at(k)[1]

    def pmf(self, k: Any) -> Any:
        """P(N = k), as a difference of the smaller tail."""
        k = whole(k, "k", 0)
        (by, beyond), (before, from_k) = self._at(k), self._at(k - 1)
        return np.where(by < 0.5, by - before, from_k - beyond)[()]

    def needed(self, confidence: Any) -> Any:
        """The fewest iterations that succeed with chance `confidence`, as a float."""
        confidence = within(confidence, "confidence", 0, 1, "()")

        def enough(k: Any) -> Any:
            by, beyond = self._at(k)
            slack = 1 + 1e-13  # A confidence that is met exactly must not cost one more.
            return np.where(confidence < 0.5, by * slack >= confidence,
                            beyond <= (1 - confidence) * slack)  # fmt: skip

        # Markov's inequality brackets the answer.
        with np.errstate(over="ignore"):
            high = np.ceil(np.minimum(self.mean / (1 - confidence), 1e308))
        reachable, low = enough(high), np.zeros_like(high)
        while np.any(gap := (low < (middle := np.floor(low / 2 + high / 2))) & (middle < high)):
            met = enough(middle)
            low, high = np.where(gap & ~met, middle, low), np.where(gap & met, middle, high)
        return np.where(reachable, high, np.inf)[()]

    def _at(self, k: Any) -> tuple[Any, Any]:
        k = np.floor(within(k, "k", -np.inf, np.inf, "()"))
        with np.errstate(divide="ignore", over="ignore"):
            by, beyond = self._tails(np.maximum(k, 1))
        return np.where(k < 1, 0.0, by)[()], np.where(k < 1, 1.0, beyond)[()]


def random_law(p: Any) -> Law:
    """Evaluations of pure random search: P(N > k) = (1 - p)^k, with mean 1/p."""
    p = chance(p, "p")
    return Law(1 / p, np.sqrt(1 - p) / p, lambda k: _from_log_failure(k * np.log1p(-p)))


def no_repetition_law(points: float, optima: int = 1) -> Law:
    """Evaluations of a search that visits `points` points in random order, until one of `optima`.

    With one optimum, P(N <= k) = k / points. Averaged over all rearrangements of the values, this
    is the law of every method that repeats no point: there is no free lunch.
    """
    size = one(whole(points, "points", 1), "points")
    good = one(within(whole(optima, "optima", 1), "optima", 1, min(size, _MOST_OPTIMA)), "optima")
    left = size - np.arange(good)

    def tails(k: Any) -> tuple[Any, Any]:
        return _from_log_failure(np.log1p(-np.minimum(k[..., None] / left, 1)).sum(axis=-1))

    mean = (size + 1) / (good + 1)
    std = math.sqrt(mean) * math.sqrt((size - good) / (good + 1) * (good / (good + 2)))
    return Law(mean, std, tails)


def adaptive_law(p: Any) -> Law:
    """Iterations of pure adaptive search, and records of pure random search.

    N - 1 is Poisson with mean ln(1/p), so `cdf(k)` is also the chance that the k-th record meets
    the target. No value may have positive probability: for plateaus see `finite_adaptive_law`.
    """
    from scipy.special import gammainc, gammaincc

    depth = np.abs(np.log(chance(p, "p")))
    return Law(1 + depth, np.sqrt(depth), lambda k: (gammaincc(k, depth), gammainc(k, depth)))


def hesitant_law(p: Any, bettering: Any) -> Law:
    """Iterations of hesitant adaptive search, when each improves with the chance `bettering`.

    With m = ln(1/p) and b that chance, the mean is 1 + m/b and the variance m (2 - b)/b^2.
    """
    from scipy.stats import binom, poisson

    depth, b = np.abs(np.log(chance(p, "p"))), chance(bettering, "bettering")
    most = np.max(depth)
    steps = np.arange(int(most + 40 * most**0.5 + 200))  # Poisson chances underflow beyond.

    def tails(k: Any) -> tuple[Any, Any]:
        chances = poisson.pmf(steps, depth[..., None])
        made = steps - 1, k[..., None] - 1, b[..., None]
        return (chances * binom.sf(*made)).sum(-1), (chances * binom.cdf(*made)).sum(-1)

    return Law(1 + depth / b, np.sqrt(depth * (2 - b)) / b, tails)


def hesitant_moments(p: float, bettering: Callable[[float], float]) -> Moments:
    """The same moments for a chance `bettering(q)` that depends on the share q still better.

    The mean is 1 plus the integral of dq / (q b(q)) from p to 1. With b(q) = q, it is 1/p.
    """
    from scipy.integrate import quad

    depth = -math.log(one(chance(p, "p"), "p"))

    def b(t: float) -> float:
        return float(chance(bettering(math.exp(-t)), "bettering"))

    # In units of the least chance, the variance's integrand cannot overflow.
    least = min(map(b, np.linspace(0, depth, 65)))

    def integral(term: Callable[[float], float]) -> float:
        breaks = np.arange(1, depth)
        return quad(lambda t: term(b(t)), 0, depth, points=breaks, limit=2000, epsabs=0)[0]

    scaled_variance = integral(lambda b: (2 - b) * (least / b) ** 2)
    return Moments(1 + integral(lambda b: least / b) / least, math.sqrt(scaled_variance) / least)


def finite_adaptive_law(weights: Any, strict: bool = True) -> Law:
    """Iterations of pure adaptive search to the best of finitely many levels.

    `weights` are the levels' probabilities q, or their counts, best first; P is their running sum.
    A strict search visits level j with chance q_j/P_j, independently of the others. One that
    allows ties stays there for a geometric number of iterations, with mean q_j/P_(j-1).
    """
    weights = positive(weights, "weights")
    if np.ndim(weights) != 1 or not len(weights):
        raise ValueError(f"weights must be a list, one for each level; got shape {weights.shape}.")
    totals = np.cumsum(weights)
    visit, skip = weights[1:] / totals[1:], totals[:-1] / totals[1:]
    means, deviations = visit, np.sqrt(visit * skip)
    if not strict:
        means, deviations = visit / skip, np.sqrt(visit) / skip

    def tails(k: Any) -> tuple[Any, Any]:
        # A strict search ends within one visit a level; past 2,000 its chances have underflowed.
        length = int(min(np.max(k), len(weights), 2000) if strict else np.max(k))
        by, beyond = _sum_of_visits(visit, skip, strict, length)
        at = np.minimum(k, length).astype(int) - 1
        return by[at], beyond[at]

    return Law(1 + means.sum(), float(np.hypot.reduce(deviations, initial=0)), tails)


def _sum_of_visits(visit: Any, skip: Any, strict: bool, length: int) -> tuple[Any, Any]:
    """P(sum <= i) and P(sum > i) for i below `length`, by convolving one level at a time."""
    from scipy.signal import lfilter

    if length > 10**7 or length * len(visit) > 2e9:
        raise ValueError(
            f"The distribution over {len(visit) + 1:,} levels and {length:,} iterations is too"
            " large to compute. Its mean and std are still exact."
        )
    tails = np.stack([np.ones(length), np.zeros(length)])
    for enter, miss in zip(visit, skip, strict=True):
        # Before the sum can be 0, its tails are 0 and 1.
        before = np.array([[0.0], [enter]])
        terms = ([miss, enter], [1]) if strict else ([miss], [1, -enter])
        tails = lfilter(*terms, tails, zi=before)[0]
    return tails[0], tails[1]


def _from_log_failure(log_failure: Any) -> tuple[Any, Any]:
    return -np.expm1(log_failure), np.exp(log_failure)
