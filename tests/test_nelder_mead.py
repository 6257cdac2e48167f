import jax.numpy as jnp
import numpy as np
import pytest
import scipy.optimize
from helpers import rosenbrock

import rsjax as rs


def kinked(x):
    return np.sqrt(np.abs(x - 0.3)).sum()


@pytest.mark.parametrize("fun", [rosenbrock, kinked])
def test_it_takes_the_steps_of_scipys_adaptive_form(fun):
    x0, ours, theirs = np.array([-1.2, 1.1, -0.53, -0.37]), [], []

    def logged(log):
        return lambda x: (log.append(x.copy()), fun(x))[1]

    rs.minimize(rs.host(logged(ours)), [(-10, 10)] * 4, "NelderMead", x0=x0, max_evals=300)
    simplex = np.r_[[x0], x0 - np.diag(np.sign(x0))]
    options = {"adaptive": True, "initial_simplex": simplex, "maxfev": 300, "xatol": 0}
    scipy.optimize.minimize(logged(theirs), x0, method="Nelder-Mead", options=options)
    # The order in which a shrunken simplex is evaluated is free.
    np.testing.assert_allclose(np.sort(ours, axis=0), np.sort(theirs[:300], axis=0), atol=1e-9)


def test_it_converges_on_faces_whatever_the_scales():
    centre = np.linspace(-1.5, 1.5, 6)
    for scale in (np.ones(6), 10.0 ** np.arange(-9, 9, 3)):
        result = rs.minimize(
            lambda x, scale=scale: jnp.sum((x / scale - centre) ** 2 * jnp.arange(1, 7)),
            rs.Real(-scale, scale), "NelderMead", chains=32, x0=-scale, seed=0,
        )  # fmt: skip
        assert np.all(result.chains.status == rs.Status.CONVERGED)
        assert result.chains.nfev.max() < 1500
        assert np.abs(result.chains.x / scale - centre.clip(-1, 1)).max() < 2e-3


def test_it_slides_along_the_surface_of_a_body():
    triangle = rs.Polytope([[-1, 0], [0, -1], [1, 1]], [0, 0, 1])
    result = rs.minimize(
        lambda p: p["ball"].sum() + jnp.sum((p["triangle"] - 1) ** 2),
        {"ball": rs.Ball(3), "triangle": triangle}, "NelderMead", chains=128, seed=0,
    )  # fmt: skip
    np.testing.assert_allclose(result.chains.fun, 0.5 - 3**0.5, atol=1e-4)


def test_equal_values_at_both_ends_are_not_convergence():
    result = rs.minimize(lambda x: (x - 1.5) ** 2, (0, 16), rs.NelderMead(step=1 / 16), x0=1.0)
    assert result.x == pytest.approx(1.5, abs=1e-5)
