"""The classical test functions, each on its usual box and with its known minimum.

Every one takes `shift=True`, which moves the minimum to a random place in the middle 80% of the
box, and `rotate=True`, which turns the function about its minimum. `instance` seeds both.
"""

import math
from collections.abc import Callable
from typing import Any, TypedDict, Unpack

import jax.numpy as jnp
import numpy as np
from jax import Array

from rsjax.problems.base import Problem
from rsjax.problems.numerics import on_points, outside, ripples, sin, sin_pi, times, valley
from rsjax.settings import whole_number
from rsjax.spaces.real import Real


class Moves(TypedDict, total=False):
    shift: bool
    rotate: bool
    instance: int


def sphere(dim: int, **moves: Unpack[Moves]) -> Problem:
    """The squared length, on [-5.12, 5.12]."""
    return _problem("sphere", lambda x: jnp.sum(x**2), -5.12, 5.12, _full(dim, 0), **moves)


def cone(dim: int, **moves: Unpack[Moves]) -> Problem:
    """The length, on [-1, 1]."""
    return _problem("cone", lambda x: jnp.sqrt(jnp.sum(x**2)), -1, 1, _full(dim, 0), **moves)


def rosenbrock(dim: int, **moves: Unpack[Moves]) -> Problem:
    """A curved valley, on [-5, 10]."""
    best = _full(dim, 1, least=2)
    return _problem("Rosenbrock", lambda x: jnp.sum(valley(x - 1)), -5, 10, best, **moves)


def rastrigin(dim: int, **moves: Unpack[Moves]) -> Problem:
    """A bowl with a local minimum near every whole point, on [-5.12, 5.12]."""
    best = _full(dim, 0)
    return _problem("Rastrigin", lambda x: jnp.sum(x**2) + ripples(x), -5.12, 5.12, best, **moves)


def ackley(dim: int, **moves: Unpack[Moves]) -> Problem:
    """A narrow funnel in a rippled plain, on [-32.768, 32.768]."""

    def formula(x: Array) -> Array:
        funnel = -20 * jnp.expm1(-0.2 * jnp.sqrt(jnp.mean(x**2)))
        return funnel - math.e * jnp.expm1(-ripples(x) / (10 * len(x)))

    return _problem("Ackley", formula, -32.768, 32.768, _full(dim, 0), **moves)


def griewank(dim: int, **moves: Unpack[Moves]) -> Problem:
    """A wide bowl with a product of cosines on it, on [-600, 600]."""

    def formula(x: Array) -> Array:
        cosines = 1 - 2 * sin(x / (2 * jnp.sqrt(_counting(x)))) ** 2
        return jnp.sum(x**2) / 4000 + (1 - jnp.prod(cosines))

    return _problem("Griewank", formula, -600, 600, _full(dim, 0), **moves)


def schwefel(dim: int, **moves: Unpack[Moves]) -> Problem:
    """Schwefel's function on [-500, 500]: the second best minima lie far from the best."""

    def formula(x: Array) -> Array:
        return jnp.sum(418.9828872724337 - x * sin(jnp.sqrt(jnp.abs(x))))

    best = _full(dim, 420.9687463599821)
    return _problem("Schwefel", formula, -500, 500, best, fenced=True, **moves)


def levy(dim: int, **moves: Unpack[Moves]) -> Problem:
    """Levy's function, on [-10, 10]."""

    def formula(x: Array) -> Array:
        w = (x - 1) / 4
        middle = jnp.sum(w[:-1] ** 2 * (1 + 10 * sin_pi(w[:-1] + 1 / math.pi) ** 2))
        return sin_pi(w[0]) ** 2 + middle + w[-1] ** 2 * (1 + sin_pi(2 * w[-1]) ** 2)

    return _problem("Levy", formula, -10, 10, _full(dim, 1), **moves)


def michalewicz(dim: int, **moves: Unpack[Moves]) -> Problem:
    """Steep grooves in a plain, on [0, pi], with steepness 10."""

    def formula(x: Array) -> Array:
        return -jnp.sum(sin(x) * sin_pi(_counting(x) * (x / math.pi) ** 2) ** 20)

    # Each term has its own coordinate, and is deepest in one of the two grooves beside pi / 2.
    index = np.cumsum(_full(dim, 1))
    grooves = np.maximum(np.floor(index / 4 - 0.5) + np.array([[0.5], [1.5]]), 0.5)
    x = math.pi * np.sqrt(np.minimum(grooves / index, 0.5))
    for _ in range(8):  # Newton's method on the term's logarithm
        phase, rate = index * x**2 / math.pi, 2 * index * x / math.pi
        slope = 1 / np.tan(x) + 20 * rate / np.tan(phase)
        bend = 20 * rate * (1 / (x * np.tan(phase)) - rate / np.sin(phase) ** 2) - np.sin(x) ** -2
        x -= slope / bend
    depths = np.sin(x) * np.sin(index * x**2 / math.pi) ** 20
    best, optimum = np.choose(depths.argmax(axis=0), x), -depths.max(axis=0).sum()
    return _problem("Michalewicz", formula, 0, math.pi, best, optimum, fenced=True, **moves)


def sinusoidal(dim: int, **moves: Unpack[Moves]) -> Problem:
    """Zabinsky's -2.5 prod sin(x) - prod sin(5 x), in degrees on [0, 180]."""

    def formula(x: Array) -> Array:
        return -2.5 * jnp.prod(sin_pi(x / 180)) - jnp.prod(sin_pi(x / 36))

    return _problem("sinusoidal", formula, 0, 180, _full(dim, 90), -3.5, fenced=True, **moves)


def branin(**moves: Unpack[Moves]) -> Problem:
    """Two variables and three equal minima, on [-5, 10] by [0, 15]."""

    def formula(x: Array) -> Array:
        trough = x[1] - 5.1 / (4 * math.pi**2) * x[0] ** 2 + 5 / math.pi * x[0] - 6
        return trough**2 + 10 * (1 - 1 / (8 * math.pi)) * jnp.cos(x[0]) + 10

    best = np.array([math.pi, 2.275])
    return _problem("Branin", formula, [-5, 0], [10, 15], best, 5 / (4 * math.pi), **moves)


# For each dimension: the wells' steepness, their centres times 10,000, the minimiser, the minimum.
_HARTMANN = {
    3: ([[3, 10, 30], [0.1, 10, 35], [3, 10, 30], [0.1, 10, 35]],
        [[3689, 1170, 2673], [4699, 4387, 7470], [1091, 8732, 5547], [381, 5743, 8828]],
        [0.114588877, 0.555648895, 0.852546985],
        -3.8627797873326624),
    6: ([[10, 3, 17, 3.5, 1.7, 8], [0.05, 10, 17, 0.1, 8, 14], [3, 3.5, 1.7, 10, 17, 8],
         [17, 8, 0.05, 10, 0.1, 14]],
        [[1312, 1696, 5569, 124, 8283, 5886], [2329, 4135, 8307, 3736, 1004, 9991],
         [2348, 1451, 3522, 2883, 3047, 6650], [4047, 8828, 8732, 5743, 1091, 381]],
        [0.201689511, 0.150010692, 0.476873974, 0.27533243, 0.311651617, 0.657300534],
        -3.322368011415515),
}  # fmt: skip


def hartmann(dim: int = 6, **moves: Unpack[Moves]) -> Problem:
    """Four Gaussian wells in the unit cube of 3 or 6 dimensions."""
    if dim not in _HARTMANN:
        raise ValueError(f"hartmann needs dim 3 or 6; got {dim!r}.")
    steepness, centres, best, optimum = _HARTMANN[dim]

    def formula(x: Array) -> Array:
        squares = (x[None] - jnp.array(centres, x.dtype) / 1e4) ** 2
        wells = jnp.exp(-jnp.sum(jnp.array(steepness, x.dtype) * squares, axis=1))
        return -jnp.sum(jnp.array([1, 1.2, 3, 3.2], x.dtype) * wells)

    return _problem("Hartmann", formula, 0, 1, np.array(best), optimum, **moves)


_SHEKEL_CENTRES = [[4, 4, 4, 4], [1, 1, 1, 1], [8, 8, 8, 8], [6, 6, 6, 6], [3, 7, 3, 7],
                   [2, 9, 2, 9], [5, 5, 3, 3], [8, 1, 8, 1], [6, 2, 6, 2],
                   [7, 3.6, 7, 3.6]]  # fmt: skip
_SHEKEL_WIDTHS = [0.1, 0.2, 0.2, 0.4, 0.4, 0.6, 0.3, 0.7, 0.5, 0.5]
_SHEKEL_MINIMA = {
    5: ([4.000037153, 4.000133277, 4.000037153, 4.000133277], -10.153199679058227),
    7: ([4.000572916, 4.000689366, 3.999489709, 3.999606159], -10.40294056681866),
    10: ([4.000746532, 4.000592934, 3.999663398, 3.999509801], -10.536409816692043),
}


def shekel(wells: int = 10, **moves: Unpack[Moves]) -> Problem:
    """5, 7 or 10 narrow wells in [0, 10]^4, as Dixon and Szegő list them."""
    if wells not in _SHEKEL_MINIMA:
        raise ValueError(f"shekel needs 5, 7 or 10 wells; got {wells!r}.")
    best, optimum = _SHEKEL_MINIMA[wells]

    def formula(x: Array) -> Array:
        squares = jnp.sum((x[None] - jnp.array(_SHEKEL_CENTRES[:wells], x.dtype)) ** 2, axis=1)
        return -jnp.sum(1 / (squares + jnp.array(_SHEKEL_WIDTHS[:wells], x.dtype)))

    return _problem(f"Shekel {wells}", formula, 0, 10, np.array(best), optimum, **moves)


def _full(dim: int, value: float, least: int = 1) -> np.ndarray:
    return np.full(whole_number(dim, "dim", least, "This function"), float(value))


def _counting(x: Array) -> Array:
    return jnp.arange(1, len(x) + 1, dtype=x.dtype)


def _problem(
    title: str,
    formula: Callable[[Array], Array],
    low: Any,
    high: Any,
    best: np.ndarray,
    optimum: float = 0.0,
    *,
    fenced: bool = False,
    shift: bool = False,
    rotate: bool = False,
    instance: int = 1,
) -> Problem:
    """A `fenced` formula goes lower outside its box, so a moved one is continued upward there."""
    if not isinstance(shift, bool | np.bool_) or not isinstance(rotate, bool | np.bool_):
        raise TypeError(f"shift and rotate must be True or False; got {shift!r} and {rotate!r}.")
    dim, space = len(best), Real(low, high, shape=len(best))
    rng = np.random.default_rng(whole_number(instance, "instance", 0, title))
    place = space.low + (space.high - space.low) * rng.uniform(0.1, 0.9, dim)
    solution = place if shift else best
    if rotate:
        q, r = np.linalg.qr(rng.normal(size=(dim, dim)))
        turn = q * np.sign(np.diag(r))

    def moved(x: Array) -> Array:
        z = x - np.array(solution, x.dtype)
        z = (times(np.array(turn, x.dtype), z) if rotate else z) + np.array(best, x.dtype)
        return formula(jnp.clip(z, low, high)) + outside(z, low, high) if fenced else formula(z)

    name = "shifted " * bool(shift) + "rotated " * bool(rotate) + title
    name += f" i{instance} d{dim}" if shift or rotate else f" d{dim}"
    fun = on_points(moved if shift or rotate else formula, dim, name)
    return Problem(name, fun, space, optimum=float(optimum), solution=solution.copy())
