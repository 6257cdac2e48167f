"""Comparisons by rank, which need no scale and give a miss its proper place."""

from typing import Any, NamedTuple

import numpy as np


class Friedman(NamedTuple):
    ranks: Any  # each method's mean rank over the problems; 1 is best
    statistic: float
    pvalue: float  # for the hypothesis that all methods are alike
    critical_difference: float  # Nemenyi's: mean ranks further apart than this differ


def standings(errors: np.ndarray, times: np.ndarray | None) -> np.ndarray:
    """Ranks of runs, in the same shape: by hitting time if given, and misses by final error."""
    from scipy import stats

    if times is None:
        return stats.rankdata(errors).reshape(errors.shape)
    hit = np.isfinite(times)
    ranks = np.empty(errors.shape)
    ranks[hit], ranks[~hit] = stats.rankdata(times[hit]), hit.sum() + stats.rankdata(errors[~hit])
    return ranks


def mann_whitney(a: np.ndarray, b: np.ndarray) -> tuple[float, float]:
    """The chance that a run of `a` is below one of `b`, ties counting half; and the p-value."""
    from scipy import stats

    if np.ptp(np.concatenate([a, b])) == 0:
        return 0.5, 1.0
    test = stats.mannwhitneyu(b, a)
    return float(test.statistic / (len(a) * len(b))), float(test.pvalue)


def holm(pvalues: np.ndarray) -> np.ndarray:
    """Holm's adjusted p-values, which bound the chance of any false finding among them all."""
    order = np.argsort(pvalues)
    adjusted = np.empty(len(order))
    adjusted[order] = np.maximum.accumulate(pvalues[order] * np.arange(len(order), 0, -1))
    return np.minimum(adjusted, 1)


def friedman(costs: np.ndarray) -> tuple[np.ndarray, float, float]:
    """For costs as (blocks, methods): their ranks, Friedman's statistic and its p-value."""
    from scipy import stats

    ranks = stats.rankdata(costs, axis=1)
    centred = ranks - ranks.mean()
    if not centred.any():
        return ranks, 0.0, 1.0
    freedom = costs.shape[1] - 1
    statistic = freedom * np.sum(centred.sum(axis=0) ** 2) / np.sum(centred**2)
    return ranks, float(statistic), float(stats.chi2.sf(statistic, freedom))


def critical_difference(blocks: int, methods: int, confidence: float) -> float:
    from scipy import stats

    spread = stats.studentized_range.ppf(confidence, methods, np.inf)
    return float(spread * np.sqrt(methods * (methods + 1) / (12 * blocks)))


def survivors(costs: np.ndarray, confidence: float) -> np.ndarray:
    """Which columns of (instances, methods) are not shown to be worse than the best: F-race."""
    from scipy import stats

    (blocks, methods), level = costs.shape, 1 - confidence
    ranks, _, pvalue = friedman(costs)
    if methods == 2:
        return _surviving_pair(costs, level)
    if pvalue >= level:
        return np.ones(methods, bool)
    sums, freedom = ranks.sum(axis=0), (blocks - 1) * (methods - 1)
    variance = 2 * (blocks * np.sum(ranks**2) - np.sum(sums**2)) / freedom
    return sums - sums.min() <= stats.t.isf(level / 2, freedom) * np.sqrt(max(variance, 0))


def _surviving_pair(costs: np.ndarray, level: float) -> np.ndarray:
    from scipy import stats

    unequal = costs[costs[:, 0] != costs[:, 1]]
    gaps = unequal[:, 0] - unequal[:, 1]
    signed = np.sign(gaps) * stats.rankdata(np.abs(gaps))
    if not len(signed) or stats.wilcoxon(signed).pvalue >= level:
        return np.ones(2, bool)
    return np.array([signed.sum() < 0, signed.sum() > 0])


def checked_confidence(confidence: Any) -> float:
    if not (isinstance(confidence, float | np.floating) and 0 < confidence < 1):
        raise ValueError(f"confidence must lie between 0 and 1, such as 0.95; got {confidence!r}.")
    return float(confidence)
