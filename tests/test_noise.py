"""Objectives that draw random numbers."""

import jax
import numpy as np
import pytest
from helpers import assert_mean, sphere

import rsjax as rs

BOX = rs.Real(-5, 5, shape=3)


@rs.noisy
def blurred(x, key, level):
    return level + sphere(x) + jax.random.normal(key)


@pytest.mark.parametrize("method", ["Auto", "DE"])
def test_the_value_reported_is_unbiased_even_for_the_best_of_many_chains(method):
    result = rs.minimize(
        blurred, BOX, method, batch_args=np.zeros(100), chains=8, max_evals=3000, seed=0
    )
    truth = np.sum(result.x**2, axis=1)
    assert_mean(result.fun - truth, 0)
    assert np.std(result.fun - truth) < 0.15 and np.median(truth) < 0.2
    assert result.chains.nfev.min() > 2900 and result.chains.nfev.max() <= 3000


def test_a_host_objective_gets_fresh_generators_within_the_budget():
    draws = []

    def simulate(x, rng):
        draws.append(rng.normal())
        return draws[-1] - x @ x

    result = rs.maximize(rs.noisy(rs.host(simulate)), BOX, max_evals=3000, seed=0,
                         constraints=lambda x: 1 - x[0])  # fmt: skip
    assert len(set(draws)) == len(draws) == result.nfev <= 3000
    assert result.feasible and result.x[0] >= 1 and not result.violation.any()
    assert result.fun == pytest.approx(-result.x @ result.x, abs=0.45)


def test_under_jit():
    result = jax.jit(lambda seed: rs.minimize(blurred, BOX, args=5.0, seed=seed))(0)
    assert result.fun == pytest.approx(5, abs=0.2)


def test_nothing_finite_is_reported():
    result = rs.minimize(blurred, BOX, args=np.nan, seed=0)
    assert not result.success and result.fun == np.inf


@pytest.mark.parametrize(
    ("options", "words"), [({"target": 0}, "lucky"), ({"max_evals": 9}, "max_evals")]
)
def test_what_noise_rules_out(options, words):
    with pytest.raises(ValueError, match=words):
        rs.minimize(blurred, BOX, args=0.0, **options)
