"""The constrained problems g01 to g13 of CEC 2006.

Definitions and best known values: J. J. Liang et al., "Problem Definitions and Evaluation Criteria
for the CEC 2006 Special Session on Constrained Real-Parameter Optimization".
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from rsjax.engine.constraints import Equality
from rsjax.problems.base import Problem
from rsjax.spaces.real import Real


class Terms(NamedTuple):
    value: Any
    at_most_zero: Any = ()
    zero: Any = ()


def _g01(x: Array) -> Terms:
    a, b, c, d, e, f, g, h, i, j, k, m, _ = x
    return Terms(
        5 * jnp.sum(x[:4] - x[:4] ** 2) - jnp.sum(x[4:]),
        [2 * a + 2 * b + j + k - 10, 2 * a + 2 * c + j + m - 10, 2 * b + 2 * c + k + m - 10,
         j - 8 * a, k - 8 * b, m - 8 * c, j - 2 * d - e, k - 2 * f - g, m - 2 * h - i],
    )  # fmt: skip


def _g02(x: Array) -> Terms:
    squares = jnp.cos(x) ** 2
    bump = jnp.sum(squares**2) - 2 * jnp.prod(squares)
    norm = jnp.sqrt(jnp.sum(jnp.arange(1, 21) * x**2))
    return Terms(-jnp.abs(bump / norm), [0.75 - jnp.prod(x), jnp.sum(x) - 150])


def _g03(x: Array) -> Terms:
    return Terms(-1e5 * jnp.prod(x), zero=[jnp.sum(x**2) - 1])


def _g04(x: Array) -> Terms:
    a, b, c, d, e = x
    u = 85.334407 + 0.0056858 * b * e + 0.0006262 * a * d - 0.0022053 * c * e
    v = 80.51249 + 0.0071317 * b * e + 0.0029955 * a * b + 0.0021813 * c**2
    w = 9.300961 + 0.0047026 * c * e + 0.0012547 * a * c + 0.0019085 * c * d
    value = 5.3578547 * c**2 + 0.8356891 * a * e + 37.293239 * a - 40792.141
    return Terms(value, [u - 92, -u, v - 110, 90 - v, w - 25, 20 - w])


def _g05(x: Array) -> Terms:
    a, b, c, d = x

    def flow(first: Array, second: Array) -> Array:
        return 1000 * (jnp.sin(first - 0.25) + jnp.sin(second - 0.25))

    return Terms(
        3 * a + 1e-6 * a**3 + 2 * b + 2e-6 / 3 * b**3,
        [c - d - 0.55, d - c - 0.55],
        [flow(-c, -d) + 894.8 - a, flow(c, c - d) + 894.8 - b, flow(d, d - c) + 1294.8],
    )


def _g06(x: Array) -> Terms:
    a, b = x
    circles = [100 - (a - 5) ** 2 - (b - 5) ** 2, (a - 6) ** 2 + (b - 5) ** 2 - 82.81]
    return Terms((a - 10) ** 3 + (b - 20) ** 3, circles)


def _g07(x: Array) -> Terms:
    a, b, c, d, e, f, g, h, i, j = x
    weights, centres = jnp.array([1, 4, 1, 2, 5, 7, 2, 1]), jnp.array([10, 5, 3, 1, 0, 11, 10, 7])
    return Terms(
        a**2 + b**2 + a * b - 14 * a - 16 * b + jnp.sum(weights * (x[2:] - centres) ** 2) + 45,
        [
            4 * a + 5 * b - 3 * g + 9 * h - 105,
            10 * a - 8 * b - 17 * g + 2 * h,
            2 * b - 8 * a + 5 * i - 2 * j - 12,
            3 * (a - 2) ** 2 + 4 * (b - 3) ** 2 + 2 * c**2 - 7 * d - 120,
            5 * a**2 + 8 * b + (c - 6) ** 2 - 2 * d - 40,
            a**2 + 2 * (b - 2) ** 2 - 2 * a * b + 14 * e - 6 * f,
            0.5 * (a - 8) ** 2 + 2 * (b - 4) ** 2 + 3 * e**2 - f - 30,
            6 * b - 3 * a + 12 * (i - 8) ** 2 - 7 * j,
        ],
    )


def _g08(x: Array) -> Terms:
    a, b = x
    value = -(jnp.sin(2 * np.pi * a) ** 3) * jnp.sin(2 * np.pi * b) / (a**3 * (a + b))
    return Terms(value, [a**2 - b + 1, 1 - a + (b - 4) ** 2])


def _g09(x: Array) -> Terms:
    a, b, c, d, e, f, g = x
    value = (a - 10) ** 2 + 5 * (b - 12) ** 2 + c**4 + 3 * (d - 11) ** 2 + 10 * e**6
    return Terms(
        value + 7 * f**2 + g**4 - 4 * f * g - 10 * f - 8 * g,
        [
            2 * a**2 + 3 * b**4 + c + 4 * d**2 + 5 * e - 127,
            7 * a + 3 * b + 10 * c**2 + d - e - 282,
            23 * a + b**2 + 6 * f**2 - 8 * g - 196,
            4 * a**2 + b**2 - 3 * a * b + 2 * c**2 + 5 * f - 11 * g,
        ],
    )


def _g10(x: Array) -> Terms:
    a, b, c, d, e, f, g, h = x
    return Terms(
        a + b + c,
        [
            0.0025 * (d + f) - 1,
            0.0025 * (e + g - d) - 1,
            0.01 * (h - e) - 1,
            833.33252 * d + 100 * a - a * f - 83333.333,
            1250 * (e - d) + b * (d - g),
            1_250_000 - 2500 * e + c * (e - h),
        ],
    )


def _g11(x: Array) -> Terms:
    a, b = x
    return Terms(a**2 + (b - 1) ** 2, zero=[b - a**2])


def _g12(x: Array) -> Terms:
    # Feasible inside any of 729 small balls, so the nearest one decides.
    nearest = jnp.clip(jnp.round(x), 1, 9)
    return Terms(jnp.sum((x - 5) ** 2) / 100 - 1, [jnp.sum((x - nearest) ** 2) - 0.0625])


def _g13(x: Array) -> Terms:
    a, b, c, d, e = x
    return Terms(
        jnp.exp(jnp.prod(x)), zero=[jnp.sum(x**2) - 10, b * c - 5 * d * e, a**3 + b**3 + 1]
    )


_PROBLEMS: list[tuple[Callable[[Array], Terms], Any, Any, float]] = [
    (_g01, 0, [1] * 9 + [100] * 3 + [1], -15.0),
    (_g02, 0, [10] * 20, -0.8036191042),
    (_g03, 0, [1] * 10, -1.0005001),
    (_g04, [78, 33, 27, 27, 27], [102, 45, 45, 45, 45], -30665.5386717834),
    (_g05, [0, 0, -0.55, -0.55], [1200, 1200, 0.55, 0.55], 5126.4967140071),
    (_g06, [13, 0], 100, -6961.8138755802),
    (_g07, -10, [10] * 10, 24.3062090681),
    (_g08, 0, [10] * 2, -0.0958250415),
    (_g09, -10, [10] * 7, 680.6300573745),
    (_g10, [100, 1000, 1000] + [10] * 5, [10_000] * 3 + [1000] * 5, 7049.2480205286),
    (_g11, -1, [1] * 2, 0.7499),
    (_g12, 0, [10] * 3, -1.0),
    (_g13, [-2.3] * 2 + [-3.2] * 3, [2.3] * 2 + [3.2] * 3, 0.053941514),
]


def cec2006(number: int) -> Problem:
    """Problem g01 to g13, by number. As in the report, equalities have a tolerance of 1e-4."""
    if number not in range(1, len(_PROBLEMS) + 1):
        raise ValueError(f"cec2006 has the problems 1 to {len(_PROBLEMS)}; got {number!r}.")
    terms, low, high, optimum = _PROBLEMS[number - 1]
    space = Real(low, high)

    def part(name: str) -> Callable[[Any], Any]:
        return lambda x: getattr(terms(jnp.asarray(x)), name)

    present = jax.eval_shape(terms, jax.ShapeDtypeStruct(space.shape, np.float32))
    constraints: list[Any] = [part("at_most_zero")] if present.at_most_zero else []
    constraints += [Equality(part("zero"), tol=1e-4)] if present.zero else []
    return Problem(f"g{number:02}", part("value"), space, tuple(constraints), optimum)
