"""The idealised searches obey their laws, and wrong variants do not."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from helpers import assert_mean, assert_shares
from law_checks import assert_law
from numpy.testing import assert_allclose
from scipy import stats

import rsjax as rs
from rsjax import theory

MANY = {"chains": 40_000, "seed": 0}
CONE = theory.Cone(5)
TEN_LEVELS = np.random.default_rng(0).permutation(np.arange(30) // 3)


@pytest.fixture(scope="module")
def disc():
    """The cone in two dimensions, known only through its values."""
    return theory.Rejection(jnp.linalg.norm, rs.Ball(2), lower_bound=0)


def assert_breaks_law(counts, law):
    with pytest.raises(AssertionError):
        assert_law(counts, law)


def assert_uniform(samples):
    assert_shares(np.floor(10 * samples), [0.1] * 10)


def test_pure_adaptive_search_is_poisson():
    runs = theory.pure_adaptive_search(CONE, target=0.1, **MANY)
    assert_law(runs.iterations, theory.adaptive_law(1e-5))
    assert_breaks_law(runs.iterations - 1, theory.adaptive_law(1e-5))  # the first point forgotten
    assert runs.reached.all() and runs.iterations.mean() < 15.98
    assert_allclose(np.linalg.norm(runs.x, axis=1), runs.fun)
    assert_uniform(CONE.share(runs.fun) / 1e-5)


def test_successive_shares_are_independent_uniforms():
    runs = theory.pure_adaptive_search(CONE, max_iterations=4, keep_records=4, **MANY)
    shares = CONE.share(runs.records)
    ratios = shares / np.insert(shares[:, :-1], 0, 1, axis=1)
    assert_uniform(ratios)
    assert_shares((ratios > 0.5) @ [1, 2, 4, 8], [1 / 16] * 16)
    assert_mean(runs.records <= 0.6, theory.adaptive_law(0.6**5).cdf([1, 2, 3, 4]))


def test_relative_improvements_are_a_poisson_process():
    runs = theory.pure_adaptive_search(CONE, target=0.2, keep_records=40, **MANY)
    z = theory.relative_improvement(np.nan_to_num(runs.records, nan=1e-9), 0, 1)
    early, late = np.sum(z <= 1, axis=1), np.sum((z > 1) & (z <= 3), axis=1)
    means = -np.log(CONE.share(theory.value_at_improvement(np.array([1, 3]), 0, 1)))
    assert_mean(np.stack([early, early + late], axis=1), means)
    assert_mean((early - means[0]) * (late - means[1] + means[0]), 0)
    assert_law(early + 1, theory.adaptive_law(0.5**5))
    assert_breaks_law(np.sum(z <= 1 + 1, axis=1), theory.adaptive_law(0.5**5))  # N(z + 1)


def test_quadratics_have_half_the_exponent():
    hessian = np.array([[9.0, 2, 0], [2, 1, 0.3], [0, 0.3, 4]])
    bowl = theory.Quadratic(hessian, maximum=5)
    runs = theory.pure_adaptive_search(bowl, target=0.05, **MANY)
    assert_law(runs.iterations, theory.adaptive_law(0.01**1.5))
    assert_breaks_law(runs.iterations, theory.adaptive_law(0.01**3))
    assert_allclose(np.einsum("ci,ij,cj->c", runs.x, hessian, runs.x) / 2, runs.fun)
    x = theory.annealing_adaptive_search(bowl, 0.1, max_iterations=1, **MANY).x
    assert_mean(x[:, :, None] * x[:, None], 0.1 * np.linalg.inv(hessian))


def test_the_search_goes_on_where_values_underflow():
    deep = theory.pure_adaptive_search(theory.Cone(1), target=1e-300, chains=2000, seed=0)
    assert_law(deep.iterations, theory.adaptive_law(1e-300))
    beyond = theory.pure_adaptive_search(theory.Cone(1), max_iterations=1500, chains=5, seed=0)
    assert np.all(beyond.fun == 0) and np.all(beyond.n_records == 1500)


def test_rejection_saves_iterations_but_no_evaluations(disc):
    runs = theory.pure_adaptive_search(disc, target=0.2, **MANY)
    assert_law(runs.iterations, theory.adaptive_law(0.04))
    assert_law(runs.evaluations, theory.random_law(0.04))
    assert_allclose(np.linalg.norm(runs.x, axis=1), runs.fun, rtol=1e-6)


def test_rejection_is_capped(disc):
    runs = theory.pure_adaptive_search(disc, target=0.2, max_evals=20, **MANY)
    assert runs.evaluations.max() == 20 and np.all(runs.evaluations[~runs.reached] == 20)
    assert_mean(~runs.reached, theory.random_law(0.04).sf(20))
    with pytest.raises(AssertionError):
        assert_mean(~runs.reached, 1 - 0.04**20)
    harmonic = np.sum(1 / np.arange(1, 21))
    assert_mean(
        theory.pure_adaptive_search(disc, target=0, max_evals=20, **MANY).n_records, harmonic
    )


def test_rejection_on_a_named_space_with_invalid_values():
    space = {"k": rs.Integer(-4, 5), "sign": rs.Choice([1.0, -1.0])}
    roots = theory.Rejection(lambda p: jnp.sqrt(p["k"]) - p["sign"], space)
    runs = theory.pure_adaptive_search(roots, target=-1, **MANY)
    assert np.all(runs.x["k"] == 0) and np.all(runs.x["sign"] == 1)
    assert_law(runs.evaluations, theory.random_law(1 / 20))
    with pytest.raises(ValueError, match="lower_bound"):
        theory.annealing_adaptive_search(roots, 1, target=-1)


@pytest.mark.parametrize("strict", [True, False])
def test_finite_spaces(strict):
    levels = theory.Finite(TEN_LEVELS)
    runs = theory.pure_adaptive_search(levels, strict=strict, keep_records=10, **MANY)
    assert_law(runs.iterations, theory.finite_adaptive_law(levels.counts, strict))
    assert_breaks_law(runs.iterations, theory.finite_adaptive_law(levels.counts, not strict))
    assert_breaks_law(runs.iterations, theory.adaptive_law(0.1))  # Plateaus are not Poisson.
    assert_mean((runs.records[:, :, None] == np.arange(10)).any(axis=1), 1 / np.arange(1, 11))
    assert_shares(runs.x, (TEN_LEVELS == 0) / 3)


@pytest.mark.parametrize("b", [0.25, 1])
def test_constant_hesitation(b):
    runs = theory.hesitant_adaptive_search(CONE, b, target=0.1, **MANY)
    assert_law(runs.iterations, theory.hesitant_law(1e-5, b))
    assert_law(runs.n_records, theory.adaptive_law(1e-5))


def test_hesitation_that_depends_on_the_value():
    blind = theory.hesitant_adaptive_search(CONE, CONE.share, target=0.01, **MANY)
    assert_law(blind.iterations, theory.random_law(1e-10))
    cut = theory.hesitant_adaptive_search(CONE, CONE.share, target=0.5, max_iterations=9, **MANY)
    assert_mean(cut.reached, theory.random_law(1 / 32).cdf(9))
    assert cut.iterations.max() == 9 and np.all(cut.iterations[~cut.reached] == 9)
    runs = theory.hesitant_adaptive_search(CONE, lambda y: y, target=0.1, **MANY)
    moments = theory.hesitant_moments(1e-5, lambda q: q**0.2)
    assert_mean(runs.iterations, moments.mean)
    assert_mean((runs.iterations - moments.mean) ** 2, moments.variance)


@pytest.mark.parametrize(("dim", "temperature"), [(2, 0.25), (5, 0.5), (1, 1.5), (900, 0.01)])
def test_boltzmann_draws_on_the_cone(dim, temperature):
    cone = theory.Cone(dim)
    runs = theory.annealing_adaptive_search(
        cone, temperature, max_iterations=1, chains=9000, seed=0
    )
    assert_mean(runs.fun, cone.boltzmann_mean(temperature))
    if dim < 100:
        radius = stats.gamma(dim, scale=temperature)
        assert_uniform(radius.cdf(runs.fun) / radius.cdf(1))


def test_boltzmann_draws_elsewhere(disc):
    runs = theory.annealing_adaptive_search(disc, 0.25, max_iterations=1, **MANY)
    assert_mean(runs.fun, 0.4194)
    assert_law(runs.evaluations, theory.random_law((1 - 5 * np.exp(-4)) / 8))
    levels, weights = theory.Finite(1e6 + TEN_LEVELS), np.exp(-TEN_LEVELS / 3)
    runs = theory.annealing_adaptive_search(levels, 3, max_iterations=1, **MANY)
    assert_shares(runs.x, weights / weights.sum())
    assert_mean(runs.fun, levels.boltzmann_mean(3))


def test_annealing_records_dominate():
    def fifth_record_meets(temperature):
        runs = theory.annealing_adaptive_search(
            CONE, temperature, target=0.3, chains=10_000, seed=1
        )
        assert runs.reached.all()
        return runs.n_records <= 5

    pure = theory.adaptive_law(0.3**5).cdf(5)
    assert_mean(fifth_record_meets(np.inf), pure)
    for temperature, chance in [(0.5, 0.457), (0.1, 0.974)]:
        assert_mean(meets := fifth_record_meets(temperature), chance)
        assert meets.mean() > pure + 0.1


def test_a_schedule_that_keeps_improving_needs_linearly_many_draws():
    bowl, alpha = theory.Quadratic(np.eye(6)), 0.3
    quantile = stats.chi2.isf(alpha, 6)
    runs = theory.annealing_adaptive_search(bowl, lambda y: 2 * y / quantile, target=1e-9, **MANY)
    assert runs.iterations.mean() < theory.annealing_bound(bowl.share(1e-9), alpha)
    # Truncation to the ellipsoid helps only the first few draws.
    assert 1 - alpha < np.sum(runs.n_records - 1) / np.sum(runs.iterations - 1) < 1 - alpha + 0.02


@pytest.mark.parametrize(("better", "rotations", "chance"), [(16, 1, 1), (3, 3, 0.99814)])
def test_one_round_of_grover(better, rotations, chance):
    two_levels = theory.Finite(np.arange(64) >= better)
    runs = theory.grover_adaptive_search(two_levels, rotations=rotations, max_iterations=2, **MANY)
    tried = runs.iterations == 2
    assert_mean(runs.reached[tried], chance)
    assert np.all(runs.evaluations[tried] == 1 + rotations + 1)


def test_grover_records_are_those_of_finite_search_and_queries_grow_like_a_root():
    queries = []
    for size in (2**10, 2**14, 2**18):
        runs = theory.grover_adaptive_search(theory.Finite(np.arange(size)), chains=4000, seed=0)
        assert_mean(runs.n_records, np.sum(1 / np.arange(1, size + 1)))
        assert runs.reached.all()
        queries.append(runs.evaluations.mean() / size**0.5)
    assert max(queries) < 1.5 * min(queries)
    runs = theory.grover_adaptive_search(theory.Finite(TEN_LEVELS), **MANY)
    assert_law(runs.n_records, theory.finite_adaptive_law([3] * 10))
    cut = theory.grover_adaptive_search(theory.Finite(np.arange(2**14)), max_evals=50, **MANY)
    assert cut.evaluations.max() == 50


def test_seeds_repeat():
    first = theory.pure_adaptive_search(CONE, target=0.5)
    again = theory.pure_adaptive_search(CONE, target=0.5, seed=first.seed)
    other = theory.pure_adaptive_search(CONE, target=0.5, seed=jax.random.key(0))
    assert np.array_equal(first.x, again.x) and not np.array_equal(first.x, other.x)


@pytest.mark.parametrize(
    ("call", "words"),
    [
        (lambda: theory.pure_adaptive_search(CONE), "never stop"),
        (lambda: theory.pure_adaptive_search(CONE, target=0), "No draw can reach"),
        (lambda: theory.pure_adaptive_search(theory.Finite([1, 2]), target=0), "No draw can reach"),
        (lambda: theory.pure_adaptive_search(CONE, target=0.1, chains=0), "chains"),
        (lambda: theory.pure_adaptive_search(jnp.sum, target=0.1), "landscape must be"),
        (lambda: theory.hesitant_adaptive_search(CONE, 0, target=0.1), "bettering"),
        (lambda: theory.annealing_adaptive_search(CONE, lambda y: -y, target=0.1), "temperature"),
        (lambda: theory.grover_adaptive_search(CONE, target=0.1), "Finite"),
        (lambda: theory.Quadratic([[1, 2], [2, 1]]), "positive definite"),
        (lambda: theory.Finite([1, np.nan]), "values"),
        (lambda: theory.Rejection(jnp.sum, rs.Real(start=0, scale=1)), "uniform"),
        (lambda: theory.Rejection(jnp.abs, rs.Ball(2)), "one number"),
    ],
)
def test_bad_arguments(call, words):
    with pytest.raises((ValueError, TypeError), match=words):
        call()
