"""The searches that adapt a step around one point."""

import jax.numpy as jnp
import numpy as np
import pytest
from helpers import assert_mean, assert_shares, sphere
from scipy.stats import beta
from tracks import constant, evaluated

import rsjax as rs

SHRINKING = ["SolisWets", "AdaptiveStepSearch", "AffineShaker"]


def free(dim):
    """An unbounded space in which each width is 1."""
    return rs.Real(start=0, scale=0.5, shape=dim)


def scripted(improves):
    """An objective for batches of one that improves in just the given steps after the first."""
    values = jnp.asarray(np.where([True, *improves], -np.arange(len(improves) + 1), 1))
    return lambda x, step: values[step]


def assert_uniform_in_the_ball(method):
    widths = np.array([1, 1e-3, 0, 50])
    space = rs.Real(-widths / 2, widths / 2)
    points = evaluated(space, method, constant, 2, chains=1000, x0=np.zeros(4))[:, 1:]
    steps = (points[..., [0, 1, 3]] / widths[[0, 1, 3]]).reshape(-1, 3) / (0.05 * np.sqrt(3))
    assert_shares(10 * np.linalg.norm(steps, axis=1) ** 3 - 1e-5, [0.1] * 10)
    assert_mean(steps, 0)
    assert_mean(steps**2, 1 / 5)


def test_directed_search_draws_uniformly_in_a_ball_of_the_free_coordinates():
    assert_uniform_in_the_ball(rs.DirectedRandomSearch())


def test_the_law_rejects_a_length_that_is_uniform():
    class UniformLength(rs.DirectedRandomSearch):
        def draw(self, rng, domain):
            normals, uniforms = super().draw(rng, domain)
            return normals, uniforms**3

    with pytest.raises(AssertionError):
        assert_uniform_in_the_ball(UniformLength())


def from_a_well(method, rim):
    def well(x, rim):
        return jnp.where(jnp.linalg.norm(x) < rim, jnp.linalg.norm(x), -1)

    return rs.minimize(well, free(2), method, args=rim, x0=[0, 0], chains=200, seed=0).chains


def test_only_the_growing_ball_leaves_a_well():
    plain = from_a_well(rs.DirectedRandomSearch(), 0.3)
    assert np.all(plain.fun == 0) and np.all(plain.nfev == 21)
    assert np.all(plain.status == rs.Status.CONVERGED)
    assert np.all(from_a_well(rs.GrowingBallSearch(), 0.3).fun == -1)
    assert np.all(from_a_well(rs.GrowingBallSearch(max_step=1e3), 100.0).fun == -1)
    # The radii are 0.05, 0.1, ..., 1.6 diagonals.
    trapped = from_a_well(rs.GrowingBallSearch(), 100.0)
    assert np.all(trapped.fun == 0) and np.all(trapped.nfev == 1 + 6 * 20)


def test_a_batch_cut_by_the_budget_is_no_failure():
    result = rs.minimize(sphere, free(2), rs.DirectedRandomSearch(pop_size=20), x0=[0, 0],
                         max_evals=20)  # fmt: skip
    assert result.status == rs.Status.MAX_EVALS


def test_a_success_resets_the_ball():
    method, script = rs.GrowingBallSearch(pop_size=1), [False, False, True, False, False]
    x = evaluated(free(1), method, scripted(script), 6, chains=4000)[..., 0]
    assert_mean(np.abs(x[:, 1:] - x[:, [0, 0, 0, 3, 3]]), np.array([1, 2, 4, 1, 2]) * 0.05 / 2)


def solis_wets_normals(method, outcomes):
    """Undo the rule by hand. Each outcome is + or - for the trial that improves, or 0."""
    script = [flag for each in outcomes for flag in {"+": [1], "-": [0, 1], "0": [0, 0]}[each]]
    points = evaluated(free(4), method, scripted(script), len(script) + 1, chains=3000)
    trials = iter(points.swapaxes(0, 1))
    x, bias, spread, wins, losses, normals = next(trials), 0, 0.1 * 2, 0, 0, []
    for outcome in outcomes:
        step = next(trials) - x
        normals.append((step - bias) / spread)
        if outcome != "+":
            np.testing.assert_allclose(next(trials), x - step, atol=1e-4)
        x = x + {"+": 1, "-": -1, "0": 0}[outcome] * step
        bias = {"+": 0.2 * bias + 0.4 * step, "-": bias - 0.4 * step, "0": 0.5 * bias}[outcome]
        wins, losses = (0, losses + 1) if outcome == "0" else (wins + 1, 0)
        if wins == 5 or losses == 3:
            spread, wins, losses = spread * (2 if wins else 0.5), 0, 0
    return np.stack(normals, axis=-1).reshape(-1, len(outcomes))


def assert_solis_wets_rule(method):
    z = solis_wets_normals(method, "++-+-+-+++-00+0000000-+++0++")
    assert_mean(z**2, 1)
    assert_mean(z[:, 1:] * z[:, :-1], 0)
    assert_mean(z[:, 2:] * z[:, :-2], 0)


def test_solis_wets_follows_its_rule():
    assert_solis_wets_rule(rs.SolisWets())


def test_the_rule_rejects_a_search_without_bias():
    class Unbiased(rs.SolisWets):
        def steps(self, pace, noise, domain):
            return super().steps(pace._replace(bias=0 * pace.bias), noise, domain)

    with pytest.raises(AssertionError):
        assert_solis_wets_rule(Unbiased())


def test_solis_wets_never_fails_on_a_slope_and_doubles_every_five():
    # The second coordinate does not affect the value, so its steps are a plain sample.
    points = evaluated(free(2), "SolisWets", lambda x, _: x[0], 45, chains=2000, x0=[0, 0])
    records = np.minimum.accumulate(points[..., 0], axis=1)
    moved = np.c_[np.ones(len(points), bool), np.diff(records) < 0]
    assert np.all(moved[:, 1:] | moved[:, :-1])
    places = np.array([np.flatnonzero(row)[:21] for row in moved])
    steps = np.diff(np.take_along_axis(points[..., 1], places, axis=1))
    bias = 0
    for count, (step, mirrored) in enumerate(zip(steps.T, np.diff(places).T == 2, strict=True)):
        fresh = np.where(mirrored, -step, step) - bias
        assert_mean((fresh / 2 ** (count // 5)) ** 2, 2 * 0.1**2)
        bias = np.where(mirrored, 1, 0.2) * bias + 0.4 * step


@pytest.mark.parametrize(
    ("name", "evaluations"),
    [("SolisWets", 2 * 3), ("AdaptiveStepSearch", 2 * 10), ("AffineShaker", 2)],
)
def test_on_a_constant_the_step_halves_until_it_is_below_the_tolerance(name, evaluations):
    result = rs.minimize(lambda x: 0 * x[0], free(1), name, seed=0)
    assert result.nfev == 1 + evaluations * np.ceil(np.log2(0.1 / 1e-8))
    assert result.status == rs.Status.CONVERGED


def test_the_best_fixed_length_on_a_sphere():
    def gains(length):  # From |x| = 1 in 100 dimensions, where the diagonal is 10.
        method = rs.AdaptiveStepSearch(step=length / 100)
        result = rs.minimize(sphere, free(100), method, x0=np.full(100, 0.1), max_evals=2,
                             chains=20_000, seed=0)  # fmt: skip
        return 100 * (1 - result.chains.fun)

    cosine, best = beta(49.5, 49.5, loc=-1, scale=2), gains(1.225)
    share = cosine.sf(0.1225 / 2)
    gain = cosine.expect(lambda c: 100 * (2 * 0.1225 * c - 0.1225**2), lb=0.1225 / 2)
    assert (round(share, 2), round(gain, 2)) == (0.27, 0.41)
    assert_mean(best > 1e-4, share)
    assert_mean(best, gain)
    assert best.mean() > max(gains(0.6).mean(), gains(2.0).mean())


def test_adaptive_steps_adopt_the_winning_length():
    method = rs.AdaptiveStepSearch(failures=3, leap_every=7)
    points = evaluated(free(4), method, lambda x, _: sphere(x), 60, 20, x0=np.ones(4))
    for chain in points.astype(float):
        x, length, failures = chain[0], 0.1 * 2, 0
        for count, pair in enumerate(chain[1:].reshape(-1, 2, 4), 1):
            lengths = length * np.array([1, 1.3 if count % 7 else 10])
            np.testing.assert_allclose(np.linalg.norm(pair - x, axis=1), lengths, rtol=1e-3)
            best, failures = np.argmin(np.sum(pair**2, axis=1)), failures + 1
            if pair[best] @ pair[best] < x @ x:
                x, length, failures = pair[best], lengths[best], 0
            elif failures == 3:
                length, failures = length / 2, 0


def assert_shaker_rule(method):
    outcomes = "+0-+00-+"
    script = [flag for each in outcomes for flag in {"+": [1], "-": [0, 1], "0": [0, 0]}[each]]
    points = evaluated(free(3), method, scripted(script), len(script) + 1, chains=3000)
    trials = iter(points.swapaxes(0, 1).astype(float))
    x, region = next(trials), 0.1 * np.eye(3)[None]
    for outcome in outcomes:
        step = next(trials) - x
        cube = np.linalg.solve(region, step[..., None])
        assert np.abs(cube).max() < 1.001
        assert_shares(np.clip(2 * cube + 2, 0, 3), [1 / 4] * 4)
        if outcome != "+":
            np.testing.assert_allclose(next(trials), x - step, atol=1e-5)
        x = x + {"+": 1, "-": -1, "0": 0}[outcome] * step
        axis = step / np.linalg.norm(step, axis=1, keepdims=True)
        # Its determinant is the factor, and it is the identity at right angles to the step.
        stretch = np.eye(3) + (-0.5 if outcome == "0" else 1) * axis[:, None] * axis[..., None]
        region = stretch @ region


def test_the_shaker_stretches_along_its_step_alone():
    assert_shaker_rule(rs.AffineShaker())


def test_the_rule_rejects_a_stretch_in_all_directions():
    class Isotropic(rs.AffineShaker):
        def adapt(self, pace, *rest):
            new, over = super().adapt(pace, *rest)
            factor = jnp.linalg.det(new.region) / jnp.linalg.det(pace.region)
            return new._replace(region=factor * pace.region), over

    with pytest.raises(AssertionError):
        assert_shaker_rule(Isotropic())


@pytest.mark.parametrize("name", SHRINKING)
def test_an_optimum_on_faces_is_found_whatever_the_scales(name):
    scales, centre = np.logspace(-6, 6, 8), np.array([1.5, -2, 1.2, 0.97, 0.3, 0, -0.5, -1])
    result = rs.minimize(lambda x: sphere(x / scales - centre), rs.Real(-scales, scales), name,
                         chains=32, seed=0)  # fmt: skip
    assert np.all(result.chains.status == rs.Status.CONVERGED)
    assert np.median(np.abs(result.chains.x / scales - centre.clip(-1, 1)).max(axis=1)) < 0.01


def test_a_search_does_not_stop_while_constraints_are_relaxed():
    result = rs.minimize(sphere, [(-5, 5)] * 2, "AffineShaker", chains=32, seed=0,
                         constraints=rs.Equality(lambda x: x[0] + 2 * x[1] - 5))  # fmt: skip
    assert result.chains.feasible.all()
    np.testing.assert_allclose(np.median(result.chains.x, axis=0), [1, 2], atol=0.05)


@pytest.mark.parametrize("name", SHRINKING)
def test_an_endless_slope_keeps_the_state_finite(name):
    space = rs.Real(start=0, scale=[1, 1e30])
    result = rs.minimize(lambda x: x[0] + 1e-30 * x[1], space, name, chains=8, seed=0)
    assert result.n_invalid == 0 and result.fun < -1e12


def test_bad_settings_are_named():
    with pytest.raises(ValueError, match="GrowingBallSearch needs growth"):
        rs.GrowingBallSearch(growth=1)
    with pytest.raises(ValueError, match="DirectedRandomSearch needs pop_size"):
        rs.DirectedRandomSearch(pop_size=0)
    with pytest.raises(ValueError, match="SolisWets needs step"):
        rs.SolisWets(step=0)
    with pytest.raises(ValueError, match="at most 4,096 coordinates"):
        rs.minimize(sphere, free(4097), "AffineShaker")
