import csv

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from helpers import SHARED_DATA, needs_data, sphere
from scipy.optimize import LinearConstraint, NonlinearConstraint

import rsjax as rs

BOX = rs.Real(-5, 5, shape=2)


def solve(constraints, fun=sphere, space=BOX, method="DE", **options):
    return rs.minimize(fun, space, method, constraints=constraints, chains=8, seed=0, **options)


@pytest.mark.parametrize("scale", [1, 10**6])
def test_knapsack_within_and_across_chains(scale):
    # One step a chain leaves some chains with only overfull, and so more valuable, sacks.
    result = rs.maximize(
        lambda x, k: k * x @ np.array([6, 5, 4]),
        rs.Binary(3),
        rs.GA(2),
        args=scale,
        constraints=lambda x, _: x @ np.array([4, 3, 2]) - 5,
        chains=200,
        max_evals=2,
        seed=0,
    )
    assert result.fun == 9 * scale and result.feasible and result.x.tolist() == [0, 1, 1]
    assert result.chains.fun.max() > result.fun


@pytest.mark.parametrize(
    "method", ["Auto", "DE", "PSO", "GA", "CrossEntropy", "InteractingParticles"]
)
def test_every_population_method_meets_an_equality(method):
    result = solve(rs.Equality(lambda x: x[0] + 2 * x[1] - 5, tol=1e-3), method=method)
    assert result.chains.feasible.all() and np.abs(result.chains.x @ [1, 2] - 5).max() < 1.001e-3
    np.testing.assert_allclose(result.x, [1, 2], atol=1e-3 if method in ("Auto", "DE") else 0.1)


@pytest.mark.parametrize(
    ("constraints", "answer"),
    [
        (LinearConstraint([[1, 2]], 5, 5), [1, 2]),
        (NonlinearConstraint(lambda x: [x[0], x[1]], [1, -np.inf], [3, -2]), [1, -2]),
        (NonlinearConstraint(rs.host(lambda x: np.prod(x) * (x[0] > 0)), 4, np.inf), [2, 2]),
        (rs.Membership(lambda x: (x[0] > 1) & (x[1] > 3)), [1, 3]),
        (rs.Membership(rs.host(lambda x: x[0] > 1 and x[1] > 3)), [1, 3]),
    ],
)
def test_forms_of_constraint(constraints, answer):
    result = solve(constraints, max_evals=4000)
    np.testing.assert_allclose(result.x, answer, atol=5e-3)
    assert result.feasible and not result.violation.any()


def test_scaling_a_constraint_changes_nothing():
    def outcome(scale):
        both = [lambda x, k: k * (sphere(x - 3) - 0.01), lambda x, _: x[0] - x[1] + 0.05]
        return solve(both, lambda x, _: sphere(x), args=scale).chains

    np.testing.assert_array_equal(outcome(1.0).x, outcome(2.0**20).x)
    for scale in (1e6, 1e-6):
        np.testing.assert_allclose(outcome(scale).fun, outcome(1.0).fun, rtol=1e-5)


def test_nothing_feasible_gives_the_least_violating_point():
    constraints = [rs.host(lambda x: [-1, 3 - x]), lambda x: -x]
    result = solve(constraints, lambda x: x, rs.Real(0, 1), target=9, max_evals=4000)
    assert not result.feasible and not result.success and "No feasible point" in result.message
    assert result.x == pytest.approx(1) and result.violation == pytest.approx([0, 2, 0])


def test_a_nan_constraint_is_never_met():
    result = solve(lambda x: jnp.sqrt(x[0] - 1) - 9)
    assert result.x[0] == pytest.approx(1, abs=1e-4) and result.n_invalid > 0


def test_constraints_get_each_problems_data():
    result = solve(lambda x, low: low - x, lambda x, _: sphere(x), batch_args=np.array([1.0, 2, 9]))
    np.testing.assert_allclose(result.x, [[1, 1], [2, 2], [5, 5]], atol=1e-3)
    assert result.feasible.tolist() == [True, True, False]


def test_the_pressure_vessel_by_default():
    chains = rs.minimize(rs.problems.pressure_vessel(), chains=200, max_evals=30_000, seed=1).chains
    assert chains.feasible.all() and chains.fun.min() > 6059.70
    assert np.mean(chains.fun <= 6059.714 * 1.0001) >= 0.9


@pytest.mark.parametrize("number", [6, 8, 13])
def test_thin_regions_poles_and_equalities_of_cec_2006(number):
    problem = rs.problems.cec2006(number)
    result = rs.minimize(problem, chains=9, max_evals=200_000, dtype=jnp.float64, seed=1)
    assert result.chains.feasible.all()
    assert np.median(result.chains.fun) == pytest.approx(problem.optimum, abs=1e-4, rel=0)


@pytest.mark.parametrize("number", range(1, 14))
def test_cec_formulas_agree_with_pygmo(number):
    pygmo = pytest.importorskip("pygmo")
    theirs, ours = pygmo.problem(pygmo.cec2006(number)), rs.problems.cec2006(number)
    np.testing.assert_allclose(theirs.get_bounds(), [ours.space.low, ours.space.high])
    points = np.random.default_rng(0).uniform(
        ours.space.low, ours.space.high, (20, ours.space.size)
    )

    def fitness(x):
        equalities_first = [getattr(each, "fun", each)(x) for each in ours.constraints[::-1]]
        return jnp.hstack([ours(x), *jax.tree.leaves(equalities_first)])

    with jax.enable_x64(True):
        values = jax.jit(jax.vmap(fitness))(points)
    np.testing.assert_allclose(values, [theirs.fitness(x) for x in points], rtol=1e-9)


@needs_data
def test_cec_optima_are_the_published_ones():
    with open(SHARED_DATA / "cec2006" / "optima.csv") as file:
        published = [float(row["value"]) for row in csv.DictReader(file)]
    ours = [rs.problems.cec2006(number).optimum for number in range(1, 14)]
    np.testing.assert_allclose(ours, published, rtol=0, atol=1e-9)


@pytest.mark.parametrize(
    ("constraints", "words"),
    [
        (lambda x: x[0] > 0, "rs.Membership"),
        (rs.Membership(lambda x: x[0]), "True or False"),
        ({"type": "ineq", "fun": sum}, "must be a function"),
        (LinearConstraint([[1, 2, 3]], 0, 1), "3 values"),
        (LinearConstraint([[1, 2]], 0, 1, keep_feasible=True), "keep_feasible"),
        (NonlinearConstraint(lambda x: x, [0, 0, 0], 1), "bounds for 3"),
    ],
)
def test_bad_constraints_are_named(constraints, words):
    with pytest.raises((ValueError, TypeError), match=words):
        solve(constraints)
