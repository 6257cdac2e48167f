"""Estimates from run lengths.

`times` holds each run's hitting time, infinite for a miss, and `spent` its evaluations.
A miss is censored: it adds its evaluations to the cost, and no success.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

_RESAMPLES = 1999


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
    times: np.ndarray, spent: np.ndarray, longest: int, confidence: float, rng: np.random.Generator
) -> tuple[float, float]:
    """A Bayesian bootstrap interval (Rubin 1981) for the expected running time.

    Misses can be too rare to show in the sample and still make most of the cost. So, as in
    Jeffreys' interval, half a run is added at each extreme: a hit at once, and a miss that spends
    `longest`. Without any success, it is the exact interval for a Poisson count.
    """
    costs, hits, tail = np.minimum(times, spent), np.isfinite(times), (1 - confidence) / 2
    if not hits.any():
        return float(costs.sum() / -np.log(tail)), np.inf
    kinds, counts = np.unique(np.column_stack([costs, hits]), axis=0, return_counts=True)
    batches = np.array_split(range(_RESAMPLES), min(1 + len(kinds) // 500, _RESAMPLES))
    totals = np.vstack([rng.gamma(counts, size=(len(b), len(kinds))) @ kinds for b in batches])
    hit, miss = rng.gamma(0.5, size=(2, _RESAMPLES))
    cost, successes = totals[:, 0] + hit, totals[:, 1] + hit
    # If no miss was seen there may well be none, so the lower end assumes none.
    low = np.quantile((cost + miss * longest * ~hits.all()) / successes, tail)
    return float(low), float(np.quantile((cost + miss * longest) / successes, 1 - tail))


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
