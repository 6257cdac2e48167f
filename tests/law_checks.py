"""Comparing measured counts with a law from `rs.theory`."""

import numpy as np
from helpers import assert_mean, assert_shares


def assert_law(counts, law):
    assert_mean(counts, law.mean)
    assert_mean((counts - law.mean) ** 2, law.variance)
    edges = np.unique(law.needed([0.1, 0.3, 0.5, 0.7, 0.9]))
    assert_shares(np.searchsorted(edges, counts), np.diff([0, *law.cdf(edges), 1]))
