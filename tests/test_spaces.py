"""Every kind of space: its uniform law, its geometry, and searches with a known answer."""

import itertools

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from helpers import assert_mean, assert_shares, domain_of, sphere, stream
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

import rsjax as rs

SIMPLEX = np.vstack([-np.eye(4), np.ones(4)]), np.array([0, 0, 0, 0, 1.0])
BODIES = domain_of((rs.Ball(3, 2), rs.Polytope(*SIMPLEX), rs.Real(1, 2)))


def first_draws(space, count):
    search = rs.Search(space, rs.CrossEntropy(count), max_evals=count)
    return jax.tree.map(np.asarray, search.ask(search.init(0))[0])


def test_first_draws_are_flat_on_discrete_spaces():
    space = rs.Integer(0, 2), rs.Choice([5, 7, 9, 11]), rs.Binary(1), rs.Permutation(3)
    integer, choice, bit, order = first_draws(space, 600_000)
    assert_shares(integer, [1 / 3] * 3)
    assert_shares((choice - 5) // 2, [1 / 4] * 4)
    assert_shares(bit, [1 / 2] * 2)
    assert_shares(np.unique(order @ [9, 3, 1], return_inverse=True)[1], [1 / 6] * 6)


def test_first_draws_are_uniform_on_continuous_spaces():
    thin = rs.Polytope(SIMPLEX[0] * [1, 1e3, 1, 1e-3], SIMPLEX[1])
    space = rs.Ball(5, 3), thin, rs.Real(1e-3, 1e3, log=True), rs.Real(0, start=1, scale=2)
    ball, simplex, rate, unbounded = first_draws(space, 20_000)
    laws = [
        ((np.linalg.norm(ball, axis=1) / 3) ** 5, "uniform"),
        (simplex[:, 1] * 1e3, stats.beta(1, 4).cdf),
        (simplex @ [1, 1e3, 1, 1e-3], stats.beta(4, 1).cdf),
        (rate, stats.loguniform(1e-3, 1e3).cdf),
        (unbounded / 3, "uniform"),
    ]
    assert all(stats.kstest(*law).pvalue > 1e-3 for law in laws)
    assert_mean(ball, 0)


def depth(points):
    """How far inside BODIES each point is, in float64."""
    ball, simplex, real = np.split(np.asarray(points, float), [3, 7], axis=1)
    room = [2 - np.linalg.norm(ball, axis=1), *(SIMPLEX[1] - simplex @ SIMPLEX[0].T).T]
    return np.min([*room, real[:, 0] - 1, 2 - real[:, 0]], axis=0)


@jax.jit
def geometry(seed, scale):
    rng = stream().at(seed)
    inside, steps = BODIES.sample(rng, 200), scale * rng.normal((200, 8))
    ends = [inside + t[:, None] * steps for t in BODIES.chord(inside, steps)]
    decoded = jnp.hstack([x.reshape(200, -1) for x in BODIES.decode(inside + steps)])
    return ends, decoded, BODIES.repair(inside + steps, inside), inside + steps


@given(st.integers(0, 2**31 - 1), st.sampled_from([1e-2, 1.0, 1e6]))
def test_chords_end_on_the_boundary_and_decoding_is_always_inside(seed, scale):
    ends, decoded, repaired, moved = geometry(seed, scale)
    np.testing.assert_allclose([depth(end) for end in ends], 0, atol=1e-5)
    assert depth(decoded).min() >= 0 and depth(repaired).min() >= -1e-6
    untouched = depth(moved) > 1e-5
    np.testing.assert_array_equal(decoded[untouched], moved[untouched])


@pytest.mark.parametrize(
    "method", ["Auto", "DE", "GA", "PSO", "CrossEntropy", "InteractingParticles"]
)
def test_mixed_real_integer_and_choice(method):
    space = {"k": rs.Integer(-10, 10), "c": rs.Choice({"a": 4.0, "b": 0.1, "c": 9.0}), "r": (0, 1)}

    def cost(p):
        assert p["k"].dtype.kind == "i"
        return (p["k"] - 2.6) ** 2 + p["c"] + (p["r"] - 0.1 * p["k"]) ** 2

    result = rs.minimize(cost, space, method, chains=8, max_evals=5000, seed=0)
    assert np.all(result.chains.x["k"] == 3) and np.all(result.chains.x["c"] == 0.1)
    assert cost(result.x) == pytest.approx(0.26, abs=1e-5) and set(result.to_frame()["c"]) == {"b"}


@pytest.mark.parametrize("method", ["GA", "CrossEntropy"])
def test_strings_tours_and_assignments_against_brute_force(method):
    rng = np.random.default_rng(0)
    (distance, price), secret = rng.integers(1, 99, (2, 7, 7)), rng.integers(0, 5, 12)
    orders = np.array(list(itertools.permutations(range(7))))
    shortest = distance[orders, np.roll(orders, 1, 1)].sum(1).min()
    cheapest = price[range(7), orders].sum(1).min()

    def cost(p, is_tour):
        tour = jnp.asarray(distance)[p["order"], jnp.roll(p["order"], 1)].sum()
        jobs = jnp.asarray(price)[jnp.arange(7), p["order"]].sum()
        return jnp.where(is_tour, tour, jobs) + jnp.sum(p["word"] != secret) + p["bits"].sum()

    space = {
        "order": rs.Permutation(7),
        "word": rs.Choice(range(5), shape=12),
        "bits": rs.Binary(15),
    }
    result = rs.minimize(
        cost, space, method, batch_args=[True, False], chains=8, max_evals=20_000, seed=0
    )
    assert result.fun.tolist() == [shortest, cheapest] and np.all(result.agreement >= 0.25)


def test_linear_objectives_end_on_a_balls_and_a_polytopes_boundary():
    def cost(p):
        return p[0] @ np.array([3.0, 4]) - p[1] @ np.arange(4.0)

    result = rs.minimize(cost, (rs.Ball(2, 2), rs.Polytope(*SIMPLEX)), seed=0)
    np.testing.assert_allclose(np.hstack(result.x), [-1.2, -1.6, 0, 0, 0, 1], atol=5e-3)


def test_a_float32_guess_on_a_surface_is_accepted():
    guess = np.float32([0.6, 0.8]), np.float32([0.1, 0.2, 0.3, 0.4])
    search = rs.Search((rs.Ball(2), rs.Polytope(*SIMPLEX)), "PureRandomSearch", x0=guess)
    ball, simplex = (np.asarray(x[0], float) for x in search.ask(search.init(0))[0])
    np.testing.assert_allclose(np.r_[ball, simplex], np.hstack(guess), atol=1e-5)
    assert ball @ ball <= 1 and simplex.sum() <= 1


def test_a_space_around_parameters_reaches_beyond_its_scale():
    params = {"layer": {"w": jnp.zeros((2, 2)), "b": np.ones(2)}, "gain": [0.0, 1.0]}

    def loss(p):
        return sum(sphere(leaf - 3) for leaf in jax.tree.leaves(p))

    result = rs.minimize(loss, rs.around(params, scale=1.0), x0=params, seed=0)
    assert jax.tree.structure(result.x) == jax.tree.structure(params) and result.fun < 1e-4


def test_choices_of_arrays_and_of_bare_labels():
    vectors = rs.Choice({"up": [0, 1.0], "left": [-1.0, 0]})
    result = rs.minimize(lambda v: v[0], vectors, x0="up", max_evals=100, seed=0)
    assert result.x.tolist() == [-1, 0] and result.to_frame()["x"][0] == "left"
    things = rs.Choice(["steel", None, (1, 2), max])
    assert (
        rs.minimize(rs.host(lambda x: x is not max), things, x0="steel", max_evals=100, seed=0).x
        is max
    )
    with pytest.raises(TypeError, match=r"'alloy'.*rs\.host"):
        rs.minimize(lambda p: p["alloy"] == "a", {"alloy": rs.Choice(["a", "b"])})


def test_wide_integers_need_float64():
    space = rs.Integer(2**40, 2**40 + 10**8)
    with pytest.raises(ValueError, match="float64"):
        rs.minimize(abs, space)
    goal = 2**40 + 77_777_777
    assert rs.minimize(lambda k: abs(k - goal), space, "DE", dtype=jnp.float64, seed=0).x == goal


@pytest.mark.parametrize(
    ("build", "words"),
    [
        (lambda: rs.Real(0, 1, log=True), "low > 0"),
        (lambda: rs.Real([0, 0], [1, 1], shape=3), "shape"),
        (lambda: rs.Real(0, start=-1, scale=1), "start between"),
        (lambda: rs.Real(start=0), "together"),
        (lambda: rs.Integer(0, 2.5), "whole numbers"),
        (lambda: rs.Integer(3, 2), "low <= high"),
        (lambda: rs.Choice([]), "at least one"),
        (lambda: rs.Choice({1, 2}), "fixed order"),
        (lambda: rs.Choice(3), "list or a dict"),
        (lambda: rs.Search(rs.Real(1e9 + 1, 1e9 + 2)), "range is lost to rounding in float32"),
        (lambda: rs.Search(rs.Real(start=1e9, scale=1)), "scale is lost to rounding in float32"),
        (lambda: rs.Binary(0), "n >= 1"),
        (lambda: rs.Ball(2, radius=0), "radius"),
        (lambda: rs.Polytope([[1.0, 0]], [1]), "unbounded"),
        (lambda: rs.Polytope([[1.0], [-1]], [0, -1]), "empty"),
        (lambda: rs.Polytope([[1, 1], [-1, -1], [-1, 0], [0, -1]], [1, -1, 0, 0]), "no interior"),
        (lambda: rs.Search(rs.Integer(0, 3), x0=1.5), "x0 must be whole"),
        (lambda: rs.Search(rs.Choice(["a"]), x0="b"), "x0 must be among"),
        (lambda: rs.Search(rs.Ball(2), x0=[1, 1]), "x0 must be inside the ball"),
    ],
)
def test_bad_spaces_are_named(build, words):
    with pytest.raises((ValueError, TypeError), match=words):
        build()
