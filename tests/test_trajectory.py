"""Single-point searches: their laws, their schedules, and how well the defaults optimize."""

import itertools

import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest
from helpers import assert_mean, rastrigin, rosenbrock, sphere
from scipy import integrate, special, stats

import rsjax as rs
from rsjax import operators as ops

cone = jnp.linalg.norm


def positions(space, method, fun, chains, steps, **options):
    """Each chain's point after `steps` moves."""
    search = rs.Search(space, method, max_evals=steps + 1, **options)

    def advance(_, state):
        return search.tell(state, jax.vmap(fun)(search.ask(state)[0]))

    def chain(seed):
        return jax.lax.fori_loop(0, steps + 1, advance, search.init(seed))[0].chains.state.point[0]

    return np.asarray(jax.jit(jax.vmap(chain))(jnp.arange(chains)))


def temperatures(schedule, values, space=None, **options):
    """The temperature of each move, when the evaluations give `values` in turn."""
    method = rs.Trajectory((ops.CoordinateWalk(), ops.KSwap()), schedule=schedule)
    search = rs.Search(space or rs.Real(0, 1), method, max_evals=len(values), **options)
    state, found = search.init(0), []
    for value in values:
        state = search.tell(state, np.array([value], np.float32))
        found.append(state[0].chains.state.temperature[0])
    return np.array(found, float)


class Upside(ops.Metropolis):
    """Wrong: the sign that belongs to maximising."""

    def __call__(self, rise, temperature, noise):
        return super().__call__(-rise, temperature, noise)


@pytest.mark.parametrize("radius", [0.6, 0.2])
def test_the_chance_that_hit_and_run_improves_on_the_cone(radius):
    result = rs.minimize(cone, rs.Ball(3), rs.ImprovingHitAndRun(), x0=[radius, 0, 0],
                         chains=40_000, max_evals=2, seed=0)  # fmt: skip
    improved = result.chains.fun < np.float32(radius)
    assert_mean(improved, (1 - np.sqrt(1 - radius**2)) / radius)
    with pytest.raises(AssertionError):  # the law of a uniform candidate
        assert_mean(improved, radius**3)


@pytest.mark.parametrize(
    ("dim", "known", "error"), [(2, 36, 0.04), (8, 335, 0.02), (32, 2854, 0.01)]
)
def test_improving_hit_and_run_has_polynomial_cost_on_the_cone(dim, known, error):
    cost = rs.minimize(cone, rs.Ball(dim), "ImprovingHitAndRun", x0=np.eye(dim)[0], target=0.1,
                       chains=400, seed=0).chains.evals_to_target - 1  # fmt: skip
    assert abs(cost.mean() - known) < 4.5 * np.hypot(cost.std() / 20, error * known)


def test_metropolis_preserves_the_boltzmann_law_and_its_opposite_does_not():
    def heights(acceptance):
        method = rs.HideAndSeek(acceptance=acceptance, schedule=0.25)
        return cone(positions(rs.Ball(2), method, cone, 20_000, 60), axis=1)

    assert_mean(heights(ops.Metropolis()), 0.4194)
    with pytest.raises(AssertionError):
        assert_mean(heights(Upside()), 0.4194)


def test_the_mean_of_a_quadratic_is_half_the_dimension_times_t():
    method = rs.Trajectory(ops.BallWalk(0.8), schedule=0.5)
    x = positions(rs.Real(start=np.zeros(3), scale=1), method, lambda x: 7 + sphere(x), 8000, 150)
    assert_mean((x**2).sum(1), 3 * 0.5 / 2)


def test_hide_and_seek_is_improving_when_cold_and_uniform_when_hot():
    cold, improving = (
        rs.minimize(cone, rs.Ball(2), method, chains=64, max_evals=200, seed=0).chains.x
        for method in (rs.HideAndSeek(schedule=1e-30), rs.ImprovingHitAndRun())
    )
    np.testing.assert_allclose(cold, improving, atol=1e-4)
    hot = positions(rs.Ball(2), rs.HideAndSeek(schedule=1e30), cone, 10_000, 30, x0=[0, 0])
    assert_mean((hot**2).sum(1), 2 / 4)


def test_improving_refuses_ties_and_threshold_takes_small_rises():
    flat = positions(rs.Real(0, 1), rs.ImprovingHitAndRun(), lambda x: 0 * x, 4, 20, x0=0.5)
    assert np.all(flat == 0.5)
    method = rs.Trajectory(acceptance=ops.Threshold(), schedule=0.3)
    x = positions(rs.Real(0, 1), method, lambda x: x, 4000, 1, x0=0.0)
    assert x.max() <= 0.3
    assert_mean(x > 0, 0.3)


def test_geometric_cooling_is_linear_in_the_logarithm():
    moves = np.arange(50)
    by_rate = temperatures(ops.Geometric(3, rate=0.9), np.zeros(50))
    np.testing.assert_allclose(by_rate, 3 * 0.9**moves, rtol=1e-5)
    by_budget = temperatures(ops.Geometric(3), np.zeros(50))
    np.testing.assert_allclose(by_budget, 3 * 1e-4 ** ((moves + 1) / 50), rtol=1e-5)


def test_logarithmic_cooling():
    found = temperatures(ops.Logarithmic(5 / np.log(2)), np.zeros(50))
    np.testing.assert_allclose(found * np.log(np.arange(50) + 2), 5, rtol=1e-5)


@pytest.mark.parametrize(("offset", "scale"), [(0, 1), (1000, 1), (0, 1e-12)])
def test_the_first_temperature_is_the_mean_uphill_change_over_ln_1_25(offset, scale):
    # Each pair falls to a record, which is accepted, and then rises from it. Late rises are huge.
    rises = np.r_[np.arange(1, 33), np.full(8, 1e6)]
    lows = -np.arange(40.0)
    found = temperatures(ops.Constant(), offset + scale * np.c_[lows, lows + rises].ravel())
    assert found[0] == 0
    np.testing.assert_allclose(found[63:], scale * 16.5 / np.log(1 / 0.8), rtol=1e-5)


def test_adaptive_cooling_improves_on_a_quadratic_with_chance_one_minus_alpha():
    space = rs.Real(-9, 9, shape=4)
    found = temperatures(ops.Adaptive(10, alpha=0.1), [13, 14, 11], space)
    np.testing.assert_allclose(found, 2 * np.array([3, 3, 1]) / stats.chi2.ppf(0.9, 4), rtol=1e-5)
    x = rs.sample(space, 5000, sphere, temperature=found[-1], steps=100, seed=0)
    assert_mean((x**2).sum(1) < 1, 0.9)
    highest = temperatures(ops.Adaptive(-10, alpha=0.1), [-13, -14, -11], space, maximize=True)
    np.testing.assert_array_equal(highest, found)


def test_adaptive_cooling_estimates_an_unknown_optimum():
    found = temperatures(ops.Adaptive(), [13, 11, 20, 10.5], rs.Real(0, 1, shape=4))
    distances = np.array([0, 2, 2, 0.5]) / (0.9**-2 - 1)
    np.testing.assert_allclose(found, 2 * distances / stats.chi2.ppf(0.99, 4), rtol=1e-5)


def test_analytic_cooling_solves_its_worst_case():
    records = np.array([1.99, 1.5, 0.5, 1e-3, 1e-12])
    hot, *found = temperatures(ops.Analytic(0, lipschitz=1), records, rs.Ball(5))
    t, distance = np.array(found), records[1:]
    assert hot == np.inf and t[1] == pytest.approx(0.02620, abs=1e-5)
    better = (t / 2) ** 5 * 120 * special.gammainc(5, distance / t)
    worse = (1 - (distance / 2) ** 5) * np.exp(-distance / t)
    np.testing.assert_allclose(better / (better + worse), 0.9, atol=1e-3)
    below, all_ = (integrate.quad(lambda r: r**4 * np.exp(-r / t[1]), 0, y)[0] for y in (0.5, 1))
    assert below / all_ > 0.9


def test_analytic_cooling_on_a_finite_space():
    found = temperatures(ops.Analytic(1), [4, 1], (rs.Permutation(4), rs.Integer(1, 5)))
    np.testing.assert_allclose(found, [3 / np.log((24 * 5 - 1) * 9), 0], rtol=1e-5)


def test_reheating_is_a_sawtooth_when_stalled_and_monotone_while_records_come():
    schedule = ops.Reheating(2, patience=10, rate=0.9)
    stalled = temperatures(schedule, np.zeros(40))
    np.testing.assert_allclose(stalled, 2 * 0.9 ** (np.arange(40) % 10), rtol=1e-5)
    falling = temperatures(schedule, -np.arange(40))
    np.testing.assert_allclose(falling, 2 * 0.9 ** np.arange(40), rtol=1e-5)
    doubling = temperatures(ops.Reheating(2, patience=10, rate=0.99), -np.minimum(range(120), 100))
    assert doubling[110] == pytest.approx(2 * 2 * 0.99**110, rel=1e-4)


def test_an_optax_schedule_or_a_function_that_is_read_afresh():
    found = temperatures(optax.linear_schedule(4.0, 0.0, 4), np.zeros(6))
    np.testing.assert_allclose(found, [4, 3, 2, 1, 0, 0])
    first = np.ones(1)

    def schedule(step):
        return first[0] / (step + 1)

    for first[0] in 2, 6:
        np.testing.assert_allclose(temperatures(schedule, [0, 0]), first / [1, 2])


def test_tries_spend_evaluations_inside_the_constraints_only():
    radius = np.ones(1)

    def run(tries):
        return rs.minimize(lambda x: jnp.where(cone(x) <= radius[0] + 1e-5, x[0], jnp.nan),
                           rs.Real(-2, 2, shape=2), rs.HideAndSeek(ops.HitAndRun(tries, True)),
                           constraints=lambda x: cone(x) - radius[0], x0=[0, 0], chains=8,
                           max_evals=500, seed=0)  # fmt: skip

    assert run(1).n_invalid > 2000
    for radius[0] in 1, 0.25:
        result = run(40)
        assert result.n_invalid == 0 and result.fun == pytest.approx(-radius[0], rel=0.02)


def test_default_annealing_refines_whatever_the_offset_and_scale():
    def fun(x, case):
        bowl = sphere(x - 1)
        forms = [bowl, 1e-20 * bowl, 1e20 * bowl, 1 + bowl, jnp.where(x[0] < 0, 1e30, bowl),
                 rastrigin(x - 1), rosenbrock(x)]  # fmt: skip
        return jax.lax.select_n(case, *forms)

    result = rs.minimize(fun, [(-5, 5)] * 6, rs.SimulatedAnnealing(), batch_args=np.arange(7),
                         chains=9, max_evals=30_000, seed=0)  # fmt: skip
    misses = np.median(np.abs(result.chains.x - 1).max(-1), axis=1)
    assert np.all(misses < [1e-6, 1e-6, 1e-6, 1e-3, 1e-6, 1e-3, 1e-3])


def test_default_annealing_finds_an_optimum_far_outside_its_first_region():
    space = rs.Real(start=np.zeros(3), scale=1)
    result = rs.minimize(lambda x: sphere(x - 1e4), space, "SimulatedAnnealing", seed=0)
    np.testing.assert_allclose(result.x, 1e4, rtol=1e-6)


def test_default_annealing_solves_a_mixed_problem_as_brute_force_does():
    cities = np.random.default_rng(0).random((7, 2))
    distances = np.linalg.norm(cities[:, None] - cities, axis=-1)

    def cost(p):
        tour = jnp.asarray(distances)[p["tour"], jnp.roll(p["tour"], 1)].sum()
        return tour + sphere(p["x"] - p["k"] / 100) + abs(p["k"] - 37) + p["bits"].sum() + p["c"]

    space = {"tour": rs.Permutation(7), "x": rs.Real(-1, 1, shape=2), "k": rs.Integer(0, 99),
             "bits": rs.Binary(8), "c": rs.Choice([3.0, 0.0, 1.0])}  # fmt: skip
    tours = np.array(list(itertools.permutations(range(7))))
    shortest = distances[tours, np.roll(tours, 1, axis=1)].sum(1).min()
    result = rs.minimize(cost, space, "SimulatedAnnealing", chains=16, max_evals=20_000, seed=0)
    assert np.median(result.chains.fun) == pytest.approx(shortest, abs=1e-5)


@pytest.mark.parametrize(
    ("build", "error", "message"),
    [
        (lambda: rs.Trajectory(generator=ops.HitAndRun), TypeError, "Generator object"),
        (lambda: rs.Trajectory(acceptance="metropolis"), TypeError, "Acceptance object"),
        (lambda: rs.Trajectory(schedule=ops.Geometric), TypeError, "Schedule object"),
        (lambda: rs.Trajectory(schedule=-1), ValueError, "schedule in"),
        (lambda: rs.Trajectory(ops.KSwap()), rs.UnsupportedSpace, "KSwap cannot move real"),
        (lambda: rs.Trajectory(schedule=ops.Analytic(0)), ValueError, "lipschitz"),
        (lambda: rs.Trajectory(schedule=lambda k: jnp.ones(2)), ValueError, "one number"),
        (lambda: ops.Geometric(rate=1.5), ValueError, "rate in"),
        (lambda: ops.HitAndRun(tries=0), ValueError, "tries >= 1"),
    ],
)
def test_bad_parts_are_refused(build, error, message):
    with pytest.raises(error, match=message):
        rs.minimize(sphere, rs.Real(0, 1), build())
