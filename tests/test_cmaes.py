"""CMA-ES and L-SHADE."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from helpers import assert_mean, context, domain_of, rastrigin, sphere, stream
from scipy.stats import ortho_group
from tracks import track

import rsjax as rs
from rsjax.operators.adaptation import Ellipsoid, Rates
from rsjax.operators.folding import fold, unfold

DIM = 8
ROTATION = ortho_group.rvs(DIM, random_state=0).astype(np.float32)
BOX = rs.Real(-5, 5, shape=DIM)


def ellipsoid(x, rotation, condition):
    return jnp.sum(condition ** jnp.linspace(0, 1, len(x)) * (rotation @ x) ** 2)


def effort(method, rotation, condition=1e6, space=BOX):
    """The median evaluations to 1e-8."""
    result = rs.minimize(ellipsoid, space, method, args=(rotation, condition), chains=15,
                         max_evals=20_000, target=1e-8, seed=0)  # fmt: skip
    return np.median(result.chains.evals_to_target)


def test_rates_are_those_of_the_tutorial():
    # For 10 points in 10 dimensions: mu_eff = 3.1673 and c_1 = 0.015284.
    rates = Rates.of(10, 10, diagonal=False, active=True)
    assert rates.mass == pytest.approx(3.1673, abs=1e-4)
    assert rates.rank_one == pytest.approx(0.015284, abs=1e-6)
    shift, _ = rates.moments(jnp.eye(10), jnp.arange(10), diagonal=False)
    np.testing.assert_allclose(shift, [0.4563, 0.2708, 0.1622, 0.0852, 0.0255] + [0] * 5, atol=1e-4)


@pytest.mark.parametrize("diagonal", [False, True])
def test_random_ranks_change_nothing_on_average(diagonal):
    ctx, rates = context(rs.Real(-1e3, 1e3, shape=6)), Rates.of(12, 6, diagonal, True)
    domain = ctx.domain

    def generation(normals):
        paths = {"step_path": normals[-1], "shape_path": normals[-2]}
        model = Ellipsoid.around(jnp.zeros(6), 1 / 2000, ctx, diagonal)._replace(**paths)
        return model.adapt(*rates.moments(normals[:12], jnp.arange(12), diagonal), rates, domain)

    models = jax.jit(jax.vmap(generation))(stream().normal((4000, 14, 6)))
    assert_mean(models.mean, 0)
    assert abs(np.log(models.deviation).mean()) < 0.015


def test_it_learns_a_rotated_valley_in_float32():
    straight, rotated = effort("CMAES", np.eye(DIM, dtype=np.float32)), effort("CMAES", ROTATION)
    assert rotated == pytest.approx(straight, rel=0.15)
    assert rotated < 4500
    assert effort("CMAES", ROTATION, 1e10) < 9000
    assert effort(rs.CMAES(active=False), ROTATION) > 1.1 * rotated


def test_the_diagonal_form_is_quicker_on_axes_and_is_the_default_for_many_variables():
    axes, diagonal = np.eye(DIM, dtype=np.float32), rs.CMAES(covariance="diagonal")
    assert effort(diagonal, axes) < 0.75 * effort("CMAES", axes)
    result = rs.minimize(sphere, [(-5, 9)] * 300, "CMAES", max_evals=40_000, seed=0)
    assert result.method.covariance == "diagonal" and result.fun < 1e-6


def test_an_optimum_on_faces_is_found_to_full_precision():
    centre = np.array([7, -9, 6, 1, 2, -3, 0, 4], np.float32)
    result = rs.minimize(lambda x: sphere(x - centre), BOX, "CMAES", chains=15, seed=0,
                         max_evals=4000)  # fmt: skip
    np.testing.assert_allclose(result.chains.x, [np.clip(centre, -5, 5)] * 15, atol=3e-3)


def test_folding_undoes_unfolding():
    domain = domain_of(rs.Real([0, -3], [1, 500]))
    points = domain.sample(stream(), 500)
    np.testing.assert_allclose(fold(domain, unfold(domain, points)), points, rtol=1e-5, atol=2e-5)


def test_integers_never_freeze():
    # The reals weigh more, so the deviations collapse before the integers matter.
    space = {"k": rs.Integer(-20, 20, shape=5), "x": rs.Real(-5, 5, shape=5)}

    def cost(p):
        return 1e-6 * jnp.sum((p["k"] - 3) ** 2) + 1e3 * sphere(p["x"])

    result = rs.minimize(cost, space, "CMAES", chains=20, max_evals=10_000, seed=0)
    assert np.all(result.chains.x["k"] == 3)


def test_a_growing_population_solves_what_plain_restarts_do_not():
    def solved(**growth):
        result = rs.minimize(lambda x: rastrigin(ROTATION @ (x - 1)), BOX, rs.Restarts(**growth),
                             chains=6, max_evals=150_000, target=1e-2, seed=0)  # fmt: skip
        return np.isfinite(result.chains.evals_to_target).sum()

    assert solved() <= 1 and solved(growth="ipop") >= 5


def test_lshade_shrinks_linearly_and_spends_its_budget():
    _, active = track(BOX, rs.LSHADE(40), lambda x, _: sphere(x), 200, max_evals=2000)
    sizes = active[0].sum(axis=1)
    spent = np.cumsum(sizes) - sizes
    whole = spent < 1996
    np.testing.assert_allclose(sizes[whole], 40 - 36 * spent[whole] / 2000, atol=0.51)
    assert sizes.sum() == 2000


def test_lshade_tunes_itself_to_opposite_needs():
    # Rastrigin wants a low crossover rate, and a rotated valley a high one.
    def either(x, rugged):
        return jnp.where(rugged, rastrigin(x - 1), ellipsoid(x, ROTATION, 1e4))

    def medians(method):
        result = rs.minimize(either, BOX, method, batch_args=[True, False], chains=9,
                             max_evals=40_000, seed=0)  # fmt: skip
        return np.median(result.chains.fun, axis=1)

    assert np.all(medians("LSHADE") < 1e-4)
    assert medians(rs.DE(crossover=0.1))[1] > 1 and medians(rs.DE(crossover=1.0))[0] > 1


def test_bounds_do_not_slow_the_start():
    def final(space):
        result = rs.minimize(sphere, space, rs.CMAES(60), chains=8, max_evals=2400, seed=0)
        return np.median(result.chains.fun)

    assert final(rs.Real(-4, 6, shape=30)) < 2 * final(rs.Real(start=np.ones(30), scale=5))
