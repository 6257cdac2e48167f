"""Surrogates and online control."""

import runpy
import sys
from pathlib import Path

import ioh
import jax
import jax.numpy as jnp
import numpy as np
import pytest
from helpers import context, rastrigin, scores
from scipy import stats
from sklearn.linear_model import LinearRegression, Ridge
from sklearn.neighbors import KNeighborsRegressor

import rsjax as rs
from rsjax import operators as ops
from rsjax.methods.learning.archive import Archive, Surface
from rsjax.operators.regression import Sample
from rsjax.protocols import Policy

RNG = np.random.default_rng(0)
POINTS, QUERIES = RNG.normal(size=(40, 3)), RNG.normal(size=(6, 3))
VALUES, WEIGHTS = np.sin(POINTS).sum(axis=1), np.append(RNG.uniform(0.1, 1, 35), [0] * 5)
ROTATION = stats.ortho_group.rvs(6, random_state=0)


def predictions(model, values=VALUES, queries=QUERIES):
    def run(sample):
        return model.predict(model.fit(sample, model.start(3, np.float64)), queries)

    with jax.enable_x64(True):
        return np.asarray(jax.jit(run)(Sample(POINTS, values, WEIGHTS)))


def test_a_plane_is_weighted_least_squares():
    truth = LinearRegression().fit(POINTS, VALUES, WEIGHTS).predict(QUERIES)
    np.testing.assert_allclose(predictions(ops.Linear()), truth, atol=1e-7)


def test_neighbours_agree_with_scikit_learn():
    peer = KNeighborsRegressor(4, weights=lambda distance: distance**-2.0)
    truth = peer.fit(POINTS[:35], VALUES[:35]).predict(QUERIES)
    np.testing.assert_allclose(predictions(ops.NeighbourMean(4)), truth, atol=1e-7)


def test_local_regression_is_a_ridge_fit_under_a_kernel():
    def truth(query):
        offsets = POINTS[:35] - query
        squares = np.sum(offsets**2, axis=1)
        weights = WEIGHTS[:35] * np.exp((squares.min() - squares) / (0.5 * squares.mean()))
        level, terms = (
            np.average(VALUES[:35], weights=weights),
            np.c_[[1] * 35, offsets, offsets**2],
        )
        return (
            level
            + Ridge(0.1, fit_intercept=False).fit(terms, VALUES[:35] - level, weights).coef_[0]
        )

    np.testing.assert_allclose(predictions(ops.LocallyWeighted(0.5, 0.1)), [*map(truth, QUERIES)])


def test_a_perceptron_learns_what_a_plane_cannot():
    bowl = np.sum(POINTS**2, axis=1) / 10
    learnt, flat = (
        np.std(predictions(model, bowl, POINTS[:35]) - bowl[:35])
        for model in (ops.Perceptron(epochs=500), ops.Linear())
    )
    assert learnt < 0.2 * flat


@pytest.mark.parametrize("seed", range(3))
def test_a_quadratic_finds_the_bottom_of_a_bowl_at_any_scale(seed):
    rng, model = np.random.default_rng(seed), ops.Quadratic()
    scale, bottom = 10 ** rng.uniform(-8, 8, 3), rng.normal(size=3)
    values = 10 ** rng.uniform(-9, 9) * (
        5 + np.sum(((POINTS - bottom) @ ROTATION[:3]) ** 2, axis=1)
    )
    values[-3:] = np.inf
    with jax.enable_x64(True):
        surface = jax.jit(Surface.of)(model, Archive(POINTS * scale, values, np.zeros(40)), None)
        np.testing.assert_allclose(surface.lowest(model) / scale, bottom, atol=1e-3)


def test_the_archive_keeps_the_latest_valid_points_and_judges_by_kendalls_tau():
    values, forecasts = np.random.default_rng(1).normal(size=(2, 16))
    values[[3, 13]] = np.inf
    archive = Archive.blank(12, jnp.zeros(1), context([(0, 1)]))
    for batch in np.arange(16).reshape(8, 2):
        misses = np.nan_to_num(forecasts - values, neginf=0)[batch]
        archive = jax.jit(Archive.add)(archive, 1.0 * batch[:, None], scores(values[batch]), misses)
    kept = [14, 15, 12, 10, 11, 8, 9, 6, 7, 4, 5, 2]
    assert archive.points[:, 0].tolist() == kept
    tau = stats.kendalltau(values[kept], forecasts[kept]).statistic
    assert jax.jit(Archive.concordance)(archive) == pytest.approx(tau, abs=1e-6)


def valley(x, shift=1.0):
    return np.geomspace(1, 1e4, 6) @ (ROTATION @ (x - shift)) ** 2


def test_a_model_is_trusted_as_far_as_it_ranks_well(unoptimized):
    class Contrary(ops.Quadratic):
        def predict(self, fitted, points):
            return -super().predict(fitted, points)

    def errors(method, budget):
        result = rs.minimize(rs.host(valley), [(-5, 5)] * 6, method, max_evals=budget, seed=0)
        assert result.fun == valley(result.x) and result.nfev == budget
        return result.fun

    assert errors(rs.Surrogate(), 300) < 1e-6 < 1 < errors(rs.CMAES(), 300)
    assert errors(rs.Surrogate(model=Contrary()), 2000) < 1e-3


@pytest.mark.parametrize("model", [ops.LocallyWeighted(), ops.Perceptron()])
def test_screening_helps_another_method_over_many_chains(model):
    def median(method):
        result = rs.minimize(
            lambda x: jnp.sum((x - 1) ** 2), [(-5, 5)] * 4, method, chains=16, max_evals=300, seed=0
        )
        return np.median(result.chains.fun)

    assert median(rs.Surrogate(rs.DE(16), model, batch=2)) < 0.3 * median(rs.DE(16))


def test_a_batch_beyond_the_default_population_fills_every_worker(unoptimized):
    sizes = []

    def costly(points):
        sizes.append(len(points))
        return np.sum((points - 1) ** 2, axis=1)

    result = rs.minimize(rs.host(costly, vectorized=True), [(-5, 5)] * 3, rs.Surrogate(batch=16),
                         max_evals=96, seed=0)  # fmt: skip
    assert sizes == [16] * 6 and result.fun < 1e-6


def test_more_guesses_than_the_population_are_refused():
    with pytest.raises(ValueError, match="x0 holds 11 guesses, but Surrogate starts from 10"):
        rs.minimize(jnp.sum, [(0, 1)] * 2, rs.Surrogate(rs.DE(10)), x0=np.ones((11, 2)))


def test_a_model_does_not_lead_past_a_constraint(unoptimized):
    space = {"x": rs.Real(-5, 5, shape=2), "n": rs.Integer(-20, 20)}
    result = rs.minimize(rs.host(lambda p: p["x"] @ p["x"] + (p["n"] - 6.8) ** 2), space, seed=0,
                         constraints=lambda p: 2 - p["x"].sum(), max_evals=450)  # fmt: skip
    assert result.method.name == "Restarts(Surrogate(CMAES))" and result.x["n"] == 7
    assert result.x["x"].sum() >= 2 and result.fun == pytest.approx(2.04, abs=0.02)


def test_auto_solves_valleys_and_terraces_in_few_evaluations(unoptimized):
    calls = np.zeros(3, int)

    def costly(x, row):
        calls[row] += 1
        forms = valley(x), valley(x, -2) ** 0.75, np.sum(np.round(2 * (x - 1)) ** 2)
        return forms[row]

    result = rs.minimize(rs.host(costly), [(-5, 5)] * 6, batch_args=np.arange(3), chains=2,
                         max_evals=400, seed=0)  # fmt: skip
    assert "Surrogate" in result.method.name and calls.tolist() == [800] * 3
    assert np.all(result.chains.fun < 1e-3)


def test_differences_cross_a_narrow_valley_in_few_gradients(unoptimized):
    """L-BFGS's usual first guess of the curvature fails this."""
    ellipsoid = ioh.get_problem(10, 6, 10)
    result = rs.minimize(rs.host(lambda x: ellipsoid(x)), [(-5, 5)] * 10, "QuasiNewton", chains=9,
                         max_evals=700, seed=0)  # fmt: skip
    assert np.median(result.chains.fun) - ellipsoid.optimum.y < 0.01


def test_a_bandit_keeps_discounted_means():
    rng, bandit, policy = np.random.default_rng(0), ops.Bandit(10.0), Policy(*np.zeros((2, 1, 3)))
    options, rewards = rng.integers(3, size=30), rng.uniform(size=30)
    for option, reward in zip(options, rewards, strict=True):
        policy = jax.jit(bandit.learn)(policy, 0, option, reward, 0)
    weights = (options == np.arange(3)[:, None]) * 0.9 ** np.arange(30)[::-1]
    np.testing.assert_allclose(policy.visits[0], weights.sum(axis=1), rtol=1e-5)
    np.testing.assert_allclose(policy.values[0], weights @ rewards / weights.sum(axis=1), rtol=1e-5)


def test_q_learning_solves_bellmans_equation():
    # An option leads to the situation of its number. Going to 1 pays nothing now, and most later.
    learner, rewards = ops.QLearning(0.8, 0.5, 0.2), np.array([[0.2, 0], [0, 1]])

    def step(carry, uniform):
        policy, here = carry
        option = learner.choose(policy, here, uniform)
        return (
            learner.learn(policy, here, option, jnp.asarray(rewards)[here, option], option),
            option,
        ), None

    uniforms = np.random.default_rng(0).uniform(size=4000)
    (policy, _), _ = jax.lax.scan(step, (Policy(*jnp.zeros((2, 2, 2))), 0), uniforms)
    np.testing.assert_allclose(policy.values, [[3.4, 4], [3.2, 5]], atol=1e-3)


def either(x, rotated):
    return jnp.where(rotated, valley(x), rastrigin(x - 1))


def digits_on_both(method):
    result = rs.minimize(either, [(-5, 5)] * 6, method, batch_args=np.arange(2), chains=16,
                         max_evals=8000, seed=0)  # fmt: skip
    return -np.log10(np.maximum(result.chains.fun, 1e-4)).mean(axis=1), result.policy


OPTIONS = rs.DE(30, crossover=0.1), rs.DE(30, crossover=0.9)


@pytest.mark.parametrize("learner", [ops.Bandit(), ops.QLearning()])
def test_control_beats_each_fixed_choice_where_the_best_differs(learner):
    (low, nothing), (high, _) = map(digits_on_both, OPTIONS)
    assert low[0] > high[0] and low[1] < high[1] and nothing is None
    learnt, policy = digits_on_both(rs.Controlled(OPTIONS, learner))
    assert learnt.mean() > max(low.mean(), high.mean()) + 1
    assert policy.visits.sum(axis=1).argmax(axis=1).tolist() == [0, 1]


def test_policies_are_pooled_and_followed_from_the_start():
    values, visits = np.ones((2, 2, 12, 2))
    values[0, :, 1], values[1, :, 1], visits[1] = 2, 0, 3
    greedy = ops.QLearning(exploration=0.0, rate=0.0)
    method = rs.Controlled(OPTIONS, greedy, Policy(values, 1e4 * visits))
    np.testing.assert_allclose(method.policy.values, [[1, 0.5]] * 12)
    _, after = digits_on_both(method)
    steps = (after.visits - 2e4).sum(axis=1)
    np.testing.assert_allclose(steps, [[8000 / 30 - 1, 0]] * 2, atol=1)


@pytest.mark.parametrize(
    ("make", "dim", "words"),
    [
        (lambda: rs.Surrogate(rs.QuasiNewton()), 2, "method"),
        (lambda: rs.Surrogate(model="linear"), 2, "model"),
        (lambda: rs.Surrogate(trust=0), 2, "trust"),
        (lambda: rs.Surrogate(rs.DE(10), batch=11), 2, "batch <= pop_size"),
        (rs.Surrogate, 201, "at most 200"),
        (lambda: rs.Controlled([rs.DE()]), 2, "two or more"),
        (lambda: rs.Controlled([rs.DE(), rs.PSO()]), 2, "one method"),
        (lambda: rs.Controlled([rs.DE(10), rs.DE(12)]), 2, "same pop_size"),
        (lambda: rs.Controlled(policy=Policy(*np.ones((2, 12, 2)))), 2, r"shape \(1, 2\)"),
        (lambda: rs.Controlled(policy=Policy(*np.full((2, 1, 2), np.nan))), 2, "finite"),
    ],
)
def test_bad_settings_are_named(make, dim, words):
    with pytest.raises((TypeError, ValueError), match=words):
        rs.minimize(jnp.sum, [(0, 1)] * dim, make())


def test_the_example_picks_better_than_any_single_method(monkeypatch, capsys, unoptimized):
    monkeypatch.setattr(sys, "argv", ["", "3", "3", "10"])  # separable Rastrigin, a rotated valley
    runpy.run_path(str(Path(__file__).parents[1] / "examples" / "learn_from_study.py"))
    lines = [line.rsplit(maxsplit=1) for line in capsys.readouterr().out.splitlines()[-5:]]
    digits = {name: float(figure) for name, figure in lines}
    assert digits["best in hindsight"] >= digits["linear model"] > digits["single best method"]
