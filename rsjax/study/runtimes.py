"""Estimates from run lengths.

`times` holds each run's hitting time, infinite for a miss, and `spent` its evaluations.
A miss is censored: it adds its evaluations to the cost, and no success.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

_RESAMPLES = 1999
_LEAST_TO_RESAMPLE = 10


class Restart(NamedTuple):
    cutoff: float
    cost: float


def wilson_interval(successes: int, runs: int, confidence: float) -> tuple[float, float]:
    from scipy import stats

    low, high = stats.binomtest(successes, runs).proportion_ci(confidence, method="wilson")
    return float(low), float(high)


def expected_running_time(times: np.ndarray, spent: np.ndarray) -> float:
    """Evaluations for each success, if a run that misses is followed by another."""
    successes = np.isfinite(times).sum()
    return float(np.minimum(times, spent).sum() / successes) if successes else np.inf


def running_time_interval(
    times: np.ndarray, spent: np.ndarray, confidence: float, rng: np.random.Generator
) -> tuple[float, float]:
    """A studentized bootstrap interval for the logarithm of the expected running time.

    A few successes cannot be resampled, so they get the exact interval for a Poisson count.
    """
    from scipy import stats

    costs, hits, tail = np.minimum(times, spent), np.isfinite(times), (1 - confidence) / 2
    successes = int(hits.sum())
    if successes < _LEAST_TO_RESAMPLE:
        high = costs.sum() / stats.gamma.ppf(tail, successes) if successes else np.inf
        return float(costs.sum() / stats.gamma.isf(tail, successes + 1)), float(high)
    estimate, error = _log_ratio(costs, hits)
    if np.ptp(costs) == 0 and hits.all():
        return float(costs[0]), float(costs[0])
    pivots = []
    for batch in np.array_split(range(_RESAMPLES), min(1 + len(costs) // 500, _RESAMPLES)):
        drawn = rng.integers(len(costs), size=(len(batch), len(costs)))
        with np.errstate(divide="ignore", invalid="ignore"):
            estimates, errors = _log_ratio(costs[drawn], hits[drawn])
            # A resample without spread, or without a success, has no error of its own.
            pivots.append((estimates - estimate) / np.where(errors > 1e-12, errors, error))
    ends = np.quantile(np.concatenate(pivots), [1 - tail, tail], method="nearest")
    low, high = np.exp(estimate - error * ends)
    return float(low), float(high)


def best_restart(times: np.ndarray, spent: np.ndarray, least_successes: int) -> Restart:
    """The cutoff t that minimises E[min(X, t)] / P(X <= t) (Luby, Sinclair and Zuckerman 1993).

    It is chosen among the hitting times by which `least_successes` runs, or all that ever did,
    had succeeded.
    """
    hits = np.sort(times[np.isfinite(times)])
    if not len(hits):
        return Restart(np.nan, np.inf)
    cutoffs = hits[min(least_successes, len(hits)) - 1 :]
    lengths = np.sort(np.minimum(times, spent))
    ended = np.searchsorted(lengths, cutoffs, side="right")
    totals = np.cumsum(lengths)[ended - 1] + cutoffs * (len(lengths) - ended)
    costs = totals / np.searchsorted(hits, cutoffs, side="right")
    return Restart(float(cutoffs[costs.argmin()]), float(costs.min()))


def portfolio_running_time(
    members: Sequence[tuple[np.ndarray, np.ndarray]], shares: Sequence[float]
) -> float:
    """The expected running time of independent runs that share one processor.

    The members, each `(times, spent)`, run side by side at speeds in the ratio of their shares,
    until one succeeds or all have ended. A round that fails is followed by another.
    """
    hits = [np.sort(times) / share for (times, _), share in zip(members, shares, strict=True)]
    ends = [np.sort(np.minimum(*m)) / share for m, share in zip(members, shares, strict=True)]
    clock = np.unique(np.concatenate([[0.0], *ends]))

    def later(events: list[np.ndarray]) -> np.ndarray:
        return np.array([1 - np.searchsorted(e, clock, side="right") / len(e) for e in events])

    unsolved, running, cost = later(hits), later(ends), 0.0
    for index, share in enumerate(shares):
        needed = running[index] * np.delete(unsolved, index, axis=0).prod(axis=0)
        cost += share * needed[:-1] @ np.diff(clock)
    success = 1 - unsolved[:, -1].prod()
    return float(cost / success) if success else np.inf


def _log_ratio(costs: np.ndarray, hits: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """log(total cost / successes) along the last axis, and its standard error."""
    cost, successes = costs.sum(axis=-1, keepdims=True), hits.sum(axis=-1, keepdims=True)
    influence = costs / cost - hits / successes
    return np.log(cost / successes)[..., 0], np.sqrt(np.sum(influence**2, axis=-1))
