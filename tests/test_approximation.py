"""Stochastic approximation, and the engine's gradients."""

import itertools

import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest
from helpers import assert_mean, assert_shares, sphere
from tracks import track

import rsjax as rs
from rsjax.protocols import GRADIENT_COST

NAMES = pytest.mark.parametrize("name", ["RobbinsMonro", "KieferWolfowitz", "SPSA"])
CURVATURE = np.array([[2.0, 1, 0], [1, 3, -1], [0, -1, 1]])
START, FREE = np.array([0.5, -1, 2]), rs.Real(start=0, scale=[1, 2, 0.5])
UNIT_GAIN = optax.sgd(1.0)


def quadratic(x, step=None):
    return x @ CURVATURE @ x / 2


def assert_running_mean(gain):
    draws = []

    def loss(x, key):
        z = 3 + jax.random.normal(key)
        jax.debug.callback(lambda x, z: draws.append((float(x), float(z))), x, z, ordered=False)
        return (x - z) ** 2 / 2

    method = rs.RobbinsMonro(optimizer=optax.sgd(gain))
    rs.minimize(rs.noisy(loss), rs.Real(start=0, scale=1), method, max_evals=100, seed=0)
    # The value and the gradient share a draw, and the first step has no gradient.
    x, z = np.array(list(dict.fromkeys(draws)))[1:26].T
    np.testing.assert_allclose(x[1:], (np.cumsum(z) / np.arange(1, 26))[:-1], rtol=1e-5)


def test_robbins_monro_with_harmonic_gains_is_the_running_mean():
    assert_running_mean(lambda k: 1 / (k + 1))
    with pytest.raises(AssertionError):
        assert_running_mean(lambda k: 1 / (k + 2))


def test_gradients_of_named_log_scaled_variables_for_each_row_when_maximizing():
    def height(p, weight, centre):
        return -weight * (jnp.log(p["rate"]) - centre) ** 2 - sphere(p["shift"] - centre) / 2

    space = {"shift": rs.Real(-9, 9, shape=(2, 2)), "rate": rs.Real(1e-3, 1e3, log=True)}
    centres, method = np.array([-2.0, 1, 3]), rs.RobbinsMonro(optimizer=UNIT_GAIN)
    # One exact step reaches the top: the start, the gradient there, and the new point.
    result = rs.maximize(height, space, method, args=0.5, batch_args=centres, chains=2,
                         max_evals=3 + GRADIENT_COST, seed=0)  # fmt: skip
    np.testing.assert_allclose(np.log(result.chains.x["rate"]).T, [centres] * 2, atol=1e-5)
    np.testing.assert_allclose(result.chains.x["shift"].T - centres, 0, atol=1e-5)


def test_a_gradient_is_charged_and_never_overdraws():
    method = rs.RobbinsMonro(optimizer=optax.sgd(0.25))
    for budget in range(1, 15):
        result = rs.minimize(sphere, rs.Real(0, 9), method, x0=8, max_evals=budget, seed=0)
        # Each step halves x, and its result shows once one more evaluation is affordable.
        steps = max(budget - 2, 0) // (1 + GRADIENT_COST)
        assert result.nfev == budget and result.x == pytest.approx(8 / 2**steps, abs=1e-4)


def test_evals_to_target_counts_earlier_gradients():
    method = rs.RobbinsMonro(optimizer=optax.sgd(0.25))
    result = rs.minimize(sphere, rs.Real(0, 9), method, x0=8, target=4, seed=0)
    assert result.chains.evals_to_target == 1 + 2 * (1 + GRADIENT_COST) + 1


def test_gradients_in_float64_beside_a_host_constraint():
    result = rs.minimize(lambda x: sphere(x - 1), [(-5, 5)] * 2, "RobbinsMonro", max_evals=1500,
                         constraints=rs.host(lambda x: x[0]), seed=0)  # fmt: skip
    assert result.x.dtype == np.float64
    np.testing.assert_allclose(result.x, [0, 1], atol=0.05)


@pytest.mark.parametrize("fun", [rs.host(np.sum), lambda x: jnp.sum(x > 0)])
def test_an_objective_without_gradients_is_refused(fun):
    with pytest.raises(ValueError, match="RobbinsMonro needs gradients"):
        rs.minimize(fun, [(0, 1)], "RobbinsMonro")


def test_a_gradient_that_is_not_finite_holds_no_point():
    result = rs.minimize(lambda x: (jnp.sqrt(x) - 2) ** 2, rs.Real(0, 9), "RobbinsMonro", x0=0,
                         chains=8, seed=0)  # fmt: skip
    np.testing.assert_allclose(result.chains.x, 4, atol=0.05)


def test_kiefer_wolfowitz_is_exact_on_a_quadratic():
    method = rs.KieferWolfowitz(optimizer=UNIT_GAIN, probe=0.25)
    (points,), (active,) = track(FREE, method, quadratic, 12, x0=START)
    assert active.sum(axis=1).tolist() == [1, *[6] * 9, 7, 6]
    np.testing.assert_allclose(points[1, 0] - points[2, 0], CURVATURE @ START, atol=1e-5)
    for k in range(4):
        reach = 0.25 * np.diag([2, 4, 1]) / (k + 1) ** (1 / 6)
        np.testing.assert_allclose(points[k + 1, 1:] - points[k + 1, 0], [*reach, *-reach], 1e-4)


def assert_spsa_is_unbiased(method):
    points, active = track(FREE, method, quadratic, 3, chains=2000, x0=START)
    assert np.all(active[:, 1:].sum(axis=-1) == 2)
    signs = points[:, 1, 1] > START
    patterns = np.array(list(itertools.product([False, True], repeat=3)))
    assert_shares(signs @ [4, 2, 1], [1 / 8] * 8)
    slopes = [START - points[np.argmax(np.all(signs == each, axis=1)), 2, 0] for each in patterns]
    np.testing.assert_allclose(np.mean(slopes, axis=0), CURVATURE @ START, atol=1e-4)


def test_spsa_averages_to_the_gradient_over_all_signs():
    assert_spsa_is_unbiased(rs.SPSA(optimizer=UNIT_GAIN, probe=0.25))


def test_the_law_rejects_one_sign_for_all_coordinates():
    class OneSign(rs.SPSA):
        def pattern(self, noise):
            return super().pattern(jnp.full_like(noise, noise[0]))

    with pytest.raises(AssertionError):
        assert_spsa_is_unbiased(OneSign(optimizer=UNIT_GAIN, probe=0.25))


@NAMES
def test_defaults_average_noise_away_whatever_the_scale_and_offset(name):
    def loss(x, key, scale, offset):
        return offset + scale * (
            sphere(x - 1) + jax.random.normal(key, (4,)) @ jnp.append(x, 1) / 4
        )

    scales, offsets = np.array([1, 1e-12, 1e12, 1]), np.array([0, 0, -1e13, 1e4])
    result = rs.minimize(rs.noisy(loss), [(-5, 5)] * 3, name, batch_args=(scales, offsets),
                         chains=64, max_evals=6000, seed=0)  # fmt: skip
    errors = result.chains.x - 1
    assert np.all(np.median(np.linalg.norm(errors, axis=-1), axis=1) < 0.15)
    assert_mean(errors.reshape(-1, 3), 0)


@pytest.mark.parametrize("name", ["KieferWolfowitz", "SPSA"])
def test_probes_widen_when_an_offset_hides_their_difference(name):
    result = rs.minimize(lambda x: 1e6 + sphere(x - 1), [(-5, 5)] * 3, name, chains=16, seed=0)
    assert np.all(result.chains.fun <= 1e6 + 0.125)


@NAMES
def test_a_constrained_optimum_is_reached(name):
    result = rs.minimize(lambda x: x[0] + 2 * x[1], [(-5, 5)] * 2, name, chains=16, seed=0,
                         constraints=lambda x: x @ x - 5, max_evals=5000)  # fmt: skip
    assert result.chains.feasible.all()
    np.testing.assert_allclose(result.chains.fun, -5, atol=0.01)


def test_a_transformation_with_state_is_used_and_compiles_once(count_compilations):
    adam = optax.adamw(0.05, weight_decay=0.1)

    def run(seed):
        return rs.minimize(quadratic, FREE, rs.RobbinsMonro(optimizer=adam), x0=START, seed=seed,
                           max_evals=2 + 5 * (1 + GRADIENT_COST))  # fmt: skip

    x = jnp.asarray(START)
    state = adam.init(x)
    for _ in range(5):
        move, state = adam.update(CURVATURE @ x, state, x)
        x = x + move
    np.testing.assert_allclose(run(0).x, x, atol=1e-5)
    with count_compilations() as compiled:
        run(1)
    assert compiled == []


def test_bad_settings_are_named():
    with pytest.raises(TypeError, match="SPSA needs an Optax transformation"):
        rs.SPSA(optimizer=optax.adam)
    with pytest.raises(ValueError, match="KieferWolfowitz needs 21 evaluations"):
        rs.minimize(sphere, [(0, 1)] * 10, "KieferWolfowitz", max_evals=20)
