"""Quasi-Newton and coordinate search."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from helpers import rastrigin, rosenbrock
from scipy.optimize import lsq_linear

import rsjax as rs

BOTH = pytest.mark.parametrize("gradient", [True, False])


@BOTH
def test_rosenbrock_whatever_the_units(gradient):
    def run(units):
        return rs.minimize(lambda x, u: 1e-7 * rosenbrock(x / u), rs.Real(-2 * units, 2 * units),
                           rs.QuasiNewton(gradient=gradient), args=(units,), x0=-0.5 * units,
                           dtype=jnp.float64, seed=0)  # fmt: skip

    units = 2.0 ** np.array([-30, 0, 12, 40, -7, 3])
    plain, scaled = run(np.ones(6)), run(units)
    np.testing.assert_allclose(scaled.x / units, 1, atol=1e-6)
    assert scaled.nfev == plain.nfev < 1200 and scaled.status == rs.Status.CONVERGED


@BOTH
def test_bounded_least_squares_agree_with_scipy(gradient):
    rng = np.random.default_rng(0)
    a, b = rng.normal(size=(30, 12, 8)) * np.geomspace(1, 100, 8), 50 * rng.normal(size=(30, 12))
    result = rs.minimize(lambda x, a, b: jnp.sum((a @ x - b) ** 2), [(-1, 1)] * 8,
                         rs.QuasiNewton(gradient=gradient), batch_args=(a, b), dtype=jnp.float64,
                         seed=0)  # fmt: skip
    truth = np.array([lsq_linear(*row, (-1, 1), "bvls").x for row in zip(a, b, strict=True)])
    assert 0.2 < np.mean(np.abs(truth) == 1) < 0.8
    np.testing.assert_allclose(result.x, truth, atol=1e-4)


def test_a_gradient_is_charged_as_two_evaluations():
    search = {"space": [(-2, 2)] * 4, "method": "QuasiNewton", "history": True, "seed": 0}
    result = rs.minimize(rosenbrock, max_evals=14, **search)
    assert result.history.nfev[0].tolist()[:5] == [3, 6, 9, 12, 13] and result.nfev == 14


def test_differences_stand_in_for_a_gradient_that_is_not_finite():
    @jax.custom_jvp
    def spoilt(x):
        return x

    spoilt.defjvp(lambda x, t: (x[0], t[0] * jnp.nan))
    result = rs.minimize(lambda x: jnp.sum((spoilt(x) - 1) ** 2), [(-5, 5)] * 3, "QuasiNewton")
    assert result.method.gradient
    np.testing.assert_allclose(result.x, 1, atol=1e-3)


def test_the_gradient_leads_on_where_rounding_hides_the_gain():
    turn = np.linalg.qr(np.random.default_rng(0).normal(size=(6, 6)))[0].astype(np.float32)

    def cigar(x):
        z = turn @ x
        return 500 + z[0] ** 2 + 1e6 * jnp.sum(z[1:] ** 2)

    result = rs.minimize(cigar, [(-5, 5)] * 6, "QuasiNewton", chains=32, seed=0)
    assert np.mean(result.chains.fun < 500.01) > 0.9


def test_differences_move_closer_before_they_give_up():
    (discus,) = rs.problems.bbob(10, functions=[11])
    method = rs.QuasiNewton(gradient=False)
    result = rs.minimize(discus, method=method, chains=16, dtype=jnp.float64, seed=0)
    assert np.all(result.chains.fun - discus.optimum < 1e-3)


def test_gradients_can_be_required():
    with pytest.raises(ValueError, match="needs gradients"):
        rs.minimize(rs.host(rosenbrock), [(-2, 2)] * 2, rs.QuasiNewton(gradient=True))


def test_one_sweep_solves_a_sum_of_rugged_terms():
    centres = np.random.default_rng(0).uniform(-4, 4, (40, 6))
    result = rs.minimize(lambda x, centre: rastrigin(x - centre), [(-5, 5)] * 6,
                         rs.CoordinateSearch(sweeps=1), batch_args=centres, seed=0)  # fmt: skip
    np.testing.assert_allclose(result.x, centres, atol=2e-3)
    assert np.all(result.nfev <= 1 + 6 * 96) and np.all(result.status == rs.Status.CONVERGED)


def test_coordinate_search_tries_no_integer_twice_on_a_line():
    table, seen = np.random.default_rng(1).permutation(40), []

    def lookup(k):
        seen.append(int(k))
        return table[k]

    result = rs.minimize(rs.host(lookup), rs.Integer(0, 39), rs.CoordinateSearch(sweeps=1), seed=0)
    assert result.fun == 0 and set(seen) == set(range(40)) and len(seen) <= 42


def test_a_custom_derivative_may_read_the_data_and_be_edited():
    def search(sign):
        def fun(x, centre):
            @jax.custom_jvp
            def distance(x):
                return jnp.sum((x - centre) ** 2)

            distance.defjvps(lambda dx, _, x: sign * 2 * (x - centre) @ dx)
            return distance(x)

        method = rs.QuasiNewton(gradient=True)
        return rs.minimize(fun, [(-5, 5)] * 3, method, args=(np.ones(3),), x0=[0, 0, 0]).fun

    assert search(1) < 1e-8 and search(-1) == 3
