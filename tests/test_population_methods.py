"""What is particular to DE, GA, PSO, cross-entropy and interacting particles."""

import itertools

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from helpers import assert_mean, context, rastrigin, rosenbrock, scores, sphere, stream
from scipy import optimize, stats

import rsjax as rs
from rsjax import operators as ops
from rsjax.operators.models import Normal
from rsjax.protocols import Task


def second_proposal(method, space, points, values):
    """The proposal that follows a given first population."""
    ctx = context(space)
    method, points = method.prepare(Task(ctx.domain, 10_000)), jnp.asarray(points, np.float32)
    state = method.update(method.start(points, ctx)[1], points, scores(values), ctx)
    return method.generate(state, method.draw(stream(), ctx.domain), ctx)[0]


def final_state(method, space, fun, steps, chains=1):
    """The method's own state after some steps, with a leading axis of chains."""
    search = rs.Search(space, method, max_evals=steps * method.pop_size)

    def step(_, state):
        return search.tell(state, jax.vmap(fun)(search.ask(state)[0]))

    run = jax.vmap(lambda seed: jax.lax.fori_loop(0, steps, step, search.init(seed))[0])
    return jax.tree.map(
        lambda x: np.asarray(x)[:, 0], jax.jit(run)(jnp.arange(chains)).chains.state
    )


@pytest.mark.parametrize(
    ("strategy", "theirs", "weight"),
    [("rand/1/bin", "rand1bin", (0.5, 1.0)), ("best/2/exp", "best2exp", 0.5)],
)
def test_de_agrees_with_scipy_in_distribution(strategy, theirs, weight):
    # Both start in the middle of a wide box, so that their bound rules play no part.
    rng, finals = np.random.default_rng(0), []
    for _ in range(150):
        finals.append(optimize.differential_evolution(
            lambda x: np.sum(x**2, axis=0), [(-1e3, 1e3)] * 4, strategy=theirs, maxiter=29, tol=0,
            mutation=weight, recombination=0.7, init=rng.uniform(0, 2, (12, 4)), polish=False,
            updating="deferred", vectorized=True, rng=rng,
        ).fun)  # fmt: skip

    def ours(crossover):
        space, method = rs.Real(shape=4, start=1, scale=1), rs.DE(12, strategy, weight, crossover)
        return rs.minimize(sphere, space, method, chains=2000, max_evals=360, seed=0).chains.fun

    assert stats.ks_2samp(ours(0.7), finals).pvalue > 1e-3
    assert stats.ks_2samp(ours(0.1), finals).pvalue < 1e-3


@pytest.mark.parametrize(
    ("strategy", "base"),
    [("rand/2/bin", None), ("best/1/exp", lambda x, best: best),
     ("current-to-pbest/1/bin", lambda x, best: (x + best) / 2)],
)  # fmt: skip
def test_de_builds_its_mutants_by_the_formula(strategy, base):
    points = 4.0 ** np.arange(6)
    method = rs.DE(6, strategy, weight=0.5, p_best=0.01)
    trials = second_proposal(method, [(-1e4, 1e4)], points[:, None], [5, 4, 0, 1, 2, 3]).points
    for x, trial in zip(points, trials[:, 0].tolist(), strict=True):
        others = itertools.permutations(set(points) - {x})
        assert trial in {base(x, 16) + (a - b) / 2 if base else e + (a - b + c - d) / 2
                         for a, b, c, d, e in others}  # fmt: skip


def test_de_does_not_pile_up_on_faces():
    points = np.random.default_rng(0).random((200, 5))
    trials = second_proposal(rs.DE(200, weight=2), [(0, 1)] * 5, points, np.zeros(200)).points
    assert trials.min() > 0 and trials.max() < 1


def test_ga_splits_a_generation_three_ways():
    method = rs.GA(20, elite=0.1, immigrants=0.25, mutation=ops.Gaussian(rate=0))
    proposal = second_proposal(method, [(0, 1)] * 3, np.full((20, 3), 0.5), np.arange(20))
    assert np.flatnonzero(~proposal.active).tolist() == [0, 1]
    assert np.flatnonzero((proposal.points != 0.5).any(1)).tolist() == list(range(15, 20))


def test_ga_never_loses_its_elite():
    method = rs.GA(20, elite=0.01, mutation=ops.Gaussian(rate=1, scale=1))
    best = [
        final_state(method, [(-5, 5)] * 3, sphere, steps, 200).scores.value.min(1)
        for steps in (1, 9)
    ]
    assert np.all(best[1] <= best[0]) and np.any(best[1] < best[0])


def test_ga_takes_a_users_operators():
    class Halve(ops.Mutation):
        factor: float = 0.5

        def __call__(self, points, noise, part):
            return points * self.factor

    class First(ops.Selection):
        def __call__(self, scores, noise, ctx):
            return jnp.zeros(noise.shape, int)

    class Sum(ops.Crossover):
        def __call__(self, a, b, noise, part):
            return a + b

    method = rs.GA(4, elite=0, immigrants=0, crossover_share=1, selection=First(), crossover=Sum(),
                   mutation=Halve(0.25))  # fmt: skip
    assert rs.minimize(sphere, [(-5, 5)], method, x0=[2**-10], max_evals=16, seed=0).x == 2**-13


@pytest.mark.parametrize(
    ("neighbourhood", "followers"),
    [("global", range(16)), ("ring", [4, 5, 6]), ("von_neumann", [1, 4, 5, 6, 9])],
)
def test_pso_neighbourhoods(neighbourhood, followers):
    points, values = np.zeros((16, 1)), np.ones(16)
    points[5], values[5] = 1, 0
    method = rs.PSO(16, inertia=0, social=0.5, neighbourhood=neighbourhood)
    moved = second_proposal(method, [(-9, 9)], points, values).points
    assert np.flatnonzero(moved > 0).tolist() == list(followers)


def test_pso_draws_for_each_coordinate_and_limits_velocity():
    points = np.outer([0, 1], np.ones(2000))
    space, values = rs.Real(-5, 5, shape=2000), [1, 0]
    free = second_proposal(rs.PSO(2, inertia=0, social=1, max_velocity=None), space, points, values)
    assert stats.kstest(free.points[0], "uniform").pvalue > 1e-3
    limited = second_proposal(
        rs.PSO(2, inertia=0, social=1, max_velocity=0.05), space, points, values
    )
    np.testing.assert_allclose(limited.points[0], np.minimum(free.points[0], 0.5))


def test_pso_travels_far_and_does_not_freeze_on_levels():
    space = {"x": rs.Real(start=0, scale=1), "bits": rs.Binary(24)}
    result = rs.minimize(lambda p: abs(p["x"] / 1e5 - 1) + p["bits"].sum(), space, "PSO",
                         chains=16, max_evals=20_000, seed=0)  # fmt: skip
    assert np.all(result.chains.x["bits"] == 0) and np.median(result.chains.fun) < 1e-3


def test_particles_read_their_schedule_afresh():
    heat = np.zeros(1, np.float32)
    method, found = rs.InteractingParticles(temperature=lambda _: jnp.asarray(heat)), []
    for heat[0] in 1e-6, 1e6:
        found.append(rs.minimize(sphere, [(-5, 5)] * 5, method, max_evals=10_000, seed=0).fun)
    assert found[0] < 0.01 < found[1]


def test_pso_constriction_is_clercs_factor():
    points, values = np.random.default_rng(0).random((8, 3)), np.arange(8)
    moved = [
        second_proposal(method, [(-9, 9)] * 3, points, values).points
        for method in (rs.PSO(8, constriction=True), rs.PSO(8, 0.729844, 1.49618, 1.49618))
    ]
    np.testing.assert_allclose(*moved, atol=1e-5)


@pytest.mark.parametrize("covariance", ["diagonal", "full"])
def test_cross_entropy_step_matches_the_truncated_normal(covariance):
    method, ctx = rs.CrossEntropy(200_000, 0.1, covariance, 1, 1, stretch=0), context([(-9, 9)])
    model = Normal(jnp.zeros(1), jnp.ones(1), jnp.eye(1) if covariance == "full" else None)
    points = method.generate([model], method.draw(stream(), ctx.domain), ctx)[0].points
    (fitted,) = method.update([model], points, scores(points), ctx)
    assert fitted.mean[0] == pytest.approx(-1.755, abs=0.02)
    assert fitted.deviation[0] ** 2 == pytest.approx(0.169, abs=0.01)


def test_cross_entropy_does_not_collapse_early():
    def median(method):
        return np.median(
            rs.minimize(
                rosenbrock, [(-5, 5)] * 10, method, chains=64, max_evals=3200, seed=0
            ).chains.fun
        )

    textbook = rs.CrossEntropy(32, 0.1, smoothing=0.7, spread_smoothing=0.7, stretch=0)
    assert median(rs.CrossEntropy(32)) < 10 < median(textbook)


def test_full_covariance_follows_a_slanted_valley_and_stays_finite():
    def valley(x):
        return 1e4 * (x[0] - x[1]) ** 2 + (x[0] + x[1] - 2) ** 2

    method = rs.CrossEntropy(32, covariance="full")
    result = rs.minimize(valley, [(-5, 5)] * 2, method, chains=32, max_evals=160_000, seed=0)
    assert result.chains.fun.max() < 1e-8 and result.n_invalid == 0


@pytest.mark.parametrize("settings", [{"selection": "classic", "local": 0}, {"local": 0}, {}])
def test_particles_settle_in_the_boltzmann_law(settings):
    method = rs.InteractingParticles(2000, temperature=0.25, **settings)
    state = final_state(method, rs.Ball(2), jnp.linalg.norm, 30, chains=24)
    assert_mean(state.scores.value.mean(1), 0.4194)


def test_particles_follow_a_schedule():
    method = rs.InteractingParticles(500, temperature=lambda step: 0.9**step)
    state = final_state(method, rs.Real(-9, 9, shape=2), sphere, 41, chains=24)
    np.testing.assert_allclose(1 / state.beta, 0.9**40, rtol=1e-4)
    assert_mean(state.scores.value.mean(1), 0.9**40)


@pytest.mark.parametrize("beta", [2, 500])
def test_meta_control_cools_or_heats_to_the_reference(beta):
    # The disc's own spread is 0.5, so the reference is 0.04, where beta = n / (2 * 0.04).
    control = ops.MetaControl(spread=0.08, start=1 / beta, greed=0)
    state = final_state(rs.InteractingParticles(2000, control), rs.Ball(2), sphere, 60, chains=4)
    np.testing.assert_allclose(state.beta, 25, rtol=0.15)


def test_meta_control_never_heats_on_greed_alone():
    rng, control = np.random.default_rng(0), ops.MetaControl(tracking=0)
    for _ in range(10):
        heights, positions = jnp.float32(rng.exponential(size=50)), jnp.float32(rng.random((50, 2)))
        assert control.change(heights, positions, np.ones(50, bool), 0.5) > 0


@pytest.mark.parametrize("name", ["DE", "GA", "PSO", "CrossEntropy", "InteractingParticles"])
def test_defaults_solve_a_shifted_rastrigin(name):
    result = rs.minimize(lambda x: rastrigin(x - 1.7), [(-5, 5)] * 4, name, chains=32, seed=0)
    assert np.median(result.chains.fun) < 1.0 and result.fun < 1e-3


@pytest.mark.parametrize(
    ("build", "words"),
    [
        (lambda: rs.DE(3), r'pop_size >= 4 for strategy "rand/1/bin" .*three donors.*got 3'),
        (lambda: rs.DE(strategy="rand1bin"), "strategy like"),
        (lambda: rs.DE(crossover=1.5), r"crossover in \[0, 1\]"),
        (lambda: rs.DE(weight=(0.9, 0.5)), "pair"),
        (lambda: rs.GA(elite=0.6, immigrants=0.6), "elite . immigrants"),
        (lambda: rs.GA(crossover=0.9), "Crossover object"),
        (lambda: rs.PSO(constriction=True, social=1), "> 4"),
        (lambda: rs.PSO(neighbourhood="star"), "neighbourhood among"),
        (lambda: rs.CrossEntropy(elite=np.nan), "elite"),
        (lambda: rs.InteractingParticles(temperature=0), "temperature"),
        (lambda: rs.Search([(0, 1)], rs.GA(crossover=ops.PMX())), "PMX works on permutation"),
    ],
)  # fmt: skip
def test_bad_settings_are_named(build, words):
    with pytest.raises((ValueError, TypeError), match=words):
        build()
