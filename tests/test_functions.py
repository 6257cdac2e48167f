"""The continuous test functions, against `ioh`, their textbook forms and published minima."""

import jax
import numpy as np
import pytest
from scipy import optimize

import rsjax as rs
from rsjax.problems.numerics import sin_pi

P = rs.problems


@pytest.mark.parametrize(("dim", "functions"), [(2, range(1, 25)), (10, range(1, 25)),
                                                (70, [8, 9, 12, 13, 19])])  # fmt: skip
def test_bbob_agrees_with_ioh(dim, functions):
    ioh = pytest.importorskip("ioh")
    rng, instances = np.random.default_rng(dim), [1, 7, 113]
    peers = [ioh.get_problem(f, i, dim) for f in functions for i in instances]
    for ours, peer in zip(P.bbob(dim, instances, functions), peers, strict=True):
        near = [ours.solution + size * rng.normal(size=dim) for size in (1, 1e-2, 1e-5, 0)]
        points = [*rng.uniform(-6, 6, (6, dim)), *near]
        np.testing.assert_allclose(list(map(ours, points)), peer(points), 1e-9, err_msg=ours.name)
        assert ours.optimum == peer.optimum.y
        assert abs(ours.error(ours.solution)) < 1e-13


def test_bbob_errors_keep_their_digits_in_single_precision():
    (sphere,) = P.bbob(2, functions=1)
    x = jax.numpy.asarray(sphere.solution + np.array([1e-4, 0]), np.float32)
    assert sphere(x) == np.float32(sphere.optimum)
    assert sphere.error(x) == pytest.approx(1e-8, rel=0.01)


def test_bbob_functions_and_instances_share_a_compilation(count_compilations):
    options = {"method": rs.PureRandomSearch(), "max_evals": 100, "seed": 0}
    with count_compilations() as names:
        for problem in P.bbob(2, [1, 2], [1, 5, 8]):
            result = rs.minimize(problem, **options)
            assert result.fun == pytest.approx(problem(result.x), rel=1e-5)
    assert names.count("jit(advance)") == 1


def levy(x):
    w = 1 + (x - 1) / 4
    middle = np.sum((w[:-1] - 1) ** 2 * (1 + 10 * np.sin(np.pi * w[:-1] + 1) ** 2))
    last = (w[-1] - 1) ** 2 * (1 + np.sin(2 * np.pi * w[-1]) ** 2)
    return np.sin(np.pi * w[0]) ** 2 + middle + last


I3 = np.arange(1, 4)
TEXTBOOK = {
    P.sphere: lambda x: x @ x,
    P.cone: np.linalg.norm,
    P.rosenbrock: optimize.rosen,
    P.rastrigin: lambda x: 30 + np.sum(x**2 - 10 * np.cos(2 * np.pi * x)),
    P.ackley: lambda x: (
        20 + np.e - 20 * np.exp(-0.2 * np.sqrt(x @ x / 3)) - np.exp(np.cos(2 * np.pi * x).mean())
    ),
    P.griewank: lambda x: 1 + x @ x / 4000 - np.prod(np.cos(x / np.sqrt(I3))),
    P.schwefel: lambda x: 3 * 418.9828872724337 - x @ np.sin(np.sqrt(np.abs(x))),
    P.levy: levy,
    P.michalewicz: lambda x: -np.sin(x) @ np.sin(I3 * x**2 / np.pi) ** 20,
    P.sinusoidal: lambda x: -2.5 * np.sin(np.radians(x)).prod() - np.sin(np.radians(5 * x)).prod(),
}


def values_at(problem, points):
    with jax.enable_x64(True):
        return np.asarray(jax.jit(jax.vmap(problem))(points))


def uniform(problem, count):
    space = problem.space
    return np.random.default_rng(0).uniform(space.low, space.high, (count, *space.shape))


@pytest.mark.parametrize("make", TEXTBOOK)
def test_classical_functions_match_their_textbook_forms(make):
    problem = make(3)
    points = np.vstack([problem.solution, uniform(problem, 20)])
    values = values_at(problem, points)
    np.testing.assert_allclose(values, list(map(TEXTBOOK[make], points)), 1e-11, 1e-11)
    assert values[0] == pytest.approx(problem.optimum, abs=1e-11)


@pytest.mark.parametrize(
    ("problem", "published"),
    [(P.branin(), 0.397887), (P.hartmann(3), -3.86278), (P.hartmann(6), -3.32237),
     (P.shekel(5), -10.1532), (P.shekel(7), -10.4029), (P.shekel(10), -10.5364),
     (P.michalewicz(2), -1.8013), (P.michalewicz(5), -4.687658), (P.michalewicz(10), -9.66015)],
    ids=lambda each: getattr(each, "name", ""),
)  # fmt: skip
def test_minima_match_published_values_and_nothing_near_is_lower(problem, published):
    assert problem.optimum == pytest.approx(published, rel=5e-6)
    nudges = 1e-6 * np.random.default_rng(0).normal(size=(200, len(problem.solution)))
    values = values_at(problem, problem.solution + np.vstack([0 * nudges[0], nudges]))
    assert values[0] == pytest.approx(problem.optimum, abs=1e-13)
    assert values.min() >= problem.optimum - 1e-13


@pytest.mark.parametrize("make", [P.rosenbrock, P.schwefel, P.michalewicz, P.sinusoidal])
def test_a_moved_function_keeps_its_minimum(make):
    plain, moved = make(2), make(2, shift=True, rotate=True, instance=3)
    assert np.all(moved.solution != plain.solution)
    values = values_at(moved, np.vstack([moved.solution, uniform(moved, 20_000)]))
    assert values[0] == pytest.approx(plain.optimum, abs=1e-11)
    assert values.argmin() == 0


def test_rotation_keeps_lengths_and_mixes_coordinates():
    sphere, turned = P.sphere(3, shift=True, rotate=True), P.rastrigin(3, rotate=True)
    assert sphere(sphere.solution + np.array([1, 2, 2])) == pytest.approx(9)
    assert turned([1, 0, 0]) > P.rastrigin(3)([1, 0, 0]) + 1


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_the_polynomial_sine_is_good_to_rounding(dtype):
    x = np.linspace(-3, 3, 10_001, dtype=dtype)
    exact = np.sin(np.arccos(np.longdouble(-1)) * x)
    with jax.enable_x64(True):
        assert np.abs(np.asarray(jax.jit(sin_pi)(x)) - exact).max() < 4 * np.finfo(dtype).eps


@pytest.mark.parametrize(
    ("call", "words"),
    [(lambda: P.bbob(1), "dim >= 2"), (lambda: P.bbob(2, functions=25), "from 1 to 24"),
     (lambda: P.bbob(2, instance=0), "instance >= 1"), (lambda: P.hartmann(4), "3 or 6"),
     (lambda: P.sphere(2)(np.zeros(3)), r"shape \(2,\)"), (lambda: P.shekel(4), "5, 7 or 10")],
)  # fmt: skip
def test_bad_arguments_are_named(call, words):
    with pytest.raises(ValueError, match=words):
        call()
