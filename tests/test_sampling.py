"""`rs.sample`, the generators that it runs, and `rs.volume`, against exact laws."""

import itertools
import math

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from helpers import assert_mean, assert_shares

import rsjax as rs
from rsjax import operators as ops

N = 20_000


def simplex(dim):
    return rs.Polytope(np.r_[-np.eye(dim), np.ones((1, dim))], np.r_[np.zeros(dim), 1])


def assert_uniform(values, bins=8):
    assert_shares(np.minimum(np.asarray(values) * bins, bins - 1), np.full(bins, 1 / bins))


class Forward(ops.Generator):
    """Wrong: Hit-and-Run on the half of the chord that lies ahead."""

    def draw(self, rng, domain):
        return rng.normal(domain.dim), rng.uniform()

    def __call__(self, point, noise, site):
        return point + noise[1] * site.domain.chord(point, noise[0])[1] * noise[0]


class Clipped(ops.Reflection):
    """Wrong: stops at the walls."""

    def __call__(self, point, noise, site):
        return site.domain.snap(site.domain.project(point + noise))


def test_hit_and_run_becomes_uniform_on_a_ball_from_any_start():
    def radii(steps, x0, generator=None):
        x = rs.sample(rs.Ball(4), N, generator=generator, steps=steps, x0=x0, seed=0)
        return np.linalg.norm(x, axis=1)

    assert_uniform(radii(1, np.zeros(4)))
    for x0 in [0.99, 0, 0, 0], None:
        radius = radii(60, x0)
        assert_uniform(radius**4)
        assert_mean(radius**2, 4 / 6)
    with pytest.raises(AssertionError):
        assert_uniform(radii(60, np.zeros(4), Forward()) ** 4)


@pytest.mark.parametrize("generator", [None, ops.CoordinateWalk(), ops.BallWalk(0.4)])
def test_a_triangle_is_sampled_uniformly(generator):
    x = rs.sample(simplex(2), N // 2, generator=generator, x0=[0.05, 0.05], steps=150, seed=1)
    assert np.all(x >= 0) and np.all(x.sum(1) <= 1)
    assert_uniform(x.sum(1) ** 2)
    assert_uniform(x[:, 0] / x.sum(1))


def assert_uniform_on_strips(generator):
    space = {"x": rs.Real(0, 1), "k": rs.Integer(0, 3)}
    p = rs.sample(space, N, generator=generator, x0={"x": 0.02, "k": 0}, steps=120, seed=2)
    assert_shares(p["k"] * 5 + np.minimum(p["x"] * 5, 4).astype(int), np.full(20, 0.05))


@pytest.mark.parametrize(
    "generator",
    [
        ops.HitAndRun(),
        ops.Reflection(),
        ops.PatternHitAndRun(),
        ops.PatternHitAndRun(pattern="box"),
        (ops.NearestNeighbour(), ops.BallWalk(0.5)),
    ],
)
def test_reals_with_integers_are_sampled_uniformly(generator):
    assert_uniform_on_strips(generator)


def test_clipping_piles_up_on_faces():
    with pytest.raises(AssertionError):
        assert_uniform_on_strips(Clipped())


def test_hit_and_run_crosses_the_gaps_of_a_membership_set():
    def two_strips(x):
        return (x[0] < 0.1) | (x[0] > 0.7)

    def run(x0, steps):
        return rs.sample(rs.Real(0, 1, shape=2), N // 2, constraints=rs.Membership(two_strips),
                         generator=ops.HitAndRun(tries=8), x0=x0, steps=steps, seed=3)  # fmt: skip

    x = run([0.05, 0.5], 60)
    assert_shares(x[:, 0] * 10, [0.25, 0, 0, 0, 0, 0, 0, 0.25, 0.25, 0.25])
    assert_uniform(x[:, 1])
    assert np.mean(run([0.05, 0.5], 1)[:, 1] == 0.5) < 0.2  # One try would stay far more often.


def test_discrete_hit_and_run_keeps_repeated_visits():
    walk = ops.DiscreteHitAndRun()
    moved = rs.sample(rs.Integer(0, 1), 10 * N, generator=walk, x0=0, steps=1, seed=4)
    # Each walk makes a geometric number of steps, of which the odd ones visit the other point.
    lengths = itertools.product(range(60), repeat=2)
    exact = sum(((a + 1) // 2 + (b + 1) // 2) / (a + b + 1) / 2 ** (a + b + 2) for a, b in lengths)
    assert exact == pytest.approx(0.3627, abs=5e-5)
    assert_mean(moved, exact)
    with pytest.raises(AssertionError):
        assert_mean(moved, 0.375)


@pytest.mark.parametrize(
    "walk", [ops.DiscreteHitAndRun(), ops.DiscreteHitAndRun(5), ops.PatternHitAndRun(tries=4)]
)
def test_moves_between_isolated_points_are_symmetric_and_possible(walk):
    members = np.array([[0, 0], [2, 1], [0, 2], [3, 3]])
    inside = rs.Membership(lambda x: (x == members).all(1).any())
    x = rs.sample(rs.Integer(0, 3, shape=2), 4 * N, constraints=inside, generator=walk,
                  x0=members, steps=1, seed=5)  # fmt: skip
    hits = (x[:, None] == members).all(2)
    assert hits.any(1).all()
    moves = hits.reshape(N, 4, 4).sum(0)
    assert np.all(np.abs(moves - moves.T) <= 4.5 * np.sqrt(moves + moves.T))
    capped = getattr(walk, "max_length", None) == 5
    assert np.all(moves[:3, :3] > 0) and (moves[0, 3] == 0) == capped


@pytest.mark.parametrize(
    "generator", [None, (ops.Rearrange(), ops.Flip()), (ops.KSwap(), ops.NearestNeighbour())]
)
def test_the_boltzmann_law_on_a_finite_space(generator):
    def energy(p):
        return 0.5 * abs(p["order"] - np.arange(3)).sum() * p["bit"][0] + p["option"]

    space = {"order": rs.Permutation(3), "bit": rs.Binary(1), "option": rs.Choice([0, 1, 2])}
    p = rs.sample(space, N // 2, energy, temperature=1.5, generator=generator, steps=100, seed=6)
    states = list(itertools.product(itertools.permutations(range(3)), [(0,), (1,)], range(3)))
    weights = np.exp([-energy(dict(zip(space, state, strict=True))) / 1.5 for state in states])
    drawn = zip(map(tuple, p["order"]), map(tuple, p["bit"]), p["option"], strict=True)
    assert_shares([states.index(state) for state in drawn], weights / weights.sum())


def test_k_swaps_move_at_most_2k_items():
    x = rs.sample(rs.Permutation(30), 2000, generator=ops.KSwap(3), x0=range(30), steps=1, seed=0)
    assert np.all(np.sort(x) == np.arange(30))
    assert set((x != np.arange(30)).sum(1)) == {0, 2, 3, 4, 5, 6}


def test_the_boltzmann_law_on_the_cone():
    x = rs.sample(rs.Ball(2), N, jnp.linalg.norm, temperature=0.25, steps=30, seed=7)
    assert_mean(np.linalg.norm(x, axis=1), 0.4194)


@pytest.mark.parametrize("temperature", [1, 1e-6])
def test_a_quadratic_has_the_chi_square_law_at_any_temperature(temperature):
    from scipy.stats import chi2

    space = rs.Real(start=np.zeros(3), scale=1)
    x = rs.sample(space, 4000, lambda x: x @ x / 2, temperature=temperature, steps=150, seed=8)
    assert_uniform(chi2.cdf((x**2).sum(1) / temperature, 3))


def test_defaults_weigh_modes_and_follow_any_shape():
    def mixture(x, share, distance, spreads):
        near, far = (jnp.sum(((x - centre) / spreads) ** 2) / 2 for centre in (0, distance))
        return -jnp.logaddexp(jnp.log(share) - near, jnp.log1p(-share) - far)

    def run(*args, **more):
        space = rs.Real(start=np.full(3, 2), scale=4)
        return rs.sample(space, 2000, mixture, args=tuple(map(np.float32, args)), seed=9, **more)

    modes = 0.8, 4, [0.1] * 3
    assert_mean(run(*modes)[:, 0] < 2, 0.8)
    with pytest.raises(AssertionError):
        assert_mean(run(*modes, steps=300)[:, 0] < 2, 0.8)
    spreads = [1e3, 1, 1e-3]
    assert_mean((run(0.5, 0, spreads) / spreads) ** 2, 1)


def test_defaults_spread_along_a_thin_strip_and_keep_a_sum_of_bits():
    space = {"x": rs.Real(0, 1, shape=2), "bits": rs.Binary(10)}
    rules = [lambda p: abs(p["x"][0] - p["x"][1]) - 1e-3, rs.Equality(lambda p: sum(p["bits"]) - 3)]
    start = {"x": [0.1, 0.1], "bits": [1] * 3 + [0] * 7}
    p = rs.sample(space, 1500, constraints=rules, x0=start, seed=10)
    assert_uniform(p["x"][:, 0])
    assert_mean(p["bits"], 0.3)
    assert np.all(p["bits"].sum(1) == 3)


def test_a_law_that_was_not_reached_is_refused():
    apart = {"constraints": lambda x: 0.4 - abs(x - 0.5), "generator": ops.BallWalk(0.1)}
    with pytest.raises(ValueError, match="had not mixed"):
        rs.sample(rs.Real(0, 1), 5, lambda x: x, **apart, seed=0)
    with pytest.raises(ValueError, match="no finite mass"):
        rs.sample(rs.Real(start=0, scale=1), 5, lambda x: 0 * x, seed=0)


def test_labels_float64_and_seeds():
    space = {"alloy": rs.Choice(["a", "b"]), "x": rs.Real(1, 9, log=True)}
    one, again, other = (rs.sample(space, 50, seed=s, dtype=jnp.float64) for s in (0, 0, 1))
    assert set(one["alloy"]) == {"a", "b"} and one["x"].dtype == np.float64
    assert np.all(one["x"] == again["x"]) and np.all(one["x"] != other["x"])


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"count": 0}, "count"),
        ({"temperature": 0}, "temperature"),
        ({"generator": ops.MultiScale()}, "not symmetric"),
        ({"generator": ops.KSwap()}, "KSwap cannot move real"),
        ({"fun": rs.host(abs)}, "trace"),
        ({"space": rs.Real(start=0, scale=1)}, "no uniform law"),
        ({"constraints": lambda x: 2 - x}, "x0"),
        ({"constraints": lambda x: 0.5 - x, "x0": 0.1}, "x0 must meet"),
    ],
)
def test_bad_arguments_to_sample(arguments, message):
    with pytest.raises(ValueError, match=message):
        rs.sample(**{"space": rs.Real(0, 1), "count": 3} | arguments)


def test_sampling_is_refused_under_jit():
    with pytest.raises(ValueError, match="not inside jit"):
        jax.jit(lambda: rs.sample(rs.Real(0, 1), 3))()


def test_the_volume_of_a_ten_dimensional_simplex():
    found = rs.volume(simplex(10), seed=0)
    assert found.value == pytest.approx(1 / math.factorial(10), rel=0.05)
    assert abs(found.log_value + math.lgamma(11)) < 4.5 * found.relative_error < 0.1


def test_the_volume_of_a_thin_set_and_its_stated_error():
    def ellipsoid(x, axes):
        return jnp.sum((x / axes) ** 2) - 1

    axes = np.array([1, 1e-3, 0.1])
    found = [
        rs.volume(rs.Real(-1, 1, shape=3), constraints=ellipsoid, args=(axes,), x0=np.zeros(3),
                  chains=256, steps=30, seed=seed)
        for seed in range(24)
    ]  # fmt: skip
    values = np.array([each.value for each in found])
    assert_mean(values, 4 / 3 * np.pi * axes.prod())
    assert 0.5 < values.std() / values.mean() / found[0].relative_error < 2


@pytest.mark.parametrize(
    ("space", "arguments", "message"),
    [
        (rs.Integer(0, 3), {}, "bounded reals"),
        (rs.Real(1, 3, log=True), {}, "linear scale"),
        (rs.Ball(101), {}, "at most 100"),
        (rs.Ball(3), {"chains": 10}, "chains >= 120"),
    ],
)
def test_bad_arguments_to_volume(space, arguments, message):
    with pytest.raises(ValueError, match=message):
        rs.volume(space, **arguments)


def test_a_flat_box_has_no_volume():
    assert rs.volume([(0, 1), (2, 2)]).value == 0
