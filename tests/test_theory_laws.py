"""The laws as functions, against brute force, SciPy, exact arithmetic and worked values."""

import itertools
import math
from fractions import Fraction

import numpy as np
import pytest
from helpers import assert_mean
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy import integrate, stats

from rsjax import theory

LAWS = {
    "random": lambda: theory.random_law(0.04),
    "no repetition": lambda: theory.no_repetition_law(50, 3),
    "adaptive": lambda: theory.adaptive_law(1e-5),
    "hesitant": lambda: theory.hesitant_law(1e-5, 0.25),
    "finite": lambda: theory.finite_adaptive_law([1] * 10),
    "finite with ties": lambda: theory.finite_adaptive_law([1, 5, 2, 9], strict=False),
}


@pytest.mark.parametrize("name", LAWS)
def test_moments_and_quantiles_follow_from_the_distribution(name):
    law, k = LAWS[name](), np.arange(1500)
    chances = law.pmf(k)
    assert chances[0] == 0 and chances.min() > -1e-15
    assert_allclose([chances.sum(), chances @ k], [1, law.mean], rtol=1e-10)
    assert_allclose(chances @ (k - law.mean) ** 2, law.variance, rtol=1e-10)
    assert_allclose(law.cdf(k) + law.sf(k), 1)
    confidence = [0.013, 0.51, 0.95, 0.999]
    assert law.needed(confidence).tolist() == np.searchsorted(law.cdf(k), confidence).tolist()


def test_worked_values():
    worked = {"random": (25, 600), "adaptive": (12.513, 11.513), "hesitant": (47.05, 322.4),
              "finite": (2.929, 1.379)}  # fmt: skip
    for name, moments in worked.items():
        assert_allclose([LAWS[name]().mean, LAWS[name]().variance], moments, rtol=3e-4)
    assert_allclose(theory.adaptive_law(1e-5).cdf(10), 0.2875, atol=5e-5)
    assert_allclose(theory.finite_adaptive_law([0.1] * 10, strict=False).mean, 3.829, atol=5e-4)
    assert_allclose(theory.grover_success([1 / 4, 3 / 64], [1, 3]), [1, 0.99814], atol=5e-6)
    assert_allclose(theory.Cone(2).boltzmann_mean(0.25), 0.4194, atol=5e-5)
    assert_allclose(theory.lipschitz_bounds(5, 1, 2, 0.1).adaptive_mean, 15.98, atol=5e-3)


@given(st.floats(1e-6, 1), st.integers(1, 200))
def test_against_scipy(p, k):
    assert_allclose(theory.random_law(p).cdf(k), stats.geom.cdf(k, p))
    poisson = stats.poisson.pmf(k - 1, -math.log(p))
    assert_allclose(theory.adaptive_law(p).pmf(k), poisson, atol=1e-290)
    assert_allclose(theory.hesitant_law(p, 1).cdf(k), theory.adaptive_law(p).cdf(k))


def test_stable_at_the_smallest_shares():
    p, depth = 1e-300, 300 * math.log(10)
    blind, adaptive = theory.random_law(p), theory.adaptive_law(p)
    assert_allclose([blind.mean, blind.std, blind.cdf(1000)], [1e300, 1e300, 1e-297])
    assert_allclose(blind.needed([0.99, 1e-20]), [math.log(100) * 1e300, 1e280])
    assert_allclose(blind.sf(1e302), math.exp(-100))
    assert_allclose(adaptive.cdf([1, 2, 3]), p * np.cumsum([1, depth, depth**2 / 2]))
    assert adaptive.needed(0.99) == 1 + stats.poisson.ppf(0.99, depth)
    assert_allclose(theory.hesitant_law(p, 0.5).cdf([1, 2]), [p, p * (1 + depth / 2)])
    assert_allclose(theory.hesitant_moments(p, lambda q: q), [1e300, 1e300])
    assert_allclose(theory.no_repetition_law(1e300).cdf([1, 5e299]), [p, 0.5])
    assert_allclose(theory.no_repetition_law(1e300).std, 1e300 / 12**0.5)
    assert_allclose(theory.finite_adaptive_law([p, 1]).cdf([1, 2]), [p, 1])
    assert_allclose(theory.grover_success(p, 1), 9 * p)
    bounds = theory.lipschitz_bounds([300, 3000], 5, 2, 1)
    assert_allclose([bounds.share[0], *bounds.log_share], [p, -depth, -10 * depth])


def test_a_confidence_met_exactly_costs_no_more():
    assert theory.random_law(0.5).needed([0.5, 0.75, 0.875]).tolist() == [1, 2, 3]
    assert theory.no_repetition_law(10).needed([0.1, 0.3, 0.9]).tolist() == [1, 3, 9]
    assert theory.random_law([1, 0.01]).needed(0.99).tolist() == [1, 459]


def test_varying_hesitation_spans_both_pure_searches():
    for b, law in [
        (lambda q: q, theory.random_law(0.04)),
        (lambda q: 1, theory.adaptive_law(0.04)),
    ]:
        moments = theory.hesitant_moments(0.04, b)
        assert_allclose([moments.mean, moments.variance], [law.mean, law.variance])


@given(st.lists(st.integers(1, 50), min_size=1, max_size=7), st.booleans())
def test_finite_law_against_its_markov_chain(counts, strict):
    moves = np.tril(np.tile(counts, (len(counts), 1)), -strict).astype(float)
    moves[0, 0] = 1
    moves /= moves.sum(axis=1, keepdims=True)
    first = np.divide(counts, sum(counts))
    truth = [(first @ np.linalg.matrix_power(moves, k))[0] for k in range(12)]
    law = theory.finite_adaptive_law(counts, strict)
    assert_allclose(law.cdf(np.arange(1, 13)), truth)
    assert not strict or law.mean <= 1 - math.log(first[0]) + 1e-12


def test_no_free_lunch_against_enumeration():
    functions = np.array(list(set(itertools.permutations((1, 2, 2, 3)))))
    best = np.minimum.accumulate(functions, axis=1)
    steps = [1, 2, 3, 4]
    assert_allclose(theory.no_repetition_law(4).cdf(steps), np.mean(best == 1, axis=0))
    assert_allclose([theory.best_without_repetition([2, 3, 1, 2], t) for t in steps], best.mean(0))
    assert_allclose(theory.random_law(1 / 4).cdf(steps), [1 / 4, 7 / 16, 37 / 64, 175 / 256])
    assert_allclose(theory.no_repetition_law(30, 4).sf(9), math.comb(21, 4) / math.comb(30, 4))


def test_tour_share_against_enumeration():
    distance = np.random.default_rng(0).integers(10**9, size=(6, 6))
    tours = np.array(list(itertools.permutations(range(6))))
    for symmetric, matrix in [(False, distance), (True, distance + distance.T)]:
        lengths = matrix[tours, np.roll(tours, 1, axis=1)].sum(axis=1)
        assert_allclose(theory.tour_share(6, symmetric), np.mean(lengths == lengths.min()))
    assert_allclose(theory.tour_share(160), float(Fraction(2, math.factorial(159))))


@given(st.integers(1, 40), st.floats(1e-3, 1))
def test_lipschitz_bounds_hold(dim, accuracy):
    square = theory.Quadratic(2 * np.eye(dim))
    for landscape, lipschitz in [(theory.Cone(dim), 1), (square, 2)]:
        bounds, p = theory.lipschitz_bounds(dim, lipschitz, 2, accuracy), landscape.share(accuracy)
        assert p >= bounds.share and theory.random_law(p).mean <= bounds.random_mean
        assert theory.adaptive_law(p).mean <= bounds.adaptive_mean
        assert theory.adaptive_law(p).variance <= bounds.adaptive_variance
    # Without the diameter, the "bound" is false for the cone on a ball of radius 2.
    assert (
        theory.lipschitz_bounds(dim, 1, 4, accuracy).share <= (accuracy / 2) ** dim < accuracy**dim
    )


@pytest.mark.parametrize("temperature", [1e-2, 0.3, 1e6])
def test_boltzmann_mean_against_quadrature(temperature):
    def moment(power):
        return integrate.quad(lambda r: r**power * math.exp(-r / temperature), 0, 1, epsabs=0)[0]

    assert_allclose(theory.Cone(7).boltzmann_mean(temperature), moment(7) / moment(6))


def test_limits_of_the_boltzmann_mean():
    square = theory.Quadratic(2 * np.eye(400))
    assert_allclose(square.boltzmann_mean(1e12), theory.ball_moment(400))
    assert_allclose(square.boltzmann_mean(1e-4), theory.quadratic_boltzmann_mean(400, 1e-4))


def test_improvement_chance_of_hit_and_run():
    radii = np.array([1e-3, 0.6, 0.99])
    exact = (1 - np.sqrt(1 - radii**2)) / radii
    assert_allclose(theory.ihr_improvement_chance(3, radii), exact, rtol=1e-7)


@pytest.mark.parametrize(("dim", "start"), [(1, None), (2, None), (3, 0.8), (8, 1.0)])
def test_mean_cost_of_improving_hit_and_run_against_simulation(dim, start):
    rng, chains = np.random.default_rng(dim), 20_000
    radius = rng.random(chains) ** (1 / dim) if start is None else np.full(chains, start)
    count = np.ones(chains)
    while len(live := np.flatnonzero(radius > 0.3)):
        direction = rng.standard_normal((len(live), dim))
        miss = radius[live] ** 2 * (1 - direction[:, 0] ** 2 / np.sum(direction**2, axis=1))
        along = rng.uniform(-1, 1, len(live)) * np.sqrt(1 - miss)
        radius[live] = np.minimum(radius[live], np.sqrt(miss + along**2))
        count[live] += 1
    assert_mean(count, theory.ihr_mean_evaluations(dim, 0.3, start))


@pytest.mark.parametrize(
    ("call", "words"),
    [
        (lambda: theory.random_law(0), r"p must lie in \(0, 1\]"),
        (lambda: theory.adaptive_law([0.5, np.nan]), "p must lie"),
        (lambda: theory.random_law(0.5).needed(1), "confidence"),
        (lambda: theory.no_repetition_law(3, 4), "optima"),
        (lambda: theory.finite_adaptive_law([]), "weights"),
        (lambda: theory.finite_adaptive_law([1, 1], strict=False).cdf(1e12), "too large"),
        (lambda: theory.hesitant_moments(0.1, lambda q: 2), "bettering"),
        (lambda: theory.lipschitz_bounds(2.5, 1, 1, 1), "dim must be whole"),
        (lambda: theory.ihr_mean_evaluations(1000, 0.1), "at most"),
    ],
)
def test_bad_arguments(call, words):
    with pytest.raises(ValueError, match=words):
        call()
