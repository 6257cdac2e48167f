"""The 24 noiseless BBOB functions.

Definitions: N. Hansen, S. Finck, R. Ros and A. Auger, "Real-Parameter Black-Box Optimization
Benchmarking 2009: Noiseless Functions Definitions". Each shape here is 0 at z = 0.
"""

import functools
import math
from collections.abc import Callable, Iterable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from rsjax.problems.base import Problem
from rsjax.problems.bbob_instances import SCHWEFEL_BEST, Instance, make_instance, optimum_of
from rsjax.problems.numerics import on_points, outside, ripples, sin, sin_pi, times, valley
from rsjax.settings import whole_number
from rsjax.spaces.real import Real

Shape = Callable[[Array, Instance], Array]
MOST_DIMENSIONS, MOST_INSTANCES = 640, 200_000


def _power(base: Array, exponent: Any) -> Array:
    """A power of a base that is not negative, with slope 0 at 0."""
    return jnp.where(base == 0, 0, jnp.exp(exponent * jnp.log(jnp.where(base == 0, 1, base))))


def _oscillate(z: Array) -> Array:
    log = jnp.log(jnp.where(z == 0, 1, jnp.abs(z)))
    waves = sin(jnp.where(z > 0, 10, 5.5) * log) + sin(jnp.where(z > 0, 7.9, 3.1) * log)
    return z * jnp.exp(0.049 * waves)


def _skew(z: Array, strength: float) -> Array:
    positive = jnp.where(z > 0, z, 1)
    ramp = jnp.linspace(0, strength, len(z), dtype=z.dtype)
    return z * jnp.exp(ramp * jnp.sqrt(positive) * jnp.log(positive))


def _sphere(z: Array, _: Instance) -> Array:
    return jnp.sum(z**2)


def _ellipsoid(z: Array, at: Instance) -> Array:
    return jnp.sum(at.weights * _oscillate(z) ** 2)


def _rastrigin(z: Array, at: Instance) -> Array:
    z = times(at.second, _skew(_oscillate(z), 0.2))
    return ripples(z) + jnp.sum(z**2)


def _bueche_rastrigin(z: Array, at: Instance) -> Array:
    z = _oscillate(z) * at.weights * jnp.where((z > 0) & (jnp.arange(len(z)) % 2 == 0), 10, 1)
    return ripples(z) + jnp.sum(z**2)


def _slope(z: Array, at: Instance) -> Array:
    return jnp.sum(jnp.maximum(-at.weights * z, 0))


def _sector(z: Array, at: Instance) -> Array:
    return _power(_oscillate(jnp.sum(jnp.where(z * at.solution > 0, 100 * z, z) ** 2)), 0.9)


def _steps(z: Array, at: Instance) -> Array:
    rounded = jnp.where(jnp.abs(z) > 0.5, jnp.floor(z + 0.5), jnp.floor(10 * z + 0.5) / 10)
    return 0.1 * jnp.sum(at.weights * times(at.second, rounded) ** 2)


def _rosenbrock(z: Array, _: Instance) -> Array:
    return jnp.sum(valley(z))


def _bent_cigar(z: Array, at: Instance) -> Array:
    return jnp.sum(at.weights * times(at.second, _skew(z, 0.5)) ** 2)


def _sharp_ridge(z: Array, _: Instance) -> Array:
    along = math.ceil(len(z) / 40)
    return jnp.mean(z[:along] ** 2) + 100 * jnp.sqrt(jnp.sum(z[along:] ** 2) / along)


def _different_powers(z: Array, at: Instance) -> Array:
    return jnp.sqrt(jnp.sum(_power(jnp.abs(z), at.weights)))


def _weierstrass(z: Array, at: Instance) -> Array:
    z = times(at.second, _oscillate(z))
    # 3**k in floating point is exact here, where jnp.power need not be.
    frequencies = jnp.asarray([3.0**k for k in range(12)], z.dtype)
    amplitudes = jnp.asarray([2.0 ** (1 - k) for k in range(12)], z.dtype)
    return 10 * (jnp.sum(amplitudes * sin_pi(z[:, None] * frequencies) ** 2) / len(z)) ** 3


def _schaffer(z: Array, at: Instance) -> Array:
    squares = times(at.second, _skew(z, 0.5)) ** 2
    pairs = squares[:-1] + squares[1:]
    return jnp.mean(jnp.sqrt(jnp.sqrt(pairs)) * (1 + sin(50 * _power(pairs, 0.1)) ** 2)) ** 2


def _griewank_rosenbrock(z: Array, _: Instance) -> Array:
    terms = valley(z)
    return 10 * jnp.mean(terms / 4000 + 2 * sin(terms / 2) ** 2)


def _schwefel(z: Array, _: Instance) -> Array:
    z = z + SCHWEFEL_BEST
    gaps = 418.9828872724339 - z * sin(jnp.sqrt(jnp.abs(z)))
    return 0.01 * (outside(z, -500, 500) + jnp.mean(gaps))


def _gallagher(z: Array, at: Instance, peaks: int) -> Array:
    drops = jnp.sum(at.widths[:, :peaks] * (z[:, None] - at.centres[:, :peaks]) ** 2, axis=0)
    return _oscillate(-10 * jnp.expm1(jnp.max(at.heights[:peaks] - drops))) ** 2


def _katsuura(z: Array, _: Instance) -> Array:
    dim, scales = len(z), jnp.asarray([2.0**j for j in range(1, 33)], z.dtype)
    scaled = z[:, None] * scales
    teeth = jnp.sum(jnp.abs(scaled - jnp.round(scaled)) * (1 / scales), axis=1)
    logs = jnp.log1p(jnp.arange(1, dim + 1, dtype=z.dtype) * teeth)
    return 10 / dim**2 * jnp.expm1(10 / dim**1.2 * jnp.sum(logs))


def _lunacek(z: Array, at: Instance) -> Array:
    depth = 1 - 0.5 / (math.sqrt(len(z) + 20) - 4.1)
    apart = 2.5 + math.sqrt((2.5**2 - 1) / depth)
    funnels = jnp.minimum(jnp.sum(z**2), len(z) + depth * jnp.sum((z + apart) ** 2))
    return funnels + ripples(times(at.second, z))


_FUNCTIONS: tuple[tuple[str, Shape], ...] = (
    ("sphere", _sphere),
    ("ellipsoid", _ellipsoid),
    ("Rastrigin", _rastrigin),
    ("Bueche-Rastrigin", _bueche_rastrigin),
    ("linear slope", _slope),
    ("attractive sector", _sector),
    ("step ellipsoid", _steps),
    ("Rosenbrock", _rosenbrock),
    ("rotated Rosenbrock", _rosenbrock),
    ("rotated ellipsoid", _ellipsoid),
    ("discus", _ellipsoid),
    ("bent cigar", _bent_cigar),
    ("sharp ridge", _sharp_ridge),
    ("different powers", _different_powers),
    ("rotated Rastrigin", _rastrigin),
    ("Weierstrass", _weierstrass),
    ("Schaffer 10", _schaffer),
    ("Schaffer 1000", _schaffer),
    ("Griewank-Rosenbrock", _griewank_rosenbrock),
    ("Schwefel", _schwefel),
    ("Gallagher 101", functools.partial(_gallagher, peaks=101)),
    ("Gallagher 21", functools.partial(_gallagher, peaks=21)),
    ("Katsuura", _katsuura),
    ("Lunacek", _lunacek),
)


def bbob(
    dim: int, instance: int | Iterable[int] = 1, functions: int | Iterable[int] = range(1, 25)
) -> list[Problem]:
    """The BBOB functions on [-5, 5]^dim, with the values that the `ioh` package gives them.

    The problems of one call share one compilation for each method. Each has `optimum`, `solution`
    and `error(x)`, which is `problem(x) - problem.optimum` computed without the offset. As in
    `ioh`, the lowest step of f7 is flat; the published definition tilts it by up to 5e-7.

    Args:
        dim: From 2 to 640.
        instance: One instance or several. The list holds all instances of a function together.
        functions: The numbers of the functions, from 1 to 24.
    """
    (dim,) = _numbers([dim], "dim", 2, MOST_DIMENSIONS)
    instances = _numbers(instance, "instance", 1, MOST_INSTANCES)
    numbers = _numbers(functions, "functions", 1, len(_FUNCTIONS))
    shapes = tuple(dict.fromkeys(_FUNCTIONS[number - 1][1] for number in numbers))
    return [_problem(number, each, dim, shapes) for number in numbers for each in instances]


def _numbers(given: Any, name: str, least: int, most: int) -> list[int]:
    listed = given if isinstance(given, Iterable) else [given]
    numbers = [whole_number(number, name, least, "bbob") for number in listed]
    if not numbers or max(numbers) > most:
        raise ValueError(f"bbob needs {name} from {least} to {most:,}; got {numbers}.")
    return numbers


def _problem(number: int, instance: int, dim: int, shapes: tuple[Shape, ...]) -> Problem:
    title, shape = _FUNCTIONS[number - 1]
    name = f"f{number} {title} i{instance} d{dim}"
    data, optimum = make_instance(number, instance, dim), optimum_of(number, instance)

    def value(x: Array, offset: float) -> Array:
        # As arrays these are arguments of a compiled search; Python numbers would be compiled in.
        at = Instance(*(np.array(field, x.dtype, ndmin=1) for field in data))
        which = np.array([shapes.index(shape)], np.int32)
        return _evaluate(shapes, which, at, np.array([offset], x.dtype), x)

    fun, error = (on_points(functools.partial(value, offset=o), dim, name) for o in (optimum, 0))
    space = Real(-5, 5, shape=dim)
    return Problem(name, fun, space, optimum=optimum, solution=data.solution.copy(), error=error)


@functools.partial(jax.jit, static_argnums=0)
def _evaluate(shapes: tuple[Shape, ...], which: Any, at: Instance, offset: Any, x: Array) -> Array:
    value = lax.switch(which[0], shapes, times(at.first, x - at.solution), at)
    return value + at.penalty[0] * outside(x, -5, 5) + offset[0]
